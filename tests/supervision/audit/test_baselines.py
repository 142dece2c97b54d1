"""Each planted shortcut is flagged by its baseline, and the same samples without it pass."""

import json

import numpy as np
import pytest

from tests.supervision.audit import planted
from tests.supervision.audit.planted import rows_of, sample, store
from worldloom.pipeline.stored.audits import audit_dataset, baselines_on
from worldloom.storage.log import Log
from worldloom.supervision.audit.baselines import BASELINES
from worldloom.supervision.audit.learning import folds_of, held_out_effects, held_out_means
from worldloom.supervision.audit.questions import option_spans
from worldloom.supervision.grading.quantities import mean_relative_accuracy

PLANTED = [
    (planted.text_choice, "letter", "commonest answer"),
    (planted.text_choice, "long", "longest option"),
    (planted.text_choice, "word", "options' text alone"),
    (planted.text_choice, "central", "option worded most like the others"),
    (planted.text_choice, "odd", "option worded least like the others"),
    (planted.text_choice, "cue", "text alone"),
    (planted.text_choice, "cue", "text without the options"),
    (planted.text_choice, "overlap", "word overlap with the question"),
    (planted.text_choice, "link", "word overlap with the action"),
    (planted.image_choice, "near", "colours nearest to image 1"),
    (planted.image_choice, "far", "colours farthest from image 1"),
    (planted.image_choice, "far", "images without the text"),
    (planted.image_choice, "far", "option coloured least like the others"),
    (planted.image_choice, "dark", "options' images alone"),
    (planted.image_choice, "central", "option coloured most like the others"),
    (planted.motion, "skew", "commonest answer"),
    (planted.motion, "stated", "answer stated in the prompt"),
    (planted.motion, "tilt", "image 2 alone"),
    (planted.motion, "tilt in choice", "image 2 alone"),
    (planted.nearer, "first", "options' text alone"),
    (planted.size, "typical", "text alone"),
    (planted.pose, "copied", "answer stated in the prompt"),
    (planted.dialogue, "repeats", "text alone"),
]


@pytest.fixture
def audited(tmp_path):
    return lambda rows, **keys: audit_dataset("mine", store(tmp_path, rows), **keys)


def flagged(audit):
    return {b.name for part in audit.slices for b in part.baselines if b.flagged}


@pytest.mark.parametrize(("make", "fault", "baseline"), PLANTED)
def test_a_planted_shortcut_is_flagged(audited, make, fault, baseline):
    audit = audited(rows_of(make, 100, fault))
    assert audit.verdict == "flagged"
    assert baseline in flagged(audit)
    assert make is not planted.motion or "image 1 alone" not in flagged(audit)


@pytest.mark.parametrize(
    ("make", "form", "questions"),
    [
        (planted.text_choice, "choice", 100),
        (planted.image_choice, "choice", 100),
        (planted.motion, "class", 100),
        (planted.nearer, "choice", 100),
        (planted.size, "number", 100),
        (planted.pose, "text", 100),
        (planted.dialogue, "choice", 200),
    ],
)
def test_clean_samples_pass(audited, make, form, questions):
    audit = audited(rows_of(make, 100))
    assert audit.verdict == "passed"
    assert [(part.form, part.questions) for part in audit.slices] == [(form, questions)]


def test_many_clean_samples_pass_and_a_weak_shortcut_among_them_does_not(audited):
    assert audited(rows_of(planted.text_choice, 2000)).verdict == "passed"

    def sometimes(rng, fault):
        return planted.text_choice(rng, "long" if rng.random() < 0.08 else None)

    assert "longest option" in flagged(audited(rows_of(sometimes, 2000)))


def test_intervals_hold_chance_as_often_as_they_say(audited):
    audits = [audited(rows_of(planted.text_choice, 60, seed=seed)) for seed in range(20)]
    assert not any(audit.flags for audit in audits)
    scores = [baseline for audit in audits for baseline in audit.slices[0].baselines]
    assert np.mean([score.low <= 0.25 <= score.high for score in scores]) > 0.94


@pytest.mark.parametrize("count", [1, 12, 49])
def test_a_small_dataset_is_not_called_clean(audited, count):
    assert audited(rows_of(planted.image_choice, count)).verdict == "too small"


def test_a_small_dataset_is_still_flagged_for_a_plain_shortcut(audited):
    assert audited(rows_of(planted.text_choice, 24, "link")).verdict == "flagged"


@pytest.mark.parametrize(("column", "scenes"), [("scene", 20), ("source", 1)])
def test_what_holds_only_within_a_scene_or_start_is_not_learned(audited, column, scenes):
    rows = rows_of(planted.motion, 200, scenes=scenes)
    for number, row in enumerate(rows):
        place = number % 20
        row |= sample(f"In place{place}, item {number}?", planted.MOVES[place % 4])
        row[column] = str(place)
    assert audited(rows).verdict == "passed"
    for number, row in enumerate(rows):
        row[column] = str(number)
    assert "text alone" in flagged(audited(rows))


def test_an_image_that_is_the_whole_question_is_no_shortcut(audited):
    def colour(rng, fault):
        name, shade = rng.choice([("red", (250, 0, 0)), ("blue", (0, 0, 250))])
        return sample("<image> Which colour?", name, [planted.image(shade, rng)])

    assert audited(rows_of(colour, 100)).verdict == "passed"


def test_each_type_of_question_is_a_slice_and_a_baseline_can_be_added(audited, monkeypatch):
    def typical_size(asked):
        things = np.array([q.row["details"]["objects"][0] for q in asked.questions])
        alike = (things[:, None] == things) & (asked.folds[:, None] != asked.folds)
        yield "typical size", asked.estimate(alike @ asked.numbers / alike.sum(1))

    monkeypatch.setitem(BASELINES, typical_size, ("number",))
    others = [
        r | {"details": json.dumps({"question": "near"})} for r in rows_of(planted.nearer, 60)
    ]
    near, size = audited(rows_of(planted.size, 100, "typical") + others).slices
    assert (near.question, near.best.flagged, near.best.chance) == ("near", False, 0.5)
    flagged = {baseline.name for baseline in size.baselines if baseline.flagged}
    assert size.question == "size"
    assert flagged >= {"typical size", "typical for the objects' categories"}
    assert size.best.metric == "mean relative accuracy" and size.best.value > 0.9


def test_one_split_is_scored_with_what_the_others_teach(tmp_path):
    store(tmp_path, rows_of(planted.text_choice, 100, "cue"))
    held_out = [row | {"scene": "held"} for row in rows_of(planted.text_choice, 20, "cue", seed=1)]
    store(tmp_path, held_out, split="test")
    [part] = baselines_on(Log.open(str(tmp_path)), "mine", "test")
    assert (part.questions, part.best.name, part.best.count) == (20, "text without the options", 20)
    assert part.best.value > 0.9


@pytest.mark.parametrize(
    ("prompt", "options"),
    [
        ("Plan A. Which?\nA. one\nB. two\nAnswer now.", ["one", "two"]),
        ("Which? (A) one (B) two (C) three", ["one", "two", "three"]),
        ("A.\nup\nleft\nB.\ndown\nright\n\nWhich?", ["up\nleft", "down\nright"]),
        ("A) old\nB) older\nAnd now?\nA: <image>\nB: <image>", ["<image>", "<image>"]),
        ("A. Smith wrote it. Why?", []),
    ],
)
def test_options_are_read_as_people_list_them(prompt, options):
    assert [prompt[start:stop].strip() for _, start, stop in option_spans(prompt)] == options


def test_held_out_predictions_are_those_of_a_ridge_fit_to_the_other_folds():
    rng = np.random.default_rng(0)
    features, targets = rng.normal(3, 1, (40, 5)), rng.normal(2, 1, 40)
    folds = folds_of([n % 7 for n in range(40)])
    fitted = held_out_means(targets, folds) + held_out_effects(features, targets, folds)
    design, train = np.c_[np.ones(40), features], folds != 0
    penalised = np.r_[design[train], np.sqrt(10) * np.eye(6)[1:]]
    weights = np.linalg.lstsq(penalised, np.r_[targets[train], np.zeros(5)], rcond=None)[0]
    assert fitted[~train] == pytest.approx(design[~train] @ weights)


def test_mean_relative_accuracy_counts_the_tolerances_that_are_met():
    predictions, truths = np.array([2, 2.24, 0.9, 0, 1]), np.array([2, 2, 2, 0, 0])
    assert mean_relative_accuracy(predictions, truths).tolist() == [1, 0.8, 0, 1, 0]
