"""`submit --serve` against a real API server, and the command that its pod would run."""

import signal
import subprocess

import pytest

import worldloom
from tests.isolation import isolated
from tests.pipeline.cluster.kubernetes.control_plane import eventually
from tests.pipeline.cluster.kubernetes.kubelet import Container, next_pod
from tests.pipeline.cluster.kubernetes.recipes import dry_run, listed, recipe, submit
from tests.pipeline.cluster.kubernetes.recipes import worldloom as command
from tests.pipeline.serve.parts import Address, ask
from worldloom import InputError

TOKEN = "a-token-for-the-tests"
VARIABLE = {"WORLDLOOM_TOKEN": {"secret": "serve", "key": "token"}}


@pytest.mark.slow
def test_a_served_recipe_is_reached_through_its_service(cluster, tmp_path, minio, bucket):
    if not isolated():
        pytest.skip("needs a network namespace, since a pod listens on every interface")
    cluster.put_secret("serve", minio.environment | {"token": TOKEN})
    settings = {"secrets": ["serve"], "env": VARIABLE | {"AWS_ENDPOINT_URL": {"secret": "serve"}}}
    keys = {"output": f"{bucket}/run", "engine": {"kind": "ray", "workers": 1}, "agent": "client"}
    name = submit(
        recipe(tmp_path, cluster=settings, **keys), "--serve", "--record", f"{bucket}/out"
    )
    assert listed()[name].items() >= {"kind": "Job", "output": f"{bucket}/out"}.items()
    assert TOKEN not in cluster.kubectl("get", "jobs,configmaps,services", "--output=yaml")

    pod, service = next_pod(cluster, name), cluster.get("service", name)["spec"]
    assert service["selector"].items() <= pod["metadata"]["labels"].items()
    container = Container(cluster, pod["spec"], tmp_path / "pod")
    address, probe = Address(service["ports"][0]["targetPort"]), container.spec["readinessProbe"]
    options = {"env": container.environment, "cwd": tmp_path / "pod", "stdout": subprocess.PIPE}
    with subprocess.Popen(container.command(), **options) as process:
        try:
            assert b"Serving lakes" in process.stdout.readline()
            assert Address(probe["httpGet"]["port"]).http(probe["httpGet"]["path"])[0] == 200
            assert address.http("/schema")[0] == 401
            with address.connect(additional_headers={"Authorization": f"Bearer {TOKEN}"}) as client:
                ask(client, "reset", horizon=1)
                assert ask(client, "step", reply="<action>up</action>")["done"]
            process.send_signal(signal.SIGTERM)
            assert process.wait(300) == 130  # with 0, an evicted pod would complete the Job
        finally:
            process.kill()
    assert worldloom.open(f"{bucket}/out").log.rows["episodes"] == 1

    command("jobs", "cancel", name)
    eventually(lambda: cluster.get("service", name) is None)


def test_a_server_does_not_take_the_name_of_the_recipes_own_job(tmp_path):
    path = recipe(tmp_path, cluster={"env": VARIABLE})
    options = [(), ("--serve",), ("--serve", "--record", "s3://lab/out")]
    assert len({dry_run(path, *flags)[-1]["metadata"]["name"] for flags in options}) == 3


@pytest.mark.parametrize(
    ("env", "flags", "message"),
    [
        ({}, ["--serve"], "a server needs a token"),
        ({"WORLDLOOM_TOKEN": TOKEN}, ["--serve"], "would be readable"),
        (VARIABLE, ["--record", "s3://lab/out"], "add --serve"),
        (VARIABLE, ["--serve", "--record", "runs/out"], "--record.* no pod can reach"),
        (VARIABLE, ["--serve", "--record", "s3://${env:BUCKET}/out"], "no variable"),
        (VARIABLE, ["--serve", "--engine", "ray"], "one pod"),
    ],
)
def test_a_server_that_could_not_work_is_refused(tmp_path, env, flags, message):
    with pytest.raises(InputError, match=message):
        dry_run(recipe(tmp_path, cluster={"env": env}), *flags)
