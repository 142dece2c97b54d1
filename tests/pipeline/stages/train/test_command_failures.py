"""A command that fails or is killed never yields a checkpoint, and leaves nothing behind."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.engines.job import wait_for
from tests.runs import LAKES, command, environment, make_run, write_recipe
from tests.weights import PACK, WEIGHTS, unpack
from worldloom.core.errors import WorldloomError
from worldloom.core.util.scratch import scratch_folder
from worldloom.storage.log import Log
from worldloom.training import Trainer

WORK = {
    "environments": {"lakes": LAKES | {"scenes": {"procedural": 1}}},
    "curriculum": {"episodes": 4},
    "datasets": [{"kind": "transition_prediction", "samples": 2}],
}
# Saves on SIGTERM. It also leaves a process in a session of its own, as torchrun does, which
# writes through the path and through its working folder when the next attempt says so.
KILLED = """
import os, pathlib, signal, sys, time
from tests.weights import pack
output, home = map(pathlib.Path, sys.argv[1:3])

def wait_for(name):
    for _ in range(6000):
        if (home / name).exists():
            return
        time.sleep(0.02)

if (home / "started").exists():
    print((output / "latest").read_text(), file=(home / "resumed").open("w"))
    (output / "model.safetensors").write_bytes(pack("final"))
    (home / "go").touch()
    wait_for("written")
elif os.fork():
    def save(*_):
        time.sleep(3)
        (output / "step").write_text("saved on SIGTERM")
        (output / "latest").symlink_to(output / "step")
        os._exit(0)
    signal.signal(signal.SIGTERM, save)
    wait_for("never")
else:
    os.setsid()
    os.chdir(output)
    (home / "started").touch()
    wait_for("go")
    for folder in pathlib.Path(), output:
        try:
            folder.mkdir(exist_ok=True)
            (folder / "model.safetensors").write_bytes(pack("stale"))
        except OSError:
            pass
    (home / "written").touch()
"""


class Truncating(Trainer):
    def train(self, job):
        (job.output / "model.safetensors").write_bytes(b"\xff\0\0\0\0\0\0\0{")


def trained(folder, run):
    return make_run(folder, **WORK, train={"kind": "command", "run": run})


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (f"{WEIGHTS}; no-such-trainer 2>&1 | tee log", r"(?s)status 127.*no-such-trainer.*not f"),
        (f"(echo out of memory; exit 3) | cat\n{WEIGHTS}", r"(?s)status 3.*out of memory"),
        (f"x=$(false; echo on)\n{WEIGHTS}", "ended with status 1"),
        ("false && echo {output}\ntrue", r"no \.safetensors file.*holds nothing"),
        (": > {output}/model.safetensors", r"no valid weights.*model\.safetensors is empty"),
        (f"echo 1 | {PACK} | dd bs=1 count=20 > {{output}}/model.safetensors", "is truncated"),
    ],
)
def test_the_round_fails_with_the_cause(tmp_path, script, cause):
    with pytest.raises(WorldloomError, match=cause):
        trained(tmp_path, script)
    assert Log.open(str(tmp_path / "recipe")).manifests[-1].stage == "distill"
    assert not (tmp_path / "recipe/checkpoints").exists()


def test_a_trainer_in_python_must_leave_valid_weights_too(tmp_path):
    with pytest.raises(WorldloomError, match=r"no valid weights: model\.safetensors .* truncated"):
        make_run(tmp_path, **WORK, train={"kind": f"{__name__}:Truncating"})


def test_a_killed_attempt_cannot_write_into_the_next_and_its_export_is_removed(tmp_path):
    (tmp_path / "killed.py").write_text(KILLED)
    (temporary := tmp_path / "temporary").mkdir()
    trainer = shlex.join([sys.executable, str(tmp_path / "killed.py")])
    root = Path(__file__).parents[4]
    script = f"PYTHONPATH={root} {trainer} {{output}} {tmp_path} {{data}}"
    train = {"kind": "command", "run": script}
    recipe = write_recipe(tmp_path, **WORK, engine="tests.runs:InProcess", train=train)
    variables = environment() | {"TMPDIR": str(temporary)}
    with subprocess.Popen(command("run", recipe), env=variables) as driver:
        wait_for((tmp_path / "started").exists)
        assert list(temporary.rglob("*.parquet"))
        driver.kill()
    run = trained(tmp_path, script)  # with another TMPDIR, so this is not what empties that one
    assert (tmp_path / "written").exists()
    assert unpack(run.log.checkpoint().fetch() / "model.safetensors") == "final"
    assert (tmp_path / "resumed").read_text() == "saved on SIGTERM\n"
    assert not list(temporary.glob("worldloom-*"))


def test_only_the_scratch_folders_of_dead_processes_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (mine := tmp_path / "worldloom-scratch-mine").mkdir()
    (mine / ".lock").write_text("mine")
    dying = (
        "import os; from worldloom.core.util.scratch import scratch_folder\n"
        "with scratch_folder() as folder: print(folder, end='', flush=True); os._exit(0)"
    )
    with scratch_folder() as live:
        variables = os.environ | {"TMPDIR": str(tmp_path)}
        dead = Path(subprocess.check_output([sys.executable, "-c", dying], env=variables).decode())
        assert dead.exists()
        with scratch_folder():
            assert live.exists() and mine.exists() and not dead.exists()
    assert list(tmp_path.iterdir()) == [mine]


def test_output_is_copied_to_a_bucket_while_the_command_runs(tmp_path, bucket):
    # The command succeeds only once it finds its copy, and gives up before the default interval.
    (tmp_path / "waiting.py").write_text(
        "import sys, time, s3fs\n"
        "store = s3fs.S3FileSystem(use_listings_cache=False)\n"
        "for _ in range(200):\n"
        f"    if any(name.endswith('output.index') for name in store.find({bucket!r})):\n"
        "        sys.exit(0)\n"
        "    time.sleep(0.2)\n"
        "sys.exit(1)\n"
    )
    waiting = shlex.join([sys.executable, str(tmp_path / "waiting.py")])
    train = {"kind": "command", "run": f"{WEIGHTS} && {waiting}", "sync_seconds": 0.2}
    run = make_run(tmp_path, **WORK, output=f"{bucket}/run", train=train)
    assert run.log.checkpoint()
