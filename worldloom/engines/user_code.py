"""The one collector of the user's own code: to pin it, and to send it to workers and pods.

Code is the user's own if it lies outside the standard library and `site-packages`. Pins hash single
modules (`modules_by_key`). Workers and pods get whole packages, whose files `_package_files` lists.
"""

import ast
import functools
import importlib.util
import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from pydantic import BaseModel

from worldloom.core.plugins import Plugin
from worldloom.core.util.trees import Key, settings_within

_MODULE_PATH = re.compile(r"([^\W\d][\w.]*):[\w.]+")
_IMPORTERS = ("import_module", "__import__")


def modules_by_key(settings: BaseModel) -> dict[Key, dict[str, Path]]:
    """For each key that names code: the files of that code and of the local modules it imports."""
    files: dict[Key, dict[str, Path]] = {}
    for key, plugin in settings_within(settings, Plugin):
        packages = {_top(name) for name in (type(plugin).__module__, *plugin.modules)}
        names = [base.__module__ for base in type(plugin).__mro__]
        names += [*plugin.modules, *_module_named_by(plugin.kind)]
        files[key] = _imported_from(names, packages)
    for key, text in settings_within(settings, str):
        if key[-1] != "kind":
            files[key] = _imported_from(_module_named_by(text), set())
    return {key: modules for key, modules in files.items() if modules}


def packages_of(modules: Iterable[str]) -> dict[Path, dict[str, Path]]:
    """The files of the modules' packages and of all that those import, by package location."""
    pending, seen, packages = {*map(_top, modules)}, set[str](), {}
    while pending := pending - seen:
        seen.add(name := pending.pop())
        for location in _locations(spec := _find(name)):
            if spec and not _is_installed(location):
                # A folder without __init__.py may hold anything, and a pod's files are stored.
                packages[location] = _package_files(location, with_data=bool(spec.origin))
                for file in packages[location].values():
                    pending.update(map(_top, _imports(file, "")))
    return packages


def importable_files() -> dict[str, Path]:
    """The modules and packages of each folder from which uninstalled code has been imported."""
    files: dict[str, Path] = {}
    for folder in dict.fromkeys(Path(entry).resolve() for entry in sys.path):
        if folder.is_dir() and not _is_installed(folder):
            packages = [path for path in sorted(folder.iterdir()) if _is_importable(path)]
            for package in packages if any(map(_is_imported, packages)) else ():
                files = (
                    _package_files(package, with_data=True) | files
                )  # the first on sys.path wins
    return files


def module_file(name: str) -> Path | None:
    """Where a module's code lies. Finding it imports nothing."""
    spec = _find(name)
    return Path(spec.origin) if spec and spec.has_location and spec.origin else None


def _imported_from(names: Iterable[str], packages: set[str]) -> dict[str, Path]:
    """Installed code is followed only within `packages`, which are a plug-in's own."""
    pending, seen, files = set(names), set[str](), {}
    while pending := pending - seen:
        seen.add(name := pending.pop())
        locations = _locations(_find(_top(name)))
        if _top(name) not in packages and all(map(_is_installed, locations)):
            continue
        parent = name.rpartition(".")[0]
        pending.add(parent or name)
        if (file := module_file(name)) and file.is_file():
            files[name] = file
            pending.update(_imports(file, name if file.stem == "__init__" else parent))
            pending.update(_module_attributes(name))
    return files


def _module_attributes(name: str) -> Iterator[str]:
    """The modules that are attributes of a loaded module, perhaps imported by a computed name."""
    for value in list(vars(sys.modules[name]).values()) if name in sys.modules else ():
        # A package also holds those of its modules that anyone else has imported.
        if type(value) is ModuleType and not value.__name__.startswith(f"{name}."):
            yield value.__name__


def _find(name: str) -> ModuleSpec | None:
    parent = name.rpartition(".")[0]
    if _top(name) == "worldloom" or not all(name.split(".")):
        return None
    with suppress(ImportError, ValueError):  # such as __main__
        if not parent or name in sys.modules:
            return importlib.util.find_spec(name)
        if (parent_spec := _find(parent)) and parent_spec.submodule_search_locations:
            # Asked by its last name, since the finder would look for the parent in sys.modules.
            last = name.rpartition(".")[2]
            return PathFinder.find_spec(last, _folders_of(parent_spec, parent))
    return None


def _folders_of(spec: ModuleSpec, name: str) -> list[str]:
    parent, _, last = name.rpartition(".")
    if spec.origin or not parent or name in sys.modules:
        return [*(spec.submodule_search_locations or ())]
    parent_spec = _find(parent)  # a nested folder without __init__.py, which lies within its parent
    return (
        [f"{folder}/{last}" for folder in _folders_of(parent_spec, parent)] if parent_spec else []
    )


def _imports(file: Path, package: str) -> set[str]:
    """The names that a file may import, also within functions. Not all of them are modules."""
    if file.suffix != ".py":
        return set()
    return _imports_in(file.read_bytes(), package)


@functools.lru_cache(1024)
def _imports_in(source: bytes, package: str) -> set[str]:
    names: set[str] = set()
    with suppress(SyntaxError, ValueError):  # importing the file will say what is wrong
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                if base := _resolve("." * node.level + (node.module or ""), package):
                    names.update([base, *(f"{base}.{alias.name}" for alias in node.names)])
            elif isinstance(node, ast.Call) and node.args:
                called = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
                first = node.args[0]
                if called in _IMPORTERS and isinstance(first, ast.Constant):
                    names.add(_resolve(str(first.value), package))
    return names - {""}


def _resolve(name: str, package: str) -> str:
    try:
        return importlib.util.resolve_name(name, package)
    except ImportError:
        return ""


def _module_named_by(text: str) -> list[str]:
    return [match[1]] if (match := _MODULE_PATH.fullmatch(text)) else []


def _top(name: str) -> str:
    return name.partition(".")[0]


def _locations(spec: ModuleSpec | None) -> list[Path]:
    """A module's file, or a package's folders."""
    locations = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    return [
        Path(location).absolute() for location in locations if location and Path(location).exists()
    ]


def _is_installed(path: Path) -> bool:
    path = path.resolve()
    is_standard = path.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve())
    return is_standard or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _is_importable(part: Path) -> bool:
    if part.name == "worldloom" or not part.stem.isidentifier():
        return False
    return part.suffix == ".py" or os.path.isfile(part / "__init__.py") or _is_imported(part)  # noqa: PTH113


def _is_imported(part: Path) -> bool:
    spec = getattr(sys.modules.get(part.stem), "__spec__", None)
    return any(location.resolve() == part.resolve() for location in _locations(spec))


def _package_files(location: Path, *, with_data: bool) -> dict[str, Path]:
    """The files of a module or package, by their paths below the folder that holds it."""
    files = (file for file in _visible_files(location) if with_data or file.suffix == ".py")
    return {file.relative_to(location.parent).as_posix(): file for file in files}


def _visible_files(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir() and path.name != "__pycache__":
        for child in sorted(path.iterdir()):
            if not child.name.startswith("."):
                yield from _visible_files(child)
