"""Removing the files of a run that nothing can use again."""

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from worldloom.core.errors import WorldloomError
from worldloom.storage import presence
from worldloom.storage.files import Listed, Store, is_url
from worldloom.storage.log import Log, parse_record
from worldloom.storage.records import TaskRecord
from worldloom.storage.tables import INDEXES, SCHEMAS

# A file is ours only if its whole path is of one of these forms. All others are left alone.
_TABLE_FOLDER = rf"data/(?P<table>{'|'.join(SCHEMAS)})"
_STEP_FOLDER = r"tasks/(?P<round>\d{4,})-(?P<stage>[a-z_]+)-[0-9a-f]+"
_MAILBOX = r"mail/[0-9a-f]{32}"
_SHARD = re.compile(rf"{_TABLE_FOLDER}/[0-9a-f]{{32}}\.parquet")
_RECORD = re.compile(rf"{_STEP_FOLDER}/[\w.-]+\.json")
_STATE = re.compile(rf"{_STEP_FOLDER}/state(\.latest|/.+)")
_WEIGHTS = re.compile(r"checkpoints/round-\d+-[0-9a-f]+/.+")
_NOTE = re.compile(rf"{_MAILBOX}/(open|\d+)")
_HALF_WRITTEN = re.compile(
    rf"(({_TABLE_FOLDER}|{_STEP_FOLDER}|{_MAILBOX}|manifests|assets|{presence.FOLDER})/)?"
    r"\.[0-9a-f]{32}\.part"
)
_LONGEST_TASK = 3600.0  # where the stored recipe does not say


class Cleaning(NamedTuple):
    removed: dict[str, list[Listed]]  # by what they were
    too_new: list[Listed]  # a task of a dead driver may still be running, and commit these


def clean(url: str, *, dry_run: bool = False, old_indexes: bool = False) -> Cleaning:
    """`old_indexes` also removes what only a run that started from an earlier round would read."""
    log = Log.open(url)
    with nullcontext() if dry_run else presence.present(log.store, "cleaner"):
        if driver := presence.at_work(log.store, "driver"):
            raise WorldloomError(
                f"{log.url} is being written by {driver}; clean it when that has ended (one that "
                f"died on another machine is given {presence.SILENT_SECONDS / 60:g} minutes)"
            )
        log.load()
        cleaning = _Survey(log, old_indexes).sort()
        if not dry_run:
            # Records go before their shards, so that none is ever left to point at nothing.
            for files in cleaning.removed.values():
                _remove(log.store, [file.name for file in files])
    return cleaning


class _Survey:
    def __init__(self, log: Log, old_indexes: bool) -> None:
        self._log = log
        self._files = log.store.listing()
        self._old_indexes = old_indexes
        self._committed = {shard.path for manifest in log.manifests for shard in manifest.shards}
        self._current = {shard.path for shard in log.all_shards() if shard.root == log.url}

    def sort(self) -> Cleaning:
        spent, pending = self._task_records()
        records = list(self._read(pending))
        awaited = {shard.path for record in records for shard in record.shards}
        shards = [file for file in self._like(_SHARD) if file.name not in awaited]
        loose = [file for file in shards if file.name not in self._committed]
        weights = {r.checkpoint.path for r in (*self._log.manifests, *records) if r.checkpoint}
        loose += [f for f in self._like(_WEIGHTS) if "/".join(f.name.split("/")[:2]) not in weights]
        finished = bool(self._log.manifests) and self._log.manifests[-1].final and not pending
        horizon = float("inf") if finished else time.time() - self._task_deadline()
        dead = {name for name, card in presence.cards(self._log.store).items() if not card.alive}
        removed = {
            "notes of dead drivers": self._like(_NOTE) + [f for f in self._files if f.name in dead],
            "spent task records": spent,
            "states of finished trainings": self._spent_states(),
            "half-written files": [f for f in self._like(_HALF_WRITTEN) if f.time < horizon],
            "uncommitted shards and drafts": [file for file in loose if file.time < horizon],
            "superseded indexes": [file for file in shards if self._is_superseded(file)],
        }
        too_new = [file for file in (*loose, *self._like(_HALF_WRITTEN)) if file.time >= horizon]
        return Cleaning({what: files for what, files in removed.items() if files}, too_new)

    def _task_records(self) -> tuple[list[Listed], list[Listed]]:
        """Those of committed steps, and those that a resume may use."""
        folders: dict[str, list[Listed]] = defaultdict(list)
        for file in self._like(_RECORD):
            folders[file.name.rpartition("/")[0]].append(file)
        done = {(manifest.round, manifest.stage) for manifest in self._log.manifests}
        spent: list[Listed] = []
        pending: list[Listed] = []
        for folder, files in folders.items():
            round, stage, _ = folder.removeprefix("tasks/").split("-")
            is_spent = (int(round), stage) in done and (int(round) or self._made_blocks(files))
            (spent if is_spent else pending).extend(files)
        return spent, pending

    def _spent_states(self) -> list[Listed]:
        trained = {f"tasks/{m.round:04}" for m in self._log.manifests if m.stage == "train"}
        return [file for file in self._like(_STATE) if file.name.partition("-")[0] in trained]

    def _made_blocks(self, files: list[Listed]) -> bool:
        """Steps outside the rounds recur for new scenes, so their names do not tell."""
        records = list(self._read(files))
        blocks = [block.id for record in records for block in record.blocks]
        grown = [block for record in records for block in record.totals]
        return any(block in self._log.blocks for block in (*blocks, *grown))

    def _is_superseded(self, file: Listed) -> bool:
        """Snapshots read no index, but other runs inherit all except that of samples."""
        table = file.name.split("/")[1]
        removable = table in INDEXES and (self._old_indexes or table == "sample_index")
        return removable and file.name in self._committed and file.name not in self._current

    def _task_deadline(self) -> float:
        stored = self._log.recipe.get("deadlines", {}).get("task")
        return stored if isinstance(stored, int | float) else _LONGEST_TASK

    def _like(self, form: re.Pattern[str]) -> list[Listed]:
        return [file for file in self._files if form.fullmatch(file.name)]

    def _read(self, files: Iterable[Listed]) -> Iterator[TaskRecord]:
        store = self._log.store

        def read(file: Listed) -> TaskRecord:
            return parse_record(TaskRecord, store.read(file.name), store.locate(file.name))

        with ThreadPoolExecutor(8) as pool:
            yield from pool.map(read, files)


def _remove(store: Store, names: list[str]) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(store.delete, names))
    if not is_url(store.url):
        for folder in {Path(name).parent for name in names} - {Path(), Path(presence.FOLDER)}:
            with suppress(OSError):  # it is not empty
                Path(store.url, folder).rmdir()
