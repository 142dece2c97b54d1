"""Finding the logs, telling their formats apart, and sorting their episodes by scene on disk."""

import pickle
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from worldloom.core.errors import InputError, suggest
from worldloom.core.settings import Json
from worldloom.pipeline.importing.images import LostImageError, read_image
from worldloom.pipeline.importing.logged import Entry, LoggedEpisode, Place, Skipped
from worldloom.pipeline.importing.plain import read_plain_log
from worldloom.pipeline.importing.vagen import MESSAGES, read_evaluator_log, read_trainer_log
from worldloom.pipeline.work.runner import Progress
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
    format: str  # a key of READERS


def find_logs(sources: Sequence[str], format: str | None) -> list[LogFile]:
    """Each source is a file, a folder to search, or a glob."""
    if format is not None and format not in READERS:
        raise InputError(f"--format: there is no format '{format}'; {suggest(format, READERS)}")
    urls: set[str] = set()
    for source in sources:
        matches = match_inputs(absolute(source))[1]
        log_urls = [url for match in matches for url in _logs_at(match, format)]
        if not log_urls:
            raise InputError(f"{source} holds no logs: expected .jsonl files or {MESSAGES}")
        urls.update(log_urls)
    return [LogFile(url, format or _format_of(url)) for url in sorted(urls)]


def _logs_at(url: str, format: str | None) -> list[str]:
    store = Store(url)
    if not store.is_folder():
        return [url]
    urls = []
    for name in visible_names(store):
        is_lines = suffix_of(name) == ".jsonl" and format != EVALUATOR
        if is_lines or (PurePosixPath(name).name == MESSAGES and format in (None, EVALUATOR)):
            urls.append(store.locate(name))
    return urls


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


@dataclass
class LoggedScene:
    """Memory holds sixteen bytes of each episode; the rest waits in the spool."""

    name: str
    place: Place  # of the spec, or else of the first episode
    spool: Path
    spec: Json | None = None
    overview: str | None = None
    numbers: "array[int]" = field(default_factory=lambda: array("q"))  # among all episodes
    offsets: "array[int]" = field(default_factory=lambda: array("q"))

    def episodes(self) -> Iterator[tuple[int, LoggedEpisode]]:
        with self.spool.open("rb") as file:
            for number, offset in zip(self.numbers, self.offsets, strict=True):
                file.seek(offset)
                yield number, pickle.load(file)

    def describe(self, episode: LoggedEpisode) -> None:
        """The first description holds, of those whose image can be read."""
        if episode.spec is None:
            return
        if self.spec is None and (episode.overview is None or _is_readable(episode.overview)):
            self.place, self.spec, self.overview = episode.place, episode.spec, episode.overview
        elif episode.overview is None and episode.spec != self.spec:
            raise episode.place.error(f"scene '{self.name}' has another `spec` in {self.place}")


@dataclass
class LogIndex:
    scenes: dict[str, LoggedScene] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)
    episodes: int = 0
    longest: int = 1  # turns; stands in for the horizon where a log has none


def index_logs(logs: Sequence[LogFile], spool: Path, progress: Progress) -> LogIndex:
    index = LogIndex()
    progress.begin("read", len(logs), 0, "logs")
    with spool.open("wb") as file:
        for log in logs:
            for entry in READERS[log.format](log.url):
                if isinstance(entry, Skipped):
                    index.skipped.append(entry)
                    continue
                if entry.scene not in index.scenes:
                    index.scenes[entry.scene] = LoggedScene(entry.scene, entry.place, spool)
                scene = index.scenes[entry.scene]
                scene.describe(entry)
                scene.numbers.append(index.episodes)
                scene.offsets.append(file.tell())
                pickle.dump(entry, file)
                index.episodes += 1
                index.longest = max(index.longest, len(entry.turns))
            progress.advance(1)
    return index


def _is_readable(url: str) -> bool:
    try:
        read_image(url)
    except LostImageError:
        return False
    return True
