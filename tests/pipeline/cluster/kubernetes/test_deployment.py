"""The files in k8s/ against a real API server, and the Dockerfile's text."""

import re
import subprocess
import tomllib
from pathlib import Path

import pytest

from tests.install.constraints import installed
from tests.needs import ROOT, program
from tests.pipeline.cluster.kubernetes.control_plane import eventually
from tests.pipeline.cluster.kubernetes.kubelet import Container
from tests.pipeline.cluster.kubernetes.recipes import (
    EVERYTHING,
    attached,
    documents,
    dry_run,
    kustomized,
    listed,
    recipe,
    submit,
    templates,
)
from tests.runs import LAKES, make_run
from tests.servers import Minio
from worldloom.pipeline.recipe.cluster import Cluster, in_bytes

FOLDERS = [str(path.parent.relative_to(ROOT / "k8s")) for path in ROOT.glob("k8s/**/kustom*.yaml")]
TRIAL = ROOT / "k8s/overlays/trial/recipe.yaml"
DOCKERFILE = (ROOT / "Dockerfile").read_text()


def of_kind(manifests, kind):
    return {item["metadata"]["name"]: item for item in manifests if item["kind"] == kind}


def permissions(cluster, *identity):
    """What the server lets an identity do, beyond what it lets everyone."""
    rows = cluster.kubectl("auth", "can-i", "--list", "--no-headers", *identity).splitlines()
    named = [re.fullmatch(r"(\S+) .*\[(.*)\]", row.rstrip()) for row in rows]
    return {
        (entry[1], verb)
        for entry in named
        if entry and not entry[1].startswith("selfsubject")
        for verb in entry[2].split()
    }


@pytest.mark.parametrize("folder", sorted(FOLDERS))
def test_every_kustomization_is_accepted(cluster, folder):
    cluster.apply(*kustomized(folder), options=["--dry-run=server"])


def test_drivers_may_only_start_jobs_and_users_have_no_rights_on_secrets_or_running_pods(cluster):
    account = "--as=system:serviceaccount:worldloom:worldloom"
    starting = {(k, v) for k in ("jobs.batch", "services") for v in ("create", "get", "delete")}
    reading = {("pods", "list"), ("pods/log", "get"), ("configmaps", "get")}
    assert permissions(cluster, account) == starting | reading
    pruning = {("rayjobs.ray.io", "list"), ("rayjobs.ray.io", "delete")}
    assert permissions(cluster, f"{account}-prune") == pruning
    users = permissions(cluster, "--as=member", "--as-group=worldloom-users")
    assert {verb for _, verb in users} == {"create", "get", "list", "delete"}
    assert {entry for entry in users if re.match("secrets|pods", entry[0])} == {
        ("pods", "list"),
        ("pods/log", "get"),
    }


def test_the_queue_refers_to_what_exists_and_has_room_for_a_large_job(tmp_path):
    manifests = kustomized("overlays/gpu")
    local = of_kind(manifests, "LocalQueue")["worldloom"]
    queue = of_kind(manifests, "ClusterQueue")[local["spec"]["clusterQueue"]]
    quota = {}
    for group in queue["spec"]["resourceGroups"]:
        for flavor in group["flavors"]:
            assert flavor["name"] in of_kind(manifests, "ResourceFlavor")
            assert [entry["name"] for entry in flavor["resources"]] == group["coveredResources"]
            quota |= {entry["name"]: entry["nominalQuota"] for entry in flavor["resources"]}
    job = dry_run(recipe(tmp_path, engine="ray", cluster=EVERYTHING | {"queue": "worldloom"}))[1]
    replicas = {role: group["max"] for role, group in EVERYTHING["workers"].items()}
    assert in_bytes(quota.pop("ephemeral-storage")) > 1e12  # or Kueue would admit no trainer
    for resource, limit in quota.items():
        asked = sum(
            replicas.get(role, 1) * amount(pod["spec"]["containers"][0], resource)
            for role, pod in templates(job).items()
        )
        assert 0 < asked <= (in_bytes(limit) if resource == "memory" else limit)
    assert quota.keys() == {"cpu", "memory", "nvidia.com/gpu"}


def amount(container, resource):
    text = container["resources"]["requests"].get(resource, "0")
    return in_bytes(text) if resource == "memory" else float(text.replace("m", "e-3"))


def test_the_network_policy_covers_every_pod_of_a_job(tmp_path):
    [policy] = of_kind(kustomized("base"), "NetworkPolicy").values()
    wanted = policy["spec"]["podSelector"]["matchLabels"].items()
    pods = templates(dry_run(recipe(tmp_path, engine="ray"))[1]).values()
    assert all(wanted <= pod["metadata"]["labels"].items() for pod in pods)


def test_the_cron_jobs_own_command_prunes_only_expired_ray_jobs(cluster, tmp_path):
    path = recipe(tmp_path, engine="ray")
    expired, kept, running = (submit(path, "--output", f"s3://lab/prune-{n}") for n in range(3))
    for name, state, year in [
        (expired, "Failed", 2020),
        (kept, "Failed", 2999),
        (running, "", 2020),
    ]:
        end = f"{year}-01-01T00:00:00Z"
        cluster.set_status("rayjob", name, jobDeploymentStatus=state or "Running", endTime=end)
    pod = cluster.get("cronjob", "worldloom-prune")["spec"]["jobTemplate"]["spec"]["template"]
    token = cluster.kubectl("create", "token", pod["spec"]["serviceAccountName"]).strip()
    container = Container(cluster, pod["spec"], tmp_path / "pod")
    environment = container.environment | {"KUBECONFIG": cluster.kubeconfig("prune", token)}
    subprocess.run(container.command(), env=environment, check=True)
    eventually(lambda: cluster.get(f"rayjob/{expired}", f"configmap/{expired}") is None)
    assert {listed()[name]["state"] for name in (kept, running)} == {"failed", "running"}


def test_the_trials_minio_serves_the_bucket_that_its_recipe_names(cluster, tmp_path, monkeypatch):
    submit(TRIAL)
    tree, service = attached(dry_run(TRIAL)[0]), cluster.get("service", "minio")["spec"]
    pod = cluster.get("deployment", "minio")["spec"]["template"]
    assert service["selector"].items() <= pod["metadata"]["labels"].items()
    endpoint = tree["cluster"]["env"]["AWS_ENDPOINT_URL"]
    assert endpoint == f"http://minio:{service['ports'][0]['port']}"

    server = Minio(tmp_path)
    cluster.put_secret(*tree["cluster"]["secrets"], server.environment)
    container = Container(cluster, pod["spec"], tmp_path / "pod")
    environment = container.environment | {"MINIO_ADDRESS": f"127.0.0.1:{server.port}"}
    environment["PATH"] += f":{Path(program('minio')).parent}"
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    server.process = subprocess.Popen(container.command(), env=environment)
    with server:
        eventually(server._ready)
        keys = {"environments": {"lakes": LAKES}, "curriculum": {"episodes": 4}}
        assert make_run(tmp_path, output=tree["output"], **keys).status()["complete"]


def test_the_recipes_in_the_manual_are_accepted(cluster, tmp_path):
    examples = re.findall(
        r"```yaml\n(.*?)```", (ROOT / "docs/guides/kubernetes.md").read_text(), re.DOTALL
    )
    assert examples
    for example in examples:
        cluster.apply(
            *dry_run(recipe(tmp_path, **documents(example)[0])), options=["--dry-run=server"]
        )


def test_the_images_pin_what_the_tests_run_with():
    pins = (ROOT / "constraints.txt").read_text().splitlines()[1:]
    own = {f"{name}=={pinned}" for name, pinned in installed() if name not in ("open3d", "vllm")}
    assert own <= set(pins), "run `make constraints`"
    assert f"_sdk:{dict(pin.split('==') for pin in pins)['apache-beam']}\n" in DOCKERFILE


def test_all_images_run_as_the_user_that_pods_do():
    stages = dict(re.findall(r"^FROM \S+ AS (\w+)\n(.*?)(?=^FROM|\Z)", DOCKERFILE, re.M | re.S))
    user = Cluster().user
    assert f"useradd --uid {user} " in stages["base"]
    for target in ("cpu", "gpu", "web"):
        assert stages[target].strip().endswith(f"USER {user}:{user}")


def test_the_image_copies_all_that_the_package_needs_and_names_real_extras():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = {"pyproject.toml", "constraints.txt", project["project"]["readme"], *packages}
    needed |= set(project["project"]["license-files"])
    copied = " ".join(re.findall(r"^COPY (?!--from)(.*) \S+$", DOCKERFILE, re.M)).split()
    let_in = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M)
    assert set(copied) == set(let_in) == needed
    extras = ",".join(re.findall(r"^ARG \w*EXTRAS=(.*)", DOCKERFILE, re.M)).split(",")
    assert {"k8s", "ray"} <= set(extras) <= set(project["project"]["optional-dependencies"])
