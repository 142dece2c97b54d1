"""One round of training, on one of its ranks."""

import gc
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
from worldloom.training.huggingface.examples import (
    SKIP_REASONS,
    Example,
    Reader,
    TokenSequence,
    selection,
)
from worldloom.training.huggingface.learner import Learner
from worldloom.training.huggingface.networks import Scores
from worldloom.training.huggingface.scoring_pass import (
    Columns,
    ScoringPass,
    add_advantages,
    load_targets,
    save_targets,
)
from worldloom.training.huggingface.settings import HuggingFace
from worldloom.training.huggingface.weights import Networks, restore_learners, save_learners
from worldloom.training.job import Job
from worldloom.training.optimisation import Ranks


class _Segment(NamedTuple):
    context: TokenSequence
    targets: Columns  # for its own places, with their `weight` in the loss


def train_round(settings: HuggingFace, job: Job) -> None:
    if filters := selection(settings, job):
        try:
            _Round(settings, job, filters).run()
        except torch.OutOfMemoryError as error:
            raise WorldloomError(
                "the GPU has no memory left; lower `micro_batch_size`, or set "
                f"`gradient_checkpointing` or `fsdp`, and run the same command again ({error})"
            ) from error


class _Round:
    def __init__(self, settings: HuggingFace, job: Job, filters: dict[str, Any]) -> None:
        self._settings, self._job, self._filters = settings, job, filters
        self._ranks = Ranks(job.rank, job.world_size, job.device)
        self._networks = Networks(settings, job, self._ranks)
        self._reader = Reader(settings, self._networks.encoder)
        self._loader = self._new_loader()
        self._update_count = min(
            len(self._loader) * settings.epochs, settings.max_steps or math.inf
        )
        self._updates_done = 0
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
        self._refuse_if_all_skipped()
        self._job.log(
            self._updates_done, **{f"rows_{name}": n for name, n in self._totals.items() if n}
        )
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
            return (batch for _, batch in zip(range(int(self._update_count)), every, strict=False))

        scoring = ScoringPass(batches, self._ranks)
        if settings.kl and self._job.previous:  # first, so that its memory is free again
            scoring.add_reference(self._networks.reference())
            gc.collect()
        self._learners = self._networks.learners()
        if (gap := scoring.add_policy(self._learners["policy"])) is not None:
            self._job.log(0, logprob_gap=gap)
        if "critic" in self._learners:
            scoring.add_values(self._learners["critic"])
        if scoring.episodes:
            add_advantages(scoring.episodes, scoring.outcomes, settings)
        self._targets = scoring.episodes

    def _update(self, examples: Sequence[Example]) -> None:
        settings, ranks = self._settings, self._ranks
        segments = [segment for example in examples for segment in self._segments(example)]
        segments.sort(
            key=lambda segment: len(segment.context.prompt.tokens)
        )  # so there is less padding
        skipped = [self._reader.skipped.pop(reason, 0) for reason in SKIP_REASONS]
        totals = [sum(p.targets[name].sum() for p in segments) for name in ("weight", "valued")]
        weight, valued, *rows = ranks.sum([*totals, len(examples), *skipped])
        self._totals.update(dict(zip(("trained", *SKIP_REASONS), rows, strict=True)))
        share = self._rate_share()
        self._updates_done += 1
        if not weight:
            return
        policy, metrics = self._learners["policy"], Counter[str]()
        for micro_batch in policy.passes(segments):
            contexts, targets = (
                [segment.context for segment in micro_batch],
                self._joined(micro_batch),
            )
            terms = policy_terms(policy.score(contexts), targets, settings)
            parts = {name: (t * targets["weight"]).sum() / weight for name, t in terms.items()}
            policy.backward(parts["loss"])
            if critic := self._learners.get("critic"):
                parts["value_loss"] = value_losses(critic.score(contexts), targets).sum() / valued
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
            array = np.concatenate(
                [segment.targets[name] for segment in segments], dtype=np.float32
            )
            joined[name] = torch.from_numpy(array).to(self._ranks.device)
        return joined

    def _rate_share(self) -> float:
        """The part of the learning rate that the next step gets."""
        rising = math.ceil(self._settings.warmup * self._update_count)
        if self._updates_done < rising:
            return (self._updates_done + 1) / rising
        if self._settings.decay == "cosine":
            return (
                1
                + math.cos(math.pi * (self._updates_done - rising) / (self._update_count - rising))
            ) / 2
        return 1.0

    def _refuse_if_all_skipped(self) -> None:
        if not self._totals["trained"]:
            reason = max(SKIP_REASONS, key=self._totals.__getitem__)
            raise InputError(f"no row of this round can be trained on: {SKIP_REASONS[reason]}")

    def _save(self) -> None:
        is_first = self._job.rank == 0
        with self._job.saving_state() if is_first else nullcontext(Path()) as folder:
            save_learners(self._learners, folder)
            if is_first:
                save_targets(self._targets, folder / "targets.safetensors")
                progress = {"step": self._updates_done, "loader": self._loader.state_dict()}
                (folder / "place.json").write_text(json.dumps(progress | {"rows": self._totals}))

    def _restore(self, folder: Path) -> None:
        self._learners = self._networks.learners()
        restore_learners(self._learners, folder)
        self._targets = load_targets(folder / "targets.safetensors")
        progress = json.loads((folder / "place.json").read_text())
        self._updates_done, self._totals = progress["step"], Counter(progress["rows"])
        self._loader.load_state_dict(progress["loader"])


def policy_terms(
    scores: Scores, targets: Mapping[str, torch.Tensor], settings: HuggingFace
) -> dict[str, torch.Tensor]:
    if settings.update == "supervised":
        return {"loss": -scores.logprobs, "entropy": scores.entropies}
    ratio, advantages = (scores.logprobs - targets["old"]).exp(), targets["advantages"]
    held = ratio.clamp(1 - settings.clip, 1 + (settings.clip_high or settings.clip))
    terms = {
        "loss": -torch.minimum(ratio * advantages, held * advantages),
        "entropy": scores.entropies,
        "clipped": (held * advantages < ratio * advantages).float(),
    }
    if settings.entropy:
        terms["loss"] = terms["loss"] - settings.entropy * scores.entropies
    if settings.kl:
        gap = targets["reference"] - scores.logprobs
        terms["kl"] = gap.exp() - gap - 1  # an unbiased estimate that is never negative
        if settings.update == "grpo":  # PPO has it in its rewards
            terms["loss"] = terms["loss"] + settings.kl * terms["kl"]
    return terms


def value_losses(values: torch.Tensor, targets: Mapping[str, torch.Tensor]) -> torch.Tensor:
    return 0.5 * (values - targets["returns"]).square() * targets["valued"]
