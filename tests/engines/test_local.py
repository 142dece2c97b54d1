import json
import os
import signal
from functools import partial

import psutil
import pytest

from tests.engines.calls import knots_left, knots_left_after_collecting, tie_knot
from tests.engines.contract import MapsCalls, RunsRecipes, has_ended, results
from tests.engines.job import wait_for
from tests.room_files import write_room
from tests.runs import ROOMS, make_run
from worldloom import pipeline
from worldloom.core.util import machine
from worldloom.engines.local import Local
from worldloom.storage.files import Store


@pytest.fixture(scope="module")
def settings():
    return {"kind": "local", "workers": 2}


class TestCalls(MapsCalls):
    pass


class TestRecipes(RunsRecipes):
    pass


def test_a_worker_that_died_while_idle_costs_no_attempt():
    with Local(workers=1, attempts=1).start() as workers:
        [first] = results(workers, [os.getpid])
        os.kill(first, signal.SIGKILL)
        wait_for(lambda: has_ended(first) and psutil.Process(first).num_threads() == 1)
        assert results(workers, [partial(abs, -1)]) == [1]


def test_a_worker_frees_the_cycles_of_a_call_at_once_and_older_ones_in_time():
    with Local(workers=1).start() as workers:
        results(workers, [os.getpid])
        assert results(workers, [partial(tie_knot, keep=False), knots_left]) == [None, 0]
        assert results(workers, [partial(tie_knot, keep=True), knots_left]) == [None, 1]
        assert any(results(workers, [partial(knots_left, 0.5)]) == [0] for _ in range(60))


def test_a_call_can_collect_what_an_earlier_one_kept_as_a_model_does_its_old_weights():
    with Local(workers=1).start() as workers:
        calls = [partial(tie_knot, keep=True), knots_left_after_collecting]
        assert results(workers, calls) == [None, 0]


@pytest.mark.parametrize(("quota", "cores"), [("250000 100000", 3), ("max 100000", 64)])
def test_a_container_gets_as_many_workers_as_its_quota_has_cores(
    tmp_path, monkeypatch, quota, cores
):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(machine, "_CPU_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64))
    assert machine.available_cores() == cores


def test_a_recipe_and_its_scene_files_on_s3_give_the_digest_of_a_folder(settings, tmp_path, bucket):
    scans = ROOMS | {"scenes": {"path": "scans/*.ply"}}
    keys = {"environments": {"scans": scans}, "curriculum": {"rounds": 1, "episodes": 4}}
    room, store = write_room(tmp_path / "scans/room.ply", seed=1), Store(bucket)
    store.put("job/scans/room.ply", room.read_bytes())
    recipe = keys | {"engine": settings, "output": f"{bucket}/run"}
    store.put("job/recipe.yaml", json.dumps(recipe).encode())
    run = pipeline.run(pipeline.load_recipe(f"{bucket}/job/recipe.yaml"))
    assert [file.url for file in run.log.inputs.values()] == [f"{bucket}/job/scans/room.ply"]
    assert run.log.rows["frames"] and run.digest == make_run(tmp_path, **keys).digest
