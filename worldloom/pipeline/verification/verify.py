"""Checking a whole run."""

import os
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from worldloom.core.errors import CorruptRunError, InputError
from worldloom.core.plugins import UntrustedKindError
from worldloom.core.settings import Json
from worldloom.engines import choose_engine
from worldloom.engines.engine import Failure
from worldloom.pipeline.recipe.stages import DISTILL, EXPLORE, GRAPH
from worldloom.pipeline.stored.pins import changed_modules, check_variables
from worldloom.pipeline.stored.scenes import BlockScenes, restore_environment
from worldloom.pipeline.verification.block import CheckBlock, read_checked
from worldloom.pipeline.verification.findings import Findings
from worldloom.pipeline.work.runner import Progress, start_runner
from worldloom.render.backends import GL_COUNTS
from worldloom.storage.checkpoints import check_folder, is_discarded
from worldloom.storage.files import absolute
from worldloom.storage.log import Log
from worldloom.storage.records import Shard
from worldloom.storage.shards import read_shard
from worldloom.supervision import DATASETS, Dataset

T = TypeVar("T")


def verify(
    run: str | os.PathLike[str],
    *,
    trust: bool = False,
    engine: Json | str = "local",
    workers: int | None = None,
    progress: Progress | None = None,
) -> Findings:
    """Check checksums, references and splits, and replay episodes, frames, edges and labels.

    `trust` allows importing the kinds that the run names by module path. The result is `verified`
    if the run is finished and every row replayed, and `ok` if a part replayed and none failed.
    `engine` is a kind, or the keys of a recipe's `engine`.
    """
    log, findings, progress = Log.open(os.fspath(run)), Findings(), progress or Progress()
    findings.complete = log.is_complete
    if trust and absolute("") not in sys.path:
        sys.path.append(absolute(""))
    checks = _checks(log, trust, findings)
    with start_runner(choose_engine(engine, workers), log, "verify", progress) as runner:
        results = dict(runner.results(checks, "scenes"))
    for position, result in sorted(results.items()):
        if isinstance(result, Failure):
            findings.problem(f"block {checks[position].block.id} cannot be checked: {result.error}")
        else:
            findings.add(result)
    _check_splits(log, findings)
    _check_checkpoints(log, findings)
    if trust and findings.problem_count:  # the likeliest cause comes first
        changes = list(changed_modules(log))
        findings.problems[:0] = changes
        findings.problem_count += len(changes)
    return findings


def _checks(log: Log, trust: bool, findings: Findings) -> list[CheckBlock]:
    def restored(restore: Callable[..., T], *stored: object) -> T | None:
        try:
            return restore(*stored, trusted=trust)
        except UntrustedKindError as error:
            findings.reasons.add(str(error))
            findings.needs_trust = True
            return None
        except ValueError as error:
            raise InputError(f"the recipe stored in {log.url} is not valid: {error}") from error

    has_variables = restored(check_variables, log)
    environments = log.environments().items() if has_variables else ()
    generators = {name: restored(restore_environment, name, keys) for name, keys in environments}
    datasets: dict[tuple[int, str | None], Dataset] = {}
    in_force: list[Dataset | None] = []
    for manifest in log.manifests:
        if manifest.recipe is not None and has_variables:
            in_force = [restored(DATASETS.restore, keys) for keys in manifest.recipe["datasets"]]
        if manifest.stage == DISTILL.name:
            datasets |= {(manifest.round, dataset.name): dataset for dataset in in_force if dataset}
    if log.is_copy:  # which has no rounds of its own, if it was made of several runs
        rounds = {shard.round for shard in log.all_shards()}
        datasets = {(r, d.name): d for r in rounds for d in in_force if d} | datasets
    shards: dict[str, list[Shard]] = defaultdict(list)
    for shard in log.all_shards():
        shards[shard.block].append(shard)
    for shard in shards.pop("", ()):  # these describe the whole run, and have nothing to replay
        read_checked(shard, findings)
    for block in set(shards) - set(log.blocks):
        findings.problem(f"shard {shards[block][0].url} belongs to no block")
    stages, used_gl = [manifest.stage for manifest in log.manifests], _used_gl(log)
    return [
        CheckBlock(
            label=block.id,
            work=block.scenes,
            block=block,
            shards=tuple(shards[block.id]),
            scenes=BlockScenes.of(log, block, generator)
            if (generator := generators.get(block.environment))
            else None,
            datasets=datasets,
            graphed=stages.count(EXPLORE.name) == stages.count(GRAPH.name),
            used_gl=used_gl,
            trust=trust,
        )
        for block in log.blocks.values()
    ]


def _used_gl(log: Log) -> bool:
    counted = (name for manifest in log.manifests for name in manifest.counts)
    return any(name.startswith(GL_COUNTS) for name in counted) or any(map(_used_gl, log.sources))


def _check_checkpoints(log: Log, findings: Findings) -> None:
    for checkpoint in filter(None, (manifest.checkpoint for manifest in log.manifests)):
        try:
            if not is_discarded(checkpoint.url):
                check_folder(checkpoint.url, checkpoint.files)
        except CorruptRunError as error:
            findings.problem(str(error))


def _check_splits(log: Log, findings: Findings) -> None:
    splits: dict[str, str] = {}
    for shard in log.shards("scenes"):
        with suppress(CorruptRunError):  # its block's check has reported it
            for row in read_shard(shard, ["scene", "split", "split_key"]).to_pylist():
                if (other := splits.setdefault(row["split_key"], row["split"])) != row["split"]:
                    findings.problem(
                        f"scene {row['scene']} is in {row['split']}, and its like in {other}"
                    )
