"""Camera motion in rendered views, judged by a camera that shares no code with ours."""

import json
from collections import Counter

import numpy as np
import pytest

from tests import camera_oracle as oracle
from tests.runs import ROOMS, make_run, rows
from worldloom.pipeline import verify

WORDS = {"move": "it moved", "turn": "it turned", "look": "it tilted"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return make_run(
        tmp_path_factory.mktemp("motion"),
        environments={"rooms": ROOMS | {"start": {"tilt": 0}}},
        splits={"train": 1},
        curriculum={"episodes": 8, "horizon": 6},
        datasets=[{"kind": "camera_motion", "samples": 240}],
    )


@pytest.fixture(scope="module")
def samples(run):
    cameras = {node["node"]: oracle.load(node["state"]) for node in rows(run, "nodes")}
    return [
        (json.loads(row["details"]) | row, cameras[row["source"]], cameras[row["target"]])
        for row in rows(run, "samples")
    ]


def test_the_label_is_the_action_that_comes_nearest(run, samples):
    for sample, (start, before), (end, after) in samples:
        shift, turn = before.inv().apply(end - start), (before.inv() * after).as_rotvec()

        def likeness(action, shift=shift, turn=turn):
            position, rotation = oracle.follow(oracle.load([0] * 6), [action], snap=False)
            return position @ shift + rotation.as_rotvec() @ turn

        assert sample["motion"] == max(oracle.ACTIONS, key=likeness)
        verb, way = sample["motion"].split("_")
        if sample["question"] == "direction":
            chosen = json.loads(sample["options"])["ABCD".index(sample["answer"])]
            assert chosen == f"{WORDS[verb]} {way}"
        else:
            true = np.linalg.norm(shift if verb == "move" else np.degrees(turn))
            assert float(sample["answer"]) == pytest.approx(true, abs=0.051)
            assert run.grade(sample, str(1.22 * true)) == pytest.approx(0.6, abs=0.11)
        assert dict(sample["measures"])["overlap"] >= 0.25
    assert verify(run.url, workers=1).verified


def test_motions_sizes_and_tilts_vary(samples):
    questions = Counter(sample["question"] for sample, *_ in samples)
    assert questions == {"direction": 120, "distance": 60, "angle": 60}
    assert len({sample["motion"] for sample, *_ in samples}) == 10
    angles = [float(sample["answer"]) for sample, *_ in samples if sample["question"] == "angle"]
    assert max(angles) > 3 * min(angles)
    tilts = [np.degrees(np.arcsin(before.as_matrix()[2, 2])) for _, (_, before), _ in samples]
    assert np.ptp(tilts) > 35 and np.mean(np.abs(tilts) < 1) < 0.15


def test_every_option_has_its_opposite(samples):
    for options in (json.loads(sample["options"]) for sample, *_ in samples if sample["options"]):
        assert all(count % 2 == 0 for count in Counter(o.split()[1] for o in options).values())
