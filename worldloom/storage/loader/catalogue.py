"""The selected shards of some runs, cut into pieces and weighed against each other."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from worldloom.core.errors import InputError
from worldloom.core.util.shares import apportion
from worldloom.storage.loader.order import Order, Pool, Shape
from worldloom.storage.log import Log
from worldloom.storage.records import Shard
from worldloom.storage.selection import Selection
from worldloom.storage.splits import SAME_SPLITS, conflict_among

# These rows are joined with their frames, so a whole row group of them would fill the memory.
JOINED_PIECE_ROWS = {"episodes": 8, "edges": 128}


class Mixture(NamedTuple):
    """Shares of an epoch. Without any, every row comes once."""

    runs: list[float]
    datasets: Mapping[str, float]
    rows_per_epoch: int | None


class Piece(NamedTuple):
    log: Log
    shard: Shard
    rows: np.ndarray  # its positions in the shard


class Catalogue:
    def __init__(self, logs: Sequence[Log], selection: Selection, mixture: Mixture) -> None:
        selection.check(logs)
        self._logs = logs
        passing = [selection.positions(log) for log in logs]
        self._shards = [(run, shard) for run, shards in enumerate(passing) for shard in shards]
        self._positions = [rows for shards in passing for rows in shards.values()]
        if len(logs) > 1 and (conflict := conflict_among(logs, (s for _, s in self._shards))):
            raise InputError(f"mixing these runs would leak: {conflict}; {SAME_SPLITS}")
        joined_rows = JOINED_PIECE_ROWS.get(selection.table)
        rows = np.array([shard.rows for _, shard in self._shards])
        strides = np.array([joined_rows or s.group_rows or s.rows for _, s in self._shards])
        counts = -(-rows // strides)

        # These arrays have an entry for each piece, of which there may be millions.
        owners, starts = np.repeat(np.arange(len(rows)), counts), counts.cumsum() - counts
        firsts = (np.arange(len(owners)) - starts[owners]) * strides[owners]
        sizes = np.minimum(strides[owners], rows[owners] - firsts)
        for number, positions in enumerate(self._positions):
            if len(positions) < rows[number]:  # then a piece is those of its rows that pass
                own = slice(starts[number], starts[number] + counts[number])
                sizes[own] = np.bincount(positions // strides[number], minlength=counts[number])
                firsts[own] = sizes[own].cumsum() - sizes[own]
        self._owners, self._firsts, self._sizes = (a[sizes > 0] for a in (owners, firsts, sizes))
        owners = self._owners
        self._clusters: np.ndarray | None = None
        if joined_rows:  # a block's rows share its frames, which few ranks should have to fetch
            blocks = [f"{run}/{shard.block}" for run, shard in self._shards]
            self._clusters = np.unique(blocks, return_inverse=True)[1][owners]

        self.rows = mixture.rows_per_epoch or int(sizes.sum())
        members, weights = zip(*self._weigh(mixture), strict=True)
        self._pools = [
            Pool(np.flatnonzero(np.isin(owners, shards)), quota)
            for shards, quota in zip(members, apportion(self.rows, weights), strict=True)
            if quota
        ]

    def order(self, shape: Shape, epoch: int) -> Order:
        return Order(self._sizes, self._clusters, self._pools, shape, epoch)

    def piece(self, number: int) -> Piece:
        owner, first = self._owners[number], self._firsts[number]
        run, shard = self._shards[owner]
        rows = self._positions[owner][first : first + self._sizes[number]]
        return Piece(self._logs[run], shard, np.asarray(rows))

    def _weigh(self, mixture: Mixture) -> list[tuple[list[int], float]]:
        """The shards and the weight of each pool. A run's weight is divided among its datasets."""
        runs, datasets = mixture.runs or [1.0], mixture.datasets or {"": 1.0}
        members: list[dict[str, list[int]]] = [defaultdict(list) for _ in runs]
        for number, (run, shard) in enumerate(self._shards):
            dataset = shard.dataset if mixture.datasets else None
            members[run if mixture.runs else 0][dataset or ""].append(number)
        empty = [f"run {self._logs[run].url}" for run, held in enumerate(members) if not held]
        empty += [f"dataset '{name}'" for name in datasets if all(name not in m for m in members)]
        if empty:
            raise InputError(f"{empty[0]} has a weight, but no rows that pass the filters")
        return [
            (shards, weight * datasets[name] / sum(datasets[other] for other in held))
            for weight, held in zip(runs, members, strict=True)
            for name, shards in held.items()
        ]
