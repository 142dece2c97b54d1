"""A task's latest pictures, so that those which a policy looks at are not drawn twice."""

import threading
from collections import OrderedDict
from collections.abc import Callable

from worldloom.core.observations import Batchable, Drawing

Render = Callable[[], Drawing]

_BATCH = 16


class RenderCache:
    """`delegate` has a drawing made, by the one thread that may use the scenes' renderers."""

    def __init__(
        self, most_bytes: int, delegate: Callable[[Render], Drawing] | None = None
    ) -> None:
        self._room = most_bytes
        self._delegate = delegate
        self._kept: OrderedDict[str, Drawing] = OrderedDict()
        self._ordered: dict[str, Batchable] = {}
        self._lock = threading.Lock()

    def enqueue(self, name: str, draw: Render) -> None:
        """Say that a picture is about to be wanted, so that it can join an earlier one's batch."""
        with self._lock:
            if isinstance(draw, Batchable) and name not in self._kept:
                self._ordered[name] = draw

    def render(self, name: str, draw: Render) -> Drawing:
        def made() -> Drawing:
            return self._find(name) or self._draw(name, draw)

        self.enqueue(name, draw)  # While it waits for the delegate, another's turn may come.
        return self._find(name) or self._delegate(made) if self._delegate else made()

    def _draw(self, name: str, draw: Render) -> Drawing:
        if not isinstance(draw, Batchable):
            return self._keep(name, draw())
        with self._lock:
            self._ordered.pop(name, None)
            alike = [
                n for n, other in self._ordered.items() if other.render_many == draw.render_many
            ]
            batch = {name: draw} | {n: self._ordered.pop(n) for n in alike[: _BATCH - 1]}
        drawings = draw.render_many([each.subject for each in batch.values()])
        kept = [self._keep(*named) for named in zip(batch, drawings, strict=True)]
        return kept[0]

    def _find(self, name: str) -> Drawing | None:
        with self._lock:
            if name in self._kept:
                self._kept.move_to_end(name)
            return self._kept.get(name)

    def _keep(self, name: str, drawing: Drawing) -> Drawing:
        with self._lock:
            self._ordered.pop(name, None)  # It may have been ordered again meanwhile.
            self._kept[name] = drawing
            self._room -= len(drawing.data)
            while self._room < 0:
                self._room += len(self._kept.popitem(last=False)[1].data)
        return drawing
