import os
import sys

import pytest

from tests.needs import ROOT, library
from tests.pipeline.cluster.kubernetes import kubelet
from tests.pipeline.cluster.kubernetes.control_plane import ControlPlane
from tests.pipeline.cluster.kubernetes.recipes import kustomized, recipe, submit
from worldloom import pipeline


@pytest.fixture(autouse=True)
def no_other_cluster(monkeypatch, tmp_path):
    """Neither the developer's cluster nor their storage is ever asked."""
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    for name in [name for name in os.environ if "ENDPOINT_URL" in name]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(sys, "path", [*sys.path])


@pytest.fixture(scope="package")
def control_plane(tmp_path_factory):
    """With the trial overlay applied."""
    library("kubernetes")
    with ControlPlane(tmp_path_factory.mktemp("kubernetes")) as plane:
        plane.start()
        plane.apply(*kustomized("overlays/trial"))
        yield plane


@pytest.fixture
def cluster(control_plane, monkeypatch):
    """Commands run as a user who has only the role in k8s/base."""
    monkeypatch.setenv("KUBECONFIG", control_plane.kubeconfig("member"))
    return control_plane


@pytest.fixture
def driving(cluster, minio, bucket, tmp_path, monkeypatch):
    """Submits a recipe, and gives this process the files, variables and rights of its driver."""

    def drive(settings=None, **keys):
        cluster.put_secret("s3", minio.environment)
        settings = {"secrets": ["s3"], "env": {"PYTHONPATH": str(ROOT)}} | (settings or {})
        settings["env"] |= {"AWS_ENDPOINT_URL": {"secret": "s3"}}
        keys = {"output": f"{bucket}/run", "engine": "tests.runs:InProcess"} | keys
        name = submit(recipe(tmp_path, cluster=settings, **keys))
        spec = cluster.get("job", name)["spec"]["template"]["spec"]
        assert spec["automountServiceAccountToken"]
        token = cluster.kubectl("create", "token", spec["serviceAccountName"]).strip()
        driver = kubelet.Container(cluster, spec, tmp_path / "driver")
        for variable in "WORLDLOOM_COMPANIONS", "HOME":
            monkeypatch.setenv(variable, driver.environment[variable])
        monkeypatch.setenv("KUBECONFIG", cluster.kubeconfig("driver", token))
        return name, pipeline.load_recipe(driver.command()[2])

    return drive
