"""An import from start to end. Nothing is committed until every log has been read."""

import json
import os
import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from pydantic import ValidationError

from worldloom.core.environment import SceneDraft
from worldloom.core.errors import InputError
from worldloom.core.seeds import derive_seed, stable_id
from worldloom.core.settings import data_settings, explain
from worldloom.engines.engine import Engine
from worldloom.engines.local import Local
from worldloom.pipeline.importing import blocks
from worldloom.pipeline.importing.blocks import ROUND, DraftedScene, ImportBlock
from worldloom.pipeline.importing.log_index import LogFile, LogIndex, find_logs, index_logs
from worldloom.pipeline.importing.logged import Skipped
from worldloom.pipeline.importing.recording import STAGE, fault_row
from worldloom.pipeline.recipe.document import Document
from worldloom.pipeline.recipe.model import Recipe
from worldloom.pipeline.recipe.stages import RECIPE_MANIFEST
from worldloom.pipeline.stages.generate.stage import ReadScenes
from worldloom.pipeline.stored.contact_sheet import write_contact_sheet
from worldloom.pipeline.stored.dataset_card import write_card_and_lists
from worldloom.pipeline.stored.run import Run
from worldloom.pipeline.work.item import combined
from worldloom.pipeline.work.runner import Progress, WorkRunner, start_runner
from worldloom.storage.files import absolute
from worldloom.storage.lines import text_hash
from worldloom.storage.log import Log
from worldloom.storage.records import Block, Manifest, WorkRecord
from worldloom.storage.shards import ShardWriter, read_table

_RECIPE_KEYS = ("splits", "seed")  # all other keys are the environment's


def import_logs(
    sources: Sequence[str | os.PathLike[str]],
    output: str | os.PathLike[str],
    *,
    format: str | None = None,
    name: str | None = None,
    scenes: str | None = None,
    overrides: Sequence[str] = (),
    engine: Engine | None = None,
    progress: Progress | None = None,
) -> Run:
    """Make a run of rollout logs. The engine's workers must share this machine's files."""
    recipe = import_recipe(os.fspath(output), name, scenes, overrides)
    logs = find_logs([os.fspath(source) for source in sources], format)
    job = _Import(recipe, logs)
    if not job.is_done():
        started = start_runner(engine or Local(), job.log, STAGE, progress or Progress())
        with tempfile.TemporaryDirectory() as folder, started as runner:
            job.commit(job.make(Path(folder, "episodes"), runner))
    write_card_and_lists(job.log)
    write_contact_sheet(job.log)
    return Run(job.log)


class _Import:
    def __init__(self, recipe: Recipe, logs: Sequence[LogFile]) -> None:
        self.log = Log(recipe.output)
        self._recipe, self._logs = recipe, logs
        [(self._name, self._generator)] = recipe.environments.items()
        self._hashes = {log.url: text_hash(log.url) for log in logs}
        settings = json.dumps(data_settings(recipe) | {"name": None})
        self._salt = stable_id(settings, *self._hashes.values())

    def is_done(self) -> bool:
        """Raises if the output holds anything but this import, or the start of it."""
        if Path(self.log.url).is_file():
            raise InputError(f"--output: {self.log.url} is a file, and a run needs a folder")
        self.log.load()
        imported = [m for m in self.log.manifests if m.stage != RECIPE_MANIFEST]
        if imported and imported[0].stage != STAGE:
            other = "a run that was not imported"
        elif imported and list(imported[0].texts.values()) != list(self._hashes.values()):
            other = "an import of other logs"
        elif self.log.recipe and not self._has_same_settings():
            other = "a run with other settings"
        else:
            return bool(imported)
        raise InputError(
            f"{self.log.url} already holds {other}; give another --output "
            "(a recipe with `from: [FIRST, SECOND]` joins runs)"
        )

    def make(self, spool: Path, runner: WorkRunner) -> Manifest:
        index = index_logs(self._logs, spool, runner.progress)
        if not index.episodes:
            raise _nothing_to_import(self._logs, index.skipped)
        scenes = self._draft_scenes(index, runner)
        splits = blocks.splits_of(scenes, self._recipe.splits)
        items = [
            ImportBlock(
                label=block.id,
                work=sum(len(scene.logged.numbers) for scene in part),
                block=block,
                generator=self._generator,
                scenes=part,
                seed=derive_seed(self._recipe.seed, self._name),
                salt=self._salt,
                longest=index.longest,
            )
            for block, part in blocks.cut_into_blocks(self._name, self._generator, scenes, splits)
        ]
        folder = f"tasks/{ROUND:04}-{STAGE}-{self._salt}"
        records = replace(runner, folder=folder).run(items, "episodes")
        records.append(self._report_skipped(index.skipped, items[0].block))
        records.append(WorkRecord(inputs=[scene.input for scene in scenes if scene.input]))
        if self._generator.scenes.path:
            bare = sum(scene.input is None for scene in scenes)
            records.append(WorkRecord(counts={"import/scenes_without_mesh": bare}))
        return Manifest(
            stage=STAGE,
            round=ROUND,
            horizons={self._name: index.longest},
            texts=self._hashes,
            final=True,
            **combined(records),
        )

    def commit(self, manifest: Manifest) -> None:
        if not self.log.manifests:
            stored = self._recipe.model_dump(mode="json", by_alias=True)
            self.log.commit(Manifest(stage=RECIPE_MANIFEST, recipe=stored))
        if not self.is_done():  # another writer may have come first
            self.log.commit(manifest)
            self.is_done()

    def _has_same_settings(self) -> bool:
        """Keys that are newer than the run are no difference."""
        stored, requested = self.log.recipe, self._recipe.model_dump(mode="json", by_alias=True)
        old, new = stored["environments"].get(self._name), requested["environments"][self._name]
        is_same = old is not None and all(new.get(key) == value for key, value in old.items())
        return is_same and all(stored[key] == requested[key] for key in ("splits", "seed"))

    def _draft_scenes(self, index: LogIndex, runner: WorkRunner) -> list[DraftedScene]:
        generator, names = self._generator, sorted(index.scenes)
        meshes = blocks.match_meshes(self._name, generator, names)
        without_mesh = (name for name in names if name not in meshes)
        drafted = {name: blocks.adopted(generator, index.scenes[name]) for name in without_mesh}
        items = [
            ReadScenes(label=f"read-{stable_id(mesh.url, name)}", generator=generator, input=mesh)
            for name, mesh in meshes.items()
        ]
        # Their records are not kept, since a mesh may be mended before the next try.
        for name, record in zip(meshes, runner.run(items, "meshes"), strict=True):
            row = read_table("drafts", record.shards).to_pylist()[0]
            draft = SceneDraft(json.loads(row["spec"]), row["split_key"])
            drafted[name] = DraftedScene(index.scenes[name], draft, record.inputs[0])
        return [drafted[name] for name in names]

    def _report_skipped(self, skipped: Sequence[Skipped], block: Block) -> WorkRecord:
        """They belong to no scene, but every shard needs a block."""
        writer = ShardWriter(self.log.url, block, ROUND)
        for place, reason, detail in skipped:
            where = {"environment": self._name, "round": ROUND}
            writer.add("faults", where | fault_row(place, f"{reason}: {detail}"))
        counts = Counter(f"import/skipped/{entry.reason}" for entry in skipped)
        return WorkRecord(shards=writer.close(), counts=dict(counts))


def _nothing_to_import(logs: Sequence[LogFile], skipped: Sequence[Skipped]) -> InputError:
    if not skipped:
        return InputError(f"{logs[0].url} holds no episodes")
    return skipped[0].place.error(
        f"{skipped[0].detail}, and no other episode can be read either; VAGEN's logs are read for "
        "view planning, and other environments need the `episodes` format"
    )


def import_recipe(
    output: str, name: str | None, scenes: str | None, overrides: Sequence[str]
) -> Recipe:
    document = Document("kind: views", "worldloom import")
    for assignment in overrides:
        document.set_from_text(assignment)
    if scenes is not None:
        document.set(("scenes", "path"), absolute(scenes), "--scenes")
    environment = dict(document.tree)
    shared = {key: environment.pop(key) for key in _RECIPE_KEYS if key in environment}
    name = name or re.sub(r"\W", "", str(environment["kind"]).rpartition(":")[2].lower()) or "logs"
    url = absolute(output)
    tree = {"name": PurePosixPath(url).name or "run", "output": url, **shared}
    try:
        return Recipe.model_validate(tree | {"environments": {name: environment}})
    except ValidationError as error:
        first = error.errors()[0]
        key = tuple(map(str, first["loc"]))
        if "[key]" in key:
            raise Document("", "--name").error((), explain(first)) from error
        key = key[2:] if key[0] == "environments" else key
        raise document.error(key, explain(first)) from error
