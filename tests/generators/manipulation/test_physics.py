import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.needs import library
from worldloom.generators.manipulation.actions import WORKSPACE, action, read_action
from worldloom.generators.manipulation.arm import FINGERS, JOINTS
from worldloom.generators.manipulation.bench import Bench
from worldloom.generators.manipulation.simulation import Simulation
from worldloom.generators.manipulation.spec import Arrangement
from worldloom.generators.manipulation.tasks import GREEN, RED


def arrangement(environment):
    return Arrangement.of(environment.state())


class Watched:
    """MuJoCo, noting the positions around each step of the physics."""

    def __init__(self, mujoco):
        self._mujoco, self.steps = mujoco, []

    def __getattr__(self, name):
        return getattr(self._mujoco, name)

    def mj_step(self, model, data, count):
        for _ in range(count):
            before = data.qpos.copy()
            self._mujoco.mj_step(model, data)
            assert not (data.xfrc_applied.any() or data.qfrc_applied.any())
            self.steps.append((before, data.qpos.copy()))


def test_the_servos_reach_every_corner_of_the_workspace():
    library("mujoco")
    simulation = Simulation([])
    simulation.reset((0.0, 0.0, 0.2))
    for corner, yaw in zip(itertools.product(*WORKSPACE), itertools.cycle((0.0, 0.5))):
        goal = tuple(part / 1000 for part in corner)
        assert simulation.move(goal, yaw=yaw)
        simulation.settle()
        assert simulation.tip == pytest.approx(goal, abs=5e-4)
        hand = simulation.data.site("tip").xmat.reshape(3, 3)
        assert hand[:, 0] == pytest.approx((np.cos(yaw), np.sin(yaw), 0), abs=2e-3)


def test_only_the_arm_is_driven_and_nothing_is_welded(start):
    model = Bench(start("drawer").scene.table).simulation.model
    driven = [model.joint(joint).name for joint in model.actuator_trnid[:, 0]]
    assert driven == [*JOINTS, *FINGERS]
    assert (model.neq, model.nmocap, model.ntendon) == (0, 0, 0)


@pytest.mark.parametrize("task", ["stack", "drawer"])
def test_nothing_jumps_while_a_task_is_solved(start, task):
    environment = start(task, difficulty="hard")
    bench, now = Bench(environment.scene.table), arrangement(environment)
    watched = bench.simulation.mujoco = Watched(bench.simulation.mujoco)
    for text in environment.expert_actions():
        now = bench.after(now, read_action(text))
    assert environment.scene.outcomes(now.state, text) == []
    model = bench.simulation.model
    places = [model.joint(name).qposadr[0] + axis for name in now.poses for axis in range(3)]
    before, after = (np.array(side)[:, places] for side in zip(*watched.steps, strict=True))
    assert np.abs(after - before).max() < 2 * model.opt.timestep  # under 2 m/s
    # Between steps things stay as they are, but for the rounding at the end of each action.
    edits = np.abs(before[1:] - after[:-1]).max(axis=1)
    assert edits.max() <= 0.0005 and np.count_nonzero(edits) < len(environment.expert_actions())


def test_slippery_fingers_lift_nothing(start):
    environment = start("align")
    bench, before = Bench(environment.scene.table), arrangement(environment)
    pick = read_action(action("pick", before.position(RED)))
    lifted = bench.after(before, pick)
    assert lifted.held == (RED,) and lifted.position(RED)[2] > 150
    bench.simulation.model.geom_friction[:, 0] = 0.01
    slipped = bench.after(before, pick)
    assert slipped.held == () and slipped.position(RED)[2] < 30


def test_a_pick_beside_a_cube_changes_nothing(start):
    environment = start("align")
    before = environment.state()
    x, y, z = arrangement(environment).position(RED)
    environment.step(action("pick", (x - np.sign(x) * 45, y, z)))
    assert environment.state() == before


@pytest.mark.parametrize("side, height", [(-1, 10), (-1, 20), (1, 10), (1, 20)])
def test_a_push_goes_all_the_way_and_moves_only_what_it_meets(start, side, height):
    table = start("place").scene.table
    poses = {RED: [0, 0, 20, 1000, 0, 0, 0], GREEN: [0, 150, 20, 1000, 0, 0, 0]}
    push = action("push", (-60 * side, 0, height), (150 * side, 0, height))
    after = Bench(table).after(Arrangement(poses), read_action(push))
    touching = 150 + 9 + table.thing(RED).size / 2
    assert after.position(RED)[:2] == pytest.approx((touching * side, 0), abs=5)
    assert after.position(GREEN)[:2] == (0, 150)


def test_a_cube_let_go_past_the_edge_of_another_falls_off(start):
    environment = start("stack")
    x, y, z = arrangement(environment).position(GREEN)
    environment.step(environment.expert_actions()[0])
    environment.step(action("place", (x + z + 6, y, 3 * z + 2)))
    assert arrangement(environment).position(RED)[2] == z


def test_the_hand_stops_on_the_cabinet_and_the_drawer_stays_shut(start):
    environment = start("drawer", obstructed=True)
    before = environment.state()
    environment.step(action("pick", (*environment.scene.table.cabinet.centre, 10)))
    assert environment.state() == before


@pytest.mark.parametrize("task", ["stack", "drawer"])
def test_a_step_does_not_depend_on_what_was_simulated_before(start, task):
    environment, rng = start(task, difficulty="hard"), random.Random(1)
    for _ in range(10):
        before = arrangement(environment)
        [text] = environment.random_actions(rng, 1)
        ended = environment.step(text).ended
        fresh = Bench(environment.scene.table)
        assert fresh.after(before, read_action(text)).state == environment.state()
        if ended:
            break


def test_threads_may_share_a_scene(start):
    alone, shared = (start("stack", difficulty="hard") for _ in range(2))
    state = alone.state()
    actions = alone.scene.actions_at(state)
    with ThreadPoolExecutor(4) as pool:
        at_once = list(pool.map(lambda text: shared.scene.after(state, text), actions))
    assert at_once == [alone.scene.after(state, text) for text in actions]
