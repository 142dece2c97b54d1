"""The servers and trainers that a submitted job's driver starts, against a real API server."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.needs import library
from tests.pipeline.cluster.kubernetes import kubelet
from tests.pipeline.cluster.kubernetes.control_plane import eventually
from tests.pipeline.cluster.kubernetes.pod_runner import PodRunner
from tests.pipeline.cluster.kubernetes.recipes import (
    EVERYTHING,
    IMAGE,
    auxiliary_jobs,
    dry_run,
    listed,
    recipe,
    submit,
    templates,
    worldloom,
)
from tests.pipeline.stages.train.trainers import (
    STAND_IN,
    TALLY,
    WORK,
    actions_by_policy,
    assert_each_sample_counted_once,
    logs,
)
from tests.runs import LAKES
from tests.weights import PACK
from worldloom import pipeline
from worldloom.core.errors import InputError, WorldloomError
from worldloom.pipeline.cluster.kubernetes import jobs, launching
from worldloom.pipeline.cluster.kubernetes.launching import PodReplicas
from worldloom.pipeline.cluster.kubernetes.training import train_on_kubernetes
from worldloom.pipeline.cluster.serving.fleets import fleets_of
from worldloom.pipeline.commands import pod
from worldloom.storage import presence
from worldloom.storage.files import Store
from worldloom.storage.log import Log
from worldloom.training import Job

SERVED = {"kind": "openai", "model": "lab/base", "serve": {"replicas": 2}}
COMMAND = {"kind": "command", "image": "lab/sft", "gpus": 8, "run": "sft {output}"}


@pytest.fixture(autouse=True)
def elsewhere(monkeypatch, tmp_path):
    """So that the tests' own package is not taken for a plug-in to attach."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jobs, "_POLL_SECONDS", 0.5)
    monkeypatch.setattr(launching, "_POLL_SECONDS", 0.3)


@pytest.mark.slow
def test_a_trainers_job_on_two_ranks_is_killed_and_resumes(cluster, driving, tmp_path, capsys):
    library("torch")
    (tmp_path / "1-4").write_text("hang")
    name, loaded = driving(**WORK, train=TALLY | {"nodes": 2, "troubles": str(tmp_path)})
    with PodRunner(cluster, name, tmp_path, evict_at="trouble: hang"):
        run = pipeline.run(loaded)
    assert_each_sample_counted_once(run)
    shown = capsys.readouterr().out
    assert "is started again" in shown
    for rank in range(2):
        resumed = rf"\[rank {rank}\] {rank} of 2 begins after step [23]"
        assert re.search(resumed, shown) and re.search(resumed, logs(run.url))
    assert cluster.get("job", f"{name}-train") is None


@pytest.mark.slow
def test_servers_and_a_command_in_its_own_image_take_turns(cluster, driving, tmp_path):
    (tmp_path / "action.txt").write_text("up")
    script = f"ls {{data}}; {PACK} < action.txt > {{output}}/model.safetensors"
    name, loaded = driving(
        **WORK
        | {
            "environments": {"lakes": LAKES | {"observation": "text"}},
            "agent": SERVED | {"serve": {"replicas": 2, "command": STAND_IN}},
            "curriculum": {"rounds": 2, "episodes": 8, "horizon": 2},
            "datasets": ["transition_prediction"],
            "train": COMMAND | {"run": script, "files": ["action.txt"]},
        }
    )
    with PodRunner(cluster, name, tmp_path) as node:
        pipeline.run(loaded, until="train")
        run = pipeline.run(loaded, until="explore")
    version = Log.open(run.url).checkpoint().version
    assert actions_by_policy(run) == {(1, "lab/base"): {"Left"}, (2, version): {"Up"}}
    order = [f"{what} {host.split('-')[2]}" for what, host in node.events]
    serving = ["start serve"] * 2 + ["end serve"] * 2
    assert order == [*serving, "start train", "end train", *serving]
    assert "dataset_info.json" in logs(run.url)
    assert f"serving {version}" in logs(run.url, "servers-")
    assert cluster.get("jobs", f"--selector=worldloom/beside={name}") is None


@pytest.mark.slow
def test_with_a_lag_the_trainer_stays_up_and_pods_load_each_adapter(cluster, driving, tmp_path):
    script = f"""
        test {{round}} = 1 && action=up || action=down
        echo $action | {PACK} > {{output}}/adapter_model.safetensors
        echo '{{"r": 8}}' > {{output}}/adapter_config.json
    """
    name, loaded = driving(
        environments={"lakes": LAKES | {"observation": "text"}},
        agent=SERVED | {"serve": {"replicas": 1, "command": STAND_IN}},
        curriculum={"rounds": 4, "episodes": 4, "horizon": 2},
        train=COMMAND | {"run": script, "lag": 1},
    )
    with PodRunner(cluster, name, tmp_path) as node:
        run = pipeline.run(loaded)
    played = [actions for _, actions in sorted(actions_by_policy(run).items())]
    assert played == [{"Left"}, {"Left"}, {"Up"}, {"Down"}]
    started = sorted(host.split("-")[2] for what, host in node.events if what == "start")
    assert started == ["serve", "serve", "train"]  # the first adapter restarts the server
    assert cluster.get("jobs", f"--selector=worldloom/beside={name}") is None


def test_an_eviction_spends_no_retry_and_bad_input_is_not_tried_again(cluster, driving):
    name, loaded = driving(**WORK, train=COMMAND)
    nothing = dict.fromkeys(("snapshot", "round", "seed", "environments", "agent", "datasets"))
    job = Job(run=loaded.recipe.output, folder="tasks/1", previous=None, **nothing)
    pods = []

    def outcome(retries, *ends):
        with ThreadPoolExecutor() as pool:
            training = pool.submit(train_on_kubernetes, launching.AuxiliaryJobs(), job, retries)
            for status, conditions in ends:
                pods.append(kubelet.next_pod(cluster, f"{name}-train", known=pods))
                kubelet.end(cluster, pods[-1], status, conditions)
            return training.exception(300)

    failure = outcome(0, (137, ["DisruptionTarget"]), (1, []))
    assert type(failure) is WorldloomError and "backoff limit" in str(failure)
    assert isinstance(outcome(5, (2, [])), InputError)


def test_a_new_driver_takes_over_and_cancelling_takes_all_away(cluster, driving, monkeypatch):
    name, loaded = driving(agent=SERVED)
    [fleet] = fleets_of(loaded.recipe)

    def servers_after_a_start():
        replicas = PodReplicas(fleet, launching.AuxiliaryJobs(), Log(loaded.recipe.output))
        replicas.start(None)
        [manifest] = cluster.get("jobs", f"--selector=worldloom/beside={name}")["items"]
        return replicas, manifest["metadata"]

    (_, first), (replicas, second) = servers_after_a_start(), servers_after_a_start()
    assert first["uid"] == second["uid"]

    server = kubelet.next_pod(cluster, first["name"])
    end = {"terminated": {"exitCode": 1, "reason": "Error", "message": "CUDA is out of memory"}}
    status = {"name": "vllm", "image": "x", "imageID": "", "ready": False, "restartCount": 3}
    status |= {"lastState": end, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}
    cluster.set_status("pod", server["metadata"]["name"], initContainerStatuses=[status])
    with pytest.raises(WorldloomError, match=r"failed 3 times.*\nCUDA is out of memory"):
        replicas.check_health()

    monkeypatch.setenv("KUBECONFIG", cluster.kubeconfig("member"))
    assert [job for job in listed() if job.startswith(name)] == [name]
    worldloom("jobs", "cancel", name)
    eventually(lambda: cluster.get(f"job/{first['name']}", f"service/{name}") is None)


def test_servers_outlast_a_change_of_driver_and_end_when_none_comes(tmp_path, monkeypatch):
    path, clock = recipe(tmp_path, output=str(tmp_path / "run")), [0]
    drivers = {n: presence.present(Store(str(tmp_path / "run")), "driver") for n in (0, 1)}

    def sleep(seconds):
        clock[0] += seconds
        if clock[0] in (30, 1200):
            drivers[clock[0] > 30].__enter__()
        elif clock[0] in (900, 1500):
            drivers[clock[0] > 900].__exit__(None, None, None)

    monkeypatch.setattr(pod.time, "sleep", sleep)
    monkeypatch.setattr(pod.time, "monotonic", lambda: clock[0])
    pod.watch(str(path))
    assert clock[0] == 1470 + 600


def test_only_the_driver_has_a_token_and_only_the_workers_containers_have_gpus(tmp_path):
    cluster = EVERYTHING | {"queue": "worldloom", "servers": {"spot": True, "memory": "40Gi"}}
    files, job = dry_run(
        recipe(tmp_path, cluster=cluster, engine="ray", agent=SERVED, train=COMMAND)
    )
    _, *manifests = auxiliary_jobs(files)
    pods = templates(job) | {
        manifest["metadata"]["name"]: manifest["spec"]["template"] for manifest in manifests
    }
    assert [r for r, p in pods.items() if p["spec"]["automountServiceAccountToken"]] == ["head"]
    for manifest in manifests:
        assert manifest["spec"]["suspend"]
        assert manifest["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "worldloom"
    sizes = [
        (
            c["image"],
            c["resources"]["limits"].get("nvidia.com/gpu"),
            c["resources"]["limits"]["memory"],
        )
        for manifest in manifests
        for c in manifest["spec"]["template"]["spec"]["initContainers"]
    ]
    assert sizes == [
        *[(IMAGE, None, "4Gi"), ("vllm/vllm-openai:v0.32.0", "1", "40Gi")] * 2,
        ("lab/sft", "8", f"{8 * 26 * 1024}Mi"),
    ]


def test_a_trainer_that_asks_for_nothing_stays_in_the_drivers_pod(tmp_path):
    files, job = dry_run(recipe(tmp_path, train={"kind": "command", "run": "ls {output}"}))
    assert list(files["data"]) == ["recipe.yaml"]
    assert not templates(job)["driver"]["spec"]["automountServiceAccountToken"]


def test_a_companion_that_the_server_would_refuse_is_refused_on_submitting(cluster, tmp_path):
    path = recipe(tmp_path, train=COMMAND, cluster={"trainer": {"node_selector": {"a b": "c"}}})
    with pytest.raises(InputError, match="nodeSelector: Invalid value"):
        submit(path)
    assert dry_run(path)[1]["metadata"]["name"] not in listed()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"train": COMMAND | {"files": ["sft.yaml"]}}, "train.files: there is no file"),
        ({"train": COMMAND | {"files": ["recipe.yaml"]}}, "a job has its own recipe.yaml"),
        ({"train": COMMAND | {"launcher": "local"}}, r"is above cluster.head.gpus \(0\)"),
        ({"train": COMMAND | {"launcher": "ray"}}, "needs `engine: {kind: ray}`"),
        ({"train": COMMAND | {"launcher": "ray"}, "engine": "ray"}, "has room for 0 of"),
        ({"agent": SERVED | {"model": "."}}, "agent.model: is a folder that no pod has"),
        ({"agent": SERVED | {"serve": {"arguments": ["${env:KEY}"]}}}, "may be a secret"),
        ({"agent": SERVED, "engine": {"kind": "beam", "runner": "DataflowRunner"}}, "cannot reach"),
    ],
)
def test_what_could_not_work_in_a_job_is_refused(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        dry_run(recipe(tmp_path, cluster={"env": {"KEY": {"secret": "keys"}}}, **keys))
