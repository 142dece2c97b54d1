"""The Loader itself: its arguments, its position, and how that is saved."""

import json
import logging
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self, TypeVar

from worldloom.core.errors import InputError, suggest
from worldloom.core.seeds import stable_id
from worldloom.core.util.machine import available_cores, keep_freed_memory
from worldloom.storage.files import is_url
from worldloom.storage.loader import ranks
from worldloom.storage.loader.cache import DiskCache
from worldloom.storage.loader.catalogue import JOINED_PIECE_ROWS, Mixture
from worldloom.storage.loader.exchange import Exchange
from worldloom.storage.loader.groups import GroupReader
from worldloom.storage.loader.live import finished_rounds
from worldloom.storage.loader.order import Shape, share
from worldloom.storage.loader.rows import (
    GEOMETRY_COLUMNS,
    STORED_AS,
    Decoder,
    GeometrySource,
    Row,
    RowReader,
    columns_of,
    decode_to_array,
)
from worldloom.storage.loader.snapshots import Snapshots
from worldloom.storage.loader.stream import RankShare, Stream
from worldloom.storage.selection import Names, Numbers, Selection

_STATE_VERSION = 1  # goes up with any change to the order, since a saved step would then mislead
_DEFAULT_LANES = 128
_FILTERS = ("split", "dataset", "environment", "where")
_MOST_THREADS = 4  # more would mostly wait for the interpreter's lock

Location = str | os.PathLike[str]
T = TypeVar("T")


class Loader:
    """Batches of a run's rows for one rank. Iterating gives the rest of the current epoch.

    Global batches depend on the data, the seed and the epoch, and never on the number of ranks or
    workers, so training can stop and go on with other numbers.

    Args:
        run: A run's folder or URL; a list of them; or a mapping from each to its weight.
            Runs that have a scene in different splits are refused.
        global_batch_size: Rows in one step over all ranks.
        table: "samples", "trajectories", "instances", "episodes" or "transitions".
        split, dataset, environment, round: One value, several, or None for all. `dataset` may
            also map names to weights. `round="latest"` is each dataset's newest round.
        where: A condition on columns and measures, such as "measures.overlap >= 0.3".
        columns: The keys of each row; by default, all.
        rank, world_size: By default those of torch's process group, or RANK and WORLD_SIZE.
        drop_last: Leave out the rows that do not fill a batch. Otherwise the last batch is filled
            with repeats, and every row has the key "padding".
        rows_per_epoch: By default, as many as pass the filters.
        snapshot: Read a run as it was after this many manifests; a list for several runs.
        follow: Take up what a live run has added, at the start of each epoch.
        agree: For ranks with no torch process group: gives every rank the same list of
            snapshots when each passes its own, as a broadcast does.
        decode: True for (height, width, 3) uint8 arrays, or a function of an image's bytes.
        geometry: A `worldloom.Geometry`, to give episodes and transitions depth, object ids and
            cameras.
        cache, cache_bytes: A folder that the ranks of a machine share, and its limit.
        prefetch: How many batches ahead to download.
        threads: How many batches to decode at once; by default, up to 4 on this process's cores.
        shuffle_window: How many row groups, of about 1 MiB each, all ranks draw from at once.
        lanes: How many parts of the data are read side by side; ranks beyond that share them.
    """

    def __init__(
        self,
        run: Location | Sequence[Location] | Mapping[Any, float],
        global_batch_size: int,
        *,
        table: str = "samples",
        split: Names = "train",
        dataset: Names | Mapping[str, float] = None,
        environment: Names = None,
        round: Numbers = None,
        where: str | None = None,
        columns: Sequence[str] | None = None,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        drop_last: bool = True,
        rows_per_epoch: int | None = None,
        snapshot: int | Sequence[int] | None = None,
        follow: bool = False,
        agree: ranks.Agreement | None = None,
        decode: bool | Decoder = False,
        geometry: GeometrySource | None = None,
        cache: Location | None = None,
        cache_bytes: int = 4 << 30,
        prefetch: int = 8,
        threads: int | None = None,
        shuffle_window: int = 64,
        lanes: int = _DEFAULT_LANES,
    ) -> None:
        self.rank, self.world_size = ranks.find_rank(rank, world_size)
        _at_least(self.world_size, global_batch_size=global_batch_size)
        _at_least(1, shuffle_window=shuffle_window, lanes=lanes)
        _at_least(1, threads=1 if threads is None else threads)
        _at_least(1, rows_per_epoch=1 if rows_per_epoch is None else rows_per_epoch)
        _at_least(0, prefetch=prefetch)
        if table not in STORED_AS:
            raise InputError(f"the Loader reads no table '{table}'; {suggest(table, STORED_AS)}")
        if follow and snapshot is not None:
            raise InputError("give `snapshot` or `follow`, not both")
        if geometry is not None and not (
            callable(geometry) and STORED_AS[table] in GEOMETRY_COLUMNS
        ):
            raise InputError(
                "give geometry=worldloom.Geometry(), with table='episodes' or table='transitions'"
            )

        self._table, self._geometry = STORED_AS[table], geometry
        self._columns = _checked_columns(columns, table)
        self._decode = decode_to_array if decode is True else decode or None
        self._cache_folder = None if cache is None else Path(cache).expanduser().absolute()
        self._cache_bytes, self._prefetch, self._threads = int(cache_bytes), prefetch, threads
        size = int(global_batch_size)
        self._shape = Shape(int(seed), size, min(lanes, size), shuffle_window, bool(drop_last))

        urls = [run] if isinstance(run, str | os.PathLike) else list(run)
        labels: dict[str, Any] = {"split": split, "dataset": dataset, "environment": environment}
        selection = Selection(self._table, **labels, round=round, where=where)
        mixture = Mixture(list(_weights(run).values()), _weights(dataset), rows_per_epoch)
        self._settings = _plain(
            {"table": table, **selection.filters, **self._shape._asdict()}
            | {"run_weights": mixture.runs, "dataset_weights": mixture.datasets}
            | {"rows_per_epoch": rows_per_epoch}
        )
        self._runs = Snapshots([os.fspath(url) for url in urls], selection, mixture)

        self._follow, self._agree = follow, agree
        if agree is None and self.world_size > 1:
            self._agree = ranks.torch_agreement(stable_id(*self._runs.urls, repr(self._settings)))
            if follow and self._agree is None:
                raise InputError(
                    "ranks that follow a run must agree on what it holds; initialise "
                    "torch.distributed before making the Loader, or give `agree`"
                )
        if snapshot is not None:
            self._runs.move_to(snapshot if isinstance(snapshot, Sequence) else [snapshot])
        elif self._agree:
            self._runs.move_to(self._agree(self._runs.numbers))

        self._epoch = self._step = 0
        self._settled = True  # whether the snapshot of this epoch has been chosen
        self._moves = 0  # counts changes of position, by which a worker tells the later of two
        self._board, self._tracked = ranks.Noticeboard(), False
        if not len(self):
            raise InputError(
                f"{self.rows} rows do not fill one global batch of {size}; "
                "make it smaller, or pad it with drop_last=False"
            )

    @classmethod
    def rounds(
        cls,
        run: Location,
        global_batch_size: int,
        *,
        after: int = 0,
        timeout: float | None = None,
        **options: Any,
    ) -> Iterator[tuple[int, Self]]:
        """Wait for each round of a live run, and give its number and a Loader of its rows.

        It starts after the round `after`, passes over rounds with no such rows, and ends with the
        run. `timeout` is the longest wait in seconds, and `options` are the Loader's.
        """
        table = STORED_AS.get(options.get("table", "samples"), "samples")
        filters = {key: options[key] for key in _FILTERS if key in options}
        for round, log in finished_rounds(os.fspath(run), after, timeout):
            if Selection(table, **filters, round=round).shards(log):
                snapshot = len(log.manifests)
                yield round, cls(run, global_batch_size, round=round, snapshot=snapshot, **options)

    def __len__(self) -> int:
        """The batches in a whole epoch, which are equally many on every rank."""
        return self._shape.steps(self.rows)

    @property
    def rows(self) -> int:
        """The rows in an epoch over all ranks, before any are dropped or padded."""
        return self._runs.catalogue.rows

    @property
    def dropped(self) -> int:
        return max(0, self.rows - len(self) * self._shape.global_batch_size)

    @property
    def padded(self) -> int:
        return max(0, len(self) * self._shape.global_batch_size - self.rows)

    @property
    def epoch(self) -> int:
        return self._epoch

    @property
    def snapshot(self) -> int | list[int]:
        """What to pass as `snapshot` to read the same rows again."""
        numbers = self._runs.numbers
        return numbers[0] if len(numbers) == 1 else numbers

    def __iter__(self) -> Iterator[list[Row]]:
        if worker := ranks.find_worker():
            keep_freed_memory()  # a worker does nothing else, and a batch's pixels are large
            notice = self._board.visit()
            if notice and notice["moves"] > self._moves:
                self._restore(notice["state"])
            return self._batches(*worker)
        self._settle()
        return self._counted(self._batches(worker=0, workers=1), self._moves)

    def track(self, data_loader: Iterable[T]) -> Iterator[T]:
        """Iterate a torch DataLoader over this Loader, and count the batches that it hands out.

        Workers read ahead, so only the training process knows how far training has come.
        """
        if getattr(data_loader, "batch_size", None) or not getattr(data_loader, "in_order", True):
            raise InputError("give the DataLoader batch_size=None, and leave in_order as it is")
        if getattr(data_loader, "num_workers", None) == 0:
            return iter(data_loader)  # which iterates this very object
        self._tracked = True
        self._settle()
        self._tell_workers()
        return self._counted(data_loader, self._moves)

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of an epoch. Naming the current one keeps a restored position."""
        _at_least(0, epoch=epoch)
        if epoch != self._epoch:
            self._move(int(epoch), 0)
        self._settle()
        self._tell_workers()

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch handed out: plain JSON, and the same on every rank."""
        if ranks.find_worker() or (self._board.visited and not self._tracked):
            raise InputError(
                "the Loader cannot know which of its workers' batches were used; "
                "write `for batch in loader.track(data_loader)`"
            )
        return self._state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state.get("version") != _STATE_VERSION:
            raise InputError("this is not a state that this version of the Loader saved")
        saved, own = state["settings"], self._settings
        if changed := [key for key in {**saved, **own} if saved.get(key) != own.get(key)]:
            differences = (f"{key}={saved.get(key)!r}, not {own.get(key)!r}" for key in changed)
            raise InputError(f"the state was saved with {'; '.join(differences)}")
        self._restore(state)
        self._tell_workers()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks for this, so torch sees an IterableDataset whenever it was imported."""
        if data := ranks.torch_data():
            data.IterableDataset.register(type(self))
        return type(self)

    def _state(self) -> dict[str, Any]:
        position = {"version": _STATE_VERSION, "epoch": self._epoch, "step": self._step}
        return _plain(position | {"snapshots": self._runs.pins, "settings": self._settings})

    def _restore(self, state: Mapping[str, Any]) -> None:
        self._runs.restore(state["snapshots"])
        self._move(state["epoch"], state["step"])

    def _move(self, epoch: int, step: int) -> None:
        self._epoch, self._step, self._settled = epoch, step, step > 0
        self._moves += 1

    def _settle(self) -> None:
        if self._follow and not self._settled:
            self._runs.advance(self._agree)
            self._moves += 1
        self._settled = True

    def _tell_workers(self) -> None:
        if ranks.torch_data():
            self._board.post({"moves": self._moves, "state": self._state()})

    def _counted(self, batches: Iterable[T], moves: int) -> Iterator[T]:
        logging.getLogger("worldloom").info(
            "epoch %d from step %d of %d: %d rows, %d dropped, %d padded",
            *(self._epoch, self._step, len(self), self.rows, self.dropped, self.padded),
        )
        for batch in batches:
            if moves != self._moves:
                raise InputError("the Loader was moved during this iteration; start a new one")
            self._move(self._epoch, self._step + 1)
            moves = self._moves
            yield batch
        if moves == self._moves:
            self._move(self._epoch + 1, 0)

    def _batches(self, worker: int, workers: int) -> Iterator[list[Row]]:
        """Workers take turns, in the order in which a DataLoader asks them."""
        catalogue = self._runs.catalogue
        slots = share(self._shape.global_batch_size, self.rank, self.world_size)
        reader = RowReader(GroupReader(self._cache()), self._columns, self._geometry)
        # Rows with geometry hold the means to render it, which cannot be handed over.
        is_shared = workers > 1 and not self._geometry
        exchange = Exchange(
            lambda piece, rows: reader.read(catalogue.piece(piece), rows),
            worker,
            self._board.folder(stable_id(repr(self._state()), workers)) if is_shared else None,
        )
        assignment = RankShare(range(self._step, len(self)), slots, workers)
        stream = Stream(
            catalogue.order(self._shape, self._epoch), assignment, exchange, self._decode
        )
        neighbours = workers * int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        own_cores = max(1, available_cores() // neighbours) if self._decode else 1
        return stream.batches(self._prefetch, self._threads or min(own_cores, _MOST_THREADS))

    def _cache(self) -> DiskCache | None:
        if self._cache_folder:
            return DiskCache(self._cache_folder, self._cache_bytes)
        rereads = self._table in JOINED_PIECE_ROWS  # such rows share their frames
        if rereads and self._cache_bytes and any(map(is_url, self._runs.urls)):
            return DiskCache.temporary(self._cache_bytes)
        return None


def _at_least(least: int, **numbers: object) -> None:
    for name, number in numbers.items():
        if not isinstance(number, Integral) or number < least:
            raise InputError(f"{name} must be a whole number of at least {least}, not {number!r}")


def _weights(given: object) -> dict[str, float]:
    if not isinstance(given, Mapping):
        return {}
    for name, weight in given.items():
        if not isinstance(weight, Real) or not 0 < float(weight) < math.inf:
            raise InputError(f"the weight of '{name}' must be a number above 0, not {weight!r}")
    return {str(name): float(weight) for name, weight in given.items()}


def _checked_columns(columns: Sequence[str] | None, table: str) -> list[str] | None:
    known = columns_of(STORED_AS[table])
    wanted = [columns] if isinstance(columns, str) else list(dict.fromkeys(columns or ()))
    for name in wanted:
        if name not in known:
            raise InputError(f"{table} have no column '{name}'; {suggest(name, known)}")
    return wanted or None


def _plain(value: dict[str, Any]) -> dict[str, Any]:
    """A copy as JSON would give it back, with no tuples or NumPy integers."""
    return json.loads(json.dumps(value, default=int))
