"""The LeRobot export, read with PyAV and Arrow. `make test-exports` reads it with LeRobot."""

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.needs import library
from tests.pipeline.exports.lerobot_runs import ENVIRONMENTS, IMAGES, check_against_replay, exported
from tests.runs import LAKES, ROOMS, make_run
from worldloom.core.errors import InputError
from worldloom.pipeline import export


@pytest.mark.parametrize("kind", ENVIRONMENTS)
def test_frames_poses_and_actions_are_those_of_a_replay(tmp_path, kind):
    run, root = exported(tmp_path, kind)
    found = {
        name: np.array(column) for name, column in pq.read_table(root / "data").to_pydict().items()
    }
    found[IMAGES] = []
    for path in sorted(root.glob("videos/**/*.mp4")):
        with library("av").open(path) as video:
            found[IMAGES] += [frame.to_ndarray(format="rgb24") for frame in video.decode()]
    check_against_replay(run, root, found)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (LAKES, "'other' has no images with poses"),
        (ROOMS | {"image": {"size": 32}}, "several sizes"),
    ],
)
def test_environments_that_do_not_fit_are_named(tmp_path, other, cause):
    library("av")
    one = {"scenes": {"procedural": 1}}
    environments = {"rooms": ROOMS | one, "other": other | one}
    run = make_run(tmp_path, environments=environments, curriculum={"episodes": 4, "horizon": 2})
    with pytest.raises(InputError, match=f"{cause}.*--environment"):
        export(run, "lerobot", tmp_path / "robot")
    assert export(run, "lerobot", tmp_path / "robot", environment="rooms")["complete"]
