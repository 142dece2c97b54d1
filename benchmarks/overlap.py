"""Rounds an hour with `train.lag` 0 and 1, and a lagged run of SmolLM2 that is killed twice.

    python -m benchmarks.overlap [simulated | smollm]

The simulated server and trainer sleep, and a round takes each of them equally long. Both stay up
with either lag, so the ratio is that of the overlap alone.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

import worldloom
from tests.isolation import isolate
from tests.needs import tool
from tests.pipeline.stages.train.trainers import STAND_IN
from tests.runs import LAKES, command, environment, make_run, rows, write_recipe
from tests.training.huggingface.rounds import recipe
from tests.weights import pack
from worldloom.storage.log import Log
from worldloom.training import Job, Trainer

SECONDS, ROUNDS, SKIPPED = 8, 10, 3  # the first rounds start processes and servers


class Sleeping(Trainer):
    def train(self, job: Job) -> None:
        began = time.time()
        time.sleep(SECONDS)
        (job.output / "adapter_model.safetensors").write_bytes(pack("Left" + " " * job.round))
        (job.output / "adapter_config.json").write_text('{"r": 8}')
        job.log(0, began=began % 1e5, ended=time.time() % 1e5)


def simulate(folder: Path, lag: int) -> tuple[float, float]:
    """Rounds an hour, and the share of the time in which the trainer works."""
    serve = {"gpus": 0, "command": STAND_IN, "arguments": [f"--seconds={SECONDS}"]}
    run = make_run(
        folder,
        f"lag-{lag}",
        environments={"lakes": LAKES | {"scenes": {"procedural": 1}}},  # so one work item a round
        held_out={"share": 0},
        agent={"kind": "openai", "model": "lab/base", "serve": serve},
        curriculum={"rounds": ROUNDS, "episodes": 4, "horizon": 1},
        train={"kind": "benchmarks.overlap:Sleeping", "lag": lag, "resident": True},
        engine={"kind": "local", "workers": 1},
        splits={"train": 1},
    )
    logged = rows(run, "metrics")
    began, ended = (
        [r["value"] for r in logged if r["name"] == n][SKIPPED:] for n in ("began", "ended")
    )
    seconds = began[-1] - began[0]
    return 3600 * (len(began) - 1) / seconds, (sum(ended[:-1]) - sum(began[:-1])) / seconds


def compare_lags(folder: Path) -> None:
    (serial, idle), (lagged, busy) = (simulate(folder, lag) for lag in (0, 1))
    print(f"lag 0: {serial:.0f} rounds an hour, and the trainer is busy {idle:.0%} of the time")
    print(f"lag 1: {lagged:.0f} rounds an hour ({lagged / serial:.2f}×), and busy {busy:.0%}")


def kill_smollm(folder: Path) -> None:
    train = {"update": "grpo", "lag": 1, "lora": {"rank": 4, "modules": ["v_proj"]}}
    keys = recipe(tool("smollm"), train | {"learning_rate": 4e-3}, rounds=4, episodes=8, turns=1)
    keys["agent"] |= {"max_tokens": 7, "batch_size": 1}
    keys["engine"] = "tests.runs:InProcess"
    whole, killed = (write_recipe(folder, name, **keys) for name in ("whole", "killed"))
    run_until(whole, trainings=None)
    for victim, trainings in (("trainer", 1), ("driver", 2), (None, None)):
        run_until(killed, trainings, victim)
    runs = [worldloom.open(path.with_suffix("")) for path in (whole, killed)]
    for run in runs:
        versions = [m.checkpoint.version for m in run.log.manifests if m.checkpoint]
        gaps = [f"{r['value']:.3f}" for r in rows(run, "metrics") if r["name"] == "logprob_gap"]
        print(Path(run.url).name, run.digest, *versions, "mismatch", *gaps)
    if runs[0].digest != runs[1].digest or len({r.log.checkpoint().version for r in runs}) > 1:
        sys.exit("the killed run differs")


def run_until(path: Path, trainings: int | None, victim: str | None = None) -> None:
    """Kill the victim once so many trainings are committed, or else run to the end."""
    driver = subprocess.Popen(command("run", path), env=environment(), stdout=subprocess.DEVNULL)
    log = Log(str(path.with_suffix("")))
    while trainings and driver.poll() is None:
        if log.load() and sum(m.stage == "train" for m in log.manifests) >= trainings:
            family = psutil.Process(driver.pid).children(recursive=True)
            ranks = [p.pid for p in family if "launchers.rank" in str(p.cmdline())]
            for pid in ranks if victim == "trainer" else [driver.pid]:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            break
        time.sleep(0.1)
    if bool(driver.wait()) != bool(victim):
        sys.exit(f"the run ended with status {driver.returncode}")


if __name__ == "__main__":
    isolate()
    parts = {"simulated": compare_lags, "smollm": kill_smollm}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
