"""Questions about objects, judged by an oracle that casts rays with Open3D."""

import json
from collections import Counter, defaultdict

import pytest

from tests.needs import library
from tests.runs import LAKES, make_run, rows
from worldloom import InputError, Loader
from worldloom.core.geometry import NamedObject
from worldloom.pipeline import audit, load_recipe, verify
from worldloom.pipeline.stored.scene_data import SceneDataCache
from worldloom.pipeline.stored.scenes import BlockScenes
from worldloom.supervision import DATASETS, WrongLabelError
from worldloom.supervision.spatial import relations
from worldloom.supervision.spatial.questions import TYPES

HOUSES = {
    "kind": "views",
    "scenes": {"procedural": 4, "rooms": {"min": 2, "max": 3}},
    "instances_per_scene": 5,
    "image": {"size": 64, "field_of_view": 80},
    "start": {"tilt": 0},
}
EVERY_TYPE = {
    "kind": "spatial_questions",
    "questions": [*TYPES],
    "samples": 220,
    "replies": "plain",
}
ONE_VIEW = {"kind": "spatial_questions", "name": "one_view", "frames": 1, "samples": 12}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return make_run(
        tmp_path_factory.mktemp("spatial"),
        environments={"houses": HOUSES},
        splits={"train": 1},
        agent="walkthrough",
        curriculum={"episodes": 20, "horizon": 18},
        datasets=[EVERY_TYPE, ONE_VIEW],
    )


@pytest.fixture(scope="module")
def by_type(run):
    samples = defaultdict(list)
    for row in rows(run, "samples"):
        if row["dataset"] == "spatial_questions":
            samples[json.loads(row["details"])["question"]].append(row)
    return samples


def test_every_type_is_made_and_verifies(run, by_type):
    assert set(by_type) == set(TYPES) and not run.status()["empty_datasets"]
    grades = {json.loads(row["details"])["grade"] for row in by_type["direction"]}
    assert grades == {"easy", "medium", "hard"}
    assert verify(run.url, workers=1).verified


def test_the_oracle_agrees(run):
    library("open3d")
    from benchmarks.spatial_oracle import SpatialOracle

    oracle, samples = SpatialOracle(run), sorted(rows(run, "samples"), key=lambda row: row["scene"])
    assert not [problem for row in samples if (problem := oracle.disagreement(row))]
    for row in (row for row in samples if row["options"]):
        assert oracle.disagreement(row | {"answer": "AB"[row["answer"] == "A"]})


def test_prompts_name_their_objects_and_show_their_frames(run):
    for row in rows(run, "samples"):
        details, (system, user, _) = json.loads(row["details"]), row["messages"]
        assert all(name in user["content"] for name in details["objects"])
        assert user["content"].count("<image>") == len(row["images"]) == len(details["frames"])
        assert "80° horizontally" in system["content"] and "m above the floor" in system["content"]
        is_one_view = row["dataset"] == "one_view" or details["question"] in ("point", "box")
        assert len(row["images"]) in ([1] if is_one_view else range(4, 17))


def test_a_category_gets_each_count_equally_often(by_type):
    counts = defaultdict(Counter)
    for row in by_type["count"]:
        counts[row["scene"], json.loads(row["details"])["objects"][0]][row["answer"]] += 1
    assert all(max(c.values()) - min(c[n] for n in "123") <= 1 for c in counts.values())


def test_a_changed_label_object_or_frame_fails_its_check(run, by_type):
    dataset = DATASETS.restore(EVERY_TYPE, trusted=False)
    for name, (row, *_) in by_type.items():
        block = run.block_of(row["scene"])
        scenes = BlockScenes.restore(run.log, block, trusted=False).load()
        shards = run.log.block_shards(block.id, "node_index", "edge_index", "picture_index")
        scene_data = SceneDataCache(scenes, shards, horizon=0)(row["scene"])
        dataset.check_row(row, scene_data)
        details = json.loads(row["details"])
        other = "AB"[row["answer"] == "A"] if row["options"] else f"1{row['answer']}"
        changes = [
            {"answer": other},
            {"details": json.dumps(details | {"objects": ["piano"] * 9})},
            {"images": row["images"][:-1]},
        ]
        for change in changes:
            with pytest.raises(WrongLabelError):
                dataset.check_row(row | change, scene_data)
        assert run.accepts(row, row["messages"][-1]["content"]), name


def test_numbers_get_their_mean_relative_accuracy(run, by_type):
    sample = by_type["distance"][0]
    metres = float(sample["answer"])
    for factor, score in ((1.01, 1), (1.12, 0.8), (0.68, 0.4), (1.6, 0)):
        assert run.grade(sample, f"About {factor * metres:.3f} m.") == pytest.approx(score)
    assert run.grade(sample, f"**{100 * metres:.0f} cm**") == 1
    assert run.grade(sample, f"{metres / 0.3048:.2f} feet") == 1
    assert run.grade(sample, "It is 1 or 2 metres.") is None


def test_points_are_graded_by_the_mask_and_boxes_by_their_overlap(run, by_type):
    for sample in by_type["box"]:
        left, top, right, bottom = json.loads(f"[{sample['answer']}]")
        width = right - left
        assert run.accepts(sample, f"[{left + 0.2 * width}, {top}, {right}, {bottom}]")
        assert run.grade(sample, f"({left + 0.6 * width}, {top}, {right}, {bottom})") == 0
    for sample in by_type["point"]:
        x, y = json.loads(f"[{sample['answer']}]")
        assert run.accepts(sample, f"The answer is ({x + 4}, {y - 4}).")
        assert run.grade(sample, f"({x}, 1400)") == 0 and run.grade(sample, "There.") is None
    assert sum(run.accepts(sample, "(999, 0)") for sample in by_type["point"]) <= 1


def test_the_frames_of_a_walkthrough_are_stored_once_for_many_questions(run):
    shown = [image["bytes"] for row in rows(run, "samples") for image in row["images"]]
    assert sum(shard.bytes for shard in run.log.shards("samples")) < 0.6 * sum(map(len, shown))
    loaded = {row["id"]: row["images"] for [row] in Loader(run, 1)}
    assert loaded == {row["id"]: row["images"] for row in rows(run, "samples")}


def test_the_audit_knows_typical_values(run):
    [dataset] = audit(run.url, dataset="spatial_questions").datasets
    distance = next(each for each in dataset.slices if each.question == "distance")
    [typical] = (each for each in distance.baselines if each.name.startswith("typical"))
    assert typical.metric == "mean relative accuracy" and typical.value < 0.5


def test_a_turned_object_is_not_measured_by_its_box():
    diamond = [(1, 0), (2, 1), (1, 2), (0, 1)]
    turned = NamedObject("table", (0, 0, 0, 2, 2, 1), footprint=diamond)
    assert relations.size(turned) == pytest.approx((2**0.5, 1))
    assert relations.distance(turned, NamedObject("bin", (3, 0.5, 0, 4, 1.5, 1))) == 1
    assert relations.distance(turned, NamedObject("bin", (3, 3, 0, 4, 4, 1))) is None


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("{frames: 40}", "frames.*32"),
        ("{frames: 2}", "`order` needs at least 3 frames"),
        ("{questions: [distanse]}", "distance"),
    ],
)
def test_mistakes_in_a_recipe_are_named(keys, cause):
    with pytest.raises(InputError, match=cause):
        load_recipe("spatial", overrides=[f"datasets=[{{kind: spatial_questions, {keys[1:]}]"])


def test_an_environment_without_objects_is_refused(tmp_path):
    with pytest.raises(InputError, match="it has no named objects"):
        make_run(tmp_path, environments={"lakes": LAKES}, datasets=["spatial_questions"])
