"""How `train` bears on the rest of a recipe: its figures, its agents, and changes to it."""

import pytest

from tests.curricula.halls import HALLS, WALKER, Walker
from tests.runs import make_run, rows, write_recipe
from tests.weights import WEIGHTS
from worldloom.core.errors import InputError, WorldloomError
from worldloom.pipeline import load_recipe
from worldloom.pipeline.preflight.plan import checked_plan

HALLWAYS = {
    "environments": {"halls": HALLS},
    "agent": WALKER,
    "splits": {"train": 0.5, "validation": 0.5},
    "curriculum": {"episodes": 4},
    "train": {"kind": "command", "run": WEIGHTS},
}


class Pupil(Walker):
    """Always lost, whatever it is taught."""

    lost: float = 1.0

    def trained(self, checkpoint):
        return self


def recipe_with(**sections):
    return HALLWAYS | {key: HALLWAYS.get(key, {}) | keys for key, keys in sections.items()}


def planned(folder, recipe):
    return checked_plan(load_recipe(write_recipe(folder, **recipe)))


def test_a_trainers_figures_do_not_replace_the_runs_own_or_end_it(tmp_path):
    logged = '{"success": 7, "validation_success": 7, "validation_loss": 3}'
    stop = [{"metric": name, "above": 2} for name in ("success", "validation_success")]
    recipe = recipe_with(
        train={"run": f"{WEIGHTS}; echo '{logged}' > {{output}}/metrics.jsonl"},
        curriculum={"rounds": 2, "stop": stop},
        evaluate={"every": 2},
    )
    run = make_run(tmp_path, **recipe)
    first, _ = (round["metrics"] for round in run.status()["rounds"])
    played = [e for e in rows(run, "episodes") if (e["round"], e["split"]) == (1, "train")]
    assert first["success"] == sum(e["success"] for e in played) / len(played)
    assert "validation_success" not in first
    assert (first["train_success"], first["validation_loss"]) == (7, 3)


def test_a_training_under_way_survives_a_change_to_when_stages_end(tmp_path):
    def staged(rounds, horizon):
        stages = [{"name": "a", "rounds": rounds}, {"name": "b", "rounds": 1, "horizon": horizon}]
        second_try = "echo try >> {output}/tries\ntest $(wc -l < {output}/tries) = 2\n" + WEIGHTS
        return recipe_with(curriculum={"stages": stages}, train={"run": second_try})

    with pytest.raises(WorldloomError, match="training command"):
        make_run(tmp_path, **staged(rounds=1, horizon=3))
    run = make_run(tmp_path, until="train", **staged(rounds=2, horizon=4))
    assert run.log.checkpoint().round == 1


def test_checkpoints_hold_a_trainer_to_its_model(tmp_path):
    make_run(tmp_path, **recipe_with(train={"model": "lab/small"}))
    further = {"curriculum": {"rounds": 2}}
    assert planned(
        tmp_path, recipe_with(train={"model": "lab/small", "every": 2}, **further)
    ).changed
    with pytest.raises(InputError, match=r"train\.model: .* were trained from lab/small"):
        planned(tmp_path, recipe_with(train={"model": "lab/large"}, **further))


def test_a_second_model_is_refused_since_it_would_get_the_firsts_weights(tmp_path):
    pupil = {"kind": "openai", "model": "pupil", "endpoints": ["http://127.0.0.1:9/v1"]}
    stages = [
        {"name": "taught", "rounds": 2, "agent": pupil | {"model": "teacher"}},
        {"name": "alone", "rounds": 1},
    ]
    recipe = recipe_with(agent=pupil, curriculum={"stages": stages})
    with pytest.raises(InputError, match="pupil and teacher would be given the same checkpoints"):
        planned(tmp_path, recipe)
    assert planned(tmp_path, recipe | {"train": None}).schedule.pending()


def test_a_scripted_stage_is_scored_by_the_agent_that_learns(tmp_path):
    stages = [{"name": "shown", "rounds": 1, "agent": WALKER | {"lost": 0}}]
    pupil = {"kind": "tests.pipeline.stages.train.test_recipes:Pupil"}
    recipe = recipe_with(agent=pupil, curriculum={"stages": stages}, evaluate={"horizon": 12})
    scores = {
        name: make_run(tmp_path, name, **keys).status()["rounds"][0]["metrics"][
            "validation_success"
        ]
        for name, keys in {"trained": recipe, "only_played": recipe | {"train": None}}.items()
    }
    assert scores == {"trained": 0, "only_played": 1}
