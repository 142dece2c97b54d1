"""Scoring a model on held-out samples. The model is a server whose replies the test chooses."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import worldloom
from tests.models.simulated import Answer, Simulated
from tests.runs import LAKES, ROOMS, make_run, rows, write_recipe
from worldloom import pipeline
from worldloom.cli import measuring, summaries
from worldloom.core.errors import InputError, WorldloomError
from worldloom.report.metrics import gather_metrics

ESTIMATED = "tests.supervision.grading.kinds:Estimated"
KEYS = {
    "environments": {"lakes": LAKES | {"scenes": {"procedural": 12}, "slip": 0, "size": 5}},
    "splits": {"train": 0.5, "validation": 0.5},
    "held_out": {"share": 1},
    "curriculum": {"episodes": 60, "horizon": 12},
    "datasets": [
        {"kind": "view_to_path", "samples": 70},
        {"kind": "view_planning", "samples": 10},
        {"kind": ESTIMATED, "name": "estimated", "samples": 12},
        {"kind": "filtered_bc", "episodes": 2},
    ],
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("made"), **KEYS)


@pytest.fixture
def folder(made, tmp_path):
    """Holds a copy of the run, as `recipe`."""
    shutil.copytree(made.url, tmp_path / "recipe")
    return tmp_path


def model(server, **keys):
    return {"kind": "openai", "model": "m", "endpoints": [server.url], **keys}


def evaluate(folder, agent, dataset, keys=KEYS, samples=None, **options):
    section = {"agent": agent, "samples": samples}
    recipe = write_recipe(folder, engine="tests.runs:InProcess", **keys | {"evaluate": section})
    return pipeline.evaluate(pipeline.load_recipe(recipe), dataset=dataset, **options)


def held_out(run, dataset):
    return [
        r for r in rows(run, "samples") if (r["dataset"], r["split"]) == (dataset, "validation")
    ]


def named(metrics, name):
    [row] = (row for row in metrics if row["name"] == name)
    return row


def sliced(metrics, key):
    conditions = ((json.loads(row["condition"]), row) for row in metrics)
    return {c[key]: (row["value"], row["count"]) for c, row in conditions if key in c}


def prompt_of(messages):
    return tuple(message["content"] for message in messages)


def test_accuracy_and_its_slices_are_those_of_the_stored_labels(folder, made):
    samples = held_out(made, "view_to_path")
    hedged = {prompt_of(row["messages"][:-1]) for row in samples[:7]}
    with Simulated(
        lambda body: "A or B" if prompt_of(body["messages"]) in hedged else "B."
    ) as server:
        metrics = evaluate(folder, model(server), "view_to_path")
    right = Counter(len(row["actions"]) for row in samples[7:] if row["answer"] == "B")
    accuracy, lengths = named(metrics, "accuracy"), Counter(len(r["actions"]) for r in samples)
    assert (accuracy["value"], accuracy["count"]) == (pytest.approx(right.total() / 70), 70)
    assert accuracy["low"] < accuracy["value"] < accuracy["high"]
    assert named(metrics, "unreadable")["value"] == pytest.approx(0.1)
    assert sliced(metrics, "length") == {
        n: (pytest.approx(right[n] / c), c) for n, c in lengths.items()
    }
    assert set(sliced(metrics, "chance")) == {0.25}

    run = worldloom.open(folder / "recipe")
    replies = rows(run, "evaluation_replies")
    assert sorted(row["sample"] for row in replies) == sorted(row["id"] for row in samples)
    assert rows(run, "samples") == rows(made, "samples") and not rows(run, "evaluation_episodes")
    [score] = run.status()["scores"]
    assert (score["accuracy"], score["example"]["reply"]) == (accuracy["value"], "A or B")
    [shown] = gather_metrics(run.log)["scores"]
    assert {row["outcome"] for row in shown["replies"]} == {"right", "wrong", "unreadable"}
    assert pipeline.verify(run.url, trust=True, engine="tests.runs:InProcess").problems == []
    heir = make_run(folder, "heir", **{"from": [run.url]}, datasets=["view_to_path"])
    assert not rows(heir, "evaluation_replies")


def test_scenes_that_fail_whole_widen_the_interval(folder, made):
    samples = held_out(made, "view_to_path")
    scenes = sorted({row["scene"] for row in samples})

    def width(is_known):
        known = {prompt_of(r["messages"][:-1]): r["answer"] for r in samples if is_known(r)}
        with Simulated(lambda body: known.get(prompt_of(body["messages"]), "")) as server:
            row = named(evaluate(folder, model(server), "view_to_path"), "accuracy")
        return row["high"] - row["low"]

    assert width(lambda r: r["scene"] in scenes[::2]) > 1.8 * width(lambda r: r in samples[::2])


def test_each_target_turn_of_a_dialogue_is_asked_in_its_context(folder, made):
    replies = {}
    for row in held_out(made, "view_planning"):
        for turn, at in enumerate(range(2, len(row["messages"]), 2)):
            if not row["loss_mask"] or row["loss_mask"][turn]:
                replies[row["id"], prompt_of(row["messages"][:at])] = row["messages"][at]["content"]
    by_prompt = {prompt: reply for (_, prompt), reply in replies.items()}
    with Simulated(lambda body: by_prompt[prompt_of(body["messages"])]) as server:
        metrics = evaluate(folder, model(server), "view_planning")
    assert (named(metrics, "accuracy")["value"], len(server.chats)) == (1, len(replies))
    assert {"first", "last"} <= set(sliced(metrics, "turn"))


def test_partial_credit_is_averaged_and_sliced_by_question(folder, made):
    with Simulated(lambda body: "About 8 metres.") as server:
        metrics = evaluate(folder, model(server), "estimated")
    asked = Counter(json.loads(row["details"])["question"] for row in held_out(made, "estimated"))
    assert sliced(metrics, "question") == {q: (pytest.approx(0.8), n) for q, n in asked.items()}


def test_images_are_shown_and_sliced_by_their_overlap(tmp_path):
    keys = KEYS | {"environments": {"rooms": ROOMS}, "curriculum": {"episodes": 8}}
    keys["splits"] = {"train": 0.01, "validation": 0.99}
    keys["datasets"] = [{"kind": "view_distance", "samples": 10}]
    samples = held_out(make_run(tmp_path, **keys), "view_distance")
    with Simulated(lambda body: "one") as server:
        metrics = evaluate(tmp_path, model(server), "view_distance", keys)
    shown = [str(body["messages"]).count("data:image") for body, _ in server.chats]
    assert sorted(shown) == sorted(len(row["images"]) for row in samples)
    quarters = Counter(min(int(4 * dict(row["measures"])["overlap"]), 3) for row in samples)
    counts = {name: count for name, (_, count) in sliced(metrics, "overlap").items()}
    assert counts == {f"{q / 4:.2f} to {(q + 1) / 4:.2f}": n for q, n in quarters.items()}


def test_a_fault_is_no_score_and_scoring_resumes_after_too_many(folder):
    def fail_after(count):
        def reply(body):
            if len(server.chats) > count:
                raise Answer(400, "no good")
            return "A"

        server.reply = reply
        server.chats.clear()

    with Simulated() as server:
        agent = model(server, concurrency=1)
        fail_after(32)
        with pytest.raises(WorldloomError, match="38 samples ended in a fault"):
            evaluate(folder, agent, "view_to_path")
        fail_after(36)
        metrics = evaluate(folder, agent, "view_to_path")
    assert len(server.chats) == 38 and named(metrics, "accuracy")["count"] == 68
    assert len(rows(worldloom.open(folder / "recipe"), "faults")) == 2


def test_a_reply_that_was_cut_off_in_its_reasoning_is_unreadable(folder):
    class CutOff(Simulated):
        def _chat(self, body, text):
            answer = super()._chat(body, text)
            answer["choices"][0]["finish_reason"] = "length"
            return answer

    with CutOff(lambda body: "<think>The answer is A") as server:
        evaluate(folder, model(server), "view_to_path", samples=3)
    [score] = worldloom.open(folder / "recipe").status()["scores"]
    assert (score["count"], score["unreadable"]) == (3, 1) and "max_tokens" in score["example"][
        "error"
    ]


@pytest.mark.parametrize(
    ("dataset", "options", "message"),
    [
        ("view_to_pth", {}, "no dataset 'view_to_pth'.*view_to_path"),
        ("view_to_path", {"split": "test"}, "no test samples.*train and validation"),
        ("filtered_bc", {}, "train episodes alone"),
        ("view_to_path", {}, "'frontier' only acts in episodes"),
    ],
)
def test_what_cannot_be_scored_is_refused(folder, dataset, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(folder, None, dataset, **options)


def test_a_recipe_that_was_never_run_is_told_to_run(tmp_path):
    with pytest.raises(InputError, match="worldloom run"):
        evaluate(tmp_path, None, "view_to_path")
    assert not (tmp_path / "recipe").exists()


def test_weights_that_were_trained_on_the_scored_scenes_are_refused(folder):
    trained = make_run(folder, "trained", "generate", **KEYS | {"splits": {"train": 1}})
    agent = {"kind": "openai", "model": trained.url, "endpoints": []}
    with Simulated(names=[trained.url]) as server, pytest.raises(InputError, match="inflated"):
        evaluate(folder, agent | {"endpoints": [server.url]}, "view_to_path")


def test_rounds_score_the_same_samples_and_a_curriculum_stops_on_them(tmp_path, capsys):
    keys = KEYS | {"datasets": [{"kind": ESTIMATED, "name": "estimated", "samples": 8}]}
    stop = [{"metric": "validation_accuracy/estimated", "above": 0.9}]
    keys["curriculum"] = {"rounds": 5, "episodes": 20, "stop": stop}
    with Simulated(lambda body: "5" if len(server.chats) <= 6 else "10") as server:
        section = {"agent": model(server), "datasets": ["estimated"], "instances": 0, "samples": 6}
        run = make_run(tmp_path, **keys, evaluate=section)
    status = run.status()
    assert [r["metrics"]["validation_accuracy"] for r in status["rounds"]] == [0.5, 1]
    assert set(Counter(row["sample"] for row in rows(run, "evaluation_replies")).values()) == {2}
    assert not rows(run, "evaluation_episodes")
    summaries.show_status(status)
    assert "validation accuracy" in capsys.readouterr().out


def test_a_round_can_score_episodes_and_samples(tmp_path):
    keys = KEYS | {"datasets": [{"kind": "view_to_path", "samples": 4}]}
    with Simulated(lambda body: "<action>answer(A)</action>") as server:
        section = {"agent": model(server), "datasets": ["view_to_path"], "instances": 1}
        run = make_run(tmp_path, **keys, evaluate=section | {"horizon": 1})
    measured = {name for name in run.status()["rounds"][0]["metrics"] if "validation" in name}
    assert {"validation_success", "validation_accuracy/view_to_path"} < measured
    assert "validation_baseline" not in measured


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"evaluate": {"datasets": ["nope"]}}, "has no 'nope'"),
        ({"evaluate": {"datasets": ["view_to_path"]}}, "only acts in episodes"),
        ({"evaluate": {"datasets": ["filtered_bc"]}}, "train episodes alone"),
        ({"evaluate": {"datasets": ["estimated"]}, "held_out": {"share": 0}}, "held_out.share"),
        ({"evaluate": {"instances": 0}}, "nothing to evaluate"),
        (
            {
                "evaluate": {},
                "curriculum": {"stop": [{"metric": "validation_accuracy", "above": 0}]},
            },
            "only if the recipe has `evaluate.datasets`",
        ),
    ],
)
def test_a_recipe_that_could_not_score_is_refused_before_any_work(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        make_run(tmp_path, **KEYS | keys)
    assert not (tmp_path / "recipe").exists()


def test_the_command_prints_what_worker_processes_scored(folder, capsys):
    recipe = str(write_recipe(folder, **KEYS))
    with Simulated(lambda body: "C" if len(str(body["messages"])) % 4 else "No idea.") as server:
        options = {"dataset": ["view_to_path"], "agent": json.dumps(model(server)), "samples": "40"}
        measuring.evaluate(recipe, engine="tests.runs:InProcess", as_json=True, **options)
        accuracy = named(json.loads(capsys.readouterr().out), "accuracy")
        measuring.evaluate(recipe, workers=1, **options)
    printed = " ".join(capsys.readouterr().out.split())
    assert f"all 40 {accuracy['value']:.1%} {accuracy['low']:.1%}" in printed
    assert "strongest baselines" in printed and "Example: 'No idea.'" in printed
    with pytest.raises(InputError, match="--horizon is about episodes"):
        measuring.evaluate(recipe, horizon=3, **options)


def test_the_export_grades_as_evaluate_does(made, tmp_path):
    """`make test-exports` runs it in lmms-eval itself."""
    pipeline.export(made, "lmms-eval", tmp_path / "tasks", dataset="view_to_path")
    utils = {}
    exec(Path(tmp_path, "tasks/utils.py").read_text(), utils)
    docs = pq.read_table(tmp_path / "tasks/data/view_to_path/validation").to_pylist()
    labels = {row["id"]: row["answer"] for row in held_out(made, "view_to_path")}
    assert sorted(doc["id"] for doc in docs) == sorted(labels)
    for doc in docs:
        assert [message["role"] for message in utils["doc_to_messages"](doc)] == ["system", "user"]
        graded = utils["process_results"](doc, ["Answer: B"])
        assert graded["accuracy"]["score"] == (labels[doc["id"]] == "B")
