"""Every view dataset, judged by a camera that shares no code with the one that made it."""

import hashlib
import itertools
import json
import re
from collections import Counter

import numpy as np
import pytest

from tests import camera_oracle as oracle
from tests.runs import LAKES, ROOMS, make_run, rows
from worldloom.pipeline import load_recipe, verify

TEMPLATE = "To {target} from {start}, in {{braces}}?"
DATASETS = [
    {"kind": "path_to_view"},
    {"kind": "path_to_view", "name": "hard_views", "distractors": "hard"},
    {"kind": "view_to_path"},
    {"kind": "view_to_path", "name": "hard_paths", "distractors": "hard"},
    {"kind": "action_sequence", "templates": [TEMPLATE]},
    {"kind": "view_distance", "length": {"min": 1, "max": 8}},
    {"kind": "view_distance", "name": "distance_choice", "format": "choice", "distractors": "hard"},
    {"kind": "view_planning"},
    {"kind": "view_planning", "name": "choices", "format": "choice", "samples": 10},
    {
        "kind": "view_planning",
        "name": "mixed",
        "format": "mixed",
        "actions_per_turn": 2,
        "samples": 10,
    },
    {"kind": "hindsight", "samples": 16},
    {"kind": "locate", "samples": 8},
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return make_run(
        tmp_path_factory.mktemp("datasets"),
        environments={"rooms": ROOMS},
        curriculum={"rounds": 2, "episodes": 24, "horizon": 12},
        datasets=[{"samples": 48} | dataset for dataset in DATASETS],
    )


@pytest.fixture(scope="module")
def nodes(run):
    return {
        node["node"]: node | {"camera": oracle.load(node["state"])} for node in rows(run, "nodes")
    }


@pytest.fixture(scope="module")
def samples(run):
    stored = rows(run, "samples")
    return lambda *names: [row for row in stored if row["dataset"] in names or not names]


def end(sample, nodes, actions):
    return oracle.follow(nodes[sample["source"]]["camera"], actions)


def frames(sample):
    return [hashlib.sha256(image["bytes"]).hexdigest()[:32] for image in sample["images"]]


def options(sample):
    wrong = json.loads(sample["options"])
    return wrong.pop("ABCD".index(sample["answer"])), wrong


def test_everything_asked_for_is_made_and_verifies(run):
    findings = verify(run.url)
    assert not run.status()["shortfalls"] and findings.problems == []
    assert findings.rows["samples", "replayed"] == run.table("samples").count_rows() > 800


def test_the_bundled_recipe_has_every_kind_of_view_dataset():
    kinds = {dataset.kind for dataset in load_recipe("view-graph").recipe.datasets}
    assert kinds == {dataset["kind"] for dataset in DATASETS}


def test_samples_replay_show_only_usable_views_and_never_repeat(samples, nodes):
    flawed = {node["frame"] for node in nodes.values() if node["flaw"]}
    assert flawed
    for sample in samples():
        marks = sum(message["content"].count("<image>") for message in sample["messages"])
        assert marks == len(sample["images"]) and not flawed & set(frames(sample))
        if sample["kind"] != "locate":
            assert oracle.same(
                end(sample, nodes, sample["actions"]), nodes[sample["target"]]["camera"]
            )
    assert len({(s["dataset"], s["source"], s["target"]) for s in samples()}) == len(samples())


def test_no_distractor_is_right_or_within_tolerance_and_hard_views_are_nearer(samples, nodes):
    def misses(name):
        for sample in samples(name):
            right, wrong = options(sample)
            if sample["kind"] == "path_to_view":
                listed = [nodes[node]["frame"] for node in json.loads(sample["options"])]
                assert right == sample["target"] and frames(sample)[-4:] == listed
                assert {nodes[node]["scene"] for node in wrong} == {sample["scene"]}
                cameras = [nodes[node]["camera"] for node in wrong]
            else:
                assert f"{sample['answer']}. {'|'.join(right)}" in sample["messages"][1]["content"]
                assert right == sample["actions"]
                cameras = [end(sample, nodes, actions) for actions in wrong]
            for camera in cameras:
                assert not oracle.within_tolerance(camera, nodes[sample["target"]]["camera"])
                errors = oracle.errors(camera, nodes[sample["target"]]["camera"])
                yield np.hypot(*np.divide(errors, [0.5, 30]))

    assert np.mean(list(misses("hard_views"))) < np.mean(list(misses("path_to_view")))
    # Few action lists are fair rivals, so `hard` gains less here than this many samples can show.
    assert min([*misses("hard_paths"), *misses("view_to_path")]) > 1


def test_distances_are_the_least_in_the_environment(samples, nodes):
    assert {sample["answer"] for sample in samples("view_distance")} == set("12345678")
    assert all(options(s)[0] == len(s["actions"]) for s in samples("distance_choice"))
    for sample in [s for s in samples("view_distance") if s["answer"] == "3"][:6]:
        for shorter in (p for n in (1, 2) for p in itertools.product(oracle.ACTIONS, repeat=n)):
            assert not oracle.same(end(sample, nodes, shorter), nodes[sample["target"]]["camera"])


def test_lengths_actions_letters_and_wordings_are_even(samples):
    made = samples("path_to_view", "hard_views", "action_sequence")
    lengths = Counter(len(sample["actions"]) for sample in made)
    actions = Counter(action for sample in made for action in sample["actions"])
    assert set(lengths) == {1, 2, 3} and len(set(lengths.values())) == 1
    # A roll leads to an odd view, and a tilt often to one that overlaps too little.
    assert len(actions) == 10 and min(actions.values()) > 0.35 * max(actions.values())
    for name in ("path_to_view", "view_to_path", "distance_choice"):
        assert set(Counter(sample["answer"] for sample in samples(name)).values()) == {24}
        assert len({json.loads(sample["details"])["wording"] for sample in samples(name)}) > 10


def test_a_users_template_sets_the_words_and_the_order_of_images(samples, nodes):
    for sample in samples("action_sequence"):
        assert sample["messages"][1]["content"] == "To <image> from <image>, in {braces}?"
        assert frames(sample) == [nodes[sample[end]]["frame"] for end in ("target", "source")]


def test_a_dialogue_is_what_an_agent_sees_and_hides_its_length(run, samples, nodes):
    for sample in samples("view_planning", "hindsight")[::8]:
        start, target = (
            json.loads(nodes[sample[end]]["state"])["pose"] for end in ("source", "target")
        )
        spec = json.dumps({"start": start, "target": target, "solution": sample["actions"]})
        episode = run.environment({"scene": sample["scene"], "spec": spec}, horizon=12)
        for reply in sample["messages"][2::2]:
            episode.respond(reply["content"])
        messages = episode.messages()
        assert episode.success
        stored = [tuple(message.values()) for message in sample["messages"]]
        assert [(m.role, m.content) for m in messages[1:]] == stored[1:]
        assert all(field in stored[0][1] for field in episode.system_fields().values())
        drawn = [picture.draw().data for message in messages for picture in message.pictures]
        assert drawn == [image["bytes"] for image in sample["images"]]
        assert set(re.findall(r"Turn \d+ of (\d+)", str(sample["messages"]))) == {"12"}


def test_wrong_moves_in_choice_turns_do_not_end_near_the_target(samples, nodes):
    kinds = Counter()
    for sample in samples("choices", "mixed"):
        details, done = json.loads(sample["details"]), []
        for turn, (move, choice) in enumerate(
            zip(details["turns"], details["choices"], strict=True)
        ):
            kinds[sample["dataset"], bool(choice)] += 1
            if choice:
                right, wrong = options(choice | {"options": json.dumps(choice["options"])})
                assert (
                    right == move
                    and choice["answer"] in sample["messages"][2 * turn + 2]["content"]
                )
                for other in wrong:
                    assert not oracle.within_tolerance(
                        end(sample, nodes, done + other), nodes[sample["target"]]["camera"]
                    )
            done += move
    assert set(kinds) == {("choices", True), ("mixed", True), ("mixed", False)}


def test_hindsight_uses_failed_episodes_and_removes_their_detours(run, samples):
    episodes = {episode["episode"]: episode for episode in rows(run, "episodes")}
    steps, saved, failed = rows(run, "steps"), 0, 0
    for sample in samples("hindsight"):
        episode = episodes[json.loads(sample["details"])["episode"]]
        walk = [step["target"] for step in steps if step["episode"] == episode["episode"]]
        assert episode["start"] == sample["source"]
        assert len(sample["actions"]) <= walk.index(sample["target"]) + 1
        saved += len(sample["actions"]) < walk.index(sample["target"]) + 1
        failed += not episode["success"]
    assert saved and failed


def test_locate_never_shows_a_view_from_the_target(samples, nodes):
    for sample in samples("locate"):
        target = nodes[sample["target"]]["camera"]
        answer = oracle.load(json.loads(f"[{sample['answer'][7:-1]}]"))
        assert max(oracle.errors(answer, target)) < 1e-3
        for view in json.loads(sample["details"])["views"]:
            assert not oracle.within_tolerance(nodes[view]["camera"], target)


def test_a_shortfall_is_reported_and_never_padded(tmp_path):
    lake = LAKES | {"size": 2, "ice": 1.0, "slip": 0.0, "scenes": {"procedural": 1}}
    run = make_run(
        tmp_path,
        environments={"lake": lake},
        curriculum={"rounds": 2},
        datasets=[
            {"kind": "action_sequence", "samples": 50},
            {"kind": "view_distance", "per_scene": 2, "every": 2},
        ],
    )
    # Three cells of ice, from each of which the three other cells can be reached.
    assert Counter((s["kind"], s["round"]) for s in rows(run, "samples")) == {
        ("action_sequence", 1): 9,
        ("view_distance", 2): 2,
    }
    assert run.status()["shortfalls"]["samples"] == {"action_sequence": {"train": 91}}


def test_on_slippery_ice_no_distractor_is_a_possible_outcome(tmp_path):
    datasets = [{"kind": kind, "samples": 30} for kind in ("path_to_view", "view_to_path")]
    run = make_run(
        tmp_path,
        environments={"lakes": LAKES | {"size": 5}},
        curriculum={"episodes": 300},
        datasets=datasets,
    )
    boards = {
        node["node"]: json.loads(node["state"])["board"].split() for node in rows(run, "nodes")
    }
    ways = {"Left": (0, -1), "Right": (0, 1), "Up": (-1, 0), "Down": (1, 0)}

    def player(node):
        return next((r, c) for r, c in np.ndindex(5, 5) if boards[node][r][c] in "PX√")

    def reachable(node, actions):
        cells = {player(node)}
        for dr, dc in map(ways.get, actions):
            moving = {(r, c) for r, c in cells if boards[node][r][c] in "P_"}
            steps = itertools.product(moving, [(dr, dc), (dc, dr), (-dc, -dr)])
            cells = cells - moving | {tuple(np.clip(np.add(*step), 0, 4)) for step in steps}
        return cells

    assert {sample["kind"] for sample in rows(run, "samples")} == {"path_to_view", "view_to_path"}
    for sample in rows(run, "samples"):
        source, target, (_, wrong) = sample["source"], player(sample["target"]), options(sample)
        assert target in reachable(source, sample["actions"])
        if sample["kind"] == "path_to_view":
            assert not set(map(player, wrong)) & reachable(source, sample["actions"])
        else:
            assert all(target not in reachable(source, actions) for actions in wrong)
            assert len({*map(tuple, wrong)}) == 3
