"""The tasks of the `miniwob` package, whose pages score an episode themselves."""

import importlib.util
import json
import mimetypes
import random
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote, urlsplit

from pydantic import Field, model_validator

from worldloom.core.environment import Outcome, SceneDraft
from worldloom.core.errors import AbsentSceneError, InputError, suggest
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Json
from worldloom.generators.web.browser.hosts import Reach, Response
from worldloom.generators.web.browser.window import Visit
from worldloom.generators.web.browsing import BrowserGenerator, BrowserScene, Browsing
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


class MiniwobEpisode(Browsing):
    def __init__(self, scene: "MiniwobScene", instance: Json, seed: int) -> None:
        super().__init__(scene, instance, seed)
        said = self.tab.evaluate("() => core.getUtterance()")
        self._task = harmless(said if isinstance(said, str) else said["utterance"])

    @property
    def task(self) -> str:
        return self._task

    def state(self) -> str:
        """These pages show much that their text does not, so the way to one is part of it."""
        way = stable_id(self.instance["seed"], *self.taken)
        return json.dumps({**json.loads(super().state()), "way": way}, ensure_ascii=False)

    def after_move(self) -> Outcome:
        # The raw score does not shrink with the time that the agent took.
        is_done, score = self.tab.evaluate(_RESULT)
        if not is_done:
            return Outcome()
        return Outcome(float(score >= 1), True, score >= 1, measures={"score": float(score)})


class MiniwobScene(BrowserScene):
    environment_class = MiniwobEpisode

    @property
    def verbs(self) -> Sequence[str]:
        return ("click", "type", "scroll")

    @property
    def unreplayable(self) -> str | None:
        is_known = self.spec["task"] in REPEATABLE
        return None if is_known else "some MiniWoB tasks depend on the clock, or on chance"

    def draw_instances(self, rng: random.Random, count: int) -> Iterable[Json]:
        return [{"seed": seed} for seed in rng.sample(range(2**31), count)]

    def visit(self, instance: Json) -> Visit:
        settings, url = self.settings, f"http://{_HOST}/miniwob/{self.spec['task']}.html"
        _folder()
        reach, script = Reach(local={_HOST: _serve}), _START % instance["seed"]
        return Visit(
            url, reach, settings.launch(), _WINDOW, settings.patience, _PAUSE, None, script
        )


class Miniwob(BrowserGenerator):
    """Tasks of the `miniwob` package. Each is a scene, and its instances are seeds."""

    scene_class = MiniwobScene

    tasks: Annotated[list[str], Field(min_length=1)] = list(REPEATABLE)
    """Their names, such as `click-button`."""

    @model_validator(mode="before")
    @classmethod
    def _one_scene_each(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(given.get("tasks", []), list):
            return given
        count = len(set(map(str, given.get("tasks") or REPEATABLE)))
        return {"scenes": {"procedural": count}, **given}

    def check_installed(self) -> None:
        super().check_installed()
        known = [page.stem for page in (_folder() / "miniwob").glob("*.html")]
        for task in self.tasks:
            if task not in known:
                raise InputError(f"`tasks` names '{task}', which is none; {suggest(task, known)}")

    def draw_scene(self, rng: random.Random) -> SceneDraft:
        task = rng.choice(self.tasks)
        return SceneDraft({"task": task}, split_key=task, part=task)


def _folder() -> Path:
    """Only the package's pages are used, so it is not imported."""
    found = importlib.util.find_spec("miniwob")
    if found is None or found.origin is None:
        raise AbsentSceneError("this needs miniwob; run: pip install --no-deps miniwob")
    return Path(found.origin).with_name("html").resolve()


def _serve(target: str) -> Response:
    folder = _folder()
    file = (folder / unquote(urlsplit(target).path).replace("\0", "").lstrip("/")).resolve()
    if not (file.is_relative_to(folder) and file.is_file()):
        return Response(b"", status=404)
    return Response(file.read_bytes(), mimetypes.guess_type(file)[0] or "text/plain")
