import json

import numpy as np
import pytest

from tests.needs import library
from tests.runs import make_run, rows
from worldloom import InputError
from worldloom.pipeline import evaluate, load_recipe, verify
from worldloom.render.images import decode_image

LAMP = """
import gymnasium, numpy as np

class Lamp(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 1}
    action_space = gymnasium.spaces.Discrete(2, start=5)
    observation_space = gymnasium.spaces.Discrete(2)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lit = 0
        return 0, {}

    def step(self, action):
        self.lit = action - 5
        return self.lit, 0.0, bool(self.lit), False, {"is_success": bool(self.lit)}

    def render(self):
        return np.full((8, 8, 3), 200 * self.lit, np.uint8)

gymnasium.register("Lamp-v0", Lamp)
"""


def play(folder, horizon=10, episodes=20, group=1, scenes=1, **settings):
    library("gymnasium")
    scenes = {"scenes": {"procedural": scenes}} if scenes else {}
    return make_run(
        folder,
        environments={"gym": {"kind": "gymnasium", "instances_per_scene": 5} | scenes | settings},
        curriculum={"horizon": horizon, "episodes": episodes, "group": group},
    )


def test_edges_are_those_of_the_environments_own_table_and_a_group_meets_its_own_chance(tmp_path):
    names = ["left", "down", "right", "up"]
    run = play(tmp_path, episodes=60, group=20, id="FrozenLake-v1", actions=names, success="reward")
    table = library("gymnasium").make("FrozenLake-v1").unwrapped.P
    cells = {node["node"]: json.loads(node["state"])["observation"] for node in rows(run, "nodes")}
    steps = [
        (cells[e["source"]], names.index(e["action"]), cells[e["target"]])
        for e in rows(run, "edges")
    ]
    assert all(
        after in [to for _, to, _, _ in table[cell][action]] for cell, action, after in steps
    )
    assert len({after for cell, action, after in steps if (cell, action) == (0, 1)}) == 3
    assert "[S]FFF" in rows(run, "episodes")[0]["observation"]
    assert verify(run.url, workers=1).ok


def test_a_time_limit_cuts_an_episode_off_without_ending_it(tmp_path):
    run = play(
        tmp_path, 20, id="CartPole-v1", arguments={"max_episode_steps": 14}, success="lasting"
    )
    outcomes = {(e["stop_reason"], e["success"]) for e in rows(run, "episodes")}
    assert outcomes == {("cut_off", True), ("ended", False)}


def test_a_users_package_gives_pictures_and_needs_trust(tmp_path, monkeypatch):
    (tmp_path / "my_lamp.py").write_text(LAMP)
    monkeypatch.chdir(tmp_path)
    run = play(tmp_path, id="my_lamp:Lamp-v0", observation="both", actions=["off", "on"])
    assert sorted(np.mean(decode_image(f["bytes"])) for f in rows(run, "frames")) == [0, 200]
    assert all(episode["success"] for episode in rows(run, "episodes"))
    assert verify(run.url, workers=1).needs_trust
    assert verify(run.url, trust=True, workers=1).rows["episodes", "replayed"] == 20


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"id": "CartPol-v1"}, "cannot make CartPol-v1.*CartPole"),
        ({"id": "CartPole-v1", "actions": ["left"]}, "has 2 discrete actions"),
    ],
)
def test_what_cannot_be_played_is_refused_before_any_work(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        play(tmp_path, **settings)
    assert not (tmp_path / "recipe").exists()


def test_continuous_actions_reach_the_environment_as_its_own_arrays(tmp_path):
    run = play(tmp_path, 3, 4, id="Pendulum-v1")
    instance, own = run.instances()[0], library("gymnasium").make("Pendulum-v1")
    own.reset(seed=json.loads(instance["spec"])["reset"])
    with run.environment(instance, 5, rules={"format_reward": 0}) as episode:
        assert "-2 to 2" in episode.system and episode.respond("<action>[1, 2]</action>").error
        for written, torque in (("[0.5]", 0.5), ("-7", -2)):
            reward = own.step(np.array([torque], np.float32))[1]
            assert episode.respond(f"<action>{written}</action>").reward == pytest.approx(reward)
    assert verify(run.url, engine="tests.runs:InProcess").verified


def test_text_actions_are_checked_against_their_space(tmp_path):
    library("gymnasium")
    run = play(
        tmp_path, 3, 4, id="tests.generators.gym.toys:Sampled-v0", arguments={"actions": "word"}
    )
    with run.environment(run.instances()[0], 5, trust=True) as episode:
        assert episode.respond("<action>Ab1</action>").actions == ["Ab1"]
        assert "'!'" in episode.respond("<action>a!</action>").error
        assert "1 to 5" in episode.respond("<action>abcdef</action>").error
    assert verify(run.url, trust=True, engine="tests.runs:InProcess").verified


def test_minigrid_has_missions_as_tasks_and_is_evaluated_on_seeds_of_its_own(tmp_path):
    library("minigrid")
    run = play(
        tmp_path, 6, scenes=None, id="minigrid:MiniGrid-Fetch-5x5-N2-v0", observation="image"
    )
    seeds = {
        split: {json.loads(row["spec"])["reset"] for row in run.instances(None, split, trust=True)}
        for split in ("train", "validation")
    }
    assert seeds["validation"] and not seeds["train"] & seeds["validation"]
    own = library("gymnasium").make("MiniGrid-Fetch-5x5-N2-v0")
    for row in run.instances(trust=True)[:4]:
        mission = own.reset(seed=json.loads(row["spec"])["reset"])[0]["mission"]
        assert mission in run.environment(row, 3, trust=True).environment.task
    assert evaluate(load_recipe(tmp_path / "recipe.yaml"))
    assert verify(run.url, trust=True, engine="tests.runs:InProcess").verified
