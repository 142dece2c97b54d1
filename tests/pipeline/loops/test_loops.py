"""A run's environments in other people's loops. `make test-exports` has the check with verl."""

import asyncio
import re

import numpy as np
import pyarrow.parquet as pq
import pytest
from ruamel.yaml import YAML

from tests.agents.rewards.boards import reply
from tests.needs import ROOT
from tests.runs import LAKES, ROOMS, make_run
from worldloom.core.errors import InputError
from worldloom.pipeline import VagenEnvironment, export
from worldloom.render.images import decode_image

RULES = {"replies": "world_modelling"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    lakes = LAKES | {"observation": "text", "horizon": 7}
    return make_run(
        tmp_path_factory.mktemp("loops"),
        environments={"rooms": ROOMS | {"scenes": {"procedural": 1}}, "lakes": lakes},
        curriculum={"episodes": 8, "horizon": 3},
    )


@pytest.mark.parametrize("name", ["rooms", "lakes"])
def test_vagen_is_shown_and_paid_what_our_own_episode_is(run, name):
    async def play(seed):
        config = {"run": run.url, "environment": name, "horizon": 12, "rules": RULES}
        environment = VagenEnvironment(env_config=config)
        shown, info = await environment.reset(seed=seed)
        own = run.environment(info["instance"], 12, seed=seed, rules=RULES)
        assert await environment.system_prompt() == {"obs_str": own.messages()[0].content}
        done = False
        while not done:
            _, text, pictures = own.messages()[-1]
            images = shown.get("multi_modal_input", {}).get("<image>", [])
            assert shown["obs_str"] == text and len(images) == text.count("<image>")
            for image, picture in zip(images, pictures, strict=True):
                assert np.array_equal(image, decode_image(picture.draw().data))
            actions = own.environment.expert_actions()[:1] or [own.environment.answer_here()]
            said = reply(actions[0]) if own.turns else "Hm, an <image>."
            shown, reward, done, told = await environment.step(said)
            turn = own.respond(said)
            assert (reward, done, told["error"]) == (turn.reward, bool(own.stop_reason), turn.error)
            assert told["success"] == own.success
        await environment.close()
        return info["instance"], own.success

    async def several():
        return await asyncio.gather(*map(play, [0, 1, 2, 0]))

    instances, successes = zip(*asyncio.run(several()), strict=True)
    assert instances[0] == instances[3] and len(set(instances)) == 3 and any(successes)


def test_vagen_gets_tools_as_text_and_the_users_turn_prompt(run):
    rules = {"replies": "tool_calls", "turn_prompt": "{observation} ({turns_left} left)"}
    config = {"run": run.url, "environment": "lakes", "horizon": 5, "rules": rules}

    async def roll_out():
        environment = VagenEnvironment(config)
        opening, info = await environment.reset(seed=0)
        own = run.environment(info["instance"])
        call = run.environment(info["instance"], rules=rules).reply_for(
            own.environment.expert_actions()[:1]
        )
        return await environment.system_prompt(), opening, await environment.step(call)

    system, opening, (shown, _, _, told) = asyncio.run(roll_out())
    assert "<tools>" in system["obs_str"] and opening["obs_str"].endswith("(5 left)")
    assert told["error"] is None and shown["obs_str"].endswith("(4 left)\n</tool_response>")


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"horizn": 3}, "env_config.horizn: unknown key; did you mean 'horizon'"),
        ({"rules": {"answers": 0}}, "env_config.rules.answers: should be greater"),
        ({"environment": "lake"}, "did you mean 'lakes'"),
        ({"environment": "rooms", "split": "test"}, "no instances"),
    ],
)
def test_a_bad_vagen_configuration_names_its_key(run, config, cause):
    with pytest.raises(InputError, match=cause):
        asyncio.run(VagenEnvironment(env_config={"run": run.url, **config}).reset(seed=0))


def test_an_environment_refuses_a_bad_horizon_or_rules(run):
    [instance, *_] = run.instances("rooms")
    with pytest.raises(InputError, match="number of turns"):
        run.environment(instance, horizon=0)
    with pytest.raises(InputError, match="has no facts"):
        run.environment(instance, rules=RULES | {"rewards": ["exact"]})


def test_a_verl_export_has_each_instance_once_and_its_loop_file(run, tmp_path):
    record = export(run, "verl-rl", tmp_path / "rl", environment="lakes", file_bytes=1)
    assert set(record["instances"]) == {"train", "validation"}
    found = {s: pq.read_table(tmp_path / "rl" / s).to_pylist() for s in record["instances"]}
    for split, exported in found.items():
        named = sorted(row["extra_info"]["instance"] for row in exported)
        assert named == [instance["instance"] for instance in run.instances("lakes", split)]
    indexes = [row["extra_info"]["index"] for exported in found.values() for row in exported]
    assert len(set(indexes)) == len(indexes)
    [loop] = YAML().load(tmp_path / "rl/agent_loop.yaml")
    assert loop["name"] == found["train"][0]["agent_name"]
    assert (loop["worldloom"]["run"], loop["worldloom"]["horizon"]) == (run.url, 7)
    assert run.environment(found["train"][0]["extra_info"]).messages()


def test_the_manuals_loop_runs_with_the_manuals_reward(tmp_path, monkeypatch, capsys):
    loop, reward = (
        re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[0]
        for page in ("guides/rl-loops.md", "methods/rewards.md")
    )
    (tmp_path / "brevity.py").write_text(reward)
    (tmp_path / "runs").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    make_run("runs", "boxes", until="generate", environments={"boxes": LAKES})
    loop = loop.replace("rules={", 'rules={"rewards": ["brevity:Brevity"], ')
    exec(loop, {"policy": lambda messages: reply("Up", reasoning="Two words")})
    assert capsys.readouterr().out.count("'format': 0.5, 'brevity': -0.02}") == 8
