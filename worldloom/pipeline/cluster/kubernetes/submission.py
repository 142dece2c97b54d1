"""A recipe made ready for a cluster: checked, named, and packed with its files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from worldloom.core.errors import InputError
from worldloom.core.seeds import stable_id
from worldloom.engines.user_code import modules_by_key, packages_of
from worldloom.pipeline.cluster.kubernetes.checks import (
    check_placeable,
    check_reachable,
    check_sandboxes,
    check_serving,
    trainer_files,
)
from worldloom.pipeline.cluster.kubernetes.needs import check_needs, needs_of
from worldloom.pipeline.cluster.kubernetes.sizing import (
    sized_for_one_pod,
    sized_for_ray,
    workers_share_driver_pod,
)
from worldloom.pipeline.cluster.kubernetes.variables import pod_variables, without_secrets
from worldloom.pipeline.cluster.kubernetes.yaml_text import to_yaml
from worldloom.pipeline.cluster.serving.fleets import Fleet, fleets_of
from worldloom.pipeline.recipe.cluster import ATTACHMENT_FOLDER, Cluster, trains_in_own_job
from worldloom.pipeline.recipe.loading import LoadedRecipe, load_recipe
from worldloom.pipeline.recipe.model import Recipe
from worldloom.storage.files import absolute
from worldloom.training import Trainer

RECIPE_FILE = "recipe.yaml"
RECIPE_PATH = f"{ATTACHMENT_FOLDER}/{RECIPE_FILE}"
AUXILIARY_FILE = "companions.yaml"
COMMAND = ("worldloom", "run", RECIPE_PATH, "--keep-log")
SERVICE_PORT = 8000

_MAX_BYTES = 1_000_000  # a ConfigMap holds 1 MiB
_GROUPS_OF_OLDER_KUEUE = 6  # 8 sets of pods, with the head and the submitter
_LONGEST_STEM = 32  # KubeRay allows a name of 47 characters, hash included


@dataclass(frozen=True)
class Submission:
    name: str
    """The same for every submission of one run, so that a duplicate is detected."""
    output: str
    """As written, with no variable expanded."""
    recipe: Recipe
    cluster: Cluster
    """With every pod's size filled in."""
    on_ray: bool
    files: dict[str, bytes]
    """The attached files, by their paths below the mount point."""
    notes: tuple[str, ...]
    """Warnings for the user: settings without their usual effect, and code that is left out."""
    fleets: tuple[Fleet, ...] = ()
    trainer: Trainer | None = None
    """The recipe's trainer, if it trains in a job of its own."""
    accept_changes: bool = False
    serves: bool = False
    """Whether the job is `worldloom serve`, behind a Service of the same name."""
    record: str | None = None

    @property
    def command(self) -> list[str]:
        """The driver's command, or the server's."""
        address = ("--host", "0.0.0.0", "--port", str(SERVICE_PORT))
        command = ("worldloom", "serve", RECIPE_PATH, *address) if self.serves else COMMAND
        record = ["--record", self.record] if self.record else []
        return [*command, *record, *(["--accept-changes"] if self.accept_changes else [])]

    @property
    def url(self) -> str:
        """Where a job that serves is reached from within the cluster."""
        return f"http://{self.name}.{self.cluster.namespace}.svc:{SERVICE_PORT}"

    @property
    def has_auxiliary_jobs(self) -> bool:
        return bool(self.fleets or self.trainer)


def prepare(
    location: str,
    *,
    output: str | None = None,
    engine: str | None = None,
    workers: int | None = None,
    overrides: Sequence[str] = (),
    accept_changes: bool = False,
    serve: bool = False,
    record: str | None = None,
) -> Submission:
    """Takes the arguments of `load_recipe`. Contacts neither the cluster nor the run's storage."""
    if record and not serve:
        raise InputError("--record: is for a job that serves; add --serve")
    if serve and engine not in (None, "local"):
        raise InputError("--engine: a job that serves is one pod, with the local engine")
    loaded = load_recipe(
        location,
        output=output,
        engine="local" if serve else engine,
        workers=workers,
        overrides=overrides,
        variables=pod_variables(location, overrides),
    )
    recipe, on_ray = loaded.recipe, loaded.recipe.engine.kind == "ray"
    _check_complete(loaded)
    tree = without_secrets(loaded)
    check_reachable(loaded)
    cluster = sized_for_ray(loaded) if on_ray else sized_for_one_pod(loaded)
    if recipe.engine.workers is None and workers_share_driver_pod(loaded):
        # Left alone, the engine would count the node's cores and not the pod's.
        section = tree.get("engine") or "local"
        section = section if isinstance(section, dict) else {"kind": section}
        tree["engine"] = section | {"workers": cluster.head.cpus}
    check_placeable(loaded, cluster)
    check_sandboxes(loaded, cluster)
    if not serve:
        check_needs(loaded)
    files, too_large = _attachments(loaded, to_yaml(tree).encode())
    name = _job_name("" if tree["name"] != recipe.name else recipe.name, recipe.output)
    trainer = recipe.train if recipe.train and trains_in_own_job(recipe.train) else None
    notes, fleets = _notes(recipe.cluster, on_ray), tuple(fleets_of(recipe))
    notes += tuple(f"{path} is too large to attach; the image must have it" for path in too_large)
    notes += tuple(
        f"the size of {need.model} is unknown here; check cluster.{need.section}'s memory and disk"
        for need in needs_of(recipe)
        if need.model and need.size is None and not serve
    )
    job = Submission(
        name, tree["output"], recipe, cluster, on_ray, files, notes, fleets, trainer, accept_changes
    )
    return _serving(job, loaded, record and absolute(record)) if serve else job


def _serving(job: Submission, loaded: LoadedRecipe, record: str | None) -> Submission:
    """The trainer is a client, so the job starts none. It may run beside the recipe's own job."""
    check_serving(loaded, record)
    stem = job.name.rpartition("-")[0]
    name = _job_name(f"serve-{stem}", f"{loaded.recipe.output} {record}")
    output = record or job.output
    return replace(
        job, name=name, output=output, fleets=(), trainer=None, serves=True, record=record
    )


def _attachments(loaded: LoadedRecipe, recipe: bytes) -> tuple[dict[str, bytes], list[Path]]:
    """The job's files by their paths, and the packages that were left out for their size.

    Only a package that lies away from the recipe and the working folder may be left out: it is
    often an editable install of a library that the image has.
    """
    files = trainer_files(loaded, taken=(RECIPE_FILE, AUXILIARY_FILE))
    too_large, nearby = [], {Path(loaded.folder), Path.cwd()}
    size = len(recipe) + sum(map(len, files.values()))
    modules = (name for named in modules_by_key(loaded.recipe).values() for name in named)
    try:
        packages = packages_of(modules)
        for location in sorted(packages, key=lambda path: (path.parent not in nearby, path)):
            new = {name: file for name, file in packages[location].items() if name not in files}
            needed = sum(file.stat().st_size for file in new.values())
            if location.parent in nearby or size + needed <= _MAX_BYTES:
                files |= {name: file.read_bytes() for name, file in new.items()}
                size += needed
            else:
                too_large.append(location)
    except OSError as error:
        raise InputError(f"cannot attach {error.filename} to the job: {error}") from error
    if size > _MAX_BYTES:
        raise InputError(
            f"the recipe and its plug-ins and files take {size:,} bytes, and a job can carry "
            f"{_MAX_BYTES:,}; put them in the image, and move them away from the recipe"
        )
    return {RECIPE_FILE: recipe, **dict(sorted(files.items()))}, too_large


def _check_complete(loaded: LoadedRecipe) -> None:
    if loaded.recipe.cluster.image is None:
        problem = "is required to submit, as in --set cluster.image=lab/worldloom:0.1"
        raise loaded.document.error(("cluster", "image"), problem)
    if loaded.recipe.engine.kind == "ray" and getattr(loaded.recipe.engine, "address", None):
        problem = "a job starts a Ray cluster of its own; remove this, or use `worldloom run`"
        raise loaded.document.error(("engine", "address"), problem)


def _job_name(run_name: str, output: str) -> str:
    stem = "-".join(re.findall(r"[a-z0-9]+", run_name.lower()))
    stem = stem if stem[:1].isalpha() else f"run-{stem}"
    return f"{stem[:_LONGEST_STEM].rstrip('-')}-{stable_id(output)[:8]}"


def _notes(cluster: Cluster, on_ray: bool) -> tuple[str, ...]:
    if cluster.workers and not on_ray:
        return ("only the ray engine uses cluster.workers; this job is one pod, cluster.head",)
    if cluster.queue and len(cluster.workers) > _GROUPS_OF_OLDER_KUEUE:
        return (f"Kueue before 0.19 admits at most {_GROUPS_OF_OLDER_KUEUE} worker groups",)
    if cluster.queue and any(group.min < group.max for group in cluster.workers.values()):
        return ("a queued job does not autoscale; each worker group starts at its max",)
    return ()
