"""The scenes of an import: their specs, splits and blocks, and the task that fills each block."""

import itertools
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

from worldloom.core.abilities import Dynamics
from worldloom.core.environment import Generator, SceneDraft
from worldloom.core.errors import InputError, suggest
from worldloom.core.seeds import seeded, stable_id, unit_interval
from worldloom.graphs.explored import ExploredScene
from worldloom.graphs.index import BlockIndex
from worldloom.pipeline.importing.log_index import LoggedScene
from worldloom.pipeline.importing.logged import first_problem
from worldloom.pipeline.importing.recording import SceneRecorder
from worldloom.pipeline.recipe.splits import Splits
from worldloom.pipeline.stages.graph import BuildGraphs
from worldloom.pipeline.stored.scenes import BlockScenes
from worldloom.pipeline.work.item import WorkItem, combined
from worldloom.storage.inputs import match_inputs
from worldloom.storage.records import Block, Input, Split, WorkRecord
from worldloom.storage.shards import ShardWriter

ROUND = 1
# Runs can be joined only where a shared scene is in the same block, so a scene has a block of its
# own, until there are so many that their files would be a burden.
_MOST_LONE_SCENES = 1000


class DraftedScene(NamedTuple):
    logged: LoggedScene
    draft: SceneDraft
    input: Input | None = None  # its mesh


def match_meshes(name: str, generator: Generator, scenes: Sequence[str]) -> dict[str, Input]:
    """The files that `--scenes` gives for the scenes of the logs. Others are never read."""
    if generator.scenes.path is None:
        return {}
    try:
        folder, matches = match_inputs(generator.scenes.path)
        urls = generator.find_inputs(matches)
    except InputError as error:
        raise InputError(f"--scenes: {error}") from error
    named = {generator.name_input(url.removeprefix(folder).lstrip("/")): url for url in urls}
    named = {PurePosixPath(input_name).name: url for input_name, url in named.items()} | named
    matched = {s: Input(environment=name, name=s, url=named[s]) for s in scenes if s in named}
    if not matched:
        raise InputError(
            f"--scenes: no file is named after a scene of the logs, such as '{scenes[0]}'; "
            f"the files give names such as '{min(named)}'"
        )
    return matched


def adopted(generator: Generator, scene: LoggedScene) -> DraftedScene:
    try:
        return DraftedScene(scene, generator.adopt_scene(scene.name, scene.spec or {}))
    except ValueError as error:
        raise scene.place.error(
            f"the `spec` of '{scene.name}' does not fit the kind '{generator.kind}' "
            f"({first_problem(error)}); fix it, or give the kind and its settings with --set"
        ) from error


def splits_of(scenes: Sequence[DraftedScene], splits: Splits) -> dict[str, Split]:
    """By split key, as in any run: by hash unless a list names the scene, and never no train."""
    keys = {name: s.draft.split_key for s in scenes for name in (s.logged.name, s.draft.split_key)}
    pinned: dict[str, Split] = {}
    for name, split in splits.listed.items():
        if name not in keys:
            raise InputError(f"--set splits: there is no scene '{name}'; {suggest(name, keys)}")
        if pinned.setdefault(keys[name], split) != split:
            raise InputError(f"--set splits: a scene like '{name}' is in {pinned[keys[name]]}")
    chosen = {key: splits.by_hash(key) for key in keys.values()} | pinned
    if "train" not in chosen.values() and (free := set(chosen) - set(pinned)):
        chosen[min(free, key=lambda key: unit_interval("split", key))] = "train"
    return chosen


def cut_into_blocks(
    name: str, generator: Generator, scenes: Sequence[DraftedScene], splits: Mapping[str, Split]
) -> Iterator[tuple[Block, Sequence[DraftedScene]]]:
    groups: dict[tuple[Split, str | None], list[DraftedScene]] = defaultdict(list)
    for scene in scenes:
        mesh = scene.input.name if scene.input else None
        groups[splits[scene.draft.split_key], mesh].append(scene)
    size = 1 if len(scenes) <= _MOST_LONE_SCENES else generator.scenes_per_block
    for (split, input), group in groups.items():
        for start in range(0, len(group), size):
            part = group[start : start + size]
            id = stable_id(name, split, json.dumps([(s.logged.name, s.draft.spec) for s in part]))
            block = Block(
                id=id, environment=name, split=split, scenes=len(part), instances=0, input=input
            )
            yield block, part


@dataclass(frozen=True, kw_only=True)
class ImportBlock(WorkItem):
    block: Block
    generator: Generator
    scenes: Sequence[DraftedScene]
    seed: int  # for the instances of scenes that have a mesh
    salt: str  # keeps apart the ids of different imports
    longest: int

    def run(self, root: str) -> WorkRecord:
        block = self.block.model_copy(update={"root": root})
        # These rows depend on no episode, so that two imports of a scene write the same shards.
        settled = ShardWriter(root, block, 0)
        for logged, draft, _ in self.scenes:
            spec = json.dumps(draft.spec, ensure_ascii=False)
            row = {"name": logged.name, "split_key": draft.split_key, "spec": spec}
            settled.add("scenes", self._labels(logged) | row)
        shards = settled.close()
        scenes = BlockScenes(block, self.generator, tuple(shards), self.scenes[0].input)
        instances = self._draw_instances(root, scenes)
        recorded = self._record(root, scenes)
        graphs = BuildGraphs(
            label=block.id,
            scenes=scenes,
            round=ROUND,
            index=(),
            new_shards=tuple(recorded.shards),
            node_shards=(),
        ).run(root)
        listed = (s for s in (*instances.shards, *recorded.shards) if s.table == "instances")
        block = block.model_copy(update={"instances": sum(shard.rows for shard in listed)})
        own = WorkRecord(shards=shards, blocks=[block])
        return WorkRecord(**combined([own, instances, recorded, graphs]))

    def _draw_instances(self, root: str, scenes: BlockScenes) -> WorkRecord:
        """A log may have no tasks to play again, so a scene with a mesh gets some of its own."""
        writer, wanted = ShardWriter(root, self.block, 0), self.generator.instances_per_scene
        for logged, _, mesh in self.scenes:
            labels, rng = self._labels(logged), seeded(self.seed, "instances", logged.name)
            drawn = scenes.load()(labels["scene"]).draw_instances(rng, wanted) if mesh else ()
            for number, spec in enumerate(itertools.islice(drawn, wanted)):
                id = stable_id(labels["scene"], self.seed, wanted, number)
                writer.add("instances", labels | {"instance": id, "spec": json.dumps(spec)})
        return WorkRecord(shards=writer.close())

    def _record(self, root: str, scenes: BlockScenes) -> WorkRecord:
        writer, counts = ShardWriter(root, self.block, ROUND), Counter[str]()
        for logged, _, _ in self.scenes:
            labels = self._labels(logged)
            scene = scenes.load()(labels["scene"])
            explored = ExploredScene(scene, BlockIndex.read(()), writer)
            recorder = SceneRecorder(explored, writer, labels | {"round": ROUND}, self.salt)
            for top in scene.overview().pictures if isinstance(scene, Dynamics) else ():
                if recorder.images.store(top, logged.overview, check_flaw=False) is None:
                    raise logged.place.error("its `spec` calls for an `overview` image")
            for number, episode in logged.episodes():
                recorder.record(episode, stable_id(self.salt, number), self.longest)
            counts.update(recorder.counts)
            counts.update({f"import/images/{how}": n for how, n in recorder.images.lost.items()})
            counts.update({f"pictures/{flaw or 'usable'}": n for flaw, n in explored.drawn.items()})
        return WorkRecord(shards=writer.close(), counts=dict(counts))

    def _labels(self, scene: LoggedScene) -> dict[str, str]:
        name = self.block.environment
        return {"environment": name, "scene": f"{name}/{scene.name}", "split": self.block.split}
