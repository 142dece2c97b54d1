from collections import Counter

import pytest

from tests.needs import library
from worldloom.core.seeds import seeded
from worldloom.generators import ENVIRONMENTS


def lakes(count, **keys):
    lake = ENVIRONMENTS.parse({"kind": "frozenlake", **keys})
    return [lake.scene_class(lake, "lake", lake.draw_scene(seeded(n)).spec) for n in range(count)]


@pytest.mark.parametrize("slip", [0, 0.2, 2 / 3])
def test_outcomes_agree_with_gymnasiums_table(slip):
    peer = library("gymnasium.envs.toy_text.frozen_lake").FrozenLakeEnv
    for lake in lakes(5, difficulty="medium", slip=slip):
        rows = "/".join(lake.terrain).translate(str.maketrans("_O", "FH")).replace("F", "S", 1)
        table = peer(desc=rows.split("/"), is_slippery=slip > 0, success_rate=1 - slip).P
        for cell, state in lake.states.items():
            for number, action in enumerate(("Left", "Down", "Right", "Up")):
                listed, expected = table[6 * cell[0] + cell[1]][number], Counter()
                for chance, after, _, _ in listed:
                    expected[lake.states[divmod(after, 6)]] += chance
                assert lake.distribution(state, [action]) == pytest.approx(dict(expected))
                if lake.tile(cell) == "_":
                    environment = lake.start({"start": cell}, seed=number)
                    reward, ended, *_ = environment.step(action)
                    taken = (environment.state(), reward, ended)
                    assert taken in [(lake.states[divmod(to, 6)], *end) for _, to, *end in listed]


def test_episodes_slip_as_often_as_the_outcomes_say():
    (lake,) = lakes(1, size=5, ice=1, slip=0.3)
    cell = next(cell for cell in ((2, 2), (1, 1)) if lake.tile(cell) == "_")
    ends = Counter()
    for seed in range(3000):
        environment = lake.start({"start": cell}, seed)
        environment.step("Up")
        ends[environment.state()] += 1 / 3000
    assert ends == pytest.approx(dict(lake.outcomes(lake.states[cell], "Up")), abs=0.03)


@pytest.mark.parametrize("difficulty", ["easy", "medium", "hard"])
def test_without_slip_the_expert_takes_a_shortest_way(difficulty):
    for lake in lakes(10, difficulty=difficulty, slip=0):
        for instance in lake.draw_instances(seeded(0), 4):
            environment = lake.start(instance, 0)
            outcomes = [environment.step(action) for action in environment.expert_actions()]
            assert outcomes[-1].success and len(outcomes) == instance["distance"]
