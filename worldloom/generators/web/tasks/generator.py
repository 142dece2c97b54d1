"""The generator of `kind: web_tasks`, which makes its scenes."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Self

from worldloom.core.environment import SceneDraft
from worldloom.core.errors import InputError
from worldloom.core.scene_files import SceneFiles
from worldloom.core.settings import Json
from worldloom.generators.web.browser.hosts import endpoint, entry_for
from worldloom.generators.web.tasks.duplicates import TaskFile, refuse_duplicates, split_key
from worldloom.generators.web.tasks.environment import TaskEnvironment
from worldloom.generators.web.tasks.files import WebTask, read_tasks
from worldloom.generators.web.tasks.scene import TaskScene
from worldloom.generators.web.tasks.settings import TaskSettings
from worldloom.models.client import Ability
from worldloom.storage.files import Store
from worldloom.storage.inputs import files_among

_WHY_NOT = {
    "program_html": "its locators are code, and nothing in a task file is run",
    "require_reset": "Worldloom cannot reset a site",
}
_MOST_NAMED = 12  # problems in one message


class WebTasks(TaskSettings):
    """Tasks from files in WebVoyager's or WebArena's layout, on sites that you name."""

    scene_class = TaskScene
    environment_class = TaskEnvironment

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
        for task in self._runnable(tasks):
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
        tasks = self._runnable(read_tasks(data, url, self.addresses))
        return TaskFile(split_key(read_tasks(data, url, {})), tasks, self.addresses)

    def _skips(self, task: WebTask) -> bool:
        if self.unsupported is None:
            return bool(task.unsupported)
        return self.unsupported == "skip" and any(self._lacks(task))

    def _runnable(self, tasks: Sequence[WebTask]) -> list[WebTask]:
        runnable = []
        problems: dict[str, list[WebTask]] = defaultdict(list)
        for task in tasks:
            if self._skips(task):
                continue
            reach = self._out_of_reach(task.url) if "|AND|" not in task.url else None
            wrong = (self._not_an_address(url) for url in task.checks.urls)
            for problem in dict.fromkeys(filter(None, [*self._lacks(task), reach, *wrong])):
                problems[problem].append(task)
            runnable.append(task)
        if problems:
            lines = [
                f"  {group[0].place}{f' and {len(group) - 1} more' * (len(group) > 1)}: {problem}"
                for problem, group in list(problems.items())[:_MOST_NAMED]
            ]
            if any(any(self._lacks(task)) for task in runnable):
                lines.append("With `unsupported: skip`, the unsupported tasks are left out.")
            raise InputError("\n".join(["some tasks cannot be run:", *lines]))
        return runnable

    def _lacks(self, task: WebTask) -> Iterator[str]:
        for name in task.unsupported:
            yield f"`{name}` is unsupported{f' ({_WHY_NOT[name]})' if name in _WHY_NOT else ''}"
        if task.checks.judged and self.judge is None:
            what = "`fuzzy_match`" if task.checks.reference else "a task with no `eval`"
            yield f"{what} is unsupported without a `judge`"
        if task.needs_login and self.login is None:
            yield "`require_login` is unsupported without a `login`"
