"""What a changed recipe may change in a run that has committed work."""

from collections.abc import Iterator, Sequence
from typing import Any

from worldloom.core.settings import operational_keys, without
from worldloom.pipeline.recipe.document import Key
from worldloom.pipeline.recipe.loading import LoadedRecipe
from worldloom.pipeline.recipe.model import OPTIONAL_STAGES
from worldloom.storage.log import Log

_NEW_OUTPUT = "restore it, or write to another output"
_REMEDIES = {
    "explore": "raise curriculum.rounds to use it in further rounds, or write to another output",
    "distill": "raise curriculum.rounds to use it in further rounds, or distil the same episodes "
    "anew in another output with `from: [{output}]`",
}
_ABSENT = object()


def changed_keys(loaded: LoadedRecipe, log: Log) -> list[Key]:
    """The keys in which a recipe differs from the run's, operational ones aside."""
    if not log.recipe:
        return []
    ignored = operational_keys(loaded.recipe)
    given = loaded.recipe.model_dump(mode="json", by_alias=True, exclude_unset=True)
    return list(
        _differences(without(log.recipe, ignored), without(loaded.stored, ignored), given, ())
    )


def refusals(
    loaded: LoadedRecipe, log: Log, changed: Sequence[Key], stages_left: set[str]
) -> Iterator[tuple[Key, str]]:
    """The changes that would have to reach back into committed work, each with its remedy."""
    recipe = loaded.recipe
    stages_done = {manifest.stage for manifest in log.manifests}
    generated = {block.environment for block in log.blocks.values() if block.root == log.url}
    for key in changed:
        # Where all scenes are inherited, the seed has still decided episodes and samples.
        stage = "explore" if key == ("seed",) and not generated else _stage_that_reads(key)
        if key == ("curriculum", "rounds"):
            played = max(
                manifest.round for manifest in log.manifests if manifest.stage != "generate"
            )
            if recipe.curriculum.rounds < played:
                yield key, f"the run already has {played} rounds; it can only grow"
        elif key == ("from",):
            if stages_done != {"recipe"}:
                yield key, f"the run has already started; {_NEW_OUTPUT}"
        elif stage == "generate":
            affected = generated & {key[1]} if key[0] == "environments" else generated
            if affected and not _adds_scenes(key, log.recipe, loaded.stored):
                yield key, f"scenes were already made with {_old(log, key)}; {_NEW_OUTPUT}"
        elif stage:
            if stage == "explore" and stage not in stages_done | stages_left:
                stage = "distill"
            if stage not in stages_left:
                remedy = _REMEDIES.get(stage, _REMEDIES["explore"]).format(output=log.url)
                yield key, f"every round is past {stage}, with {_old(log, key)}; {remedy}"


def _stage_that_reads(key: Key) -> str | None:
    if key[0] == "environments":
        return "explore" if key[2:3] in (("agent",), ("horizon",), ("weight",)) else "generate"
    readers = {"seed": "generate", "splits": "generate", "datasets": "distill", "name": None}
    readers |= {section: stage for stage, section in OPTIONAL_STAGES.items()}
    return readers.get(key[0], "explore")


def _adds_scenes(key: Key, old: Any, new: Any) -> bool:
    before, after = _at(old, key), _at(new, key)
    if key[2:] == ("scenes", "procedural"):
        return before is not None and after is not None and after > before
    if key[2:] == ("scenes", "path"):  # the inputs themselves are compared by content
        return before is not None and after is not None
    # Names may join a split's list; a stored scene that would change its split is refused later.
    lists = key[0] == "splits" and isinstance(before, list) and isinstance(after, list)
    return lists and set(before) <= set(after)


def _differences(old: Any, new: Any, given: Any, above: Key) -> Iterator[Key]:
    if (
        isinstance(old, list)
        and isinstance(new, list)
        and above == ("datasets",)
        and len(old) == len(new)
    ):
        old, new, given = (
            {str(i): item for i, item in enumerate(x or [])} for x in (old, new, given)
        )
    if isinstance(old, dict) and isinstance(new, dict) and old.get("kind") == new.get("kind"):
        given = given if isinstance(given, dict) else {}
        for key in {**old, **new}:
            # A key that is newer than the run, and left at its default, is no change.
            if key in old or key in given:
                before, after = old.get(key, _ABSENT), new.get(key, _ABSENT)
                yield from _differences(before, after, given.get(key), (*above, key))
    elif old != new:
        yield above


def _at(tree: Any, key: Key) -> Any:
    for part in key:
        tree = tree[int(part)] if isinstance(tree, list) else (tree or {}).get(part)
    return tree


def _old(log: Log, key: Key) -> str:
    value = _at(log.recipe, key)
    if value is None:
        return "this key unset"
    return "other settings" if isinstance(value, dict | list) else f"the value {value}"
