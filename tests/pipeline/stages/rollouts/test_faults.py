import signal
import subprocess
import time
from pathlib import Path

import pytest

import worldloom
from tests.plugins import CORRIDOR
from tests.runs import cli, command, environment, make_run, rows, write_recipe
from worldloom import WorldloomError
from worldloom.pipeline import verify


def corridor(**keys):
    curriculum = {"episodes": 16, "horizon": 4, "turns_per_task": 16}
    return {"environments": {"hall": CORRIDOR | keys}, "curriculum": curriculum, "agent": "random"}


@pytest.mark.parametrize(
    ("trouble", "reason", "text"),
    [("raise", "fault", "the floor gave way"), ("hang", "timeout", "deadline of 2 s")],
)
def test_one_bad_episode_costs_one_episode_and_is_never_a_zero_reward(
    tmp_path, trouble, reason, text
):
    run = make_run(tmp_path, **corridor(broken=1, trouble=trouble), deadlines={"episode": 2})
    assert run.status()["complete"] and run.status()["stop_reasons"] == {"horizon": 15, reason: 1}
    [episode] = [episode for episode in rows(run, "episodes") if episode["stop_reason"] == reason]
    [fault] = rows(run, "faults")
    assert episode["reward"] is None and episode["success"] is None
    assert fault["episode"] == episode["episode"] and text in fault["error"]
    assert "plugins.py" in fault["traceback"]
    assert verify(run.url, trust=True, workers=1).ok


def test_past_the_failure_budget_the_run_fails_and_resumes_once_mended(tmp_path):
    recipe = write_recipe(tmp_path, **corridor(broken=16))
    failed = cli("run", recipe)
    assert failed.returncode == 1
    assert "failure_budget of 10%" in failed.stderr and "the floor gave way" in failed.stderr
    assert cli("run", recipe, MENDED="1").returncode == 0
    assert worldloom.open(tmp_path / "recipe").status()["stop_reasons"] == {"horizon": 16}


def test_raising_the_budget_keeps_the_episodes_that_were_paid_for(tmp_path, monkeypatch):
    with pytest.raises(WorldloomError, match="3 episodes ended in a fault"):
        make_run(tmp_path, **corridor(broken=3))
    monkeypatch.setenv("MENDED", "1")
    run = make_run(tmp_path, **corridor(broken=3), failure_budget=0.5)
    assert run.status()["stop_reasons"] == {"fault": 3, "horizon": 13}


def alive(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().split()[2] != "Z"


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill-9"])
def test_the_same_command_finishes_a_killed_run_without_redoing_committed_tasks(tmp_path, blow):
    log = tmp_path / "started"
    keys = corridor() | {"agent": {"kind": "tests.plugins:Logged", "file": str(log)}}
    unbroken = make_run(tmp_path, "unbroken", **keys).digest
    log.unlink()
    recipe = write_recipe(tmp_path, **keys)
    driver = subprocess.Popen(
        command("run", recipe, "--workers", 1),
        env=environment(PAUSE="0.5"),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not log.exists() or len(log.read_text().split()) < 5:  # into the second task of four
        assert driver.poll() is None
        time.sleep(0.02)
    driver.send_signal(blow)
    said = driver.communicate()[1]  # returns once the workers have let go of the pipe too
    assert "Traceback" not in said and ("same command" in said) == (blow == signal.SIGINT)
    committed = len(list(tmp_path.glob("recipe/tasks/*explore*/*.json")))
    assert 1 <= committed < 4 and not worldloom.open(tmp_path / "recipe").status()["complete"]

    worker = log.read_text().split()[0]
    log.unlink()
    resumed = cli("run", recipe)
    assert resumed.returncode == 0 and f"{4 * committed} already done" in resumed.stderr
    assert len(log.read_text().split()) == 16 - 4 * committed
    assert worldloom.open(tmp_path / "recipe").digest == unbroken
    assert not alive(worker)
