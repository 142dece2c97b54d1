"""Removing the files of a run that nothing can use again.

A file is removed only on evidence that Worldloom wrote it. A name that looks right is never enough.
"""

import hashlib
import pickle
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from worldloom.core.errors import WorldloomError
from worldloom.pipeline.recipe.stages import TRAIN
from worldloom.storage import presence
from worldloom.storage.checkpoints import UNCOMMITTED
from worldloom.storage.files import FileInfo, Store, is_staging_file, is_url
from worldloom.storage.log import Log
from worldloom.storage.records import Checkpoint, WorkRecord
from worldloom.storage.tables import INDEXES, SCHEMAS
from worldloom.training.states import stored_state_files

T = TypeVar("T")

# A path of one of these forms only makes a file a candidate. Its content has to prove it ours.
_TABLE_FOLDER = rf"data/(?P<table>{'|'.join(SCHEMAS)})"
_STAGE_FOLDER = r"tasks/(?P<round>\d{4,})-(?P<stage>[a-z_]+)-[0-9a-f]{20}"
_SHARD = re.compile(rf"{_TABLE_FOLDER}/[0-9a-f]{{32}}\.parquet")
_RECORD = re.compile(rf"{_STAGE_FOLDER}/[\w.-]+\.json")
_STATE = re.compile(rf"{_STAGE_FOLDER}/state(\.latest|/.+)")
_WEIGHTS = re.compile(r"checkpoints/round-\d+-[0-9a-f]+/.+")
_MAIL = re.compile(r"mail/[0-9a-f]{32}/(open|\d+)")
_HALF_WRITTEN = re.compile(
    rf"((data|tasks|mail|manifests|assets|checkpoints|files|logs|tensorboard|{presence.FOLDER})"
    r"/(.+/)?)?\.[0-9a-f]{32}\.part"
)
_DEFAULT_DEADLINE = 3600.0  # where the stored recipe does not say
_SIGNATURE_BYTES = 32  # of a letter in a mailbox, which a pickle follows
_CHUNK = 64 << 20


class CleanResult(NamedTuple):
    removed: dict[str, list[FileInfo]]  # by what they were
    too_new: list[FileInfo]  # a task of a dead driver may still be running, and commit these
    unproven: list[FileInfo]  # named like leftovers, with no evidence that Worldloom wrote them


def clean(url: str, *, dry_run: bool = False, old_indexes: bool = False) -> CleanResult:
    """`old_indexes` also removes what only a run that started from an earlier round would read."""
    log = Log.open(url)
    with nullcontext() if dry_run else presence.present(log.store, "cleaner"):
        if driver := presence.at_work(log.store, "driver"):
            raise WorldloomError(
                f"{log.url} is being written by {driver}; clean it when that has ended (one that "
                f"died on another machine is given {presence.SILENT_SECONDS / 60:g} minutes)"
            )
        log.load()
        result = _Leftovers(log, old_indexes).classify()
        if not dry_run:
            # Records go before their shards, so that none is ever left to point at nothing.
            for files in result.removed.values():
                _remove(log.store, [file.name for file in files])
    return result


class _Leftovers:
    def __init__(self, log: Log, old_indexes: bool) -> None:
        self._log, self._store = log, log.store
        self._files = log.store.listing()
        self._old_indexes = old_indexes
        self._committed = {shard.path for manifest in log.manifests for shard in manifest.shards}
        self._current = {shard.path for shard in log.all_shards() if shard.root == log.url}
        self._unproven: list[FileInfo] = []
        self._records: dict[str, WorkRecord] = {}  # all that a resume could read as a record
        self._own_records: set[str] = set()
        names = [file.name for file in self._matching(_RECORD)]
        for name, data in zip(names, _in_threads(log.store.read, names), strict=True):
            with suppress(ValidationError):
                self._records[name] = WorkRecord.model_validate_json(data)
                if _is_work_record(self._records[name], data):
                    self._own_records.add(name)

    def classify(self) -> CleanResult:
        spent, pending = self._work_records()
        awaited = {shard.path for record in pending for shard in record.shards}
        shards = [file for file in self._matching(_SHARD) if file.name not in awaited]
        is_shard = partial(_is_shard, self._store)
        uncommitted = self._proven([f for f in shards if f.name not in self._committed], is_shard)
        uncommitted += self._uncommitted_weights(pending)
        half_written = self._proven(self._matching(_HALF_WRITTEN), is_staging_file)
        finished = bool(self._log.manifests) and self._log.manifests[-1].final and not pending
        cutoff = float("inf") if finished else time.time() - self._item_deadline()
        dead = {name for name, card in presence.cards(self._store).items() if not card.alive}
        mail = self._proven(self._matching(_MAIL), partial(_is_mail, self._store))
        removed = {
            "notes of dead drivers": mail + [file for file in self._files if file.name in dead],
            "spent task records": self._proven(spent, self._own_records.__contains__),
            "states of finished trainings": self._spent_states(),
            "half-written files": [file for file in half_written if file.time < cutoff],
            "uncommitted shards and drafts": [file for file in uncommitted if file.time < cutoff],
            "superseded indexes": self._proven(filter(self._is_superseded, shards), is_shard),
        }
        too_new = [file for file in (*uncommitted, *half_written) if file.time >= cutoff]
        unproven = sorted(set(self._unproven) - set(half_written))
        return CleanResult({what: fs for what, fs in removed.items() if fs}, too_new, unproven)

    def _proven(
        self, candidates: Iterable[FileInfo], is_ours: Callable[[str], bool]
    ) -> list[FileInfo]:
        """The candidates that Worldloom wrote. The others are noted, for the user to judge."""

        def prove(file: FileInfo) -> bool:
            return not _is_behind_link(self._store, file.name) and is_ours(file.name)

        files = list(candidates)
        verdicts = dict(zip(files, _in_threads(prove, files), strict=True))
        self._unproven += [file for file in files if not verdicts[file]]
        return [file for file in files if verdicts[file]]

    def _work_records(self) -> tuple[list[FileInfo], list[WorkRecord]]:
        """The files of committed steps, and the records that a resume may use."""
        folders: dict[str, list[FileInfo]] = defaultdict(list)
        for file in self._matching(_RECORD):
            folders[file.name.rpartition("/")[0]].append(file)
        done = {(manifest.round, manifest.stage) for manifest in self._log.manifests}
        spent: list[FileInfo] = []
        pending: list[WorkRecord] = []
        for folder, files in folders.items():
            round, stage, _ = folder.removeprefix("tasks/").split("-")
            records = [self._records[file.name] for file in files if file.name in self._records]
            if (int(round), stage) in done and (int(round) or self._has_committed_blocks(records)):
                spent += files
            else:
                pending += records
        return spent, pending

    def _uncommitted_weights(self, pending: list[WorkRecord]) -> list[FileInfo]:
        """The files that an upload's own list or a spent record names, and no others."""
        needed = {r.checkpoint.path for r in (*self._log.manifests, *pending) if r.checkpoint}
        files = [file for file in self._matching(_WEIGHTS) if _top_folder(file) not in needed]
        uploads = [record.checkpoint for record in self._records.values() if record.checkpoint]
        for file in files:
            if file.name.endswith(f"/{UNCOMMITTED}"):
                with suppress(ValidationError):
                    uploads.append(Checkpoint.model_validate_json(self._store.read(file.name)))
        listed = {f"{c.path}/{name}" for c in uploads for name in (*c.files, UNCOMMITTED)}
        return self._proven(files, listed.__contains__)

    def _spent_states(self) -> list[FileInfo]:
        trained = {f"tasks/{m.round:04}" for m in self._log.manifests if m.stage == TRAIN.name}
        files = [file for file in self._matching(_STATE) if file.name.partition("-")[0] in trained]
        folders = set(map(_top_folder, files))
        listed = {name for folder in folders for name in stored_state_files(self._store, folder)}
        return self._proven(files, listed.__contains__)

    def _has_committed_blocks(self, records: list[WorkRecord]) -> bool:
        """Steps outside the rounds recur for new scenes, so their names do not tell."""
        blocks = [block.id for record in records for block in record.blocks]
        grown = [block for record in records for block in record.totals]
        return any(block in self._log.blocks for block in (*blocks, *grown))

    def _is_superseded(self, file: FileInfo) -> bool:
        """Snapshots read no index, but other runs inherit all except that of samples."""
        table = file.name.split("/")[1]
        removable = table in INDEXES and (self._old_indexes or table == "sample_index")
        return removable and file.name in self._committed and file.name not in self._current

    def _item_deadline(self) -> float:
        stored = self._log.recipe.get("deadlines", {}).get("task")
        return stored if isinstance(stored, int | float) else _DEFAULT_DEADLINE

    def _matching(self, pattern: re.Pattern[str]) -> list[FileInfo]:
        return [file for file in self._files if pattern.fullmatch(file.name)]


def _top_folder(file: FileInfo) -> str:
    """The folder of a checkpoint or of a stage's records, such as `checkpoints/round-1-ab`."""
    return "/".join(file.name.split("/")[:2])


def _in_threads(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(function, items))


def _remove(store: Store, names: list[str]) -> None:
    _in_threads(store.delete, names)
    if not is_url(store.url):
        for folder in {Path(name).parent for name in names} - {Path(), Path(presence.FOLDER)}:
            with suppress(OSError):  # it is not empty
                Path(store.url, folder).rmdir()


def _is_shard(store: Store, name: str) -> bool:
    """A shard is named by the hash of its content."""
    digest = hashlib.sha256()
    with suppress(FileNotFoundError), store.open(name) as file:
        while chunk := file.read(_CHUNK):
            digest.update(chunk)
    return digest.hexdigest()[:32] == PurePosixPath(name).stem


def _is_work_record(record: WorkRecord, data: bytes) -> bool:
    """Most JSON objects parse as a record, but only a real one is written back byte for byte."""
    return data != b"{}" and data == record.model_dump_json(exclude_defaults=True).encode()


def _is_mail(store: Store, name: str) -> bool:
    """A mailbox holds a flag and signed pickles."""
    start = store.read_range(name, 0, _SIGNATURE_BYTES + 3)
    if name.endswith("/open"):
        return start == b"open"
    header = re.escape(pickle.PROTO) + b"." + re.escape(pickle.FRAME)
    return bool(re.fullmatch(header, start[_SIGNATURE_BYTES:], re.DOTALL))


def _is_behind_link(store: Store, name: str) -> bool:
    """Worldloom makes no links in a run, so what one leads to may belong to anyone."""
    if is_url(store.url):
        return False
    root = Path(store.url).resolve()
    return (root / name).resolve() != root / name
