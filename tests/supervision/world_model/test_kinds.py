import json
import re
from collections import Counter

import numpy as np
import pytest

from tests.runs import LAKES, ROOMS, make_run, rows
from worldloom.agents.formats import read_reply
from worldloom.core.errors import InputError
from worldloom.core.facts import same_facts
from worldloom.core.representations import parse_facts
from worldloom.generators.frozenlake.scene import distances_to_goal
from worldloom.pipeline.stored.scene_data import SceneDataCache
from worldloom.pipeline.stored.scenes import BlockScenes, restore_environment
from worldloom.pipeline.verification.verify import verify
from worldloom.supervision import DATASETS, WrongLabelError

STREETS = "tests.supervision.world_model.streets:Streets"
BOTH = {"observation": "both", "image": {"size": 32}}
WORLDS = {
    "boxes": {"kind": "sokoban", "scenes": {"procedural": 2}, "observation": "image"},
    "slippery": LAKES | {"scenes": {"procedural": 2}, "size": 5, **BOTH},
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
    as_text = {("state_estimation", "dry"), ("state_estimation", "street")}
    everywhere = {(name, world) for name in NAMES for world in (*WORLDS, "street")}
    assert made == everywhere - as_text | with_goals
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
        chances = [ends.get(scene_data.state(node), 0) for node in json.loads(row["options"])]
        assert [p == max(ends.values()) for p in chances] == [x == row["answer"] for x in "ABCD"]


@pytest.mark.parametrize("environment", WORLDS)
def test_each_option_is_the_result_of_an_equally_long_list_from_the_same_start(run, environment):
    for row, scene_data in samples(run, "choice", environment):
        paths = json.loads(row["details"])["paths"]
        for node, path in zip(json.loads(row["options"]), paths, strict=True):
            ends = scene_data.ends(row["source"], path["actions"])
            assert scene_data.state(node) == max(ends, key=ends.get)
            assert len(path["actions"]) == len(row["actions"])


def test_a_state_is_estimated_from_its_image_alone(run):
    for row, scene_data in samples(run, "state_estimation", "slippery"):
        board = json.loads(scene_data.state(row["source"]))["board"]
        assert board in scene_data.show(row["source"]).text and len(row["images"]) == 1
        assert not any(line in row["messages"][1]["content"] for line in board.split("\n"))


def test_only_moves_that_gain_ground_are_targets(tmp_path):
    run = make_run(
        tmp_path,
        environments={"dry": LAKES | {"slip": 0}},
        splits={"train": 1},
        agent={"kind": "expert", "noise": 0.5},
        curriculum={"episodes": 16, "group": 1, "horizon": 8},
        datasets=["world_model_dialogue"],
    )
    masked = 0
    for row, scene_data in samples(run, "world_model_dialogue", "dry"):
        distances = distances_to_goal(scene_data.scene.terrain)
        boards = [m["content"].split("\n") for m in row["messages"] if m["role"] == "user"]
        cells = [next((r, x.index("P")) for r, x in enumerate(b) if "P" in x) for b in boards]
        gains = -np.diff([*map(distances.get, cells), 0])
        replies = [read_reply(m["content"], "world_modelling") for m in row["messages"][2::2]]
        expected = [
            gain == len(r.answer.split("|")) for gain, r in zip(gains, replies, strict=True)
        ]
        assert (row["loss_mask"] or [True] * len(boards)) == expected
        masked += expected.count(False)
    assert masked


@pytest.mark.parametrize("replies", ["plain", "free_think", "tool_calls"])
@pytest.mark.slow
def test_replies_have_the_format_asked_for_and_are_accepted(tmp_path, replies):
    kinds = KINDS[: -1 if replies == "plain" else None]
    run = make_run(
        tmp_path,
        environments={"lakes": WORLDS["slippery"]},
        splits={"train": 1},
        agent="expert",
        curriculum={"episodes": 8, "horizon": 8},
        datasets=[kind | {"samples": 2, "replies": replies} for kind in kinds],
    )
    assert len({row["dataset"] for row in rows(run, "samples")}) == len(kinds)
    for row in rows(run, "samples"):
        reply = row["messages"][-1]["content"]
        assert run.accepts(row, reply) and "<action>" not in reply
        if replies == "free_think":
            assert row["answer"] in read_reply(reply, replies).answer
        else:
            assert reply == row["answer"] if replies == "plain" else row["tools"]
    assert not verify(run.url, workers=1).problems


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
            board = prompt["content"].rpartition("\n")[0].removeprefix("<image>\n")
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
        (LAKES, "state_estimation", "its text would state the answer; .* `observation: image`"),
        (LAKES, "hindsight", "its actions have random outcomes"),
        ({"kind": STREETS}, "path_to_view", "it has no graph whose edges"),
    ],
)
def test_a_pairing_that_cannot_work_is_refused(tmp_path, environment, kind, reason):
    with pytest.raises(InputError, match=f"'{kind}' cannot be made from 'world': {reason}"):
        make_run(tmp_path, environments={"world": environment}, datasets=[{"kind": kind}])
