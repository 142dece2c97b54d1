import sys

import pytest

from tests.pipeline.serve import parts
from tests.runs import make_run


@pytest.fixture(scope="package")
def halls(tmp_path_factory):
    """Scenes alone, as after `--until generate`."""
    keys = {"environments": {"halls": parts.HALLS}, "curriculum": {"episodes": 8, "horizon": 4}}
    return make_run(tmp_path_factory.mktemp("halls"), until="generate", **keys)


@pytest.fixture(scope="package")
def boxes(tmp_path_factory):
    """A finished run, with episodes of its own."""
    return make_run(
        tmp_path_factory.mktemp("boxes"),
        environments={"boxes": {"kind": "sokoban", "scenes": {"procedural": 4}}},
        splits={"validation": 0.25, "test": 0.25},
        agent="expert",
        curriculum={"episodes": 8, "group": 2, "horizon": 6},
        datasets=["filtered_bc", "rl_groups", {"kind": "transition_prediction", "samples": 4}],
    )


@pytest.fixture(autouse=True)
def clean_slate(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    parts.RELEASE.clear()
    parts.OPEN.clear()
    yield
    parts.RELEASE.set()
