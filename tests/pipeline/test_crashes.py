"""Every run can be killed. Lost workers and nodes are tested with each engine."""

import json
import random
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.engines.job import IN_PROCESS, JOB, Once, expected_digest, files_in, undisturbed
from tests.needs import ROOT, program
from tests.runs import LAKES, command, environment, make_run, write_recipe
from worldloom import pipeline
from worldloom.core.errors import WorldloomError
from worldloom.pipeline.commands.clean import clean
from worldloom.storage.files import Store
from worldloom.storage.log import Log

TWO_WORKERS = {"kind": "local", "workers": 2}
SMALL = {"environments": {"lakes": LAKES}, "curriculum": {"rounds": 2, "episodes": 20}}


def head(run):
    return json.loads(Store(str(run)).read("run.json"))


@pytest.mark.slow
def test_the_driver_is_killed_at_20_seeded_moments(tmp_path):
    digest, files = undisturbed()
    recipe, output = write_recipe(tmp_path, **JOB, engine=TWO_WORKERS), tmp_path / "recipe"
    rng, stages = random.Random(20), set()
    for part in range(20):
        moment = max(int(0.92 * files * (part + rng.random()) / 20), files_in(output) + 1)
        driver = [sys.executable, "-m", "tests.engines.doomed_driver", recipe, str(moment)]
        # The pipes close only when the workers have ended too.
        killed = subprocess.run(driver, env=environment(), capture_output=True, cwd=ROOT)
        assert killed.returncode == -signal.SIGKILL, killed.stderr
        last = Log.open(str(output)).manifests[-1]
        assert not last.final
        stages.add(last.stage)
    assert stages == {"recipe", "generate", "explore", "graph", "distill"}
    clean(str(output))
    assert make_run(tmp_path, **JOB).digest == digest
    assert pipeline.verify(str(output), workers=1).ok


@pytest.mark.slow
def test_minio_is_restarted_mid_run(tmp_path, minio, bucket):
    recipe = write_recipe(tmp_path, **JOB, engine=TWO_WORKERS, output=f"{bucket}/run")
    with ExitStack() as outages:
        outage = Once("round 1 explore", lambda: outages.enter_context(minio.outage(1.5)))
        run = pipeline.run(pipeline.load_recipe(recipe), progress=outage)
    assert outage.done and run.digest == expected_digest()


@pytest.mark.slow
def test_a_full_disk_ends_in_a_clear_error_and_a_run_that_resumes(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    private = [program("unshare"), "--map-root-user", "--mount", "sh", "-c"]
    mount = f"mount -t tmpfs -o size=500k tmpfs {disk}"
    if subprocess.run([*private, mount], capture_output=True).returncode:
        pytest.skip("needs to mount a tmpfs")
    recipe = write_recipe(tmp_path, **JOB, engine=TWO_WORKERS, output=str(disk / "run"))
    run = shlex.join(command("run", recipe))
    script = f"{mount}; {run} 2>full; echo $? >status; mount -o remount,size=64m {disk}; {run}"
    resumed = subprocess.run(
        [*private, script], cwd=tmp_path, env=environment(), capture_output=True, text=True
    )
    said = (tmp_path / "full").read_text()
    assert (tmp_path / "status").read_text() == "1\n"
    assert "generate" in said and "Traceback" not in said
    assert said.endswith("free some space and run the same command to resume\n")
    assert f"is complete, digest {expected_digest()}" in resumed.stdout


@pytest.mark.parametrize("store", ["folder", "s3"])
@pytest.mark.slow
def test_two_drivers_at_once_make_one_run(tmp_path, request, store):
    output = f"{request.getfixturevalue('bucket') if store == 's3' else tmp_path}/run"
    recipe = write_recipe(tmp_path, **SMALL, engine=IN_PROCESS, output=output)
    drivers = [subprocess.Popen(command("run", recipe), env=environment()) for _ in range(2)]
    assert [driver.wait() for driver in drivers] == [0, 0]
    log, alone = Log.open(output), make_run(tmp_path, "alone", **SMALL)
    assert [m.stage for m in log.manifests] == [m.stage for m in alone.log.manifests]
    assert log.digest == head(output)["digest"] == alone.digest


def test_a_driver_that_was_overtaken_leaves_a_true_head(tmp_path):
    loaded = pipeline.load_recipe(write_recipe(tmp_path, **SMALL, engine=IN_PROCESS))
    run = pipeline.run(loaded, progress=Once("round 1 explore", lambda: pipeline.run(loaded)))
    assert run.digest == head(run.url)["digest"] == make_run(tmp_path, "alone", **SMALL).digest


def test_a_driver_stops_when_another_has_changed_the_recipe(tmp_path):
    other = SMALL | {"curriculum": {"rounds": 2, "episodes": 30}}
    loaded = pipeline.load_recipe(write_recipe(tmp_path, **SMALL, engine=IN_PROCESS))
    with pytest.raises(WorldloomError, match=r"another driver .* curriculum\.episodes"):
        pipeline.run(loaded, progress=Once("round 1 explore", lambda: make_run(tmp_path, **other)))
    assert make_run(tmp_path, **other).digest == make_run(tmp_path, "alone", **other).digest
    assert head(tmp_path / "recipe")["digest"] == head(tmp_path / "alone")["digest"]


def test_a_crash_between_the_last_manifest_and_the_head_is_mended(tmp_path, monkeypatch):
    announce = Log.announce

    def crash_at_the_end(log, activity, *progress):
        if log.manifests[-1].final:
            raise SystemExit
        announce(log, activity)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Log, "announce", crash_at_the_end)
        make_run(tmp_path, **SMALL)
    before = head(tmp_path / "recipe")["manifests"]
    run = make_run(tmp_path, **SMALL)
    assert head(run.url)["manifests"] == len(run.log.manifests) == before + 1
