"""A submitted job's own command, with the files and variables that the API server holds for it."""

import json
import shlex
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

import worldloom
from tests.needs import library
from tests.pipeline.cluster.kubernetes.kubelet import Container, next_pod
from tests.pipeline.cluster.kubernetes.recipes import recipe, submit, templates
from tests.runs import LAKES, make_run
from worldloom.storage.files import Store

PLUG_IN = {
    "pod_lakes/__init__.py": """
from pathlib import Path
from worldloom.generators.frozenlake.generator import FrozenLake

class Lakes(FrozenLake):
    def draw_scene(self, rng):
        from pod_lake_salt import salted  # found only by reading the source
        return super().draw_scene(salted(rng, Path(__file__).with_name("salt.bin").read_bytes()))
""",
    "pod_lakes/salt.bin": "\xff\x00",
    "pod_lakes/.env": "TOKEN=hunter2",
    "pod_lake_salt.py": """
def salted(rng, salt):
    rng.seed(rng.random() + sum(salt))
    return rng
""",
    "unrelated.py": "TOKEN = 'hunter2'",
}
WORK = {
    "environments": {"lakes": LAKES | {"kind": "pod_lakes:Lakes"}},
    "curriculum": {"rounds": 2, "episodes": 8},
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A user's folder with a plug-in."""
    folder = tmp_path_factory.mktemp("project")
    for name, text in PLUG_IN.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, encoding="latin-1")
    return folder


@pytest.fixture
def digest(project):
    """That of the same work on the user's own machine."""
    return make_run(project, "here", **WORK).status()["digest"]


@pytest.fixture
def submitted(cluster, project, minio, bucket):
    """Submits the work. The bucket's name, address and keys reach pods only through a Secret."""

    def submit_on(engine):
        cluster.put_secret("s3", minio.environment | {"bucket": bucket})
        env = {"AWS_ENDPOINT_URL": {"secret": "s3"}, "BUCKET": {"secret": "s3", "key": "bucket"}}
        settings = {"secrets": ["s3"], "env": env, "workers": {"cpu": {"cpus": 1, "max": 1}}}
        keys = {"output": "${env:BUCKET}/run", "engine": {"kind": engine, "workers": 1}}
        with pytest.MonkeyPatch.context() as shell:
            shell.setenv("BUCKET", bucket)
            name = submit(recipe(project, cluster=settings, **keys, **WORK))
        stored = cluster.kubectl("get", "jobs,rayjobs,configmaps", "--output=yaml")
        assert not [secret for secret in (bucket, minio.SECRET, "hunter2") if secret in stored]
        return name

    return submit_on


def finish(container, words=None):
    done = subprocess.run(
        container.command(words),
        env=container.environment,
        cwd=container.environment["HOME"],
        capture_output=True,
        text=True,
        timeout=600,
    )
    return done.stdout + done.stderr, done.returncode


@contextmanager
def ray_cluster(spec, head, worker):
    """The address of a head and a worker, each with its pod's variables and those of KubeRay."""
    with tempfile.TemporaryDirectory() as short_path:  # for Ray's sockets
        added = {"RAY_AUTH_MODE": spec["authOptions"]["mode"], "RAY_AUTH_TOKEN": "from-kuberay"}
        nodes = []
        for container, group in (head, spec["headGroupSpec"]), (worker, *spec["workerGroupSpecs"]):
            container.environment |= added | {"RAY_TMPDIR": short_path}
            nodes.append([group["rayStartParams"], container.environment])
        command = [sys.executable, "-P", Path(__file__).with_name("ray_nodes.py")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=head.environment, **pipes) as process:
            print(json.dumps(nodes), file=process.stdin, flush=True)
            yield next(line.strip() for line in process.stdout if line.startswith("127.0.0.1:"))


def transcripts(bucket):
    store = Store(f"{bucket}/run")
    return [store.read(name).decode() for name in store.names("logs")]


def test_a_plain_job_resumes_in_a_new_pod_and_completes(
    cluster, submitted, bucket, digest, tmp_path
):
    pod = next_pod(cluster, submitted("local"))["spec"]
    first, second = (Container(cluster, pod, tmp_path / name) for name in ("first", "second"))
    assert finish(first, [*first.spec["command"], "--until", "explore"])[1] == 0
    assert not worldloom.open(f"{bucket}/run").status()["complete"]
    output, status = finish(second)
    assert status == 0, output
    assert "round 2 explore" in output
    assert "round 1 explore" not in output
    run_status = worldloom.open(f"{bucket}/run").status()
    assert (run_status["complete"], run_status["digest"]) == (True, digest)

    output, status = finish(second, [*second.spec["command"], "--set", "seed=9"])
    assert status == 2, output
    kept = transcripts(bucket)
    assert len(kept) == 3
    assert "round 2 explore" in "".join(kept)
    assert "error: the recipe would change work" in "".join(kept)


@pytest.mark.slow
def test_a_ray_jobs_entrypoint_completes_on_its_head_and_worker(
    cluster, submitted, bucket, digest, tmp_path
):
    library("ray")
    job = cluster.get("rayjob", submitted("ray"))
    pods, spec = templates(job), job["spec"]["rayClusterSpec"]
    head, worker = (Container(cluster, pods[r]["spec"], tmp_path / r) for r in ("head", "cpu"))
    with ray_cluster(spec, head, worker) as address:
        head.environment["RAY_ADDRESS"] = address
        output, status = finish(head, shlex.split(job["spec"]["entrypoint"]))
    assert status == 0, output
    run_status = worldloom.open(f"{bucket}/run").status()
    assert (run_status["complete"], run_status["digest"]) == (True, digest)
    assert "round 2 explore" in transcripts(bucket)[0]
