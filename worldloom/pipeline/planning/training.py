"""The job of each round's training, and following a run's log for the next one."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from worldloom.core.seeds import derive_seed
from worldloom.pipeline.exports.formats import export
from worldloom.pipeline.planning.plan import Plan
from worldloom.pipeline.planning.schedule import StageRun
from worldloom.pipeline.recipe.loading import LoadedRecipe
from worldloom.pipeline.recipe.stages import TRAIN
from worldloom.pipeline.stored.run import Run
from worldloom.storage.log import Log
from worldloom.storage.records import Checkpoint
from worldloom.training import Job
from worldloom.training.running import result_of

_POLL_SECONDS = 0.1
_REMOTE_POLL_SECONDS = 1.0


def job_of(plan: Plan, round: int) -> Job:
    """For a round whose earlier trainings are all committed."""
    return _job(plan, round, [m.checkpoint for m in plan.log.manifests if m.checkpoint])


@dataclass(frozen=True)
class FollowedJobs:
    """A resident trainer's jobs. Each comes once its data is committed and the last has a result.

    It can be sent to any process, and all ranks get the same jobs with no word from the driver.
    """

    loaded: LoadedRecipe

    def __iter__(self) -> Iterator[Job]:
        plan, given = Plan(self.loaded), 0
        trainer = plan.recipe.train
        assert trainer is not None
        while rounds := plan.schedule.untrained_rounds():
            if (job := _next_job(plan, rounds)) and job.round > given:
                is_due = job.round // trainer.every % trainer.state_every == 0
                yield replace(job, saves_state=is_due or job.round == rounds[-1])
                given = job.round
            else:
                time.sleep(_REMOTE_POLL_SECONDS if "://" in plan.log.url else _POLL_SECONDS)
                plan.log.load()


def _next_job(plan: Plan, rounds: list[int]) -> Job | None:
    """With a lag, trainings may have a result that the driver is still to commit."""
    checkpoints = [m.checkpoint for m in plan.log.manifests if m.checkpoint]
    for round in itertools.takewhile(plan.schedule.has_data, rounds):
        if (result := result_of(job := _job(plan, round, checkpoints))) is None:
            return job
        checkpoints += filter(None, [result.checkpoint])
    return None


def _job(plan: Plan, round: int, checkpoints: list[Checkpoint], replays: bool = True) -> Job:
    schedule, trainer = plan.schedule, plan.recipe.train
    earlier = [checkpoint for checkpoint in checkpoints if checkpoint.round < round]
    lacking = [*itertools.takewhile(lambda c: c.lacks_state and replays, reversed(earlier))]
    active = [name for name in plan.explored if schedule.weights(round)[name]]
    environment = next(iter(active or plan.environments))
    return Job(
        run=plan.log.url,
        snapshot=schedule.data_snapshot(round),
        round=round,
        seed=derive_seed(plan.recipe.seed, "train", round),
        environments=plan.environments,
        agent=plan.agents.untrained(schedule.curriculum_stage(round), environment),
        datasets=plan.recipe.all_datasets,
        previous=earlier[-1] if earlier else None,
        lag=trainer.lag if trainer else 0,
        replays=[_job(plan, c.round, earlier, replays=False) for c in reversed(lacking)],
        folder=schedule.work_folder(StageRun(TRAIN.name, round)),
        home=plan.loaded.folder,
        secrets=plan.loaded.secrets,
        exporter=_export,
    )


def _export(run: str, snapshot: int, *arguments: Any, **filters: Any) -> None:
    export(Run(Log.open(run, snapshot)), *arguments, audit=False, **filters)
