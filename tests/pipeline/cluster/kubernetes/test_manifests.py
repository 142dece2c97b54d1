"""What `submit --dry-run` prints, with no cluster and no bucket."""

import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.pipeline.cluster.kubernetes.recipes import (
    EVERYTHING,
    IMAGE,
    attached,
    documents,
    dry_run,
    recipe,
    templates,
    worldloom,
)
from tests.runs import LAKES, make_run
from worldloom.engines.user_code import importable_files
from worldloom.pipeline.cluster.kubernetes.yaml_text import to_yaml
from worldloom.pipeline.recipe.cluster import SPOT_LABELS, in_bytes
from worldloom.storage.files import Store


@pytest.fixture
def ray_job(tmp_path):
    return dry_run(recipe(tmp_path, engine="ray", cluster=EVERYTHING))[1]


def limits(template):
    return template["spec"]["containers"][0]["resources"]["limits"]


def groups(job):
    return {
        group["groupName"]: group for group in job["spec"]["rayClusterSpec"]["workerGroupSpecs"]
    }


def may_run_on(template, node_labels):
    affinity = template["spec"]["affinity"]["nodeAffinity"]
    required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution")
    rules = required["nodeSelectorTerms"][0]["matchExpressions"] if required else []
    return all(
        (node_labels.get(rule["key"]) in rule["values"]) == (rule["operator"] == "In")
        for rule in rules
    )


def test_a_ray_job_ends_and_takes_its_cluster_down(ray_job):
    spec = ray_job["spec"]
    assert spec["shutdownAfterJobFinishes"] is True
    assert 0 < spec["ttlSecondsAfterFinished"] <= 60
    assert (spec["activeDeadlineSeconds"], spec["backoffLimit"]) == (24 * 3600, 3)


def test_the_head_runs_no_tasks_and_workers_scale_between_their_bounds(ray_job):
    cluster = ray_job["spec"]["rayClusterSpec"]
    assert cluster["headGroupSpec"]["rayStartParams"]["num-cpus"] == "0"
    assert cluster["enableInTreeAutoscaling"] is True
    cpu = groups(ray_job)["cpu"]
    assert (cpu["replicas"], cpu["minReplicas"], cpu["maxReplicas"]) == (1, 1, 64)
    assert cpu["rayStartParams"]["num-cpus"] == limits(cpu["template"])["cpu"] == "4"


def test_only_the_autoscaler_gets_a_token_and_the_submitter_gets_no_secrets(ray_job):
    pods = {role: template["spec"] for role, template in templates(ray_job).items()}
    assert [role for role, pod in pods.items() if pod["automountServiceAccountToken"]] == ["head"]
    assert not {"env", "envFrom"} & set(pods["submitter"]["containers"][0])


@pytest.mark.parametrize(("label", "value"), SPOT_LABELS.items())
def test_only_spot_groups_may_be_on_spot_nodes(ray_job, label, value):
    pods = templates(ray_job)
    assert [role for role, pod in pods.items() if may_run_on(pod, {label: value})] == ["cpu"]
    assert all(may_run_on(pod, {label: "on-demand"}) for pod in pods.values())
    assert {"key": label, "value": value, "operator": "Equal"} in pods["cpu"]["spec"]["tolerations"]


def test_a_gpu_group_has_its_devices_image_and_nodes(ray_job):
    group = groups(ray_job)["gpu"]
    pod = group["template"]["spec"]
    assert limits(group["template"])["nvidia.com/gpu"] == group["rayStartParams"]["num-gpus"] == "1"
    assert pod["containers"][0]["image"] == f"{IMAGE}-gpu"
    assert pod["nodeSelector"] == {"pool": "25921e05", "fast": "true"}
    assert [toleration["key"] for toleration in pod["tolerations"]] == ["team", "nvidia.com/gpu"]


def test_shared_memory_and_memory_grow_with_the_object_store(tmp_path):
    cluster = {"workers": {"big": {"object_store": "10G", "cpus": 1}}}
    group = groups(dry_run(recipe(tmp_path, engine="ray", cluster=cluster))[1])["big"]
    pod = group["template"]["spec"]
    [shared] = [volume["emptyDir"] for volume in pod["volumes"] if "emptyDir" in volume]
    resources = pod["containers"][0]["resources"]
    assert group["rayStartParams"]["object-store-memory"] == str(10**10)
    assert 10**10 < in_bytes(shared["sizeLimit"]) < in_bytes(resources["limits"]["memory"]) - 2**30
    assert resources["requests"] == resources["limits"]


def test_a_queued_job_waits_for_kueue_and_has_a_fixed_size(tmp_path):
    path = recipe(tmp_path, engine="ray", cluster=EVERYTHING | {"queue": "worldloom"})
    printed = worldloom("submit", path, "--dry-run")
    job = documents(printed.stdout)[1]
    assert job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "worldloom"
    assert job["spec"]["suspend"] is True
    assert job["spec"]["rayClusterSpec"]["enableInTreeAutoscaling"] is False
    assert groups(job)["cpu"]["replicas"] == groups(job)["cpu"]["minReplicas"] == 64
    assert "does not autoscale" in printed.stderr


def test_without_groups_the_cluster_is_as_large_as_the_workers_asked_for(tmp_path):
    group = groups(dry_run(recipe(tmp_path), "--engine", "ray", "--workers", 6)[1])["cpu"]
    assert group["maxReplicas"] * int(group["rayStartParams"]["num-cpus"]) == 6


@pytest.mark.parametrize("engine", ["local", "beam"])
def test_other_engines_get_one_pod_with_a_worker_for_each_of_its_cpus(tmp_path, engine):
    files, job = dry_run(recipe(tmp_path, engine=engine, cluster={"head": {"cpus": 16}}))
    assert job["kind"] == "Job"
    assert limits(templates(job)["driver"])["cpu"] == "16"
    assert attached(files)["engine"] == {"kind": engine, "workers": 16}


def test_the_driver_of_a_remote_runner_stays_small(tmp_path):
    engine = {"kind": "beam", "runner": "DataflowRunner", "workers": 500}
    job = dry_run(recipe(tmp_path, engine=engine))[1]
    assert limits(templates(job)["driver"])["cpu"] == "2"


def test_a_bundled_recipe_is_attached_with_the_options_applied():
    options = ["--output", "s3://lab/x", "--workers", 3, "--set", "curriculum.rounds=5"]
    tree = attached(dry_run("frozenlake", "--set", f"cluster.image={IMAGE}", *options)[0])
    assert tree["output"] == "s3://lab/x"
    assert (tree["engine"]["workers"], tree["curriculum"]["rounds"]) == (3, 5)


def test_a_dry_run_asks_nothing_of_the_buckets(tmp_path, monkeypatch):
    ask = Store._ask

    def only_local(store, *arguments):
        assert "://" not in store.url
        return ask(store, *arguments)

    monkeypatch.setattr(Store, "_ask", only_local)
    monkeypatch.setattr("worldloom.storage.s3.client", None)
    scans = {"scans": {"kind": "views", "scenes": {"path": "s3://lab/scans/*"}}}
    files, _ = dry_run(recipe(tmp_path, environments=scans, **{"from": "s3://lab/earlier"}))
    assert attached(files)["from"] == ["s3://lab/earlier"]


@pytest.mark.parametrize("name", ["Rooms (v2)", "7", "部屋", "a-" * 60])
def test_any_run_name_gives_a_name_that_kuberay_accepts(tmp_path, name):
    given = dry_run(recipe(tmp_path, name))[1]["metadata"]["name"]
    other = dry_run(recipe(tmp_path, name), "--output", "s3://lab/other")[1]["metadata"]["name"]
    assert re.fullmatch(r"[a-z][a-z0-9-]{0,45}[a-z0-9]", given)
    assert other != given


def test_the_cluster_section_may_change_in_a_finished_run(tmp_path):
    keys = {"environments": {"lakes": LAKES}, "curriculum": {"episodes": 4}}
    first = make_run(tmp_path, **keys).status()
    assert make_run(tmp_path, cluster=EVERYTHING, **keys).status()["digest"] == first["digest"]


@pytest.mark.parametrize("text", ["25921e05", "on", "No", "y", "010", "1:30", "2026-01-01", "~"])
def test_text_that_some_parser_reads_as_a_value_is_quoted(text):
    assert to_yaml({"id": text}) == f'id: "{text}"\n'


@given(st.text(st.sampled_from("ab #:-\"'\\\n\r\t\x85é")))
def test_any_text_is_read_back_by_parsers_of_both_yaml_versions(text):
    for tree in ({"file": text}, {"file": f"x{text}x\n"}):
        assert yaml.safe_load(to_yaml(tree)) == documents(to_yaml(tree))[0] == tree


@pytest.mark.parametrize(("name", "padding"), [("far_lakes", 0), ("huge_lakes", 2**20)])
def test_a_plug_in_elsewhere_on_the_path_is_attached_if_it_fits(
    tmp_path, monkeypatch, name, padding
):
    package = tmp_path / "elsewhere" / name
    package.mkdir(parents=True)
    source = "from worldloom.generators.frozenlake.generator import FrozenLake as Lakes\n"
    (package / "__init__.py").write_text(source)
    (package / "prompt.txt").write_text("#" * padding)
    monkeypatch.syspath_prepend(package.parent)
    path = recipe(tmp_path, environments={"lakes": LAKES | {"kind": f"{name}:Lakes"}})
    printed = worldloom("submit", path, "--dry-run")
    pod = templates(documents(printed.stdout)[1])["driver"]["spec"]
    on_pods = {item["path"] for item in pod["volumes"][0]["configMap"]["items"]} - {"recipe.yaml"}
    on_ray = {file for file in importable_files() if file.startswith(name)}
    assert on_ray == {f"{name}/__init__.py", f"{name}/prompt.txt"}
    assert on_pods == (set() if padding else on_ray)
    assert (f"{package} is too large to attach" in printed.stderr) == bool(padding)
