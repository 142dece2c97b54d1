import json

import pytest

import worldloom
from tests.needs import library, shared, tool
from tests.runs import rows
from worldloom import pipeline

WORLDS = ("sokoban", "lakes", "houses", "arm", "icons")


@pytest.mark.slow
def test_the_world_model_recipe_plays_five_worlds_and_replays(tmp_path):
    library("mujoco"), library("resvg_py")
    smaller = [
        *(f"environments.{name}.scenes.procedural=2" for name in WORLDS),
        *(f"environments.{name}.weight=1" for name in WORLDS),
        *(f"datasets.{number}.samples=8" for number in range(5)),
        "curriculum.episodes=30",
    ]
    run = pipeline.run(pipeline.load_recipe("world-model", output=tmp_path, overrides=smaller))
    findings = pipeline.verify(run.url)
    assert findings.problems == [] and not findings.reasons
    assert {episode["environment"] for episode in rows(run, "episodes")} == set(WORLDS)
    made = {(sample["kind"], sample["environment"]) for sample in rows(run, "samples")}
    kinds = (
        "state_estimation",
        "transition_prediction",
        "inverse_dynamics",
        "world_model_dialogue",
    )
    assert made >= {(kind, world) for kind in kinds for world in WORLDS[:4]}


@pytest.mark.slow
def test_spatial_7b_trains_and_scores_with_a_small_model_swapped_in(tmp_path):
    model, photos = str(tool("smolvlm")), shared("data/photos")
    processor = {"do_image_splitting": False, "image_seq_len": 16}
    processor |= {key: {"longest_edge": 256} for key in ("size", "max_image_size")}
    agent = {"kind": "transformers", "model": model, "processor": processor, "max_tokens": 6}
    keys = {
        "environments.houses.scenes.procedural": 4,
        "environments.houses.image.size": 128,
        "environments.photos.scenes.path": str(photos),
        "environments.photos.image.size": 128,
        "splits": {"train": 0.5, "validation": 0.5, "test": ["photos"]},
        "held_out.share": 1,
        "curriculum.episodes": 8,
        "datasets.0.frames": {"min": 2, "max": 3},
        "datasets.0.samples": 4,
        "datasets.1.samples": 4,
        "train.model": model,
        "train.processor": processor,
        "train.gpus": 0,
        "train.batch_size": 4,
        "evaluate.agent": agent,
        "engine": "tests.runs:InProcess",
    }
    overrides = [f"{key}={json.dumps(value)}" for key, value in keys.items()]
    loaded = pipeline.load_recipe("spatial-7b", output=tmp_path / "run", overrides=overrides)
    run = pipeline.run(loaded)
    pipeline.evaluate(loaded, split="test", dataset="camera_motion")
    run = worldloom.open(run.url)
    replies = rows(run, "evaluation_replies")
    assert {(row["split"], row["environment"], row["dataset"]) for row in replies} == {
        ("validation", "houses", "spatial_questions"),
        ("validation", "houses", "camera_motion"),
        ("test", "photos", "camera_motion"),
    }
    assert {row["policy"] for row in replies} == {run.log.checkpoint().version}
    pipeline.export(run, "lmms-eval", tmp_path / "tasks")
    assert (tmp_path / "tasks/worldloom_camera_motion_test.yaml").exists()
