"""The folder {output}, which outlasts the machine that the command runs on."""

import fcntl
import json
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any, Self

from pydantic import TypeAdapter, ValidationError

from worldloom.core.errors import CorruptRunError, WorldloomError
from worldloom.core.seeds import stable_id
from worldloom.storage.files import Store, is_url
from worldloom.storage.metrics import Metric
from worldloom.training.job import Job
from worldloom.training.states import OUTPUT_INDEX

_SECONDS_TO_SETTLE = 2.0
_LOG_SUFFIXES = (".log", ".txt", ".jsonl", ".csv", ".out", ".wandb")
_LOCKS = ("output.lock", "command.lock")
_RELEASED = ".released"
_ATTEMPT = re.compile(r"output(?:-(\d+))?")

Stamps = dict[str, tuple[int, int]]  # each file's size and time


class KeptOutput(ExitStack):
    """A folder in the run where that is on a disk, and otherwise a local one that is copied to it.

    A copy counts once its index is written, so a preemption leaves the last one whole.

    A killed attempt's processes may live on, out of reach in a container or a session of their own.
    So the next attempt never gets the same folder, but a copy of it.
    """

    def __init__(self, job: Job, scratch: Path) -> None:
        super().__init__()
        self._store = Store(Store(job.run).locate(job.state_folder))
        self._copied = is_url(self._store.url)
        self.folder = scratch
        self.locks: list[int] = []  # to be held for as long as the command runs
        self._stored: dict[str, str] = {}  # the name of each file's copy
        self._stamps: Stamps = {}

    def __enter__(self) -> Self:
        if self._copied:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._restore()
            return self
        state = Path(self._store.url)
        try:
            state.mkdir(parents=True, exist_ok=True)
            with ExitStack() as stack:
                driver, command = (stack.enter_context((state / n).open("w")) for n in _LOCKS)
                if not _try_lock(driver):
                    raise WorldloomError(f"another driver is training in {state}")
                if not _try_lock(command):  # it may be saving, and it still has the GPUs
                    print("Waiting for the last attempt's command to end.", flush=True)
                    fcntl.flock(command, fcntl.LOCK_EX)
                self.folder, self.locks = _folder_for_attempt(state), [command.fileno()]
                self.push(stack.pop_all())
        except OSError as error:
            raise WorldloomError(f"cannot prepare {{output}} in {state}: {error}") from error
        return self

    def release(self) -> None:
        """Say that the command ended by itself, so the next attempt needs no copy of the folder."""
        if not self._copied:
            self.folder.with_suffix(_RELEASED).touch()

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
        now = self._scan()
        if _without_logs(stamps).items() <= now.items() and stamps.keys() <= now.keys():
            self._store.put(OUTPUT_INDEX, json.dumps(copies).encode())
            self._stored, self._stamps = copies, stamps
        for name in set(self._store.names("output")) - set(self._stored.values()):
            self._store.delete(name)

    def _restore(self) -> None:
        try:
            index = self._store.read_if_present(OUTPUT_INDEX) or b"{}"
            self._stored = TypeAdapter(dict[str, str]).validate_json(index)
            for name, copy in self._stored.items():
                if any(p in ("", "..") for p in f"{name}/{copy}".split("/")):
                    raise FileNotFoundError(name)
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                with self._store.open(copy) as stored, (self.folder / name).open("wb") as file:
                    shutil.copyfileobj(stored, file, 64 << 20)
        except (ValidationError, FileNotFoundError) as error:
            raise CorruptRunError(
                f"{self._store.locate(OUTPUT_INDEX)} is damaged ({error}); delete it to train anew"
            ) from error
        self._stamps = self._scan()

    def _scan(self) -> Stamps:
        stamps = {}
        with suppress(FileNotFoundError):  # the command is deleting an old checkpoint
            for path in filter(Path.is_file, self.folder.rglob("*")):
                stat = path.stat()
                stamps[path.relative_to(self.folder).as_posix()] = stat.st_size, stat.st_mtime_ns
            return stamps
        return self._scan()


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _folder_for_attempt(state: Path) -> Path:
    """A folder that no earlier command can write to, with all that the last one left."""
    matches = filter(None, (_ATTEMPT.fullmatch(path.name) for path in state.iterdir()))
    earlier = {int(match[1] or 1): state / match[0] for match in matches}
    if not earlier:
        (state / "output").mkdir()
        return state / "output"
    last = earlier[max(earlier)]
    with suppress(FileNotFoundError):
        last.with_suffix(_RELEASED).unlink()
        return last
    folder, staged = state / f"output-{max(earlier) + 1}", state / "output.part"
    shutil.rmtree(staged, ignore_errors=True)
    _copy_folder(last, staged, moved=(last, folder))
    staged.rename(folder)
    for old in earlier.values():
        shutil.rmtree(old, ignore_errors=True)
    return folder


def _copy_folder(source: Path, target: Path, moved: tuple[Path, Path]) -> None:
    """Links stay links, and one such as `latest` follows the folder to where it is `moved`."""
    target.mkdir()
    for path in source.iterdir():
        with suppress(FileNotFoundError):  # a surviving process has deleted it
            if path.is_symlink():
                link = path.readlink()
                if link.is_relative_to(moved[0]):
                    link = moved[1] / link.relative_to(moved[0])
                (target / path.name).symlink_to(link)
            elif path.is_dir():
                _copy_folder(path, target / path.name, moved)
            elif path.is_file():
                shutil.copy2(path, target / path.name)


def _without_logs(stamps: Stamps) -> Stamps:
    """Logs grow all the time, and any part of one is as good as the whole."""
    return {
        name: stamp
        for name, stamp in stamps.items()
        if not name.endswith(_LOG_SUFFIXES) and "tfevents" not in name
    }


def collect_metrics(job: Job, output: Path) -> None:
    for number, entry in enumerate(_entries(output), start=1):
        if isinstance(entry, dict):
            step = entry.pop("step", number)
            step = step if type(step) is int and 0 <= step < 2**31 else number
            metrics = {name: value for name, value in entry.items() if type(value) in (int, float)}
            job.logged += [Metric(name, float(value), step=step) for name, value in metrics.items()]


def _entries(output: Path) -> Iterator[Any]:
    """What cannot be read is passed over: it is no reason to refuse the weights."""
    if (metrics_file := output / "metrics.jsonl").is_file():
        for line in metrics_file.read_bytes().splitlines():
            with suppress(ValueError):  # a kill may have cut it short
                yield json.loads(line)
    else:  # as Hugging Face's Trainer writes it, and so LLaMA-Factory and TRL
        with suppress(OSError, ValueError, LookupError, TypeError):
            yield from json.loads((output / "trainer_state.json").read_bytes())["log_history"]
