import pytest

from tests.pipeline.exports.awkward import run_of


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    return run_of(tmp_path_factory.mktemp("awkward"))
