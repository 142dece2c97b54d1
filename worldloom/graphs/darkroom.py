"""A task's latest pictures, so that those which a policy looks at are not drawn twice."""

import threading
from collections import OrderedDict
from collections.abc import Callable

from worldloom.core.observations import Drawing

Draw = Callable[[], Drawing]


class Darkroom:
    """`delegate` has a drawing made, by the one thread that may use the scenes' renderers."""

    def __init__(self, most_bytes: int, delegate: Callable[[Draw], Drawing] | None = None) -> None:
        self._room = most_bytes
        self._delegate = delegate
        self._kept: OrderedDict[str, Drawing] = OrderedDict()
        self._lock = threading.Lock()

    def develop(self, name: str, draw: Draw) -> Drawing:
        def made() -> Drawing:
            return self._find(name) or self._keep(name, draw())

        return self._find(name) or self._delegate(made) if self._delegate else made()

    def _find(self, name: str) -> Drawing | None:
        with self._lock:
            if name in self._kept:
                self._kept.move_to_end(name)
            return self._kept.get(name)

    def _keep(self, name: str, drawing: Drawing) -> Drawing:
        with self._lock:
            self._kept[name] = drawing
            self._room -= len(drawing.data)
            while self._room < 0:
                self._room += len(self._kept.popitem(last=False)[1].data)
        return drawing
