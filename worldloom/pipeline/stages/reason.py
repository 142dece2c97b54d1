"""A model's reasoning for the train samples of recent rounds, kept where the facts bear it out."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from worldloom.core.errors import WorldloomError
from worldloom.core.seeds import derive_seed, seeded
from worldloom.core.settings import Json
from worldloom.core.util.shares import apportion
from worldloom.graphs.index import INDEX_TABLES
from worldloom.models.client import RequestError, TooLongError
from worldloom.models.reasoning import split_reply
from worldloom.pipeline.recipe.stages import REASON
from worldloom.pipeline.stages.context import StageContext
from worldloom.pipeline.stored.scene_data import SceneDataCache
from worldloom.pipeline.stored.scenes import BlockScenes
from worldloom.pipeline.work.item import WorkItem, combined
from worldloom.storage.records import Manifest, Shard, WorkRecord
from worldloom.storage.shards import ShardWriter, read_rows
from worldloom.storage.tables import TABLES
from worldloom.supervision.reasoning.case import SUFFIX, Case, RejectedError
from worldloom.supervision.reasoning.settings import Reasoning

_ROWS_PER_ITEM = 128  # bounds the model calls that an interruption loses


@dataclass(frozen=True, kw_only=True)
class Reason(WorkItem):
    settings: Reasoning
    scenes: BlockScenes
    indexes: tuple[Shard, ...]
    samples: Shard
    positions: tuple[int, ...]
    round: int
    seed: int

    def run(self, root: str) -> WorkRecord:
        scene_cache = SceneDataCache(self.scenes.load(), self.indexes, horizon=0)
        groups = read_rows(self.samples, TABLES["samples"].names, self.positions)
        samples = [sample for group in groups for sample in group.to_pylist()]
        cases = [Case(s, scene_cache(s["scene"]), self.settings.representation) for s in samples]
        name = f"{self.samples.dataset}{SUFFIX}"
        writer = ShardWriter(root, self.scenes.block, self.round, name)
        counts = Counter({f"samples/{name}/train": 0})
        pool, refusals = ThreadPoolExecutor(self.slots), list[RequestError]()
        ids = (sample["id"] for sample in samples)
        try:
            for result in pool.map(partial(self._reasoned, refusals), cases, ids):
                if isinstance(result, str):
                    counts[f"dropped/{name}/{result}"] += 1
                else:
                    size = sum(len(image["bytes"]) for image in result["images"])
                    writer.add("samples", result | {"round": self.round}, size)
                    counts[f"samples/{name}/train"] += 1
        finally:
            pool.shutdown(cancel_futures=True)
        if len(refusals) == len(samples) > 1:  # then it is no matter of one sample
            raise WorldloomError(f"`reasoning.model` refuses every request: {refusals[0]}")
        return WorkRecord(shards=writer.close(), counts=dict(counts))

    def _reasoned(self, refusals: list[RequestError], case: Case, id: str) -> Json | str:
        """The new row, or why the last try failed."""
        model, request = self.settings.model, case.request()
        for attempt in range(self.settings.attempts):
            try:
                completion = model.client().complete(
                    request, seed=derive_seed(self.seed, id, attempt)
                )
                if not completion.incomplete:
                    answer = split_reply(completion.text, keep="reasoning").answer
                    return case.row(answer, model.version, self.settings.least_claims)
                cause = "cut_short" if completion.finish_reason == "length" else "refused"
            except TooLongError:
                return "too_long"
            except RequestError as error:
                refusals.append(error)
                return "refused"
            except RejectedError as error:
                cause = error.cause
        return cause


def reason(context: StageContext) -> Manifest:
    settings = context.recipe.reasoning
    assert settings is not None
    chosen = [dataset.name for dataset in context.recipe.datasets if settings.chooses(dataset)]
    items = [item for name in chosen for item in _work_items(context, settings, name)]
    if any(map(_has_images, {item.samples.path: item.samples for item in items}.values())):
        settings.model.check({"images": "`reasoning.model` is shown the samples' images"})
    fields = combined(context.runner.run(items, "samples"))
    accepted = sum(count for key, count in fields["counts"].items() if key.startswith("samples/"))
    metrics = {"reasoning_kept": accepted / sum(item.work for item in items)} if items else {}
    return context.manifest(metrics=metrics, **fields)


def _work_items(context: StageContext, settings: Reasoning, dataset: str) -> Iterator[Reason]:
    log, environments = context.log, context.plan.environments
    last = max((m.round for m in log.manifests if m.stage == REASON.name), default=0)
    shards = [
        shard
        for shard in log.shards("samples")
        if (shard.dataset, shard.split) == (dataset, "train")
        and shard.round > last
        and settings.covers(environments[shard.environment])
    ]
    rows = [shard.rows for shard in shards]
    if settings.samples and settings.samples < sum(rows):
        rows = apportion(settings.samples, rows, 0.5)
    seed = derive_seed(context.recipe.seed, "reason", dataset)
    for shard, count in zip(shards, rows, strict=True):
        positions = sorted(seeded(seed, shard.digest).sample(range(shard.rows), count))
        for start in range(0, count, _ROWS_PER_ITEM):
            part = tuple(positions[start : start + _ROWS_PER_ITEM])
            yield Reason(
                label=f"{shard.sha256[:16]}-{start}",
                work=len(part),
                slots=settings.model.concurrency,
                settings=settings,
                scenes=context.scenes(log.blocks[shard.block]),
                indexes=log.block_shards(shard.block, *INDEX_TABLES),
                samples=shard,
                positions=part,
                round=context.round,
                seed=seed,
            )


def _has_images(shard: Shard) -> bool:
    return bool(next(read_rows(shard, ["images"], [0]))["images"][0].as_py())
