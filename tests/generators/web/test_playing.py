"""The generated sites in a browser: their checks, their expert, and agents in whole runs."""

import json
import random
import re
from collections import Counter
from types import SimpleNamespace

import pytest

from tests.generators.web.serving import click, do, generated, mark, page, seen
from tests.models.simulated import Simulated
from tests.models.weights import tiny_vision_model
from tests.runs import make_run, rows
from worldloom import pipeline
from worldloom.agents import Episode
from worldloom.agents.environment_specific.searcher import Search
from worldloom.agents.scripted import Expert, answer_now
from worldloom.core.errors import InputError
from worldloom.generators.web.sites.site import Site

pytestmark = pytest.mark.usefixtures("chromium")

ONE_SITE = {"kind": "web", "scenes": {"procedural": 1}, "depth": 1, "image": {"width": 256}}


def task_of(scene, start):
    drawn = scene.draw_instances(random.Random(0), 99)
    return next(task for task in drawn if re.match(start, task["task"]))


def follow_expert(episode, until=lambda episode: False):
    policy = Expert().policy(SimpleNamespace(scene=episode.scene))
    while not (episode.stop_reason or until(episode)):
        episode.respond(policy(episode, random.Random(0)))


@pytest.mark.parametrize(
    ("site", "start", "depth"),
    [("shop", "Order", 5), ("wiki", "Which.*employer", 3), ("wiki", "What", 2), ("form", "", 2)],
)
@pytest.mark.slow
def test_the_searcher_solves_a_task_from_its_words_and_the_pages_alone(site, start, depth):
    scene = generated(site, depth=depth)
    task = task_of(scene, start)
    search = Search(task["task"], random.Random(0))
    with Episode(scene, task, 30, 0) as episode:
        while not episode.stop_reason:
            do(episode, search.act(seen(episode), must_answer=False))
    assert episode.success and episode.reward == 1
    assert len(episode.turns) > 10 or start == "What"


def test_the_expert_recovers_from_a_wrong_code_which_would_fail_the_application():
    scene = generated("form", depth=2)
    task = task_of(scene, "")
    [label, *_] = [label for label in task["fields"] if label.endswith("code")]
    with Episode(scene, task, 30, 0) as episode:
        click(episode, task["title"])
        assert "Fill in every field" in click(episode, "Continue")
        do(episode, f"type({mark(episode, label)}, XX-0000)")
        follow_expert(episode)
    assert episode.success

    wrong = {**task, "fields": task["fields"] | {label: "XX-0000"}}
    with Episode(scene, task, 30, 0) as episode:
        episode.environment.instance = wrong
        follow_expert(episode, until=lambda e: "Send" in seen(e) and seen(e).count("value") == 2)
        episode.environment.instance = task
        click(episode, "Send application")
    assert (episode.stop_reason, episode.success) == ("ended", False)


def test_being_on_the_right_page_when_the_turns_run_out_earns_nothing():
    scene = generated("shop", depth=1)
    task = task_of(scene, "Which")
    with Episode(scene, task, 2, 0) as episode:
        assert task["answer"] not in answer_now(episode)
        do(episode, f"search({task['title']})")
        click(episode, task["title"])
        assert task["answer"] in answer_now(episode)
    assert (episode.stop_reason, episode.success, episode.reward) == ("horizon", False, 0)
    for answer, is_right in (
        (f" {task['answer'].upper()}.", True),
        (f"{task['answer']} or", False),
    ):
        with Episode(scene, task, 2, 0) as episode:
            do(episode, f"answer({answer})")
        assert episode.success is is_right


def test_states_do_not_depend_on_the_fonts(monkeypatch):
    def states():
        with Episode(generated("shop"), {"task": "Browse."}, 9, 0) as episode:
            for action in ("click(4)", "scroll(down)", "click(10)", "back"):
                do(episode, action)
            assert page(episode).scrolled
            width = episode.environment.tab.reading.controls[0].box[2]
        return [turn.states for turn in episode.turns], width

    usual, render = states(), Site.render
    monkeypatch.setattr(
        Site,
        "render",
        lambda *given, **fields: render(*given, **fields).replace('"Liberation Sans"', "monospace"),
    )
    other = states()
    assert usual[0] == other[0] and usual[1] != other[1]


@pytest.mark.slow
def test_the_bundled_recipe_replays_and_a_longer_horizon_helps(tmp_path):
    smaller = [
        "environments.sites={kind: web, sites: [form], scenes: {procedural: 5}, depth: 2}",
        "environments.sites.image={width: 256}",
        "curriculum={rounds: 1, episodes: 1, group: 1, horizon: 20}",
        "evaluate={horizon: 30, horizons: [10], instances: 1}",
        "held_out={share: 0}",
    ]
    run = pipeline.run(pipeline.load_recipe("web", output=tmp_path, overrides=smaller))
    findings = pipeline.verify(run.url, workers=1)
    assert findings.problems == [] and not findings.reasons
    played = rows(run, "evaluation_episodes")
    assert {row["horizon"]: row["success"] for row in played} == {10: False, 30: True}

    samples, edges = rows(run, "samples"), rows(run, "edges")
    assert {row["kind"] for row in samples} == {"next_page", "page_hindsight", "filtered_bc"}
    leads = {(edge["source"], edge["action"]): edge["target"] for edge in edges}
    for sample in samples:
        node = sample["source"]
        for action in sample["actions"]:
            node = leads[node, action]
        assert node == sample["target"]
        if sample["kind"] == "next_page":
            assert json.loads(sample["options"])["ABCD".index(sample["answer"])] == node
            options = sample["messages"][1]["content"].partition("\nA.\n")[2].lower()
            for _, action, _ in json.loads(sample["details"])["steps"]:
                words = re.findall(r"[a-z]{3,}", action.lower())
                assert not any(re.search(rf"\b{word}\b", options) for word in words)
        elif sample["kind"] == "page_hindsight":
            # A search works from any page, so whatever came before one was a detour.
            searches = [n for n, a in enumerate(sample["actions"]) if a.startswith("search(")]
            mask = sample["loss_mask"] or [True] * len(sample["actions"])
            assert mask[-1] and not any(mask[: max(searches, default=0)])
    asked = Counter(s["target"] for s in samples if s["kind"] == "next_page")
    offered = Counter(
        n for s in samples if s["kind"] == "next_page" for n in json.loads(s["options"])
    )
    assert offered == {node: 4 * count for node, count in asked.items()}


def test_a_model_plays_several_episodes_at_once_from_its_messages(tmp_path):
    def reply(body):
        system, *rest = (message["content"] for message in body["messages"])
        search = Search(system.split("\n\n")[1], random.Random(0))
        for parts in rest[::2]:
            assert [part["type"] for part in parts] == ["image_url", "text"]
            action = search.act(parts[1]["text"], must_answer=False)
        return f"I will look further. <action>{action}</action>"

    with Simulated(reply) as server:
        run = make_run(
            tmp_path,
            environments={"sites": ONE_SITE | {"sites": ["wiki"]}},
            agent={"kind": "openai", "model": "m", "endpoints": [server.url]},
            curriculum={"episodes": 3, "group": 1, "horizon": 10},
            datasets=[{"kind": "next_page", "format": "open"}, {"kind": "page_hindsight"}],
        )
    assert [row["success"] for row in rows(run, "episodes")] == [True] * 3
    assert len(rows(run, "sequences")) == len(rows(run, "steps"))

    pages = {row["node"]: json.loads(row["state"])["page"] for row in rows(run, "nodes")}
    for sample in rows(run, "samples"):
        assert "back" not in sample["actions"]
        if sample["kind"] == "next_page":
            assert sample["messages"][-1]["content"] == pages[sample["target"]]
        else:  # a comparison's detours are gone
            nodes = json.loads(sample["details"])["nodes"]
            assert len(set(nodes)) == len(nodes) == len(sample["images"]) + 1
    assert {row["kind"] for row in rows(run, "samples")} == {"next_page", "page_hindsight"}


def test_a_vision_model_is_shown_the_screenshots(tmp_path):
    model = str(tiny_vision_model(tmp_path / "model"))
    run = make_run(
        tmp_path,
        environments={"sites": ONE_SITE | {"observation": "image"}},
        agent={"kind": "transformers", "model": model, "max_tokens": 4},
        curriculum={"episodes": 1, "group": 1, "horizon": 2},
    )
    [episode] = rows(run, "episodes")
    assert (episode["stop_reason"], episode["observation"]) == ("horizon", "<image>")
    image = json.loads((tmp_path / "model/config.json").read_text())["image_token_id"]
    assert all(image in row["prompt_tokens"] for row in rows(run, "sequences"))


@pytest.mark.parametrize(
    ("keys", "agent", "message"),
    [
        ({"chromium": "/no/such/browser"}, "random", "there is no program /no/such/browser"),
        ({"observation": "image"}, "searcher", "reads text"),
        ({"depth": 6}, "random", "depth"),
        ({"scenes": {"path": "*.yaml"}}, "random", "kind: web_tasks"),
    ],
)
def test_what_cannot_work_is_refused_before_the_run(tmp_path, keys, agent, message):
    with pytest.raises(InputError, match=message):
        make_run(tmp_path, environments={"sites": ONE_SITE | keys}, agent=agent)
