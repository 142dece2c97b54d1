"""Plug-ins that are careless with a token, and a search of all that their runs store."""

import base64
import json
from typing import Annotated
from urllib.parse import quote

import pyarrow.parquet as pq
import pytest
from pydantic import Field

from tests.plugins import Corridor, Hall
from tests.runs import LAKES, make_run, rows, write_recipe
from worldloom import InputError, WorldloomError, pipeline, secret
from worldloom.agents import Agent, Earnings, Reward
from worldloom.generators import Observation, SceneDraft

TOKEN = "Zq81x/p+w 'Kd92m"
HERE = "tests.pipeline.stored.test_secrets"
SMALL = {
    "environments": {"lakes": LAKES | {"scenes": {"procedural": 1}}},
    "curriculum": {"episodes": 2, "horizon": 2},
}


class Remote(Agent):
    badge: Annotated[str, Field(pattern=r"^Z")]  # which a reference does not match

    def policy(self, explored):
        def reply(episode, rng):
            basic = base64.b64encode(f"me:{self.badge}".encode())
            raise ConnectionError(self.badge, quote(self.badge), json.dumps(self.badge), basic)

        return reply


class Scored(Reward):
    badge: str

    def pay(self, turn):
        return Earnings({"length": float(len(self.badge))})


class Talkative(Hall):
    def show(self, state):
        return Observation(f"Logged in with {self.settings.badge}: {state}")


class Service(Corridor):
    scene_class = Talkative
    badge: str = secret()
    mirror: str = ""
    in_spec: bool = False

    def draw_scene(self, rng):
        spec = {"length": rng.randrange(20, 99), "badge": self.badge if self.in_spec else ""}
        return SceneDraft(spec, split_key=str(spec["length"]))


SERVICE = {"kind": f"{HERE}:Service", "scenes": {"procedural": 1}, "badge": "${env:BADGE}"}


@pytest.fixture(autouse=True)
def badge(monkeypatch):
    monkeypatch.setenv("BADGE", TOKEN)


def leaks(folder):
    """The files that hold a part of the token. Tables are compressed, so they are decoded."""
    texts = {
        path: str(pq.read_table(path).to_pylist()).encode()
        if path.suffix == ".parquet"
        else path.read_bytes()
        for path in (folder / "recipe").rglob("*")
        if path.is_file()
    }
    assert texts
    parts = (b"Zq81x", b"Kd92m", base64.b64encode(f"me:{TOKEN}".encode())[4:16])
    return [path for path, text in texts.items() if any(part in text for part in parts)]


@pytest.mark.parametrize("engine", ["local", "beam"])
def test_a_token_in_a_plain_key_is_masked_in_a_workers_traceback(tmp_path, engine):
    if engine == "beam":
        pytest.importorskip("apache_beam")
    agent = {"kind": f"{HERE}:Remote", "badge": "${env:BADGE}"}
    keys = SMALL | {"agent": agent, "engine": {"kind": engine, "workers": 1}}
    run = make_run(tmp_path, until="explore", failure_budget=1, **keys)
    assert "${env:BADGE}" in rows(run, "faults")[0]["traceback"]
    assert leaks(tmp_path) == []


def test_the_reason_why_a_run_stopped_holds_no_token(tmp_path):
    with pytest.raises(WorldloomError, match="ConnectionError"):
        make_run(tmp_path, agent={"kind": f"{HERE}:Remote", "badge": "${env:BADGE}"}, **SMALL)
    assert leaks(tmp_path) == []


def test_a_rewards_token_is_not_stored_with_the_rules_and_still_replays(tmp_path):
    rules = {"rewards": [{"kind": f"{HERE}:Scored", "badge": "${env:BADGE}"}]}
    run = make_run(tmp_path, agent={"kind": "random", "rules": rules}, **SMALL)
    assert dict(rows(run, "steps")[0]["rewards"])["length"] == len(TOKEN)
    assert leaks(tmp_path) == []
    assert pipeline.verify(run, trust=True, workers=1).problems == []


def test_a_secret_that_an_environment_shows_is_masked_in_the_data(tmp_path):
    keys = SMALL | {"environments": {"hall": SERVICE}, "datasets": ["action_sequence"]}
    run = make_run(tmp_path, **keys)
    assert "Logged in with ${env:BADGE}" in str(rows(run, "samples")[0]["messages"])
    assert leaks(tmp_path) == []
    assert pipeline.verify(run, trust=True, workers=1).problems == []


def test_a_secret_in_a_scenes_spec_is_refused(tmp_path):
    with pytest.raises(InputError, match="put a secret into the column `spec`"):
        make_run(tmp_path, environments={"hall": SERVICE | {"in_spec": True}})
    assert leaks(tmp_path) == []


def test_a_password_in_a_url_is_not_stored_and_the_run_resumes(tmp_path):
    hall = SERVICE | {"badge": "", "mirror": "https://me:Zq81x@example.org/a?token=Kd92m"}
    make_run(tmp_path, until="generate", **SMALL | {"environments": {"hall": hall}})
    assert rows(make_run(tmp_path, **SMALL | {"environments": {"hall": hall}}), "episodes")
    assert leaks(tmp_path) == []


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"environments": {"hall": SERVICE | {"badge": "typed"}}}, "badge: is a secret"),
        ({"from": ["ftp://me:pass@127.0.0.1/run"]}, "from.0: holds a password"),
    ],
)
def test_a_secret_that_would_have_to_be_stored_is_refused(tmp_path, keys, problem):
    with pytest.raises(InputError, match=problem):
        pipeline.load_recipe(write_recipe(tmp_path, **keys))


def test_a_variable_reaches_the_training_command_as_one_word(tmp_path, monkeypatch):
    value = f'{TOKEN}; echo "$HOME" {{output}}'
    monkeypatch.setenv("BADGE", value)
    words = "${env:BADGE} \"${env:BADGE}\" '${env:BADGE}'"
    script = f"printf '%s\\n' {words} | tee {tmp_path}/seen; false {{output}}"
    with pytest.raises(WorldloomError, match="status 1"):
        make_run(tmp_path, train={"kind": "command", "run": script}, **SMALL)
    assert (tmp_path / "seen").read_text().splitlines() == [value] * 3
    assert leaks(tmp_path) == []
