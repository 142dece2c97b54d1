"""Scenes and their instances.

Workers draft scenes, the driver picks among them by name and split key alone, and workers settle
each block of picks by drawing its instances.
"""

import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import pyarrow as pa

from worldloom.core.environment import Generator, Scene, SceneDraft
from worldloom.core.errors import InputError, WorldloomError, suggest
from worldloom.core.seeds import seeded, stable_id
from worldloom.core.settings import Json, data_settings
from worldloom.pipeline.planning.instance_files import (
    FileInstance,
    held_out_by_files,
    held_out_by_names,
    instance_files,
    read_listed,
)
from worldloom.pipeline.preflight.evaluation import check_validation_scenes
from worldloom.pipeline.preflight.leaks import check_held_out
from worldloom.pipeline.recipe.stages import ROLLOUT_SETTINGS
from worldloom.pipeline.stages.context import StageContext
from worldloom.pipeline.stages.generate.selection import SceneSelection
from worldloom.pipeline.stored.skipped import lacks_library, nothing_usable, skipped_counts
from worldloom.pipeline.work.item import WorkItem, combined
from worldloom.storage.inputs import InputFiles
from worldloom.storage.records import Block, Counts, Input, Manifest, Shard, WorkRecord
from worldloom.storage.shards import ShardWriter, read_shard
from worldloom.storage.splits import read_scene_splits

_FEWEST_BLOCKS = 8  # where there are scenes enough, so that small runs use several workers too
_FRUITLESS_DRAWS = 1000  # in one wave, after which the generator counts as exhausted


@dataclass(frozen=True, kw_only=True)
class DrawScenes(WorkItem):
    generator: Generator
    seed: int
    numbers: range

    def run(self, root: str) -> WorkRecord:
        drafts = (self.generator.draw_scene(seeded(self.seed, "scene", n)) for n in self.numbers)
        return WorkRecord(shards=_write_drafts(root, drafts, name=None))


@dataclass(frozen=True, kw_only=True)
class ReadScenes(WorkItem):
    generator: Generator
    input: Input
    may_skip: bool = False  # whether an input that cannot be read is left out, or is an error

    def run(self, root: str) -> WorkRecord:
        files = InputFiles(self.input, root)
        try:
            shards = _write_drafts(root, self.generator.read_scenes(files), self.input.name)
        except InputError as error:  # readers name the file, but not its folder
            folder = self.input.url.removesuffix(files.name)
            message = f"{folder if str(error).startswith(files.name) else ''}{error}"
            if not self.may_skip or files.is_unreachable or lacks_library(error):
                raise InputError(message) from error
            # As in "FILE: reason" or "FILE, line 3: reason".
            parts = re.fullmatch(rf"{re.escape(self.input.url)}(?:, (.+?))?: (.+)", message, re.S)
            item, reason = parts.groups("") if parts else ("", message)
            files.skip(reason, item)
            shards = []
        return WorkRecord(shards=shards, inputs=[files.pinned(unused=not shards)])


@dataclass(frozen=True, kw_only=True)
class WriteBlock(WorkItem):
    block: Block
    generator: Generator
    seed: int
    drafts: tuple[tuple[Shard, tuple[int, ...]], ...]
    input: Input | None
    # Instances from files, by scene name. They take the place of sampled ones.
    listed: dict[str, list[FileInstance]] | None = None

    def run(self, root: str) -> WorkRecord:
        block, generator = self.block, self.generator
        writer, instances, wanted = ShardWriter(root, block, 0), 0, 0
        files = InputFiles(self.input, root) if self.input else None
        drafts = pa.concat_tables(read_shard(shard).take(list(rows)) for shard, rows in self.drafts)
        for draft in drafts.to_pylist():
            id = f"{block.environment}/{draft['name']}"
            labels = {"environment": block.environment, "scene": id, "split": block.split}
            writer.add("scenes", labels | draft)
            scene = generator.scene_class(generator, id, json.loads(draft["spec"]), files)
            wanted += scene.instances_wanted
            for name, spec in self._instances(scene, draft["name"]):
                writer.add("instances", labels | {"instance": name, "spec": json.dumps(spec)})
                instances += 1
        missing = wanted - instances if self.listed is None else 0
        counts = {f"short/instances/{block.environment}": missing}
        written = block.model_copy(update={"instances": instances})
        return WorkRecord(shards=writer.close(), blocks=[written], counts=counts)

    def _instances(self, scene: Scene, name: str) -> Iterator[tuple[str, Json]]:
        if self.listed is None:
            wanted = scene.instances_wanted
            specs = scene.draw_instances(seeded(self.seed, "instances", name), wanted)
            for number, spec in enumerate(itertools.islice(specs, wanted)):
                yield stable_id(scene.id, self.seed, wanted, number), spec
            return
        for number, (location, spec) in enumerate(self.listed[name]):
            try:
                with closing(scene.start(spec, seed=0)) as trial:
                    trial.opening()
                scene.settings.difficulty_of(spec)
            except WorldloomError:
                raise
            except Exception as error:  # a value from a file can break an environment in any way
                raise InputError(f"{location}: this is no task in '{name}' ({error!r})") from error
            yield stable_id(scene.id, json.dumps(spec), number), spec


def _write_drafts(root: str, drafts: Iterable[SceneDraft], name: str | None) -> list[Shard]:
    """Generated scenes are named by their content, so that one drawn twice is seen to be one."""
    no_block = Block(id="", environment="", split="train", scenes=0, instances=0)
    writer = ShardWriter(root, no_block, 0)
    for draft in drafts:
        spec = json.dumps(draft.spec, ensure_ascii=False)
        named = "/".join(filter(None, [name, draft.part])) or stable_id(spec)[:12]
        writer.add("drafts", {"name": named, "split_key": draft.split_key, "spec": spec})
    return writer.close()


def generate(context: StageContext) -> Manifest:
    listed, texts = {}, dict[str, str]()
    files = {
        name: instance_files(generator) for name, generator in context.recipe.environments.items()
    }
    for name in filter(files.get, files):
        listed[name] = read_listed(context.plan.environments[name], files[name])
        texts |= files[name]
    held_out = {name: held_out_by_files(listed[name]) for name in listed}
    for name, generator in context.recipe.environments.items():
        if generator.file_names_give_splits:
            names = (file for environment, file in context.plan.inputs.files if environment == name)
            held_out[name] = held_out_by_names(names) | held_out.get(name, {})
    selection = SceneSelection(context.plan, held_out)
    inputs, skipped = _read_inputs(context, selection)
    wanted = context.plan.inputs.scenes_wanted()
    shortfalls = _draw_scenes(context, selection, wanted)
    selection.check_lists((context.log.inputs | inputs).values())
    items = list(_block_items(context, selection, inputs))
    for name, instances in listed.items():
        shortfalls[f"short/listed instances/{name}"] = _assign_instances(
            context, name, files[name], instances, items
        )
    records = context.runner.run(items, "scenes")
    blocks = [block for record in records for block in record.blocks]
    _check_trainable(context, blocks)
    check_validation_scenes(context.plan, blocks)
    check_held_out(context.plan, _new_scenes(items, records))
    records.append(WorkRecord(inputs=list(inputs.values()), counts=shortfalls | skipped))
    return context.manifest(requested=wanted, texts=texts, **combined(records))


def _new_scenes(items: list[WriteBlock], records: list[WorkRecord]) -> Iterator[pa.Table]:
    shards = [shard for record in records for shard in record.shards if shard.table == "scenes"]
    yield read_scene_splits(shards, {item.block.id: item.input for item in items})


def _read_inputs(
    context: StageContext, selection: SceneSelection
) -> tuple[dict[tuple[str, str], Input], Counts]:
    """The inputs that are new or have moved, and the change in the counts of skipped items."""
    inputs, items, known = {}, [], context.log.inputs
    for file in context.plan.inputs.new_files():
        key, generator = (file.environment, file.name), context.plan.environments[file.environment]
        if key in known and not known[key].unused:  # it has only moved
            inputs[key] = known[key].model_copy(update={"url": file.url})
        else:
            label = _label("read", generator, *key, file.url)
            items.append(ReadScenes(label=label, generator=generator, input=file, may_skip=True))
    for position, record in context.runner.committed(items).items():
        # It may have been fixed since, and nothing rests on it yet.
        if record.inputs[0].unused or InputFiles(record.inputs[0], context.log.url).has_changed():
            context.runner.discard(items[position])
    drafts = [(record.inputs[0], record.shards) for record in context.runner.run(items, "files")]
    read = {(source.environment, source.name): source for source, _ in drafts}
    inputs |= read
    usable = {source.environment for source in (known | inputs).values() if not source.unused}
    usable |= {block.environment for block in context.log.blocks.values()}
    if empty := sorted({environment for environment, _ in read} - usable):
        raise nothing_usable(empty[0], [s for s in read.values() if s.environment == empty[0]])
    selection.take_read(drafts)
    counts = Counter(skipped_counts(read.values()))
    counts.subtract(skipped_counts(known[key] for key in read if key in known))
    return inputs, dict(counts)


def _draw_scenes(
    context: StageContext, selection: SceneSelection, wanted: dict[str, int]
) -> dict[str, float]:
    """Draw in growing waves until each split has its share. Returns the shortfalls."""
    waves = {name: range(math.ceil(1.3 * count) + 16) for name, count in wanted.items()}
    while waves := {n: wave for n, wave in waves.items() if selection.missing(n, wanted[n])}:
        items = {name: list(_draw_items(context, name, wave)) for name, wave in waves.items()}
        records = iter(context.runner.run(list(itertools.chain(*items.values())), "drafts"))
        for name, wave in list(waves.items()):
            shards = [s for r in itertools.islice(records, len(items[name])) for s in r.shards]
            is_ample = len(wave) >= _FRUITLESS_DRAWS
            taken = selection.take_sampled(name, wanted[name], shards, is_ample=is_ample)
            waves[name] = range(wave.stop, 2 * wave.stop)
            if is_ample and (not taken or wave.stop > 50 * wanted[name]):
                del waves[name]
    return {f"short/scenes/{n}": selection.missing(n, count).total() for n, count in wanted.items()}


def _draw_items(context: StageContext, name: str, wave: range) -> Iterator[DrawScenes]:
    generator, seed = context.plan.environments[name], context.plan.scene_seed(name)
    size = min(4 * generator.scenes_per_block, math.ceil(len(wave) / 2))
    for start in range(0, len(wave), size):
        numbers = wave[start : start + size]
        label = _label("draw", generator, name, numbers.start, numbers.stop)
        yield DrawScenes(
            label=label, work=len(numbers), generator=generator, seed=seed, numbers=numbers
        )


def _block_items(
    context: StageContext, selection: SceneSelection, inputs: dict[tuple[str, str], Input]
) -> Iterator[WriteBlock]:
    for (name, input, split), picks in selection.picks.items():
        generator, file = context.plan.environments[name], inputs.get((name, input or ""))
        size = min(generator.scenes_per_block, math.ceil(len(picks) / _FEWEST_BLOCKS))
        for start in range(0, len(picks), size):
            part = picks[start : start + size]
            content = [part[0].shard.sha256] if file else []
            id = stable_id(name, split, *content, *(pick.name for pick in part))
            by_shard = itertools.groupby(part, key=lambda pick: pick.shard)
            yield WriteBlock(
                label=_label("settle", generator, id),
                work=len(part),
                block=Block(
                    id=id, environment=name, split=split, scenes=len(part), instances=0, input=input
                ),
                generator=generator,
                seed=context.plan.scene_seed(name),
                drafts=tuple((shard, tuple(pick.row for pick in run)) for shard, run in by_shard),
                input=file,
            )


def _assign_instances(
    context: StageContext,
    name: str,
    files: dict[str, str],
    listed: dict[str, list[FileInstance]],
    items: list[WriteBlock],
) -> int:
    """Give an environment's tasks the listed instances. Returns how many found no scene."""
    unassigned, names = dict(listed), []
    for position, item in enumerate(items):
        if item.block.environment == name:
            drafts = (read_shard(shard, ["name"]).take(list(rows)) for shard, rows in item.drafts)
            scenes = pa.concat_tables(drafts)["name"].to_pylist()
            by_scene = {scene: unassigned.pop(scene, []) for scene in scenes}
            label = f"{item.label}-{stable_id(*files.values())}"
            items[position] = replace(item, label=label, listed=by_scene)
            names += scenes
    if any(block.environment == name for block in context.log.blocks.values()):
        return 0  # scenes are being added, and the first ones' count stands
    if len(unassigned) == len(listed):
        scene, (first, *_) = next(iter(unassigned.items()))
        raise InputError(
            f"{first.location}: there is no scene '{scene}', nor any other that is listed; "
            f"{suggest(scene, names[:5000])}"
        )
    return sum(map(len, unassigned.values()))


def _label(verb: str, generator: Generator, *parts: str | int) -> str:
    settings = data_settings(generator)
    settings |= dict.fromkeys(ROLLOUT_SETTINGS)
    settings["scenes"] |= {"procedural": None, "path": None}
    return f"{verb}-{stable_id(json.dumps(settings), *parts)}"


def _check_trainable(context: StageContext, new: list[Block]) -> None:
    """Beside others that train, `splits` may list all scenes of an environment as held out."""
    blocks = [block for block in (*context.log.blocks.values(), *new) if block.instances]
    is_held_out = context.recipe.splits.listed and any(b.split == "train" for b in blocks)
    usable = {block.environment for block in blocks if block.split == "train" or is_held_out}
    for name, generator in context.recipe.environments.items():
        if name not in usable:
            by_name = (
                ". A file of tasks named like `tasks_test.jsonl` holds out its scenes, unless "
                "`splits` lists them or is {train: 1}"
            )
            has_task_files = generator.instances or generator.file_names_give_splits
            raise context.plan.error(
                ("environments", name),
                "no train scene has an instance; check `splits`, `instances`, and for files `up` "
                f"and `units`{by_name if has_task_files else ''}",
            )
