"""`make test-exports`: LeRobot's own loader, in its own environment, on the export."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.needs import tool
from tests.pipeline.exports.lerobot_runs import ENVIRONMENTS, IMAGES, check_against_replay, exported
from tests.runs import environment


@pytest.mark.parametrize("kind", ENVIRONMENTS)
def test_lerobot_reads_what_a_replay_gives(tmp_path, kind):
    run, root = exported(tmp_path, kind)
    script, saved = Path(__file__).with_name("read_lerobot.py"), tmp_path / "found.npz"
    offline = environment(HF_HOME=str(tmp_path / "cache"), HF_HUB_OFFLINE="1")
    subprocess.run([tool("lerobot") / "bin/python", script, root, saved], env=offline, check=True)
    found = dict(np.load(saved))
    assert all(len(task) > 20 for task in found["task"])
    check_against_replay(run, root, found | {IMAGES: 255 * found[IMAGES].transpose(0, 2, 3, 1)})
