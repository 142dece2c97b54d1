from collections import Counter

import pytest

from benchmarks.frontier import start_share
from tests.needs import shared
from tests.runs import LAKES, ROOMS, make_run, rows


def success(run):
    return run.status()["rounds"][0]["metrics"]["success"]


@pytest.mark.parametrize("ending", ["submit", "arrive"])
@pytest.mark.parametrize("horizon", [3, 12])
def test_the_expert_solves_every_view_instance_within_any_horizon(tmp_path, ending, horizon):
    rooms = ROOMS | {"ending": ending, "image": {"size": 32}}
    curriculum = {"episodes": 8, "horizon": horizon}
    run = make_run(tmp_path, environments={"rooms": rooms}, agent="expert", curriculum=curriculum)
    assert success(run) == 1


def test_noise_takes_the_expert_off_its_path_and_it_recovers(tmp_path):
    keys = {"environments": {"rooms": ROOMS}, "curriculum": {"episodes": 8, "horizon": 40}}
    plain = make_run(tmp_path, "plain", agent="expert", **keys)
    noisy = make_run(tmp_path, "noisy", agent={"kind": "expert", "noise": 0.3}, **keys)
    assert success(noisy) == 1
    assert noisy.table("steps").count_rows() > 1.2 * plain.table("steps").count_rows()


def test_random_takes_each_action_about_equally_and_as_many_a_turn_as_allowed(tmp_path):
    keys = {"environments": {"lakes": LAKES}, "held_out": {"share": 0}}
    steps = rows(make_run(tmp_path, agent="random", curriculum={"episodes": 400}, **keys), "steps")
    counts = Counter(action for step in steps for action in step["actions"])
    assert len(counts) == 4 and min(counts.values()) > 0.85 * max(counts.values())
    assert {len(step["actions"]) for step in steps} == {1, 2}


def test_frontier_keeps_out_of_the_void_and_learns_from_earlier_rounds(tmp_path):
    scenes = {"path": str(shared("data/scenes/living_room.ply"))}
    room = {"kind": "views", "scenes": scenes, "image": {"size": 32}}
    keys = {"environments": {"room": room}, "curriculum": {"rounds": 3, "episodes": 30}}

    def usable_shares(run):
        counts = [m.counts for m in run.log.manifests if m.stage == "explore"]
        drawn = [sum(n for name, n in c.items() if name.startswith("pictures/")) for c in counts]
        return [c["pictures/usable"] / total for c, total in zip(counts, drawn, strict=True)]

    by_chance = usable_shares(make_run(tmp_path, "random", agent="random", **keys))
    by_frontier = usable_shares(make_run(tmp_path, "frontier", agent="frontier", **keys))
    assert min(by_frontier[1:]) > 1.4 * max(by_chance[1:])
    assert by_frontier[-1] > by_frontier[0]


def test_frontier_seeks_views_at_which_a_question_can_start(tmp_path):
    rooms = ROOMS | {"scenes": {"procedural": 1}, "image": {"size": 32}}
    keys = {"environments": {"rooms": rooms}, "curriculum": {"episodes": 12, "horizon": 20}}
    by_chance, by_frontier = (
        start_share(make_run(tmp_path, kind, agent=kind, **keys)) for kind in ("random", "frontier")
    )
    assert by_frontier > 0.7 > 0.3 > by_chance


def test_frontier_tries_more_of_a_lake_than_chance_does(tmp_path):
    lakes = LAKES | {"size": 6, "slip": 0.0, "scenes": {"procedural": 4}}
    keys = {"environments": {"lakes": lakes}, "curriculum": {"rounds": 2, "steps": 200}}
    edges = {
        kind: make_run(tmp_path, kind, agent=kind, **keys).status()["rounds"][-1]["metrics"]
        for kind in ("random", "frontier")
    }
    assert edges["frontier"]["observed_edges"] > 1.3 * edges["random"]["observed_edges"]
