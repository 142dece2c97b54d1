import json

import numpy as np
import pytest

from worldloom.agents.replies import format_reply
from worldloom.generators.robot_code.solutions import perception
from worldloom.generators.robot_code.solutions.programs import (
    novice_program,
    program_using,
    reference_program,
)
from worldloom.generators.robot_code.solutions.skills import perch, pick, put, strike
from worldloom.generators.robot_code.tasks import TASKS

SENSORS_AND_MOTORS = {"camera", "sense", "move", "grip", "release", "wait", "finish"}


def play(episode, code):
    """With the solutions' skills, and `ask` for the true place of a thing."""
    turn = episode.respond(
        format_reply([program_using([perception.ask, pick, put, perch, strike], code)])
    )
    assert "Error" not in turn.observation.text
    return episode.success


def place_of(episode, name):
    return episode.environment.service.simulation.data.body(name).xpos.copy()


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.slow
def test_the_reference_solves_a_task_from_the_sensors_alone(sit, task):
    for seed in range(4):
        episode = sit(task, seed)
        [record] = episode.respond(format_reply([reference_program(task)])).records
        assert (episode.success, episode.reward, episode.stop_reason) == (True, 1, "ended")
        assert {call[0] for call in json.loads(record)["calls"]} <= SENSORS_AND_MOTORS


@pytest.mark.parametrize("task", TASKS)
def test_doing_nothing_scores_nothing(sit, run, task):
    episode = sit(task)
    run(episode, "robot.wait(5)\nrobot.finish()")
    assert (episode.success, episode.reward, episode.stop_reason) == (False, 0, "ended")


def test_an_instance_that_is_solved_already_or_lacks_a_thing_is_refused(sit):
    scene = sit("stack").scene
    [green] = scene.spec["props"]
    with pytest.raises(ValueError, match="solved before it begins"):
        scene.start({"props": [green | {"name": "red cube", "above": 0.04}]}, 0)
    with pytest.raises(KeyError, match="red cube"):
        scene.start({"props": []}, 0)


@pytest.mark.parametrize(("miss", "solved"), [(0.008, True), (0.012, False)])
def test_reach_and_stack_are_graded_as_they_are_worded(sit, miss, solved):
    code = f"x, y, top, _ = ask(robot, 'marker')\nrobot.move(x, y + {miss}, top - 0.015)"
    assert play(sit("reach", state=True), code) == solved
    code = (
        "x, y, top, yaw = ask(robot, 'green cube')\npick(robot, ask(robot, 'red cube'), 0.02)\n"
        f"put(robot, x, y + {miss}, top + 0.021, 0)"
    )
    assert play(sit("stack", state=True), code) == solved


def test_a_thing_that_is_still_held_does_not_count(sit):
    episode = sit("stack", state=True)
    code = (
        "x, y, top, yaw = ask(robot, 'green cube')\npick(robot, ask(robot, 'red cube'), 0.02)\n"
        "robot.move(x, y, 0.2, speed=0.2)\nrobot.move(x, y, top + 0.02)"
    )
    assert not play(episode, code)
    assert play(episode, "robot.release()")


def test_a_block_that_is_turned_wrongly_does_not_go_in(sit):
    code = (
        "x, y, _, yaw = ask(robot, 'socket')\npick(robot, ask(robot, 'block'), 0.02)\n"
        "put(robot, x, y, 0.051, yaw + {})"
    )
    assert play(sit("insert", state=True), code.format(0))
    assert not play(sit("insert", state=True), code.format(1.57))


def test_a_light_cube_in_the_bin_cannot_be_taken_out(sit):
    episode = sit("heaviest", state=True)
    light, _, heavy = sorted(episode.environment.instance["props"], key=lambda cube: cube["mass"])
    drop = (
        "x, y, rim, yaw = ask(robot, 'bin')\npick(robot, ask(robot, '{name}'), 0.02)\n"
        "put(robot, x, y, rim + 0.012, yaw)"
    )
    assert not play(episode, drop.format(**light))
    for half_open in ("", "robot.grip()\n"):
        play(
            episode, f"{half_open}pick(robot, ask(robot, '{light['name']}'), 0.02)\nrobot.release()"
        )
        assert place_of(episode, light["name"])[2] < 0.025
    assert not play(episode, drop.format(**heavy))


def test_a_puck_that_slides_too_far_is_lost_but_for_a_reset(sit):
    episode = sit("slide", state=True, resets=1)
    assert not play(episode, "strike(robot, ask(robot, 'puck'), 0.2, 1.2)")
    lost = place_of(episode, "puck")
    assert lost[1] > 0.05
    play(episode, "pick(robot, ask(robot, 'puck'), 0.009)")
    assert place_of(episode, "puck") == pytest.approx(lost, abs=1e-4)
    play(episode, "robot.reset()")
    assert episode.respond(format_reply([reference_program("slide")])).reward == 1


def test_a_bar_set_down_by_its_middle_falls(sit):
    code = "pick(robot, ask(robot, 'bar'), 0.012)\nperch(robot, ask(robot, 'post'), {})"
    for seed in range(2):
        [bar] = sit("balance", seed).environment.instance["props"]
        assert not play(sit("balance", seed, state=True), code.format(0))
        assert play(sit("balance", seed, state=True), code.format(bar["offset"]))


def test_the_force_sensor_reads_a_held_things_weight_and_its_lever(sit):
    episode = sit("balance", state=True)
    [bar] = episode.environment.instance["props"]
    play(episode, "pick(robot, ask(robot, 'bar'), 0.012)\nrobot.move(0, 0, 0.2, 0, speed=0.1)")
    felt, weight = episode.environment.service.sense(), 9.81 * bar["mass"]
    assert felt["force"] == pytest.approx([0, 0, -weight], abs=0.005)
    assert felt["torque"] == pytest.approx([0, weight * bar["offset"], 0], abs=0.001)


@pytest.mark.parametrize("camera", ["top", "front"])
def test_a_cameras_depth_and_calibration_put_a_ball_where_it_is(sit, run, camera):
    episode = sit("reach")
    code = f"print(points_of(robot, '{camera}', 'marker').round(4).tolist()[::3])"
    points = np.array(json.loads(run(episode, program_using([perception.points_of], code))))
    radii = np.linalg.norm(points - place_of(episode, "marker"), axis=1)
    assert len(points) > 20 and radii == pytest.approx(0.015, abs=0.0006)


def test_the_novice_needs_true_state_for_one_task_and_resets_for_another(sit):
    def wins(task, state, resets):
        episodes = [sit(task, seed, state=state, resets=resets) for seed in range(3)]
        for episode in episodes:
            episode.respond(format_reply([novice_program(task, state, resets)]))
            assert episode.measures["refused_calls"] == 0
        return sum(episode.success for episode in episodes)

    assert wins("insert", False, 5) < wins("insert", True, 0) == 3
    assert wins("slide", True, 0) < wins("slide", True, 5) == 3
