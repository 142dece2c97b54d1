"""Carrying out a job on one rank, wherever that was launched."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any

from worldloom.core.errors import WorldloomError
from worldloom.core.util.scratch import scratch_folder
from worldloom.storage.checkpoints import confirm_checkpoint, save_checkpoint
from worldloom.storage.files import Store
from worldloom.storage.log import parse_record, rooted
from worldloom.storage.metrics import write_metrics
from worldloom.storage.presence import heartbeat
from worldloom.storage.records import WorkRecord
from worldloom.storage.tensorboard import round_folder, write_events
from worldloom.storage.weights import InvalidWeightsError, check_weights
from worldloom.training.job import Job
from worldloom.training.trainer import Trainer

_SECONDS_BETWEEN_EVENT_FILES = 60


def run_jobs(trainer: Trainer, jobs: Iterable[Job], rank: int = 0, world_size: int = 1) -> None:
    """Train round after round, and on rank 0 commit each result."""
    own: dict[str, Any] = {"rank": rank, "world_size": world_size, "memory": {}}
    own |= {"gpus": trainer.gpus, "precision": trainer.precision}
    for job in jobs:
        for earlier in () if own["memory"] or job.has_saved_state else job.replays:
            print(f"Training round {earlier.round} again, to recover the optimiser", flush=True)
            with scratch_folder() as output:
                again = replace(earlier, **own, output=output, saves_state=False, is_replay=True)
                trainer.train(again)
        with scratch_folder() as output:
            job = replace(job, **own, output=output, logged=[])
            with _shown_in_tensorboard(job) if rank == 0 else nullcontext():
                trainer.train(job)
            if rank == 0:
                _commit(trainer, job)


def result_of(job: Job) -> WorkRecord | None:
    """The job's record, once it has committed."""
    store, path = Store(job.run), _record_path(job)
    data = store.read_if_present(path)
    return rooted(parse_record(WorkRecord, data, store.locate(path)), store.url) if data else None


@contextmanager
def _shown_in_tensorboard(job: Job) -> Iterator[None]:
    written, due = 0, 0.0

    def write() -> None:
        nonlocal written, due
        new = job.logged[written:]
        write_events(Store(job.run), round_folder(job.round), new)
        written, due = written + len(new), time.monotonic() + _SECONDS_BETWEEN_EVENT_FILES

    try:
        with heartbeat(lambda: write() if time.monotonic() >= due else None):
            yield
    finally:
        with suppress(WorldloomError):  # the commit reports storage that does not work
            write()


def _commit(trainer: Trainer, job: Job) -> None:
    checkpoint = None
    if names := sorted(path.name for path in job.output.iterdir() if path.name[0] != "."):
        try:
            check_weights(job.output)
        except InvalidWeightsError as error:
            raise WorldloomError(
                f"the trainer '{trainer.kind}' left no valid weights: {error}; "
                f"it left {', '.join(names[:12])}"
            ) from error
        checkpoint = save_checkpoint(job.run, job.output, job.round, trainer.kind)
        lacks_state = bool(job.memory) and not job.saves_state
        checkpoint = checkpoint.model_copy(update={"lacks_state": lacks_state})
    record = WorkRecord(
        shards=write_metrics(job.run, "train", job.round, job.logged),
        metrics={metric.name: metric.value for metric in job.logged if math.isfinite(metric.value)},
        checkpoint=checkpoint,
    )
    Store(job.run).create(_record_path(job), record.model_dump_json(exclude_defaults=True).encode())
    if checkpoint and (stored := result_of(job)) and stored.checkpoint == checkpoint:
        confirm_checkpoint(checkpoint)
    job.discard_states()


def _record_path(job: Job) -> str:
    return f"{job.folder}/train.json"
