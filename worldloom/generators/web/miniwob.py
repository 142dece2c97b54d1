"""The tasks of the `miniwob` package, whose pages score an episode themselves."""

import importlib.util
import json
import mimetypes
import random
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated
from urllib.parse import quote, unquote, urlsplit

from pydantic import Field

from worldloom.core.environment import Outcome, Scene, SceneDraft
from worldloom.core.errors import AbsentSceneError, InputError, suggest
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Json
from worldloom.generators.web.browser.hosts import Reach, Response
from worldloom.generators.web.browser.window import Visit
from worldloom.generators.web.browsing import BrowserEnvironment, BrowserGenerator, BrowserScene
from worldloom.generators.web.pages import harmless

# These are known to go the same way for the same seed and actions.
REPEATABLE = (
    *("click-button", "click-checkboxes", "click-collapsible", "click-dialog", "click-link"),
    *("click-option", "click-tab", "choose-list", "enter-text", "login-user"),
)
_HOST = "miniwob.test"
_WINDOW = (160, 210)
_PAUSE = 0.05
# A page would give up after ten seconds, and shows its score beside the task.
_START = """() => {
  document.head.insertAdjacentHTML("beforeend", `<style>html { overflow: clip; height: 210px }
    body { height: 210px; overflow: hidden auto } * { caret-color: transparent }
    #reward-display, #click-canvas, #sync-task-cover { display: none !important }</style>`);
  if (window.jQuery) jQuery.fx.off = true;
  core.EPISODE_MAX_TIME = 2 ** 31 - 1;
  Math.seedrandom(%d);
  core.startEpisodeReal();
}"""
_RESULT = "() => [WOB_DONE_GLOBAL, WOB_RAW_REWARD_GLOBAL]"


class MiniwobEnvironment(BrowserEnvironment):
    def __init__(self, scene: "MiniwobScene", instance: Json, seed: int) -> None:
        super().__init__(scene, instance, seed)
        said = self.tab.evaluate("() => core.getUtterance()")
        self._task = harmless(said if isinstance(said, str) else said["utterance"])

    @property
    def task(self) -> str:
        return self._task

    def state(self) -> str:
        """These pages show much that their text does not, so the way to one is part of it."""
        way = stable_id(self.instance["task"], self.instance["seed"], *self.taken)
        return json.dumps({**json.loads(super().state()), "way": way}, ensure_ascii=False)

    def after_move(self) -> Outcome:
        # The raw score does not shrink with the time that the agent took.
        is_done, score = self.tab.evaluate(_RESULT)
        if not is_done:
            return Outcome()
        return Outcome(float(score >= 1), True, score >= 1, measures={"score": float(score)})


class MiniwobScene(BrowserScene):
    environment_class = MiniwobEnvironment
    settings: "Miniwob"

    @property
    def verbs(self) -> Sequence[str]:
        return ("click", "type", "scroll")

    @property
    def unreplayable(self) -> str | None:
        is_known = set(self.settings.tasks) <= set(REPEATABLE)
        return None if is_known else "some MiniWoB tasks depend on the clock, or on randomness"

    def task_of(self, instance: Json) -> str:
        """Only the page knows it."""
        return Scene.task_of(self, instance)

    def draw_instances(self, rng: random.Random, count: int) -> Iterable[Json]:
        tasks = rng.sample(self.settings.difficulties, len(self.settings.difficulties))
        return [
            {"task": tasks[n % len(tasks)], "seed": self.spec["seed"] + n} for n in range(count)
        ]

    def visit(self, instance: Json) -> Visit:
        settings, url = self.settings, f"http://{_HOST}/miniwob/{quote(instance['task'])}.html"
        _folder()  # to say so here if the package is missing
        reach, script = Reach(local={_HOST: _serve}), _START % instance["seed"]
        return Visit(url, reach, settings.launch(), _WINDOW, settings.timeout, _PAUSE, None, script)


class Miniwob(BrowserGenerator):
    """Tasks of the `miniwob` package. A scene holds each in turn, with seeds of its own."""

    scene_class = MiniwobScene

    tasks: Annotated[list[str], Field(min_length=1)] = list(REPEATABLE)
    """Their names, such as `click-button`, from the easiest."""

    @property
    def difficulties(self) -> Sequence[str]:
        """So that curricula choose by task, and evaluations give each its own score."""
        return list(dict.fromkeys(self.tasks))

    def difficulty_of(self, instance: Json) -> str:
        return instance["task"]

    def check_installed(self) -> None:
        super().check_installed()
        known = [page.stem for page in (_folder() / "miniwob").glob("*.html")]
        for task in self.tasks:
            if task not in known:
                raise InputError(f"`tasks` names '{task}', which is none; {suggest(task, known)}")

    def draw_scene(self, rng: random.Random) -> SceneDraft:
        seed = rng.randrange(2**31)
        return SceneDraft({"seed": seed}, split_key=f"miniwob {seed}")


def _folder() -> Path:
    """Only the package's pages are used, so it is not imported."""
    package = importlib.util.find_spec("miniwob")
    if package is None or package.origin is None:
        raise AbsentSceneError("this needs miniwob; run: pip install --no-deps miniwob")
    return Path(package.origin).with_name("html").resolve()


def _serve(target: str) -> Response:
    folder = _folder()
    file = (folder / unquote(urlsplit(target).path).replace("\0", "").lstrip("/")).resolve()
    if not (file.is_relative_to(folder) and file.is_file()):
        return Response(b"", status=404)
    return Response(file.read_bytes(), mimetypes.guess_type(file)[0] or "text/plain")
