"""The references of the command line and of Python, from help texts and docstrings."""

import importlib
import inspect
import re
from collections.abc import Iterator
from typing import Any

import typer.main

from manual.recipe import Reference
from worldloom.cli import app
from worldloom.pipeline.recipe.schema import recipe_schema

_NOTICE = "<!-- Written by `make reference` from the code. Edit that, not this. -->"
_PROMISE = "Later releases keep the names that the manual's other pages show. Others may change."
_PACKAGES = (
    *("", ".pipeline", ".report", ".generators", ".agents", ".models"),
    *(".supervision", ".graphs", ".curricula", ".training"),
)


def references() -> dict[str, str]:
    """The text of each page, by its path in `docs`."""
    statuses = (
        "The exit status is 0 when done, 1 when work failed, 2 for bad input and 130 after Ctrl-C."
    )
    pages = {
        "cli": ["# Command reference", _NOTICE, statuses, *_commands(typer.main.get_command(app))],
        "python": ["# Python reference", _NOTICE, _PROMISE, *_packages()],
    }
    texts = {f"reference/{name}.md": "\n\n".join(parts) + "\n" for name, parts in pages.items()}
    return texts | {"reference/recipe.md": Reference(recipe_schema()).text()}


def _commands(group: Any, prefix: str = "worldloom") -> Iterator[str]:
    for name, command in sorted(getattr(group, "commands", {}).items()):
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        yield f"## {prefix} {name}"
        yield _prose(command.help)
        usage = [p.metavar if p.required else f"[{p.metavar}]" for p in arguments]
        yield f"```\n{' '.join([prefix, name, *usage])} [OPTIONS]\n```"
        if command.params:
            rows = (_parameter(p, p in arguments) for p in command.params)
            yield "\n".join(["| Argument or option | Default | Meaning |", "|---|---|---|", *rows])
        yield from _commands(command, f"{prefix} {name}")


def _parameter(found: Any, is_argument: bool) -> str:
    name = " ".join(filter(None, [None if is_argument else found.opts[0], found.metavar]))
    default = "" if found.default is None or found.default is False else f"`{found.default}`"
    meaning = _prose(found.help or "").replace("|", "\\|")
    return f"| `{name}` | {'required' if found.required else default} | {meaning} |"


def _packages() -> Iterator[str]:
    for suffix in _PACKAGES:
        package = importlib.import_module(f"worldloom{suffix}")
        yield f"## {package.__name__}"
        yield _prose(package.__doc__ or "")
        for name in sorted(package.__all__):
            found = getattr(package, name)
            if inspect.isclass(found) or inspect.isfunction(found):
                yield from _entry(name, found)


def _entry(name: str, found: Any) -> Iterator[str]:
    yield f"### {name}"
    if inspect.isfunction(found) or inspect.isfunction(vars(found).get("__init__")):
        yield f"`{name}{_signature(found)}`"
    yield _prose(found.__doc__)
    if inspect.isclass(found) and (members := "\n".join(_members(found))):
        yield members


def _members(owner: type) -> Iterator[str]:
    """Those that have a docstring."""
    for name, member in vars(owner).items():
        function = getattr(member, "fget", None) or getattr(member, "__func__", member)
        if inspect.isfunction(function) and function.__doc__ and not name.startswith("_"):
            call = name if isinstance(member, property) else f"{name}{_signature(function)}"
            yield f"- `{call}`: {' '.join(_prose(function.__doc__).split())}"


def _signature(function: Any) -> str:
    """Without annotations, and without defaults whose text depends on the platform."""
    parameters = [
        parameter.replace(annotation=parameter.empty, default=_default(parameter.default))
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return str(inspect.Signature(parameters)).replace("Ellipsis", "...")


def _default(value: Any) -> Any:
    is_plain = value in (None, inspect.Parameter.empty) or type(value) in (bool, int, float, str)
    return value if is_plain else ...


def _prose(docstring: str) -> str:
    """Markdown, in which a docstring's arguments are a list, and tags stay text."""
    text = inspect.cleandoc(docstring)
    text = re.sub(r"^(Args|Returns|Raises):\n {4}(?=\S)", r"**\1**\n\n    ", text, flags=re.M)
    text = re.sub(r"^ {4}([\w, ]+): ", r"- `\1`: ", text, flags=re.M)
    text = re.sub(r"\n {8}(?=\S)", " ", text).replace("**Returns**\n\n    ", "**Returns** ")
    return re.sub(r"`[^`]*`|(</?\w+>)", lambda m: f"`{m[0]}`" if m[1] else m[0], text)
