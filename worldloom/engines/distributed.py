"""What the engines that span machines share: resource requests and the workers' runtime env."""

import io
import os
import sys
import tempfile
import uuid
import zipfile
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from pydantic import Field

from worldloom.core.errors import InputError, suggest
from worldloom.core.settings import Positive, Settings
from worldloom.engines.engine import Engine, Workload
from worldloom.engines.user_code import importable_files

_FORWARDED = ("AWS_", "FSSPEC_", "WORLDLOOM_")
# These name files or roles of the driver's machine, and a worker has its own.
_MACHINE_SPECIFIC = ("_FILE", "_PROFILE", "_CA_BUNDLE", "AWS_CONTAINER_", "AWS_ROLE_")
_SECRET = ("KEY", "SECRET", "TOKEN", "PASSWORD")
_LARGEST_DATA_FILE = 1 << 20
_MAX_CODE_BYTES = 32 << 20


@dataclass(frozen=True, kw_only=True)
class RuntimeEnv:
    """What a worker needs from the driver: environment variables and the user's own code."""

    required_paths: tuple[str, ...] = ()  # local paths, which prove that a worker shares our disks
    variables: dict[str, str] = field(default_factory=dict, repr=False)
    search_path: tuple[str, ...] = ()  # for workers on the driver's machine
    code: bytes = field(default=b"", repr=False)  # a zip archive, for workers on other machines
    release: str = field(default_factory=lambda: version("worldloom"))
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def unpack(self) -> "tempfile.TemporaryDirectory[str] | None":
        """Apply to this process and its children. The code lasts as long as the returned folder."""
        self._check_machine()
        os.environ.update(self.variables)
        sys.path += [entry for entry in self.search_path if entry not in sys.path]
        if not self.code:
            return None
        folder = tempfile.TemporaryDirectory(prefix="worldloom-code-")
        zipfile.ZipFile(io.BytesIO(self.code)).extractall(folder.name)
        sys.path.append(folder.name)
        return folder

    def _check_machine(self) -> None:
        machine = f"the worker on {os.uname().nodename}"
        if (installed := version("worldloom")) != self.release:
            raise InputError(f"{machine} has Worldloom {installed}, and the driver {self.release}")
        for path in self.required_paths:
            if not Path(path).exists():
                raise InputError(
                    f"{machine} cannot see {path}; on a cluster, the output and all inputs must be "
                    "URLs such as s3://bucket/prefix, or folders that every machine mounts"
                )


def forwarded_variables(named: list[str], *, secrets: bool) -> dict[str, str]:
    """The driver's storage settings, and the variables that the user names."""
    excluded = _MACHINE_SPECIFIC if secrets else _MACHINE_SPECIFIC + _SECRET
    return {
        name: value
        for name, value in os.environ.items()
        if name in named
        or (name.startswith(_FORWARDED) and not any(part in name for part in excluded))
    }


def code_archive() -> bytes:
    """An archive of the uninstalled code, with its packages' small data files."""
    files = {
        name: file
        for name, file in importable_files().items()
        if file.suffix == ".py" or file.stat().st_size <= _LARGEST_DATA_FILE
    }
    if sum(file.stat().st_size for file in files.values()) > _MAX_CODE_BYTES:
        largest = max(files.values(), key=lambda file: file.stat().st_size)
        raise InputError(
            f"the plug-in code is over {_MAX_CODE_BYTES >> 20} MiB (with {largest}); install the "
            "code on the workers, and set engine.send_code to false"
        )
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name, file in files.items():
            archive.write(file, name)
    return data.getvalue() if files else b""


class Resources(Settings):
    """What one work item reserves."""

    cpus: Positive = 1
    """Cores."""
    gpus: Annotated[float, Field(ge=0)] = 0
    """A fraction lets work items share a GPU."""
    memory_gb: Annotated[float, Field(ge=0)] = 0
    """In units of 2³⁰ bytes."""

    @property
    def memory_bytes(self) -> int:
        return int(self.memory_gb * 2**30)

    def __str__(self) -> str:
        return ", ".join(f"{name}: {amount:g}" for name, amount in self if amount)


class Distributed(Engine):
    """Base class of the engines whose workers may be on other machines."""

    resources: dict[str, Resources] = {}
    """What each work item of a stage reserves, by the stage's name or under `default`."""
    variables: list[str] = []
    """Environment variables to copy to workers on other machines, besides those of storage."""
    send_code: bool = True
    """Whether to copy plug-in modules that are not installed to workers on other machines."""

    def resources_of(self, stage: str) -> Resources:
        """A stage's resources. Values that the stage does not set come from `default`."""
        overrides = self.resources.get(stage, Resources()).model_dump(exclude_unset=True)
        return self.resources.get("default", Resources()).model_copy(update=overrides)

    def obstacle(self, workload: Workload) -> str | None:
        names = ("default", *workload.stages)
        for name in self.resources:
            if name not in names:
                return f"`resources` names no stage '{name}'; {suggest(name, names)}"
        return None

    def local_runtime_env(self) -> RuntimeEnv:
        """For workers on the driver's machine."""
        return RuntimeEnv(search_path=tuple(map(os.path.abspath, sys.path)))

    def remote_runtime_env(self, workload: Workload, *, secrets: bool) -> RuntimeEnv:
        """For workers elsewhere. With `secrets`, storage credentials are forwarded too."""
        return RuntimeEnv(
            required_paths=workload.local_paths,
            variables=forwarded_variables(self.variables, secrets=secrets),
            code=code_archive() if self.send_code else b"",
        )
