"""Carrying out a job on one rank, wherever that was launched."""

import math
import tempfile
from dataclasses import replace
from pathlib import Path

from worldloom.storage.checkpoints import save_checkpoint
from worldloom.storage.files import Store
from worldloom.storage.log import parse_record, rooted
from worldloom.storage.metrics import write_metrics
from worldloom.storage.records import TaskRecord
from worldloom.training.job import Job
from worldloom.training.trainer import Trainer


def run_job(trainer: Trainer, job: Job) -> None:
    """Train, and on rank 0 commit the result."""
    with tempfile.TemporaryDirectory() as output:
        job = replace(job, gpus=trainer.gpus, precision=trainer.precision)
        job = replace(job, output=Path(output), logged=[])
        trainer.train(job)
        if job.rank == 0:
            _commit(trainer, job)


def result_of(job: Job) -> TaskRecord | None:
    """The job's record, once it has committed."""
    store, path = Store(job.run), _record_path(job)
    data = store.read_if_present(path)
    return rooted(parse_record(TaskRecord, data, store.locate(path)), store.url) if data else None


def _commit(trainer: Trainer, job: Job) -> None:
    learnt = any(job.output.iterdir())
    record = TaskRecord(
        shards=write_metrics(job.run, "train", job.round, job.logged),
        metrics={metric.name: metric.value for metric in job.logged if math.isfinite(metric.value)},
        checkpoint=save_checkpoint(job.run, job.output, job.round, trainer.kind)
        if learnt
        else None,
    )
    Store(job.run).create(_record_path(job), record.model_dump_json(exclude_defaults=True).encode())
    job.discard_states()


def _record_path(job: Job) -> str:
    return f"{job.folder}/train.json"
