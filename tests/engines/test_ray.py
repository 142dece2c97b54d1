import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

from tests.engines import calls
from tests.engines.contract import MapsCalls, RunsRecipes, has_ended, results
from tests.engines.job import JOB, disturbed, expected_digest, wait_for
from tests.isolation import isolated
from tests.needs import library
from tests.runs import LAKES, cli, command, environment, make_run, write_recipe
from worldloom.core.errors import InputError
from worldloom.engines import ENGINES
from worldloom.engines.engine import Workload
from worldloom.storage.log import Log

PLUGIN = """
from worldloom.agents.scripted import Random

class Mine(Random):
    def policy(self, atlas):
        import imported_late
        return super().policy(atlas)
"""


class Nodes:
    """A head that takes no tasks, and two workers. They know nothing of the drivers' settings."""

    def __init__(self, home):
        from ray.cluster_utils import Cluster

        self._home = home
        (home / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks for cloud metadata
        self.cluster = Cluster(enable_token_auth=False)

    def start(self):
        notice_soon = {"health_check_period_ms": 1000, "health_check_failure_threshold": 3}
        self.add(num_cpus=0, include_dashboard=False, _system_config=notice_soon)
        self.add(num_cpus=1)
        self.add(num_cpus=1)

    def add(self, **settings):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self._home)
            patch.setenv("HOME", str(self._home))
            patch.setenv("RAY_worker_niceness", "0")  # or they starve on a busy machine
            patch.delenv("PYTHONPATH", raising=False)
            return self.cluster.add_node(object_store_memory=80 << 20, **settings)

    def running(self, process):
        ancestors = {parent.pid for parent in psutil.Process(process).parents()}
        nodes = self.cluster.worker_nodes
        return next(n for n in nodes if n.all_processes["raylet"][0].process.pid in ancestors)


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    library("ray")
    nodes = Nodes(tmp_path_factory.mktemp("home"))
    try:
        nodes.start()
        yield nodes
    finally:
        nodes.cluster.shutdown()


@pytest.fixture(scope="module")
def settings(nodes):
    return {"kind": "ray", "address": nodes.cluster.address}


@contextmanager
def started(settings, **more):
    with ENGINES.parse(settings | more).start(Workload("unused")) as workers:
        yield workers


@pytest.mark.slow
def test_a_private_ray_gives_the_digest_and_keeps_to_itself(tmp_path):
    library("ray")
    if not isolated():
        pytest.skip("needs a network namespace")
    plain = {k: v for k, v in environment(HOME=str(tmp_path)).items() if not k.startswith("RAY_")}
    recipe = write_recipe(tmp_path, **JOB, engine={"kind": "ray", "workers": 2})
    with subprocess.Popen(command("run", recipe), env=plain) as driver:
        wait_for(lambda: driver.poll() is not None or (tmp_path / "recipe/tasks").exists())
        assert driver.poll() is None
        family, seen, listening = psutil.Process(driver.pid).children(recursive=True), {}, set()
        for process in (psutil.Process(driver.pid), *family):
            with suppress(psutil.Error):
                seen[" ".join(process.cmdline())] = process.environ()
                listening |= {c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"}
        reporter = next(variables for line, variables in seen.items() if "UsageStatsHead" in line)
        assert Path(reporter["HOME"], "ray_bootstrap_config.yaml").exists()
    assert reporter["RAY_USAGE_STATS_ENABLED"] == "0"
    assert {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}
    assert {env["HOME"] for line, env in seen.items() if "engines.worker" in line} == {
        str(tmp_path)
    }
    assert Log.open(str(tmp_path / "recipe")).digest == expected_digest()
    wait_for(lambda: all(has_ended(process.pid) for process in family))


class TestCalls(MapsCalls):
    pass


class TestRecipes(RunsRecipes):
    pass


@pytest.mark.slow
def test_plugins_beside_the_recipe_reach_a_cluster_named_by_ray_address(nodes, tmp_path):
    (beside := tmp_path / "project").mkdir()
    (beside / "my_agents.py").write_text(PLUGIN)
    (beside / "imported_late.py").write_text("")
    keys = {"environments": {"lakes": LAKES}, "agent": "my_agents:Mine", "failure_budget": 0}
    recipe = write_recipe(beside, **keys, curriculum={"rounds": 1, "episodes": 10})
    done = cli("run", recipe, "--engine", "ray", cwd=tmp_path, RAY_ADDRESS=nodes.cluster.address)
    assert done.returncode == 0, done.stderr
    assert json.loads((beside / "recipe/run.json").read_text())["rows"]["episodes"] >= 10


def test_a_folder_that_the_workers_cannot_see_is_refused(settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    only_here = "/proc/self/cwd/run"  # for the nodes, which run elsewhere, another folder
    with pytest.raises(InputError, match=r"cannot see /proc/self/cwd/run.* s3://bucket/prefix"):
        make_run(tmp_path, **JOB, engine=settings, output=only_here)


def test_tasks_wait_for_a_node_that_has_what_they_reserve(nodes, settings, caplog, monkeypatch):
    monkeypatch.setenv("MY_SETTING", "from the driver")
    wanted = {"default": {"memory_gb": 0.25}, "explore": {"gpus": 1, "cpus": 2}}
    made = [partial(calls.variable, name) for name in ("CUDA_VISIBLE_DEVICES", "MY_SETTING")]
    with (
        started(settings, resources=wanted, variables=["MY_SETTING"]) as workers,
        ThreadPoolExecutor(1) as thread,
    ):
        waiting = thread.submit(results, workers, made, stage="explore")
        try:
            wait_for(lambda: "work item (cpus: 2, gpus: 1, memory_gb: 0.25)" in caplog.text)
            assert not waiting.done()
        finally:  # or a failure would leave the thread waiting for good
            node = nodes.add(num_cpus=2, num_gpus=1)
        assert waiting.result() == ["0", "from the driver"]
    nodes.cluster.remove_node(node)


def test_work_in_flight_is_bounded_and_grows_with_the_cluster(settings, monkeypatch):
    from worldloom.engines.ray import workers as module

    class Counted(list):
        furthest = 0

        def __getitem__(self, position):
            self.furthest = max(self.furthest, position + 1)
            return super().__getitem__(position)

    monkeypatch.setattr(module, "_SECONDS_BETWEEN_COUNTS", 0.0)
    pending = Counted([int] * 10_000)
    with started(settings) as workers:
        mapping = workers.map(pending, 600)
        next(mapping)
        assert pending.furthest == 16
        monkeypatch.setattr(module, "room_for", lambda resources: 50)
        taken = 1 + len([next(mapping) for _ in range(16)])
        assert 100 <= pending.furthest <= 100 + taken
        mapping.close()


@pytest.mark.slow
def test_a_lost_node_spends_neither_attempts_nor_failure_budget(nodes, settings, tmp_path):
    marker = tmp_path / "hanging"

    def remove_the_node_under_the_task():
        process = int(wait_for(lambda: marker.exists() and marker.read_text()))
        nodes.cluster.remove_node(nodes.running(process), allow_graceful=False)

    assert len(nodes.cluster.list_all_nodes()) == 3
    with ThreadPoolExecutor(1) as thread:
        removal = thread.submit(remove_the_node_under_the_task)
        engine = disturbed(settings, marker, mishap="hang", attempts=1)
        run = make_run(tmp_path, **JOB, engine=engine, deadlines={"task": 300})
        removal.result()
    nodes.add(num_cpus=1)
    assert run.digest == expected_digest()
    assert not run.status()["set_aside"]


def test_rays_own_errors_are_told_apart():
    exceptions = library("ray.exceptions")
    from worldloom.engines.ray.workers import _Retries

    retries = _Retries(attempts=2)
    lost = [retries.classify(0, exceptions.NodeDiedError("gone")) for _ in range(20)]
    assert lost[:19] == [None] * 19 and "lost its machine 20 times" in str(lost[19])
    first, second = (retries.classify(1, exceptions.OutOfMemoryError("full")) for _ in range(2))
    assert first is None and "lack of memory" in second.error
