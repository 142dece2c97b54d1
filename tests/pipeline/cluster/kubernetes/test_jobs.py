"""`submit` and `jobs` against a real API server, Job controller and garbage collector."""

import json

import pytest

from tests.pipeline.cluster.kubernetes import kubelet
from tests.pipeline.cluster.kubernetes.control_plane import NAMESPACE, ControlPlane, eventually
from tests.pipeline.cluster.kubernetes.recipes import (
    EVERYTHING,
    dry_run,
    listed,
    recipe,
    submit,
    templates,
    worldloom,
)
from worldloom.core.errors import InputError, WorldloomError
from worldloom.pipeline.cluster.kubernetes import jobs
from worldloom.pipeline.cluster.kubernetes.api import Namespace

COMPLETE = {"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"}


def reaches(name, state):
    return eventually(lambda: (job := listed()[name])["state"] == state and job)


def is_gone(cluster, kind, name):
    return eventually(lambda: cluster.get(f"{kind}/{name}", f"configmap/{name}") is None)


def as_pod(role, template):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": role}, "spec": template["spec"]}


@pytest.mark.parametrize("queue", [None, "worldloom"])
@pytest.mark.parametrize("engine", ["ray", "local"])
def test_what_is_printed_is_what_is_stored_and_its_pods_are_admitted(
    cluster, tmp_path, engine, queue
):
    path = recipe(tmp_path, engine=engine, cluster=EVERYTHING | {"queue": queue})
    files, job = dry_run(path)
    name = submit(path)
    stored = cluster.get(job["kind"], name)
    assert cluster.get("configmap", name)["data"] == files["data"]
    assert listed()[name]["state"] == ("queued" if queue else "starting")
    assert templates(stored).keys() == templates(job).keys()
    pods = [as_pod(role, template) for role, template in templates(stored).items()]
    if engine == "ray":
        assert templates(stored) == templates(job)
        ray_cluster = stored["spec"]["rayClusterSpec"]
        if options := ray_cluster.get("autoscalerOptions"):
            sidecar = {"name": "autoscaler", "image": "x"}
            sidecar["securityContext"] = options["securityContext"]
            pods[0]["spec"]["containers"].append(sidecar)
        child = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": {"name": name}}
        pods.append(child | {"spec": ray_cluster})
    cluster.apply(*pods, options=["--dry-run=server"])


def test_the_namespace_would_refuse_a_pod_that_may_run_as_root(cluster, tmp_path):
    pod = as_pod("root", templates(dry_run(recipe(tmp_path))[1])["driver"])
    del pod["spec"]["securityContext"]["runAsNonRoot"]
    with pytest.raises(AssertionError, match='violates PodSecurity "restricted'):
        cluster.apply(pod, options=["--dry-run=server"])


def test_a_finished_job_deletes_itself_and_its_files(cluster, tmp_path):
    name = submit(recipe(tmp_path, cluster={"keep_hours": 1 / 3600}))
    kubelet.end(cluster, kubelet.next_pod(cluster, name), 0)
    assert is_gone(cluster, "job", name)


def test_an_eviction_spends_no_retry_and_bad_input_ends_the_job(cluster, tmp_path):
    name = submit(recipe(tmp_path, cluster={"retries": 1}))
    evicted = kubelet.next_pod(cluster, name)
    kubelet.end(cluster, evicted, 130, conditions=["DisruptionTarget"])
    second = kubelet.next_pod(cluster, name, known=[evicted])
    assert listed()[name]["failures"] == 0
    kubelet.end(cluster, second, 2)
    job = reaches(name, "failed")
    assert "exit code 2" in job["reason"]
    assert job["failures"] == 1


def test_a_job_is_ended_at_its_deadline(cluster, tmp_path):
    name = submit(recipe(tmp_path, cluster={"deadline_hours": 1 / 3600}))
    assert "raise cluster.deadline_hours" in reaches(name, "failed")["reason"]
    assert f"{name}: Job was active longer" in worldloom("jobs").stdout


@pytest.mark.parametrize(("engine", "kind"), [("ray", "rayjob"), ("local", "job")])
def test_cancelling_deletes_the_job_and_its_files(cluster, tmp_path, engine, kind):
    name = submit(recipe(tmp_path, engine=engine))
    assert name in worldloom("jobs").stdout
    worldloom("jobs", "--namespace", NAMESPACE, "cancel", name)
    assert is_gone(cluster, kind, name)


def test_a_second_submission_waits_for_the_first_to_finish_and_then_replaces_it(cluster, tmp_path):
    path = recipe(tmp_path, engine="ray")
    name = submit(path)
    with pytest.raises(InputError, match=f"already writes this run.*jobs cancel {name}"):
        submit(path)
    cluster.set_status("rayjob", name, **COMPLETE)
    assert submit(path, "--engine", "local", "--set", "seed=41") == name
    assert listed()[name]["kind"] == "Job"
    assert "seed: 41" in cluster.get("configmap", name)["data"]["recipe.yaml"]


def test_a_job_whose_files_cannot_be_created_is_taken_back(cluster, tmp_path):
    path = recipe(tmp_path, engine="ray")
    name = dry_run(path)[1]["metadata"]["name"]
    cluster.kubectl("create", "configmap", name, "--from-literal=owner=someone else")
    with pytest.raises(InputError, match="already exists"):
        submit(path)
    eventually(lambda: name not in listed())
    assert cluster.get("configmap", name)["data"] == {"owner": "someone else"}


def test_a_ray_job_is_listed_once_with_the_state_that_kuberay_reports(cluster, tmp_path):
    path = recipe(tmp_path, engine="ray")
    name = submit(path)
    submitter = dry_run(path, "--engine", "local")[1]
    submitter["metadata"]["ownerReferences"] = cluster.get("configmap", name)["metadata"][
        "ownerReferences"
    ]
    cluster.create(submitter)
    for status, state in [
        ({"jobDeploymentStatus": "Initializing"}, "starting"),
        ({"jobDeploymentStatus": "Running", "jobStatus": "RUNNING"}, "running"),
        ({"jobDeploymentStatus": "Retrying", "jobStatus": "FAILED"}, "retrying"),
        ({"jobDeploymentStatus": "Complete", "jobStatus": "STOPPED"}, "failed"),
        (COMPLETE, "succeeded"),
    ]:
        cluster.set_status("rayjob", name, **status)
        matching = [
            job for job in json.loads(worldloom("jobs", "--json").stdout) if job["name"] == name
        ]
        assert [(job["kind"], job["state"]) for job in matching] == [("RayJob", state)]


def test_following_shows_obstacles_and_each_pods_lines_once(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "_POLL_SECONDS", 0.1)
    name, logs = submit(recipe(tmp_path)), {}
    lines = jobs.follow(Namespace(NAMESPACE), name)

    def next_line():
        return next(line for line in lines if not line.startswith(f"Job {name}"))

    with kubelet.node(cluster, logs) as place:
        place(first := kubelet.next_pod(cluster, name))
        missing = {"reason": "CreateContainerConfigError", "message": 'secret "s3" not found'}
        kubelet.report(cluster, first, "Pending", {"waiting": missing})
        assert next_line().endswith('is waiting: secret "s3" not found')

        logs[first["metadata"]["name"]] = log = ["generate: 10/10"]
        kubelet.report(cluster, first, "Running", {"running": {}}, conditions=["Ready"])
        assert next_line() == "generate: 10/10"
        reaches(name, "running")
        log.append("error: the store is full")
        kubelet.end(cluster, first, 1)
        assert next_line() == "error: the store is full"

        place(second := kubelet.next_pod(cluster, name, known=[first]))
        logs[second["metadata"]["name"]] = ["resumed"]
        kubelet.end(cluster, second, 0)
        assert next_line() == "resumed"
        assert list(lines)[-1] == f"Job {name}: succeeded"
        shown = worldloom("jobs", "follow", name).stdout.splitlines()
    assert shown == [*log, "resumed", f"Job {name}: succeeded"]


def test_following_fails_when_the_job_does_or_is_cancelled(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "_POLL_SECONDS", 0.1)
    path = recipe(tmp_path, engine="ray")
    name = submit(path)
    cluster.set_status("rayjob", name, jobDeploymentStatus="Failed", message="the head is gone")
    with pytest.raises(WorldloomError, match=f"job {name} failed: the head is gone"):
        worldloom("jobs", "follow", name)
    lines = jobs.follow(Namespace(NAMESPACE), submit(path))
    assert next(lines) == f"Job {name}: starting"
    jobs.cancel(Namespace(NAMESPACE), name)
    with pytest.raises(WorldloomError, match="was cancelled"):
        list(lines)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"service_account": "nobody"}, "has no ServiceAccount 'nobody'; apply k8s/base"),
        ({"volumes": {"/data": {"claim": "lost"}}}, "has no PersistentVolumeClaim 'lost'"),
        ({"namespace": "default"}, "forbidden.*k8s/base/access.yaml"),
        ({"head": {"node_selector": {"a b": "c"}}}, "is invalid.*nodeSelector"),
    ],
)
def test_what_the_cluster_lacks_or_refuses_is_said(cluster, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        submit(recipe(tmp_path, cluster=settings))


def test_a_wrong_name_login_context_or_server_is_said(cluster, tmp_path, monkeypatch):
    name = submit(recipe(tmp_path, "a-job-with-a-long-name", engine="ray"))
    with pytest.raises(InputError, match=f"did you mean '{name}'"):
        worldloom("jobs", "cancel", name[:-1])
    with pytest.raises(InputError, match=r"cannot read a cluster.*elsewhere"):
        worldloom("jobs", "--context", "elsewhere")
    for config, error, message in [
        (cluster.kubeconfig("stranger"), InputError, "forbidden"),
        (cluster.kubeconfig("expired"), InputError, "log in to the cluster again"),
        (stopped_server(cluster, tmp_path), WorldloomError, "Connection refused"),
    ]:
        monkeypatch.setenv("KUBECONFIG", config)
        with pytest.raises(error, match=message):
            worldloom("jobs")


def stopped_server(cluster, folder):
    (folder / "certs").symlink_to(cluster.folder / "certs")
    return ControlPlane(folder).kubeconfig("member")
