"""One round of training, on one of its ranks."""

import gc
import itertools
import json
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from worldloom.core.errors import InputError, WorldloomError
from worldloom.storage.loader import Loader
from worldloom.storage.log import Log
from worldloom.training.huggingface.examples import SKIP_REASONS, Example, Reader, TokenSequence
from worldloom.training.huggingface.learner import Learner
from worldloom.training.huggingface.networks import Scores
from worldloom.training.huggingface.settings import HuggingFace
from worldloom.training.huggingface.targets import Columns, ScoringPass, load_targets, save_targets
from worldloom.training.huggingface.weights import Networks, restore_learners, save_learners
from worldloom.training.job import Job
from worldloom.training.optimisation import (
    IMPORTANCE_CAP,
    Ranks,
    clipped_policy_loss,
    importance_weights,
)
from worldloom.training.trainer import rounds_to_read


class _Segment(NamedTuple):
    context: TokenSequence
    targets: Columns  # for its own places, with their `weight` in the loss


def train_round(settings: HuggingFace, job: Job) -> None:
    if filters := _loader_filters(settings, job):
        try:
            _Round(settings, job, filters).run()
        except torch.OutOfMemoryError as error:
            raise WorldloomError(
                "the GPU has no memory left; lower `micro_batch_size`, or set "
                f"`gradient_checkpointing` or `fsdp`, and run the same command again ({error})"
            ) from error


def _loader_filters(settings: HuggingFace, job: Job) -> dict[str, Any] | None:
    """The Loader's filters, or None if they would leave nothing, as when no episode succeeded."""
    log, rounds = Log.open(job.run, job.snapshot), rounds_to_read(settings.rounds, job)
    shards = [s for s in log.shards(settings.table) if s.split == "train" and s.round in rounds]
    if settings.update != "supervised":  # a stage or an environment may have a scripted agent
        sequences = (s for s in log.shards("sequences") if s.root == log.url and s.split == "train")
        sampled = {(shard.round, shard.environment) for shard in sequences}
        shards = [shard for shard in shards if (shard.round, shard.environment) in sampled]
    available = {shard.dataset for shard in shards}
    wanted = settings.datasets or [dataset.name for dataset in job.datasets]
    names = [name for name in wanted if name in available]
    if not names:
        return None
    return {
        "table": settings.table,
        "dataset": {name: wanted[name] for name in names} if isinstance(wanted, dict) else names,
        "round": {shard.round for shard in shards},
    }


class _Round:
    def __init__(self, settings: HuggingFace, job: Job, filters: dict[str, Any]) -> None:
        self._settings, self._job, self._filters = settings, job, filters
        self._ranks = Ranks(job)
        self._networks = Networks(settings, job, self._ranks)
        self._reader = Reader(settings, self._networks.encoder)
        self._loader = self._new_loader()
        updates = len(self._loader) * settings.epochs
        self._update_count = min(updates, settings.max_steps or updates)
        self._updates_done = 0
        self._began = time.process_time()  # less the time that a killed process had spent
        self._totals: Counter[str] = Counter()  # of rows, over all ranks: used, or why not
        self._learners: dict[str, Learner] = {}
        self._targets: dict[str, Columns] = {}

    def run(self) -> None:
        if saved := self._job.restore_state():
            self._restore(saved)
        elif self._settings.update == "supervised":
            self._learners = self._networks.learners()
        else:
            self._compute_targets()
        saved_at = time.monotonic()
        while self._updates_done < self._update_count:
            for examples in self._reader.batches(self._loader):
                self._update(examples)
                if self._updates_done == self._update_count:
                    break
                if self._ranks.max(time.monotonic() - saved_at) >= self._settings.save_seconds:
                    self._save()
                    saved_at = time.monotonic()
        if not self._totals["trained"]:
            reason = max(SKIP_REASONS, key=self._totals.__getitem__)
            raise InputError(f"no row of this round can be trained on: {SKIP_REASONS[reason]}")
        rows = {f"rows_{name}": count for name, count in self._totals.items() if count}
        seconds = time.process_time() - self._began
        self._job.log(self._updates_done, **rows, update_seconds=seconds)
        if not self._job.is_replay:
            self._networks.save_checkpoint(self._learners)

    def _new_loader(self) -> Loader:
        return self._job.loader(self._settings.batch_size, **self._filters, drop_last=False)

    def _compute_targets(self) -> None:
        settings, reader = self._settings, Reader(self._settings, self._networks.encoder)

        def batches() -> Iterator[list[Example]]:
            """Those that the steps will see. One epoch holds them all, unless it is a mix."""
            loader, is_weighted = self._new_loader(), isinstance(settings.datasets, dict)
            epochs = range(settings.epochs if is_weighted else 1)
            every = (batch for _ in epochs for batch in reader.batches(loader))
            return itertools.islice(every, self._update_count)

        scoring = ScoringPass(batches, self._ranks)
        if settings.kl and self._job.previous:  # first, so that its memory is free again
            scoring.add_reference(self._networks.reference())
            gc.collect()
        self._learners = self._networks.learners()
        if (gap := scoring.add_policy(self._learners["policy"])) is not None:
            self._job.log(0, logprob_gap=gap)
        if "critic" in self._learners:
            scoring.add_values(self._learners["critic"])
        self._targets = scoring.targets(settings)

    def _update(self, examples: Sequence[Example]) -> None:
        settings, ranks = self._settings, self._ranks
        segments = [segment for example in examples for segment in self._segments(example)]
        segments.sort(key=lambda segment: len(segment.context.prompt.tokens))  # for less padding
        skipped = [self._reader.skipped.pop(reason, 0) for reason in SKIP_REASONS]
        totals = [sum(s.targets[name].sum() for s in segments) for name in ("weight", "valued")]
        weight, valued, *rows = ranks.sum([*totals, len(examples), *skipped])
        self._totals.update(dict(zip(("trained", *SKIP_REASONS), rows, strict=True)))
        share = _rate_share(settings, self._updates_done, self._update_count)
        self._updates_done += 1
        if not weight:
            return
        policy, metrics = self._learners["policy"], Counter[str]()
        for micro_batch in policy.passes(segments):
            contexts = [segment.context for segment in micro_batch]
            targets = self._joined(micro_batch)
            terms = policy_terms(policy.score(contexts), targets, settings)
            parts = {name: (t * targets["weight"]).sum() / weight for name, t in terms.items()}
            policy.backward(parts["loss"])
            if critic := self._learners.get("critic"):
                errors = critic.score(contexts) - targets["returns"]
                parts["value_loss"] = (0.5 * errors.square() * targets["valued"]).sum() / valued
                critic.backward(parts["value_loss"])
            metrics.update({name: part.item() for name, part in parts.items()})
        means = Counter[str]()
        for part in ranks.gather(metrics):
            means.update(part)
        rate = share * settings.learning_rate
        self._job.log(self._updates_done, **means, grad_norm=policy.step(rate), learning_rate=rate)
        if critic := self._learners.get("critic"):
            critic.step(share * settings.critic_learning_rate)

    def _segments(self, example: Example) -> Iterator[_Segment]:
        sizes = [len(context.positions) for context in example.contexts]
        weight = 1 / sum(sizes) if self._settings.average == "row" else 1.0
        columns = {"weight": np.full(sum(sizes), weight), "valued": np.zeros(sum(sizes))}
        if self._settings.update != "supervised":
            columns |= self._targets[example.row["id"]]
        for context, stop in zip(example.contexts, np.cumsum(sizes), strict=True):
            span = slice(stop - len(context.positions), stop)
            yield _Segment(context, {name: array[span] for name, array in columns.items()})

    def _joined(self, segments: Sequence[_Segment]) -> dict[str, torch.Tensor]:
        joined = defaultdict(lambda: torch.zeros(0, device=self._ranks.device))  # for an idle pass
        for name in segments[0].targets if segments else ():
            array = np.concatenate([s.targets[name] for s in segments], dtype=np.float32)
            joined[name] = torch.from_numpy(array).to(self._ranks.device)
        return joined

    def _save(self) -> None:
        is_first = self._job.rank == 0
        with self._job.saving_state() if is_first else nullcontext(Path()) as folder:
            save_learners(self._learners, folder)
            if is_first:
                save_targets(self._targets, folder / "targets.safetensors")
                progress = {"step": self._updates_done, "loader": self._loader.state_dict()}
                progress |= {"rows": self._totals, "seconds": time.process_time() - self._began}
                (folder / "place.json").write_text(json.dumps(progress))

    def _restore(self, folder: Path) -> None:
        self._learners = self._networks.learners()
        restore_learners(self._learners, folder)
        self._targets = load_targets(folder / "targets.safetensors")
        progress = json.loads((folder / "place.json").read_text())
        self._updates_done, self._totals = progress["step"], Counter(progress["rows"])
        self._began -= progress.get("seconds", 0.0)
        self._loader.load_state_dict(progress["loader"])


def policy_terms(
    scores: Scores, targets: Mapping[str, torch.Tensor], settings: HuggingFace
) -> dict[str, torch.Tensor]:
    if settings.update == "supervised":
        return {"loss": -scores.logprobs, "entropy": scores.entropies}
    log_ratios, advantages = scores.logprobs - targets["old"], targets["advantages"]
    loss, clipped = clipped_policy_loss(log_ratios, advantages, settings.clip, settings.clip_high)
    terms = {"loss": loss, "entropy": scores.entropies, "clipped": clipped.float()}
    if settings.lag:
        weights = importance_weights(targets["drift"])
        terms |= {"loss": weights * loss, "importance_capped": (weights == IMPORTANCE_CAP).float()}
    if settings.entropy:
        terms["loss"] = terms["loss"] - settings.entropy * scores.entropies
    if settings.kl:
        gap = targets["reference"] - scores.logprobs
        terms["kl"] = gap.exp() - gap - 1  # an unbiased estimate that is never negative
        if settings.update == "grpo":  # PPO has it in its rewards
            terms["loss"] = terms["loss"] + settings.kl * terms["kl"]
    return terms


def _rate_share(settings: HuggingFace, done: int, total: int) -> float:
    """The fraction of the learning rate for the update that follows `done` of `total`.

    The schedules of transformers warm up from 0, which would waste a short round's first update.
    """
    warmup = math.ceil(settings.warmup * total)
    if done < warmup:
        return (done + 1) / warmup
    if settings.decay == "cosine":
        return (1 + math.cos(math.pi * (done - warmup) / (total - warmup))) / 2
    return 1.0
