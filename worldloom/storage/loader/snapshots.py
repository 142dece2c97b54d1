"""The runs that a Loader reads, each held at a snapshot: a number of its manifests."""

from collections.abc import Sequence

from worldloom.core.errors import InputError
from worldloom.storage.loader.catalogue import Catalogue, Mixture
from worldloom.storage.loader.ranks import Agreement
from worldloom.storage.log import Log, manifest_path
from worldloom.storage.selection import Selection

Pin = tuple[int, str]  # a snapshot and its checksum, which stay true when a run is moved


class Snapshots:
    def __init__(self, urls: Sequence[str], selection: Selection, mixture: Mixture) -> None:
        if not urls:
            raise InputError("give at least one run")
        self._logs = [Log.open(url) for url in urls]
        self._selection, self._mixture = selection, mixture
        self._catalogue: Catalogue | None = None

    @property
    def numbers(self) -> list[int]:
        return [len(log.manifests) for log in self._logs]

    @property
    def pins(self) -> list[Pin]:
        return [(len(log.manifests), log.checksum) for log in self._logs]

    @property
    def catalogue(self) -> Catalogue:
        if self._catalogue is None:
            self._catalogue = Catalogue(self._logs, self._selection, self._mixture)
        return self._catalogue

    @property
    def urls(self) -> list[str]:
        return [log.url for log in self._logs]

    def advance(self, agree: Agreement | None) -> None:
        """Move to what the runs have committed by now."""
        before = self.numbers
        for log in self._logs:
            log.load()
        if self.numbers != before:
            self._catalogue = None
        if agree:
            self.move_to(agree(self.numbers))

    def move_to(self, numbers: Sequence[int]) -> None:
        if len(numbers) != len(self._logs):
            raise InputError(f"give one snapshot for each of the {len(self._logs)} runs")
        if list(numbers) != self.numbers:
            self._logs = list(map(_log_at, self._logs, numbers))
            self._catalogue = None

    def restore(self, pins: Sequence[Pin]) -> None:
        before = self._logs, self._catalogue
        self.move_to([number for number, _ in pins])
        for log, (_, checksum) in zip(self._logs, pins, strict=True):
            if log.checksum != checksum:
                self._logs, self._catalogue = before
                raise InputError(f"the state was saved from another run than the one at {log.url}")


def _log_at(log: Log, number: int) -> Log:
    if number == len(log.manifests):
        return log
    is_packed = number == log.head.packed > 0
    if not is_packed and (number < 1 or not log.store.read_if_present(manifest_path(number - 1))):
        raise InputError(f"{log.url} has no snapshot {number}")
    return Log.open(log.url, number)
