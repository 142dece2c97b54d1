"""Today's public surface, as facts about named things."""

import dataclasses
import importlib
import inspect
import json
import pkgutil
import re
from collections.abc import Iterator
from typing import Any, get_type_hints

import typer.main
from pydantic import BaseModel

import worldloom
from tests.needs import ROOT
from tests.surface.comparing import REQUIRED, Surface
from tests.surface.documented import documented_imports
from worldloom.cli import app
from worldloom.pipeline.exports import FORMATS
from worldloom.pipeline.recipe.schema import recipe_schema
from worldloom.pipeline.recipe.stages import BUILT_IN
from worldloom.storage.tables import TABLES

Entries = Iterator[tuple[str, list[str]]]

# Members that other modules of the package need, and users are not promised.
INTERNAL = {
    "Run": "__init__ log scene_to_play",
    "Episode": "__init__ system_fields replay",
    "Atlas": "__init__ found drawn node visit take see see_all save has_seen sight earlier",
    "Graph": "__init__ edges position node_at state_at exits_at counts_at entries_at path_at "
    "usable figures",
    "Job": "__init__ folder home exporter secrets logged gpus precision state_folder "
    "discard_states",
    "Material": "__init__ sights archive walks walk look_the_same",
    "Drawer": "__init__ tells keep_plain spare_paths discard",
    "Played": "__init__",
    "History": "__init__ blank take record",
    "Client": "marks scores_in_turn",
    "Request": "check_fits",
    "GraphDataset": "draft check_row template_choices",
    "EpisodeDataset": "drafts check_row",
    "Scored": "chances",
    "Trainer": "external ranks",
    "Findings": "__init__ problem skip replaying add",
}
_INTERNAL_PARAMETERS = ("progress", "flags")  # the commands' own
_PROTOCOLS = ("__init__", "__iter__", "__len__", "__contains__", "__enter__", "__fspath__")
_BOUNDS = {
    **dict.fromkeys(("minimum", "minItems", "minLength"), "at least"),
    **dict.fromkeys(("maximum", "maxItems", "maxLength"), "at most"),
    "exclusiveMinimum": "above",
    "exclusiveMaximum": "below",
}


def surfaces() -> dict[str, Surface]:
    parts = {"python": _python(), "commands": _commands(), "recipe": _recipe(), "tables": _tables()}
    return {part: _gathered(entries) for part, entries in parts.items()}


def public_names() -> dict[str, Any]:
    packages = [worldloom] + [
        importlib.import_module(found.name)
        for found in pkgutil.iter_modules(worldloom.__path__, "worldloom.")
        if found.ispkg
    ]
    exported = [(p.__name__, name) for p in packages for name in getattr(p, "__all__", ())]
    return {
        f"{module}.{name}": getattr(importlib.import_module(module), name)
        for module, name in (*exported, *documented_imports())
    }


def _gathered(entries: Entries) -> Surface:
    surface: Surface = {}
    for subject, facts in entries:
        surface[subject] = list(dict.fromkeys([*surface.get(subject, ()), *facts]))
    return surface


def _python() -> Entries:
    names = public_names()
    # Exports for verl name this class, which cannot be imported without verl.
    if "class EpisodeLoop(" in (ROOT / "worldloom/pipeline/loops/verl.py").read_text():
        yield "worldloom.pipeline.loops.verl.EpisodeLoop", ["class"]
    classes = {found for found in names.values() if inspect.isclass(found)}
    for name, found in names.items():
        if not callable(found):
            yield name, ["constant"]
            continue
        if found not in classes:
            yield from _function(name, found)
            continue
        bases = [base for base in found.__mro__[1:] if base in classes]
        yield name, ["class", *(f"is a {base.__name__}" for base in bases)]
        inherited = {owner for base in bases for owner in base.__mro__}
        hidden = INTERNAL.get(found.__name__, "").split()
        for member in _members(found, inherited):
            if member not in hidden and (member in _PROTOCOLS or not member.startswith("_")):
                yield from _member(f"{name}.{member}", found, member)


def _members(found: type, inherited: set[type]) -> list[str]:
    """The keys of settings are left to the recipe's part."""
    names: list[str] = []
    for owner in found.__mro__:
        if owner.__module__.startswith("worldloom") and owner not in inherited:
            names += [*vars(owner), *inspect.get_annotations(owner)]
            names += re.findall(r"\bself\.(\w+)(?=(?:, self\.\w+)*(?:: [^=\n]+)? = )", _init(owner))
    keys = [*found.model_fields, *dir(BaseModel)] if issubclass(found, BaseModel) else []
    return sorted(set(names) - set(keys))


def _init(owner: type) -> str:
    is_written = "__init__" in vars(owner) and not dataclasses.is_dataclass(owner)
    return inspect.getsource(owner.__init__) if is_written else ""


def _member(subject: str, owner: type, name: str) -> Entries:
    found = inspect.getattr_static(owner, name, None)
    if inspect.isfunction(found) or isinstance(found, classmethod):
        yield from _function(subject, getattr(found, "__func__", found), is_method=True)
    elif name in getattr(owner, "_fields", ()):
        defaults = owner._field_defaults
        place = f"position {owner._fields.index(name) + 1}"
        yield subject, [place, _default(defaults.get(name, inspect.Parameter.empty))]
    else:
        yield subject, ["attribute", *[REQUIRED] * getattr(found, "__isabstractmethod__", False)]


def _function(subject: str, function: Any, is_method: bool = False) -> Entries:
    """Users write the abstract methods, so one more parameter of those breaks their code."""
    is_abstract = getattr(function, "__isabstractmethod__", False)
    yield subject, ["function", *[REQUIRED] * is_abstract]
    parameters = list(inspect.signature(function).parameters.values())[is_method:]
    for place, parameter in enumerate(parameters, start=1):
        if parameter.name in _INTERNAL_PARAMETERS:
            continue
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            yield f"{subject}.{parameter.kind.description.replace(' ', '-')}", ["parameter"]
            continue
        facts = [f"position {place}"] * (parameter.kind is not parameter.KEYWORD_ONLY)
        facts += [REQUIRED if is_abstract else _default(parameter.default)]
        yield f"{subject}.{parameter.name}", facts


def _default(value: Any) -> str:
    if value is inspect.Parameter.empty:
        return REQUIRED
    is_plain = value is None or type(value) in (bool, int, float, str, tuple, dict)
    return f"default {value!r}" if is_plain else "has a default"


def _commands(command: Any = None, subject: str = "worldloom") -> Entries:
    if command is None:
        command = typer.main.get_command(app)
        yield "worldloom.export.--format", [f"takes {format}" for format in FORMATS]
        yield "worldloom.run.--until", [f"takes {stage}" for stage in BUILT_IN]
    yield subject, ["command"]
    arguments = [found for found in command.params if found.param_type_name == "argument"]
    for found in command.params:
        name, *aliases = [*found.opts, *found.secondary_opts]
        if found in arguments:
            name = f"argument-{arguments.index(found) + 1}"
        words = re.findall(r"\w+", str(get_type_hints(command.callback)[found.name]))
        facts = [next((type for type in ("bool", "int", "float") if type in words), "text")]
        facts += ["repeats"] * ("list" in words) + [f"also {alias}" for alias in aliases]
        facts += [REQUIRED if found.required else f"default {found.default}"]
        yield f"{subject}.{name}", facts
    for name, below in getattr(command, "commands", {}).items():
        yield from _commands(below, f"{subject}.{name}")


def _recipe() -> Entries:
    """Keys go by their paths, since the names of the classes behind them are not public."""
    schema = recipe_schema()
    definitions = schema["$defs"]
    families = {name: found["anyOf"] for name, found in definitions.items() if "anyOf" in found}

    def walk(subject: str, node: dict[str, Any], default: Any = None) -> Entries:
        if name := node.get("$ref", "").rpartition("/")[2]:
            if name in families:
                yield subject, [f"takes any {name}"]
            else:
                yield from walk(subject, definitions[name], default)
        for choice in node.get("anyOf", ()):
            yield from walk(subject, choice, default)
        choices = node.get("enum") or [node["const"]] if {"enum", "const"} & set(node) else []
        types = [] if choices else node.get("type", [])
        facts = [f"takes {json.dumps(choice)}" for choice in choices]
        facts += [f"takes {type}" for type in ([types] if isinstance(types, str) else types)]
        yield subject, facts + [f"{word} {node[k]:g}" for k, word in _BOUNDS.items() if k in node]
        items = [node.get("items"), node.get("additionalProperties")]
        for item in (*items, *node.get("patternProperties", {}).values()):
            if isinstance(item, dict) and item:
                yield from walk(f"{subject}.*", item)
        for key, child in node.get("properties", {}).items():
            if key == "kind":
                continue
            given = default if isinstance(default, dict) and key in default else {}
            own = given.get(key, child.get("default"))
            yield from walk(f"{subject}.{key}", child, own)
            facts = ["operational"] * child.get("operational", False)
            if key in node.get("required", ()):
                facts.append(REQUIRED)
            elif not (isinstance(own, dict) and own and "kind" not in own):  # each key has its own
                shown = own["kind"] if isinstance(own, dict) and own else own
                facts.append(f"default {json.dumps(shown, ensure_ascii=False)}")
            yield f"{subject}.{key}", facts

    yield from walk("recipe", schema)
    for family, choices in families.items():
        for kind in (definitions[c["$ref"].rpartition("/")[2]] for c in choices if "$ref" in c):
            yield from walk(f"{family}:{kind['properties']['kind']['const']}", kind)


def _tables() -> Entries:
    for table, schema in TABLES.items():
        yield table, ["table"]
        for column in schema:
            yield f"{table}.{column.name}", [str(column.type)]
