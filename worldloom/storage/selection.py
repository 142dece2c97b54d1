"""Choosing a run's rows: by split, dataset, environment and round, and by a condition."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldloom.core.errors import InputError, suggest
from worldloom.storage.log import Log
from worldloom.storage.records import SPLITS, Shard
from worldloom.storage.shards import read_rows, read_shard
from worldloom.storage.tables import DATASET_TABLES, TABLES
from worldloom.storage.where import Where

Names = str | Iterable[str] | None
Numbers = int | Iterable[int] | Literal["latest"] | None

LATEST = "latest"


class Selection:
    """Each filter is one value, several, or None for all.

    The manifests tell which shards pass. Rows are read only for `where`, and for shards that a copy
    has made of several rounds.
    """

    def __init__(
        self,
        table: str = "samples",
        *,
        split: Names = "train",
        dataset: Names = None,
        environment: Names = None,
        round: Numbers = None,
        where: str | None = None,
    ) -> None:
        given: dict[str, Any] = {
            "split": split,
            "dataset": dataset,
            "environment": environment,
            "round": round,
        }
        self.table = table
        self._labels: dict[str, list[Any]] = {
            label: sorted(set(wanted), key=_in_order) if _is_several(wanted) else [wanted]
            for label, wanted in given.items()
            if wanted is not None
        }
        self._rounds = self._labels.pop("round", None)
        self._where = None if where is None else Where(where, table)
        self._passing: dict[tuple[str, str], np.ndarray] = {}
        if dataset is not None and table not in DATASET_TABLES:
            raise InputError(
                "only samples and trajectories belong to a dataset; leave `dataset` out"
            )
        if self._rounds != [LATEST] and any(isinstance(r, str) for r in self._rounds or ()):
            raise InputError(f"`round` takes numbers, or '{LATEST}' alone, and not {round!r}")
        _check_names("split", self._labels.get("split", []), SPLITS)

    @property
    def filters(self) -> dict[str, Any]:
        """The arguments that make an equal selection."""
        rounds = {} if self._rounds is None else {"round": self._rounds}
        return self._labels | rounds | ({"where": self._where.text} if self._where else {})

    def conditions(self, log: Log) -> dict[Shard, pc.Expression | None]:
        """The shards that may pass, in the run's order, each with what its rows must meet too."""
        wanted = [(label, set(values)) for label, values in self._labels.items()]
        shards = [
            shard
            for shard in log.shards(self.table)
            if all(getattr(shard, label) in values for label, values in wanted)
        ]
        where = self._where and self._where.expression
        if self._rounds is None:
            return dict.fromkeys(shards, where)
        latest = self._latest_rounds(log) if self._rounds == [LATEST] else None
        numbers, conditions = set(self._rounds), {}
        for shard in shards:
            rounds = numbers if latest is None else {latest.get(shard.dataset)}
            chosen = [round for round in shard.rounds if round in rounds]
            if len(chosen) == len(shard.rounds):
                conditions[shard] = where
            elif chosen:
                in_rounds = self._in_rounds(chosen)
                conditions[shard] = in_rounds if where is None else in_rounds & where
        return conditions

    def positions(self, log: Log) -> dict[Shard, np.ndarray | range]:
        """The rows that pass, of each shard that has any."""
        conditions = self.conditions(log)
        tested = {shard: test for shard, test in conditions.items() if test is not None}
        with ThreadPoolExecutor(8) as pool:
            passing = dict(zip(tested, pool.map(self._test, tested, tested.values()), strict=True))
        positions = {shard: passing.get(shard, range(shard.rows)) for shard in conditions}
        return {shard: rows for shard, rows in positions.items() if len(rows)}

    def shards(self, log: Log) -> list[Shard]:
        """Those with a row that passes."""
        return [*self.positions(log)]

    def check(self, logs: Sequence[Log]) -> None:
        """Refuse a name that none of the runs has, and filters that leave nothing."""
        runs = " and ".join(log.url for log in logs)
        stored = [shard for log in logs for shard in log.shards(self.table)]
        if not stored:
            hint = "; a recipe's `datasets` make them" if self.table in DATASET_TABLES else ""
            raise InputError(f"there are no {self.table} in {runs} so far{hint}")
        held = {label: {getattr(shard, label) for shard in stored} for label in self._labels}
        for label in ("dataset", "environment"):
            _check_names(label, self._labels.get(label, []), held.get(label, ()))
        if not (candidates := [shard for log in logs for shard in self.conditions(log)]):
            if self._rounds is not None:
                held["round"] = {round for shard in stored for round in shard.rounds}
            has = {label: sorted(values) for label, values in held.items()}
            asked = {label: self.filters[label] for label in has}
            raise InputError(
                f"no {self.table} in {runs} have {_describe(asked)}; "
                f"those there have {_describe(has)}"
            )
        if not any(map(self.shards, logs)):
            hint = _measures_in(candidates) if "measures" in self._columns else ""
            raise InputError(f"no {self.table} in {runs} pass {self.filters}{hint}")

    @property
    def _columns(self) -> list[str]:
        named = {"round", *(self._where.columns if self._where else ())}
        return [name for name in TABLES[self.table].names if name in named]

    def _latest_rounds(self, log: Log) -> dict[str | None, int]:
        """Each dataset's newest round, but for one whose rows a stage is still to filter."""
        unsettled = log.unsettled_round if self.table in DATASET_TABLES else None
        shards = [shard for shard in log.shards(self.table) if shard.round != unsettled]
        return {shard.dataset: shard.round for shard in sorted(shards, key=lambda s: s.round)}

    def _in_rounds(self, rounds: list[int]) -> pc.Expression:
        if "round" not in TABLES[self.table].names:
            raise InputError(f"a copy keeps no round for its {self.table}; leave `round` out")
        return pc.field("round").isin(rounds)

    def _test(self, shard: Shard, condition: pc.Expression) -> np.ndarray:
        if (key := (shard.sha256, str(condition))) not in self._passing:
            rows = pa.concat_tables(read_rows(shard, self._columns))
            numbered = rows.append_column("position", pa.array(np.arange(len(rows), dtype="i4")))
            self._passing[key] = numbered.filter(condition)["position"].to_numpy()
        return self._passing[key]


def read_selected(shard: Shard, positions: np.ndarray | range) -> pa.Table:
    """The rows that `Selection.positions` gives for a shard."""
    rows = read_shard(shard)
    return rows if len(positions) == shard.rows else rows.take(positions)


def _measures_in(shards: Sequence[Shard]) -> str:
    one_each = {shard.dataset: shard for shard in shards}.values()
    cells = (c for s in one_each for c in next(read_rows(s, ["measures"]))["measures"].to_pylist())
    names = sorted({name for cell in cells for name, _ in cell or ()})
    return f"; their measures are: {', '.join(names) or 'none'}"


def _in_order(value: object) -> tuple[bool, object]:
    return isinstance(value, str), value


def _is_several(wanted: object) -> bool:
    return isinstance(wanted, Iterable) and not isinstance(wanted, str)


def _check_names(label: str, names: Iterable[str], known: Iterable[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"there is no {label} '{name}'; {suggest(name, known)}")


def _describe(filters: dict[str, list[Any]]) -> str:
    return ", ".join(f"{label} in {values}" for label, values in filters.items())
