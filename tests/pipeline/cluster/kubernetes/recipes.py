"""Recipes for a cluster, and the commands that take them."""

import json
import subprocess

from ruamel.yaml import YAML
from typer.testing import CliRunner

from tests.needs import ROOT, program
from tests.runs import LAKES
from worldloom.cli import app

IMAGE = "lab/worldloom:0.1"
GPUS = {
    "max": 2,
    "gpus": 1,
    "image": f"{IMAGE}-gpu",
    "node_selector": {"pool": "25921e05", "fast": True},
    "tolerations": [{"key": "team", "value": "lab", "effect": "NoSchedule"}],
}
EVERYTHING = {
    "workers": {"cpu": {"min": 1, "max": 64, "spot": True}, "gpu": GPUS},
    "secrets": ["s3"],
    "pull_secrets": ["registry"],
    "env": {"AWS_DEFAULT_REGION": "eu-west-1", "HF_TOKEN": {"secret": "hub", "key": "token"}},
    "volumes": {"/data": {"claim": "minio", "read_only": True}},
}


def recipe(folder, name="lakes", cluster=None, **keys):
    """A file that can be submitted, unless `keys` spoil it."""
    path = folder / "recipe.yaml"
    usual = {"name": name, "output": f"s3://lab/{folder.name}", "environments": {"lakes": LAKES}}
    tree = usual | {"cluster": {"image": IMAGE, **(cluster or {})}} | keys
    path.write_text(json.dumps(tree, indent=2))
    return path


def worldloom(*arguments):
    """A command's output, from this process. Its errors are raised."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def submit(path, *options):
    """The job's name."""
    return worldloom("submit", path, *options).stdout.split()[2].rstrip(",")


def listed():
    return {job["name"]: job for job in json.loads(worldloom("jobs", "--json").stdout)}


def documents(text):
    return list(YAML(typ="safe", pure=True).load_all(text))


def dry_run(path, *options):
    """The ConfigMap and the job."""
    return documents(worldloom("submit", path, "--dry-run", *options).stdout)


def attached(files):
    return documents(files["data"]["recipe.yaml"])[0]


def kustomized(folder):
    command = [program("kustomize"), "build", ROOT / "k8s" / folder]
    return documents(subprocess.run(command, check=True, capture_output=True, text=True).stdout)


def templates(job):
    """A job's pod templates, by their roles."""
    if job["kind"] == "Job":
        return {"driver": job["spec"]["template"]}
    cluster = job["spec"]["rayClusterSpec"]
    return {
        "head": cluster["headGroupSpec"]["template"],
        "submitter": job["spec"]["submitterPodTemplate"],
        **{group["groupName"]: group["template"] for group in cluster["workerGroupSpecs"]},
    }


def auxiliary_jobs(files):
    """The Service and the Jobs that the driver will start."""
    return documents(files["data"].get("companions.yaml", ""))
