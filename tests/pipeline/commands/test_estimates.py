"""What `plan` foresees, against what runs then take."""

import re
from collections import Counter

import pytest

from tests.curricula.halls import HALLS, WALKER
from tests.runs import LAKES, make_run, write_recipe
from worldloom.cli.plans import show_plan
from worldloom.pipeline import load_recipe
from worldloom.pipeline.commands.estimates.rounds import estimate
from worldloom.pipeline.planning.as_json import plan_as_json
from worldloom.pipeline.preflight.plan import checked_plan

ROWS = {"episodes": "episodes", "steps": "turns", "frames": "frames"}


def planned(folder, trial=True, **keys):
    plan = checked_plan(load_recipe(write_recipe(folder, **keys)))
    return plan_as_json(plan) | {"estimates": estimate(plan, trial=trial)}


def taken(run, *rounds):
    found = Counter()
    for manifest in (m for m in run.log.manifests if m.round in rounds):
        found.update(
            {f"{n}_tokens": manifest.counts.get(f"tokens/{n}", 0) for n in ("prompt", "reply")}
        )
        for shard in manifest.shards:
            found.update({"bytes": shard.bytes, ROWS.get(shard.table): shard.rows})
    return found


def assert_near(estimated, real, **factors):
    for name, factor in factors.items():
        assert real[name] / factor <= estimated["total"][name] <= real[name] * factor, name


@pytest.mark.slow
def test_estimates_come_near_before_a_run_and_after_a_round(tmp_path):
    recipe = {
        "environments": {"lakes": LAKES | {"observation": "image", "scenes": {"procedural": 20}}},
        "curriculum": {"rounds": 2, "episodes": 100, "horizon": {"kind": "list", "turns": [6, 4]}},
        "datasets": [{"kind": "path_to_view", "samples": 60}],
    }
    before = planned(tmp_path, **recipe)["estimates"]
    assert before["basis"] == {"lakes": "trial"} and not (tmp_path / "recipe").exists()
    make_run(tmp_path, until="distill", **recipe)
    after = planned(tmp_path, trial=False, **recipe)["estimates"]
    assert after["basis"] == {"lakes": "run"}
    run = make_run(tmp_path, **recipe)
    assert_near(before, taken(run, 1, 2), episodes=1, turns=1.4, frames=2, bytes=1.5)
    assert_near(after, taken(run, 2), episodes=1, turns=1.15, bytes=1.6)


def test_a_budget_of_turns_gives_a_count_of_episodes(tmp_path):
    recipe = {"environments": {"halls": HALLS}, "agent": WALKER, "splits": {"train": 1.0}}
    recipe["curriculum"] = {"steps": 900, "horizon": 12}
    before = planned(tmp_path, **recipe)["estimates"]
    assert_near(before, taken(make_run(tmp_path, **recipe), 1), turns=1, episodes=1.3)


def test_a_model_is_never_asked_and_its_window_bounds_the_prompts(tmp_path):
    def tokens(**keys):
        agent = {"kind": "openai", "model": "none", "endpoints": ["http://127.0.0.1:9/v1"], **keys}
        curriculum = {"episodes": 10, "horizon": 5}
        found = planned(tmp_path, environments={"h": HALLS}, agent=agent, curriculum=curriculum)
        return found["estimates"]["total"]

    whole, windowed = tokens(max_tokens=7), tokens(max_tokens=7, window=1)
    assert whole["reply_tokens"] == windowed["reply_tokens"] == 10 * 5 * 7
    assert whole["prompt_tokens"] > windowed["prompt_tokens"] > 50 * 50
    assert tokens(max_tokens=7, token_budget=20)["prompt_tokens"] == 50 * 20


@pytest.mark.parametrize(
    ("keys", "trial", "cause"),
    [({"broken": 10_000}, True, "its trial failed: .*the floor gave way"), ({}, False, "no trial")],
)
def test_without_a_trial_the_episodes_are_still_counted(tmp_path, keys, trial, cause):
    found = planned(tmp_path, trial, environments={"halls": HALLS | keys})["estimates"]
    assert (found["total"]["episodes"], found["total"]["bytes"]) == (120, 0)
    assert re.search(cause, found["unknown"]["halls"])


def test_the_schedule_is_drawn_with_the_range_that_a_horizon_may_take(tmp_path, capsys):
    stages = [
        {"name": "warm", "rounds": 30, "horizon": 5, "until": {"metric": "success", "above": 0.5}},
        {"name": "main", "horizon": {"kind": "adaptive", "min": 8, "max": 20, "step": 6}},
    ]
    curriculum = {"rounds": 1000, "stages": stages}
    show_plan(planned(tmp_path, environments={"halls": HALLS}, curriculum=curriculum))
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert [line.partition(" 100 episodes")[0] for line in lines if "100 episodes" in line] == [
        "1-30 warm 5 #####",
        "31 main 8 ########",
        "32 main 8 to 14 ########......",
        "33-1000 main 8 to 20 ########............",
    ]
    assert "'warm' ends sooner once success is above 0.5." in lines
    assert any(line.startswith("if horizons always grow 120,000") for line in lines)
