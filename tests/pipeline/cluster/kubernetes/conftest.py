import os
import sys

import pytest

from tests.needs import library
from tests.pipeline.cluster.kubernetes.control_plane import ControlPlane
from tests.pipeline.cluster.kubernetes.recipes import kustomized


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
