"""Model agents in whole runs."""

import random
import threading
import time
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from tests.models.simulated import Answer, Simulated, prompt_of, sampled
from tests.needs import library
from tests.plugins import CORRIDOR, Corridor, Hall, Walk
from tests.runs import ROOMS, cli, make_run, rows, write_recipe
from worldloom import pipeline
from worldloom.agents import Agent
from worldloom.agents.model import OMITTED
from worldloom.core.errors import InputError, WorldloomError
from worldloom.core.observations import Message
from worldloom.engines.pool import WorkerPool
from worldloom.models import MODELS
from worldloom.models.client import OutageError

ON = "<action>on</action>"


def agent(*servers, **keys):
    urls = [server.url for server in servers]
    return {"kind": "openai", "model": "m", "endpoints": urls, "max_tokens": 30, **keys}


def play(folder, player, world=CORRIDOR, name="recipe", recipe=None, **curriculum):
    curriculum = {"rounds": 1, "group": 1, "horizon": 3, **curriculum}
    if "steps" not in curriculum:
        curriculum.setdefault("episodes", 16)
    keys = {"environments": {"world": world}, "held_out": {"share": 0}, **(recipe or {})}
    return make_run(folder, name, agent=player, curriculum=curriculum, **keys)


def stop_reasons(run):
    return Counter(episode["stop_reason"] for episode in rows(run, "episodes"))


def at_random(replies):
    """A reply that depends on the request's seed alone, after a pause that does not."""

    def reply(body):
        time.sleep(random.random() / 100)
        return random.Random(body["seed"]).choice(replies)

    return reply


def test_what_is_stored_is_what_was_sent_and_sampled(tmp_path):
    with Simulated(lambda body: f"Turn {len(body['messages']) // 2}. {ON}") as server:
        run = play(tmp_path, agent(server, window=2), ROOMS, episodes=1, horizon=5)
    [episode], sequences = rows(run, "episodes"), rows(run, "sequences")
    assert [row["turn"] for row in sequences] == [1, 2, 3, 4, 5]
    for row, (body, _) in zip(sequences, server.chats, strict=True):
        assert row["prompt_tokens"] == prompt_of(body["messages"])
        assert row["tokens"] == sampled(row["reply"])
        assert row["logprobs"] == [-token / 1024 for token in row["tokens"]]
        assert row["prompt_length"] == len(row["prompt_tokens"])
        assert (row["policy"], row["episode"]) == ("m", episode["episode"])
        assert row["frames"] == episode["frames"]
    said = [message["content"] for message in sequences[-1]["messages"]]
    assert said[2::2] == [row["reply"] for row in sequences[:4]]
    assert said[1].startswith(episode["observation"]) and said[3:6:2] == [OMITTED] * 2
    assert said[7].endswith("Turn 4 of 5.") and said[9].endswith("Turn 5 of 5.")


def test_a_window_drops_old_pictures_and_each_is_drawn_once(tmp_path, monkeypatch):
    from worldloom.generators.views.camera import Camera

    drawn, draw = [], Camera.render_many

    def noted(camera, poses):
        drawn.extend((id(camera), pose, threading.current_thread()) for pose in poses)
        return draw(camera, poses)

    with Simulated(lambda body: "<action>turn_left</action>") as server:
        keys = {"world": ROOMS, "episodes": 4, "group": 4, "horizon": 4}
        monkeypatch.setattr(Camera, "render_many", noted)
        run = play(tmp_path, agent(server, window=1), **keys)
    assert len(drawn) == len(set(drawn)) > 4
    assert {thread for _, _, thread in drawn} == {threading.current_thread()}
    first, steps = rows(run, "episodes")[0], rows(run, "steps")
    assert rows(run, "sequences")[3]["frames"] == first["frames"] + steps[2]["frames"]


def test_an_episode_stops_before_its_context_overflows(tmp_path):
    with Simulated() as server:
        run = play(tmp_path, agent(server, token_budget=256), episodes=4, horizon=50)
    lengths = [len(prompt_of(body["messages"])) + body["max_tokens"] for body, _ in server.chats]
    assert 256 - 50 < max(lengths) <= 256
    assert stop_reasons(run) == {"context": 4} and not rows(run, "faults")
    assert pipeline.verify(run.url).problems == []


def test_a_budget_that_holds_no_turn_is_named(tmp_path):
    with Simulated() as server, pytest.raises(WorldloomError, match="raise `token_budget`"):
        play(tmp_path, agent(server, token_budget=40))
    assert not server.chats


def test_a_reply_that_spells_the_image_token_is_flagged_and_shown_as_text(tmp_path):
    with Simulated(lambda body: "I see <image> and <|image_pad|>.") as server:
        run = play(tmp_path, agent(server), ROOMS, episodes=1, horizon=2)
    last = rows(run, "sequences")[-1]
    assert last["flaw"] == "media_token" and last["reply"] == "I see <image> and <|image_pad|>."
    assert last["messages"][2]["content"] == "I see [image] and [|image_pad|]."
    assert sum(said["content"].count("<image>") for said in last["messages"]) == len(last["frames"])


WORLDS = {
    "views": (ROOMS, ["turn_left", "move_forward"]),
    "navigation": (
        {"kind": "navigation", "scenes": {"procedural": 1}, "image": {"size": 64}},
        ["turn_left", "move_forward", "look_down"],
    ),
    "manipulation": (
        {"kind": "manipulation", "scenes": {"procedural": 1}, "instances_per_scene": 2},
        ["pick(60,-120,20)", "place(-40,80,22)", "push(0,0,10,50,50,10)"],
    ),
    "frozenlake": ({"kind": "frozenlake", "slip": 0.2}, ["Left", "Down", "Right", "Up"]),
}


@pytest.mark.parametrize("kind", WORLDS)
@pytest.mark.slow
def test_rows_and_their_order_do_not_depend_on_timing(tmp_path, kind):
    world, actions = WORLDS[kind]
    if kind == "manipulation":
        library("mujoco")
    layout = (
        "<think><observation>?</observation><reasoning>?</reasoning></think><answer>{}</answer>"
    )
    stored = []
    with Simulated(at_random([*map(layout.format, actions), "Hm."])) as server:
        for slots in (8, 1):
            player = agent(server, concurrency=slots, rules={"replies": "state_estimation"})
            run = play(tmp_path, player, world, f"{slots}", steps=25, group=2)
            stored.append([rows(run, t) for t in ("episodes", "steps", "sequences", "frames")])
    assert stored[0] == stored[1] and len(stored[0][1]) == 25 and server.peak > 1
    assert pipeline.verify(run.url).problems == [] and not rows(run, "faults")


def test_one_slow_episode_holds_up_no_other(tmp_path):
    others_done = threading.Event()

    def reply(body):
        if len(server.chats) == 1 + 15 * 3:
            others_done.set()
        if body is server.chats[0][0]:
            assert others_done.wait(60)
        return ON

    with Simulated(reply) as server:
        run = play(tmp_path, agent(server, concurrency=4))
    assert stop_reasons(run) == {"horizon": 16} and server.peak <= 4 and len(server.chats) == 48


class Treadmill(Walk):
    def step(self, action):
        if action == "back":
            if self.scene.settings.trouble == "raise":
                raise ZeroDivisionError("the floor gave way")
            while self.scene.settings.trouble == "spin":
                pass
            threading.Event().wait()
        return super().step(action)


class Trap(Corridor):
    scene_class = type("TrappedHall", (Hall,), {"environment_class": Treadmill})


@pytest.mark.parametrize("trouble", ["raise", "spin", "block"])
def test_one_broken_environment_costs_one_episode(tmp_path, trouble):
    world = CORRIDOR | {"kind": "tests.models.test_agents:Trap", "trouble": trouble}
    with Simulated(
        lambda body: "<action>back</action>" * (body is server.chats[0][0]) + ON
    ) as server:
        run = play(
            tmp_path, agent(server, concurrency=4), world, recipe={"deadlines": {"episode": 2}}
        )
    assert stop_reasons(run) == {"horizon": 15, "fault" if trouble == "raise" else "timeout": 1}
    [fault] = rows(run, "faults")
    assert 'test_agents.py", line' in fault["traceback"] and "in step" in fault["traceback"]
    for thread in threading.enumerate():
        if trouble == "spin" and getattr(thread, "rollout", None):
            thread.join(60)
            assert not thread.is_alive()


class Consulting(Agent):
    """Plays in order, and asks a model as a judge would."""

    url: str

    def policy(self, explored):
        client = MODELS.parse({"kind": "openai", "model": "m", "endpoints": self.url}).client()
        return lambda episode, rng: client.complete(episode.messages(), seed=0).text


@pytest.mark.parametrize("in_order", [False, True])
def test_waiting_for_a_model_does_not_count_against_a_deadline(tmp_path, in_order):
    with Simulated(lambda body: time.sleep(1.3) or ON) as server:
        consulting = {"kind": "tests.models.test_agents:Consulting", "url": server.url}
        player, recipe = consulting if in_order else agent(server), {"deadlines": {"episode": 1}}
        run = play(tmp_path, player, recipe=recipe, episodes=1, horizon=1)
    assert stop_reasons(run) == {"horizon": 1}


def test_an_outage_in_mid_round_keeps_finished_tasks_and_makes_no_fault(tmp_path):
    def dying(body):
        if len(server.chats) > 30:
            raise Answer(503)
        return ON

    with Simulated(dying) as server:
        with pytest.raises(OutageError):
            play(tmp_path, agent(server, patience=0.3), turns_per_task=12)
        with Simulated() as other:
            run = play(tmp_path, agent(other), turns_per_task=12)
            assert len(other.chats) == 24
            whole = play(tmp_path, agent(other), name="whole", turns_per_task=12)
    assert stop_reasons(run) == {"horizon": 16} and not rows(run, "faults")
    assert rows(run, "sequences") == rows(whole, "sequences")


@pytest.mark.parametrize("limit", [1, 6])
@pytest.mark.slow
def test_the_limit_holds_over_all_workers(tmp_path, limit):
    full = threading.Event()

    def reply(body):
        if server.under_way >= limit:
            time.sleep(0.3 * (not full.is_set()))  # for any request beyond the limit to arrive
            full.set()
        full.wait(120)
        return ON

    with Simulated(reply) as server:
        engine = {"engine": {"kind": "local", "workers": 2}}
        play(tmp_path, agent(server, concurrency=limit), recipe=engine, turns_per_task=24)
    assert server.peak == limit


def test_a_task_outlasts_its_deadline_while_its_model_answers():
    with Simulated(lambda body: time.sleep(0.5) or ON) as server, closing(WorkerPool(1, 1)) as pool:
        list(pool.map([partial(_ask_often, server.url, 0)], 600))  # which imports what it needs
        assert list(pool.map([partial(_ask_often, server.url, 12)], 4)) == [(0, [ON] * 12)]


def _ask_often(url, times):
    client = MODELS.parse({"kind": "openai", "model": "m", "endpoints": url}).client()
    return [client.complete([Message("user", "Go.")], seed=0).text for _ in range(times)]


def test_a_key_is_only_ever_a_reference(tmp_path):
    keys = []
    with Simulated(before=lambda *request: keys.append(request[2]["Authorization"])) as server:
        with pytest.raises(InputError, match=r"agent.api_key: is a secret.*\$\{env:NAME\}"):
            play(tmp_path, agent(server, api_key="open-sesame"))
        player, curriculum = agent(server, api_key="${env:KEY}"), {"rounds": 1, "episodes": 4}
        recipe = write_recipe(
            tmp_path, environments={"w": CORRIDOR}, agent=player, curriculum=curriculum
        )
        done = cli("run", recipe, "--workers", 1, KEY="open-sesame")
    assert done.returncode == 0 and set(keys) == {"Bearer open-sesame"}
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"open-sesame" not in stored and stored.count(b"${env:KEY}") > 1


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({}, "needs `endpoints`"),
        ({"endpoints": ["localhost:8000"]}, "endpoints.0: should be a URL"),
        ({"endpoints": ["http://me:word@127.0.0.1/v1"]}, "may hold no password"),
        ({"endpoints": ["http://127.0.0.1/v1"], "serve": {}}, "not both"),
    ],
)
def test_wrong_settings_are_refused_before_any_work(tmp_path, keys, problem):
    with pytest.raises(InputError, match=problem):
        play(tmp_path, {"kind": "openai", "model": "m", **keys})
    assert not (tmp_path / "recipe").exists()


def test_a_model_s_folder_is_relative_to_the_recipe(tmp_path):
    player = {"kind": "transformers", "model": "./weights"}
    loaded = pipeline.load_recipe(
        write_recipe(tmp_path, environments={"w": CORRIDOR}, agent=player)
    )
    assert Path(loaded.recipe.agent.model) == tmp_path / "weights"
