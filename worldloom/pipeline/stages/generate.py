"""Scenes and their instances.

Workers draft scenes, the driver picks among them by name and split key alone, and workers settle
each block of picks by drawing its instances.
"""

import itertools
import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import pyarrow as pa

from worldloom.core.environment import Generator, Scene, SceneDraft
from worldloom.core.errors import InputError, WorldloomError, suggest
from worldloom.core.seeds import seeded, stable_id
from worldloom.core.settings import Json, essence
from worldloom.pipeline.evaluation.checks import check_validation_scenes
from worldloom.pipeline.listed import Listed, instance_files, read_listed
from worldloom.pipeline.stages.context import Context
from worldloom.pipeline.stages.selection import Selection
from worldloom.pipeline.tasks import Task, combined
from worldloom.storage.inputs import InputFiles
from worldloom.storage.records import Block, Counts, Input, Manifest, Shard, TaskRecord
from worldloom.storage.shards import ShardWriter, read_shard

_FEWEST_BLOCKS = 8  # where there are scenes enough, so that small runs use several workers too
_FRUITLESS_DRAWS = 1000  # in one wave, after which the generator counts as exhausted


@dataclass(frozen=True, kw_only=True)
class Draw(Task):
    environment: Generator
    seed: int
    numbers: range

    def run(self, root: str) -> TaskRecord:
        drafts = (self.environment.draw_scene(seeded(self.seed, "scene", n)) for n in self.numbers)
        return TaskRecord(shards=_write_drafts(root, drafts, name=None))


@dataclass(frozen=True, kw_only=True)
class Read(Task):
    environment: Generator
    input: Input

    def run(self, root: str) -> TaskRecord:
        files = InputFiles(self.input, root)
        try:
            shards = _write_drafts(root, self.environment.read_scenes(files), self.input.name)
        except InputError as error:  # readers name the file, but not its folder
            folder = self.input.url.removesuffix(files.name)
            raise InputError(
                f"{folder if str(error).startswith(files.name) else ''}{error}"
            ) from error
        skipped: Counts = {
            f"skipped/{self.input.environment}/{reason.replace('/', ' ')}": count
            for reason, count in files.skipped.items()
        }
        return TaskRecord(shards=shards, inputs=[files.pinned()], counts=skipped)


@dataclass(frozen=True, kw_only=True)
class Settle(Task):
    block: Block
    environment: Generator
    seed: int
    drafts: tuple[tuple[Shard, tuple[int, ...]], ...]
    input: Input | None
    listed: dict[str, list[Listed]] | None = None  # by scene name, in place of drawn instances

    def run(self, root: str) -> TaskRecord:
        block, environment = self.block, self.environment
        writer, instances, wanted = ShardWriter(root, block, 0), 0, 0
        files = InputFiles(self.input, root) if self.input else None
        drafts = pa.concat_tables(read_shard(shard).take(list(rows)) for shard, rows in self.drafts)
        for draft in drafts.to_pylist():
            id = f"{block.environment}/{draft['name']}"
            labels = {"environment": block.environment, "scene": id, "split": block.split}
            writer.add("scenes", labels | draft)
            scene = environment.scene_class(environment, id, json.loads(draft["spec"]), files)
            wanted += scene.instances_wanted
            for name, spec in self._instances(scene, draft["name"]):
                writer.add("instances", labels | {"instance": name, "spec": json.dumps(spec)})
                instances += 1
        missing = wanted - instances if self.listed is None else 0
        short = {f"short/instances/{block.environment}": missing}
        settled = block.model_copy(update={"instances": instances})
        return TaskRecord(shards=writer.close(), blocks=[settled], counts=short)

    def _instances(self, scene: Scene, name: str) -> Iterator[tuple[str, Json]]:
        if self.listed is None:
            wanted = scene.instances_wanted
            drawn = scene.draw_instances(seeded(self.seed, "instances", name), wanted)
            for number, spec in enumerate(itertools.islice(drawn, wanted)):
                yield stable_id(scene.id, self.seed, wanted, number), spec
            return
        for number, (place, spec) in enumerate(self.listed[name]):
            try:
                with closing(scene.start(spec, seed=0)) as trial:
                    trial.opening()
                scene.settings.difficulty_of(spec)
            except WorldloomError:
                raise
            except Exception as error:  # a value from a file can break an environment in any way
                raise InputError(f"{place}: this is no task in '{name}' ({error!r})") from error
            yield stable_id(scene.id, json.dumps(spec), number), spec


def _write_drafts(root: str, drafts: Iterable[SceneDraft], name: str | None) -> list[Shard]:
    """Generated scenes are named by their content, so that one drawn twice is seen to be one."""
    nowhere = Block(id="", environment="", split="train", scenes=0, instances=0)
    writer = ShardWriter(root, nowhere, 0)
    for draft in drafts:
        spec = json.dumps(draft.spec, ensure_ascii=False)
        named = "/".join(filter(None, [name, draft.part])) or stable_id(spec)[:12]
        writer.add("drafts", {"name": named, "split_key": draft.split_key, "spec": spec})
    return writer.close()


def generate(context: Context) -> Manifest:
    selection = Selection(context.plan)
    inputs, skipped = _read_inputs(context, selection)
    wanted = context.plan.scenes_wanted()
    short = _draw_scenes(context, selection, wanted)
    selection.check_lists()
    tasks = list(_settle_tasks(context, selection, inputs))
    texts: dict[str, str] = {}
    for name, environment in context.recipe.environments.items():
        if files := instance_files(environment):
            short[f"short/listed instances/{name}"] = _hand_out(context, name, files, tasks)
            texts |= files
    records = context.run(tasks, "scenes")
    blocks = [block for record in records for block in record.blocks]
    _check_trainable(context, blocks)
    check_validation_scenes(context.plan, blocks)
    records.append(TaskRecord(inputs=list(inputs.values()), counts=short | skipped))
    return Manifest(stage="generate", requested=wanted, texts=texts, **combined(records))


def _read_inputs(
    context: Context, selection: Selection
) -> tuple[dict[tuple[str, str], Input], Counts]:
    """The inputs that are new or have moved, and the counts of the tasks that they left out."""
    inputs, tasks = {}, []
    for found in context.plan.new_inputs():
        key, environment = (
            (found.environment, found.name),
            context.plan.environments[found.environment],
        )
        if key in context.log.inputs:  # it has only moved
            inputs[key] = context.log.inputs[key].model_copy(update={"url": found.url})
        else:
            label = _label("read", environment, *key, found.url)
            tasks.append(Read(label=label, environment=environment, input=found))
    for position, record in context.committed(tasks).items():
        try:
            InputFiles(record.inputs[0], context.log.url).check_unchanged()
        except InputError:  # it was mended since, and nothing rests on it yet
            context.discard(tasks[position])
    drafts, records = {}, context.run(tasks, "files")
    for record in records:
        key = (record.inputs[0].environment, record.inputs[0].name)
        inputs[key], drafts[key] = record.inputs[0], record.shards
    selection.take_read(dict(drafts))
    return inputs, combined(records)["counts"]


def _draw_scenes(
    context: Context, selection: Selection, wanted: dict[str, int]
) -> dict[str, float]:
    """Draw in growing waves until each split has its share. Returns the shortfalls."""
    waves = {name: range(math.ceil(1.3 * count) + 16) for name, count in wanted.items()}
    while waves := {n: wave for n, wave in waves.items() if selection.missing(n, wanted[n])}:
        tasks = {name: list(_draw_tasks(context, name, wave)) for name, wave in waves.items()}
        records = iter(context.run(list(itertools.chain(*tasks.values())), "drafts"))
        for name, wave in list(waves.items()):
            shards = [s for r in itertools.islice(records, len(tasks[name])) for s in r.shards]
            is_ample = len(wave) >= _FRUITLESS_DRAWS
            taken = selection.take_drawn(name, wanted[name], shards, is_ample=is_ample)
            waves[name] = range(wave.stop, 2 * wave.stop)
            if is_ample and (not taken or wave.stop > 50 * wanted[name]):
                del waves[name]
    return {f"short/scenes/{n}": selection.missing(n, count).total() for n, count in wanted.items()}


def _draw_tasks(context: Context, name: str, wave: range) -> Iterator[Draw]:
    environment, seed = context.plan.environments[name], context.plan.scene_seed(name)
    size = min(4 * environment.scenes_per_block, math.ceil(len(wave) / 2))
    for start in range(0, len(wave), size):
        numbers = wave[start : start + size]
        label = _label("draw", environment, name, numbers.start, numbers.stop)
        yield Draw(
            label=label, work=len(numbers), environment=environment, seed=seed, numbers=numbers
        )


def _settle_tasks(
    context: Context, selection: Selection, inputs: dict[tuple[str, str], Input]
) -> Iterator[Settle]:
    for (name, input, split), picks in selection.picks.items():
        environment, found = context.plan.environments[name], inputs.get((name, input or ""))
        size = min(environment.scenes_per_block, math.ceil(len(picks) / _FEWEST_BLOCKS))
        for start in range(0, len(picks), size):
            part = picks[start : start + size]
            content = [part[0].shard.sha256] if found else []
            id = stable_id(name, split, *content, *(pick.name for pick in part))
            by_shard = itertools.groupby(part, key=lambda pick: pick.shard)
            yield Settle(
                label=_label("settle", environment, id),
                work=len(part),
                block=Block(
                    id=id, environment=name, split=split, scenes=len(part), instances=0, input=input
                ),
                environment=environment,
                seed=context.plan.scene_seed(name),
                drafts=tuple((shard, tuple(pick.row for pick in run)) for shard, run in by_shard),
                input=found,
            )


def _hand_out(context: Context, name: str, files: dict[str, str], tasks: list[Settle]) -> int:
    """Give an environment's tasks the listed instances. Returns how many found no scene."""
    listed = read_listed(context.plan.environments[name], files)
    left, names = dict(listed), []
    for position, task in enumerate(tasks):
        if task.block.environment == name:
            drafts = (read_shard(shard, ["name"]).take(list(rows)) for shard, rows in task.drafts)
            scenes = pa.concat_tables(drafts)["name"].to_pylist()
            own = {scene: left.pop(scene, []) for scene in scenes}
            label = f"{task.label}-{stable_id(*files.values())}"
            tasks[position] = replace(task, label=label, listed=own)
            names += scenes
    if any(block.environment == name for block in context.log.blocks.values()):
        return 0  # scenes are being added, and the first ones' count stands
    if len(left) == len(listed):
        scene, (first, *_) = next(iter(left.items()))
        raise InputError(
            f"{first.place}: there is no scene '{scene}', nor any other that is listed; "
            f"{suggest(scene, names[:5000])}"
        )
    return sum(map(len, left.values()))


def _label(verb: str, environment: Generator, *parts: str | int) -> str:
    settings = essence(environment)
    settings |= {"agent": None, "horizon": None, "weight": None}
    settings["scenes"] |= {"procedural": None, "path": None}
    return f"{verb}-{stable_id(json.dumps(settings), *parts)}"


def _check_trainable(context: Context, new: list[Block]) -> None:
    instances: Counter[str] = Counter()
    for block in (*context.log.blocks.values(), *new):
        instances[block.environment] += block.instances * (block.split == "train")
    for name in context.recipe.environments:
        if not instances[name]:
            raise context.plan.loaded.document.error(
                ("environments", name),
                "no train scene has an instance; check `splits`, `instances`, and for files `up` "
                "and `units`",
            )
