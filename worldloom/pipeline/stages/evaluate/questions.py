"""Asking a model a dataset's held-out questions, and storing each graded reply."""

import itertools
import json
import traceback
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from worldloom.core.errors import WorldloomError
from worldloom.core.seeds import derive_seed, seeded, stable_id
from worldloom.core.settings import Json
from worldloom.core.util.shares import apportion
from worldloom.models import Completion, Model
from worldloom.pipeline.recipe.stages import EVALUATE
from worldloom.pipeline.stages.context import StageContext
from worldloom.pipeline.stages.evaluate.accuracy import slices_of
from worldloom.pipeline.stored.grading import GRADING_TABLES, stored_dataset
from worldloom.pipeline.stored.scene_data import SceneDataCache
from worldloom.pipeline.stored.scenes import BlockScenes
from worldloom.pipeline.stored.scores import REPLIES
from worldloom.pipeline.work.item import WorkItem
from worldloom.storage.records import Shard, WorkRecord
from worldloom.storage.shards import ShardWriter, read_rows
from worldloom.storage.tables import TABLES
from worldloom.supervision import Dataset
from worldloom.supervision.grading.questions import Question, questions_of
from worldloom.supervision.grading.turns import grade_reply
from worldloom.supervision.scene_data import SceneData

# Samples in a work item, unless the model takes more at once. An interruption loses this many.
_SAMPLES_PER_ITEM = 32
_NO_ANSWER = "it gives no answer in a form that can be read, or it gives several"


class _Part(NamedTuple):
    """Some rows of one shard of samples, and all that grading them needs."""

    samples: Shard
    positions: tuple[int, ...]
    dataset: Dataset
    scenes: BlockScenes
    shards: tuple[Shard, ...]

    def questions(self) -> list[Question]:
        groups = read_rows(self.samples, TABLES["samples"].names, self.positions)
        return [q for group in groups for row in group.to_pylist() for q in questions_of(row)]


@dataclass(frozen=True, kw_only=True)
class AskQuestions(WorkItem):
    parts: tuple[_Part, ...]
    model: Model
    round: int
    seed: int
    salt: str  # keeps apart the replies of evaluations of one round

    def run(self, root: str) -> WorkRecord:
        questions = [part.questions() for part in self.parts]
        shards, failed = list[Shard](), set[str]()
        pool = ThreadPoolExecutor(self.slots)
        try:
            # All are asked at once, and are graded in this thread, which owns the scenes.
            asked = [[pool.submit(self._ask, q) for q in of_part] for of_part in questions]
            for part, of_part, futures in zip(self.parts, questions, asked, strict=True):
                writer = ShardWriter(root, part.scenes.block, self.round)
                scene_cache = SceneDataCache(part.scenes.load(), part.shards, horizon=0)
                for question, future in zip(of_part, futures, strict=True):
                    try:
                        scene_data = scene_cache(question.sample["scene"])
                        row = self._graded(question, future.result(), part.dataset, scene_data)
                        writer.add(REPLIES, row)
                    except WorldloomError:
                        raise
                    except Exception as error:  # a refused request, or a grader that fails
                        failed.add(question.sample["id"])
                        writer.add("faults", self._fault(question, error))
                shards += writer.close()
        finally:
            pool.shutdown(cancel_futures=True)
        return WorkRecord(shards=shards, counts={"evaluation/faults": len(failed)})

    def _ask(self, question: Question) -> Completion:
        seed = derive_seed(self.seed, question.sample["id"], question.turn) % 2**31
        return self.model.client().complete(question.prompt, seed=seed, tools=question.tools)

    def _graded(
        self, question: Question, reply: Completion, dataset: Dataset, scene_data: SceneData
    ) -> Json:
        sample, score = question.sample, None
        if not reply.incomplete or reply.is_cut_outside_reasoning:
            score = grade_reply(dataset, sample, reply.text, question.turn, scene_data)
        return {
            **{name: sample[name] for name in ("dataset", "environment", "scene", "split")},
            "evaluation": self.salt,
            "round": self.round,
            "policy": self.model.version,
            "sample": sample["id"],
            "turn": question.turn,
            "reply": reply.text,
            "label": question.label,
            "score": score or 0.0,
            "error": (reply.incomplete or _NO_ANSWER) if score is None else None,
            "slices": json.dumps(slices_of(question)),
        }

    def _fault(self, question: Question, error: Exception) -> Json:
        return {
            **{name: question.sample[name] for name in ("environment", "scene")},
            "stage": EVALUATE.name,
            "round": self.round,
            "task": self.label,
            "error": f"sample {question.sample['id']}: {error}",
            "traceback": "".join(traceback.format_exception(error)),
        }


def question_items(
    context: StageContext,
    shards: Sequence[Shard],
    most: int | None,
    models: Mapping[str, Model],
    salt: str,
) -> Iterator[AskQuestions]:
    """For one dataset's shards. `models` has each environment's."""
    seed = derive_seed(context.recipe.seed, "evaluate", str(shards[0].dataset))
    chosen = list(_chosen_rows(shards, most, seed))
    for environment, model in models.items():
        rows = [(shard, row) for shard, row in chosen if shard.environment == environment]
        size = max(_SAMPLES_PER_ITEM, model.concurrency)
        for batch in (rows[start : start + size] for start in range(0, len(rows), size)):
            by_shard = itertools.groupby(batch, lambda pair: pair[0])
            parts = [_part(context, shard, [row for _, row in pairs]) for shard, pairs in by_shard]
            yield AskQuestions(
                label=stable_id(*(f"{part.samples.sha256}{part.positions}" for part in parts)),
                work=len(batch),
                slots=model.concurrency,
                parts=tuple(parts),
                model=model,
                round=context.round,
                seed=seed,
                salt=salt,
            )


def _chosen_rows(
    shards: Sequence[Shard], most: int | None, seed: int
) -> Iterator[tuple[Shard, int]]:
    """The earliest rounds' samples go first, so that later rounds are scored on the same ones."""
    left = most or sum(shard.rows for shard in shards)
    ordered = sorted(shards, key=lambda shard: (shard.round, shard.block, shard.digest))
    for _, group in itertools.groupby(ordered, lambda shard: shard.round):
        of_round = list(group)
        sizes = [shard.rows for shard in of_round]
        counts = apportion(left, sizes) if left < sum(sizes) else sizes
        left -= sum(counts)
        for shard, count in zip(of_round, counts, strict=True):
            rows = seeded(seed, shard.digest).sample(range(shard.rows), count)
            yield from ((shard, row) for row in sorted(rows))


def _part(context: StageContext, shard: Shard, rows: Sequence[int]) -> _Part:
    # The run is data: only the recipe may name a module to import.
    kinds = {dataset.kind for dataset in context.recipe.datasets}
    log = context.log
    return _Part(
        samples=shard,
        positions=tuple(rows),
        dataset=stored_dataset(log, str(shard.dataset), shard.round, kinds.__contains__),
        scenes=context.scenes(log.blocks[shard.block]),
        shards=log.block_shards(shard.block, *GRADING_TABLES),
    )
