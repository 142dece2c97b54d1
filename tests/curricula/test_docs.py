"""The examples of docs/methods/curricula.md, as they are written there."""

import re

import pytest

from tests.needs import ROOT
from worldloom.pipeline import load_recipe
from worldloom.pipeline.preflight.plan import checked_plan

MANUAL = (ROOT / "docs/methods/curricula.md").read_text()


@pytest.mark.parametrize("example", re.findall(r"```yaml\n(.*?)```", MANUAL, re.S))
def test_each_recipe_can_be_planned(tmp_path, example):
    if "environments:" not in example:
        example += "environments: {lakes: frozenlake}\n"
    (tmp_path / "recipe.yaml").write_text(example)
    plan = checked_plan(load_recipe(tmp_path / "recipe.yaml", output=tmp_path / "run"))
    assert plan.schedule.pending()[-1].round == plan.recipe.curriculum.rounds


def test_the_training_loop_runs_to_its_end():
    (example,) = re.findall(r"```python\n(.*?)```", MANUAL, re.S)
    exec(example, names := {})
    assert names["curriculum"].round == 6 and set(names["factors"]) == {0, 1}
