"""Applying the recipe's `patch` keys to a pod template."""

from typing import Any

from worldloom.core.errors import InputError
from worldloom.core.settings import Json
from worldloom.pipeline.recipe.cluster import Patch

_BY_NAME = ("containers", "initContainers", "env", "volumes", "volumeMounts", "ports")


def patched(template: Json, *patches: Patch) -> Json:
    """The labels that a template has are how its pods are found, so they must stay."""
    own = template["metadata"]["labels"]
    for patch in patches:
        template = _merged(template, patch, "")
    labels = template.get("metadata", {}).get("labels", {})
    for name in (name for name in own if labels.get(name) != own[name]):
        raise InputError(f"cluster: a `patch` changes the label {name}, which Worldloom needs")
    return template


def _merged(value: Any, patch: Any, key: str) -> Any:
    """Mappings merge, and null deletes. Lists of named things merge by name; others replace."""
    if isinstance(patch, dict):
        merged = dict(value) if isinstance(value, dict) else {}
        for name, change in patch.items():
            merged[name] = _merged(merged.get(name), change, name)
        return {name: each for name, each in merged.items() if each is not None}
    if key not in _BY_NAME or not isinstance(patch, list):
        return patch
    items = list(value or ())
    for change in patch:
        if not isinstance(change, dict):
            raise InputError(f"cluster: in a `patch`, each of the {key} should be a mapping")
        name = change.get("name")  # without one, the change is for all
        if name is not None and all(item.get("name") != name for item in items):
            items.append({"name": name})
        items = [_merged(i, change, "") if name in (None, i.get("name")) else i for i in items]
    return items
