import math
import random
import sys

import numpy as np
import pytest

from tests.needs import library
from tests.runs import make_run, rows, write_recipe
from worldloom import InputError, pipeline
from worldloom.agents import Episode
from worldloom.agents.replies import parse_reply
from worldloom.generators import BadActionError
from worldloom.generators.manipulation.actions import read_action
from worldloom.generators.manipulation.spec import Arrangement
from worldloom.generators.manipulation.tasks import APPLE, GREEN, PURPLE, RED, is_solved
from worldloom.pipeline.preflight.plan import checked_plan
from worldloom.render.images import decode_image

TABLES = {
    "kind": "manipulation",
    "scenes": {"procedural": 3},
    "instances_per_scene": 2,
    "image": {"size": 48},
}


def planned(folder, environment=TABLES, **keys):
    path = write_recipe(folder, environments={"tables": environment}, **keys)
    return checked_plan(pipeline.load_recipe(path))


@pytest.mark.parametrize(
    "text, canonical",
    [
        (" Pick ( 10.4, -20 , 19.6 )", "pick(10,-20,20)"),
        ("place(999,-1e9,-0.0)", "place(200,-300,10)"),
        ("PUSH(-0.2,0,20,+5,301,500)", "push(0,0,20,5,300,160)"),
    ],
)
def test_actions_are_rounded_and_clipped(text, canonical):
    assert str(read_action(text)) == canonical == str(read_action(canonical))


@pytest.mark.parametrize(
    "text", ["pick", "lift(1,2,3)", "pick(1,2)", "push(1,2,3)", "pick(1,2,nan)", "place(x,y,z)"]
)
def test_a_malformed_action_is_told_its_form(text):
    with pytest.raises(BadActionError, match=r"\(x1?,y1?,z"):
        read_action(text)


def test_the_example_in_the_prompt_is_a_valid_reply(start):
    environment = start("align")
    system = Episode(environment.scene, environment.instance, 3, 0).messages()[0].content
    assert [text[:4] for text in parse_reply(system, environment.scene)] == ["pick", "plac"]


@pytest.mark.parametrize("difficulty", ["easy", "hard"])
@pytest.mark.parametrize("task", ["align", "place", "stack", "drawer"])
def test_the_expert_solves_a_task_within_the_published_six_actions(start, task, difficulty):
    for seed in range(3):
        environment = start(task, seed, difficulty=difficulty)
        outcomes = [environment.step(text) for text in environment.expert_actions()]
        assert len(outcomes) <= 6
        assert [outcome.success for outcome in outcomes] == [False] * (len(outcomes) - 1) + [True]


@pytest.mark.parametrize(
    "task, gains",
    [("align", [0, 2, 0, 8]), ("stack", [0, 2, 0, 8]), ("drawer", [2, 0, 2, 6])],
)
def test_each_milestone_is_rewarded_once_less_the_cost_of_its_actions(start, task, gains):
    environment = start(task, obstructed=task == "drawer")
    rewards = [environment.step(text).reward for text in environment.expert_actions()]
    assert rewards == pytest.approx([gain - 0.1 for gain in gains])


def test_undoing_a_stage_takes_its_reward_back(start):
    environment = start("stack", action_cost=0.0)
    for text in environment.expert_actions()[:2]:
        environment.step(text)
    x, y, z = Arrangement.of(environment.state()).position(RED)
    assert environment.step(f"pick({x},{y},{z})").reward == -2


def test_a_stack_counts_only_in_order_and_let_go(start):
    table = start("stack").scene.table
    size = table.thing(RED).size

    def tower(*names, **rest):
        poses = {name: [0, 0, size // 2 + size * level] for level, name in enumerate(names)}
        return Arrangement(poses, **rest)

    assert is_solved(table, tower(GREEN, RED, PURPLE))
    assert not is_solved(table, tower(RED, GREEN, PURPLE))
    assert not is_solved(table, tower(GREEN, RED, PURPLE, held=(PURPLE,)))


def test_a_skill_that_needs_the_other_kind_of_hand_does_nothing(start):
    environment = start("align")
    empty, pick = environment.state(), environment.expert_actions()[0]
    environment.step("place(0,0,20)")
    assert environment.state() == empty
    environment.step(pick)
    full = environment.state()
    environment.step("push(0,0,20,50,0,20)")
    assert environment.state() == full != empty


@pytest.mark.parametrize("task", ["align", "place", "stack", "drawer"])
def test_the_expert_recovers_from_random_actions(start, task):
    environment = start(task, seed=4, difficulty="medium")
    before = environment.state()
    for text in environment.random_actions(random.Random(0), 3):
        environment.step(text)
    assert environment.state() != before
    assert [environment.step(text) for text in environment.expert_actions()][-1].success


def test_a_picture_alone_does_not_tell_of_the_apple_in_a_shut_drawer(start):
    for observation, is_told in (("image", False), ("both", True)):
        environment = start("drawer", observation=observation)
        scene, first = environment.scene, environment.state()
        for text in environment.expert_actions():
            environment.step(text)
        assert APPLE in dict(scene.facts(first))
        assert ("drawer", "shut") in scene.facts(environment.state())
        assert (APPLE in dict(scene.facts(environment.state()))) == is_told
        assert (APPLE in dict(scene.foreseeable(first, [environment.state()]))) == is_told


def test_pictures_have_x_towards_the_viewer_and_y_to_the_right(start):
    scene = start("align", image={"format": "png"}).scene

    def red_pixel(x, y):
        poses = {RED: [x, y, 20, 1000, 0, 0, 0], GREEN: [0, 0, 20, 1000, 0, 0, 0]}
        pixels = decode_image(scene.show(Arrangement(poses).state).pictures[0].draw().data)
        return np.argwhere((pixels[..., 0] > 120) & (pixels[..., 1] < 55)).mean(axis=0)

    (far_row, left), (near_row, right) = red_pixel(-200, -300), red_pixel(200, 300)
    assert far_row + 80 < near_row and left < 64 and right > 192


@pytest.mark.parametrize("agent", ["random", "frontier", {"kind": "expert", "noise": 0.2}])
@pytest.mark.slow
def test_runs_verify_and_hold_only_steps_that_were_taken(tmp_path, agent):
    library("mujoco")
    kinds = ["state_estimation", "transition_prediction", "inverse_dynamics", "path_to_view"]
    datasets = [{"kind": kind, "samples": 3, "reasoning": True} for kind in kinds]
    datasets.append({"kind": "world_model_dialogue", "samples": 3, "episodes": "all"})
    curriculum = {"episodes": 6, "group": 2, "horizon": {"kind": "fixed", "turns": 3}}
    run = make_run(
        tmp_path,
        environments={"tables": TABLES},
        splits={"train": 1.0, "validation": 0.0, "test": 0.0},
        agent=agent,
        curriculum=curriculum,
        datasets=datasets,
    )
    findings = pipeline.verify(run.url, workers=1)
    assert findings.ok and findings.rows["episodes", "replayed"] == 6
    assert {sample["kind"] for sample in rows(run, "samples")} == {d["kind"] for d in datasets}
    edges = rows(run, "edges")
    assert {edge["origin"] for edge in edges} == {"observed"}
    assert sum(edge["source"] != edge["target"] for edge in edges) > 0.7 * len(edges)


@pytest.mark.parametrize(
    "kind, reason",
    [
        ("view_distance", "shortest"),
        ("action_sequence", "shortest"),
        ("hindsight", "goal|shortest"),
    ],
)
def test_kinds_that_claim_a_shortest_way_are_refused(tmp_path, kind, reason):
    library("mujoco")
    with pytest.raises(InputError, match=f"cannot be made from 'tables'.*({reason})"):
        planned(tmp_path, datasets=[{"kind": kind}])


def test_planning_says_that_mujoco_is_missing(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mujoco", None)
    with pytest.raises(InputError, match=r"pip install '\.\[robots\]'"):
        planned(tmp_path)


def test_an_obstruction_needs_a_spare_cube(tmp_path):
    with pytest.raises(InputError, match="spare_cubes"):
        planned(tmp_path, TABLES | {"obstructed": True})


@pytest.mark.parametrize("twist", [0, 10, 45])
def test_twist_bounds_how_far_things_start_turned(start, twist):
    instances = start("stack", twist=twist).scene.draw_instances(random.Random(0), 20)
    poses = [pose for instance in instances for pose in instance["start"]["poses"].values()]
    largest = max(abs(math.degrees(2 * math.atan2(pose[6], pose[3]))) for pose in poses)
    assert 0.8 * twist <= largest <= twist + 0.1


@pytest.mark.parametrize("target_size, is_inside", [(40, False), (80, True)])
def test_target_size_sets_how_far_off_centre_a_cube_may_lie(start, target_size, is_inside):
    environment = start("place", target_size=target_size)
    table, arrangement = environment.scene.table, Arrangement.of(environment.state())
    for target in table.targets:
        arrangement.poses[target.thing][:2] = target.centre[0] + 30, target.centre[1]
    assert is_solved(table, arrangement) == is_inside
