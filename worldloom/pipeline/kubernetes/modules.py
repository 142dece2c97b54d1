"""The user's own code that a recipe needs and an image lacks."""

import ast
import importlib.util
import re
from collections.abc import Iterator
from pathlib import Path

from worldloom.core.errors import InputError
from worldloom.pipeline.kubernetes.variables import values_in
from worldloom.pipeline.recipe.loading import LoadedRecipe

_MODULE_PATH = re.compile(r"(\w+)[\w.]*:\w+")


def plugin_files(loaded: LoadedRecipe) -> dict[str, bytes]:
    """The modules beside the recipe that it names, and those that they import, by their paths."""
    folders = {Path(loaded.folder), Path.cwd()}
    texts = (value for _, value in values_in(loaded.document.tree) if isinstance(value, str))
    wanted = {found[1] for found in map(_MODULE_PATH.fullmatch, texts) if found}
    seen, files = {"worldloom"}, {}
    while wanted := wanted - seen:
        seen.add(name := wanted.pop())
        for folder, file in _files_of(name, folders):
            try:
                content = file.read_bytes()
                if file.suffix == ".py":
                    wanted.update(_imports(ast.parse(content)))
            except (OSError, SyntaxError, ValueError) as error:
                raise InputError(f"cannot attach {file} to the job: {error}") from error
            files[file.relative_to(folder).as_posix()] = content
    return dict(sorted(files.items()))


def _files_of(name: str, folders: set[Path]) -> Iterator[tuple[Path, Path]]:
    """A module's file or all of a package's, if Python finds it in one of the folders."""
    try:
        spec = importlib.util.find_spec(name)
    except ValueError:  # such as __main__
        return
    if spec is None:
        return
    for place in map(Path, spec.submodule_search_locations or [spec.origin or ""]):
        if place.is_absolute() and place.parent in folders:
            # A folder without __init__.py may hold anything, so only its modules are taken.
            pattern = "*" if spec.origin else "*.py"
            for file in place.rglob(pattern) if place.is_dir() else [place]:
                parts = file.relative_to(place.parent).parts
                if file.is_file() and not any(p[0] == "." or p == "__pycache__" for p in parts):
                    yield place.parent, file


def _imports(module: ast.Module) -> Iterator[str]:
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
