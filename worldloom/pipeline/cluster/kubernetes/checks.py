"""Refuses a recipe that cannot work in pods: unreachable locations, or work that fits no pod."""

import ipaddress
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from worldloom.core.errors import InputError
from worldloom.core.references import variables_in
from worldloom.core.secrets import url_credentials
from worldloom.core.util.trees import Key, settings_within, value_at
from worldloom.engines.distributed import Distributed
from worldloom.pipeline.cluster.kubernetes.sizing import workers_share_driver_pod
from worldloom.pipeline.cluster.serving.fleets import fleets_of
from worldloom.pipeline.recipe.cluster import TOKEN_VARIABLE, Cluster
from worldloom.pipeline.recipe.loading import LoadedRecipe
from worldloom.pipeline.recipe.stages import EVALUATE, EXPLORE
from worldloom.storage.files import Store, is_url
from worldloom.training import Trainer
from worldloom.training.files import files_below

_LOCAL_SCHEMES = ("file", "local", "memory")
_S3_SCHEMES = ("s3", "s3a")
_ENDPOINTS = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "FSSPEC_S3_ENDPOINT_URL")
_HOST = re.compile(r"\w+://(?:[^/@]*@)?(\[[^\]]*\]|[^/:?#]*)")
_USE_A_SERVICE = "give an address that pods can reach, such as a Service's"
_LOOPBACK = f"in a pod, a loopback address is the pod itself; {_USE_A_SERVICE}"


def check_reachable(loaded: LoadedRecipe) -> None:
    """Refuse paths and addresses that exist only on the submitting machine."""
    locations = dict(_locations(loaded))
    for key, location in locations.items():
        if not is_url(location) or _scheme(location) in _LOCAL_SCHEMES:
            _check_on_a_volume(loaded, key, location)
    if any(_scheme(location) in _S3_SCHEMES for location in locations.values()):
        _check_endpoint(loaded)
    for key, value in settings_within(loaded.document.tree, str):
        if key[0] != "cluster" and _is_loopback(value):
            raise loaded.document.error(key, _LOOPBACK)


def check_serving(loaded: LoadedRecipe, record: str | None) -> None:
    """Refuse a server that would have no token, or a recording that its pod could not write."""
    if TOKEN_VARIABLE not in loaded.recipe.cluster.env:
        remedy = f"put one in a Secret, and add `{TOKEN_VARIABLE}: {{secret: NAME, key: KEY}}`"
        raise loaded.document.error(("cluster", "env"), f"a server needs a token; {remedy}")
    if record and (variables_in(record) or url_credentials(record)):
        raise InputError("--record: goes into a manifest, so it may hold no variable or password")
    if record:
        loaded.document.set(("output",), record, "--record")
        check_reachable(replace(loaded, recipe=loaded.recipe.model_copy(update={"output": record})))


def _locations(loaded: LoadedRecipe) -> Iterator[tuple[Key, str]]:
    recipe = loaded.recipe
    yield ("output",), recipe.output
    for number, run in enumerate(recipe.sources):
        yield ("from", str(number)), run
    for name, generator in recipe.environments.items():
        if generator.scenes.path is not None:
            yield ("environments", name, "scenes", "path"), generator.scenes.path


def _check_on_a_volume(loaded: LoadedRecipe, key: Key, location: str) -> None:
    volumes = loaded.recipe.cluster.volumes
    mounts = [path for path in volumes if PurePosixPath(location).is_relative_to(path)]
    if not mounts:
        raise loaded.document.error(
            key,
            f"no pod can reach {location}; use object storage such as s3://bucket/prefix, or "
            "declare the volume that holds it, as in cluster.volumes: {/data: {claim: NAME}}",
        )
    nearest = max(mounts, key=len)
    if key == ("output",) and volumes[nearest].read_only:
        raise loaded.document.error(key, f"lies on {nearest}, which is mounted read-only")


def _check_endpoint(loaded: LoadedRecipe) -> None:
    """Pods that are not told of this shell's endpoint would use Amazon's."""
    declared = loaded.recipe.cluster.env
    pod_endpoints = {name: declared[name] for name in _ENDPOINTS if name in declared}
    for name, value in pod_endpoints.items():
        if isinstance(value, str) and _is_loopback(value):
            raise loaded.document.error(("cluster", "env", name), _LOOPBACK)
    for name in _ENDPOINTS:
        if os.environ.get(name) and not pod_endpoints:
            problem = "cannot reach" if _is_loopback(os.environ[name]) else "would not know"
            raise loaded.document.error(
                ("cluster", "env"),
                f"pods {problem} the S3 endpoint in this shell's {name}; "
                f"add {name} here, and {_USE_A_SERVICE}",
            )


def _scheme(location: str) -> str:
    return location.partition("://")[0]


def _is_loopback(url: str) -> bool:
    match = _HOST.match(url)
    if match is None or _scheme(url) in _S3_SCHEMES:
        return False
    host = match[1].strip("[]").lower()
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


def trainer_files(loaded: LoadedRecipe, taken: Sequence[str]) -> dict[str, bytes]:
    trainer = loaded.recipe.train
    try:
        names = files_below(loaded.folder, trainer.files_needed if trainer else ())
        for name in set(names) & set(taken):
            raise InputError(f"a job has its own {name}; rename this file")
    except InputError as error:
        raise loaded.document.error(("train", "files"), str(error)) from error
    return {name: Store(loaded.folder).read(name) for name in names}


def check_placeable(loaded: LoadedRecipe, cluster: Cluster) -> None:
    """Refuse servers, trainers and renderers that no pod can run. `cluster` is fully sized."""
    engine = loaded.recipe.engine
    for fleet in fleets_of(loaded.recipe):
        if not getattr(engine, "on_this_machine", True):
            problem = "the workers of this runner cannot reach a cluster's pods; give `endpoints`"
            raise loaded.document.error(fleet.section, problem)
        for key in fleet.section, (*fleet.section[:-1], "model"):
            _check_written_out(loaded, key)
        name = fleet.model.model
        if Path(name).exists() and not any(map(Path(name).is_relative_to, cluster.volumes)):
            problem = "is a folder that no pod has; put it on one of cluster.volumes, or on the Hub"
            raise loaded.document.error((*fleet.section[:-1], "model"), problem)
    if trainer := loaded.recipe.train:
        _check_written_out(loaded, ("train", "image"))
        _check_room(loaded, trainer, cluster)
    if loaded.recipe.render.backend == "gl":
        _check_gl_has_gpus(loaded, cluster)


def check_sandboxes(loaded: LoadedRecipe, cluster: Cluster) -> None:
    """The runtime's default seccomp profile forbids the user namespaces that a sandbox needs."""
    workers = [cluster.head] if workers_share_driver_pod(loaded) else cluster.workers.values()
    choices = (("spec", "securityContext", "seccompProfile"), ("spec", "runtimeClassName"))
    is_allowed = all(
        any(value_at(patch, key) for patch in (cluster.patch, pod.patch) for key in choices)
        for pod in workers
    )
    for name, generator in loaded.recipe.environments.items():
        if generator.needs_user_namespaces and not is_allowed:
            raise loaded.document.error(
                ("environments", name),
                "its sandbox needs user namespaces, which a pod's default seccomp profile forbids; "
                "give the workers' pods a `patch` with a `seccompProfile` that allows them, or "
                "with a `runtimeClassName` such as gVisor's (docs/guides/kubernetes.md#sandboxes)",
            )


def _check_gl_has_gpus(loaded: LoadedRecipe, cluster: Cluster) -> None:
    """With no GPU, OpenGL would render in software, and far more slowly than the rasteriser."""
    engine, missing = loaded.recipe.engine, []
    if workers_share_driver_pod(loaded):
        missing = [] if cluster.head.gpus else ["cluster.head.gpus"]
    elif isinstance(engine, Distributed) and engine.kind == "ray":
        stages = [EXPLORE.name, EVALUATE.name] if loaded.recipe.evaluate else [EXPLORE.name]
        missing = [f"engine.resources.{s}.gpus" for s in stages if not engine.resources_of(s).gpus]
    if missing:
        problem = f"the workers would get no GPU; set {' and '.join(missing)}, or use `cpu`"
        raise loaded.document.error(("render", "backend"), problem)


def _check_written_out(loaded: LoadedRecipe, above: Key) -> None:
    for key, reference in loaded.document.references.items():
        if key[: len(above)] == above and isinstance(value_at(loaded.document.tree, key), str):
            problem = f"goes into a manifest, and {reference} may be a secret; write it out"
            raise loaded.document.error(key, f"{problem}, or give it with --set")


def _check_room(loaded: LoadedRecipe, trainer: Trainer, cluster: Cluster) -> None:
    """A trainer that fits no pod would fail after a round's work, or wait until the deadline."""
    gpus, per_rank = trainer.gpus or 0, (trainer.gpus or 0) // trainer.ranks
    if trainer.launcher == "local" and gpus > cluster.head.gpus:
        problem = f"is above cluster.head.gpus ({cluster.head.gpus}); raise it, or drop `launcher`"
        raise loaded.document.error(("train", "gpus"), problem)
    if trainer.launcher == "ray":
        if loaded.recipe.engine.kind != "ray":
            problem = "needs `engine: {kind: ray}`, for the job to have a Ray cluster"
            raise loaded.document.error(("train", "launcher"), problem)
        groups = cluster.workers.values()
        room = sum(g.max * min(g.cpus, g.gpus // per_rank if per_rank else g.cpus) for g in groups)
        if room < trainer.ranks:
            problem = f"cluster.workers has room for {room} of the {trainer.ranks} trainer ranks"
            raise loaded.document.error(("train", "gpus" if gpus else "workers"), problem)
