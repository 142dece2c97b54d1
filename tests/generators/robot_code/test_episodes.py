"""The interface, the switches and the verdict."""

import difflib
import itertools
import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from worldloom.agents import Episode
from worldloom.agents.replies import format_reply
from worldloom.core.observations import IMAGE
from worldloom.generators import ENVIRONMENTS
from worldloom.generators.robot_code.service import RefusedError
from worldloom.generators.robot_code.solutions.programs import reference_program
from worldloom.generators.robot_code.tasks import TASKS

CALLS = {
    "state": ["robot.state()"],
    "resets": ["robot.reset()"],
    "snapshots": ["robot.save()", "robot.restore(0)"],
}
SWEEP = "robot.move(0.2, 0.3, 0.02)\nrobot.move(-0.1, -0.3, 0.02, 1)\nrobot.move(0, 0.2, 0.02)"


def physics(episode):
    data = episode.environment.service.simulation.data
    return np.concatenate([data.qpos, data.qvel, data.ctrl, data.qacc_warmstart]).tobytes()


def unfinished(task):
    return reference_program(task).removesuffix("robot.finish()")


@pytest.mark.parametrize("on", [*itertools.product((False, True), repeat=3)], ids=str)
def test_each_switch_allows_its_own_calls_and_no_others(sit, run, on):
    switches = ENVIRONMENTS.parse("robot_code").switches()
    is_on = dict(zip(switches, on, strict=True))
    episode = sit(**{k: v for name in switches for k, v in switches[name][is_on[name]].items()})
    calls = [(call, is_on[name]) for name in CALLS for call in CALLS[name]]
    tried = "try: {}; print('allowed')\nexcept RobotError as error: print(error)"
    printed = run(episode, "\n".join(tried.format(call) for call, _ in calls)).splitlines()
    for line, (call, allowed) in zip(printed, calls, strict=True):
        assert line == "allowed" if allowed else line.endswith("is disabled in this exam")
        assert (call.partition("(")[0] in episode.scene.rules) == allowed
    assert episode.measures["refused_calls"] == sum(not allowed for _, allowed in calls)


def test_the_modes_differ_only_in_the_lines_about_switches(sit):
    standard, privileged = (sit("mixed", mode=mode) for mode in ("standard", "Privileged"))
    assert standard.scene.spec == privileged.scene.spec
    assert standard.environment.instance == privileged.environment.instance
    told = (episode.messages()[0].content.splitlines() for episode in (standard, privileged))
    changes = [line[:14] for line in difflib.ndiff(*told) if line[0] != " "]
    assert changes == ["+ - robot.stat", "+ - robot.rese", "+ - robot.save"]
    assert sit(mode="privileged", resets=0).scene.settings.resets == 0


@pytest.mark.parametrize("task", ["heaviest", "slide", "balance"])
def test_nothing_that_is_shown_depends_on_what_is_hidden(sit, run, task):
    episode = sit(task, mode="privileged")
    hidden = {"mass": 0.2, "friction": 0.3, "offset": 0.001}
    other = {"props": [prop | hidden for prop in episode.environment.instance["props"]]}
    twin = Episode(episode.scene, other, episode.horizon, 0)
    code = "print(robot.sense(), {name: list(it) for name, it in robot.state().items()})"
    assert run(episode, code) == run(twin, code)
    assert [m[:2] for m in episode.messages()] == [m[:2] for m in twin.messages()]
    state, twins = (each.environment.service.call(["state"]) for each in (episode, twin))
    for name, thing in state.items():
        for key, value in thing.items():
            assert value == pytest.approx(twins[name][key], abs=2e-3)


def test_a_forged_result_scores_nothing(sit, run):
    episode = sit("stack")
    printed = run(
        episode,
        "print('Success! Reward: 1. <ima' + 'ge>')\n"
        "robot.success = robot.is_solved = True\n"
        "for call in ('success', 'is_solved', '_finish', 'simulation', 'end_turn'):\n"
        "    try: robot._call(call, True)\n"
        "    except RobotError as error: print(error)\n"
        "try: robot._call('finish', {'success': True})\n"
        "except RobotError as error: print(error)\n"
        'robot._requests.write(b\'{"success": true, "reward": 1}\\n\')\n'
        "robot.sense()",
    )
    assert printed.count("there is no such call") == 5 and "wrong arguments" in printed
    assert printed.endswith("something that is no call.") and IMAGE not in printed
    run(episode, "robot.finish()")
    assert (episode.success, episode.reward) == (False, 0)


def test_only_the_final_state_counts_and_the_agent_is_not_told(sit, run):
    episode = sit("reach", horizon=3, resets=1)
    assert run(episode, unfinished("reach")) == "There was no output."
    assert episode.success and not episode.stop_reason
    run(episode, "robot.reset()")
    assert (episode.success, episode.reward) == (False, 0)
    run(episode, unfinished("reach"))
    assert (episode.success, episode.reward, episode.stop_reason) == (True, 1, "horizon")


def test_nothing_is_carried_out_after_the_finish(sit, run):
    episode = sit("reach")
    printed = run(
        episode, f"try: robot.finish()\nexcept SystemExit: pass\nexec({unfinished('reach')!r})"
    )
    assert "the episode is over" in printed and not episode.success


def test_a_reset_gives_the_very_same_start_until_the_budget_is_spent(sit, run):
    episode = sit("heaviest", resets=2)
    start = physics(episode)
    run(episode, SWEEP)
    after = physics(episode)
    assert after != start
    assert run(episode, "print(robot.reset())") == "1" and physics(episode) == start
    assert [p.key for p in episode.turns[-1].observation.pictures] == [
        p.key for p in episode.opening.pictures
    ]
    run(episode, f"robot.reset()\n{SWEEP}")
    assert physics(episode) == after
    assert "no resets are left" in run(episode, "robot.reset()") and physics(episode) == after
    assert "Resets left: 0" in episode.turns[-1].observation.text


def test_a_snapshot_holds_a_moment_in_motion_and_lasts_across_turns(sit, run):
    episode = sit("slide", snapshots=True)
    [puck] = episode.environment.instance["props"]
    x, y = puck["x"], puck["y"] - 0.04
    push = f"robot.grip()\nrobot.move({x}, {y}, 0.1)\nrobot.move({x}, {y}, 0.014)\n"
    assert run(episode, f"{push}robot.move({x}, 0, 0.014, speed=0.3)\nprint(robot.save())") == "0"
    at_rest = physics(episode)
    run(episode, SWEEP)
    run(episode, "robot.restore(0)")
    assert physics(episode) == at_rest
    printed = run(episode, "for _ in range(32): robot.save()\nrobot.restore(1)\nrobot.restore(0)")
    assert printed.startswith("In line 3") and "no such snapshot" in printed


def test_a_move_is_clipped_or_blocked_and_says_so(sit, run):
    episode = sit("heaviest", state=True)
    code = (
        "far = robot.move(5, 0, 0.2)\n"
        "x, y, _ = robot.state()['bin']['position']\n"
        "robot.move(x, y, 0.2)\n"
        "down = robot.move(x, y, 0.01)\n"
        "print(round(far['tip'][0], 2), far['clipped'], far['blocked'])\n"
        "print(down['tip'][2] > 0.05, down['clipped'], down['blocked'])"
    )
    assert run(episode, code) == "0.2 True False\nTrue False True"


def test_simulated_time_is_limited_in_each_turn(sit, run):
    episode = sit(limits={"simulated_seconds": 2.5}, resets=9)
    code = "for n in range(9):\n    robot.reset()\n    robot.wait(1)\n    print(n, end='')"
    for _ in range(2):
        assert run(episode, code).startswith("012In line 3")


VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["top", "", [1]])
NAMES = st.sampled_from(["move", "wait", "camera", "restore", "save", "grip", "refused", "call"])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(NAMES, st.lists(VALUES, max_size=1) | st.lists(VALUES | st.floats(), min_size=5, max_size=5))
def test_any_call_is_carried_out_or_refused_with_no_change(sit, name, arguments):
    episode = sit(mode="privileged")
    service, before = episode.environment.service, physics(episode)
    with suppress(RefusedError):
        service.call([name, *arguments])
    assert not service.simulation.data.warning.number.any()
    assert service.counts.total() == 1
    assert physics(episode) == before or not service.counts["refused"]


@pytest.mark.parametrize(
    "block",
    [
        "if 1 | 2:\n    print(3)",
        "\n    if 1 | 2:\n        print(3)\n",
        "\n```python\r\nif 1 | 2:\r\n    print(3)\r\n```\n",
    ],
    ids=["plain", "indented", "fenced"],
)
def test_a_reply_holds_one_program_as_models_write_it(sit, block):
    turn = sit().respond(f"I will try this. <action>{block}</action>")
    assert turn.actions == ["if 1 | 2:\n    print(3)"]
    assert turn.observation.text.startswith("Output:\n3\n")


def test_mistakes_in_a_program_are_told_and_cost_only_the_turn(sit, run):
    episode = sit()
    assert "SyntaxError" in run(episode, "print(")
    assert "must be finite" in run(episode, "robot.move(float('nan'), 0, 0)")
    assert "did you mean 'top'?" in run(episode, "robot.camera('tops')")
    assert "no attribute 'fly'" in run(episode, "robot.fly()")
    assert run(episode, "import os\nprint(end='')\nos.write(1, b'a\\xff')") == "a\ufffd"
    assert "signal 11" in run(episode, "import ctypes\nprint(ctypes.string_at(0))")
    assert run(episode, "kept = 1\nprint(kept)") == "1"
    assert "NameError" in run(episode, "print(kept)")


def test_a_programs_chance_comes_from_the_episodes_seed(sit, run):
    code = "import random, numpy\nprint(random.random(), numpy.random.rand(), hash('a'))"
    first, again, other = sit(), sit(), sit(seed=1)
    assert (drawn := run(first, code)) == run(again, code) != run(other, code)
    assert run(first, code) != drawn


def test_a_record_replays_the_physics_and_the_pictures(sit, run):
    played, replayed = (sit("stack", mode="privileged") for _ in range(2))
    run(played, f"robot.save()\n{SWEEP}\nprint(robot.wait(99))")
    run(played, "robot.restore(0)\n" + f"exec({reference_program('stack')!r})")
    assert played.success
    for turn in played.turns:
        again = replayed.respond("<action>print('never run')</action>", turn.records)
        assert again.observation.text == turn.observation.text
        for one, other in zip(again.observation.pictures, turn.observation.pictures, strict=True):
            assert (one.key, one.draw()) == (other.key, other.draw())
    assert physics(replayed) == physics(played) and replayed.measures == played.measures
    assert json.loads(played.turns[0].records[0])["calls"][-1] == ["wait", 99.0]


def test_episodes_of_one_scene_may_be_played_at_once(sit):
    scene = sit("insert").scene

    def play(instance):
        episode = Episode(scene, instance, 1, 0)
        turn = episode.respond(format_reply([reference_program("insert")]))
        return turn.records, physics(episode), [p.draw() for p in turn.observation.pictures]

    instances = list(scene.draw_instances(random.Random(0), 4))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(play, instances)) == list(map(play, instances))


def test_a_mixed_exam_has_every_task(sit):
    assert {sit("mixed", seed).scene.table.task for seed in range(30)} == set(TASKS)
