"""What a worker on another machine needs from the driver: settings and the user's own code."""

import io
import os
import sys
import sysconfig
import tempfile
import uuid
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from worldloom.core.errors import InputError

_FORWARDED = ("AWS_", "FSSPEC_", "WORLDLOOM_")
# These name files or roles of the driver's machine, and a worker has its own.
_OF_ONE_MACHINE = ("_FILE", "_PROFILE", "_CA_BUNDLE", "AWS_CONTAINER_", "AWS_ROLE_")
_SECRET = ("KEY", "SECRET", "TOKEN", "PASSWORD")
_LARGEST_DATA_FILE = 1 << 20
_MOST_CODE_BYTES = 32 << 20


@dataclass(frozen=True, kw_only=True)
class Kit:
    landmarks: tuple[str, ...] = ()  # local paths, which prove that a worker shares our disks
    variables: dict[str, str] = field(default_factory=dict, repr=False)
    search_path: tuple[str, ...] = ()  # for workers on the driver's machine
    code: bytes = field(default=b"", repr=False)  # a zip archive, for those elsewhere
    release: str = field(default_factory=lambda: version("worldloom"))
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def unpack(self) -> "tempfile.TemporaryDirectory[str] | None":
        """Make this process, and so its children, like the driver. Keep the folder returned."""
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
        if (theirs := version("worldloom")) != self.release:
            raise InputError(f"{machine} has Worldloom {theirs}, and the driver {self.release}")
        for path in self.landmarks:
            if not Path(path).exists():
                raise InputError(
                    f"{machine} cannot see {path}; on a cluster, the output and all inputs must be "
                    "URLs such as s3://bucket/prefix, or folders that every machine mounts"
                )


def forwarded_variables(named: list[str], *, secrets: bool) -> dict[str, str]:
    """The driver's storage settings, and the variables that the user names."""
    kept_back = _OF_ONE_MACHINE if secrets else _OF_ONE_MACHINE + _SECRET
    return {
        name: value
        for name, value in os.environ.items()
        if name in named
        or (name.startswith(_FORWARDED) and not any(part in name for part in kept_back))
    }


def user_code() -> bytes:
    """The modules and packages of each folder from which uninstalled code has been imported."""
    files: dict[str, Path] = {}
    for folder in _uninstalled_folders():
        parts = [part for part in sorted(folder.iterdir()) if _is_importable(part)]
        if any(map(_is_imported, parts)):
            found = {str(f.relative_to(folder)): f for part in parts for f in _files_of(part)}
            files = found | files  # as on the search path, the first of a name wins
    if sum(file.stat().st_size for file in files.values()) > _MOST_CODE_BYTES:
        largest = max(files.values(), key=lambda file: file.stat().st_size)
        raise InputError(
            f"the plug-in code is over {_MOST_CODE_BYTES >> 20} MiB (with {largest}); install it "
            "on the workers, and set engine.send_code to false"
        )
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name, file in files.items():
            archive.write(file, name)
    return data.getvalue() if files else b""


def _uninstalled_folders() -> list[Path]:
    standard = Path(sysconfig.get_path("stdlib")).resolve()
    return [
        folder
        for folder in dict.fromkeys(Path(entry).resolve() for entry in sys.path)
        if folder.is_dir()
        and not folder.is_relative_to(standard)
        and {"site-packages", "dist-packages"}.isdisjoint(folder.parts)
    ]


def _is_importable(part: Path) -> bool:
    if part.name == "worldloom" or not part.stem.isidentifier():
        return False
    return part.suffix == ".py" or os.path.isfile(part / "__init__.py") or _is_imported(part)  # noqa: PTH113


def _is_imported(part: Path) -> bool:
    spec = getattr(sys.modules.get(part.stem), "__spec__", None)
    places = (spec.submodule_search_locations or [spec.origin]) if spec else []
    return any(place and Path(place).resolve() == part.resolve() for place in places)


def _files_of(part: Path) -> Iterator[Path]:
    """A module, or a package with its small data files."""
    if part.is_file():
        if part.suffix == ".py" or part.stat().st_size <= _LARGEST_DATA_FILE:
            yield part
    elif part.is_dir() and part.name != "__pycache__":
        for child in sorted(part.iterdir()):
            if not child.name.startswith("."):
                yield from _files_of(child)
