import json
import logging
import threading
from types import SimpleNamespace

import pytest

from tests.models.simulated import Simulated
from tests.needs import library, tool
from tests.pipeline.importing.logs import (
    START,
    conversation,
    imported,
    trainer_row,
    write_trainer_log,
)
from tests.runs import cli, make_run, rows
from tests.supervision.collapse.kinds import _EchoClient
from worldloom import pipeline
from worldloom.core.errors import InputError, WorldloomError
from worldloom.core.observations import Message
from worldloom.models import MODELS
from worldloom.storage.log import Log
from worldloom.storage.records import Manifest
from worldloom.supervision.collapse.diagnostics import Exchange, cross_score
from worldloom.supervision.collapse.fields import passage_of

KINDS = "tests.supervision.collapse.kinds"
ECHO = {"kind": f"{KINDS}:Echo", "model": "echo"}
IN_PROCESS = "tests.runs:InProcess"  # where a patched client is in force
LAKES = {"kind": "frozenlake", "scenes": {"procedural": 60}, "instances_per_scene": 1}


def reasoning(generic, **keys):
    rules = {"replies": {"format": "world_modelling", "representation": "symbolic"}}
    agent = {"kind": f"{KINDS}:Reasoner", "generic": generic, "rules": rules}
    return {"environments": {"lakes": LAKES}, "agent": agent, "curriculum": {"episodes": 30}} | keys


def regimes(metrics):
    conditions = [json.loads(row["condition"]) for row in metrics]
    return {found["field"]: found["regime"] for found in conditions if "regime" in found}


@pytest.mark.parametrize(
    ("generic", "expected"),
    [
        ([], {"reasoning": "input-driven", "prediction": "input-driven"}),
        (["observation", "prediction"], {"reasoning": "template collapse"}),
        (["prediction"], {"observation": "input-driven", "prediction": "template collapse"}),
    ],
    ids=["faithful", "templates", "prediction alone"],
)
@pytest.mark.slow
def test_a_real_model_tells_reasoning_from_templates(tmp_path, generic, expected):
    library("torch").set_num_threads(1)
    scorer = {"kind": "transformers", "model": str(tool("smollm")), "concurrency": 1}
    run = make_run(tmp_path, **reasoning(generic))
    assert (
        regimes(pipeline.diagnose(run.url, scorer=scorer, samples=8, fields=[*expected]))
        == expected
    )


def test_each_round_is_measured_and_a_collapse_is_warned_of(tmp_path, caplog):
    keys = reasoning(["prediction"], diagnostics={"scorer": ECHO, "samples": 24})
    with caplog.at_level(logging.WARNING):
        run = make_run(tmp_path, **keys | {"curriculum": {"rounds": 2, "episodes": 30}})
    assert "template collapse in the prediction of 'lakes' in round 2" in caplog.text
    assert "observation" not in caplog.text
    figures = run.status()["rounds"][-1]["metrics"]
    assert figures["observation_mutual_information"] > 0.5
    assert figures["prediction_mutual_information"] == pytest.approx(0)
    whole = [row for row in rows(run, "metrics") if '"reasoning"' in row["condition"]]
    value = {(row["round"], row["name"]): row["value"] for row in whole}
    moved = 0.9 * value[1, "marginal_std"] + 0.1 * value[2, "marginal_std"]
    assert value[2, "marginal_std_ema"] == pytest.approx(moved)


def test_a_curriculum_stops_on_mutual_information(tmp_path):
    stop = [{"metric": "prediction_mutual_information", "below": 0.01}]
    keys = reasoning(["prediction"], diagnostics={"scorer": ECHO, "fields": ["prediction"]})
    run = make_run(tmp_path, **keys | {"curriculum": {"rounds": 5, "episodes": 30, "stop": stop}})
    assert len(run.status()["rounds"]) == 1 and run.status()["complete"]


@pytest.mark.slow
def test_the_command_names_regimes_and_what_it_could_not_measure(tmp_path):
    run = make_run(tmp_path, **reasoning(["prediction"]))
    done = cli("diagnose", run.url, "--scorer", json.dumps(ECHO), "--turns", "first")
    assert "input-driven" in done.stdout and "warning: template collapse" in done.stdout, done
    silent = make_run(tmp_path, "silent", environments={"lakes": LAKES})
    done = cli("diagnose", silent.url, "--scorer", json.dumps(ECHO))
    assert done.stdout.count("Not measured") == 3
    refused = cli("diagnose", run.url, "--fields", "predictions")
    assert refused.returncode == 2 and "--fields" in refused.stderr


def test_an_imported_log_is_scored_after_its_own_messages(tmp_path, monkeypatch):
    episodes = []
    for number in range(12):
        start = (float(number), *START[1:])
        system, (_, opening), _, shown = conversation("turn_left", start=start)
        reply = f"<think>Step 1 of 9\nAt {number}</think><action>turn_left</action>"
        said = [system, ("user", f"{opening}\nAt {number}\nStep 1 of 9"), ("assistant", reply)]
        episodes.append([*said, shown])
    log = write_trainer_log(tmp_path / "logs", *map(trainer_row, episodes))
    contexts, force = set(), _EchoClient.force

    def noting(self, messages, *rest):
        contexts.update(message.content for message in messages)
        return force(self, messages, *rest)

    monkeypatch.setattr(_EchoClient, "force", noting)
    run = imported(log, tmp_path / "run")
    metrics = pipeline.diagnose(run.url, scorer=ECHO, fields=["reasoning"], engine=IN_PROCESS)
    assert contexts == {messages[1][1] for messages in episodes}
    assert {row["name"]: row["value"] for row in metrics}["retrieval_accuracy"] == 1


def test_a_scorer_is_asked_for_where_no_model_played(tmp_path):
    with pytest.raises(InputError, match="diagnostics: needs a `scorer`"):
        make_run(tmp_path, **reasoning([], diagnostics={}))
    with pytest.raises(InputError, match="no model played 'lakes'"):
        pipeline.diagnose(make_run(tmp_path, "plain", environments={"lakes": LAKES}).url)
    with pytest.raises(InputError, match="--trust"):
        pipeline.diagnose(make_run(tmp_path, **reasoning([])).url)


def test_a_run_is_measured_apart_from_the_one_that_it_starts_from(tmp_path):
    faithful = make_run(tmp_path, **reasoning([]) | {"curriculum": {"rounds": 2, "episodes": 90}})
    section = {"scorer": ECHO, "fields": ["prediction"]}
    keys = reasoning(["prediction"], diagnostics=section, **{"from": [faithful.url]})
    del keys["environments"]
    heir = make_run(tmp_path, "heir", **keys)
    for metrics in (rows(heir, "metrics"), pipeline.diagnose(heir.url, **section)):
        [row] = [row for row in metrics if row["name"] == "mutual_information"]
        assert (row["round"], row["count"], row["value"]) == (1, 30, pytest.approx(0))


def test_inherited_episodes_are_scored_by_the_model_that_played_them(tmp_path):
    keys = reasoning(["prediction"])
    keys["agent"] |= {"kind": f"{KINDS}:EchoingReasoner", "model": "own"}
    source = make_run(tmp_path, **keys)
    heir = make_run(tmp_path, "heir", datasets=["path_to_view"], **{"from": [source.url]})
    metrics = pipeline.diagnose(heir.url, trust=True, fields=["prediction", "prediction"])
    assert [row["policy"] for row in metrics if row["name"] == "mutual_information"] == ["own"]


def test_a_runs_servers_are_not_asked_without_trust(tmp_path):
    with Simulated(lambda body: "On we go. <action>up</action>") as server:
        agent = {"kind": "openai", "model": "m", "endpoints": [server.url], "patience": 0.01}
        run = make_run(tmp_path, **reasoning([], agent=agent, curriculum={"episodes": 3}))
        asked = []
        server.before = lambda path, *rest: asked.append(path)
        with pytest.raises(InputError, match="servers that the run names; add --trust"):
            pipeline.diagnose(run.url)
        assert not asked
        server.omitted.add("prompt_logprobs")
        with pytest.raises(InputError, match="needs prompt log-probabilities"):
            pipeline.diagnose(run.url, trust=True)


@pytest.mark.parametrize("options", [{"trust_remote_code": True}, {"cache_dir": "anywhere"}])
def test_a_run_may_not_tell_a_models_loader_to_run_code(tmp_path, options):
    log = Log.open(make_run(tmp_path, until="generate", **reasoning([])).url)
    played = make_run(tmp_path, "played", until="explore", **reasoning([])).log.manifests[-1]
    agent = {"kind": "transformers", "model": str(tmp_path), "processor": options}
    log.commit(Manifest(stage="recipe", recipe=log.recipe | {"agent": agent}))
    log.commit(played)
    with pytest.raises(InputError, match=r"processor\.\w+`; add --trust"):
        pipeline.diagnose(log.url)


def test_bad_requests_name_their_cause(tmp_path):
    run = make_run(tmp_path, **reasoning([]))
    for keys, message in [
        ({"scorer": ECHO | {"context": 2}}, "cannot score the \\w+ of 'lakes'.*not fit"),
        ({"scorer": ECHO, "round": 0}, "no train episodes in round 0"),
        ({"sample": 4}, "did you mean 'samples'"),
    ]:
        with pytest.raises(WorldloomError, match=message):
            pipeline.diagnose(run.url, **keys)


def test_requests_under_way_are_not_waited_for_once_scoring_is_given_up():
    begun, released, answered = threading.Event(), threading.Event(), []

    def score(messages, prefix, texts):
        if messages[0].content == "fails":
            begun.wait()
            raise InputError("refused")
        begun.set()
        answered.append(released.wait(20))

    exchanges = [Exchange([Message("user", t)], "<think>a</think>") for t in ("fails", "hangs")]
    with pytest.raises(InputError):
        cross_score(exchanges, "reasoning", SimpleNamespace(score=score), threads=2)
    assert not answered
    released.set()


def test_a_model_that_computes_in_its_callers_thread_stays_in_reach_of_ctrl_c(
    tmp_path, monkeypatch
):
    client, threads = type(MODELS.parse(ECHO).client()), set()

    def force(self, messages, prefix, continuations):
        threads.add(threading.current_thread())
        return [[-1.0] for _ in continuations]

    monkeypatch.setattr(client, "scores_in_turn", True)
    monkeypatch.setattr(client, "force", force)
    pipeline.diagnose(make_run(tmp_path, **reasoning([])).url, scorer=ECHO, engine=IN_PROCESS)
    assert threads == {threading.main_thread()}


@pytest.mark.parametrize(
    ("reply", "field", "passage"),
    [
        ("<think>a<prediction>b</prediction></think>", "prediction", ("<think>a<prediction>", "b")),
        ("<THINK>a b</THINK><answer>up</answer>", "reasoning", ("<THINK>", "a b")),
        ("Going up. <action>up</action>", "reasoning", ("", "Going up. ")),
        ("<action>up</action>", "reasoning", None),
        ("Up.</think><action>up</action>", "reasoning", ("", "Up.")),
        ("[THINK]<action>up</action>?[/THINK]", "reasoning", ("[THINK]", "<action>up</action>?")),
        ("<think> </think>", "reasoning", None),
        ("<think>cut short", "reasoning", None),
        ("<think>a</think>", "observation", None),
    ],
)
def test_a_passage_lies_strictly_between_its_tags(reply, field, passage):
    assert passage_of(reply, field) == passage
