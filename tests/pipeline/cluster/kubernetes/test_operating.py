"""Sizes from the model, patches, and what a failure says, against a real API server."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.needs import ROOT, library
from tests.pipeline.cluster.kubernetes import kubelet
from tests.pipeline.cluster.kubernetes.recipes import (
    auxiliary_jobs,
    dry_run,
    kustomized,
    recipe,
    submit,
    templates,
    worldloom,
)
from tests.pipeline.cluster.kubernetes.test_published import accepted_gpus
from worldloom.core.errors import InputError, WorldloomError
from worldloom.models.size import model_size
from worldloom.pipeline.cluster.kubernetes import jobs, launching
from worldloom.pipeline.cluster.kubernetes.training import train_on_kubernetes
from worldloom.pipeline.cluster.serving.fleets import fleets_of
from worldloom.pipeline.recipe.cluster import GIB, in_bytes
from worldloom.storage.log import Log
from worldloom.training import Job

BUCKET = ("--output", "s3://lab/sized")
SERVED = {"kind": "openai", "model": "lab/base-7B", "serve": {"replicas": 2}}
TRAINED = {
    "agent": SERVED,
    "datasets": ["filtered_bc"],
    "train": {"kind": "huggingface", "gpus": 1},
}


@pytest.fixture(autouse=True)
def elsewhere(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jobs, "_POLL_SECONDS", 0.2)
    monkeypatch.setattr(launching, "_POLL_SECONDS", 0.2)


def all_templates(*arguments):
    files, job = dry_run(*arguments)
    _, servers, trainer = (each["spec"].get("template") for each in auxiliary_jobs(files))
    return templates(job) | {"servers": servers, "trainer": trainer}


def requested(template, resource):
    containers = template["spec"]["containers"] + template["spec"].get("initContainers", [])
    return max(in_bytes(c["resources"]["requests"].get(resource, "0M")) for c in containers)


@pytest.mark.parametrize(
    ("name", "billions"),
    [
        ("HuggingFaceTB/SmolLM2-135M-Instruct", 0.135),
        ("Qwen/Qwen2.5-0.5B", 0.5),
        ("Qwen/Qwen3-30B-A3B", 30),
        ("Qwen/Qwen2.5-7B-Instruct-1M", 7),
        ("mistralai/Mixtral-8x7B-v0.1", 56),
        ("microsoft/phi-4", None),
    ],
)
def test_a_size_is_read_from_a_name_where_the_hub_is_out_of_reach(name, billions):
    assert model_size(name) == (billions and (pytest.approx(billions * 1e9), "its name"))


def test_a_folders_own_files_come_before_its_name(tmp_path):
    (folder := tmp_path / "tuned-7B").mkdir()
    for number in range(2):
        save_file({f"w{number}": np.zeros((3, 5), "float16")}, folder / f"{number}.safetensors")
    assert model_size(str(folder)) == (30, "its files")


# Each model's true number of parameters, and the bytes for each that a checkpoint holds.
@pytest.mark.parametrize(
    ("name", "parameters", "stored"),
    [
        ("tti", 12.19e9, 12),
        ("vagen", 8.29e9, 24),
        ("ragen-2", 3.09e9, 24),
        ("view-distillation", 8.29e9, 13),
    ],
)
def test_the_published_recipes_request_room_for_their_checkpoints(name, parameters, stored):
    library("ray")
    pods = all_templates(name, *BUCKET)
    assert requested(pods["trainer"], "ephemeral-storage") > (2 + 3 * stored) * parameters
    assert requested(pods["trainer"], "memory") > 8 * parameters + 16 * GIB
    assert requested(pods["servers"], "ephemeral-storage") > 6 * parameters


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("cluster.trainer.memory=40Gi", r"trainer.memory: is 40Gi.*at least 52Gi.*7 billion"),
        ("cluster.trainer.disk=100Gi", "trainer.disk: is 100Gi"),
        ("cluster.trainer.gpu_memory=24Gi", "use `lora`, or `fsdp`"),
        ("train.fsdp=false", "gpu_memory: is 80Gi"),
        ("agent.model=lab/large-72B", "more `serve.gpus`"),
    ],
)
def test_plan_and_submit_refuse_what_cannot_fit(change, message):
    for command in ["plan", "--no-trial"], ["submit", "--dry-run", *BUCKET]:
        with pytest.raises(InputError, match=message):
            worldloom(*command, "vagen", "--set", change)


def test_a_larger_model_gets_more_memory_and_a_quantised_one_is_not_refused(tmp_path):
    agent = SERVED | {"model": "lab/large-72B-AWQ"}
    keys = {"agent": agent, "train": {"kind": "huggingface", "gpus": 4, "fsdp": True}}
    pods = all_templates(recipe(tmp_path, **TRAINED | keys))
    assert requested(pods["trainer"], "memory") > 2 * 72e9 > 4 * 26 * GIB


def test_plan_counts_hours_and_warns_of_a_deadline():
    arguments = ["plan", "vagen", "--no-trial"]
    hours = json.loads(worldloom(*arguments, "--json").stdout)["estimates"]["hours"]
    assert hours["gpu"] == pytest.approx(8 * hours["wall"]) and 24 < hours["wall"] < 168
    assert "Warning" not in worldloom(*arguments).stdout
    short = worldloom(*arguments, "--set", "cluster.deadline_hours=24").stdout
    assert "Warning: cluster.deadline_hours is 24" in short


@pytest.mark.slow
def test_the_smoke_test_is_planned_and_accepted(cluster):
    library("ray")
    worldloom("plan", ROOT / "k8s/smoke.yaml", "--no-trial")
    assert accepted_gpus(cluster, ROOT / "k8s/smoke.yaml", *BUCKET) == [1, 1]


def test_patches_reach_every_pod_and_keep_what_they_do_not_name(cluster, tmp_path):
    everywhere = {
        "metadata": {"labels": {"team": "agents"}},
        "spec": {"priorityClassName": "system-node-critical"},
    }
    everywhere["metadata"]["annotations"] = {"karpenter.sh/do-not-disrupt": None}
    rdma = {
        "resources": {"limits": {"rdma/ib": "1"}},
        "env": [{"name": "NCCL_DEBUG", "value": "INFO"}],
    }
    settings = {"patch": everywhere, "trainer": {"patch": {"spec": {"containers": [rdma]}}}}
    settings["servers"] = {"patch": {"spec": {"initContainers": [{"name": "vllm", **rdma}]}}}
    path = recipe(tmp_path, engine="ray", cluster=settings, **TRAINED)
    pods = all_templates(path)
    assert len(pods) == 5 and accepted_gpus(cluster, path) == [2, 1]
    for pod in pods.values():
        assert pod["metadata"]["labels"]["team"] == "agents" and pod["spec"]["priorityClassName"]
        assert "karpenter.sh/do-not-disrupt" not in pod["metadata"]["annotations"]
    [trainer], [weights, vllm] = (
        pods["trainer"]["spec"]["containers"],
        pods["servers"]["spec"]["initContainers"],
    )
    for container in trainer, vllm:
        assert container["resources"]["limits"].keys() >= {"rdma/ib", "nvidia.com/gpu", "memory"}
        assert {"NCCL_DEBUG", "PYTHONUNBUFFERED"} <= {each["name"] for each in container["env"]}
    assert "rdma" not in str(weights) and vllm["securityContext"]["runAsGroup"] == 0
    with pytest.raises(InputError, match="changes the label worldloom/job"):
        dry_run(path, "--set", "cluster.head.patch={metadata: {labels: {worldloom/job: other}}}")
    with pytest.raises(InputError, match="priorityClasName"):
        submit(path, "--set", "cluster.head.patch={spec: {priorityClasName: high}}")


def test_a_sandbox_is_refused_until_its_pods_may_make_user_namespaces(cluster, tmp_path):
    library("mujoco")
    path = recipe(tmp_path, environments={"arm": {"kind": "robot_code"}})
    with pytest.raises(InputError, match=r"environments.arm.*user namespaces"):
        dry_run(path)
    profile = "{seccompProfile: {type: Localhost, localhostProfile: userns.json}}"
    job = submit(path, "--set", f"cluster.head.patch={{spec: {{securityContext: {profile}}}}}")
    context = kubelet.next_pod(cluster, job)["spec"]["securityContext"]  # so it was admitted
    assert context["seccompProfile"]["type"] == "Localhost" and context["runAsNonRoot"]


def test_monitoring_may_reach_the_ports_that_pods_announce(tmp_path):
    [policy] = (each for each in kustomized("base") if each["kind"] == "NetworkPolicy")
    [rule] = (rule for rule in policy["spec"]["ingress"] if "worldloom/monitoring" in str(rule))
    pods = all_templates(recipe(tmp_path, engine="ray", **TRAINED))
    announced = {pod["metadata"]["annotations"].get("prometheus.io/port") for pod in pods.values()}
    assert {str(each["port"]) for each in rule["ports"]} == announced - {None}
    leaves = {
        each["key"]: each["tolerationSeconds"] for each in pods["head"]["spec"]["tolerations"]
    }
    assert leaves["node.kubernetes.io/unreachable"] < 60  # KubeRay gives up after 300


def test_under_a_queue_each_server_is_a_job_of_its_own(cluster, driving):
    name, loaded = driving(settings={"queue": "worldloom"}, agent=SERVED)
    [fleet] = fleets_of(loaded.recipe)
    replicas = launching.PodReplicas(fleet, launching.AuxiliaryJobs(), Log(loaded.recipe.output))
    replicas.start(None)
    replicas.check_health()
    made = cluster.get("jobs", f"--selector=worldloom/beside={name}")["items"]
    assert [job["spec"]["parallelism"] for job in made] == [1, 1]
    hosts = [url.removeprefix("http://").partition(".")[0] for url in replicas.urls]
    assert hosts == [f"{job['metadata']['name']}-0" for job in made]
    replicas.stop()
    assert cluster.get("jobs", f"--selector=worldloom/beside={name}") is None


def test_an_evicted_trainers_log_ends_nothing_and_a_failure_names_its_cause(
    cluster, driving, monkeypatch, capsys
):
    monkeypatch.setattr(f"{train_on_kubernetes.__module__}._FREE_EVICTIONS", 1)
    name, loaded = driving(**TRAINED)
    nothing = dict.fromkeys(("snapshot", "round", "seed", "environments", "agent", "datasets"))
    job = Job(run=loaded.recipe.output, folder="tasks/1", previous=None, **nothing)
    evicted = {"exitCode": 137, "reason": "ContainerStatusUnknown"}, ["DisruptionTarget"]
    pods, low = (
        [],
        {"reason": "Evicted", "message": "The node was low on resource: ephemeral-storage."},
    )
    with kubelet.node(cluster, {}) as place, ThreadPoolExecutor() as pool:
        training = pool.submit(train_on_kubernetes, launching.AuxiliaryJobs(), job, 1)
        for end, conditions in evicted, evicted, ({"exitCode": 137, "reason": "OOMKilled"}, []):
            pods.append(pod := kubelet.next_pod(cluster, f"{name}-train", known=pods))
            place(pod)
            kubelet.report(
                cluster, pod, "Failed", {"terminated": end}, conditions, **low if conditions else {}
            )
        failure = training.exception(120)
    assert type(failure) is WorldloomError and "was OOMKilled" in str(failure)
    assert capsys.readouterr().out.count("low on resource: ephemeral-storage") == 2
