"""Whatever Gymnasium can run either works or is refused with a remedy."""

import json
import random
import re

import numpy as np
import pytest

from tests.generators.gym.test_gymnasium import play
from tests.needs import library
from tests.runs import rows
from worldloom import InputError
from worldloom.generators.gym.generator import Gymnasium
from worldloom.generators.gym.terminal import plain_text
from worldloom.pipeline import verify
from worldloom.render.images import decode_image

SAMPLED, LEDGE = (f"tests.generators.gym.toys:{name}-v0" for name in ("Sampled", "Ledge"))


def scene(id, **keys):
    library("gymnasium")
    settings = Gymnasium(kind="gymnasium", id=id, **keys)
    return settings.scene_class(settings, id, settings.draw_scene(random.Random(0)).spec)


def start(id, **keys):
    return scene(id, **keys).start({"reset": 0}, 0)


def random_walk(made, episodes, steps):
    """Yields each environment and outcome, after every step."""
    for seed in range(episodes):
        environment = made.start({"reset": seed}, seed)
        for action in environment.random_actions(random.Random(seed), steps):
            outcome = environment.step(action)
            yield environment, outcome
            if outcome.ended or outcome.cut_off:
                break


@pytest.mark.parametrize("space", ["binary", "box", "graph", "nested", "one_of", "sequence"])
def test_every_number_of_an_observation_is_shown(space):
    def numbers(value):
        if isinstance(value, dict):
            value = list(value.values())
        if isinstance(value, tuple | list):
            return [number for part in value for number in numbers(part)]
        return [] if value is None or isinstance(value, str) else np.ravel(value).tolist()

    text = start(SAMPLED, arguments={"observations": space}).observe().text
    observation, _ = library("gymnasium").make(SAMPLED, observations=space).reset(seed=0)
    shown = json.loads(text.removeprefix("Observation: "))
    assert numbers(shown) == pytest.approx(numbers(observation), abs=1e-6)


def test_an_observation_that_is_an_image_is_shown_as_one():
    shown = start(SAMPLED, arguments={"observations": "grey"}, observation="both").observe()
    observation, _ = library("gymnasium").make(SAMPLED, observations="grey").reset(seed=0)
    assert (decode_image(shown.pictures[0].draw().data)[..., 0] == observation).all()
    assert shown.text == "<image>\nObservation: (84 x 84 values, not listed)"


@pytest.mark.parametrize("id", ["FrozenLake-v1", "Taxi"])
def test_renderings_that_differ_only_in_colour_differ_as_plain_text(id):
    states = {}
    for environment, _ in random_walk(scene(id), episodes=30, steps=20):
        text = environment.observe().text
        assert "\x1b" not in text
        assert states.setdefault(text, environment.state()) == environment.state()
    assert len(set(states.values())) > 8


@pytest.mark.parametrize(
    ("output", "text", "styles"),
    [
        ("\x1b[41mS\x1b[0mF\r\nFH\r\n", "[S]F\nFH", "on red"),
        (
            "\x1b[34;1m\x1b[43mR\x1b[0m\x1b[0m \x1b[95mG\x1b[39m",
            "[R] [G]",
            "bold blue on yellow; bright magenta",
        ),
        ("\x1b[2J\x1b[H.\x1b[7m \n.\x1b[27m.", ".[ ]\n[.].", "reverse; reverse"),
        ("\x1b]0;title\x07\x1b[38;2;1;2;3mx\x1b[m\x07", "[x]", "rgb(1,2,3)"),
    ],
)
def test_styles_become_brackets_and_words(output, text, styles):
    assert plain_text(output) == f"{text}\nHighlighted in brackets, in order: {styles}."


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"screen": "<image> .@."}, "[image] .@."),
        ({"screen": "...\x1b[1;2H@"}, "Observation: 0"),  # only the cursor tells the place
        ({"screen": ".@.", "render_mode": None}, "Observation: 0"),
        ({}, "Observation: 0"),  # it renders nothing
        (
            {"quirk": "text"},
            r'Observation: {"note": "é [[image]]\nHighlighted in brackets, in order: red."}',
        ),
    ],
)
def test_what_is_shown_as_text(arguments, text):
    assert start(LEDGE, arguments=arguments).observe().text == text


@pytest.mark.parametrize(
    ("arguments", "successes"),
    [
        ({"rewards": [-1, 0, 1]}, ["1"]),
        ({"rewards": [-0.1, -0.1, 1]}, ["1"]),
        ({"rewards": [1, 1, 10]}, ["1"]),
        ({"rewards": [1, 1, 1]}, []),
        ({"rewards": [-100, -1, -1]}, []),
        ({"quirk": "reports"}, ["-1"]),
    ],
)
def test_by_default_success_is_a_goals_reward_and_not_survivals(arguments, successes):
    ledge = scene(LEDGE, arguments=arguments)
    outcomes = {action: ledge.start({"reset": 0}, 0).step(action) for action in ledge.actions}
    assert [action for action, outcome in outcomes.items() if outcome.success] == successes


def test_cartpoles_fall_and_the_cliff_are_no_success_but_their_goals_are():
    pole = scene("CartPole-v1", arguments={"max_episode_steps": 14})
    ends = {(o.ended, o.success) for _, o in random_walk(pole, 20, 14) if o.ended or o.cut_off}
    assert ends == {(True, False), (False, True)}
    cliff = start("CliffWalking", actions=["up", "right", "down", "left"])
    outcomes = [cliff.step(action) for action in ["right", "up", *["right"] * 11, "down"]]
    assert outcomes[0].reward == -100
    assert [outcome.success for outcome in outcomes] == [False] * 13 + [True]


@pytest.mark.slow
def test_minigrids_rewarded_episodes_succeed(tmp_path):
    library("minigrid")
    run = play(tmp_path, horizon=60, episodes=16, id="minigrid:MiniGrid-Empty-Random-5x5-v0")
    outcomes = {(episode["reward"] > 0, episode["success"]) for episode in rows(run, "episodes")}
    assert outcomes == {(True, True), (False, False)}
    assert verify(run.url, trust=True, workers=1).rows["episodes", "replayed"] == 16


def test_a_mission_is_shown_with_the_image():
    library("minigrid")
    shown = start("minigrid:MiniGrid-Fetch-5x5-N2-v0", observation="image").observe()
    assert re.fullmatch(r"<image>\nmission: .* (key|ball)", shown.text)


def test_an_environment_that_ignores_its_seed_runs_and_is_not_replayed(tmp_path):
    run = play(tmp_path, id=LEDGE, arguments={"quirk": "clock"})
    findings = verify(run.url, trust=True, workers=1)
    assert not findings.problems and findings.rows["episodes", "not replayable"] == 20


def test_a_token_among_the_arguments_is_not_stored_in_the_scene(tmp_path, monkeypatch):
    monkeypatch.setenv("LEDGE_TOKEN", "tk-5d1f8a2c9b7e")
    run = play(tmp_path, id=LEDGE, arguments={"quirk": "${env:LEDGE_TOKEN}"})
    [stored] = rows(run, "scenes")
    assert json.loads(stored["spec"])["arguments"] == {"quirk": "${env:LEDGE_TOKEN}"}


def test_a_spec_from_the_first_release_replays_with_its_text_and_success():
    def stored(id, actions, **keys):
        settings = scene(id, **keys).settings
        spec = {"id": id, "arguments": settings.arguments, "actions": actions}
        return settings.scene_class(settings, id, spec).start({"reset": 0}, 0)

    assert stored("FrozenLake-v1", 4).observe().text == "\n\x1b[41mS\x1b[0mFFF\nFHFH\nFFFH\nHFFG\n"
    ledge = stored(LEDGE, 3)
    assert ledge.step("2")[:3] == (1.0, True, False)
    assert ledge.observe().text == "Observation: 1"


@pytest.mark.parametrize(
    ("id", "keys", "message"),
    [
        (SAMPLED, {"arguments": {"observations": "long"}}, "5,000 numbers.*`observation: image`"),
        (SAMPLED, {"arguments": {"actions": "nested"}}, "the actions Dict.*ActionWrapper"),
        (SAMPLED, {"arguments": {"colour": 1}}, "'colour'.*Check `id` and `arguments`"),
        (LEDGE, {"observation": "image"}, "use `observation: text`"),
        (LEDGE, {"arguments": {"render_mode": "human"}}, "remove `render_mode`"),
        (LEDGE, {"arguments": {"quirk": "crash"}}, "12 of 12 .*no such move"),
        (LEDGE, {"arguments": {"quirk": "object"}}, "holds a value of type object"),
        (LEDGE, {"arguments": {"rewards": [[1, 2]] * 3}}, "one finite number"),
        ("Unheard-v0", {}, "write `id: PACKAGE:Unheard-v0`"),
    ],
)
def test_a_refusal_names_its_remedy_before_any_work(tmp_path, id, keys, message):
    with pytest.raises(InputError, match=message):
        play(tmp_path, id=id, **keys)
    assert not (tmp_path / "recipe").exists()
