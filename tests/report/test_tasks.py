"""The report says what an episode was asked to do, and starts no environment to learn it."""

import json

from tests.needs import library, program
from tests.plugins import Corridor, Hall, Walk
from tests.report.reading import report_of
from tests.runs import LAKES, make_run, rows
from worldloom.core.environment import Scene
from worldloom.generators.robot_code.tasks import TASKS

ONE = {"scenes": {"procedural": 1}, "instances_per_scene": 1}


class Riddle(Walk):
    task = "Only a started environment knows this."


class Riddles(Corridor):
    scene_class = type("RiddleHall", (Hall,), {"environment_class": Riddle})


def test_a_task_that_only_its_environment_knows_is_stored_with_the_episode(tmp_path):
    environments = {"riddles": ONE | {"kind": f"{__name__}:Riddles"}, "lakes": LAKES | ONE}
    run = make_run(tmp_path, environments=environments, curriculum={"episodes": 2, "horizon": 1})
    stored = {row["environment"]: row["task"] for row in rows(run, "episodes")}
    assert stored == {"riddles": Riddle.task, "lakes": None}
    assert Riddle.task in [episode["task"] for episode in report_of(tmp_path, run)["episodes"]]


def test_an_episode_shows_its_instances_task_or_else_its_scenes(tmp_path, visit, monkeypatch):
    library("mujoco"), program("bwrap")
    environments = {
        "exam": ONE | {"kind": "robot_code", "task": "stack", "image": {"size": 32}},
        "sites": ONE | {"kind": "web", "observation": "text"},
    }
    curriculum = {"episodes": 2, "group": 1, "horizon": 1}
    run = make_run(tmp_path, environments=environments, agent="random", curriculum=curriculum)
    [asked] = [json.loads(r["spec"]) for r in rows(run, "instances") if r["environment"] == "sites"]
    started = []
    monkeypatch.setattr(Scene, "start", lambda *given, **keys: started.append(given))
    shown = [episode["task"] for episode in report_of(tmp_path, run)["episodes"]]
    assert shown == [TASKS["stack"].instruction, asked["task"]] and not started

    page = visit(run)
    page.click(".tabs a[href='#episodes']")
    assert page.inner_text(".task") == shown[0]
    assert page.inner_text(".reply .tag") == "several lines"
