"""Finding the logs among what the user names, and telling their formats apart."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import PurePosixPath
from typing import NamedTuple

from worldloom.core.errors import InputError, suggest
from worldloom.pipeline.importing.logged import Entry, Place
from worldloom.pipeline.importing.plain import read_plain_log
from worldloom.pipeline.importing.vagen import MESSAGES, read_evaluator_log, read_trainer_log
from worldloom.storage.files import Store, absolute
from worldloom.storage.inputs import match_inputs, suffix_of, visible_names
from worldloom.storage.lines import json_lines

TRAINER, EVALUATOR, PLAIN = "vagen-trainer", "vagen-evaluator", "episodes"
READERS: dict[str, Callable[[str], Iterator[Entry]]] = {
    TRAINER: read_trainer_log,
    EVALUATOR: read_evaluator_log,
    PLAIN: read_plain_log,
}


class LogFile(NamedTuple):
    url: str
    format: str

    def entries(self) -> Iterator[Entry]:
        return READERS[self.format](self.url)


def find_logs(sources: Sequence[str], format: str | None) -> list[LogFile]:
    """Each source is a file, a folder to search, or a glob."""
    if format is not None and format not in READERS:
        raise InputError(f"--format: there is no format '{format}'; {suggest(format, READERS)}")
    urls: set[str] = set()
    for source in sources:
        matches = match_inputs(absolute(source))[1]
        found = [url for match in matches for url in _logs_at(match, format)]
        if not found:
            raise InputError(f"{source} holds no logs: expected .jsonl files or {MESSAGES}")
        urls.update(found)
    return [LogFile(url, format or _format_of(url)) for url in sorted(urls)]


def _logs_at(url: str, format: str | None) -> list[str]:
    store = Store(url)
    if not store.is_folder():
        return [url]
    found = []
    for name in visible_names(store):
        is_lines = suffix_of(name) == ".jsonl" and format != EVALUATOR
        if is_lines or (PurePosixPath(name).name == MESSAGES and format in (None, EVALUATOR)):
            found.append(store.locate(name))
    return found


def _format_of(url: str) -> str:
    if PurePosixPath(url).name == MESSAGES:
        return EVALUATOR
    with closing(json_lines(url)) as lines:
        for number, first in lines:
            if "input" in first and "output" in first:
                return TRAINER
            if "turns" not in first:
                raise Place(url, number).error(
                    "this is neither a trainer's row (`input`, `output`) nor an episode (`scene`, "
                    "`turns`); name only the logs"
                )
            break
    return PLAIN
