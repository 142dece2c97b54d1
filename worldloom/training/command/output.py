"""The folder {output}, which outlasts the machine that the command runs on."""

import fcntl
import json
import shutil
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter, ValidationError

from worldloom.core.errors import CorruptRunError, WorldloomError
from worldloom.core.seeds import stable_id
from worldloom.storage.files import Store, is_url
from worldloom.training.job import Job

_SECONDS_TO_SETTLE = 2.0
_LOG_SUFFIXES = (".log", ".txt", ".jsonl", ".csv", ".out", ".wandb")
_INDEX = "output.index"

Stamps = dict[str, tuple[int, int]]  # each file's size and time


class KeptOutput(ExitStack):
    """A folder in the run where that is on a disk, and otherwise a local one that is copied to it.

    A copy counts once its index is written, so a preemption leaves the last one whole.
    """

    def __init__(self, job: Job, scratch: Path) -> None:
        super().__init__()
        self._store = Store(Store(job.run).locate(job.state_folder))
        self._copied = is_url(self._store.url)
        self.folder = scratch if self._copied else Path(self._store.locate("output"))
        self._stored: dict[str, str] = {}  # the name of each file's copy
        self._stamps: Stamps = {}

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        if self._copied:
            self._restore()
        else:
            lock = self.enter_context(self.folder.with_suffix(".lock").open("w"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self.close()
                raise WorldloomError(f"another driver is training in {self.folder}") from None
        return self

    def store_if_settled(self) -> None:
        """Not while the command writes a checkpoint, half of which would spoil its resume."""
        if self._copied and (stamps := self._scan()) != self._stamps:
            time.sleep(_SECONDS_TO_SETTLE)
            if _without_logs(self._scan()) == _without_logs(stamps):
                try:
                    self._upload(stamps)
                except WorldloomError as error:  # no reason to throw away a running training
                    print(f"warning: {{output}} was not stored this time: {error}")

    def store(self) -> None:
        if self._copied:
            self._upload(self._scan())

    def _upload(self, stamps: Stamps) -> None:
        copies = {n: self._stored[n] for n in stamps if stamps[n] == self._stamps.get(n)}
        for name in stamps.keys() - copies.keys():
            copies[name] = f"output/{stable_id(name, *stamps[name])}"
            if (self.folder / name).exists():
                self._store.upload(copies[name], self.folder / name)
        if _without_logs(stamps).items() <= (now := self._scan()).items() and set(stamps) <= set(
            now
        ):
            self._store.put(_INDEX, json.dumps(copies).encode())
            self._stored, self._stamps = copies, stamps
        for name in set(self._store.names("output")) - set(self._stored.values()):
            self._store.delete(name)

    def _restore(self) -> None:
        try:
            index = self._store.read_if_present(_INDEX) or b"{}"
            self._stored = TypeAdapter(dict[str, str]).validate_json(index)
            for name, copy in self._stored.items():
                if any(p in ("", "..") for p in f"{name}/{copy}".split("/")):
                    raise FileNotFoundError(name)
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                with self._store.open(copy) as stored, (self.folder / name).open("wb") as file:
                    shutil.copyfileobj(stored, file, 64 << 20)
        except (ValidationError, FileNotFoundError) as error:
            raise CorruptRunError(
                f"{self._store.locate(_INDEX)} is damaged ({error}); delete it to train anew"
            ) from error
        self._stamps = self._scan()

    def _scan(self) -> Stamps:
        stamps = {}
        with suppress(FileNotFoundError):  # the command is deleting an old checkpoint
            for path in filter(Path.is_file, self.folder.rglob("*")):
                found = path.stat()
                stamps[path.relative_to(self.folder).as_posix()] = found.st_size, found.st_mtime_ns
            return stamps
        return self._scan()


def _without_logs(stamps: Stamps) -> Stamps:
    """Logs grow all the time, and any part of one is as good as the whole."""
    return {
        name: stamp
        for name, stamp in stamps.items()
        if not name.endswith(_LOG_SUFFIXES) and "tfevents" not in name
    }
