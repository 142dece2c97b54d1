"""Copies of runs, and runs that move."""

import json
import shutil
from pathlib import Path

import pytest

import worldloom
from tests.needs import ROOT, library, shared
from tests.pipeline.stages.train.trainers import TALLY
from tests.runs import LAKES, ROOMS, cli, make_run, rows
from worldloom import pipeline
from worldloom.core.errors import CorruptRunError, InputError, WorldloomError
from worldloom.pipeline.copying.compacting import CompactBlock
from worldloom.report import write_report
from worldloom.storage.log import Log
from worldloom.storage.tables import TABLES

HERE = {"engine": "tests.runs:InProcess"}
FEW = {"lakes": LAKES | {"scenes": {"procedural": 3}, "seed": 1}}
SPLITS = {"train": 0.6, "test": 0.4}
DATASETS = [{"kind": "transition_prediction", "samples": 6}, "filtered_bc"]


def source(folder, name="source", **keys):
    keys = {"curriculum": {"rounds": 2, "episodes": 8}, "datasets": DATASETS, **keys}
    return make_run(
        folder, name, **{"environments": FEW, "splits": SPLITS, "agent": "expert"} | keys
    )


def derived(folder, origin, rounds=4, **keys):
    curriculum = {"rounds": rounds, "episodes": 6}
    keys = {"from": [origin.url], "agent": "random", "datasets": DATASETS, **keys}
    return make_run(folder, "derived", curriculum=curriculum, **keys)


def contents(run):
    return {table: sorted(map(repr, rows(run, table))) for table in TABLES}


def ids(run, **filters):
    return sorted(row["id"] for [row] in worldloom.Loader(run, 1, **filters))


def verified(run):
    findings = pipeline.verify(run, **HERE)
    assert not findings.problems
    return findings.verified


def files(url):
    return sum(path.is_file() for path in Path(url).rglob("*"))


def test_a_copy_of_a_derived_run_needs_no_source_and_holds_the_same_rows(tmp_path):
    run = derived(tmp_path, source(tmp_path), rounds=12, train=TALLY | {"every": 12})
    before, count, status = contents(run), files(run.url), run.status()
    picks = [ids(run, round=round) for round in (2, [1, 3], "latest")]
    copy = pipeline.copy(run, tmp_path / "copy", **HERE)
    for gone in ("source", "derived"):
        shutil.rmtree(tmp_path / gone)
    assert verified(copy) and contents(copy) == before and copy.digest == status["digest"]
    assert [ids(copy, round=round) for round in (2, [1, 3], "latest")] == picks
    assert files(copy.url) < count / 3 and (copy.weights() / "model.safetensors").exists()
    successes = [[r["metrics"]["success"] for r in s["rounds"]] for s in (copy.status(), status)]
    assert successes[0] == successes[1] and copy.status()["complete"]
    episodes = [row for [row] in worldloom.Loader(copy, 1, table="episodes", round=3)]
    assert episodes and all(len(e["steps"]) == e["turns"] and e["round"] == 3 for e in episodes)
    assert [round for round, _ in worldloom.Loader.rounds(copy, 1, dataset="filtered_bc")]
    pipeline.audit(copy)
    write_report([copy.url], str(tmp_path / "report.html"), round=2)
    assert verified(pipeline.copy(copy, tmp_path / "again", **HERE))
    assert verified(derived(tmp_path, worldloom.open(copy), rounds=1))
    with pytest.raises(InputError, match="is a copy, which takes no further rounds"):
        source(tmp_path, "copy")


def test_frames_and_scene_files_travel_through_a_bucket(tmp_path, bucket):
    shutil.copy(shared("data/scenes/living_room.ply"), tmp_path)
    scan = ROOMS | {"scenes": {"path": "living_room.ply"}}
    datasets = [{"kind": "action_sequence", "samples": 2}]
    run = source(tmp_path, environments={"scan": scan}, agent="frontier", datasets=datasets)
    stored = pipeline.copy(run, f"{bucket}/copy", **HERE)
    (tmp_path / "living_room.ply").unlink()
    pipeline.copy(stored, tmp_path / "back", **HERE)
    moved = worldloom.open((tmp_path / "back").rename(tmp_path / "moved"))
    assert verified(moved) and moved.digest == run.digest
    transitions = [[r for [r] in worldloom.Loader(x, 1, table="transitions")] for x in (run, moved)]
    assert sorted(map(repr, transitions[0])) == sorted(map(repr, transitions[1]))


def test_filters_choose_scenes_and_rows_and_duplicates_go_on_request(tmp_path):
    replayed = {"kind": "filtered_bc", "replay": {}}
    run = source(tmp_path, datasets=[DATASETS[0], replayed])
    filters = {"dataset": "transition_prediction", "round": 2, "where": "id < '8'"}
    some = pipeline.copy(run, tmp_path / "some", split="train", **filters, **HERE)
    assert verified(some) and ids(some, split=None) == ids(run, **filters)
    assert {row["split"] for row in rows(some, "scenes")} == {"train"}

    def seen(run):
        return [repr(r["messages"]) for r in rows(run, "samples") if r["dataset"] == "filtered_bc"]

    lean = pipeline.copy(run, tmp_path / "lean", drop_duplicates=True, **HERE)
    assert verified(lean) and sorted(seen(lean)) == sorted(set(seen(run))) != sorted(seen(run))
    with pytest.raises(InputError, match="no dataset 'filtered'"):
        pipeline.copy(run, tmp_path / "none", dataset="filtered", **HERE)
    assert not (tmp_path / "none").exists()


def test_runs_are_merged_unless_they_would_leak_or_count_an_episode_twice(tmp_path):
    first, second = source(tmp_path, "first"), source(tmp_path, "second", seed=5, agent="random")
    both = pipeline.copy([first, second], tmp_path / "both", **HERE)
    assert verified(both) and ids(both) == sorted({*ids(first), *ids(second)})
    assert both.log.rows["steps"] == first.log.rows["steps"] + second.log.rows["steps"]
    leaking = source(tmp_path, "leaking", splits={"train": 1})
    for other, message in (leaking, "is in both the"), (both, "hold the same episodes"):
        with pytest.raises(InputError, match=message):
            pipeline.copy([first, other], tmp_path / "refused", **HERE)


def test_a_copy_that_fails_is_no_run_and_resumes_from_the_same_snapshot(tmp_path, monkeypatch):
    run, done, compact = source(tmp_path), [], CompactBlock.run

    def failing(item, root):
        done.append(item.label)
        if len(done) == 2:
            raise WorldloomError("the disk is full")
        return compact(item, root)

    monkeypatch.setattr(CompactBlock, "run", failing)
    with pytest.raises(WorldloomError, match="the disk is full"):
        pipeline.copy(run, tmp_path / "copy", **HERE)
    assert not Log(str(tmp_path / "copy")).load()
    with pytest.raises(InputError, match="unfinished copy of other runs, or with other filters"):
        pipeline.copy(run, tmp_path / "copy", round=1, **HERE)
    source(tmp_path, curriculum={"rounds": 3, "episodes": 8})
    assert pipeline.copy(run, tmp_path / "copy", **HERE).digest == run.digest
    assert done.count(done[0]) == 1
    for taken in ("copy", "source/inside"):
        with pytest.raises(InputError, match=r"exists already|lies within"):
            pipeline.copy(run, tmp_path / taken, **HERE)


def test_the_stored_runs_of_the_first_release_can_be_copied(tmp_path):
    shutil.copytree(ROOT / "tests/stored/format-1", tmp_path / "old")
    heads = sorted((tmp_path / "old").rglob("run.json"))
    for number, head in enumerate(heads):
        run = worldloom.open(head.parent)
        copy = pipeline.copy(run, tmp_path / str(number), **HERE)
        assert copy.digest == run.digest and not pipeline.verify(copy, **HERE).problems
    assert heads


def test_a_folder_of_runs_moves_and_a_moved_source_is_pointed_to_again(tmp_path):
    (old := tmp_path / "old").mkdir()
    expected = contents(derived(old, source(old), rounds=1))
    new = old.rename(tmp_path / "new")
    assert contents(worldloom.open(new / "derived")) == expected
    (new / "source").rename(tmp_path / "elsewhere")
    other = source(new, seed=3)  # another run, where the source was
    with pytest.raises(CorruptRunError, match="worldloom relink"):
        worldloom.open(new / "derived")
    with pytest.raises(WorldloomError):
        pipeline.relink(new / "derived", [other])
    assert cli("relink", new / "derived", tmp_path / "elsewhere").returncode == 0
    assert contents(worldloom.open(new / "derived")) == expected
    moved = worldloom.open((tmp_path / "elsewhere").rename(tmp_path / "third"))
    derived(new, moved, rounds=2)  # a recipe's `from` points to it too
    assert verified(new / "derived")


@pytest.mark.slow
def test_the_command_copies_on_ray(tmp_path):
    library("ray")
    run = source(tmp_path)
    done = cli("copy", run.url, tmp_path / "copy", "--engine", "ray", "--round", "latest")
    assert done.returncode == 0, done.stderr
    assert ids(tmp_path / "copy") == ids(run, round=2)
    assert json.loads((tmp_path / "copy/run.json").read_text())["format_version"] == 2
