"""A trainer's ranks on this machine, which may be one node of a Kubernetes job."""

import gc
import os
import pickle
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from worldloom.core.errors import InputError, WorldloomError
from worldloom.core.util.machine import available_cores
from worldloom.core.util.processes import Program, ending, reserved_port
from worldloom.core.util.scratch import scratch_folder
from worldloom.pipeline.stored.console_log import kept_transcript
from worldloom.training import Job, Trainer
from worldloom.training.running import run_job

_POLL_SECONDS = 0.2
_RANK_MODULE = "worldloom.pipeline.cluster.launchers.rank"


def log_prefix(job: Job) -> str:
    return f"train-{job.round:04}-"


def train_locally(trainer: Trainer, job: Job, node: int = 0) -> None:
    with kept_transcript(job.run, log_prefix(job) + (f"node{node}-" if node else ""), job.secrets):
        # GPU memory is reliably freed only when a process exits.
        if trainer.ranks > 1 or (trainer.gpus and not trainer.external):
            _run_ranks(trainer, job, node)
        else:
            run_job(trainer, job)
            _release_gpu_memory()


def _run_ranks(trainer: Trainer, job: Job, node: int) -> None:
    local_ranks = trainer.ranks // trainer.nodes
    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_folder())
        shared = _variables(trainer, local_ranks)
        ranks = {}
        for local, rank in enumerate(range(node * local_ranks, (node + 1) * local_ranks)):
            spec_file = scratch / f"{rank}.pickle"
            rank_job = replace(job, rank=rank, world_size=trainer.ranks)
            spec_file.write_bytes(pickle.dumps((trainer, rank_job)))
            program = Program(
                [sys.executable, "-P", "-m", _RANK_MODULE, str(spec_file)],
                partial(_relay, f"[rank {rank}] " if trainer.ranks > 1 else ""),
                variables=shared | {"RANK": str(rank), "LOCAL_RANK": str(local)},
            )
            ranks[rank] = stack.enter_context(closing(program))
        while not any((statuses := {r: p.status() for r, p in ranks.items()}).values()):
            if None not in statuses.values():
                return
            time.sleep(_POLL_SECONDS)
        raise _cause(statuses, scratch)


def _variables(trainer: Trainer, local_ranks: int) -> dict[str, str]:
    """The variables that torchrun would set, which libraries look for."""
    defaults = {"OMP_NUM_THREADS": str(max(1, available_cores() // local_ranks))}
    fixed = {
        "WORLD_SIZE": str(trainer.ranks),
        "LOCAL_WORLD_SIZE": str(local_ranks),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    if trainer.nodes == 1:  # a job of several pods has its rendezvous address in its manifest
        with reserved_port() as free:
            fixed |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
        loopback = "lo0" if sys.platform == "darwin" else "lo"
        defaults |= {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
    return {name: os.environ.get(name, value) for name, value in defaults.items()} | fixed


def _cause(statuses: dict[int, int | None], scratch: Path) -> WorldloomError:
    """When one rank fails the others follow, so the cause is the first to be killed or raise."""
    for rank, status in statuses.items():
        if status and not (scratch / f"{rank}.error").exists():
            return WorldloomError(f"rank {rank} of the trainer {ending(status)}")
    first = min(scratch.glob("*.error"), key=lambda path: path.stat().st_mtime_ns)
    kind, _, message = first.read_text().partition("\n")
    return (InputError if kind == "input" else WorldloomError)(message)


def _relay(prefix: str, line: str) -> None:
    print(f"{prefix}{line}\n", end="")  # in one write, as other ranks print too


def _release_gpu_memory() -> None:
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()
