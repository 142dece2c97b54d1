"""Submitted commands, inside the built images. `make test-image` builds them, and runs this."""

import subprocess
from contextlib import closing

import pytest

import worldloom
from tests.image.building import Image
from tests.isolation import QUIET
from tests.needs import ROOT, tool
from tests.pipeline.cluster.kubernetes import kubelet
from tests.pipeline.cluster.kubernetes.pod_runner import PodRunner
from tests.pipeline.cluster.kubernetes.recipes import IMAGE, recipe, submit
from tests.runs import LAKES, ROOMS, make_run, rows
from worldloom import pipeline
from worldloom.core.errors import WorldloomError
from worldloom.core.util.processes import Program
from worldloom.storage.weights import check_weights


@pytest.fixture(scope="module")
def images():
    with closing(Image("cpu")) as cpu, closing(Image("gpu")) as gpu:
        yield {IMAGE: cpu, f"{IMAGE}-gpu": gpu}


class InImage(kubelet.Container):
    """Its volumes are mounted where its manifest says."""

    def _located(self, text):
        return text

    def within(self, images, user, claims=None):
        mounts = {
            mount["mountPath"]: (f"{self._root}{mount['mountPath']}", mount.get("readOnly"))
            for mount in self.spec["volumeMounts"]
            if mount["mountPath"] != "/dev/shm"
        }
        variables = {k: v for k, v in self.environment.items() if k not in ("PATH", "HOME")}
        image = images[self.spec["image"]]
        return image.command(self.command(), variables, mounts | (claims or {}), user)


def succeeds(command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_images_have_the_pinned_versions_and_nothing_of_the_machine_that_built_them(images):
    pins = {line.lower() for line in (ROOT / "constraints.txt").read_text().splitlines()[1:]}
    names = {pin.partition("==")[0] for pin in pins}
    for image in images.values():
        frozen = succeeds(image.command(["pip", "freeze"])).lower().replace("_", "-").splitlines()
        assert len(found := {pin for pin in frozen if pin.partition("==")[0] in names}) > 25
        assert found <= pins and image.config["User"] == "1000:1000"
        assert not any(path.stat().st_size for path in image.root.glob("etc/pip.conf"))
    succeeds(images[IMAGE].command(["python", "-c", "import gcsfs, open3d, ray.dashboard.head"]))
    succeeds(images[f"{IMAGE}-gpu"].command(["gcc", "--version"]))


def test_a_jobs_command_gives_the_digest_of_a_local_run(cluster, images, minio, bucket, tmp_path):
    work = {"environments": {"rooms": ROOMS, "lakes": LAKES}, "curriculum": {"episodes": 12}}
    work["datasets"] = [{"kind": "view_to_path", "samples": 8}]
    cluster.put_secret("s3", minio.environment)
    settings = {"secrets": ["s3"], "env": {"AWS_ENDPOINT_URL": {"secret": "s3"}}}
    keys = {"output": f"{bucket}/run", "engine": {"kind": "local", "workers": 2}}
    pod = kubelet.next_pod(cluster, submit(recipe(tmp_path, cluster=settings, **keys, **work)))
    container = InImage(cluster, pod["spec"], tmp_path / "pod")
    succeeds(container.within(images, pod["spec"]["securityContext"]["runAsUser"]))
    status = worldloom.open(f"{bucket}/run").status()
    assert status["complete"] and status["tables"]["samples"]["rows"]
    assert status["digest"] == make_run(tmp_path, "here", **work).status()["digest"]


@pytest.fixture(scope="module")
def qwen(images, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    mounts = {"/data": (folder, False), "/tokenizer": (tool("smollm").resolve(), True)}
    script = (ROOT / "tests/image/tiny_qwen.py").read_text()
    words = ["python", "-c", script, "/tokenizer", "/data/qwen"]
    succeeds(images[f"{IMAGE}-gpu"].command(words, QUIET, mounts))
    return folder


def train(cluster, images, driving, qwen, folder, **trainer):
    class Node(PodRunner):
        def _start(self, pod, spec, stack):
            name = pod["metadata"]["name"]
            container = InImage(cluster, pod["spec"], folder / name, spec)
            command = container.within(images, 1000, {"/data": (qwen, True)})
            program = Program(command, self.logs[name].append, variables={})
            stack.callback(program.close)
            return program

    name, loaded = driving(
        settings={"volumes": {"/data": {"claim": "minio", "read_only": True}}, "env": {}},
        engine={"kind": "local", "workers": 1},
        environments={"lakes": LAKES | {"observation": "image"}},
        agent="expert",
        curriculum={"episodes": 4, "horizon": 8},
        datasets=["filtered_bc"],
        train={"kind": "huggingface", "model": "/data/qwen", "image": f"{IMAGE}-gpu", **trainer},
    )
    with Node(cluster, name, folder):
        return pipeline.run(loaded)


def test_a_trainers_command_trains_qwen_on_two_ranks(cluster, images, driving, qwen, tmp_path):
    keys = {"workers": 2, "fsdp": True, "lora": None, "batch_size": 2, "max_steps": 6}
    run = train(cluster, images, driving, qwen, tmp_path, learning_rate=0.01, **keys)
    losses = [row["value"] for row in rows(run, "metrics") if row["name"] == "loss"]
    assert len(losses) == 6 and losses[-1] < losses[0]
    check_weights(run.log.checkpoint().fetch())


def test_a_trainer_with_no_usable_gpu_fails(cluster, images, driving, qwen, tmp_path, capsys):
    with pytest.raises(WorldloomError, match="ended with status 1"):
        train(cluster, images, driving, qwen, tmp_path, gpus=1, retries=0)
    assert "no GPU is visible" in capsys.readouterr().out
