"""A block's scenes, rebuilt where a task needs them."""

import json
from collections import OrderedDict
from dataclasses import dataclass

from worldloom.core.environment import Generator, Scene
from worldloom.core.errors import InputError
from worldloom.core.settings import Json, operational_keys, without
from worldloom.generators import ENVIRONMENTS
from worldloom.storage.inputs import InputFiles
from worldloom.storage.log import Log
from worldloom.storage.records import Block, Input, Shard
from worldloom.storage.shards import read_table

_BLOCKS_KEPT = 2  # by each worker; a block of large scans takes hundreds of megabytes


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

    def __call__(self, id: str) -> Scene:
        if id not in self._built:
            generator, spec = self._generator, json.loads(self._specs[id])
            self._built[id] = generator.scene_class(generator, id, spec, self._files)
        return self._built[id]


@dataclass(frozen=True)
class BlockScenes:
    """All that a worker needs to rebuild a block's scenes."""

    block: Block
    environment: Generator
    shards: tuple[Shard, ...]
    input: Input | None

    @classmethod
    def of(cls, log: Log, block: Block, generator: Generator) -> "BlockScenes":
        input = log.inputs.get((block.environment, block.input or ""))
        return cls(block, generator, log.block_shards(block.id, "scenes"), input)

    def load(self) -> Scenes:
        url = self.input and self.input.url
        key = (self.block.id, self.block.root, url, self.environment.model_dump_json())
        if key not in _loaded:
            while len(_loaded) >= _BLOCKS_KEPT:
                _loaded.popitem(last=False)
            rows = read_table("scenes", self.shards, ["scene", "spec"]).to_pydict()
            files = InputFiles(self.input, self.block.root) if self.input else None
            specs = dict(zip(rows["scene"], rows["spec"], strict=True))
            _loaded[key] = Scenes(self.environment, specs, files)
        _loaded.move_to_end(key)
        return _loaded[key]


_loaded: OrderedDict[tuple[object, ...], Scenes] = OrderedDict()


def restore_environment(name: str, stored: Json, *, trusted: bool) -> Generator:
    """An environment of a stored run, without the agent and horizon that it was played with.

    Without trust, its own operational keys have their defaults: a run may not turn off a sandbox.
    """
    stored = {**stored, "agent": None, "horizon": None}
    try:
        generator = ENVIRONMENTS.restore(stored, trusted=trusted)
        required = {
            (n,) for n, field in type(generator).model_fields.items() if field.is_required()
        }
        operational = {key for key in operational_keys(generator) if not key[1:]} - required
        if operational and not trusted:
            return ENVIRONMENTS.restore(without(stored, operational), trusted=False)
        return generator
    except ValueError as error:
        raise InputError(
            f"the stored settings of environment '{name}' are not valid: {error}"
        ) from error
