"""What a round trains on, in which order and for how long."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from worldloom.storage.loader import Loader
from worldloom.storage.log import Log
from worldloom.storage.selection import Selection
from worldloom.supervision import Dataset, GraphDataset
from worldloom.training.job import Job
from worldloom.training.small.trainer import PolicyGradient, SmallTrainer, Update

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


def plan_lessons(
    trainer: SmallTrainer, job: Job, log: Log, environments: Sequence[str]
) -> Iterator[Phase]:
    """Policy gradients come first, while the weights are still those that played."""
    teachers = trainer.teachers(job.datasets)
    updates = {"trajectories": trainer.policy_gradient, "samples": trainer.supervised}
    for table, update in updates.items():
        datasets = [dataset for dataset in teachers if dataset.table == table]
        names, rounds = [dataset.name for dataset in datasets], _rounds(datasets, job)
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


def _rounds(datasets: Sequence[Dataset], job: Job) -> range:
    """A graph's samples add up over the rounds. Episodes are drawn anew in each."""
    adds_up = any(isinstance(dataset, GraphDataset) for dataset in datasets)
    trained = job.previous.round if job.previous and not adds_up else 0
    return range(trained + 1, job.round + 1)
