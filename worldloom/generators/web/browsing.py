"""What all the kinds that use a browser share: their keys, their scenes and their episodes."""

import functools
import json
import random
import re
from abc import abstractmethod
from collections.abc import Hashable, Sequence
from typing import Annotated, Any, ClassVar, Literal, NoReturn
from urllib.parse import quote_plus

from cachetools import LRUCache
from pydantic import Field

from worldloom.core.abilities import HasState
from worldloom.core.environment import Outcome
from worldloom.core.errors import AbsentSceneError
from worldloom.core.observations import Drawing, Observation, joined
from worldloom.core.pages import Pages
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Count, Json, Positive, Settings, operational
from worldloom.core.tools import Tool, required_parameters
from worldloom.generators.graded import ShownGenerator
from worldloom.generators.web.actions import BACK, DOWN, FORMS, PARAMETERS, UP, Action, parse_action
from worldloom.generators.web.browser.chromium import Launch, check_launch, find_chromium
from worldloom.generators.web.browser.tab import Tab
from worldloom.generators.web.browser.window import Visit, Window
from worldloom.generators.web.marks import draw_marks
from worldloom.generators.web.pages import Page, harmless, read_page

_SEEN = {
    "text": "a list of what its window shows, in which each control has a number",
    "image": "a screenshot, in which each control has a number",
    "both": "a screenshot and a list of what it shows. Each control has the same number in both",
}
_EFFECTS = {
    "click": "clicks control N.",
    "type": "replaces the text of control N, or chooses that option. End the text with \\n to "
    "press Enter.",
    "scroll": "moves by two thirds of the window.",
    "back": "returns to the page before.",
    "search": "opens the results of a search.",
    "answer": "ends the episode with your answer.",
}
_SITE_NAME = re.compile(" [-·|] .*")  # at the end of a title
_SCREENSHOTS_KEPT = 64  # by a scene whose pages always look the same


class Screenshots(Settings):
    width: Annotated[int, Field(ge=64, le=4096)] | None = None
    """Screenshots are scaled to this many pixels. By default they have the window's width."""


class BrowserGenerator(ShownGenerator):
    """A kind of environment that runs in Chromium."""

    scenes_per_block: ClassVar[int] = 20
    turns_per_task: ClassVar[int] = 300  # so a worker has few episodes, and browsers, at once

    observation: Literal["text", "image", "both"] = "both"
    """How a page is shown: as accessibility text, as a screenshot with marks, or as both."""
    image: Screenshots = Screenshots()
    actions_per_turn: Annotated[Count, Field(le=1)] = 1
    """Each action may give the controls new numbers."""
    chromium: str | None = operational(None)
    """The browser's program. By default Chromium's headless shell, Chromium or Chrome, on PATH."""
    timeout: Positive = operational(60.0)
    """Seconds for a page to load. An episode that waits longer is a fault."""

    @property
    def has_distances(self) -> bool:
        return False

    def check_installed(self) -> None:
        find_chromium(self.chromium)

    def self_check(self) -> str:
        return check_launch(self.launch())

    def launch(self) -> Launch:
        return Launch(find_chromium(self.chromium), sandbox=False)


class BrowserEnvironment(HasState):
    """An episode in a fresh browser context."""

    scene: "BrowserScene"

    def __init__(self, scene: "BrowserScene", instance: Json, seed: int) -> None:
        super().__init__(scene, instance, seed)
        self.tab = Tab(scene.visit(instance))
        self.taken: list[str] = []
        self._notices: list[str] = []
        self._screenshot: Any = None  # of the page as it is now

    @property
    def page(self) -> Page:
        return self.tab.reading.page

    @property
    def task(self) -> str:
        return self.scene.task_of(self.instance)

    def state(self) -> str:
        return json.dumps({"url": self.page.url, "page": self.page.text}, ensure_ascii=False)

    def observe(self) -> Observation:
        settings, shown = self.scene.settings, Observation(self.page.text)
        if settings.observation != "text":
            shown = settings.shown(self.page.text, self.screenshot_key(), self.screenshot())
        return joined(harmless("\n".join(self._notices)), shown, separator="\n")

    def step(self, action: str) -> Outcome:
        verb, mark, text = parse_action(action)
        self._notices = []
        if verb == "answer":
            return self.grade(text)
        moves: dict[str, tuple[Any, ...]] = {
            "click": (Window.click, mark),
            "type": (Window.type, mark, text),
            "scroll": (Window.scroll, -1 if text == "up" else 1),
            "back": (Window.back,),
            "search": (Window.go_to, self.scene.search.replace("{query}", quote_plus(text))),
        }
        self._notices, self._screenshot = self.tab.act(*moves[verb]), None
        self.taken.append(action)
        return self.after_move()

    def grade(self, answer: str) -> Outcome:
        """Called for an answer that the agent gave, and so never when its turns run out."""
        return Outcome(ended=True)

    def after_move(self) -> Outcome:
        return Outcome()

    def screenshot(self) -> "functools.partial[Drawing]":
        """Taken now, since the page will have moved on when its marks are drawn."""
        if self._screenshot is None:
            kept, key = self.scene.screenshots, self.scene.key(self.state())
            boxes = [control.box for control in self.tab.reading.controls]
            width = self.scene.settings.image.width
            self._screenshot = kept.get(key) or functools.partial(
                _marked, self.tab.screenshot(), boxes, width
            )
            if not self.scene.settings.stochastic:
                kept[key] = self._screenshot
        return self._screenshot

    def screenshot_key(self) -> str:
        """Screenshots with equal keys are stored once, and shown in place of each other."""
        return self.scene.key(self.state())

    def random_actions(self, rng: random.Random, count: int) -> list[str]:
        page, verbs = self.page, self.scene.verbs
        words = re.findall(r"[^\W\d_]{4,}", self.task) or ["help"]
        choices = [DOWN if page.has_more else UP] * 2 * (page.scrolled is not None)
        choices += [BACK] * 2 * ("back" in verbs and bool(self.taken))
        choices += [Action("search", text=rng.choice(words))] * 2 * ("search" in verbs)
        for item in page.items:
            if item.mark and item.role in ("textbox", "searchbox", "combobox"):
                choices.append(Action("type", item.mark, rng.choice(item.options or words)))
            elif item.mark:
                choices.append(Action("click", item.mark))
        return [str(rng.choice(choices or [DOWN])) for _ in range(count)]

    def close(self) -> None:
        self.tab.close()


class BrowserScene(Pages):
    """A state is a page as it is listed, so it can be shown with no browser."""

    separator = None
    settings: BrowserGenerator
    task = "Do as you are asked."
    search = ""  # the address of a search, with {query} for its words; if it has one

    @abstractmethod
    def visit(self, instance: Json) -> Visit: ...

    @property
    def verbs(self) -> Sequence[str]:
        return [verb for verb in FORMS if verb != "search" or self.search]

    @property
    def rules(self) -> str:  # type: ignore[override]
        actions = (f"- {FORMS[verb]} {_EFFECTS[verb]}" for verb in self.verbs)
        seen = _SEEN[self.settings.observation]
        return "\n".join([f"You use a web browser. You see {seen}. Your actions:", *actions])

    @property
    def example_actions(self) -> Sequence[str]:
        return ("click(3)",)

    @functools.cached_property
    def tools(self) -> Sequence[Tool]:
        return [
            Tool(verb, f"{FORMS[verb]} {_EFFECTS[verb]}", required_parameters(**PARAMETERS[verb]))
            for verb in self.verbs
        ]

    @functools.cached_property
    def screenshots(self) -> "LRUCache[str, functools.partial[Drawing]]":
        return LRUCache(_SCREENSHOTS_KEPT)

    def task_of(self, instance: Json) -> str:
        return harmless(instance["task"])

    def parse_action(self, text: str) -> str:
        return str(parse_action(text, self.verbs))

    def key(self, state: str) -> str:
        return stable_id(state)

    def show(self, state: str) -> Observation:
        return self.settings.shown(self.page_text(state), self.key(state), _no_screenshot)

    def page_text(self, state: str) -> str:
        return json.loads(state)["page"]

    def address(self, state: str) -> str:
        return json.loads(state)["url"]

    def task_to_reach(self, state: str) -> str:
        page = self._page(state)
        return f'Get to the page "{page.title}", whose address is {page.url}'

    def uses_history(self, action: str) -> bool:
        return action == str(BACK)

    def words_of(self, state: str, action: str) -> str:
        verb, mark, text = parse_action(action)
        names = [item.name for item in self._page(state).items if mark and item.mark == mark]
        return " ".join([verb, "scrolled" * (verb == "scroll"), *names, text])

    def effect_of(self, state: str, action: str, after: str) -> Hashable:
        """A search, a change within one page, or another page by its roles and row labels."""
        if self._is_results(after):
            return "search"
        if self.address(state) == self.address(after):
            verb, mark, text = parse_action(action)
            return verb, mark or text
        items = self._page(after).items
        labels = (item.name.partition(" | ")[0] for item in items if item.role == "row")
        return frozenset((*labels, *(item.role for item in items)))

    def offers(self, state: str, other: str) -> bool:
        """By a search, or by a link that has the other page's title."""
        page, goal = self._page(state), self._page(other)
        if goal.scrolled or goal.url == page.url:
            return False
        return self._is_results(other) or bool(page.control(_SITE_NAME.sub("", goal.title), "link"))

    def _is_results(self, state: str) -> bool:
        prefix = self.search.partition("{query}")[0]
        return bool(prefix) and self.address(state).startswith(prefix)

    def _page(self, state: str) -> Page:
        return read_page(self.page_text(state))


def graded(is_right: bool) -> Outcome:
    return Outcome(reward=float(is_right), ended=True, success=is_right)


def _marked(screenshot: bytes, boxes: Sequence[Sequence[float]], width: int | None) -> Drawing:
    return Drawing(draw_marks(screenshot, boxes, width))


def _no_screenshot() -> NoReturn:
    raise AbsentSceneError("a page's screenshot can be taken only in an episode that reaches it")
