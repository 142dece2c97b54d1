import pytest

import worldloom
from tests.runs import LAKES, make_run
from worldloom import pipeline
from worldloom.report import write_report


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    keys = {"environments": {"lakes": LAKES}, "curriculum": {"episodes": 4, "horizon": 2}}
    return make_run(tmp_path_factory.mktemp("stored"), **keys)


def test_a_run_does_for_its_location(run):
    assert worldloom.open(run).digest == run.digest
    assert pipeline.verify(run, workers=1).ok
    for given in (run, [run], {run: 1}):
        assert worldloom.Loader(given, 2, table="episodes").rows == 4


def test_one_run_needs_no_list_for_its_report(run):
    assert {write_report(given) for given in (run.url, run, [run])} == {f"{run.url}/report.html"}


def test_what_a_run_lacks_is_named_with_the_key_that_makes_it(run):
    with pytest.raises(worldloom.InputError, match=r"no samples .* `datasets`"):
        worldloom.Loader(run, 2)
    with pytest.raises(worldloom.InputError, match=r"no checkpoint.* `train`"):
        run.weights()
