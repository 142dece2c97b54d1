"""The recipe keys of `kind: web_tasks`."""

import contextlib
import json
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, SecretStr, model_validator

from worldloom.core.environment import SceneDraft, SceneFiles, SceneSource
from worldloom.core.errors import InputError
from worldloom.core.settings import Count, Json, Positive, Settings, operational, refusal
from worldloom.generators.web.browser.hosts import Reach, endpoint, entry_for, is_entry
from worldloom.generators.web.browsing import BrowserGenerator
from worldloom.generators.web.tasks.duplicates import TaskFile, refuse_duplicates, split_key
from worldloom.generators.web.tasks.files import WebTask, read_tasks
from worldloom.generators.web.tasks.scene import TaskScene
from worldloom.models import AnyModel
from worldloom.models.client import Ability
from worldloom.storage.files import Store
from worldloom.storage.inputs import files_among

Pixels = Annotated[int, Field(ge=200, le=4096)]

_WHY_NOT = {
    "program_html": "its locators are code, and nothing in a task file is run",
    "require_reset": "Worldloom cannot reset a site",
}
_MOST_NAMED = 12  # problems in one message


class WindowSize(Settings):
    width: Pixels = 1024
    height: Pixels = 768


class WebTasks(BrowserGenerator):
    """Tasks from files in WebVoyager's or WebArena's layout, on sites that you name."""

    scene_class = TaskScene

    scenes: SceneSource
    """The task files. Each site in a file is a scene, and each file lies in one split."""
    hosts: Annotated[list[str], Field(min_length=1)]
    """All that the browser may reach: `example.com`, `*.example.com` or `localhost:7770`."""
    addresses: dict[str, str] = {}
    """What stands for each mark in the files, as in `__SHOPPING__: http://localhost:7770`."""
    search: str | None = None
    """The address of a search, with `{query}` for its words. Without it there is no `search`."""
    judge: AnyModel | None = None
    """Marks the tasks that have no checks, and those with `fuzzy_match`."""
    judge_screenshots: Annotated[int, Field(ge=0, le=30)] = 3
    """How many of the last screenshots the judge sees."""
    # Operational, since it decides only whether a run starts, and never what a run holds.
    unsupported: Literal["refuse", "skip"] | None = operational(None)
    """By default, tasks that Worldloom cannot run are skipped and counted, and those that need a
    missing `judge` or `login` are refused. `skip` or `refuse` applies to both."""
    instances_per_scene: Count = 1_000_000
    """The most tasks to take from each site of a file."""
    window: WindowSize = WindowSize()
    """The browser's window, in pixels."""
    pause: Positive = operational(0.3)
    """Seconds for which a page must stay the same before the agent sees it."""
    login: Annotated[SecretStr, Field(strict=False)] | None = operational(None)
    """The cookies that each episode starts with, as the text of a Playwright storage state."""
    sandbox: bool = operational(True)
    """Chromium's own protection from pages. Root cannot have it, nor can some containers."""

    @model_validator(mode="after")
    def _check_reach(self) -> Self:
        if self.scenes.path is None:
            raise refusal("give the task files, as `path: FILES`", "scenes")
        for number, entry in enumerate(self.hosts):
            if not is_entry(entry):
                forms = "example.com, *.example.com or localhost:7770"
                raise refusal(f"'{entry}' is no host; write it as {forms}", "hosts", number)
        if self.search and "{query}" not in self.search:
            raise refusal("needs {query} in it, where the words go", "search")
        if self.search and (problem := self._out_of_reach(self.search)):
            raise refusal(problem, "search")
        return self

    @property
    def stochastic(self) -> bool:
        return True

    @property
    def model_needs(self) -> Mapping[Ability, str]:
        why = "the judge is shown screenshots unless `judge_screenshots` is 0"
        return {"images": why} if self.judge_screenshots else {}

    def check_installed(self) -> None:
        super().check_installed()
        if self.judge:
            self.judge.check_installed()
        self.storage_state()

    def storage_state(self) -> Json | None:
        if self.login is None:
            return None
        with contextlib.suppress(ValueError):
            state = json.loads(self.login.get_secret_value())
            if isinstance(state, dict) and isinstance(state.get("cookies"), list):
                return state
        raise InputError('`login` should be JSON text of the form {"cookies": [...]}')

    def draw_scene(self, rng: random.Random) -> SceneDraft:
        raise InputError("the kind 'web_tasks' reads its scenes from files")

    def find_inputs(self, matches: Sequence[str]) -> list[str]:
        """Reads them too, so that planning names all that is wrong with them."""
        if not (urls := files_among(matches, (".jsonl", ".json"))):
            raise InputError(f"found no .jsonl file at {matches[0]}")
        refuse_duplicates([self._task_file(url) for url in urls], unless_same_key=False)
        return urls

    @classmethod
    def check_together(cls, inputs: Sequence[tuple[Self, str]]) -> None:
        """Files with one split key share a split, so several environments may read them."""
        if len({id(settings) for settings, _ in inputs}) > 1:
            files = [settings._task_file(url) for settings, url in inputs]
            refuse_duplicates(files, unless_same_key=True)

    def read_scenes(self, files: SceneFiles) -> Iterable[SceneDraft]:
        sites: dict[str, list[Json]] = defaultdict(list)
        data = files.read(files.name)
        tasks = read_tasks(data, files.name, self.addresses)
        for task in tasks:
            if self._skips(task):
                files.skip(next(self._lacks(task)), f"task {task.id}")
        for task in self._playable(tasks):
            site = task.site or entry_for(*endpoint(task.url) or ("", 80))
            checks = task.checks.model_dump(exclude_defaults=True)
            sites[site].append(
                {"id": task.id, "task": task.task, "url": task.url, "checks": checks}
            )
        key = split_key(read_tasks(data, files.name, {}))
        return [SceneDraft({"site": site, "tasks": sites[site]}, key, site) for site in sites]

    def _task_file(self, url: str) -> TaskFile:
        store, name = Store.around(url)
        data = store.read(name)
        tasks = self._playable(read_tasks(data, url, self.addresses))
        return TaskFile(split_key(read_tasks(data, url, {})), tasks, self.addresses)

    def _skips(self, task: WebTask) -> bool:
        if self.unsupported is None:
            return bool(task.unsupported)
        return self.unsupported == "skip" and any(self._lacks(task))

    def _playable(self, tasks: Sequence[WebTask]) -> list[WebTask]:
        playable = []
        problems: dict[str, list[WebTask]] = defaultdict(list)
        for task in tasks:
            if self._skips(task):
                continue
            reach = self._out_of_reach(task.url) if "|AND|" not in task.url else None
            wrong = (self._not_an_address(url) for url in task.checks.urls)
            for problem in dict.fromkeys(filter(None, [*self._lacks(task), reach, *wrong])):
                problems[problem].append(task)
            playable.append(task)
        if problems:
            lines = [
                f"  {found[0].place}{f' and {len(found) - 1} more' * (len(found) > 1)}: {problem}"
                for problem, found in list(problems.items())[:_MOST_NAMED]
            ]
            if any(any(self._lacks(task)) for task in playable):
                lines.append("With `unsupported: skip`, the unsupported tasks are left out.")
            raise InputError("\n".join(["some tasks cannot be played:", *lines]))
        return playable

    def _lacks(self, task: WebTask) -> Iterator[str]:
        for name in task.unsupported:
            yield f"`{name}` is unsupported{f' ({_WHY_NOT[name]})' if name in _WHY_NOT else ''}"
        if task.checks.judged and self.judge is None:
            what = "`fuzzy_match`" if task.checks.reference else "a task with no `eval`"
            yield f"{what} is unsupported without a `judge`"
        if task.needs_login and self.login is None:
            yield "`require_login` is unsupported without a `login`"

    def _not_an_address(self, url: str) -> str | None:
        if url.startswith("__"):
            return f"`addresses` does not say what {url.partition('/')[0]} stands for"
        return None if endpoint(url) else f"{url[:80]} is no http or https address"

    def _out_of_reach(self, url: str) -> str | None:
        if (found := endpoint(url)) is None:
            return self._not_an_address(url)
        return None if Reach(self.hosts).allows(*found) else f"`hosts` lacks {entry_for(*found)}"
