"""A trainer's ranks as the workers of Ray Train."""

import os
import pickle
import signal
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

from worldloom.core.errors import WorldloomError, import_extra
from worldloom.engines.engine import Engine, Workload
from worldloom.engines.ray import Ray
from worldloom.pipeline.cluster.launchers.local import RANK_TIMEOUT, log_prefix
from worldloom.pipeline.stored.console_log import kept_transcript
from worldloom.training import Job, Trainer
from worldloom.training.running import run_jobs


def train_on_ray(trainer: Trainer, jobs: Iterable[Job], engine: Engine, workload: Workload) -> None:
    """Train on the engine's Ray cluster, or else at RAY_ADDRESS, or else on a private Ray."""
    ray = import_extra("ray", "ray")
    train, torch = (import_extra(name, "ray,train") for name in ("ray.train", "ray.train.torch"))
    from worldloom.engines.ray.session import session

    os.environ.setdefault("RAY_CHDIR_TO_TRIAL_DIR", "0")  # a model may be named by a relative path
    engine = engine if isinstance(engine, Ray) else Ray(workers=trainer.ranks)
    address = engine.cluster_address
    with (
        session(engine, address, workload) as runtime_env,
        tempfile.TemporaryDirectory() as scratch,
    ):
        # A private Ray cannot grow, and its engine is idle, so the ranks share what it has.
        cores = trainer.ranks if address else ray.cluster_resources()["CPU"]
        per_rank = {"CPU": min(1, 100 * cores // trainer.ranks / 100)}
        per_rank |= {"GPU": trainer.gpus // trainer.ranks} if trainer.gpus else {}
        placed = trainer.model_copy(update={"gpus": trainer.gpus or 0})
        fit = torch.TorchTrainer(
            _work,
            train_loop_config={"runtime_env": runtime_env, "spec": pickle.dumps((placed, jobs))},
            torch_config=torch.TorchConfig(
                backend="cpu:gloo,cuda:nccl" if trainer.gpus else "gloo",
                timeout_s=int(RANK_TIMEOUT.total_seconds()),
            ),
            scaling_config=train.ScalingConfig(
                num_workers=trainer.ranks, use_gpu=bool(trainer.gpus), resources_per_worker=per_rank
            ),
            # State and checkpoints go to the run, so Ray's own storage stays empty.
            run_config=train.RunConfig(
                storage_path=scratch,
                failure_config=train.FailureConfig(max_failures=trainer.retries),
            ),
        ).fit
        try:
            with _interruptible():
                fit()
        except train.TrainingFailedError as error:
            causes = getattr(error, "worker_failures", {}).values()
            own_errors = (cause for cause in causes if isinstance(cause, WorldloomError))
            raise next(own_errors, WorldloomError(f"Ray Train failed: {error}")) from None


def _work(config: dict[str, Any]) -> None:
    """Runs in each of Ray's workers."""
    _code = config["runtime_env"].unpack()  # a folder that lasts as long as this name
    trainer, jobs = pickle.loads(config["spec"])
    rank, remaining = int(os.environ["RANK"]), iter(jobs)
    if first := next(remaining, None):
        with kept_transcript(first.run, f"{log_prefix(first.round)}rank{rank}-", first.secrets):
            run_jobs(trainer, chain([first], remaining), rank, int(os.environ["WORLD_SIZE"]))


@contextmanager
def _interruptible() -> Iterator[None]:
    """Ray Train installs a permanent Ctrl-C handler, which exits as if training had finished."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit:
        raise KeyboardInterrupt from None
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, handler)
