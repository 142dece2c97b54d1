"""One process's batches of one epoch, fetched and decoded ahead of their use."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import NamedTuple, TypeVar

import numpy as np

from worldloom.storage.loader.exchange import Claim, Exchange
from worldloom.storage.loader.order import Lane, Order, overlap
from worldloom.storage.loader.rows import Decoder, Row, decode_images, render_geometry

_DOWNLOADS = 8  # at once, which hides the latency of an object store

T = TypeVar("T")


class RankShare(NamedTuple):
    """The part of an epoch that falls to one rank, whose workers take turns at its steps."""

    steps: range
    slots: range
    workers: int


class _Fetch:
    """One reading of a piece, for all the rows that were wanted of it by the time it started."""

    def __init__(self, piece: int) -> None:
        self.piece = piece
        self.claims: list[Claim] = []
        self.wanted = 0  # of this process's rows
        self.rows: Future[dict[int, Row]] | None = None


class _Ticket(NamedTuple):
    """A claim to one row of a fetch."""

    fetch: _Fetch
    number: int
    padding: bool


class Stream:
    def __init__(
        self, order: Order, assignment: RankShare, exchange: Exchange, decode: Decoder | None
    ) -> None:
        self._order, self._assignment = order, assignment
        self._exchange, self._decode = exchange, decode
        self._unstarted: dict[int, _Fetch] = {}

    def batches(self, prefetch: int, threads: int) -> Iterator[list[Row]]:
        """Downloads run `prefetch` batches ahead; decoding less far, since pixels are large."""
        downloads = ThreadPoolExecutor(_DOWNLOADS, "worldloom-fetch")
        assemblers = ThreadPoolExecutor(threads, "worldloom-decode")
        try:
            ordered = _ahead((self._start(batch, downloads) for batch in self._tickets()), prefetch)
            assembling = (assemblers.submit(self._assemble, batch) for batch in ordered)
            for batch in _ahead(assembling, min(prefetch, threads + 1)):
                yield batch.result()
        finally:
            for pool in (assemblers, downloads):
                pool.shutdown(wait=False, cancel_futures=True)
            self._exchange.close()

    def _tickets(self) -> Iterator[list[_Ticket]]:
        steps, slots, workers = self._assignment
        if steps := steps[self._exchange.worker :: workers]:
            lanes = [
                (self._follow(lane), len(overlap(lane.slots, slots)))
                for lane in self._order.lanes(slots)
            ]
            for _ in steps:
                yield [ticket for tickets, width in lanes for ticket in islice(tickets, width)]

    def _follow(self, lane: Lane) -> Iterator[_Ticket]:
        first = (
            np.searchsorted(lane.edges, self._assignment.steps[0] * len(lane.slots), "right") - 1
        )
        windows = range(first, len(lane.edges) - 1)
        # A lane ends in the piece that the next one starts with. Claiming its last rows now, and
        # its padding, spares fetching that piece a second time.
        ending = [self._claim(lane, window) for window in windows[-1 - lane.is_padded :]]
        before = (self._claim(lane, window) for window in windows[: -len(ending)])
        return chain.from_iterable(chain(before, ending))

    def _claim(self, lane: Lane, number: int) -> list[_Ticket]:
        """Tickets for this process's rows of one window."""
        (steps, slots, workers), window = self._assignment, lane.window(number)
        step, slot = np.divmod(np.arange(*lane.edges[number : number + 2]), len(lane.slots))
        slot += lane.slots.start
        ours = (step >= steps.start) & (slot >= slots.start) & (slot < slots.stop)
        columns = window.pieces, window.rows, (step - steps.start) % workers
        claimed: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        tickets = []
        for piece, row, worker in zip(*(column[ours].tolist() for column in columns), strict=True):
            if worker == self._exchange.worker:
                if (fetch := self._unstarted.get(piece)) is None:
                    fetch = self._unstarted[piece] = _Fetch(piece)
                if worker not in claimed[piece]:
                    fetch.claims.append(
                        Claim(f"{lane.slots.start}-{number}-{piece}", claimed[piece])
                    )
                tickets.append(_Ticket(fetch, fetch.wanted, window.padding))
                fetch.wanted += 1
            claimed[piece][worker].append(row)
        return tickets

    def _start(self, batch: list[_Ticket], downloads: ThreadPoolExecutor) -> list[_Ticket]:
        # Each worker starts elsewhere, so that they do not queue for the same piece.
        first = len(batch) * self._exchange.worker // self._assignment.workers
        for fetch, _, _ in batch[first:] + batch[:first]:
            if fetch.rows is None:
                del self._unstarted[fetch.piece]
                fetch.rows = downloads.submit(self._download, fetch)
        return batch

    def _download(self, fetch: _Fetch) -> dict[int, Row]:
        return dict(enumerate(self._exchange.take(fetch.piece, fetch.claims)))

    def _assemble(self, batch: list[_Ticket]) -> list[Row]:
        rows = []
        for fetch, number, padding in batch:
            assert fetch.rows is not None
            row = fetch.rows.result().pop(number)  # so that a window empties as it is used
            if not self._order.shape.drop_last:
                row["padding"] = padding
            if self._decode:
                decode_images(row, self._decode)
            render_geometry(row)
            rows.append(row)
        return rows


def _ahead(items: Iterable[T], count: int) -> Iterator[T]:
    """The same items, each drawn `count` turns before it is handed on."""
    waiting: deque[T] = deque()
    for item in items:
        waiting.append(item)
        if len(waiting) > count:
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()
