"""Recognising one task in several files, whichever copy of its site each file names."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from worldloom.core.errors import InputError
from worldloom.core.seeds import stable_id
from worldloom.generators.web.browser.hosts import endpoint
from worldloom.generators.web.tasks.files import WebTask

_ORIGIN = re.compile(r"https?://[\w.:@\[\]-]*[\w\]]", re.IGNORECASE)


class TaskFile(NamedTuple):
    """The tasks that an environment takes from one file."""

    split_key: str
    tasks: Sequence[WebTask]
    addresses: Mapping[str, str]  # as filled into the tasks


class _Identity(NamedTuple):
    """A task apart from its wording."""

    host: tuple[str, int] | None
    site: str
    pages: set[str]  # the start page, from the host's root and from the site's own address
    references: str | None

    def matches(self, other: "_Identity") -> bool:
        if self.host == other.host and self.pages & other.pages:
            return True
        if self.host != other.host and self.references and self.references == other.references:
            return True
        are_other_sites = self.site and other.site and self.site != other.site
        return bool(self.pages & other.pages) and not are_other_sites


def split_key(tasks: Iterable[WebTask]) -> str:
    """A file's key, from tasks with no `addresses` filled in. Moving a site does not alter it."""

    def without_own_origin(task: WebTask) -> str:
        origin = _ORIGIN.match(task.url)
        return task.task.replace(origin[0], "") if origin else task.task

    return stable_id(*sorted(map(without_own_origin, tasks)))


def refuse_duplicates(files: Sequence[TaskFile], *, unless_same_key: bool) -> None:
    """Raise InputError for a task that is in two files, since each file has its own split."""
    earlier: dict[str, list[tuple[TaskFile, WebTask, _Identity]]] = defaultdict(list)
    for file in files:
        tasks = [(_portable(t.task, file), t, _identity(t, file)) for t in file.tasks]
        for wording, task, identity in tasks:
            for other_file, other, other_identity in earlier[wording]:
                shares_split = unless_same_key and other_file.split_key == file.split_key
                if not shares_split and identity.matches(other_identity):
                    raise InputError(
                        f"{task.place}: this task is also at {other.place}, and so could be both "
                        "trained and tested on; keep it in one file"
                    )
        for wording, task, identity in tasks:
            earlier[wording].append((file, task, identity))


def _identity(task: WebTask, file: TaskFile) -> _Identity:
    pages = {_ORIGIN.sub("", task.url).casefold(), _portable(task.url, file)}
    checks = task.checks.model_dump(exclude={"judged"}, exclude_defaults=True)
    references = _portable(json.dumps(checks), file) if checks else None
    pages = {re.sub(r"/+(?=$|[?#])", "", page) for page in pages}
    return _Identity(endpoint(task.url), task.site.casefold(), pages, references)


def _portable(text: str, file: TaskFile) -> str:
    """Text without the addresses of sites, letter case or extra spaces."""
    for address in sorted(file.addresses.values(), key=len, reverse=True):
        text = re.sub(rf"{re.escape(address.rstrip('/'))}(?![\w:-])", "", text)
    return " ".join(_ORIGIN.sub("", text).casefold().split())
