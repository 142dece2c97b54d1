"""Runs in LeRobot's environment: EXPORT FOUND. Saves every frame as its own loader gives it."""

import sys

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

export, found = sys.argv[1:]
dataset = LeRobotDataset("local/export", root=export)
frames = [dataset[index] for index in range(len(dataset))]
np.savez(
    found, **{key: np.array([np.asarray(frame[key]) for frame in frames]) for key in frames[0]}
)

chunked = LeRobotDataset(
    "local/export",
    root=export,
    episodes=[1],
    delta_timestamps={"action": [0, 0.25]},
)
assert chunked[0]["action"].shape == (2, len(dataset.features["action"]["names"]))
assert dataset.meta.stats["observation.images.camera"]["mean"].shape == (3, 1, 1)
