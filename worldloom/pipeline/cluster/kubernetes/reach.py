"""Refusing a recipe that names places which exist only where it is submitted."""

import ipaddress
import os
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from worldloom.pipeline.cluster.kubernetes.variables import values_in
from worldloom.pipeline.recipe.document import Key
from worldloom.pipeline.recipe.loading import LoadedRecipe
from worldloom.storage.files import is_url

_LOCAL_SCHEMES = ("file", "local", "memory")
_S3_SCHEMES = ("s3", "s3a")
_ENDPOINTS = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "FSSPEC_S3_ENDPOINT_URL")
_HOST = re.compile(r"\w+://(?:[^/@]*@)?(\[[^\]]*\]|[^/:?#]*)")
_USE_A_SERVICE = "give an address that pods can reach, such as a Service's"


def check_reachable(loaded: LoadedRecipe) -> None:
    locations = dict(_locations(loaded))
    for key, location in locations.items():
        if not is_url(location) or _scheme(location) in _LOCAL_SCHEMES:
            _check_on_a_volume(loaded, key, location)
    if any(_scheme(location) in _S3_SCHEMES for location in locations.values()):
        _check_endpoint(loaded)
    for key, value in values_in(loaded.document.tree):
        if key[0] != "cluster" and isinstance(value, str) and _is_loopback(value):
            raise loaded.document.error(key, f"in a pod that is the pod itself; {_USE_A_SERVICE}")


def _locations(loaded: LoadedRecipe) -> Iterator[tuple[Key, str]]:
    recipe = loaded.recipe
    yield ("output",), recipe.output
    for number, run in enumerate(recipe.sources):
        yield ("from", str(number)), run
    for name, environment in recipe.environments.items():
        if environment.scenes.path is not None:
            yield ("environments", name, "scenes", "path"), environment.scenes.path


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
    """Pods that are not told of this shell's endpoint would turn to Amazon's."""
    declared = loaded.recipe.cluster.env
    theirs = {name: declared[name] for name in _ENDPOINTS if name in declared}
    for name, value in theirs.items():
        if isinstance(value, str) and _is_loopback(value):
            problem = f"in a pod that is the pod itself; {_USE_A_SERVICE}"
            raise loaded.document.error(("cluster", "env", name), problem)
    for name in _ENDPOINTS:
        if os.environ.get(name) and not theirs:
            fault = "cannot reach" if _is_loopback(os.environ[name]) else "would not know"
            raise loaded.document.error(
                ("cluster", "env"),
                f"pods {fault} the S3 endpoint in this shell's {name}; "
                f"add {name} here, and {_USE_A_SERVICE}",
            )


def _scheme(location: str) -> str:
    return location.partition("://")[0]


def _is_loopback(url: str) -> bool:
    found = _HOST.match(url)
    if found is None or _scheme(url) in _S3_SCHEMES:
        return False
    host = found[1].strip("[]").lower()
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
