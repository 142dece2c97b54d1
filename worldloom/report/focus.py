"""The part of a run that a report is about."""

from dataclasses import dataclass
from typing import Self

from worldloom.core.errors import InputError, suggest
from worldloom.report.scanning import positions_of, rows_with
from worldloom.storage.log import Log
from worldloom.storage.records import Shard
from worldloom.storage.shards import read_shard


@dataclass(frozen=True)
class Focus:
    """With nothing set, the whole run. An episode brings its round and scene with it."""

    round: int | None = None
    episode: str | None = None
    scene: str | None = None
    block: str | None = None

    @classmethod
    def within(cls, log: Log, round: int | None, episode: str | None, scene: str | None) -> Self:
        """Refuses what the run does not have."""
        if round is not None:
            _check_round(log, round)
        focus = cls(round) if scene is None else cls(round, None, *_find_scene(log, scene))
        if episode is None:
            return focus
        for shard in focus.shards(log, "episodes"):
            for row in rows_with([shard], "episode", [episode]):
                if focus.scene in (None, row["scene"]):
                    return cls(shard.round, episode, row["scene"], shard.block)
        where = f" in round {round}" * (round is not None) + f" in {scene}" * (scene is not None)
        raise InputError(
            f"{log.url} has no episode '{episode}'{where}; the whole run's report shows some ids, "
            "and its `episodes` table has them all"
        )

    def shards(self, log: Log, table: str) -> list[Shard]:
        return [s for s in log.shards(table, self.block) if self.round in (None, s.round)]

    def positions(self, shard: Shard) -> range | list[int]:
        """The rows in focus, of a table that has the columns `scene` and, for one, `episode`."""
        if self.episode:
            return positions_of(shard, "episode", [self.episode]).tolist()
        if self.scene:
            return positions_of(shard, "scene", [self.scene]).tolist()
        return range(shard.rows)


def _check_round(log: Log, round: int) -> None:
    rounds = {shard.round for shard in log.shards("episodes")}
    rounds |= {manifest.round for manifest in log.manifests if manifest.round}
    if round not in rounds:
        held = f"its rounds are {min(rounds)} to {max(rounds)}" if rounds else "it has none yet"
        raise InputError(f"{log.url} has no round {round}; {held}")


def _find_scene(log: Log, wanted: str) -> tuple[str, str]:
    """A scene's id and block, given its id or its name."""
    known: list[str] = []
    for shard in log.shards("scenes"):
        for row in read_shard(shard, ["scene", "name"]).to_pylist():
            if wanted in row.values():
                return row["scene"], shard.block
            if len(known) < 5000:
                known.append(row["scene"])
    raise InputError(f"{log.url} has no scene '{wanted}'; {suggest(wanted, known)}")
