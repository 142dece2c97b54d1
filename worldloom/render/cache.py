"""A work item's latest images, so that those which a policy looks at are not rendered twice."""

import threading
from collections.abc import Callable

from cachetools import LRUCache

from worldloom.core.observations import Batchable, Drawing

Render = Callable[[], Drawing]

_BATCH = 16


class RenderCache:
    """Renders images by name, in batches where possible, and keeps the latest `most_bytes`.

    `delegate` runs a render on the one thread that may use the scenes' renderers.
    """

    def __init__(
        self, most_bytes: int, delegate: Callable[[Render], Drawing] | None = None
    ) -> None:
        self._delegate = delegate
        self._images: LRUCache[str, Drawing] = LRUCache(most_bytes, lambda image: len(image.data))
        self._queued: dict[str, Batchable] = {}
        self._lock = threading.Lock()

    def enqueue(self, name: str, render: Render) -> None:
        """Announce an image that will be needed soon, so that it can join an earlier batch."""
        with self._lock:
            if isinstance(render, Batchable) and name not in self._images:
                self._queued[name] = render

    def render(self, name: str, render: Render) -> Drawing:
        def find_or_render() -> Drawing:
            return self._find(name) or self._render(name, render)

        self.enqueue(name, render)  # Another thread's batch may run while this one waits.
        if self._delegate:
            return self._find(name) or self._delegate(find_or_render)
        return find_or_render()

    def _render(self, name: str, render: Render) -> Drawing:
        if not isinstance(render, Batchable):
            return self._store(name, render())
        with self._lock:
            self._queued.pop(name, None)
            alike = [
                n for n, other in self._queued.items() if other.render_many == render.render_many
            ]
            batch = {name: render} | {n: self._queued.pop(n) for n in alike[: _BATCH - 1]}
        rendered = render.render_many([each.subject for each in batch.values()])
        images = [self._store(*named) for named in zip(batch, rendered, strict=True)]
        return images[0]

    def _find(self, name: str) -> Drawing | None:
        with self._lock:
            return self._images.get(name)

    def _store(self, name: str, image: Drawing) -> Drawing:
        with self._lock:
            self._queued.pop(name, None)  # The image may have been queued again meanwhile.
            if len(image.data) <= self._images.maxsize:
                self._images[name] = image
        return image
