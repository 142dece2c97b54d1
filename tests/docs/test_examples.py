"""The files in examples/, run as its README says."""

import shutil
import subprocess
import sys

import pytest

import worldloom
from tests.needs import ROOT, library
from tests.runs import cli, environment


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ROOT / "examples", tmp_path / "examples")


def python(folder, *words):
    variables = environment(HF_HOME=str(folder / "cache"))
    command = [sys.executable, *words]
    return subprocess.check_output(command, cwd=folder, env=variables, text=True)


def test_an_own_task_is_cloned_and_its_rounds_are_followed(folder):
    assert cli("run", "own_task.yaml", "--workers", 1, cwd=folder).returncode == 0
    assert python(folder, "follow_run.py", "runs/own_task").splitlines() == [
        f"round {round}: 50 samples" for round in (1, 2, 3)
    ]


@pytest.mark.slow
def test_the_export_loads(folder):
    library("datasets")
    smaller = ["environments.rooms.scenes.procedural=2", "curriculum.episodes=20"]
    shown = python(folder, "export_for_trl.py", *smaller, "datasets.0.samples=10")
    assert 0 < int(shown.split()[0]) <= 10 and "prompt, completion, images" in shown


@pytest.mark.slow
def test_the_policy_is_trained_and_evaluated(folder):
    library("torch")
    assert (
        cli("run", "train_policy.yaml", "--set", "curriculum.rounds=2", cwd=folder).returncode == 0
    )
    last = worldloom.open(folder / "runs/train_policy").status()["rounds"][-1]
    assert last["horizons"] == {"boxes": 3} and last["metrics"]["validation_success"] > 0
