"""Reasoning that a model writes: what is kept, what is dropped, and what `verify` makes of it."""

import json
import shutil

import pytest

from tests.agents.rewards.boards import ROOM, episode_on
from tests.models.test_responses import Hosted, said
from tests.pipeline.verification.test_verify import forge, problems
from tests.runs import LAKES, ROOMS, make_run, rows
from worldloom.agents.formats import read_reply
from worldloom.core.errors import InputError, WorldloomError
from worldloom.pipeline import verify
from worldloom.pipeline.stored.scene_data import SceneDataCache
from worldloom.pipeline.stored.scenes import BlockScenes, restore_environment
from worldloom.supervision.reasoning.case import Case, RejectedError
from worldloom.supervision.reasoning.claims import verdicts

WRITER = {"kind": "tests.agents.rewards.readers:Writer", "model": "writer"}
KINDS = ("transition_prediction", "state_estimation", "inverse_dynamics")
CHOICES = {"kind": "transition_prediction", "name": "choices", "format": "choice", "samples": 10}


def reasoned_run(folder, datasets=None, rounds=1, **reasoning):
    lakes = LAKES | {"scenes": {"procedural": 6}, "slip": 0}
    lakes |= {"observation": "image", "image": {"size": 32}}
    return make_run(
        folder,
        environments={"lakes": lakes},
        curriculum={"episodes": 40, "rounds": rounds},
        datasets=datasets or [*({"kind": k, "samples": 10} for k in KINDS), CHOICES],
        reasoning={"model": WRITER, **reasoning},
    )


def reasoned(run):
    return [sample for sample in rows(run, "samples") if sample["labelled_by"] == "model"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return reasoned_run(
        tmp_path_factory.mktemp("reasoning"), model=WRITER | {"lies_in": 2}, attempts=1
    )


def test_a_reply_to_a_sample_is_judged_by_its_answer_and_not_its_reasoning(run):
    for sample in {row["dataset"]: row for row in rows(run, "samples")}.values():
        right = sample["messages"][-1]["content"].rpartition("</think>")[2]
        wrong = "<action>answer(Z)</action><observation></observation><prediction></prediction>"
        assert run.accepts(sample, f"Perhaps {wrong}?</think>{right}")
        assert not run.accepts(sample, f"<think>Perhaps {right}</think>I cannot tell.")


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        (said(None, reasoning="<reasoning>So.</reasoning>"), "malformed"),
        (said("<reasoning>So.</reasoning>") | {"finish_reason": "length"}, "cut_short"),
        (said("<reasoning>So.</reasoning>", reasoning="Hm."), None),
    ],
)
def test_only_a_writers_finished_answer_is_kept(tmp_path, choice, cause):
    with Hosted(lambda body: choice) as server:
        writer = {"kind": "openai", "model": "m", "endpoints": [server.url]}
        run = make_run(
            tmp_path,
            environments={"rooms": ROOMS},
            curriculum={"episodes": 4},
            datasets=[{"kind": "view_distance", "samples": 2}],
            reasoning={"model": writer, "least_claims": 0, "attempts": 1},
        )
    dropped = run.status()["dropped"].get("view_distance.reasoned", {})
    assert list(dropped) == [cause] * bool(cause) and bool(reasoned(run)) != bool(cause)


def test_lies_are_dropped_and_counted_and_the_rest_is_model_labelled(run):
    originals = {sample["id"]: sample for sample in rows(run, "samples")}
    status, kept = run.status(), reasoned(run)
    for name in (*KINDS, "choices"):
        made, dropped = status["samples"][f"{name}.reasoned"], status["dropped"][f"{name}.reasoned"]
        assert made["train"] + dropped["false_claim"] == status["samples"][name]["train"] == 10
    assert status["rounds"][0]["metrics"]["reasoning_kept"] == len(kept) / 40
    for sample in kept:
        origin = json.loads(sample["details"])["reasoned"]
        original, reply = originals[origin["sample"]], sample["messages"][-1]["content"]
        assert origin["by"] == "writer" and origin["claims"] >= 1
        assert reply.startswith("<think><") and "row 90" not in reply and "Sure" not in reply
        assert reply.endswith("</think>" + original["messages"][-1]["content"])
        assert sample["images"] == original["images"] != [] and run.accepts(sample, reply)
    findings = verify(run.url, workers=1)
    assert findings.ok and findings.rows["samples", "replayed"] == len(originals)


def rewritten(old, new):
    def change(samples):
        message = samples[0]["messages"][-1]
        assert old in message["content"]
        message["content"] = message["content"].replace(old, new)

    return change


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (rewritten("so it follows", "and the goal is at (9, 9)"), "true at no point"),
        (rewritten("</think><action>answer(", "</think><action>answer(not "), "`messages`"),
        (lambda samples: samples[0].update(labelled_by="environment"), "`labelled_by`"),
    ],
)
def test_forged_reasoning_is_found(run, tmp_path, change, problem):
    copy = shutil.copytree(run.url, tmp_path / "run")
    forge(copy, "samples", change, "lakes", "choices.reasoned")
    assert problem in problems(copy)


def test_each_way_of_failing_has_its_cause(run):
    sample = next(
        s for s in rows(run, "samples") if s["dataset"] == "choices" and s["source"] != s["target"]
    )
    block = next(b for b in run.log.blocks.values() if b.split == sample["split"])
    lakes = restore_environment("lakes", run.log.environments()["lakes"], trusted=False)
    shards = [shard for shard in run.log.all_shards() if shard.block == block.id]
    scene_data = SceneDataCache(BlockScenes.of(run.log, block, lakes).load(), shards, 0)(
        sample["scene"]
    )
    case = Case(sample, scene_data, "symbolic")
    start, end = (
        json.loads(scene_data.state(sample[key]))["board"] for key in ("source", "target")
    )
    other = "A" if sample["answer"] != "A" else "B"

    def cause(observation=start, reasoning="I step.", prediction=end, least_claims=1):
        fields = {"observation": observation, "reasoning": reasoning, "prediction": prediction}
        try:
            case.row("".join(f"<{k}>{v}</{k}>" for k, v in fields.items()), "w", least_claims)
        except RejectedError as error:
            return error.cause

    assert cause() is None
    assert cause(prediction=start) == cause(observation=end) == "false_claim"
    assert cause(observation=start.replace("G", "_")) == "incomplete"
    assert cause(reasoning=f"So the answer is {other}.") == "other_answer"
    assert cause(reasoning=f"So the answer is {sample['answer']}.") is None
    assert cause(reasoning="<action>Up</action>") == cause(reasoning="") == "malformed"
    assert cause(least_claims=100) == "too_few_claims"


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("First, the player is at row 1, column 1, so I push.", [True]),
        ("After Right the player will be at (1, 2) and a box is now at (1, 3).", [True, True]),
        ("A box is 1 cell below and 1 cell right of the player; I leave it.", [True]),
        ("The target is to the right of the player, but a box is above the player.", [True, False]),
        ("The player is at row 3, column 3.", [False]),
        ("The box is heavy. The player is not at row 3, column 3. My cat is at (0, 0).", []),
    ],
)
def test_claims_are_found_in_running_text(text, found):
    episode = episode_on(ROOM)
    episode.respond("<action>Right</action>")
    states = [episode.scene.facts(state) for state in (episode.start, episode.state)]
    assert list(verdicts(text, states, episode.scene.terms)) == found


def test_it_covers_the_rounds_since_the_last_time_up_to_its_limit(tmp_path):
    datasets = [{"kind": "transition_prediction", "samples": 6}, "world_model_dialogue"]
    run = reasoned_run(tmp_path, datasets, rounds=2, every=2, samples=8)
    rounds = {sample["id"]: sample["round"] for sample in rows(run, "samples")}
    origins = [json.loads(sample["details"])["reasoned"]["sample"] for sample in reasoned(run)]
    assert len(set(origins)) == 8 and {rounds[id] for id in origins} == {1, 2}
    assert {sample["round"] for sample in reasoned(run)} == {2} and not problems(run.url)


@pytest.mark.parametrize("replies", ["plain", "no_think", "transition_modelling", "tool_calls"])
@pytest.mark.slow
def test_a_writers_reasoning_fits_each_format_and_replaces_the_simulators(tmp_path, replies):
    run = reasoned_run(tmp_path, [CHOICES | {"replies": replies, "reasoning": True, "samples": 3}])
    assert len(reasoned(run)) == 3 and not problems(run.url)
    for sample in reasoned(run):
        reply = sample["messages"][-1]["content"]
        assert reply.count("<think>") == 1 and "claims" not in json.loads(sample["details"])
        assert run.accepts(sample, reply) and sample["measures"] is not None
        if replies == "transition_modelling":
            assert read_reply(reply, replies).prediction


def test_an_outage_stops_the_run_and_drops_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("OUTAGE", "1")
    with pytest.raises(WorldloomError, match="no replica answers"):
        reasoned_run(tmp_path, [CHOICES])
    monkeypatch.delenv("OUTAGE")
    assert len(reasoned(reasoned_run(tmp_path, [CHOICES]))) == 10


@pytest.mark.parametrize(
    ("datasets", "keys", "cause"),
    [
        (["path_to_view"], {}, "no facts to check reasoning against; .* `least_claims: 0`"),
        (["view_planning"], {}, "needs a dataset of questions"),
        (["view_planning"], {"datasets": ["view_planning"]}, "holds episodes"),
        (["path_to_view"], {"datasets": ["path_to_veiw"]}, "did you mean 'path_to_view'"),
        ([{"kind": "locate", "name": "a.reasoned"}], {}, "are kept for"),
    ],
)
def test_what_cannot_be_reasoned_about_is_refused(tmp_path, datasets, keys, cause):
    reasoning = {"model": WRITER, **keys}
    with pytest.raises(InputError, match=cause):
        make_run(tmp_path, environments={"rooms": ROOMS}, datasets=datasets, reasoning=reasoning)


def test_with_no_facts_reasoning_may_be_kept_unchecked(tmp_path):
    run = make_run(
        tmp_path,
        environments={"rooms": ROOMS | {"scenes": {"procedural": 1}}},
        curriculum={"episodes": 8},
        datasets=[{"kind": "action_sequence", "samples": 4}],
        reasoning={"model": WRITER, "least_claims": 0},
    )
    assert [json.loads(s["details"])["reasoned"]["claims"] for s in reasoned(run)] == [0] * 4
