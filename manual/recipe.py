"""The reference of recipe keys, from the recipe's JSON Schema."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from worldloom.core.settings import Json

OPENING = """\
# Recipe reference

<!-- Written by `make reference` from the docstrings of the settings. Edit those, not this. -->

Every key and kind, as `worldloom schema` gives them to an editor. [Recipes and runs](runs.md)
says how a recipe is written.

- A key marked † is **operational**, with all keys below it. It says how work is done and not what
  is made, so it may [change between resumes](runs.md#stopping-resuming-and-changing).
- `a.b` is the key `b` in the mapping `a`. A key with no default is null or empty.
- A bare name stands for a kind with its defaults. A kind may be
  [one of your own](../extending/other-parts.md).
- Where a `difficulty` or a `mode` chooses defaults, those here are for `easy` and `standard`.
"""
# The schema's name for each part that is chosen by `kind`: its heading, and what one is called.
# Models come before the agents that share their keys.
FAMILIES = {
    "Generator": ("Environments", "environment"),
    "Model": ("Models", "model"),
    "Agent": ("Agents", "agent"),
    "Reward": ("Rewards", "reward"),
    "Horizon": ("Horizons", "horizon"),
    "TaskSampler": ("Task samplers", "sampler"),
    "GroupFilter": ("Group filters", "filter"),
    "Dataset": ("Datasets", "dataset"),
    "Stage": ("Stages", "stage"),
    "Trainer": ("Trainers", "trainer"),
    "Engine": ("Engines", "engine"),
}
_TYPES = {"string": "text", "boolean": "true or false", "array": "list", "object": "mapping"}
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


class Row(NamedTuple):
    key: str
    type: str
    default: str
    meaning: str


Keys = dict[str, Row]


class Reference:
    def __init__(self, schema: Json) -> None:
        self._schema, self._definitions = schema, schema["$defs"]
        # Sections with a heading of their own. More join as they are referred to.
        self._headings = {
            name: key
            for key, found in schema["properties"].items()
            if (name := _section_of(found)) and name not in FAMILIES
        }
        self._models: dict[str, Keys] = {}

    def text(self) -> str:
        top = _table(self._keys(self._schema))
        families = [part for name in FAMILIES for part in self._family(name)]
        sections, written = [], 0
        while written < len(self._headings):
            name, heading = [*self._headings.items()][written]
            found, written = self._definitions[name], written + 1
            sections += [f"### {heading}", _summary(found), _table(self._keys(found))]
        titles = ["Top level", "Sections", *(title for title, _ in FAMILIES.values())]
        contents = " · ".join(_link(title, title) for title in titles)
        parts = [OPENING.strip(), contents, "## Top level", top, "## Sections", *sections]
        return "\n\n".join(filter(None, [*parts, *families])) + "\n"

    def _family(self, name: str) -> Iterator[str]:
        title, noun = FAMILIES[name]
        choices = self._definitions[name]["anyOf"]
        found = [self._definitions[_name(choice)] for choice in choices if "$ref" in choice]
        sections = {section["properties"]["kind"]["const"]: section for section in found}
        kinds = {kind: self._keys(section) for kind, section in sections.items()}
        counts = Counter(item for keys in kinds.values() for item in keys.items())
        shared = dict(item for item, count in counts.items() if count > len(kinds) / 2)
        yield f"## {title}"
        links = ", ".join(_link(f"`{kind}`", f"{kind} {noun}") for kind in kinds)
        yield links or f"None is built in. See [Adding a {noun}](../extending/{noun}.md)."
        if shared:
            yield f"Every {noun} has these keys, unless its own entry says otherwise."
            yield _table(shared)
        for kind, keys in kinds.items():
            notes, elsewhere = [_summary(sections[kind])], shared
            if name == "Model":
                self._models[kind] = keys
            elif name == "Agent" and kind in self._models:
                notes.append(f"It has the keys of the {_link('model', f'{kind} model')} too.")
                elsewhere = shared | self._models[kind]
            if lacking := [key for key in shared if key not in keys]:
                notes.append(f"It lacks {', '.join(lacking)}.")
            yield f"### `{kind}` {noun}"
            yield " ".join(notes)
            yield _table({key: row for key, row in keys.items() if elsewhere.get(key) != row})

    def _keys(self, section: Json) -> Keys:
        return {
            row.key: row
            for key, found in section["properties"].items()
            if key != "kind"
            for row in self._rows(key, found, key in section.get("required", ()))
        }

    def _rows(self, key: str, found: Json, is_required: bool) -> Iterator[Row]:
        """A small section is spelt out where it stands, with the defaults that it has there."""
        name, default = _section_of(found), found.get("default")
        inner = self._definitions.get(name, {})
        label = f"`{key}`" + " †" * found.get("operational", False)
        shown = "**required**" if is_required else _default(default)
        item = self._definitions.get(_section_of(found.get("items", {})), {})
        meaning = _summary(found) or _summary(inner) or _summary(item)
        if not self._is_small(name) or "$ref" not in found:
            has_own_table = "$ref" in found and name not in FAMILIES
            yield Row(label, self._type(found), "" if has_own_table else shown, meaning)
        elif not any(map(_summary, inner["properties"].values())):  # such as {min, max}
            ordered = {part: default[part] for part in inner["properties"]}
            yield Row(label, f"`{{{', '.join(ordered)}}}`", _default(ordered), meaning)
        else:
            if _summary(found):
                yield Row(label, "mapping", shown * is_required, meaning)
            for part, child in inner["properties"].items():
                child = child | ({"default": default[part]} if default else {})
                yield from self._rows(f"{key}.{part}", child, part in inner.get("required", ()))

    def _is_small(self, name: str | None) -> bool:
        if name is None or name in FAMILIES or name in self._headings:
            return False
        return '"items": {"$ref"' not in json.dumps(self._definitions[name])

    def _type(self, found: Json) -> str:
        if "$ref" in found:
            name = _name(found)
            if name in FAMILIES:
                return _link(*reversed(FAMILIES[name]))
            words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).capitalize()
            heading = self._headings.setdefault(name, words)
            return _link(heading.lower(), heading)
        if "anyOf" in found:
            choices = (choice for choice in found["anyOf"] if choice.get("type") != "null")
            return "; or ".join(dict.fromkeys(map(self._type, choices)))
        if "enum" in found or "const" in found:
            return ", ".join(f"`{choice}`" for choice in found.get("enum") or [found["const"]])
        word = _TYPES.get(found["type"], found["type"])
        patterns = found.get("patternProperties", {}).values()
        within = found.get("items") or next(iter(patterns), found.get("additionalProperties"))
        if isinstance(within, dict) and within:
            inner = self._type(within)
            return f"{word} of ({inner})" if "; or " in inner else f"{word} of {inner}"
        if "minimum" in found and "maximum" in found:
            least, most = (f"{found[key]:,.12g}" for key in ("minimum", "maximum"))
            return f"`{least}`" if least == most else f"{word}, {least} to {most}"
        bounds = [f"{sign} {found[key]:,.12g}" for key, sign in _BOUNDS.items() if key in found]
        return f"{word} {', '.join(bounds)}".strip()


def _section_of(found: Json) -> str | None:
    """The definition that a key's value has, if it has one."""
    return next((_name(c) for c in found.get("anyOf", [found])[:1] if "$ref" in c), None)


def _name(reference: Json) -> str:
    return reference["$ref"].rpartition("/")[2]


def _summary(found: Json) -> str:
    """The first paragraph, since the rest of a class's docstring is for programmers."""
    text = " ".join(found.get("description", "").partition("\n\n")[0].split())
    return re.sub(r"`[^`]*`|(<\w+>|\{\w+\})", lambda m: f"`{m[0]}`" if m[1] else m[0], text)


def _default(value: Any) -> str:
    return "" if value in (None, "", [], {}) else f"`{_yaml(value)}`"


def _yaml(value: Any) -> str:
    if isinstance(value, dict):
        given = (f"{key}: {_yaml(v)}" for key, v in value.items() if v is not None)
        return f"{{{', '.join(given)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")


def _link(text: str, heading: str) -> str:
    return f"[{text}](#{heading.lower().replace(' ', '-')})"


def _table(keys: Keys) -> str:
    cells = ([cell.replace("|", "\\|") for cell in row] for row in keys.values())
    lines = [f"| {' | '.join(row)} |" for row in cells]
    head = ["| Key | Type | Default | Meaning |", "|---|---|---|---|"]
    return "\n".join([*head, *lines]) if lines else ""
