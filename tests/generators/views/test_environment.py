import math
import random

import numpy as np
import pytest

from tests import camera_oracle as oracle
from tests.scenes import make_scene
from worldloom.agents import Episode
from worldloom.generators.views.poses import state_of
from worldloom.render.images import decode_image

START = [1.0, 1.0, 1.5, -90.0, 0.0, 0.0]


def episode(solution=("move_forward",) * 3, horizon=10, **settings):
    scene = make_scene("views", image={"size": 32}, **settings)
    target = scene.rig.follow(tuple(START), solution)
    instance = scene.instance_between(state_of(tuple(START)), state_of(target), solution)
    return Episode(scene, instance, horizon, seed=0)


@pytest.mark.parametrize(
    ("answer", "success"),
    [
        ("1, 2.5, 1.5, -90, 0, 0", True),
        ("1, 2.0, 1.5, -90, 0, 30", True),  # both limits are inclusive
        ("1, 1.999, 1.5, -90, 0, 0", False),
        ("1, 2.5, 1.5, -90, 0, 30.01", False),
        ("1, 2.5, 1.5, 270, 0, -360", True),
        ("[tx=1.0, ty=2.5, tz=1.5, rx=-90°, ry=0°, rz=0°]", True),
    ],
)
def test_the_submitted_pose_is_graded_wherever_the_camera_is(answer, success):
    played = episode()
    played.respond(f"<action>answer({answer})</action>")
    assert (played.stop_reason, played.success) == ("ended", success)
    assert played.reward == pytest.approx(success + 0.1)


def test_a_task_of_one_action_has_half_the_tolerance():
    for ty, success in ((1.25, True), (1.24, False)):
        played = episode(["move_forward"])
        played.respond(f"<action>answer(1, {ty}, 1.5, -90, 0, 0)</action>")
        assert played.success == success


@pytest.mark.parametrize(
    "reply",
    [
        "move_forward",
        "<action></action>",
        "<action>move_forward|fly</action>",
        "<action>answer(1, 2)</action>",
        "<action>answer(nan, 0, 0, 0, 0, 0)</action>",
        "<action>answer(1, 1, 1, 0, 0, 0)|move_up</action>",
        "<action><image></action>",
    ],
)
def test_a_malformed_turn_is_spent_moves_nothing_and_forfeits_the_bonus(reply):
    played = episode()
    turn = played.respond(reply)
    assert (played.state, played.turns_left, turn.observation.pictures) == (played.start, 9, ())
    assert "Nothing was done" in turn.observation.text and "<image>" not in turn.observation.text
    played.respond("<action>answer(1, 2.5, 1.5, -90, 0, 0)</action>")
    assert played.reward == 1


def test_running_out_of_turns_is_not_an_ending():
    played = episode(horizon=2)
    for _ in range(2):
        played.respond("I will try this. <action> MOVE_FORWARD </action>")
    assert (played.stop_reason, played.success, played.reward) == ("horizon", False, 0)


def test_arriving_ends_the_episode_in_mid_turn_and_takes_no_answer():
    played = episode(ending="arrive")
    assert not played.respond("<action>answer(1, 2.5, 1.5, -90, 0, 0)</action>").actions
    turn = played.respond("<action>move_forward|move_forward|move_left</action>")
    assert (turn.actions, played.success, played.reward) == (["move_forward"] * 2, True, 1)


def test_shaping_is_the_published_product_of_two_sigmoids():
    played = episode(shaping=2.0)
    played.respond("<action>answer(1, 1.5, 1.5, -90, 0, 15)</action>")
    assert played.reward == pytest.approx(0.1 + 2 / (1 + math.exp(6)) / (1 + math.exp(-3)))


def test_the_opening_shows_target_start_and_overhead_but_not_the_targets_pose():
    played = episode()
    scene, target = played.scene, state_of((1.0, 2.5, 1.5, -90.0, 0.0, 0.0))
    keys = [picture.key for picture in played.opening.pictures]
    assert keys == [scene.key(target), scene.key(played.start), "overhead"]
    assert played.opening.text.count("<image>") == 3 and "ty=2.5000" not in played.opening.text


@pytest.mark.parametrize("snap", [True, False])
def test_instances_are_usable_apart_and_half_of_them_long(snap):
    scene = make_scene("views", seed=3, image={"size": 96}, snap=snap)
    instances = list(scene.draw_instances(random.Random(0), 20))
    assert sorted(instance["length"] for instance in instances) == ["long"] * 10 + ["short"] * 10
    for instance in instances:
        start, target = oracle.load(instance["start"]), oracle.load(instance["target"])
        metres, degrees = oracle.errors(start, target)
        assert oracle.same(oracle.follow(start, instance["solution"], snap), target)
        assert not oracle.within_tolerance(start, target)
        assert (math.hypot(metres / 0.5, degrees / 30) > 3 - 1e-6) == (instance["length"] == "long")
        drawings = [picture.draw() for picture in scene.start(instance, 0).opening().pictures]
        assert [drawing.flaw for drawing in drawings] == [None] * 3
        assert all(np.std(decode_image(drawing.data)) > 3 for drawing in drawings)


def test_the_expert_recovers_from_anywhere():
    scene, rng = make_scene("views", image={"size": 32}), random.Random(4)
    for instance in scene.draw_instances(rng, 6):
        played = Episode(scene, instance, 10, 0)
        played.respond(f"<action>{'|'.join(rng.choices(scene.actions, k=12))}</action>")
        actions = [*played.environment.expert_actions(), "move_up", "move_down"]
        played.respond(f"<action>{'|'.join(actions)}</action>")
        played.respond(f"<action>{played.environment.answer_here()}</action>")
        assert played.success


def test_depth_tells_how_much_of_a_view_others_have_seen():
    scene = make_scene("views", seed=3, image={"size": 32})
    pose = tuple(next(iter(scene.draw_instances(random.Random(0), 1)))["start"][:3])
    ahead, aside, behind = (state_of((*pose, -90.0, 0.0, rz)) for rz in (0.0, 29.0, 180.0))
    assert scene.share_seen(ahead, [ahead]) == pytest.approx(1, abs=0.02)
    assert scene.share_seen(ahead, [aside]) == pytest.approx(0.5, abs=0.1)  # half of 58°
    assert scene.share_seen(ahead, [behind]) == 0
