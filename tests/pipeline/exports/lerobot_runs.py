"""Runs to export for LeRobot, and the frames that a replay of their episodes gives."""

import io
import json

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

from tests.needs import library
from tests.runs import ROOMS, make_run, rows
from worldloom.pipeline import export

IMAGES = "observation.images.camera"
ENVIRONMENTS = {
    "views": ROOMS | {"actions_per_turn": 3},
    "navigation": {"kind": "navigation", "scenes": {"procedural": 1}, "image": {"size": 63}},
    "manipulation": {"kind": "manipulation", "scenes": {"procedural": 2}, "image": {"size": 64}},
}


def exported(folder, kind):
    library("av")
    if kind == "manipulation":
        library("mujoco")
    run = make_run(
        folder,
        environments={"world": ENVIRONMENTS[kind] | {"instances_per_scene": 2}},
        splits={"train": 1},
        agent="expert",
        curriculum={"episodes": 4, "horizon": 4},
    )
    export(run, "lerobot", folder / "robot", file_bytes=1)
    return run, folder / "robot"


def check_against_replay(run, root, found):
    """`found` has an array for each feature, with images as (height, width, 3) from 0 to 255."""
    features = json.loads((root / "meta/info.json").read_text())["features"]
    episodes = {row["episode"]: row for row in rows(run, "episodes")}
    listed = pq.read_table(root / "meta/episodes").to_pylist()
    assert {entry["episode"] for entry in listed} == set(episodes)
    for entry in listed:
        stored = episodes[entry["episode"]]
        steps = [step for step in rows(run, "steps") if step["episode"] == entry["episode"]]
        actions = [a for step in steps for a in step["actions"] if not a.startswith("answer")]
        frames = range(entry["dataset_from_index"], entry["dataset_to_index"])
        assert len(frames) == len(actions) + 1
        assert np.isclose(found["next.reward"][frames].sum(), stored["reward"])
        assert found["next.success"][frames[-1]] == stored["success"]
        with run.environment(stored["instance"], 99, seed=stored["seed"]) as episode:
            for frame, action in zip(frames, [*actions, None], strict=True):
                state, values = json.loads(episode.environment.state()), {}
                for key in ("observation.state", "action"):
                    values[key] = dict(zip(features[key]["names"], found[key][frame], strict=True))
                _check_pose(state, values["observation.state"])
                assert _action_text(values["action"]) == action
                shown = Image.open(
                    io.BytesIO(episode.environment.observe().pictures[0].draw().data)
                )
                assert np.abs(np.asarray(shown, float) - found[IMAGES][frame]).mean() < 6
                if action:
                    episode.environment.step(action)


def _check_pose(state, values):
    if "pose" in state:
        assert np.allclose([*values.values()], state["pose"], atol=1e-4)
    for name, pose in state.get("poses", {}).items():
        assert [values[f"{name}.{axis}"] for axis in "xyz"] == pose[:3]


def _action_text(values):
    for tool in (name for name, value in values.items() if value and "." not in name):
        numbers = [f"{value:.0f}" for name, value in values.items() if name.startswith(f"{tool}.")]
        return f"{tool}({','.join(numbers)})" if numbers else tool
    return None
