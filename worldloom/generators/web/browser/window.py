"""One fresh browser context: what can be done in it, and when it has come to rest."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable
from importlib.resources import files
from typing import TYPE_CHECKING, Any, NamedTuple

from worldloom.core.settings import Json
from worldloom.generators.web.browser.chromium import (
    RAISE_TIMEOUT,
    BrowserError,
    Chromium,
    Launch,
    playwright,
)
from worldloom.generators.web.browser.hosts import Reach, endpoint, entry_for
from worldloom.generators.web.browser.reading import Reading, is_error_page, read_window

if TYPE_CHECKING:
    from playwright.async_api import Dialog, ElementHandle, Page, Request

_PREPARE = files(__package__).joinpath("prepare.js").read_text()
_SCROLL = """way => {
  const moved = window.worldloom?.scroller;
  moved?.scrollBy({top: way * Math.round(moved.clientHeight * 2 / 3), behavior: "instant"});
}"""
_FIELD = """field => field.localName === "select" ? [...field.options].map(option => option.label)
  : field.isContentEditable || field.matches(`:is(textarea, input):enabled:not([readonly],
    [type=file], [type=checkbox], [type=radio], [type=submit], [type=button], [type=image])`)"""
_RESTLESS_SECONDS = 5  # after which a page that never stops changing is shown as it is
_RETRY_SECONDS = 0.02
_MOST_TABS = 8


class Visit(NamedTuple):
    """How an episode's window is set up."""

    url: str
    reach: Reach
    launch: Launch
    size: tuple[int, int]
    timeout: float  # seconds for a page to load, or to take an action
    pause: float = 0.0  # seconds for which a page with scripts must stay the same
    login: Json | None = None  # cookies and local storage, in Playwright's form
    script: str = ""  # run once the first page has loaded


class Window:
    """Follows the newest tab. What goes wrong in a page becomes a notice for the agent."""

    reading: Reading

    def __init__(self, chromium: Chromium, visit: Visit) -> None:
        self._chromium, self._visit = chromium, visit
        self._notices: list[str] = []
        self._failed = ""  # the last address that a tab could not load
        self._loading: set[Request] = set()
        self._has_crashed = self._awaits_tab = False

    async def open(self) -> None:
        visit, options = self._visit, {"storage_state": self._visit.login}
        if endpoint(visit.url) is None:  # the gate sees only what goes over a network
            raise BrowserError(f"{visit.url} is no http or https address")
        self._context = context = await self._chromium.browser.new_context(
            viewport={"width": visit.size[0], "height": visit.size[1]},
            locale="en-US",
            timezone_id="UTC",
            reduced_motion="reduce",
            accept_downloads=False,
            service_workers="block",
            **options,  # type: ignore[arg-type]
        )
        context.set_default_timeout(1000 * visit.timeout)
        context.on("page", lambda tab: tab.on("crash", self._note_crash))
        context.on("dialog", self._accept)
        context.on("requestfailed", self._note_failure)
        if visit.pause:
            await context.add_init_script(_PREPARE)
            context.on("request", lambda request: self._loading.add(request))
            context.on("requestfinished", lambda request: self._loading.discard(request))
        tab = await context.new_page()
        try:
            await tab.goto(visit.url, wait_until="commit")
        except playwright().Error as error:
            self._check_health()
            raise BrowserError(f"{visit.url} did not open: {self._why_not()}") from error
        if visit.script:
            await tab.wait_for_load_state()
            await tab.evaluate(visit.script)
        await self._settle()

    async def act(self, action: Callable[..., Any], *arguments: Any) -> list[str]:
        """Do one of the actions below, and read the page. Returns the notices."""
        try:
            await action(self, *arguments)
        except playwright().TimeoutError as error:
            raise BrowserError(f"a page did not load in time; {RAISE_TIMEOUT}") from error
        except playwright().Error as error:
            if not (self._failed or self._tab.is_closed()):
                self._notices.append(f"The action may not have worked: {_gist(error)}.")
        await self._settle()
        notices, self._notices = self._notices, []
        return notices

    async def click(self, mark: int) -> None:
        listed = (item for item in self.reading.page.items if item.options)
        if any(item.mark == mark for item in listed):  # its menu would lie outside the page
            self._notices.append(f"To choose an option of control {mark}, type it.")
        elif element := await self._element(mark):
            # Reading the page has shown that it can be reached, and a disabled one does nothing.
            await element.click(force=True)

    async def type(self, mark: int, text: str) -> None:
        if (element := await self._element(mark)) is None:
            return
        field, line = await element.evaluate(_FIELD), text.removesuffix("\n")
        if isinstance(field, list):
            labels = [" ".join(label.lower().split()) for label in field]
            if (wanted := " ".join(line.lower().split())) in labels:
                await element.select_option(index=labels.index(wanted), force=True)
            else:
                self._notices.append(f"Control {mark} has no such option.")
        elif not field:
            self._notices.append(f"Control {mark} takes no text.")
        else:
            await element.fill(line, force=True)
            await element.press("End" if line == text else "Enter")  # some scripts wait for a key

    async def scroll(self, way: int) -> None:
        await self._tab.evaluate(_SCROLL, way)

    async def go_to(self, url: str) -> None:
        await self._tab.goto(url, wait_until="commit")

    async def back(self) -> None:
        if any(url != "about:blank" for url in (await self._history())[:-1]):
            await self._tab.go_back(wait_until="commit")
        elif len(self._context.pages) > 1:
            await self._tab.close()
        else:
            self._notices.append("There is no earlier page.")

    async def screenshot(self) -> bytes:
        return await self._tab.screenshot(type="jpeg", quality=95)

    async def evaluate(self, script: str) -> Any:
        return await self._tab.evaluate(script)

    @property
    def _tab(self) -> "Page":
        self._check_health()
        return self._context.pages[-1]

    async def _history(self) -> list[str]:
        """The tab's addresses so far. An error page has the one that it could not load."""
        session = await self._context.new_cdp_session(self._tab)
        history = await session.send("Page.getNavigationHistory")
        await session.detach()
        return [entry["url"] for entry in history["entries"][: history["currentIndex"] + 1]]

    async def _expects_tab(self) -> bool:
        """Playwright tells of a pop-up only once it has a page, but Chromium does at once."""
        session = await self._chromium.browser.new_browser_cdp_session()
        targets = (await session.send("Target.getTargets"))["targetInfos"]
        await session.detach()
        opened = sum("openerId" in target for target in targets if target["type"] == "page")
        return opened >= len(self._context.pages)

    async def _element(self, mark: int) -> "ElementHandle | None":
        if 1 <= mark <= len(self.reading.controls):
            return await self.reading.controls[mark - 1].handle()
        self._notices.append(f"No control has the number {mark}.")
        return None

    async def _settle(self) -> None:
        """Read until two readings agree and nothing is loading. With no scripts, one will do."""
        last, pause, clock = None, self._visit.pause, asyncio.get_running_loop().time
        started = clock()
        for pauses in itertools.count():
            reading = await self._read()
            if reading is None or self._awaits_tab:
                limit = self._visit.timeout
            elif not pause or (reading == last and not self._loading):
                break
            else:
                limit = _RESTLESS_SECONDS
            if pauses and clock() - started > limit:
                break
            last = reading
            await asyncio.sleep(pause or _RETRY_SECONDS)
        if reading is None:
            raise BrowserError(f"{self._tab.url} could not be read")
        self.reading, self._failed = reading, ""
        self._loading.clear()  # what is still open is a stream, and is not waited for again
        for tab in self._context.pages[1:-_MOST_TABS]:
            await tab.close()

    async def _read(self) -> Reading | None:
        tab, errors = self._tab, playwright()
        try:
            try:
                await tab.wait_for_load_state("domcontentloaded" if self._visit.pause else "load")
            except errors.TimeoutError as error:
                raise BrowserError(f"{tab.url} did not load in time; {RAISE_TIMEOUT}") from error
            if is_error_page(tab.url):
                self._failed = (await self._history())[-1]
                self._notices.append(f"The page did not open: {self._why_not()}.")
                await self.back()
                return None
            reading = await read_window(tab.main_frame, *self._visit.size)
            self._awaits_tab = bool(self._visit.pause) and await self._expects_tab()
        except errors.Error:  # it went elsewhere meanwhile, or closed
            return None
        return reading if tab is self._tab else None

    def _why_not(self) -> str:
        target, reach = endpoint(self._failed), self._visit.reach
        if target and not (reach.allows(*target) or target[0] in reach.local):
            return f"{entry_for(*target)} is not among the allowed hosts"
        return "the site could not be reached"

    def _check_health(self) -> None:
        if fault := self._chromium.gate.fault:
            raise BrowserError("a local site failed") from fault
        if self._has_crashed or not self._chromium.browser.is_connected():
            raise BrowserError("the browser crashed")
        if not self._context.pages:
            raise BrowserError("the browser's last tab was closed")

    def _note_crash(self, tab: "Page") -> None:
        self._has_crashed = True

    def _note_failure(self, request: "Request") -> None:
        self._loading.discard(request)
        if request.is_navigation_request():
            self._failed = request.url

    async def _accept(self, dialog: "Dialog") -> None:
        if dialog.message and len(self._notices) < 5:
            self._notices.append(f"A dialog was accepted. It said: {_gist(dialog.message)}")
        with contextlib.suppress(playwright().Error):
            await dialog.accept()


def _gist(message: object) -> str:
    line = " ".join(str(message).partition("\nCall log")[0].split())
    return line.removeprefix("ElementHandle.").rstrip(".")[:200]
