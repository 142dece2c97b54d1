"""A stage of the user's own, written with public names alone."""

from typing import Any

import pytest

import worldloom
from tests.docs.pages import save_files
from tests.runs import LAKES, cli, make_run, rows
from worldloom import InputError, pipeline
from worldloom.pipeline import Stage

RECIPE = {
    "environments": {"lakes": LAKES | {"slip": 0}},
    "curriculum": {"rounds": 2, "episodes": 30},
    "datasets": [{"kind": "transition_prediction", "samples": 20}],
}
KEEP = {"kind": f"{__name__}:KeepIds"}


class KeepIds(Stage):
    below: str = "8"

    def process(self, rows):
        return (row for row in rows if row["id"] < self.below)


class KeepReasoned(KeepIds):
    after = "reason"


class Overwrite(Stage):
    columns: dict[str, Any]

    def process(self, rows):
        return (row | self.columns for row in rows)


def by_id(run):
    return {row["id"]: row for row in rows(run, "samples")}


def test_readers_get_just_the_rows_that_a_filter_keeps_and_the_run_verifies(tmp_path):
    everything = by_id(make_run(tmp_path, "plain", **RECIPE))
    expected = {id: row for id, row in everything.items() if id < "8"}
    assert 0 < len(expected) < len(everything)
    make_run(tmp_path, until="distill", **RECIPE, stages=[KEEP])
    run = make_run(tmp_path, **RECIPE, stages=[KEEP])
    assert by_id(run) == expected
    train = {id for id, row in expected.items() if row["split"] == "train"}
    assert {row["id"] for batch in worldloom.Loader(run.url, 1) for row in batch} == train
    status = run.status()
    assert status["samples"]["transition_prediction"]["train"] == len(train)
    assert status["filtered"] == {
        "keep_ids": {"transition_prediction": len(everything) - len(expected)}
    }
    assert status["rounds"][0]["kept"] == ["explore", "graph", "distill", "keep_ids"]
    assert pipeline.verify(run.url).verified


def test_a_stage_that_drops_every_row_is_named_as_the_cause(tmp_path):
    run = make_run(tmp_path, **RECIPE, stages=[KEEP, KEEP | {"name": "none", "below": ""}])
    assert not by_id(run)
    assert "'none' dropped" in run.status()["empty_datasets"]["transition_prediction"]["cause"]


def test_a_stage_after_reason_gets_only_the_reasoned_rows(tmp_path):
    writer = {"kind": "tests.agents.rewards.readers:Writer", "model": "writer"}
    stages = [{"kind": f"{__name__}:KeepReasoned"}]
    run = make_run(tmp_path, **RECIPE, reasoning={"model": writer}, stages=stages)
    dropped = {row["labelled_by"] == "model" for id, row in by_id(run).items() if id >= "8"}
    assert dropped == {False} and any(r["labelled_by"] == "model" for r in by_id(run).values())
    assert pipeline.verify(run.url).verified


def test_an_edited_label_fails_verification(tmp_path):
    stages = [{"kind": f"{__name__}:Overwrite", "columns": {"answer": "Nothing is there."}}]
    assert pipeline.verify(make_run(tmp_path, **RECIPE, stages=stages).url).problems


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"split": "train"}, "changes the column 'split'"), ({"anwser": "A"}, "mean 'answer'")],
)
def test_a_row_cannot_change_its_split_or_gain_a_column(tmp_path, columns, message):
    with pytest.raises(InputError, match=message):
        make_run(tmp_path, **RECIPE, stages=[{"kind": f"{__name__}:Overwrite", "columns": columns}])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"stages": [KEEP, KEEP]}, "'keep_ids' is taken"),
        ({"stages": [KEEP | {"name": "train"}]}, "'train' is taken"),
        ({"stages": [KEEP], "datasets": []}, "no `datasets`"),
        ({"stages": [f"{__name__}:KeepReasoned"]}, "no `reasoning`"),
        ({"stages": ["dedupe"]}, "unknown kind 'dedupe'"),
    ],
)
def test_a_stage_that_cannot_work_is_refused(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        make_run(tmp_path, **RECIPE | keys)


@pytest.mark.parametrize("stages", [[KEEP | {"below": "4"}], []])
def test_a_finished_run_refuses_a_changed_stage(tmp_path, stages):
    make_run(tmp_path, **RECIPE, stages=[KEEP])
    with pytest.raises(InputError, match=r"stages(\.0\.below)?: every round is past"):
        make_run(tmp_path, **RECIPE, stages=stages)


def test_of_two_stages_only_the_pending_one_may_change(tmp_path):
    keys = RECIPE | {"curriculum": {"episodes": 30}}
    second = KEEP | {"name": "second"}
    make_run(tmp_path, until="keep_ids", **keys, stages=[KEEP, second])
    with pytest.raises(InputError, match="every round is past keep_ids"):
        make_run(tmp_path, **keys, stages=[KEEP | {"below": "4"}, second])
    run = make_run(tmp_path, **keys, stages=[KEEP, second | {"below": "4"}])
    assert max(by_id(run)) < "4"


def test_the_manuals_filter_runs_on_workers_and_its_code_is_pinned(tmp_path):
    save_files("docs/extending/stage.md", tmp_path)
    done = cli("run", "filtered.yaml", cwd=tmp_path)
    assert done.returncode == 0 and "by the stage 'min_actions'" in done.stdout, done.stderr
    lengths = {
        len(row["actions"]) for row in by_id(worldloom.open(tmp_path / "runs/filtered")).values()
    }
    assert min(lengths) == 3
    with (tmp_path / "quality.py").open("a") as code:
        code.write("\nCHANGED = True\n")
    refused = cli("run", "filtered.yaml", "--set", "curriculum.rounds=2", cwd=tmp_path)
    assert refused.returncode == 2 and "module quality has changed" in refused.stderr
