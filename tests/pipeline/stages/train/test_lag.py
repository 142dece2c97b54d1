"""Rollouts that overlap training, and trainers that stay up between rounds."""

import json
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.needs import library
from tests.pipeline.stages.train.trainers import logs, weight_in
from tests.runs import LAKES, make_run, rows
from worldloom.agents.scripted import Random
from worldloom.core.errors import InputError, WorldloomError
from worldloom.storage.checkpoints import is_discarded
from worldloom.storage.log import Log
from worldloom.training import Trainer


class Versioned(Random):
    """A random agent that tells which checkpoint it was given."""

    name: str = "untrained"

    @property
    def version(self):
        return self.name

    def trained(self, checkpoint):
        return self.model_copy(update={"name": f"after {checkpoint.round}"})


class Momentum(Trainer):
    """Its weight follows from all earlier rounds, through a velocity that is its optimiser."""

    awaits_next_round: bool = False

    def train(self, job):
        if "velocity" not in job.memory:
            state = job.previous.fetch() / "trainer/velocity.safetensors" if job.previous else None
            job.memory["velocity"] = int(load_file(state)["v"][0]) if state else 0
            job.memory["weight"] = weight_in(job.previous.fetch()) if job.previous else 0
        if (order := Path(job.home, f"die-{job.round}")).exists():
            order.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        while self.awaits_next_round and job.round == 1 and len(explored(job.run)) < 2:
            time.sleep(0.05)
        seen = [row["round"] for [row] in job.loader(1, table="episodes", columns=["round"])]
        job.memory["velocity"] = 2 * job.memory["velocity"] + sum(seen)
        job.memory["weight"] += job.memory["velocity"]
        job.log(0, loss=1 / job.round, process=os.getpid(), newest=max(seen))
        save_file({"total": np.array([job.memory["weight"]])}, job.output / "model.safetensors")
        if job.saves_state:
            (job.output / "trainer").mkdir()
            velocity = {"v": np.array([job.memory["velocity"]])}
            save_file(velocity, job.output / "trainer/velocity.safetensors")


def explored(url):
    return [m for m in Log.open(url).manifests if m.stage == "explore"]


def lagged(folder, name="run", rounds=4, until=None, curriculum=(), **train):
    return make_run(
        folder,
        name,
        until,
        environments={"lakes": LAKES | {"scenes": {"procedural": 2}}},
        splits={"train": 1},
        agent=f"{__name__}:Versioned",
        curriculum={"rounds": rounds, "episodes": 4, "horizon": 3, **dict(curriculum)},
        train={"kind": f"{__name__}:Momentum", **train},
    )


def policies(run):
    return [
        policy for _, policy in sorted({(e["round"], e["policy"]) for e in rows(run, "episodes")})
    ]


def logged(run, name):
    return [row["value"] for row in rows(run, "metrics") if row["name"] == name]


def history(run):
    return [
        (m.stage, m.round, m.checkpoint and m.checkpoint.version) for m in run.log.manifests[1:]
    ]


@pytest.mark.parametrize("lag", [1, 2])
def test_the_lag_fixes_the_checkpoint_and_one_process_trains_beside_the_rollouts(tmp_path, lag):
    run = lagged(tmp_path, lag=lag, awaits_next_round=True)
    assert policies(run) == ["untrained"] * (1 + lag) + [f"after {r}" for r in range(1, 4 - lag)]
    assert logged(run, "newest") == [1, 2, 3, 4]  # a training never sees a later round
    [process] = set(logged(run, "process"))
    assert process != os.getpid() and run.status()["complete"]
    with pytest.raises(ProcessLookupError):
        os.kill(int(process), 0)


@pytest.mark.slow
def test_a_killed_trainer_recovers_its_optimiser_and_the_run_ends_the_same(tmp_path):
    keys = {"rounds": 6, "lag": 1, "state_every": 3, "keep_checkpoints": 2}
    whole = lagged(tmp_path, "whole", **keys)
    checkpoints = [m.checkpoint for m in whole.log.manifests if m.checkpoint]
    assert [c.round for c in checkpoints if len(c.files) == 2] == [3, 6]
    assert [c.round for c in checkpoints if not is_discarded(c.url)] == [3, 5, 6]
    (tmp_path / "die-6").touch()
    with pytest.raises(WorldloomError, match="rank 0 of the trainer was killed"):
        lagged(tmp_path, **keys)
    resumed = lagged(tmp_path, **keys)
    assert (history(resumed), resumed.digest) == (history(whole), whole.digest)
    replayed = [f"Training round {r} again" in logs(resumed.url) for r in (3, 4, 5)]
    assert replayed == [False, True, True]


@pytest.mark.slow
def test_a_stopped_or_extended_run_makes_the_decisions_of_an_unbroken_one(tmp_path):
    whole = lagged(tmp_path, "whole", lag=1)
    lagged(tmp_path, rounds=2, lag=1)
    lagged(tmp_path, until="explore", lag=1)
    extended = lagged(tmp_path, lag=1)
    assert (policies(extended), extended.digest) == (policies(whole), whole.digest)
    assert extended.log.checkpoint().version == whole.log.checkpoint().version


def test_a_resident_trainer_gives_the_checkpoints_of_one_that_restarts(tmp_path):
    runs = [lagged(tmp_path, str(is_so), rounds=3, resident=is_so) for is_so in (False, True)]
    assert history(runs[0]) == history(runs[1])
    assert policies(runs[1]) == ["untrained", "after 1", "after 2"]
    assert [m.checkpoint.lacks_state for m in runs[1].log.manifests if m.checkpoint] == [1, 1, 0]


def test_a_stop_sees_training_a_lag_late_and_the_last_rounds_still_train(tmp_path):
    stop = {"stop": {"metric": "loss", "below": 0.6}}
    run = lagged(tmp_path, rounds=9, lag=1, curriculum=stop)
    assert [step[:2] for step in history(run)[-4:]] == [
        *(("distill", 3), ("train", 2), ("train", 3), ("stop", 3))
    ]
    assert history(lagged(tmp_path, rounds=9, lag=1, curriculum=stop)) == history(run)


def test_a_lag_needs_a_resident_trainer(tmp_path):
    with pytest.raises(InputError, match=r"train\.resident: a trainer with a `lag`"):
        lagged(tmp_path, lag=1, resident=False)


@pytest.mark.slow
def test_a_resident_trainer_runs_on_ray(tmp_path):
    library("ray")
    run = lagged(tmp_path, lag=1, launcher="ray")
    assert history(run) == history(lagged(tmp_path, "local", lag=1))
    assert len(set(logged(run, "process"))) == 1
    assert json.loads(Path(run.url, "run.json").read_text())["digest"] == run.digest
