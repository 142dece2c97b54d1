"""One pass over the logs, which checks their form and sorts their episodes by scene on disk."""

import pickle
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from worldloom.core.settings import Json
from worldloom.pipeline.importing.formats import LogFile
from worldloom.pipeline.importing.images import LostImageError, read_image
from worldloom.pipeline.importing.logged import LoggedEpisode, Place, Skipped
from worldloom.pipeline.work.runner import Progress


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
        """The first description holds, of those whose picture can be read."""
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


def survey(logs: Sequence[LogFile], spool: Path, progress: Progress) -> LogIndex:
    found = LogIndex()
    progress.begin("read", len(logs), 0, "logs")
    with spool.open("wb") as file:
        for log in logs:
            for entry in log.entries():
                if isinstance(entry, Skipped):
                    found.skipped.append(entry)
                    continue
                if entry.scene not in found.scenes:
                    found.scenes[entry.scene] = LoggedScene(entry.scene, entry.place, spool)
                scene = found.scenes[entry.scene]
                scene.describe(entry)
                scene.numbers.append(found.episodes)
                scene.offsets.append(file.tell())
                pickle.dump(entry, file)
                found.episodes += 1
                found.longest = max(found.longest, len(entry.turns))
            progress.advance(1)
    return found


def _is_readable(url: str) -> bool:
    try:
        read_image(url)
    except LostImageError:
        return False
    return True
