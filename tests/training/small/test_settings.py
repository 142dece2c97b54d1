import subprocess
import sys

import pytest

from tests.runs import write_recipe
from tests.training.small.recipes import LAKES, ROOMS, small_run
from worldloom import pipeline
from worldloom.core.errors import InputError
from worldloom.pipeline.preflight.plan import checked_plan

RECIPE = {
    "environments": {"lakes": LAKES | {"scenes": {"procedural": 4}}},
    "agent": "small",
    "curriculum": {"episodes": 4, "group": 2},
    "datasets": ["filtered_bc"],
    "train": "small",
}
WALKS = {"houses": {"kind": "navigation", "observation": "text"}}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"datasets": ["path_to_view"]}, "nothing to learn from"),
        ({"train": {"kind": "small", "datasets": ["filtered"]}}, "did you mean 'filtered_bc'"),
        (
            {
                "datasets": ["path_to_view"],
                "train": {"kind": "small", "datasets": ["path_to_view"]},
            },
            "cannot learn from 'path_to_view'",
        ),
        (
            {"datasets": ["rl_groups"], "agent": {"kind": "small", "temperature": 0}},
            "network's own chances",
        ),
        (
            {"datasets": ["rl_groups"], "agent": {"kind": "small", "revisits": False}},
            "network's own chances",
        ),
        ({"agent": {"kind": "transformers", "model": "any"}}, "cannot play with its checkpoints"),
        ({"environments": WALKS}, "neither images nor a board"),
        ({"environments": WALKS, "agent": "random"}, "cannot learn 'houses'"),
        (
            {
                "environments": {"rooms": ROOMS},
                "train": {"kind": "small", "auxiliary": {"state": 1}},
            },
            "need an environment with a board",
        ),
        ({"train": {"kind": "small", "fsdp": True}}, "too small to share out"),
    ],
)
def test_what_cannot_work_is_refused_at_planning(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        checked_plan(pipeline.load_recipe(write_recipe(tmp_path, **RECIPE | keys)))


def test_a_constant_agent_is_told_that_its_action_is_none(tmp_path):
    agent = {"kind": "constant", "action": "rigth"}
    with pytest.raises(InputError, match="did you mean 'Right'"):
        small_run(tmp_path, environments=RECIPE["environments"], agent=agent)


def test_planning_does_not_load_torch(tmp_path):
    script = (
        "import sys; from worldloom import pipeline;"
        "from worldloom.pipeline.preflight.plan import checked_plan;"
        "checked_plan(pipeline.load_recipe(sys.argv[1])); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, write_recipe(tmp_path, **RECIPE)], check=True)
