import os
import shutil
import threading
import time
from pathlib import Path

import pytest

from tests.engines.job import IN_PROCESS, Once
from tests.runs import LAKES, cli, make_run, write_recipe
from worldloom import pipeline
from worldloom.core.errors import InputError, WorldloomError
from worldloom.core.seeds import content_hash
from worldloom.engines.beam.mailbox import Mailbox
from worldloom.pipeline.commands.clean import clean
from worldloom.pipeline.stages.explore.stage import Explore
from worldloom.storage import presence
from worldloom.storage.files import Store, staging_name
from worldloom.storage.log import Log
from worldloom.storage.shards import read_bytes
from worldloom.storage.tables import TABLES

KEYS = {
    "environments": {"lakes": LAKES},
    "curriculum": {"rounds": 2, "episodes": 20},
    "datasets": [{"kind": "path_to_view", "samples": 10}],
}
SHARD = b"of a task that outlived its driver"
ORPHAN, HALF = f"data/steps/{content_hash(SHARD)}.parquet", f"data/steps/{staging_name()}"


def rounds(count):
    return KEYS | {"curriculum": KEYS["curriculum"] | {"rounds": count}}


def loaded(folder, **keys):
    return pipeline.load_recipe(write_recipe(folder, **KEYS | keys, engine=IN_PROCESS))


def interrupt():
    raise KeyboardInterrupt


def stopped_in(step, folder, **keys):
    with pytest.raises(KeyboardInterrupt):
        pipeline.run(loaded(folder, **keys), progress=Once(step, interrupt))
    return Store(str(folder / "recipe"))


def age(store):
    for name in store.names():
        os.utime(store.locate(name), (0, time.time() - 7200))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("finished"), **KEYS)


@pytest.fixture
def copy(finished, tmp_path):
    return Store(str(shutil.copytree(finished.url, tmp_path / "recipe")))


@pytest.mark.parametrize("where", ["folder", "s3"])
def test_leftovers_go_and_all_else_stays(finished, copy, request, where):
    store = Store(f"{request.getfixturevalue('bucket')}/run") if where == "s3" else copy
    Mailbox(store.url).post(7, "a result")
    ours = [ORPHAN, HALF, *store.names("mail")]
    theirs = ["notes.txt", "data/steps/mine.parquet", "tasks/todo.json", f"inner/{ORPHAN}"]
    for name in copy.names():
        store.put(name, copy.read(name))
    for name in (ORPHAN, HALF, *theirs):
        store.put(name, SHARD)
    before = set(store.names())
    assert any(name.startswith("data/drafts/") for name in before)
    clean(store.url)
    gone = before - set(store.names())
    assert set(ours) <= gone and gone.isdisjoint(theirs)
    assert store.names("tasks") == ["tasks/todo.json"] and not store.names("data/drafts")
    assert {name.split("/")[1] for name in gone - set(ours) if name.startswith("data/")} == {
        "drafts",
        "sample_index",
    }
    assert clean(store.url).removed == {}
    for snapshot in range(1, len(finished.log.manifests) + 1):
        log = Log.open(store.url, snapshot)
        assert all(read_bytes(shard) for table in TABLES for shard in log.shards(table))


def test_a_cleaned_run_verifies_and_extends(copy, tmp_path):
    clean(copy.url, old_indexes=True)
    indexes = {shard.path for shard in Log.open(copy.url).shards("edge_index")}
    assert set(copy.names("data/edge_index")) == indexes
    assert pipeline.verify(copy.url, workers=1).ok
    assert make_run(tmp_path, **rounds(3)).digest == make_run(tmp_path, "whole", **rounds(3)).digest


def test_a_run_that_started_from_an_earlier_round_keeps_what_it_needs(tmp_path):
    source = make_run(tmp_path, "source", **rounds(1))
    heir = make_run(tmp_path, "heir", **{"from": [source.url]}, datasets=KEYS["datasets"])
    make_run(tmp_path, "source", **rounds(2))
    clean(source.url)
    assert all(map(read_bytes, Log.open(heir.url).all_shards()))


def test_a_resume_does_not_repeat_the_tasks_that_were_committed(finished, tmp_path, monkeypatch):
    store = stopped_in("round 2 explore", tmp_path)
    [kept] = [name for name in store.names("tasks") if "0002-explore" in name]
    age(store)
    clean(store.url)
    assert store.names("tasks") == [kept]
    played, play = [], Explore.run
    monkeypatch.setattr(Explore, "run", lambda t, root: played.append(t.label) or play(t, root))
    run = make_run(tmp_path, **KEYS)
    assert played and Path(kept).stem not in played
    assert run.digest == finished.digest and all(map(read_bytes, run.log.all_shards()))


def test_the_drafts_of_scenes_that_are_being_added_are_kept(copy, tmp_path):
    earlier = set(copy.names())
    stopped_in("generate", tmp_path, environments={"lakes": LAKES | {"scenes": {"procedural": 30}}})
    added = {name for name in set(copy.names()) - earlier if name.startswith(("tasks", "data"))}
    age(copy)
    clean(copy.url)
    assert added and added <= set(copy.names())
    assert earlier.isdisjoint(copy.names("tasks"))


def test_a_new_shard_of_an_unfinished_run_waits_for_its_tasks_deadline(tmp_path):
    store = stopped_in("round 1 explore", tmp_path)
    store.put(ORPHAN, SHARD)
    assert ORPHAN in [file.name for file in clean(store.url).too_new]
    assert ORPHAN in store.names()
    age(store)
    assert not clean(store.url).too_new and ORPHAN not in store.names()


def test_a_live_run_is_refused(tmp_path):
    def try_cleaning():
        with pytest.raises(WorldloomError, match=f"is being written by process {os.getpid()}"):
            clean(str(tmp_path / "recipe"))

    pipeline.run(loaded(tmp_path), progress=(attempt := Once("round 1 graph", try_cleaning)))
    assert attempt.done and clean(str(tmp_path / "recipe")).removed


@pytest.mark.parametrize(("silent", "alive"), [(20, True), (400, False)])
def test_a_driver_elsewhere_counts_as_dead_after_a_silence(copy, silent, alive):
    card = presence.Presence(role="driver", machine="far", process=1, time=time.time() - silent)
    copy.put("present/0.json", card.model_dump_json().encode())
    if alive:
        with pytest.raises(WorldloomError, match="process 1 on far"):
            clean(copy.url)
    else:
        clean(copy.url)
    assert bool(copy.names("tasks")) == bool(copy.names("present")) == alive


def test_a_driver_waits_for_a_cleaning_to_end(copy, monkeypatch):
    waiting, events = threading.Event(), []
    monkeypatch.setattr(presence.time, "sleep", lambda seconds: waiting.set())

    def drive():
        with presence.writing(copy):
            events.append("writing")

    with presence.present(copy, "cleaner"):
        (driver := threading.Thread(target=drive)).start()
        assert waiting.wait(60)
        events.append("cleaned")
    driver.join()
    assert events == ["cleaned", "writing"]


def test_the_command_and_its_dry_run(copy):
    before = copy.names()
    foreseen = cli("clean", copy.url, "--dry-run").stdout
    assert "Would remove spent task records" in foreseen and copy.names() == before
    assert cli("clean", copy.url).stdout == foreseen.replace("Would remove", "Removed")
    assert len(copy.names()) < len(before)


def test_a_folder_without_a_run_is_left_alone(tmp_path):
    Store(str(tmp_path)).put(ORPHAN, b"something")
    with pytest.raises(InputError, match="there is no run"):
        clean(str(tmp_path))
    assert Store(str(tmp_path)).names() == [ORPHAN]
