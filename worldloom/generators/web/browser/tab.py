"""A window for one episode, which any thread may drive."""

import contextlib
import weakref
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from worldloom.generators.web.browser.chromium import BrowserError, BrowserPool, Chromium, pool
from worldloom.generators.web.browser.reading import Reading
from worldloom.generators.web.browser.window import Visit, Window

T = TypeVar("T")

_SECONDS_TO_START = 180
_WAITS_IN_A_CALL = 3  # an action, a load and a reading may each take a page's timeout


class Tab:
    def __init__(self, visit: Visit) -> None:
        self._pool, self._seconds = pool(), _WAITS_IN_A_CALL * visit.timeout + 10 * visit.pause
        self._is_sound = True
        taking = self._pool.take(visit.launch, visit.reach)
        self._chromium = self._pool.call(taking, _SECONDS_TO_START)
        # A user's own loop may drop an episode without closing it.
        self._dropped = weakref.finalize(self, _abandon, self._pool, self._chromium)
        self._dropped.atexit = False
        self._window = Window(self._chromium, visit)
        try:
            self._call(self._window.open(), _SECONDS_TO_START)
        except BaseException:
            self.close()
            raise

    @property
    def reading(self) -> Reading:
        """The page as of the last action."""
        return self._window.reading

    def act(self, action: Callable[..., Any], *arguments: Any) -> list[str]:
        """Do one of `Window`'s actions. Returns what the agent should be told of it."""
        return self._call(self._window.act(action, *arguments))

    def screenshot(self) -> bytes:
        return self._call(self._window.screenshot())

    def evaluate(self, script: str) -> Any:
        return self._call(self._window.evaluate(script))

    def close(self) -> None:
        if self._dropped.detach():
            closing = self._pool.submit(self._pool.give_back(self._chromium, self._is_sound))
            with contextlib.suppress(TimeoutError):  # it goes on, and ends the browser by force
                closing.result(self._seconds)

    def _call(self, work: Coroutine[Any, Any, T], extra_seconds: float = 0) -> T:
        if not self._dropped.alive:
            work.close()
            raise BrowserError("the episode's browser has been closed")
        self._is_sound = False  # unless the call returns
        result = self._pool.call(work, self._seconds + extra_seconds)
        self._is_sound = True
        return result


def _abandon(pool: BrowserPool, chromium: Chromium) -> None:
    pool.submit(pool.give_back(chromium, is_sound=True))
