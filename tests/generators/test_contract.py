"""One suite over every environment, and the manual's example of another."""

import re
import subprocess
import sys
import warnings

import pytest

import worldloom
from tests.needs import ROOT, library, program
from tests.runs import cli, environment, make_run
from worldloom.generators import ENVIRONMENTS
from worldloom.pipeline import ContractError, check_environment

SMALL = {"image": {"size": 48}, "instances_per_scene": 2}
SETTINGS = {
    "views": SMALL,
    "sokoban": {"observation": "both"},
    "frozenlake": {"observation": "both"},
    "maze": {},
    "navigation": SMALL | {"observation": "both"},
    "manipulation": SMALL | {"observation": "both"},
    "robot_code": SMALL | {"task": "reach"},
    "svg": {"observation": "both"},
    "gymnasium": {"id": "Blackjack-v1", "scenes": {"procedural": 1}},
    "web": {"image": {"width": 256}, "instances_per_scene": 1, "depth": 1},
    "miniwob": {"tasks": ["click-tab", "enter-text"], "instances_per_scene": 1},
}
LIBRARIES = {
    "manipulation": "mujoco",
    "robot_code": "mujoco",
    "svg": "resvg_py",
    "gymnasium": "gymnasium",
    "web": "playwright",
    "miniwob": "miniwob",
}


# The suite draws scenes, takes random actions and replays them. These kinds have their own tests.
FROM_OUTSIDE = ("web_tasks", "recording", "python", "openenv")
SLOW = ("web", "miniwob", "robot_code", "manipulation", "svg", "navigation")


@pytest.fixture(
    params=[
        pytest.param(kind, marks=[pytest.mark.slow] * (kind in SLOW))
        for kind in ENVIRONMENTS.built_in
        if kind not in FROM_OUTSIDE
    ]
)
def kind(request):
    if request.param in ("web", "miniwob"):
        program("chromium")
    if request.param in LIBRARIES:
        library(LIBRARIES[request.param])
    return request.param


def test_every_environment_keeps_the_contract(kind):
    check_environment(kind, **SETTINGS[kind])


def test_every_environment_passes_gymnasiums_checker(kind, tmp_path):
    checker = library("gymnasium.utils.env_checker")
    settings = {"kind": kind, "scenes": {"procedural": 2}, **SETTINGS[kind]}
    run = make_run(tmp_path, until="generate", environments={"it": settings}, splits={"train": 1})
    played = run.to_gymnasium("it", horizon=2)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        checker.check_env(played, skip_render_check=True)
    played.reset(seed=0)
    for _ in range(2):
        *_, ended, cut_off, _ = played.step(played.action_space.sample())
        if ended:
            break
    assert ended != cut_off


@pytest.fixture
def example(tmp_path):
    manual = (ROOT / "docs/extending/environment.md").read_text()
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", manual, re.DOTALL):
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.slow
def test_the_manuals_environment_is_short_keeps_the_contract_and_runs_on_ray(example):
    library("ray")
    assert len((example / "jugs.py").read_text().splitlines()) < 60
    subprocess.run([sys.executable, "check_jugs.py"], cwd=example, env=environment(), check=True)
    done = cli("run", example / "jugs.yaml", "--engine", "ray", "--output", example / "out")
    assert done.returncode == 0, done.stderr
    assert worldloom.open(example / "out").status()["samples"]["view_distance"]["train"] == 100
    assert cli("verify", "out", "--trust", "--engine", "ray", cwd=example).returncode == 0


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("rng.sample(goals", "__import__('random').sample(goals", "two runs differ"),
        (
            "        done = ",
            "        self.litres = '[0, 1]'\n        done = ",
            "does not lead there",
        ),
        ("Large:", "<image> Large:", "one <image> mark for each image"),
        ("]), 1.0)]", "]), 0.5)]", "must add up to 1"),
    ],
    ids=["global-chance", "step-differs", "stray-mark", "chances"],
)
@pytest.mark.slow
def test_the_suite_finds_mistakes(example, monkeypatch, right, wrong, message):
    module = f"jugs_{len(message)}"
    (example / f"{module}.py").write_text((example / "jugs.py").read_text().replace(right, wrong))
    monkeypatch.syspath_prepend(example)
    with pytest.raises(ContractError, match=message):
        check_environment(f"{module}:Jugs", largest=40, instances_per_scene=3)
