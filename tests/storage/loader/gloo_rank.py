"""One rank of a training job: python -m tests.storage.loader.gloo_rank RUN FOLDER [LAST_STEP]

It logs each global batch with the Loader's state, and after its last step waits to be killed.
"""

import json
import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist

from worldloom.storage.loader import Loader

BATCH, EPOCHS = 12, 2
OPTIONS = {"dataset": {"a": 2, "b": 1}, "follow": True, "rows_per_epoch": 120}


def train(run, folder, last_step=None):
    rank, world_size = int(os.environ.pop("RANK")), int(os.environ.pop("WORLD_SIZE"))
    meeting = f"file://{folder}/meeting-of-{world_size}"
    dist.init_process_group("gloo", meeting, rank=rank, world_size=world_size)
    journal = Path(folder, "journal")
    loader = Loader(run, BATCH, **OPTIONS)
    if journal.exists():
        loader.load_state_dict(json.loads(journal.read_text().splitlines()[-1])["state"])
    for _ in range(loader.epoch, EPOCHS):
        for batch in loader:
            rows, gathered = torch.tensor(len(batch)), [None] * world_size
            dist.all_reduce(rows)
            assert rows == BATCH
            dist.all_gather_object(gathered, [row["id"] for row in batch])
            state = loader.state_dict()
            if rank == 0:
                ids = [id for part in gathered for id in part]
                with journal.open("a") as file:
                    print(json.dumps({"ids": ids, "state": state}), file=file)
            if str(state["step"]) == last_step:
                print("waiting", flush=True)
                signal.pause()
    dist.destroy_process_group()


if __name__ == "__main__":
    train(*sys.argv[1:])
