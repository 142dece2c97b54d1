"""A block's scenes, rebuilt where a task needs them."""

import json
import threading
from dataclasses import dataclass

import pyarrow as pa
from cachetools import LRUCache, cached

from worldloom.core.environment import Generator, Scene
from worldloom.core.errors import InputError
from worldloom.core.settings import Json, operational_keys, without
from worldloom.generators import ENVIRONMENTS
from worldloom.storage.inputs import InputFiles
from worldloom.storage.log import Log
from worldloom.storage.records import Block, Input, Shard
from worldloom.storage.shards import read_table

# Each worker keeps only two blocks, since a block of large scans takes hundreds of megabytes.
_loaded: "LRUCache[tuple[object, ...], Scenes]" = LRUCache(2)


class Scenes:
    """Builds each scene on first use, and keeps it."""

    def __init__(
        self, generator: Generator, specs: dict[str, str], files: InputFiles | None
    ) -> None:
        self.ids = list(specs)
        self._generator = generator
        self._specs = specs
        self._files = files
        self._built: dict[str, Scene] = {}

    @property
    def fullness(self) -> float:
        """Its share of a full block's memory. A small run is cut into many nearly empty blocks."""
        return 1 if self._files else min(1, len(self.ids) / self._generator.scenes_per_block)

    def __call__(self, id: str) -> Scene:
        if id not in self._built:
            generator, spec = self._generator, json.loads(self._specs[id])
            self._built[id] = generator.scene_class(generator, id, spec, self._files)
        return self._built[id]


@dataclass(frozen=True)
class BlockScenes:
    """All that a worker needs to rebuild a block's scenes."""

    block: Block
    generator: Generator
    shards: tuple[Shard, ...]
    input: Input | None

    @classmethod
    def of(cls, log: Log, block: Block, generator: Generator) -> "BlockScenes":
        input = log.inputs.get((block.environment, block.input or ""))
        return cls(block, generator, log.block_shards(block.id, "scenes"), input)

    @classmethod
    def restore(cls, log: Log, block: Block, *, trusted: bool) -> "BlockScenes":
        """With the generator that the run stores, for a reader that has no recipe."""
        name = block.environment
        generator = restore_environment(name, log.environments()[name], trusted=trusted)
        return cls.of(log, block, generator)

    def _cache_key(self) -> tuple[object, ...]:
        url = self.input and self.input.url
        return self.block.id, self.block.root, url, self.generator.model_dump_json()

    @cached(_loaded, key=_cache_key, lock=threading.Lock())
    def load(self) -> Scenes:
        """The block's scenes. The process keeps the most recently used blocks."""
        return self.from_rows(read_table("scenes", self.shards, ["scene", "spec"]))

    def from_rows(self, rows: pa.Table) -> Scenes:
        """The block's scenes, given their rows of `scenes`."""
        specs = dict(zip(rows["scene"].to_pylist(), rows["spec"].to_pylist(), strict=True))
        files = InputFiles(self.input, self.block.root) if self.input else None
        return Scenes(self.generator, specs, files)


def restore_environment(name: str, stored: Json, *, trusted: bool) -> Generator:
    """An environment of a stored run, without the agent and horizon that it was played with.

    Without trust, its own operational keys have their defaults: a run may not turn off a sandbox.
    """
    stored = {**stored, "agent": None, "horizon": None}
    try:
        generator = ENVIRONMENTS.restore(stored, trusted=trusted)
        fields = type(generator).model_fields
        required = {(name,) for name, field in fields.items() if field.is_required()}
        operational = {key for key in operational_keys(generator) if not key[1:]} - required
        if operational and not trusted:
            return ENVIRONMENTS.restore(without(stored, operational), trusted=False)
        return generator
    except ValueError as error:
        raise InputError(
            f"the stored settings of environment '{name}' are not valid: {error}"
        ) from error
