"""The full-size recipes, which no test can run."""

import json
import re

import pytest

from tests.needs import ROOT, library
from tests.pipeline.cluster.kubernetes.recipes import auxiliary_jobs, dry_run, templates, worldloom
from worldloom.storage.files import Store

HORIZONS = {
    "tti": [10, 20, 20, *[30] * 7],
    "vagen": [3] * 300,
    "ragen-2": [5] * 200,
    "view-distillation": [10] * 3,
}


def planned_horizons(recipe, *options):
    rounds = json.loads(worldloom("plan", recipe, "--json", "--no-trial", *options).stdout)[
        "rounds"
    ]
    return [turns for round in rounds for turns in round["horizons"].values()]


def accepted_gpus(cluster, recipe, *options):
    """Those of each companion, once the server has accepted every object and admitted every pod."""
    files, job = dry_run(recipe, *options)
    service, *jobs = auxiliary_jobs(files)
    specs = [template["spec"] for template in templates(job).values()]
    specs += [manifest["spec"]["template"]["spec"] for manifest in jobs]
    pod = {"apiVersion": "v1", "kind": "Pod"}
    pods = [pod | {"metadata": {"name": f"pod-{n}"}, "spec": spec} for n, spec in enumerate(specs)]
    cluster.apply(files, job, service, *jobs, *pods, options=["--dry-run=server"])
    return [
        manifest["spec"]["parallelism"] * int(c["resources"]["limits"]["nvidia.com/gpu"])
        for manifest in jobs
        for key in ("containers", "initContainers")
        for c in manifest["spec"]["template"]["spec"].get(key, [])
        if "nvidia.com/gpu" in c["resources"]["limits"]
    ]


@pytest.mark.parametrize("name", HORIZONS)
def test_it_passes_plan_and_the_api_server(cluster, tmp_path, name):
    library("ray")
    assert planned_horizons(name, "--output", tmp_path) == HORIZONS[name]
    servers, trainer = accepted_gpus(cluster, name, "--output", "s3://lab/published")
    assert servers == trainer <= 8  # they take turns, within the GPU overlay's quota


def test_so_does_spatial_7b_with_its_photographs_in_a_bucket(cluster, minio, bucket):
    Store(bucket).put("photos/room/transforms.json", b"{}")
    photos = f"environments.photos.scenes.path={bucket}/photos"
    endpoint = "cluster.env={AWS_ENDPOINT_URL: 'http://minio:9000'}"
    options = ("--output", f"{bucket}/run", "--set", photos, "--set", endpoint)
    assert planned_horizons("spatial-7b", *options) == [18, 18]
    assert accepted_gpus(cluster, "spatial-7b", *options) == [8, 8]


def test_so_does_the_manuals_job_with_scans_servers_and_a_command(cluster, minio, bucket, tmp_path):
    library("ray")
    example = re.search(
        r"```yaml\n(output:.*?)```", (ROOT / "docs/guides/train.md").read_text(), re.S
    )
    (path := tmp_path / "recipe.yaml").write_text(example[1].replace("s3://lab", bucket))
    (tmp_path / "sft.yaml").write_text("stage: sft\n")
    Store(bucket).put("scans/room.ply", b"planning does not read it")
    assert planned_horizons(path)[0] == 10
    endpoint = "cluster.env={AWS_ENDPOINT_URL: 'http://minio:9000'}"
    assert accepted_gpus(cluster, path, "--set", endpoint) == [8, 8]
    assert "stage: sft\n" in dry_run(path, "--set", endpoint)[0]["data"].values()
