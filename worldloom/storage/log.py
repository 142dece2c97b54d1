"""A run's history: numbered manifests, each created only if its number is still free.

That one rule orders all writers without a lock, so a dead driver leaves nothing to clear away.
"""

import hashlib
import json
import posixpath
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from worldloom.core.errors import CorruptRunError, InputError, WorldloomError
from worldloom.storage.files import Store, absolute
from worldloom.storage.records import (
    COPY_FORMAT_VERSION,
    Block,
    Checkpoint,
    Counts,
    Head,
    Input,
    Manifest,
    Record,
    Shard,
    Source,
    StageProgress,
    WorkRecord,
)
from worldloom.storage.tables import DATASET_TABLES, INDEXES, RUN_WIDE, TABLES

HEAD = "run.json"
PACKED_MANIFESTS = "manifests/packed.jsonl"  # a copy's, one on each line
SOURCE_LOCATIONS = "sources.json"  # where the run's sources were last found, if they have moved
COPIED_INPUTS = "inputs"  # a copy's folder for the user's scene files
# A run takes over its sources' scenes, episodes, frames and graphs, but makes all else anew.
_NOT_INHERITED = {*DATASET_TABLES, "sample_index", "success_index", *RUN_WIDE}
_NOT_INHERITED |= {table for table in TABLES if table.startswith("evaluation_")}
_MOST_GENERATIONS = 32
_NOT_A_HEAD = "is not a run's head; if the file is yours, choose another folder for the run"

R = TypeVar("R", bound=Record)
T = TypeVar("T", bound=WorkRecord)


def manifest_path(number: int) -> str:
    return f"manifests/{number:06}.json"


def parse_record(kind: type[R], data: bytes, url: str) -> R:
    try:
        return kind.model_validate_json(data)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise CorruptRunError(f"{url} is damaged: {where} {first['msg']}") from error


def rooted(record: T, root: str) -> T:
    """A record that was just read, with its shards and blocks placed in the run that holds it."""
    for located in (*record.shards, *record.blocks, *filter(None, [record.checkpoint])):
        located.__dict__["root"] = root  # copying each of 100,000 frozen records would be slow
    for entry in record.inputs:
        if entry.url.startswith(f"{COPIED_INPUTS}/"):
            entry.__dict__["url"] = f"{root}/{entry.url}"
    return record


def _packed_manifests(store: Store) -> list[bytes]:
    return (store.read_if_present(PACKED_MANIFESTS) or b"").splitlines()


def _holds(store: Store, source: Source) -> bool:
    """Told from one manifest, since opening another run would look for its sources in turn."""
    own = store.read_if_present(manifest_path(source.manifests - 1))
    candidates = [own] if own else _packed_manifests(store)
    return any(hashlib.sha256(data).hexdigest() == source.sha256 for data in candidates)


class Log:
    """What a run has committed, with all that it inherits from the runs that it starts from."""

    def __init__(self, url: str, moved_sources: Sequence[str] = ()) -> None:
        """`moved_sources` are the first places at which to look for its sources."""
        self.store = Store(url)
        self._moved_sources = moved_sources
        self.url = self.store.url
        self.head = Head()
        self.manifests: list[Manifest] = []
        self.checksums: list[str] = []
        self.sources: list[Log] = []
        self.recipe: dict[str, Any] = {}
        self.blocks: dict[str, Block] = {}
        self.inputs: dict[tuple[str, str], Input] = {}
        self.totals: dict[str, Counts] = {}
        self._shards: dict[str, dict[str, dict[str, Shard]]] = defaultdict(dict)

    @classmethod
    def open(
        cls,
        url: str,
        snapshot: int | None = None,
        *,
        generation: int = 0,
        moved_sources: Sequence[str] = (),
    ) -> "Log":
        """Read a run as it is now, or as it was after its first `snapshot` manifests."""
        log = cls(url, moved_sources)
        if not log.load(snapshot, generation):
            raise InputError(
                f"there is no run at {log.url}: it has no {HEAD}; a run lies at its recipe's "
                "`output`, which is by default runs/NAME"
            )
        return log

    def load(self, snapshot: int | None = None, generation: int = 0) -> bool:
        """Read the manifests that are new. Returns whether there is a run here at all."""
        data = self.store.read_if_present(HEAD)
        if data is None:
            return False
        self.head = self._parse_head(data)
        if self.head.packed and not self.manifests:
            for line in _packed_manifests(self.store)[:snapshot]:
                self._apply(line, generation)
        promised = range(len(self.manifests), self.head.manifests if snapshot is None else snapshot)
        with ThreadPoolExecutor(8) as pool:
            for start in range(0, len(promised), 64):
                for manifest in pool.map(self._read_manifest, promised[start : start + 64]):
                    if manifest is None:
                        missing = self.store.locate(manifest_path(len(self.manifests)))
                        raise CorruptRunError(f"{missing} is missing")
                    self._apply(manifest, generation)
        while snapshot is None and (manifest := self._read_manifest(len(self.manifests))):
            self._apply(manifest, generation)
        if 0 < self.head.manifests <= len(self.manifests):
            self._expect(self.head.manifests, self.head.sha256)
        return True

    def commit(self, manifest: Manifest) -> bool:
        """Append a manifest. If another writer got there first, take up theirs and return False."""
        if not self.manifests:
            self._create_head()
        stamped = manifest.model_copy(update={"previous": self.checksum, "time": time.time()})
        data = stamped.model_dump_json(exclude_defaults=True).encode()
        stored = self.store.create(manifest_path(len(self.manifests)), data)
        self._apply(stored, generation=0)
        self.announce(f"committed {self.manifests[-1].stage}")
        return stored == data

    def announce(self, activity: str, progress: StageProgress | None = None) -> None:
        """Leave a heartbeat, in a head that holds the totals of all manifests read."""
        if self.head_is_stale:
            totals: dict[str, Any] = {"manifests": len(self.manifests), "sha256": self.checksum}
            totals |= {"digest": self.digest, "rows": self.rows}
            self.head = self.head.model_copy(update=totals)
        news = {"time": time.time(), "activity": activity, "progress": progress}
        self.head = self.head.model_copy(update=news)
        self.store.put(HEAD, self.head.model_dump_json(indent=2).encode())

    def shards(self, table: str, block: str | None = None) -> list[Shard]:
        """A table's current shards, in the order of their commits within each block."""
        blocks = self._shards.get(table, {})
        chosen = blocks.values() if block is None else [blocks.get(block, {})]
        return [shard for shards in chosen for shard in shards.values()]

    def block_shards(self, block: str, *tables: str) -> tuple[Shard, ...]:
        return tuple(shard for table in tables for shard in self.shards(table, block))

    def all_shards(self) -> Iterator[Shard]:
        for table in list(self._shards):
            yield from self.shards(table)

    def checkpoint(self, before: int | None = None) -> Checkpoint | None:
        """The newest weights, or those that the round `before` plays with."""
        checkpoints = (manifest.checkpoint for manifest in reversed(self.manifests))
        return next((c for c in checkpoints if c and (before is None or c.round < before)), None)

    def as_source(self) -> Source:
        return Source(url=self.url, manifests=len(self.manifests), sha256=self.checksum)

    def environments(self) -> dict[str, dict[str, Any]]:
        """The stored settings of each environment, inherited ones included."""
        inherited = [source.environments() for source in reversed(self.sources)]
        own = self.recipe.get("environments", {})
        return {name: entry for group in (*inherited, own) for name, entry in group.items()}

    def record_source_locations(self) -> None:
        """Have later readers find the sources where this one has found them."""
        urls = [source.url for source in self.sources]
        recorded = [source.url for manifest in self.manifests for source in manifest.sources]
        if urls != (self._listed_sources() or recorded):
            self.store.put(SOURCE_LOCATIONS, json.dumps(urls).encode())

    @property
    def is_copy(self) -> bool:
        return bool(self.head.packed)

    @property
    def is_complete(self) -> bool:
        """Whether the run has done all that its recipe asks."""
        stages = (manifest for manifest in reversed(self.manifests) if manifest.stage != "note")
        return next((manifest.final for manifest in stages), False)

    @property
    def unsettled_round(self) -> int | None:
        """The round whose dataset rows a stage is still to make or edit, if there is one."""
        last = next((manifest for manifest in reversed(self.manifests) if manifest.round), None)
        return last.round if last and last.rows_pending else None

    @property
    def head_is_stale(self) -> bool:
        """As after a crash between a manifest and the head, or a slower driver's last write."""
        return self.head.manifests != len(self.manifests)

    @property
    def checksum(self) -> str:
        return self.checksums[-1] if self.checksums else ""

    @property
    def rows(self) -> dict[str, int]:
        return {table: sum(shard.rows for shard in self.shards(table)) for table in TABLES}

    @property
    def digest(self) -> str:
        return f"{sum(int(shard.digest, 16) for shard in self.all_shards()) % 2**64:016x}"

    def _create_head(self) -> None:
        """The head is replaced from now on, so a file of that name must be one."""
        held = self.store.create(HEAD, Head().model_dump_json().encode())
        if not {"manifests", "activity"} <= self._parse_head(held).model_fields_set:
            raise InputError(f"{self.store.locate(HEAD)} {_NOT_A_HEAD}")

    def _parse_head(self, data: bytes) -> Head:
        try:
            version = json.loads(data)["format_version"]
        except (ValueError, KeyError, TypeError) as error:
            raise CorruptRunError(f"{self.store.locate(HEAD)} {_NOT_A_HEAD}") from error
        if type(version) is not int or version < 1:
            raise CorruptRunError(f"{self.store.locate(HEAD)} has no valid format version")
        if version > COPY_FORMAT_VERSION:
            raise InputError(
                f"{self.url} was written by a newer Worldloom, in format version {version}, and "
                f"this one reads up to version {COPY_FORMAT_VERSION}; upgrade Worldloom"
            )
        return parse_record(Head, data, self.store.locate(HEAD))

    def _read_manifest(self, number: int) -> bytes | None:
        return self.store.read_if_present(manifest_path(number))

    def _expect(self, manifests: int, checksum: str) -> None:
        if manifests and self.checksums[manifests - 1] != checksum:
            altered = self.store.locate(manifest_path(manifests - 1))
            raise CorruptRunError(f"{altered} does not match its checksum")

    def _apply(self, data: bytes, generation: int) -> None:
        url = self.store.locate(manifest_path(len(self.manifests)))
        manifest = rooted(parse_record(Manifest, data, url), self.url)
        self._expect(len(self.manifests), manifest.previous)
        self.manifests.append(manifest)
        self.checksums.append(hashlib.sha256(data).hexdigest())
        if manifest.recipe is not None:
            self.recipe = manifest.recipe
        for source in manifest.sources:
            self.inherit(self._open_source(source, generation))
        self.add(manifest)

    def _open_source(self, source: Source, generation: int) -> "Log":
        if source.url not in self.recipe.get("from", []) or generation >= _MOST_GENERATIONS:
            raise CorruptRunError(f"{self.url} refers to {source.url}, which it cannot start from")
        places = [*self._moved_sources, *self._listed_sources(), *self._moved_along(source.url)]
        for url in dict.fromkeys(place for place in places if place != source.url):
            with suppress(WorldloomError):  # it cannot be read
                if _holds(Store(url), source):
                    return self._open_at(url, source, generation)
        try:
            return self._open_at(source.url, source, generation)
        except InputError as error:
            raise CorruptRunError(
                f"{self.url} starts from another run, but {error}. If that run has moved, say "
                f"where to: worldloom relink {self.url} NEW_LOCATION"
            ) from error

    def _open_at(self, url: str, source: Source, generation: int) -> "Log":
        moved = self._moved_sources
        log = Log.open(url, source.manifests, generation=generation + 1, moved_sources=moved)
        log._expect(source.manifests, source.sha256)
        return log

    def _listed_sources(self) -> list[str]:
        with suppress(FileNotFoundError, ValidationError):  # the name may be taken by a user's file
            return TypeAdapter(list[str]).validate_json(self.store.read(SOURCE_LOCATIONS))
        return []

    def _moved_along(self, url: str) -> list[str]:
        """Where a source is, if it has moved together with this run."""
        made_at = self.recipe.get("output") or self.url
        (*scheme, there), (*own_scheme, here) = url.split("://", 1), made_at.split("://", 1)
        if made_at == self.url or scheme != own_scheme:
            return []
        return [absolute(posixpath.relpath(f"/{there}", f"/{here}"), self.url)]

    def inherit(self, source: "Log") -> None:
        """Take over a source's shards by reference."""
        self.sources.append(source)
        self.inputs = source.inputs | self.inputs
        self.totals = source.totals | self.totals
        for shard in source.all_shards():
            if shard.table not in _NOT_INHERITED:
                self._shards[shard.table].setdefault(shard.block, {}).setdefault(shard.path, shard)
        for block in source.blocks.values():
            instances = sum(shard.rows for shard in self.shards("instances", block.id))
            first = self.blocks.get(block.id, block)
            self.blocks[block.id] = first.model_copy(update={"instances": instances})

    def add(self, record: WorkRecord) -> None:
        """Take in a record's shards, in this process alone."""
        self.blocks |= {block.id: block for block in record.blocks}
        self.inputs |= {(entry.environment, entry.name): entry for entry in record.inputs}
        self.totals |= record.totals
        # All are dropped before any is added, since a shard may be written again unchanged.
        if retired := set(record.retired):
            for held in (held for blocks in self._shards.values() for held in blocks.values()):
                for path in retired.intersection(held):
                    del held[path]
        for shard in record.shards:
            held = self._shards[shard.table].setdefault(shard.block, {})
            if shard.table in INDEXES:
                held.clear()
            held[shard.path] = shard
