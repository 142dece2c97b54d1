"""The recipe keys of `kind: web_tasks`."""

import contextlib
import json
import os
from typing import Annotated, Literal, Self

from pydantic import Field, SecretStr, model_validator

from worldloom.core.environment import SceneSource
from worldloom.core.errors import InputError
from worldloom.core.settings import Count, Json, Positive, Settings, operational, refusal
from worldloom.generators.web.browser.chromium import Launch
from worldloom.generators.web.browser.hosts import Reach, endpoint, entry_for, is_entry
from worldloom.generators.web.browsing import BrowserGenerator
from worldloom.models import AnyModel

Pixels = Annotated[int, Field(ge=200, le=4096)]


class WindowSize(Settings):
    width: Pixels = 1024
    height: Pixels = 768


class TaskSettings(BrowserGenerator):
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
    def needs_user_namespaces(self) -> bool:
        return self.sandbox

    def launch(self) -> Launch:
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # for whom Chromium has no sandbox
        return super().launch()._replace(sandbox=self.sandbox and not is_root)

    def storage_state(self) -> Json | None:
        if self.login is None:
            return None
        with contextlib.suppress(ValueError):
            state = json.loads(self.login.get_secret_value())
            if isinstance(state, dict) and isinstance(state.get("cookies"), list):
                return state
        raise InputError('`login` should be JSON text of the form {"cookies": [...]}')

    def _not_an_address(self, url: str) -> str | None:
        if url.startswith("__"):
            return f"`addresses` does not say what {url.partition('/')[0]} stands for"
        return None if endpoint(url) else f"{url[:80]} is no http or https address"

    def _out_of_reach(self, url: str) -> str | None:
        if (target := endpoint(url)) is None:
            return self._not_an_address(url)
        return None if Reach(self.hosts).allows(*target) else f"`hosts` lacks {entry_for(*target)}"
