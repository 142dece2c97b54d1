"""Managed servers on the driver's machine."""

import json

import psutil
import pytest

from tests.pipeline.stages.train.trainers import STAND_IN, actions_by_policy, logs
from tests.runs import LAKES, make_run
from tests.weights import PACK
from worldloom.core.errors import InputError, WorldloomError
from worldloom.storage.log import Log

FULL = f"echo {{action}} | {PACK} > {{output}}/model.safetensors"
ADAPTER = f"""
    echo {{action}} | {PACK} > {{output}}/adapter_model.safetensors
    echo '{{"r": 12}}' > {{output}}/adapter_config.json
"""


def served(
    folder,
    *arguments,
    rounds=1,
    stages=(),
    train=None,
    trainer=(),
    engine="tests.runs:InProcess",
    **serve,
):
    (journal := folder / "journal").mkdir(exist_ok=True)
    serve = {
        "gpus": 0,
        "command": STAND_IN,
        "arguments": [f"--journal={journal}", *arguments],
    } | serve
    return make_run(
        folder,
        environments={"lakes": LAKES | {"observation": "text"}},
        agent={"kind": "openai", "model": "lab/base", "serve": serve},
        curriculum={"rounds": rounds, "episodes": 4, "horizon": 2, "stages": list(stages)},
        train=train and {"kind": "command", "run": train, **dict(trainer)},
        engine=engine,
    )


def starts(folder):
    return {int(note.name): json.loads(note.read_text()) for note in (folder / "journal").iterdir()}


@pytest.mark.parametrize(
    ("training", "engine"), [(FULL, "local"), (ADAPTER, "tests.runs:InProcess")]
)
def test_servers_make_way_for_training_and_return_with_its_weights(
    tmp_path, monkeypatch, training, engine
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    all_down = f"for server in $(ls {tmp_path}/journal); do test ! -e /proc/$server; done\n"
    train = all_down + training.replace("{action}", "$(test {round} = 1 && echo up || echo down)")
    keys = {"train": train, "replicas": 2, "gpus": 2, "engine": {"kind": engine, "workers": 1}}
    served(tmp_path, rounds=2, **keys)
    run = served(tmp_path, rounds=3, **keys)
    first, second, _ = (m.checkpoint.version for m in Log.open(run.url).manifests if m.checkpoint)
    assert actions_by_policy(run) == {
        (1, "lab/base"): {"Left"},
        (2, first): {"Up"},
        (3, second): {"Down"},
    }
    found = starts(tmp_path)
    assert (
        sorted((n["gpus"], n["parallel"]) for n in found.values())
        == [("4,5", 2)] * 3 + [("6,7", 2)] * 3
    )
    assert not any(map(psutil.pid_exists, found))
    assert f"{second}\n" in logs(run.url, "servers-")


def test_with_gpus_of_their_own_servers_stay_up_and_take_adapters_as_they_run(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6")
    train = 'test "$CUDA_VISIBLE_DEVICES" = 6\n'
    train += ADAPTER.replace("{action}", "$(test {round} = 1 && echo up || echo down)")
    run = served(tmp_path, rounds=3, train=train, trainer={"gpus": 1}, replicas=2, gpus=1)
    first, second, _ = (m.checkpoint.version for m in Log.open(run.url).manifests if m.checkpoint)
    played = {(1, "lab/base"): {"Left"}, (2, first): {"Up"}, (3, second): {"Down"}}
    assert actions_by_policy(run) == played
    assert len(starts(tmp_path)) == 4  # for the untrained model, and for the first adapter
    assert f"serving lab/base {second}\n" in logs(run.url, "servers-")


def test_a_lag_is_refused_where_the_servers_take_every_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    with pytest.raises(InputError, match=r"train.lag: the servers \(2 GPUs\) and the trainer"):
        served(tmp_path, train=FULL, trainer={"lag": 1}, replicas=2, gpus=1)


def test_servers_start_when_first_asked_and_stay_up_between_rounds(tmp_path):
    stages = [{"name": "shown", "rounds": 1, "agent": "expert"}, {"name": "own"}]
    served(tmp_path, stages=stages)
    assert not starts(tmp_path)
    assert served(tmp_path, rounds=3, stages=stages).status()["complete"]
    assert len(starts(tmp_path)) == 1


@pytest.mark.parametrize(
    ("fault", "message", "tries"),
    [
        ("crash", r"ended with status 1. Its last lines:\s+CUDA is out of memory", 2),
        ("stale", "serves stale, and not lab/base", 1),
    ],
)
def test_a_server_that_is_of_no_use_stops_the_run_before_any_episode(
    tmp_path, fault, message, tries
):
    with pytest.raises(WorldloomError, match=message):
        served(tmp_path, f"--fault={fault}", restarts=2)
    assert len(starts(tmp_path)) == tries
    assert not any(map(psutil.pid_exists, starts(tmp_path)))
    assert not list(Log.open(str(tmp_path / "recipe")).shards("episodes"))
    assert served(tmp_path).status()["complete"]


def test_servers_that_never_answer_are_given_up(tmp_path):
    with pytest.raises(WorldloomError, match=r"raise agent\.serve\.start_minutes"):
        served(tmp_path, "--fault=mute", start_minutes=0.001)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"replicas": 8, "gpus": 1}, "agent.serve: needs 8 GPUs, and this machine has 0"),
        ({"command": ["no-such-vllm"]}, "there is no program 'no-such-vllm'"),
        ({"engine": {"kind": "ray", "address": "auto"}}, "workers elsewhere cannot reach"),
    ],
)
def test_what_this_machine_cannot_serve_is_refused_before_any_work(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        served(tmp_path, **keys)
    assert not (tmp_path / "recipe").exists()
