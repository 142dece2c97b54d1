"""Jobs that could not work, or would show a secret, are refused before anything is created."""

import pytest

from tests.pipeline.cluster.kubernetes.recipes import (
    attached,
    dry_run,
    recipe,
    templates,
    worldloom,
)
from tests.runs import LAKES, cli
from worldloom.core.errors import InputError

SECRET = "hunter2"
DATA = {"volumes": {"/data": {"claim": "data"}}}


def scans(path):
    return {"environments": {"scans": {"kind": "views", "scenes": {"path": path}}}}


def refusal(path, *options):
    with pytest.raises(InputError) as caught:
        dry_run(path, *options)
    return str(caught.value)


@pytest.mark.parametrize(
    ("cluster", "message"),
    [
        ({"image": None}, "cluster.image: is required to submit"),
        ({"namespace": "My Lab"}, "cluster.namespace: should be up to 63 small letters"),
        ({"user": 0}, "cluster.user: should be greater than or equal to 1"),
        ({"head": {"spot": True}}, "cluster.head.spot: only workers may be on spot nodes"),
        ({"head": {"node_selector": {"cloud.google.com/gke-spot": True}}}, "selects spot nodes"),
        ({"head": {"memory": 8}}, "cluster.head.memory: should be a size such as"),
        ({"head": {"object_store": "10G", "shared_memory": "8G"}}, "cannot hold the object store"),
        ({"head": {"object_store": "10G", "memory": "8G"}}, "memory: must hold shared memory"),
        ({"head": {"object_store": "1Mi"}}, "object_store: must be at least 80Mi"),
        ({"workers": {"cpu": {"min": 9, "max": 2}}}, "workers.cpu.min: is above max (2)"),
        ({"workers": {"cpu": {"gpu": 1}}}, "did you mean 'gpus'?"),
        ({"workers": {"head": {}}}, "that name is the head's"),
        (
            {"workers": {"a": {"node_selector": {"karpenter.sh/capacity-type": "spot"}}}},
            "add `spot",
        ),
        (
            {"queue": "q", "workers": {name: {} for name in "abcdefghijklmnopq"}},
            "16 groups at most",
        ),
        ({"workers": {"submitter": {}}}, "the submitter's"),
        ({"env": {"AWS_SECRET_ACCESS_KEY": "x"}}, "put it in a Kubernetes Secret"),
        ({"env": {"A": {"secrets": "x"}}}, "cluster.env.A.secrets: unknown key"),
        ({"volumes": {"data": {"claim": "x"}}}, "should be an absolute path"),
        ({"volumes": {"/etc/worldloom": {"claim": "x"}}}, "mounts its own files there"),
    ],
)
def test_a_bad_cluster_section_is_named_with_its_line(tmp_path, cluster, message):
    said = refusal(recipe(tmp_path, cluster=cluster))
    assert message in said
    assert "recipe.yaml:" in said


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"output": "runs/here"}, "output: no pod can reach"),
        ({"output": "file:///database/run"}, "output: no pod can reach /database/run"),
        ({"output": "/data/../run"}, "output: no pod can reach /run"),
        ({"output": "memory://run"}, "output: no pod can reach"),
        ({"from": ["s3://lab/a", "earlier"]}, "from.1: no pod can reach"),
        (scans("scans/*.ply"), "environments.scans.scenes.path: no pod can reach"),
        (scans("http://localhost:8000/a.ply"), "in a pod, a loopback address is"),
        ({"engine": {"kind": "ray", "address": "auto"}}, "a Ray cluster of its own"),
        ({"engine": {"kind": "ray", "resources": {"explore": {"gpus": 1}}}}, "no worker pod has"),
    ],
)
def test_what_a_pod_cannot_reach_is_refused(tmp_path, keys, message):
    assert message in refusal(recipe(tmp_path, cluster=DATA, **keys))


def test_paths_on_a_declared_volume_are_reachable(tmp_path):
    keys = {"output": "/data/run", "from": "/data/earlier", **scans("/data/scans/*")}
    pod = templates(dry_run(recipe(tmp_path, cluster=DATA, **keys))[1])["driver"]["spec"]
    assert pod["containers"][0]["volumeMounts"][-1]["mountPath"] == "/data"
    assert pod["volumes"][-1]["persistentVolumeClaim"]["claimName"] == "data"
    read_only = ["--set", "cluster.volumes./data.read_only=true"]
    assert "mounted read-only" in refusal(tmp_path / "recipe.yaml", *read_only)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::1]", "0.0.0.0", "me:pw@localhost"])
def test_a_loopback_endpoint_is_refused(tmp_path, host):
    path = recipe(tmp_path, cluster={"env": {"AWS_ENDPOINT_URL": f"http://{host}:9000"}})
    assert "cluster.env.AWS_ENDPOINT_URL: in a pod, a loopback address is" in refusal(path)


@pytest.mark.parametrize(
    ("host", "fault"), [("127.0.0.1", "cannot reach"), ("s3.test", "not know")]
)
def test_pods_must_be_given_an_endpoint_if_the_shell_has_one(tmp_path, monkeypatch, host, fault):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{host}:9000")
    assert f"{fault} the S3 endpoint in this shell's AWS_ENDPOINT_URL" in refusal(recipe(tmp_path))
    assert dry_run(recipe(tmp_path, cluster={"env": {"AWS_ENDPOINT_URL": "http://minio:9000"}}))


def with_variable(folder, **keys):
    engine = {"kind": "beam", "options": {"password": "${env:WORD}"}}
    return recipe(folder, **{"engine": engine} | keys)


@pytest.mark.parametrize("value", [SECRET, "314159"])
def test_free_text_from_a_variable_is_never_copied(tmp_path, monkeypatch, value):
    monkeypatch.setenv("WORD", value)
    said = refusal(with_variable(tmp_path))
    assert "engine.options.password: reads WORD" in said
    assert "add `WORD: {secret: NAME, key: KEY}`" in said
    assert value not in said


@pytest.mark.parametrize("is_set_here", [True, False])
def test_a_declared_secret_stays_a_reference_everywhere(tmp_path, monkeypatch, is_set_here):
    if is_set_here:
        monkeypatch.setenv("WORD", SECRET)
    keys = {"name": "${env:WORD}", "output": "s3://lab/${env:WORD}", "from": "s3://${env:WORD}/a"}
    path = with_variable(tmp_path, cluster={"env": {"WORD": {"secret": "words"}}}, **keys)
    assert SECRET not in worldloom("submit", path, "--dry-run").output
    files, job = dry_run(path)
    assert {key: attached(files)[key] for key in keys} == keys
    assert attached(files)["engine"]["options"] == {"password": "${env:WORD}"}
    reference = {"secretKeyRef": {"name": "words", "key": "WORD"}}
    variables = templates(job)["driver"]["spec"]["containers"][0]["env"]
    assert {"name": "WORD", "valueFrom": reference} in variables


@pytest.mark.parametrize("value", [SECRET, "314159"])
def test_a_variable_is_not_copied_through_the_cluster_section(tmp_path, monkeypatch, value):
    monkeypatch.setenv("WORD", value)
    path = recipe(tmp_path, cluster={"env": {"OTHER": "${env:WORD}"}})
    assert "cluster.env.OTHER: would copy WORD into the job's manifest" in refusal(path)


def test_numbers_choices_and_the_names_of_cluster_objects_are_filled_in(tmp_path, monkeypatch):
    for name, value in {"SEED": "5", "AGENT": "random", "TAG": "v2"}.items():
        monkeypatch.setenv(name, value)
    keys = {"seed": "${env:SEED}", "agent": "${env:AGENT}"}
    files, job = dry_run(recipe(tmp_path, cluster={"image": "lab/loom:${env:TAG}"}, **keys))
    assert (attached(files)["seed"], attached(files)["agent"]) == (5, "random")
    assert templates(job)["driver"]["spec"]["containers"][0]["image"] == "lab/loom:v2"


def test_a_location_is_judged_by_the_value_that_pods_will_have(tmp_path, monkeypatch):
    monkeypatch.setenv("OUT", "s3://lab/fine")
    path = recipe(tmp_path, output="${env:OUT}", cluster={"env": {"OUT": "/nowhere"}})
    assert "no pod can reach /nowhere" in refusal(path)


def test_plug_ins_too_large_for_a_config_map_are_refused(tmp_path):
    source = "from worldloom.generators.frozenlake.generator import FrozenLake as Lakes\n"
    (tmp_path / "bulky_lakes.py").write_text(source + "#" * 2**20)
    path = recipe(tmp_path, environments={"lakes": LAKES | {"kind": "bulky_lakes:Lakes"}})
    assert "put them in the image" in refusal(path)


def test_with_no_cluster_the_command_says_so_in_one_line(tmp_path):
    done = cli("submit", recipe(tmp_path))
    assert done.returncode == 2
    [line] = done.stderr.splitlines()
    assert "cannot read a cluster" in line
    assert "--dry-run" in line


@pytest.mark.parametrize("engine", ["local", "ray"])
def test_a_job_accepts_changes_only_when_asked(tmp_path, engine):
    path = recipe(tmp_path, engine=engine)
    assert "--accept-changes" not in str(dry_run(path)[1])
    assert "--accept-changes" in str(dry_run(path, "--accept-changes")[1])
