"""Watching a run: `status`, Prometheus, and Weights & Biases."""

import json
import subprocess
import urllib.parse
import urllib.request

import pytest

import worldloom
from tests.needs import library, program
from tests.pipeline.serve.parts import eventually
from tests.runs import LAKES, cli, make_run, write_recipe
from tests.servers import free_port
from worldloom import InputError, pipeline
from worldloom.pipeline.work.runner import Progress
from worldloom.storage import presence

WORK = {"environments": {"lakes": LAKES}, "curriculum": {"rounds": 3, "episodes": 20}}
WORK |= {"engine": "tests.runs:InProcess", "splits": {"train": 1}}


def during(folder, title, look):
    """Runs the work. Gives what `look` saw after the first task of a stage."""

    class Paused(Progress):
        def begin(self, begun, total, committed, unit):
            self.is_due = begun == title

        def advance(self, amount):
            if self.is_due:
                self.is_due, self.seen = False, look()

    pipeline.run(pipeline.load_recipe(write_recipe(folder, **WORK)), progress=(paused := Paused()))
    return paused.seen


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return response.read().decode()


def test_status_has_each_stages_time_and_the_time_left(tmp_path, monkeypatch):
    monkeypatch.setattr(presence, "HEARTBEAT_SECONDS", 0.02)
    folder = tmp_path / "recipe"

    def look():
        eventually(lambda: (worldloom.open(folder).status()["progress"] or {}).get("done"))
        return worldloom.open(folder).status(), cli("status", folder).stdout

    status, shown = during(tmp_path, "round 2 explore", look)
    now = status["progress"]
    assert (now["stage"], now["round"], now["total"], now["unit"]) == ("explore", 2, 20, "episodes")
    assert now["seconds_left"] > status["stages"]["explore"]["seconds"]  # round 3 is still to come
    assert f"{now['done']} of 20 episodes" in shown and "left in the run" in shown
    status = worldloom.open(folder).status()
    explore = status["stages"]["explore"]
    assert status["progress"] is None and explore["times"] == 3 and explore["cpu_seconds"] > 0
    assert explore["per_second"]["episodes"] == pytest.approx(60 / explore["seconds"], rel=0.01)
    assert ".parquet" not in json.dumps(status)


def test_the_driver_serves_its_metrics_until_it_ends(tmp_path, monkeypatch):
    from prometheus_client.parser import text_string_to_metric_families

    monkeypatch.setenv("WORLDLOOM_METRICS", str(port := free_port()))
    url = f"http://127.0.0.1:{port}/metrics"
    families = text_string_to_metric_families(
        during(tmp_path, "round 3 explore", lambda: fetch(url))
    )
    samples = [sample for family in families for sample in family.samples]
    assert sum(s.value for s in samples if s.name == "worldloom_episodes_total") == 40
    success = worldloom.open(tmp_path / "recipe").status()["rounds"][1]["metrics"]["success"]
    assert [s.value for s in samples if s.labels.get("name") == "success"] == [success]
    with pytest.raises(OSError):
        fetch(url)
    monkeypatch.setenv("WORLDLOOM_METRICS", "yes")
    with pytest.raises(InputError, match="HOST:PORT"):
        make_run(tmp_path, "other", **WORK)


@pytest.mark.slow
def test_prometheus_scrapes_a_running_job(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLDLOOM_METRICS", target := f"127.0.0.1:{free_port()}")
    job = {"job_name": "driver", "scrape_interval": "1s", "static_configs": [{"targets": [target]}]}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port()}"
    query = urllib.parse.urlencode(
        {"query": 'worldloom_rows{table="episodes"} and on() worldloom_round == 3'}
    )

    def answer():
        try:
            return json.loads(fetch(f"http://{address}/api/v1/query?{query}"))["data"]["result"]
        except OSError:
            return None

    command = [program("prometheus"), f"--web.listen-address={address}"]
    command += ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    with subprocess.Popen(command, cwd=tmp_path) as server:
        try:
            [series] = during(tmp_path, "round 3 explore", lambda: eventually(answer))
        finally:
            server.terminate()
    assert (series["metric"]["run"], series["value"][1]) == ("recipe", "40")


@pytest.mark.slow
def test_wandb_gets_each_rounds_metrics_and_a_resume_goes_on_in_its_run(tmp_path):
    library("wandb")
    from wandb.proto.wandb_internal_pb2 import Record

    recipe = write_recipe(tmp_path, **WORK, wandb="lab/agents")
    variables = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "HOME": str(tmp_path)}
    for options in ["--until", "graph"], []:
        done = cli("run", recipe, *options, cwd=tmp_path, **variables)
        assert done.returncode == 0, done.stderr
    files = sorted(tmp_path.glob("wandb/offline-run-*/*.wandb"))
    assert len({file.name for file in files}) == 1
    records = [Record.FromString(data) for file in files for data in log_entries(file.read_bytes())]
    assert {(r.run.entity, r.run.project) for r in records if r.HasField("run")} == {
        ("lab", "agents")
    }
    logged = [
        {item.key or item.nested_key[0]: json.loads(item.value_json) for item in r.history.item}
        for r in records
        if r.HasField("history")
    ]
    rounds = worldloom.open(tmp_path / "recipe").status()["rounds"]
    assert {row["round"]: row["success"] for row in logged} == {
        round["round"]: round["metrics"]["success"] for round in rounds
    }
    assert len(logged) == 9 and logged[-2]["seconds/graph"] > 0


def log_entries(data):
    """W&B's file is a LevelDB log after a header of 7 bytes. These fit in its first block."""
    assert len(data) < 32768
    position = 7
    while position < len(data):
        length = int.from_bytes(data[position + 4 : position + 6], "little")
        yield data[position + 7 : position + 7 + length]
        position += 7 + length
