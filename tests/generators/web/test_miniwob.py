"""MiniWoB's own pages score these episodes, which go by the task's words and the page's text."""

import json
import re

import pytest

from tests.generators.web.serving import click, do, mark, page
from tests.needs import library
from tests.runs import make_run, rows
from worldloom.agents import Episode
from worldloom.core.errors import InputError
from worldloom.generators import ENVIRONMENTS
from worldloom.generators.web.miniwob import REPEATABLE


@pytest.fixture(autouse=True)
def package(chromium):
    library("miniwob")


def start(task, seed):
    settings = ENVIRONMENTS.parse({"kind": "miniwob", "observation": "text"})
    return Episode(settings.scene_class(settings, task, {}), {"task": task, "seed": seed}, 12, 0)


def solve(task, episode):
    words = episode.environment.task
    quoted = re.findall('"(.*?)"', words)

    def marks(role):
        return [item.mark for item in page(episode).items if item.role == role]

    if task in ("click-button", "click-link"):
        return click(episode, quoted[0])
    if task == "click-dialog":
        return click(episode, "Close")
    if task == "click-tab":
        return click(episode, re.search(r"Tab #\d", words)[0])
    if task == "click-collapsible":
        do(episode, f"click({marks('tab')[0]})")
    elif task == "choose-list":
        do(episode, f"type({marks('combobox')[0]}, {re.match('Select (.*) from', words)[1]})")
    elif task in ("click-checkboxes", "click-option"):
        for name in re.match("Select (.*) and click", words)[1].split(", "):
            if name != "nothing":
                click(episode, name)
    for field, text in zip(marks("textbox"), quoted, strict=False):
        do(episode, f"type({field}, {text})")
    button = "Login" if task == "login-user" else "Submit"
    while not page(episode).control(button, "button"):
        do(episode, "scroll(down)")
    return do(episode, f"click({page(episode).control(button, 'button').mark})")


@pytest.mark.parametrize("task", REPEATABLE)
@pytest.mark.slow
def test_ten_tasks_are_solved_through_the_same_actions(task):
    with start(task, seed=1) as episode:
        solve(task, episode)
    assert (episode.stop_reason, episode.success, episode.reward) == ("ended", True, 1)


def test_a_wrong_text_ends_the_episode_with_nothing():
    with start("enter-text", seed=2) as episode:
        do(episode, "type(1, nobody)")
        do(episode, f"click({mark(episode, 'Submit')})")
    assert (episode.stop_reason, episode.success, episode.reward) == ("ended", False, 0)
    assert episode.measures == {"score": -1}


def test_every_split_has_every_task_with_seeds_of_its_own(tmp_path):
    run = make_run(tmp_path, until="generate", environments={"wob": {"kind": "miniwob"}})
    drawn = [(row["split"], json.loads(row["spec"])) for row in rows(run, "instances")]
    assert len({(split, spec["task"]) for split, spec in drawn}) == 3 * 10
    assert len({spec["seed"] for _, spec in drawn}) == len(drawn) == 100
    with pytest.raises(InputError, match="did you mean 'click-button'"):
        make_run(tmp_path, "b", environments={"wob": {"kind": "miniwob", "tasks": ["clik-button"]}})
