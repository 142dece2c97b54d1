"""A small version of `benchmarks/leaks.py`."""

import pytest

from benchmarks import leaks
from worldloom import pipeline

NAMES = ["path_to_view_easy", "view_to_path_hard", "view_distance_hard", "view_planning_hard"]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaks")
    recipe = leaks.leak_recipe(folder, NAMES, 1500, engine="tests.runs:InProcess")
    return leaks.shuffled_samples(pipeline.run(pipeline.load_recipe(recipe)))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_text_alone_does_not_tell_the_answer_but_a_planted_leak_does(samples, name):
    limit = 0.25 + 0.045  # about three standard errors, for 750 questions
    assert len(samples[name]) == 1500
    assert leaks.accuracy(samples[name]) < limit < leaks.accuracy(leaks.with_a_leak(samples[name]))
