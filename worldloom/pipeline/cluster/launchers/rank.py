"""The process of one rank that the local launcher starts."""

import os
import pickle
import signal
import sys
import traceback
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path

from worldloom.core.errors import InputError, WorldloomError, import_extra
from worldloom.training import Job, Trainer
from worldloom.training.job import check_cuda
from worldloom.training.running import run_jobs

# Ranks wait for each other while one downloads a model or stores its state.
RANK_TIMEOUT = timedelta(hours=1)


def work(trainer: Trainer, jobs: Iterable[Job], rank: int, scratch: Path) -> None:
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


def main(spec_file: Path) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # to remove temporary folders
    try:
        pickle.loads(spec_file.read_bytes())()
        return
    except KeyboardInterrupt:
        status = 128 + signal.SIGTERM
    except Exception as error:
        message, status = str(error), 1
        if not isinstance(error, WorldloomError):
            traceback.print_exc()
            message = f"rank {spec_file.stem} of the trainer raised {type(error).__name__}: {error}"
        kind = "input" if isinstance(error, InputError) else "failure"
        spec_file.with_suffix(".part").write_text(f"{kind}\n{message}")
        spec_file.with_suffix(".part").rename(spec_file.with_suffix(".error"))
    os._exit(status)  # an orderly exit would wait for the other ranks


if __name__ == "__main__":
    main(Path(sys.argv[1]))
