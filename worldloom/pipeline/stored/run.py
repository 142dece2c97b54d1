"""A stored run, for reading. Opening one imports nothing that it names."""

import bisect
import functools
import json
import os
import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.dataset as ds
from cachetools import LRUCache, cachedmethod
from pyarrow.fs import FSSpecHandler, PyFileSystem

from worldloom.core.errors import InputError, import_extra, suggest
from worldloom.core.settings import Json
from worldloom.pipeline.stored import adapters
from worldloom.pipeline.stored.status import describe_run
from worldloom.storage.files import Store, is_url
from worldloom.storage.frames import read_frames
from worldloom.storage.log import Log
from worldloom.storage.records import Block, Shard
from worldloom.storage.selection import Selection
from worldloom.storage.shards import read_table
from worldloom.storage.tables import TABLES

if TYPE_CHECKING:
    from worldloom.agents import Episode
    from worldloom.agents.gym import GymnasiumEnvironment
    from worldloom.agents.rules import Rules
    from worldloom.core.environment import Generator, Scene
    from worldloom.graphs import Graph
    from worldloom.pipeline.stored.grading import Grader
    from worldloom.pipeline.stored.scenes import Scenes

_CACHED_BLOCKS = 16  # an RL batch samples from all over a run, and a mesh is slow to load
_CACHED_SPEC_BYTES = 256 << 20
_DEFAULT_HORIZON = 10
# Outside Run, so that a Run can be pickled.
_cache_lock, _search_lock = threading.Lock(), threading.Lock()


def open_run(location: str | os.PathLike[str]) -> "Run":
    """The run in a folder or at a URL, as it is now."""
    return Run(Log.open(os.fspath(location)))


class Run:
    """Read access to a stored run: its tables, scenes and episodes. `worldloom.open` returns it."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self._blocks: dict[str, Block] = {}  # by scene, for those looked through so far
        self._unread = list(reversed(log.blocks))
        self._specs: LRUCache[str, pa.Table] = LRUCache(_CACHED_SPEC_BYTES, attrgetter("nbytes"))
        self._loaded: LRUCache[object, Scenes] = LRUCache(_CACHED_BLOCKS, attrgetter("fullness"))

    def __repr__(self) -> str:
        return f"Run({self.url!r})"

    def __fspath__(self) -> str:
        """So a run will do wherever its location does, as for the Loader and `verify`."""
        return self.url

    @property
    def url(self) -> str:
        return self.log.url

    @property
    def recipe(self) -> Json:
        """The latest recipe, with its defaults filled in."""
        return self.log.recipe

    @property
    def digest(self) -> str:
        return self.log.digest

    def status(self) -> Json:
        """What `worldloom status --json` prints."""
        return describe_run(self.log)

    def table(self, name: str) -> ds.Dataset:
        """All committed rows of a table, inherited ones included."""
        _check_table(name)
        urls = adapters.urls_by_root(self.log.shards(name))
        parts = [_dataset(name, root, files) for root, files in urls.items()]
        if len(parts) > 1:
            return ds.dataset(parts)
        return parts[0] if parts else ds.dataset([], TABLES[name], "parquet")

    def to_ray(self, table: str = "samples", **filters: Any) -> Any:
        """A `ray.data.Dataset`. The filters are the Loader's, with the train split by default."""
        return adapters.to_ray(self._select(table, filters))

    def to_huggingface(
        self, table: str = "samples", *, streaming: bool = False, **filters: Any
    ) -> Any:
        """A `datasets.Dataset` whose images decode, filtered as in `to_ray`.

        With `streaming` it is an `IterableDataset`, and nothing is copied to the disk.
        """
        return adapters.to_huggingface(self._select(table, filters), streaming)

    def block_of(self, scene: str) -> Block:
        """The block that holds a scene."""
        while scene not in self._blocks:
            with _search_lock:
                if self._unread:
                    self._find_scenes(self._unread[-1])
                    self._unread.pop()
                elif scene not in self._blocks:
                    hint = suggest(scene, list(self._blocks)[:5000])
                    raise InputError(f"{self.url} has no scene '{scene}'; {hint}")
        return self._blocks[scene]

    def graph(self, scene: str) -> "Graph":
        """A scene's graph, with its neighbours and paths."""
        from worldloom.graphs.index import INDEX_TABLES, BlockIndex

        shards = self.log.block_shards(self.block_of(scene).id, *INDEX_TABLES)
        return BlockIndex.read(shards).graph(scene)

    def frames(self, scene: str, frames: Iterable[str]) -> dict[str, bytes]:
        """The encoded images of some of a scene's frames."""
        shards = self.log.block_shards(self.block_of(scene).id, "frame_index", "frames")
        return dict(read_frames(shards, frames))

    def weights(self) -> Path:
        """A folder on this machine with the newest checkpoint. It must not be written to."""
        if (checkpoint := self.log.checkpoint()) is None:
            raise InputError(f"{self.url} has no checkpoint; its recipe's `train` leaves those")
        return checkpoint.fetch()

    def instances(
        self, environment: str | None = None, split: str = "train", *, trust: bool = False
    ) -> list[Json]:
        """The rows of a split's instances, in the order of their ids. `Curriculum` takes them.

        A row has a `difficulty` and a `solution_length` if its environment knows them, and can be
        imported with this `trust`.
        """
        shards = self._select("instances", {"environment": environment, "split": split})
        rows = read_table("instances", shards).sort_by("instance").to_pylist()
        generators = {
            name: self._generator(name, trust) for name in {s.environment for s in shards}
        }
        for row in rows:
            generator, spec = generators[row["environment"]], json.loads(row["spec"])
            if generator and generator.difficulties:
                row["difficulty"] = generator.difficulty_of(spec)
            if generator and (length := generator.solution_length(spec)):
                row["solution_length"] = length
        return rows

    def scene(self, scene: str, *, trust: bool = False) -> "Scene":
        """`trust` allows importing an environment that the run names, and reading its variables."""
        return self._load_scenes(self.block_of(scene).id, trust)(scene)

    def scene_to_play(self, scene: str, *, trust: bool = False) -> "Scene":
        """A live site or a judge is of the run's choosing, and so is reached only with trust."""
        loaded = self.scene(scene, trust=trust)
        if loaded.unreplayable and not trust:
            raise InputError(
                f"'{scene}' depends on more than its run holds ({loaded.unreplayable}); "
                "if you trust the run to choose what it reaches, set `trust` to true"
            )
        return loaded

    def environment(
        self,
        instance: str | Mapping[str, Any],
        horizon: int | None = None,
        *,
        seed: int = 0,
        rules: "Rules | Mapping[str, Any] | None" = None,
        trust: bool = False,
    ) -> "Episode":
        """An episode for a loop of your own, given an instance's id, its row, or a sampled task.

        `horizon` is by default that of a task from `Curriculum.draw`, and otherwise 10.
        `rules` are written as an agent's are in a recipe.
        """
        from worldloom.agents import Episode
        from worldloom.agents.rules import Rules
        from worldloom.core.parsing import parse_settings

        row = self._instance(instance)
        horizon = row.get("horizon", _DEFAULT_HORIZON) if horizon is None else horizon
        if isinstance(horizon, bool) or not isinstance(horizon, Integral) or horizon < 1:
            raise InputError(f"the horizon should be a number of turns, from 1, not {horizon!r}")
        if not (rules is None or isinstance(rules, Rules)):
            rules = parse_settings(Rules, rules, "rules")
        scene = self.scene_to_play(row["scene"], trust=trust)
        return Episode(scene, json.loads(row["spec"]), int(horizon), seed, rules)

    def to_gymnasium(
        self, environment: str, horizon: int = 10, *, split: str = "train", trust: bool = False
    ) -> "GymnasiumEnvironment":
        """One of the run's environments for Gymnasium. Each reset draws a stored instance."""
        import_extra("gymnasium", "gym")
        from worldloom.agents.gym import GymnasiumEnvironment

        start = functools.partial(self.environment, horizon=horizon, trust=trust)
        return GymnasiumEnvironment(self.instances(environment, split), start)

    def accepts(
        self, sample: Mapping[str, Any], reply: str, *, turn: int | None = None, trust: bool = False
    ) -> bool:
        """Whether a reply to a sample's question is right, though it may differ from the label.

        In a dialogue it stands in for the stored reply of `turn`: from 1, and by default the last.
        """
        return self.grade(sample, reply, turn=turn, trust=trust) == 1

    def grade(
        self, sample: Mapping[str, Any], reply: str, *, turn: int | None = None, trust: bool = False
    ) -> float | None:
        """Like `accepts`, but a score from 0 to 1, or None if the reply gives no single answer."""
        self._check_variables(None, trust)
        return self._grader.grade(sample, self.block_of(sample["scene"]).id, reply, turn, trust)

    @functools.cached_property
    def _grader(self) -> "Grader":
        from worldloom.pipeline.stored.grading import Grader

        return Grader(self.log)

    def _instance(self, given: str | Mapping[str, Any]) -> Mapping[str, Any]:
        """A task, with the columns of its row."""
        task = given if isinstance(given, Mapping) else {"id": given}
        if "scene" in task and "spec" in task:
            return task
        id, rows = str(task.get("instance", task.get("id"))), self._all_instances
        position = bisect.bisect_left(rows["instance"], id, key=str)
        for row in rows.slice(position, 1).to_pylist():
            if row["instance"] == id:
                return {**task, **row}
        raise InputError(f"{self.url} has no instance '{id}'")

    @functools.cached_property
    def _all_instances(self) -> pa.Table:
        """Sorted by id. The scenes are read too, so that no later id needs a request."""
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self._find_scenes, self.log.blocks))
            parts = [*pool.map(lambda s: read_table(s.table, [s]), self.log.shards("instances"))]
        return pa.concat_tables([TABLES["instances"].empty_table(), *parts]).sort_by("instance")

    def _generator(self, environment: str, trust: bool) -> "Generator | None":
        """None if it needs trust, or a library that a reader may lack."""
        try:
            from worldloom.pipeline.stored.scenes import restore_environment

            stored = self.log.environments()[environment]
            return restore_environment(environment, stored, trusted=trust)
        except (InputError, ImportError):
            return None

    @cachedmethod(lambda self: self._specs, lock=lambda self: _cache_lock)
    def _read_specs(self, block_id: str) -> pa.Table:
        return read_table("scenes", self.log.shards("scenes", block_id), ["scene", "spec"])

    @cachedmethod(lambda self: self._loaded, lock=lambda self: _cache_lock)
    def _load_scenes(self, block_id: str, trust: bool) -> "Scenes":
        from worldloom.pipeline.stored.scenes import BlockScenes

        block = self.log.blocks[block_id]
        self._check_variables(block.environment, trust)
        scenes = BlockScenes.restore(self.log, block, trusted=trust)
        return scenes.from_rows(self._read_specs(block_id))

    def _check_variables(self, environment: str | None, trust: bool) -> None:
        from worldloom.core.plugins import UntrustedKindError
        from worldloom.pipeline.stored.pins import check_variables

        try:
            check_variables(self.log, environment, trusted=trust)
        except UntrustedKindError as error:
            raise UntrustedKindError(f"{error}; if you trust the run, pass trust=True") from None

    def _select(self, table: str, filters: dict[str, Any]) -> dict[Shard, Any]:
        _check_table(table)
        selection = Selection(table, **filters)
        selection.check([self.log])
        return selection.conditions(self.log)

    def _find_scenes(self, block_id: str) -> None:
        names = self._read_specs(block_id)["scene"].to_pylist()
        self._blocks.update(dict.fromkeys(names, self.log.blocks[block_id]))


def _check_table(name: str) -> None:
    if name not in TABLES:
        raise InputError(f"there is no table '{name}'; {suggest(name, TABLES)}")


def _dataset(table: str, root: str, urls: list[str]) -> ds.Dataset:
    if not is_url(root):
        return ds.dataset(urls, TABLES[table], "parquet")
    remote = Store(root).filesystem
    paths = [remote._strip_protocol(url) for url in urls]
    return ds.dataset(paths, TABLES[table], "parquet", PyFileSystem(FSSpecHandler(remote)))
