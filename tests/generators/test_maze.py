import json

import numpy as np
import pytest
from scipy import ndimage

from tests.runs import cli, make_run, rows, write_recipe
from worldloom import InputError, pipeline

MAZES = {"kind": "maze", "scenes": {"procedural": 8}, "instances_per_scene": 8}
KEYS = {
    "environments": {"mazes": MAZES},
    "splits": {"train": 0.5, "validation": 0.5},
    "agent": "expert",
    "curriculum": {
        "rounds": 2,
        "episodes": 24,
        "horizon": {"kind": "distance", "min": 3, "max": 6, "step": 3},
    },
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("mazes"), **KEYS)


def test_a_maze_is_a_tree_and_shows_only_the_cells_nearby(run):
    for scene in rows(run, "scenes"):
        floor = np.array([[*line] for line in json.loads(scene["spec"])["terrain"]]) != "#"
        joins = (floor[1:] & floor[:-1]).sum() + (floor[:, 1:] & floor[:, :-1]).sum()
        assert (ndimage.label(floor)[1], joins) == (1, floor.sum() - 1)
    for step in rows(run, "steps"):
        assert [len(line) for line in step["observation"].splitlines()] == [3, 3, 3]
    assert pipeline.verify(run.url).verified


def test_rounds_play_tasks_up_to_their_distance_which_the_expert_takes(run):
    lengths = {
        row["instance"]: json.loads(row["spec"])["distance"] for row in rows(run, "instances")
    }
    played = [row for row in rows(run, "episodes") if row["split"] == "train"]
    assert all(row["success"] and row["turns"] == lengths[row["instance"]] for row in played)
    longest = [max(row["turns"] for row in played if row["round"] == round) for round in (1, 2)]
    assert longest[0] <= 3 < longest[1] <= 6


@pytest.mark.slow
def test_evaluation_gives_success_by_length_beyond_the_trained_range(tmp_path):
    shown = cli("evaluate", write_recipe(tmp_path, **KEYS), "--horizon", 8, "--instances", "all")
    lines = shown.stdout.split("solution length")[1].split("\n\n")[0].splitlines()[1:]
    success = {int(line.split()[0]): line.split()[2] for line in lines}
    assert max(success) > 8
    assert all(text.startswith("100" if length <= 8 else "0") for length, text in success.items())


def test_an_even_size_is_refused(tmp_path):
    with pytest.raises(InputError, match="size: should be odd, such as 9"):
        make_run(tmp_path, environments={"mazes": MAZES | {"size": 8}})
