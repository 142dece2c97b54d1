"""This process's browsers, and the thread from which Playwright drives them.

A browser serves one episode at a time, so that its crash costs no other.
"""

import asyncio
import atexit
import concurrent.futures
import contextlib
import os
import shutil
import threading
from collections.abc import Coroutine
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from worldloom.core.errors import AbsentSceneError, WorldloomError, import_extra
from worldloom.generators.web.browser.gate import Gate
from worldloom.generators.web.browser.hosts import Reach

if TYPE_CHECKING:
    from playwright.async_api import Browser, Playwright

T = TypeVar("T")
RAISE_TIMEOUT = "for a slow site, raise the environment's `timeout`"

# The headless shell draws no toolbar, and so takes far less time for a page.
_NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
_FLAGS = (
    "--disable-gpu",
    "--disable-lcd-text",
    "--disable-partial-raster",  # or a page's pixels would depend on what was drawn before
    "--disable-smooth-scrolling",
    # What could pass by the proxy: UDP, and looking up names.
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1",
)
_MOST_IDLE = 8
_SECONDS_TO_START, _SECONDS_TO_CLOSE = 120, 30


class BrowserError(RuntimeError):
    """The browser or a page failed. That is one episode's fault, and does not stop a run."""


class Launch(NamedTuple):
    program: str
    sandbox: bool


class Chromium(NamedTuple):
    launch: Launch
    browser: "Browser"
    gate: Gate


def playwright() -> ModuleType:
    return import_extra("playwright.async_api", "web")


def find_chromium(given: str | None) -> str:
    playwright()
    if program := next(filter(None, map(shutil.which, [given] if given else _NAMES)), None):
        return program
    raise AbsentSceneError(
        f"there is no program {given}; correct `chromium`, or remove it to search PATH"
        if given
        else "this needs Chromium; on Debian, run: apt-get install chromium fonts-liberation"
    )


class BrowserPool:
    """Its coroutines run on its own thread, by way of `call`."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._idle: list[Chromium] = []
        self._driver: Playwright | None = None
        self._starting = asyncio.Lock()
        threading.Thread(target=self._loop.run_forever, name="browsers", daemon=True).start()

    def submit(self, work: Coroutine[Any, Any, T]) -> "concurrent.futures.Future[T]":
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def call(self, work: Coroutine[Any, Any, T], seconds: float) -> T:
        future = self.submit(work)
        try:
            return future.result(seconds)
        except TimeoutError as error:
            raise BrowserError(
                f"the browser did not answer within {seconds:g} s; {RAISE_TIMEOUT}"
            ) from error
        finally:
            future.cancel()  # if the wait was cut short

    async def take(self, launch: Launch, reach: Reach) -> Chromium:
        self._idle = [idle for idle in self._idle if _is_alive(idle)]
        if chromium := next((idle for idle in self._idle if idle.launch == launch), None):
            self._idle.remove(chromium)
        chromium = chromium or await self._launch(launch)
        chromium.gate.admit(reach)
        return chromium

    async def give_back(self, chromium: Chromium, is_sound: bool) -> None:
        chromium.gate.admit(Reach())
        with contextlib.suppress(Exception):  # then it is not sound, whatever the cause
            if is_sound and len(self._idle) < _MOST_IDLE and _is_alive(chromium):
                async with asyncio.timeout(_SECONDS_TO_CLOSE):
                    for context in chromium.browser.contexts:
                        await context.close()
                self._idle.append(chromium)
                return
        await _end(chromium)

    async def close(self) -> None:
        idle, self._idle = self._idle, []
        await asyncio.gather(*map(_end, idle))
        if self._driver:
            driver, self._driver = self._driver, None
            await driver.stop()

    async def _launch(self, launch: Launch) -> Chromium:
        async with self._starting:
            driver = self._driver = self._driver or await playwright().async_playwright().start()
        gate = Gate()
        proxy = [f"--proxy-server={await gate.open()}", "--proxy-bypass-list=<-loopback>"]
        try:
            browser = await driver.chromium.launch(
                executable_path=launch.program,
                args=[*_FLAGS, *proxy],
                chromium_sandbox=launch.sandbox,
                handle_sigint=False,  # or Ctrl-C would be stored as the fault of an episode
            )
        except Exception as error:
            gate.close()
            self._driver = None  # in case it is Playwright's own process that has died
            hint = "; if this machine cannot give it a sandbox, set `sandbox: false`"
            raise BrowserError(f"{launch.program} did not start{hint * launch.sandbox}") from error
        return Chromium(launch, browser, gate)


_pools: dict[int, BrowserPool] = {}  # by process, since a fork has no copy of the thread
_pools_lock = threading.Lock()


def pool() -> BrowserPool:
    with _pools_lock:
        if os.getpid() not in _pools:
            _pools[os.getpid()] = BrowserPool()
        return _pools[os.getpid()]


@atexit.register
def close_browsers() -> None:
    """A process that is killed needs none of this: Playwright then ends them itself."""
    if own_pool := _pools.get(os.getpid()):
        with contextlib.suppress(Exception):
            own_pool.call(own_pool.close(), _SECONDS_TO_CLOSE)


def _is_alive(chromium: Chromium) -> bool:
    if not chromium.browser.is_connected():
        chromium.gate.close()
    return chromium.browser.is_connected()


async def _end(chromium: Chromium) -> None:
    chromium.gate.close()
    with contextlib.suppress(Exception):  # it may be dead already
        await chromium.browser.close()


def check_launch(launch: Launch) -> str:
    """Start a browser and close it. Returns which one started."""
    browsers = pool()
    try:
        started = browsers.call(browsers.take(launch, Reach()), _SECONDS_TO_START)
    except BrowserError as error:
        raise WorldloomError(f"{error}; to see why, run: {launch.program} --headless") from error
    browsers.call(browsers.give_back(started, is_sound=False), _SECONDS_TO_CLOSE)
    return f"started {launch.program} {started.browser.version}"
