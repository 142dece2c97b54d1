"""Threads for code that may never return, and the one thread that renders."""

import queue
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from worldloom.core.environment import Scene
from worldloom.core.observations import Drawing, Observation, Picture
from worldloom.graphs.explored import image_id
from worldloom.render.backends import Rendering
from worldloom.render.cache import Render, RenderCache

_CACHE_BYTES = 256 << 20


class JobThread:
    """Runs jobs in order. Unlike an executor's, a thread that hangs lets its process exit."""

    def __init__(self, name: str) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        threading.Thread(target=self._work, name=name, daemon=True).start()

    def submit(self, job: Callable[[], object] | None) -> None:
        """A job must not raise. None ends the thread."""
        self._jobs.put(job)

    def _work(self) -> None:
        while job := self._jobs.get():
            job()


class SharedRenderer:
    """Renders every episode's images, in batches, since renderers belong to one thread."""

    def __init__(self, rendering: Rendering) -> None:
        self._rendering = rendering
        self._cache = RenderCache(_CACHE_BYTES, self._delegate)
        self._counts: Counter[str] = Counter()
        self._counts_lock = threading.Lock()

    def rendered(self, scene: Scene, observation: Observation) -> Observation:
        """The observation with its images rendered, so that they outlast their environment."""
        if not observation.pictures:
            return observation
        names = [image_id(scene, picture) for picture in observation.pictures]
        named = list(zip(names, observation.pictures, strict=True))
        for name, picture in named:
            self._cache.enqueue(name, picture.draw)
        images = ((p.key, self._cache.render(name, p.draw)) for name, p in named)
        pictures = tuple(Picture(key, partial(Drawing, *image)) for key, image in images)
        return observation._replace(pictures=pictures)

    def take_counts(self) -> Counter[str]:
        """The frames by renderer since the last call. `verify` goes by these."""
        with self._counts_lock:
            counts, self._counts = self._counts, Counter()
        return counts

    def _delegate(self, render: Render) -> Drawing:
        result: Future[Drawing] = Future()

        def job() -> None:
            try:
                with self._rendering.in_force() as counts:
                    image = render()
                with self._counts_lock:
                    self._counts += counts
                result.set_result(image)
            except Exception as error:
                result.set_exception(error)

        _RENDER_THREAD.submit(job)
        return result.result()


_RENDER_THREAD = JobThread("render")  # coordinators in one process may share scenes
