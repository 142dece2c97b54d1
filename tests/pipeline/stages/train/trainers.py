"""A trainer whose result can be worked out from the run's tables, and recipes around it."""

import json
import os
import signal
import sys
import time
import zlib
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from tests.runs import LAKES, rows
from worldloom.core.errors import InputError
from worldloom.storage.files import Store
from worldloom.storage.log import Log
from worldloom.training import Trainer

SAMPLES, BATCH = 12, 2
WORK = {
    "environments": {"lakes": LAKES},
    "curriculum": {"rounds": 1, "episodes": 20},
    "datasets": [{"kind": "path_to_view", "samples": SAMPLES}],
}
TALLY = {"kind": "tests.pipeline.stages.train.trainers:Tally"}
STAND_IN = [sys.executable, "-S", str(Path(__file__).with_name("stand_in.py"))]


class Tally(Trainer):
    """Its one weight sums a number for each sample that any rank has read.

    While the folder `troubles` holds a file `RANK-STEP`, that rank does there what the file says.
    """

    troubles: str = ""

    def train(self, job):
        loader, step = job.loader(BATCH, round=job.round), 0
        total = weight_in(job.previous.fetch()) if job.previous else 0
        if saved := job.restore_state():
            state = json.loads((saved / "state.json").read_text())
            loader.load_state_dict(state["loader"])
            step, total = state["step"], state["total"]
        print(f"{job.rank} of {job.world_size} begins after step {step}")
        for batch in loader:
            step += 1
            self._have_trouble(job.rank, step)
            total += _over_ranks(sum(number_of(row["id"]) for row in batch), job)
            job.log(step, loss=1 / step)
            if job.rank == 0:
                with job.saving_state() as folder:
                    state = {"loader": loader.state_dict(), "step": step, "total": total}
                    (folder / "state.json").write_text(json.dumps(state))
        save_file({"total": np.array([total])}, job.output / "model.safetensors")

    def _have_trouble(self, rank, step):
        if self.troubles and (order := Path(self.troubles, f"{rank}-{step}")).exists():
            trouble = order.read_text()
            order.unlink()
            print(f"trouble: {trouble}", flush=True)
            if trouble == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            if trouble == "hang":
                time.sleep(600)
            raise {"refuse": InputError, "raise": KeyError}[trouble]("it went wrong")


def _over_ranks(amount, job):
    if job.world_size == 1:
        return amount
    import torch

    torch.distributed.all_reduce(shared := torch.tensor(amount))
    return shared.item()


def number_of(sample):
    return zlib.crc32(sample.encode())


def weight_in(folder):
    return int(load_file(folder / "model.safetensors")["total"][0])


def assert_each_sample_counted_once(run):
    samples = [row["id"] for row in rows(run, "samples") if row["split"] == "train"]
    assert len(samples) >= SAMPLES
    assert weight_in(Log.open(run.url).checkpoint().fetch()) == sum(map(number_of, samples))
    steps = [row["step"] for row in rows(run, "metrics") if row["name"] == "loss"]
    assert len(steps) == len(samples) // BATCH
    assert not [name for name in Store(run.url).names("tasks") if "/state" in name]


def logs(url, prefix="train-"):
    store = Store(url)
    names = (name for name in store.names("logs") if name.startswith(f"logs/{prefix}"))
    return "".join(store.read(name).decode() for name in names)


def actions_by_policy(run):
    """What was played on train scenes, by round and policy."""
    episodes = {e["episode"]: e for e in rows(run, "episodes") if e["split"] == "train"}
    played = {}
    for step in rows(run, "steps"):
        if episode := episodes.get(step["episode"]):
            played.setdefault((episode["round"], episode["policy"]), set()).update(step["actions"])
    return played
