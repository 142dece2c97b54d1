import os
from functools import partial

import pytest

from tests.engines import calls
from tests.engines.contract import MapsCalls, RunsRecipes, results
from tests.engines.job import JOB, expected_digest
from tests.needs import library
from tests.runs import LAKES, make_run, write_recipe
from worldloom import pipeline
from worldloom.core.errors import CorruptRunError, WorldloomError
from worldloom.engines import ENGINES
from worldloom.engines.beam.mailbox import Mailbox
from worldloom.engines.engine import Workload
from worldloom.pipeline.planning.as_json import plan_as_json
from worldloom.pipeline.preflight.plan import checked_plan
from worldloom.storage.records import Shard, WorkRecord

TWO_PROCESSES = {"options": {"direct_running_mode": "multi_processing"}}


@pytest.fixture(scope="module", autouse=True)
def settings():
    library("apache_beam")
    return {"kind": "beam", "workers": 2}


class TestCalls(MapsCalls):
    pass


class TestRecipes(RunsRecipes):
    pass


def test_the_reshuffle_spreads_calls_over_processes_of_beams_own(settings, tmp_path):
    (met := tmp_path / "met").mkdir()
    with ENGINES.parse(settings | TWO_PROCESSES).start(Workload(str(tmp_path))) as workers:
        outcomes = results(workers, [partial(calls.meet, met, str(n), 2) for n in range(8)], 120)
        assert workers.counters == {"tasks": 8}
    hosts = {host for _, host in outcomes}
    assert len(hosts) == 2 and os.getpid() not in hosts


@pytest.mark.slow
def test_processes_of_beams_own_give_the_same_digest(settings, tmp_path):
    make_run(tmp_path, **JOB | {"curriculum": JOB["curriculum"] | {"rounds": 1}})
    assert make_run(tmp_path, **JOB, engine=settings | TWO_PROCESSES).digest == expected_digest()


def test_counters_hold_tasks_rows_and_bytes(settings, tmp_path):
    labels = dict.fromkeys(("sha256", "digest", "block", "environment", "split"), "")
    shard = Shard(table="steps", path="data/steps/0.parquet", bytes=70, rows=5, round=1, **labels)
    made = [partial(WorkRecord, shards=[shard])] * 2 + [partial(int, "many")]
    with ENGINES.parse(settings).start(Workload(str(tmp_path))) as workers:
        results(workers, made)
    counted = {"tasks": 2, "failed_tasks": 1, "rows_steps": 10, "bytes_written": 140}
    assert workers.counters == counted


def test_the_plan_counts_the_pipelines_that_a_run_launches(settings, tmp_path, monkeypatch):
    import apache_beam

    launched, run = [], apache_beam.Pipeline.run
    monkeypatch.setattr(apache_beam.Pipeline, "run", lambda p: launched.append(p) or run(p, False))
    keys = {"environments": {"lakes": LAKES}, "curriculum": {"rounds": 2, "episodes": 20}}
    keys["datasets"] = [{"kind": "path_to_view", "samples": 4, "every": 2}]
    loaded = pipeline.load_recipe(write_recipe(tmp_path, **keys, engine=settings))
    planned = plan_as_json(checked_plan(loaded))["engine"]["launches"]
    pipeline.run(loaded)
    assert planned == len(launched) == 7
    assert plan_as_json(checked_plan(loaded))["engine"] == {"kind": "beam", "launches": 0}


def test_options_reach_beam_and_each_launch_has_its_own_name():
    given = {"job_name": "My run", "experiments": ["a", "b"], "max_num_workers": 7}
    given |= {"no_use_public_ips": True, "streaming": False}
    engine = ENGINES.parse({"kind": "beam", "runner": "DataflowRunner", "options": given})
    first, second = (engine.pipeline_options("graph").get_all_options() for _ in range(2))
    assert (first["runner"], first["max_num_workers"]) == ("DataflowRunner", 7)
    assert first["experiments"] == ["a", "b"]
    assert first["use_public_ips"] is False and not first["streaming"]
    assert first["job_name"].startswith("my-run-graph-") and first["job_name"] != second["job_name"]


def test_a_worker_that_cannot_see_the_output_fails_the_pipeline_plainly(tmp_path, monkeypatch):
    from worldloom.engines.beam import Beam

    monkeypatch.setattr(Beam, "on_this_machine", False)
    monkeypatch.setattr(Beam, "in_this_process", False)
    workload = Workload(str(tmp_path), local_paths=(str(tmp_path / "elsewhere"),))
    with (
        Beam(send_code=False).start(workload) as workers,
        pytest.raises(WorldloomError, match=r"cannot see .*elsewhere; .* every machine mounts$"),
    ):
        results(workers, [int])


def test_the_driver_unpickles_only_what_its_own_pipeline_wrote(tmp_path):
    mailbox = Mailbox(str(tmp_path))
    mailbox.post(3, "a result")
    [letter] = tmp_path.glob("mail/*/3")
    letter.write_bytes(letter.read_bytes().replace(b"a result", b"a change"))
    with pytest.raises(CorruptRunError, match="is not from this pipeline"):
        list(mailbox.collect())
