"""Where a process stands among a trainer's ranks and workers. Torch is never imported."""

import json
import os
import shutil
import sys
import tempfile
import uuid
import weakref
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from worldloom.core.errors import InputError

# Given each run's snapshot as this rank sees it, gives the ones that all ranks will use.
Agreement = Callable[[list[int]], list[int]]

_agreements: Counter[str] = Counter()


def find_rank(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """What was given, or else the process group's, or else what a launcher has announced."""
    if group := _process_group():
        detected = group.get_rank(), group.get_world_size()
    else:
        detected = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if world_size is None:
        world_size = detected[1]
    if rank is None:
        if world_size not in (1, detected[1]):
            raise InputError(f"world_size is {world_size}, so give `rank` too")
        rank = detected[0] if world_size > 1 else 0
    if not 0 <= rank < world_size:
        raise InputError(f"rank must be from 0 to world_size - 1, not {rank} of {world_size}")
    return rank, world_size


def torch_agreement(subject: str) -> Agreement | None:
    """The first rank to speak decides. Nobody waits, so a lone rank may make a Loader too."""
    if not _process_group():
        return None
    _agreements[subject] += 1
    return _FirstSpeaker(f"worldloom/{subject}/{_agreements[subject]}")


class _FirstSpeaker:
    def __init__(self, key: str) -> None:
        self._key, self._questions = key, 0

    def __call__(self, snapshots: list[int]) -> list[int]:
        self._questions += 1
        store = _process_group().distributed_c10d._get_default_store()
        key = f"{self._key}/{self._questions}"
        return json.loads(store.compare_set(key, "", json.dumps(snapshots)))


def _process_group() -> Any:
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def torch_data() -> Any:
    return sys.modules.get("torch.utils.data")


def find_worker() -> tuple[int, int] | None:
    """This process's number among a DataLoader's workers, and how many they are."""
    worker = torch_data() and torch_data().get_worker_info()
    return (worker.id, worker.num_workers) if worker else None


class Noticeboard:
    """A private folder through which a Loader and its copies in workers hear of each other.

    Persistent workers are handed the Loader only once, and torch has no other way to reach them.
    """

    def __init__(self) -> None:
        self._folder = Path(tempfile.gettempdir(), f"worldloom-{uuid.uuid4().hex}")
        self._notice, self._visit = self._folder / "notice.json", self._folder / "visited"
        weakref.finalize(self, _take_down, os.getpid(), self._folder)

    def folder(self, name: str = "") -> Path:
        """A place in the folder, which is made on first use."""
        self._folder.mkdir(0o700, exist_ok=True)
        return self._folder / name

    def post(self, notice: dict[str, Any]) -> None:
        for earlier in filter(Path.is_dir, self.folder().iterdir()):
            shutil.rmtree(earlier, ignore_errors=True)  # what workers left for each other
        staged = self._notice.with_suffix(".part")
        staged.write_text(json.dumps(notice))
        staged.replace(self._notice)
        self._visit.unlink(missing_ok=True)

    def visit(self) -> dict[str, Any] | None:
        self.folder(self._visit.name).touch()
        return json.loads(self._notice.read_text()) if self._notice.exists() else None

    @property
    def visited(self) -> bool:
        """Whether a worker has come by since the last notice."""
        return self._visit.exists()


def _take_down(owner: int, folder: Path) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
