import json
import re
from collections import Counter

import pytest

from tests.runs import LAKES, ROOMS, make_run, rows
from worldloom.agents.formats import read_reply
from worldloom.core.errors import InputError
from worldloom.core.facts import same_facts
from worldloom.core.representations import parse_facts
from worldloom.pipeline.stored.scene_data import SceneDataCache
from worldloom.pipeline.stored.scenes import BlockScenes, restore_environment
from worldloom.pipeline.verification.verify import verify
from worldloom.supervision import DATASETS, WrongLabelError

STREETS = "tests.supervision.world_model.streets:Streets"
WORLDS = {
    "boxes": {"kind": "sokoban", "scenes": {"procedural": 2}, "observation": "image"},
    "slippery": LAKES | {"scenes": {"procedural": 2}, "size": 5},
    "dry": LAKES | {"scenes": {"procedural": 2}, "slip": 0},
}
KINDS = [
    {"kind": "state_estimation", "representation": "structured"},
    {"kind": "transition_prediction", "representation": "symbolic"},
    {"kind": "transition_prediction", "name": "choice", "format": "choice"},
    {"kind": "inverse_dynamics"},
    {"kind": "world_model_dialogue"},
]
NAMES = [kind.get("name", kind["kind"]) for kind in KINDS]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    street = {"kind": STREETS, "scenes": {"procedural": 1}, "agent": "random"}
    return make_run(
        tmp_path_factory.mktemp("worlds"),
        environments=WORLDS | {"street": street},
        splits={"train": 1},
        agent={"kind": "expert", "noise": 0.3},
        curriculum={"episodes": 160, "horizon": 8},
        datasets=[
            *(kind | {"samples": 40} for kind in KINDS),
            *({"kind": kind, "samples": 8} for kind in ("hindsight", "view_planning")),
        ],
    )


def samples(run, dataset, environment=None):
    """Rows, each with what it was made from."""
    scene_cache = {}
    for block in run.log.blocks.values():
        stored = run.log.environments()[block.environment]
        found = restore_environment(block.environment, stored, trusted=True)
        scenes = BlockScenes.of(run.log, block, found).load()
        shards = [shard for shard in run.log.all_shards() if shard.block == block.id]
        scene_cache |= dict.fromkeys(scenes.ids, SceneDataCache(scenes, shards, 0))
    chosen = [
        (row, scene_cache[row["scene"]](row["scene"]))
        for row in rows(run, "samples")
        if row["dataset"] == dataset and environment in (None, row["environment"])
    ]
    assert chosen
    return chosen


def test_every_kind_is_made_wherever_it_can_be_and_verifies(run):
    made = {(row["dataset"], row["environment"]) for row in rows(run, "samples")}
    with_goals = {(k, world) for k in ("hindsight", "view_planning") for world in ("boxes", "dry")}
    assert made == {(name, world) for name in NAMES for world in (*WORLDS, "street")} | with_goals
    findings = verify(run.url, trust=True, workers=1)
    assert not findings.problems
    assert findings.rows["samples", "replayed"] == len(rows(run, "samples"))


@pytest.mark.parametrize("kind", KINDS, ids=NAMES)
def test_a_label_or_an_action_that_is_changed_does_not_verify(run, kind):
    dataset = DATASETS.parse(kind)
    made = samples(run, dataset.name)
    for row, scene_data in made:
        dataset.check_row(row, scene_data)
        other = next(found["answer"] for found, _ in made if found["answer"] != row["answer"])
        changes = [{"answer": other}, {"actions": ["Fly"]} if row["actions"] else {"target": ""}]
        for change in changes:
            with pytest.raises(WrongLabelError):
                dataset.check_row(row | change, scene_data)


@pytest.mark.parametrize("dataset", NAMES[:4])
def test_a_label_is_accepted_and_other_replies_are_not(run, dataset):
    made = [row for row, _ in samples(run, dataset)]
    replies = [row["messages"][-1]["content"] for row in made]
    assert all(
        run.accepts(row, reply, trust=True) for row, reply in zip(made, replies, strict=True)
    )
    assert not any(run.accepts(row, "I do not know.", trust=True) for row in made)
    others = zip(made, replies[1:], strict=False)
    assert sum(run.accepts(row, reply, trust=True) for row, reply in others) < len(made) / 2


def test_inverse_dynamics_accepts_any_way_that_gets_there(run):
    for row, scene_data in samples(run, "inverse_dynamics", "street"):
        start, end = (json.loads(scene_data.state(row[key]))["at"] for key in ("source", "target"))
        way = "|".join(["Back"] * 5 + ["On"] * (5 + end - start))
        if end <= 12:  # single steps leave the street there
            assert run.accepts(row, f"<action>{way}</action>", trust=True)
        assert not run.accepts(row, f"<action>Back|{way}</action>", trust=True) or end == 12


def test_labels_on_slippery_ice_come_from_the_distribution(run):
    for row, scene_data in samples(run, "transition_prediction", "slippery"):
        ends = scene_data.ends(row["source"], row["actions"])
        assert row["answer"] == json.loads(max(ends, key=ends.get))["board"]
        assert json.loads(row["details"])["chance"] == pytest.approx(max(ends.values()))
    for row, scene_data in samples(run, "choice", "slippery"):
        ends = scene_data.ends(row["source"], row["actions"])
        possible = [scene_data.state(node) in ends for node in json.loads(row["options"])]
        assert possible == [letter == row["answer"] for letter in "ABCD"]


def test_right_letters_and_lengths_are_spread(run):
    made = [row for row, _ in samples(run, "choice")]
    assert min(Counter(row["answer"] for row in made)[letter] for letter in "ABCD") >= 4
    assert {len(row["actions"]) for row in made} == {1, 2, 3}


def test_a_prediction_names_only_what_was_seen(run):
    hidden = 0
    for row, scene_data in samples(run, "transition_prediction", "street"):
        before, after = (
            {fact.thing for fact in scene_data.scene.facts(scene_data.state(row[end]))}
            for end in ("source", "target")
        )
        assert set(re.findall(r"lamp \d+", row["answer"])) == before & after
        hidden += len(after - before)
    assert hidden


@pytest.mark.parametrize("environment", ["dry", "slippery"])
def test_a_dialogue_observes_what_is_shown_and_predicts_the_likeliest(run, environment):
    for row, scene_data in samples(run, "world_model_dialogue", environment):
        lake, (_, *messages) = scene_data.scene, row["messages"]
        for prompt, message in zip(messages[::2], messages[1::2], strict=True):
            board = prompt["content"].rpartition("\n")[0]
            state = json.dumps({"board": board}, ensure_ascii=False)
            reply = read_reply(message["content"], "world_modelling")
            ends = lake.distribution(state, reply.answer.split("|"))
            likeliest = max(ends, key=ends.get)
            for text, truth in ((reply.observation, state), (reply.prediction, likeliest)):
                claims = parse_facts(text, lake.terms, "natural")
                assert same_facts(claims, lake.facts(truth), lake.terms)
            assert all(action in reply.reasoning for action in reply.answer.split("|"))
        assert "√" in scene_data.state(row["target"])


@pytest.mark.parametrize(
    ("environment", "kind", "reason"),
    [
        (ROOMS, "state_estimation", "it states no facts"),
        (LAKES, "hindsight", "its actions have random outcomes"),
        ({"kind": STREETS}, "path_to_view", "it has no graph whose edges"),
    ],
)
def test_a_pairing_that_cannot_work_is_refused(tmp_path, environment, kind, reason):
    with pytest.raises(InputError, match=f"'{kind}' cannot be made from 'world': {reason}"):
        make_run(tmp_path, environments={"world": environment}, datasets=[{"kind": kind}])
