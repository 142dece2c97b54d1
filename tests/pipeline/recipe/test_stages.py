"""The table of stages decides which work a changed setting invalidates."""

import pytest

from tests.runs import LAKES, make_run, write_recipe
from worldloom.core.settings import data_settings
from worldloom.pipeline import load_recipe
from worldloom.pipeline.planning.plan import Plan
from worldloom.pipeline.planning.schedule import StageRun
from worldloom.pipeline.recipe.stages import BUILT_IN, first_reader

RECIPE = {"environments": {"lakes": LAKES}, "datasets": ["transition_prediction"], "evaluate": {}}
AFTER_DISTILL = "reason diagnose train evaluate"


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stages")
    make_run(folder, until="generate", **RECIPE)
    return write_recipe(folder, **RECIPE)


def work_folders(recipe, *overrides):
    schedule = Plan(load_recipe(recipe, overrides=overrides)).schedule
    return {name: schedule.work_folder(StageRun(name, 1)) for name in BUILT_IN}


@pytest.mark.parametrize(
    ("override", "redone"),
    [
        ("seed=1", f"generate explore distill {AFTER_DISTILL}"),
        ("splits={train: 1}", "generate"),
        ("agent=random", f"explore {AFTER_DISTILL}"),
        ("environments.lakes.weight=2", f"explore distill {AFTER_DISTILL}"),
        ("curriculum.episodes=7", f"explore distill {AFTER_DISTILL}"),
        ("held_out.share=0.5", f"explore distill {AFTER_DISTILL}"),
        ("datasets=[inverse_dynamics]", f"distill {AFTER_DISTILL}"),
        ("curriculum.filter=top_p", "distill"),
        ("evaluate.horizon=3", "evaluate"),
        ("environments.lakes.scenes.procedural=11", ""),
        ("environments.more=frozenlake", ""),
        ("curriculum.rounds=9", ""),
        ("failure_budget=0.5", ""),
        ("name=other", ""),
    ],
)
def test_a_change_invalidates_the_work_of_just_the_stages_that_read_it(recipe, override, redone):
    before, after = work_folders(recipe), work_folders(recipe, override)
    assert [name for name in BUILT_IN if before[name] != after[name]] == redone.split()


def test_every_key_that_shapes_data_has_a_first_reader(recipe):
    settings = data_settings(load_recipe(recipe).recipe)
    keys = [(key,) for key in settings] + [("curriculum", key) for key in settings["curriculum"]]
    keys += [("environments", "lakes", key) for key in ("slip", "agent", "horizon", "weight")]
    readers = {".".join(key): getattr(first_reader(key), "name", None) for key in keys}
    assert {key: stage for key, stage in readers.items() if stage != "explore"} == {
        "name": None,
        "from": "inherit",
        **dict.fromkeys(["seed", "splits", "environments", "environments.lakes.slip"], "generate"),
        **dict.fromkeys(["datasets", "curriculum.filter"], "distill"),
        "stages": "stages",
        "reasoning": "reason",
        "diagnostics": "diagnose",
        "train": "train",
        "evaluate": "evaluate",
    }
