"""A trainer's ranks on this machine, which may be one node of a Kubernetes job."""

import gc
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from datetime import timedelta
from functools import partial
from pathlib import Path

from worldloom.core.errors import InputError, WorldloomError, import_extra
from worldloom.core.util.machine import available_cores
from worldloom.core.util.processes import Program, ending, reserved_port
from worldloom.core.util.scratch import scratch_folder
from worldloom.pipeline.stored.console_log import kept_transcript
from worldloom.training import Job, Trainer
from worldloom.training.job import check_cuda
from worldloom.training.running import run_jobs

# Ranks wait for each other while one downloads a model or stores its state.
RANK_TIMEOUT = timedelta(hours=1)
_POLL_SECONDS = 0.2

Relay = Callable[[str], None]


def _print(line: str) -> None:
    print(line, end="")  # in one write, as other ranks print too


class Processes(ExitStack):
    """Numbered processes, each of which makes one call. None outlives this, or its driver."""

    def __init__(self, relay: Relay = _print) -> None:
        super().__init__()
        self.scratch = self.enter_context(scratch_folder())
        self._relay, self._programs = relay, dict[int, Program]()

    def start(
        self, number: int, call: Callable[[], None], variables: Mapping[str, str], prefix: str = ""
    ) -> None:
        file = self.scratch / f"{number}.pickle"
        file.write_bytes(pickle.dumps(call))
        program = Program(
            [sys.executable, "-P", "-m", f"{__package__}.rank", str(file)],
            lambda line: self._relay(f"{prefix}{line}\n"),
            variables={**variables, "PYTHONPATH": os.pathsep.join(sys.path)},
        )
        self._programs[number] = self.enter_context(closing(program))

    def is_running(self) -> bool:
        """When one fails the others follow, so this raises for the first to be killed or raise."""
        statuses = {number: program.status() for number, program in self._programs.items()}
        if not any(statuses.values()):
            return None in statuses.values()
        for number, status in statuses.items():
            if status and not (self.scratch / f"{number}.error").exists():
                raise WorldloomError(f"rank {number} of the trainer {ending(status)}")
        first = min(self.scratch.glob("*.error"), key=lambda path: path.stat().st_mtime_ns)
        kind, _, message = first.read_text().partition("\n")
        raise (InputError if kind == "input" else WorldloomError)(message)

    def wait(self) -> None:
        while self.is_running():
            time.sleep(_POLL_SECONDS)


def log_prefix(round: int, node: int = 0) -> str:
    return f"train-{round:04}-" + (f"node{node}-" if node else "")


def train_locally(
    trainer: Trainer, job: Job, node: int = 0, variables: Mapping[str, str] = {}
) -> None:
    with kept_transcript(job.run, log_prefix(job.round, node), job.secrets):
        # GPU memory is reliably freed only when a process exits.
        if trainer.ranks > 1 or variables or (trainer.gpus and not trainer.external):
            with start_ranks(trainer, [job], node, variables) as ranks:
                ranks.wait()
        else:
            run_jobs(trainer, [job])
            _release_gpu_memory()


def start_ranks(
    trainer: Trainer,
    jobs: Iterable[Job],
    node: int,
    variables: Mapping[str, str] = {},
    relay: Relay = _print,
) -> Processes:
    local_ranks = trainer.ranks // trainer.nodes
    shared = _variables(trainer, local_ranks) | dict(variables)
    with ExitStack() as stack:
        ranks = stack.enter_context(Processes(relay))
        for local, number in enumerate(range(node * local_ranks, (node + 1) * local_ranks)):
            call = partial(_run_rank, trainer, jobs, number, ranks.scratch)
            own = {} if trainer.external else {"RANK": str(number), "LOCAL_RANK": str(local)}
            ranks.start(
                number, call, shared | own, f"[rank {number}] " if trainer.ranks > 1 else ""
            )
        stack.pop_all()
    return ranks


def _run_rank(trainer: Trainer, jobs: Iterable[Job], rank: int, scratch: Path) -> None:
    if trainer.ranks == 1:
        run_jobs(trainer, jobs)
        return
    torch = import_extra("torch", "train")
    check_cuda(trainer.gpus)
    gpus = 0 if trainer.gpus == 0 else torch.cuda.device_count()
    if 0 < gpus < int(os.environ["LOCAL_WORLD_SIZE"]):
        raise InputError(
            f"train.workers needs a GPU for each, and there are {gpus}; or set gpus: 0"
        )
    if gpus:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    torch.distributed.init_process_group(
        "cpu:gloo,cuda:nccl" if gpus else "gloo",
        # A file rendezvous opens no port to other machines.
        init_method="env://" if trainer.nodes > 1 else (scratch / "rendezvous").as_uri(),
        rank=rank,
        world_size=trainer.ranks,
        timeout=RANK_TIMEOUT,
    )
    run_jobs(trainer, jobs, rank, trainer.ranks)
    torch.distributed.destroy_process_group()


def _variables(trainer: Trainer, local_ranks: int) -> dict[str, str]:
    """The variables that torchrun would set, which libraries look for."""
    if trainer.external:  # which starts its own ranks
        return {}
    defaults = {"OMP_NUM_THREADS": str(max(1, available_cores() // local_ranks))}
    fixed = {"WORLD_SIZE": str(trainer.ranks), "LOCAL_WORLD_SIZE": str(local_ranks)}
    if trainer.nodes == 1:  # a job of several pods has its rendezvous address in its manifest
        with reserved_port() as free:
            fixed |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
        loopback = "lo0" if sys.platform == "darwin" else "lo"
        defaults |= {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
    return {name: os.environ.get(name, value) for name, value in defaults.items()} | fixed


def _release_gpu_memory() -> None:
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()
