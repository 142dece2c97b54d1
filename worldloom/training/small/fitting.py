"""One round's updates, on every rank, resumable after any of its reports."""

import itertools
import json
import math
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from worldloom.core.errors import WorldloomError
from worldloom.core.seeds import seeded
from worldloom.core.settings import Json
from worldloom.core.util.machine import keep_freed_memory
from worldloom.storage.loader import Loader
from worldloom.storage.log import Log
from worldloom.storage.selection import Selection
from worldloom.training.job import Job
from worldloom.training.optimisation import Ranks, load_optimiser_state, optimiser_state
from worldloom.training.small.examples import sample_examples, stacks
from worldloom.training.small.losses import compute_metrics
from worldloom.training.small.networks import Network, load_networks, save_networks
from worldloom.training.small.trainer import METRICS, PolicyGradient, SmallTrainer, Update
from worldloom.training.small.trajectories import RunIndex, Trajectories
from worldloom.training.trainer import rounds_to_read

_REPORTS = 20  # of a phase's metrics, each averaged over the steps since the last
_QUIET_SECONDS = 10  # between lines of progress
_MOMENTS, _PROGRESS = "optimiser.safetensors", "position.json"
_WARM_UP = 30  # steps


class Phase(NamedTuple):
    update: Update
    loader: Loader
    steps: int

    def learning_rate(self, step: int) -> float:
        """Policy gradients take a few steps at one rate. Others warm up, and end at rest."""
        if isinstance(self.update, PolicyGradient):
            return self.update.learning_rate
        rise = (step + 1) / min(_WARM_UP, self.steps / 4)
        return self.update.learning_rate * min(rise, 1.0, 2 * (1 - step / self.steps))


def plan_phases(
    trainer: SmallTrainer, job: Job, log: Log, environments: Sequence[str]
) -> Iterator[Phase]:
    """Policy gradients come first, while the weights are still those that played."""
    training_datasets = trainer.training_datasets(job.datasets)
    updates = {"trajectories": trainer.policy_gradient, "samples": trainer.supervised}
    for table, update in updates.items():
        datasets = [dataset for dataset in training_datasets if dataset.table == table]
        # Samples add up over the rounds, unless each round draws its own from all episodes.
        adds_up = any(getattr(dataset, "rounds_read", "new") == "new" for dataset in datasets)
        names, rounds = [d.name for d in datasets], rounds_to_read("all" if adds_up else "new", job)
        shards = Selection(table, dataset=names, environment=environments, round=rounds).shards(log)
        if shards:  # there are none if no episode succeeded, or if the filter kept no group
            loader = job.loader(
                update.batch_size,
                table=table,
                dataset={shard.dataset for shard in shards},
                environment={shard.environment for shard in shards},
                round=rounds,
                drop_last=False,
            )
            yield Phase(update, loader, min(update.steps, update.epochs * len(loader)))


@dataclass
class _Progress:
    lesson: int = 0  # the phase's number, under its stored key
    step: int = 0  # in that lesson
    loader: Json | None = None
    examples: int = 0
    seconds: float = 0.0


def fit(trainer: SmallTrainer, job: Job) -> None:
    log = Log.open(job.run, job.snapshot)
    index = RunIndex(log, job.environments)
    phases = list(plan_phases(trainer, job, log, list(index.layouts)))
    keep_freed_memory()
    threads = torch.get_num_threads()
    torch.set_num_threads(trainer.threads)
    try:
        if phases:
            _Fitting(trainer, job, index).run(phases)
    finally:
        torch.set_num_threads(threads)


class _Fitting:
    def __init__(self, trainer: SmallTrainer, job: Job, index: RunIndex) -> None:
        self._trainer, self._job, self._ranks = trainer, job, Ranks(job)
        self._trajectories = Trajectories(index, job.datasets)
        self._saved = job.restore_state()
        previous, layouts = job.previous.fetch() if job.previous else None, index.layouts.values()
        self._networks = load_networks(self._saved or previous, layouts, job.seed).to(job.device)
        start = load_networks(previous, layouts, job.seed).to(job.device).items() if job.lag else ()
        self._start = {name: network for name, network in start if isinstance(network, Network)}
        self._weights = {str(n): weight for n, weight in enumerate(self._networks.parameters())}
        stored = json.loads((self._saved / _PROGRESS).read_text()) if self._saved else {}
        self._progress = _Progress(**stored)
        self._saved_at = self._printed_at = time.monotonic()

    def run(self, phases: Sequence[Phase]) -> None:
        progress, job = self._progress, self._job
        while progress.lesson < len(phases):
            steps_before = sum(phase.steps for phase in phases[: progress.lesson])
            self._learn(phases[progress.lesson], steps_before)
            progress.lesson, progress.step = progress.lesson + 1, 0
        steps = sum(phase.steps for phase in phases)
        job.log(steps, examples=progress.examples, update_seconds=progress.seconds)
        if job.rank == 0 and progress.examples:
            save_networks(self._networks, job.output)

    def _learn(self, phase: Phase, steps_before: int) -> None:
        progress, weights = self._progress, self._weights.values()
        optimiser = torch.optim.AdamW(weights, betas=(0.9, 0.98), weight_decay=0.05, fused=True)
        if progress.step and self._saved and progress.loader:
            load_optimiser_state(optimiser, self._weights, self._saved / _MOMENTS)
            phase.loader.load_state_dict(progress.loader)
        totals, every = torch.zeros(len(METRICS) + 1), math.ceil(phase.steps / _REPORTS)
        began = time.process_time()
        batches = itertools.chain.from_iterable(itertools.repeat(phase.loader))  # epoch on epoch
        for rows in itertools.islice(batches, phase.steps - progress.step):
            optimiser.param_groups[0]["lr"] = phase.learning_rate(progress.step)
            totals += self._update(phase, rows, optimiser)
            progress.step += 1
            if progress.step % every == 0 or progress.step == phase.steps:
                progress.seconds += time.process_time() - began
                self._report(phase, steps_before, totals)
                self._save_if_due(phase, optimiser)
                totals, began = torch.zeros_like(totals), time.process_time()

    def _update(self, phase: Phase, rows: list[Json], optimiser: torch.optim.Optimizer) -> Tensor:
        """Returns the sums of METRICS over all ranks, and then the number of examples."""
        job, weights = self._job, list(self._weights.values())
        # An action was sampled for what was seen, and says nothing about its mirror image.
        may_mirror = not isinstance(phase.update, PolicyGradient)
        examples = []
        for row in (row for row in rows if not row["padding"]):
            rng = seeded(job.seed, self._progress.step, row["id"])
            examples += sample_examples(self._trajectories(row), rng, may_mirror)
        optimiser.zero_grad()
        sums = torch.zeros(len(METRICS) + 1)
        for stack in stacks(examples):
            network = self._networks[stack.examples[0].trajectory.layout.name]
            assert isinstance(network, Network)
            start = self._start.get(network.layout.name)
            metrics = compute_metrics(network, stack, phase.update, self._trainer.auxiliary, start)
            metrics["loss"].backward()
            values = [metrics[name].item() if name in metrics else 0.0 for name in METRICS]
            sums += torch.tensor([*values, len(stack.examples)])
        if job.world_size > 1:
            _add_up(self._ranks, weights, sums)
        if not sums.isfinite().all():
            raise WorldloomError("the small policy's loss is not finite; lower its learning_rate")
        if count := int(sums[-1]):
            for weight in weights:
                if weight.grad is not None:
                    weight.grad /= count
            nn.utils.clip_grad_norm_(weights, 1.0)
            optimiser.step()
        return sums

    def _report(self, phase: Phase, steps_before: int, totals: Tensor) -> None:
        job, progress, (*sums, count) = self._job, self._progress, totals.tolist()
        progress.examples += round(count)
        means = {name: total / count for name, total in zip(METRICS, sums, strict=True) if total}
        job.log(steps_before + progress.step, **means)
        is_due = time.monotonic() - self._printed_at > _QUIET_SECONDS
        if is_due and "loss" in means and not job.rank:
            done = f"{progress.step:,}/{phase.steps:,} steps, loss {means['loss']:.3f}"
            print(f"round {job.round} train: {done}", file=sys.stderr, flush=True)
            self._printed_at = time.monotonic()

    def _save_if_due(self, phase: Phase, optimiser: torch.optim.Optimizer) -> None:
        if self._job.rank or time.monotonic() - self._saved_at < self._trainer.save_seconds:
            return
        self._progress.loader = phase.loader.state_dict()
        state = optimiser_state(optimiser, self._weights)
        with self._job.saving_state() as folder:
            save_networks(self._networks, folder)
            save_file({key: t.cpu().contiguous() for key, t in state.items()}, folder / _MOMENTS)
            (folder / _PROGRESS).write_text(json.dumps(asdict(self._progress)))
        self._saved_at = time.monotonic()


def _add_up(ranks: Ranks, parameters: Sequence[nn.Parameter], sums: Tensor) -> None:
    """Sum gradients and metrics over the ranks. What no rank used keeps having no gradient."""
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    used = torch.tensor([float(p.grad is not None) for p in parameters])
    parts = [*gradients, used, sums]
    flat = torch.cat([part.flatten().to(parameters[0]) for part in parts])
    ranks.all_reduce([flat])
    for part, total in zip(parts, flat.split([part.numel() for part in parts]), strict=True):
        part.copy_(total.view(part.shape))
    for parameter, gradient, users in zip(parameters, gradients, used, strict=True):
        parameter.grad = gradient if users else None
