"""The order of one epoch: a pure function of the seed, the epoch and the sizes of the shards.

Shards are cut into *pieces*, each cheap to fetch on its own. The pieces are shuffled into one long
sequence, and that is cut into *lanes*. A lane fills the same slots of every global batch, and
shuffles its rows within *windows* of a few pieces. A rank takes neighbouring slots, so it fetches
only its own part of the sequence, and the order never depends on how many ranks there are.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from worldloom.core.seeds import Part, derive_seed


class Pool(NamedTuple):
    """Pieces that are drawn from together, and how many of their rows make an epoch."""

    pieces: np.ndarray
    quota: int


class Shape(NamedTuple):
    """All that fixes the order, apart from the data and the epoch."""

    seed: int
    global_batch_size: int
    lanes: int
    shuffle_window: int
    drop_last: bool

    def steps(self, rows: int) -> int:
        whole, rest = divmod(rows, self.global_batch_size)
        return whole + (rest > 0 and not self.drop_last)


class Window(NamedTuple):
    """Consecutive rows of a lane: for each, its piece and its place in that piece."""

    pieces: np.ndarray
    rows: np.ndarray
    padding: bool


class Order:
    """The long sequence, as stretches of pieces. A stretch is nearly always a whole piece."""

    def __init__(
        self,
        sizes: np.ndarray,
        clusters: np.ndarray | None,
        pools: Sequence[Pool],
        shape: Shape,
        epoch: int,
    ) -> None:
        """`sizes` and `clusters` are given for each piece. A cluster's pieces stay together."""
        self.shape, self.epoch, self._sizes = shape, epoch, sizes
        self._clusters = clusters
        drawn = [self._draw(pool, number) for number, pool in enumerate(pools)]
        self._pieces, self._laps, self._skips, lengths = self._interleave(drawn)
        self.bounds = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        self.rows = int(self.bounds[-1])
        self.steps = shape.steps(self.rows)

    def lanes(self, slots: range) -> list["Lane"]:
        """The lanes that fill some slots of the global batch."""
        size, count = self.shape.global_batch_size, self.shape.lanes
        shares = (share(size, lane, count) for lane in range(count))
        return [Lane(self, own) for own in shares if overlap(own, slots)]

    def rows_at(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pieces, and the rows in them, at some positions of the sequence."""
        stretches = np.searchsorted(self.bounds, positions, "right") - 1
        rows = positions - self.bounds[stretches] + self._skips[stretches]
        for stretch in np.unique(stretches):
            # Shuffled before any cut, so that what a lane gets of a piece is a fair sample of it.
            piece, lap, here = self._pieces[stretch], self._laps[stretch], stretches == stretch
            shuffled = permutation(self._sizes[piece], self.shape.seed, "rows", lap, piece)
            rows[here] = shuffled[rows[here]]
        return self._pieces[stretches], rows

    def _draw(self, pool: Pool, number: int) -> np.ndarray:
        """A pool's stretches in this epoch, as four rows: piece, lap, rows skipped and length.

        A pool is read in endless laps, and each epoch goes on where the last one stopped, so no
        row of a weighted pool comes round again before the others have had their turn.
        """
        total = int(self._sizes[pool.pieces].sum())
        start, stop = self.epoch * pool.quota, (self.epoch + 1) * pool.quota
        drawn = []
        for lap in range(start // total, -(-stop // total)):
            pieces = self._shuffled(pool.pieces, self.shape.seed, "pieces", number, lap)
            bounds = lap * total + np.concatenate([[0], np.cumsum(self._sizes[pieces])])
            kept = bounds.clip(start, stop)
            stretches = [pieces, np.full_like(pieces, lap), (kept - bounds)[:-1], np.diff(kept)]
            drawn.append(np.array(stretches, np.int32).compress(stretches[-1] > 0, axis=1))
        return np.hstack(drawn)

    def _shuffled(self, pieces: np.ndarray, *parts: Part) -> np.ndarray:
        pieces = pieces[permutation(len(pieces), *parts)]
        if self._clusters is None:
            return pieces
        places = permutation(self._clusters.max() + 1, *parts, "clusters")
        return pieces[np.argsort(places[self._clusters[pieces]], kind="stable")]

    def _interleave(self, drawn: list[np.ndarray]) -> np.ndarray:
        """Each pool's stretches in their own order, spread evenly along the sequence."""
        if len(drawn) == 1:
            return drawn[0]
        places = []
        for number, count in enumerate(stretches.shape[1] for stretches in drawn):
            jitter = _random_bits(count, self.shape.seed, "mix", self.epoch, number) / 2.0**64
            places.append((np.arange(count) + jitter) / count)
        return np.hstack(drawn)[:, np.argsort(np.concatenate(places), kind="stable")]


class Lane:
    """A part of the sequence. Its row number `n` goes to batch `n // len(slots)`."""

    def __init__(self, order: Order, slots: range) -> None:
        self.slots, self._order = slots, order
        shape, full_steps = order.shape, order.steps - 1
        in_last_batch = order.rows - full_steps * shape.global_batch_size
        start, stop = (
            full_steps * slot + min(slot, in_last_batch) for slot in (slots.start, slots.stop)
        )
        first = np.searchsorted(order.bounds, start, "right") - 1
        last = np.searchsorted(order.bounds, stop)
        cuts = order.bounds[first : last : -(-shape.shuffle_window // shape.lanes)].clip(start)
        self._start, self._real_rows = start, stop - start
        # The row numbers at which windows start and end. Padding is a window of its own.
        self.edges = np.union1d(cuts - start, [0, self._real_rows, order.steps * len(slots)])
        self.is_padded = bool(self.edges[-1] > self._real_rows)

    def window(self, number: int) -> Window:
        order, (first, last) = self._order, self.edges[number : number + 2]
        parts = (order.shape.seed, "window", order.epoch, self.slots.start, number)
        positions = self._start + first + permutation(last - first, *parts)
        return Window(*order.rows_at(positions % order.rows), bool(first >= self._real_rows))


def share(total: int, index: int, count: int) -> range:
    """One of `count` consecutive parts of `range(total)`, whose lengths differ by one at most."""
    return range(total * index // count, total * (index + 1) // count)


def overlap(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))


def permutation(count: int, *parts: Part) -> np.ndarray:
    # With the index in the low bits no two keys tie, so any sorting method gives the same result.
    low = np.uint64((1 << int(count).bit_length()) - 1)
    keys = _random_bits(count, *parts) & ~low | np.arange(count, dtype=np.uint64)
    return (np.sort(keys) & low).astype(np.int64)


def _random_bits(count: int, *parts: Part) -> np.ndarray:
    """NumPy keeps these the same in every release, which it does not promise of its shuffles."""
    return np.random.PCG64(derive_seed(*parts)).random_raw(count)
