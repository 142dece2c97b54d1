"""What a changed recipe may change in a run that has committed work."""

from collections.abc import Iterator, Sequence
from typing import Any

from worldloom.core.settings import operational_keys, without
from worldloom.core.util.trees import Key, value_at
from worldloom.pipeline.recipe.loading import LoadedRecipe
from worldloom.pipeline.recipe.stages import (
    DISTILL,
    EXPLORE,
    GENERATE,
    INHERIT,
    NOT_STAGES,
    NOTE_MANIFEST,
    PLUG_IN,
    STOP,
    StageSpec,
    first_reader,
    spec_of,
)
from worldloom.storage.log import Log

_NEW_OUTPUT = "restore it, or write to another output"
_MORE_ROUNDS = "raise curriculum.rounds to use it in further rounds"
_RESTART_CURRICULUM = "change what stopped the curriculum too, to use it in further rounds"
_CURRICULUM_STAGES = ("curriculum", "stages")
_LISTS = (("datasets",), ("stages",), _CURRICULUM_STAGES)  # their items are compared one by one
_ABSENT = object()
# What runs of 0.1.0 store for a `filtered_bc` whose recipe has no `replay`.
_REPLAY_OF_FIRST_RELEASE = {"recency": 0.5, "balance": "environment", "rounds": None}


def changed_keys(loaded: LoadedRecipe, log: Log) -> list[Key]:
    """The keys in which a recipe differs from the run's, operational ones aside."""
    if not log.recipe:
        return []
    ignored = operational_keys(loaded.recipe)
    explicit = loaded.recipe.model_dump(mode="json", by_alias=True, exclude_unset=True)
    old, new = (without(tree, ignored) for tree in (loaded.comparable(log.recipe), loaded.stored))
    if log.sources and [source.url for source in log.sources] == loaded.recipe.sources:
        old["from"] = new["from"]  # the same runs, which may have moved
    return list(_differences(old, new, explicit, ()))


def refusals(
    loaded: LoadedRecipe, log: Log, changed: Sequence[Key], pending: set[str]
) -> Iterator[tuple[Key, str]]:
    """The changes that would have to reach back into committed work, each with its remedy."""
    recipe, stages_left = loaded.recipe, set(map(spec_of, pending))
    stages_done = {spec_of(m.stage) for m in log.manifests if m.stage not in NOT_STAGES}
    generated = {block.environment for block in log.blocks.values() if block.root == log.url}
    last = next((manifest for manifest in reversed(log.manifests) if manifest.round), None)
    is_stopped = last is not None and last.stage == STOP.name
    for key in changed:
        # Where all scenes are inherited, the seed has still decided episodes and samples.
        stage = EXPLORE if key == ("seed",) and not generated else first_reader(key)
        if key == ("curriculum", "rounds"):
            begun = max(manifest.round for manifest in log.manifests)
            if recipe.curriculum.rounds < begun:
                yield key, f"the run already has {begun} rounds; it can only grow"
        elif stage is INHERIT:
            if stages_done:
                yield key, f"the run has already started; {_NEW_OUTPUT}"
        elif stage is GENERATE:
            affected = generated & {key[1]} if key[0] == "environments" else generated
            if affected and not _adds_scenes(key, log.recipe, loaded.stored):
                yield key, f"scenes were already made with {_describe_old(log, key)}; {_NEW_OUTPUT}"
        elif problem := _curriculum_stage_problem(key, loaded, log) or _model_problem(
            key, loaded, log
        ):
            yield key, problem
        elif key == ("agent",) and EXPLORE in stages_done and _only_distils(loaded):
            remedy = f"to distil without playing, write to another output with `from: [{log.url}]`"
            yield key, f"the run has played rounds, so it keeps an agent; restore it or, {remedy}"
        elif stage and not _ends_or_drops(key, loaded, log, stages_left):
            if stage is EXPLORE and stage not in stages_done | stages_left:
                stage = DISTILL
            # Each plug-in stage is judged alone: a later one may be pending while this one is over.
            name = recipe.stages[int(key[1])].name if stage is PLUG_IN and key[1:] else None
            if stage not in stages_left or (name and name not in pending):
                remedy = f"{_RESTART_CURRICULUM if is_stopped else _MORE_ROUNDS}, or {stage.remedy}"
                problem = (
                    f"every round is past {name or stage.name}, with {_describe_old(log, key)}"
                )
                yield key, f"{problem}; {remedy.format(output=log.url)}"


def _only_distils(loaded: LoadedRecipe) -> bool:
    recipe = loaded.recipe
    agents = [recipe.agent, *(generator.agent for generator in recipe.environments.values())]
    agents += [stage.agent for stage in recipe.curriculum.stages]
    return bool(recipe.sources) and not any(agents)


def _ends_or_drops(key: Key, loaded: LoadedRecipe, log: Log, stages_left: set[StageSpec]) -> bool:
    """Whether the change takes away work that was still to do, which is an effect too."""
    manifests = [manifest for manifest in log.manifests if manifest.stage != NOTE_MANIFEST]
    is_section = len(key) == 1 and key[0] == getattr(first_reader(key), "section", None)
    is_ending = key[:2] in (("curriculum", "stop"), _CURRICULUM_STAGES)
    takes_away = (is_section and not value_at(loaded.stored, key)) or is_ending
    return takes_away and (not manifests[-1].final or bool(stages_left))


def _curriculum_stage_problem(key: Key, loaded: LoadedRecipe, log: Log) -> str | None:
    """The curriculum's stages up to the present one are history."""
    state = next((m.course for m in reversed(log.manifests) if m.stage == EXPLORE.name), None)
    names = [stage["name"] for stage in value_at(log.recipe, _CURRICULUM_STAGES) or ()]
    if key[:2] != _CURRICULUM_STAGES or not state or state["stage"] not in names:
        return None
    current = names.index(state["stage"])
    if key[2:] and int(key[2]) < current:
        return f"the stage '{names[int(key[2])]}' is over; {_NEW_OUTPUT}"
    if key[2:] in ((str(current),), (str(current), "name")):
        return f"the run is in the stage '{state['stage']}'; keep its name and its place"
    return None


def _model_problem(key: Key, loaded: LoadedRecipe, log: Log) -> str | None:
    """Each round goes on from the last checkpoint, which fits one model only."""
    if log.checkpoint() is None:
        return None
    if key in (("train",), ("train", "model")) and loaded.recipe.train:
        last = max(number for number, m in enumerate(log.manifests) if m.checkpoint)
        trained_with = next(m.recipe for m in log.manifests[last::-1] if m.recipe)
        base = _base_model(loaded.comparable(trained_with))
        if base != _base_model(loaded.stored):
            return f"the run's checkpoints were trained from {base or 'scratch'}; {_NEW_OUTPUT}"
    if "agent" not in key:
        return None
    model = (*key[: key.index("agent") + 1], "model")
    before, after = (value_at(r, model) for r in (loaded.comparable(log.recipe), loaded.stored))
    if key in (model, model[:-1]) and before and after and before != after:
        return f"the run's checkpoints were trained from {before}; {_NEW_OUTPUT}"
    return None


def _base_model(recipe: Any) -> str | None:
    stages = value_at(recipe, _CURRICULUM_STAGES) or ()
    sections = (recipe, *stages, *(recipe.get("environments") or {}).values())
    names = [
        value_at(recipe, ("train", "model")),
        *(value_at(p, ("agent", "model")) for p in sections),
    ]
    return next(filter(None, names), None)


def _adds_scenes(key: Key, old: Any, new: Any) -> bool:
    before, after = value_at(old, key), value_at(new, key)
    if key[2:] == ("scenes", "procedural"):
        return before is not None and after is not None and after > before
    if key[2:] == ("scenes", "path"):  # the inputs themselves are compared by content
        return before is not None and after is not None
    # Names may join a split's list; a stored scene that would change its split is refused later.
    lists = key[0] == "splits" and isinstance(before, list) and isinstance(after, list)
    return lists and set(before) <= set(after)


def _differences(old: Any, new: Any, explicit: Any, above: Key) -> Iterator[Key]:
    # Once a dataset or a plug-in stage is added or removed, positions no longer match up.
    is_list = above in _LISTS and isinstance(old, list) and isinstance(new, list) and old and new
    if is_list and (above == _CURRICULUM_STAGES or len(old) == len(new)):
        old, new, explicit = (
            {str(i): item for i, item in enumerate(x or [])} for x in (old, new, explicit)
        )
    if old == _REPLAY_OF_FIRST_RELEASE and new is None:
        return
    if isinstance(old, dict) and isinstance(new, dict) and old.get("kind") == new.get("kind"):
        explicit = explicit if isinstance(explicit, dict) else {}
        for key in {**old, **new}:
            # A key that is newer than the run, and left at its default, is no change.
            if key in old or key in explicit:
                before, after = old.get(key, _ABSENT), new.get(key, _ABSENT)
                yield from _differences(before, after, explicit.get(key), (*above, key))
    elif old != new:
        yield above


def _describe_old(log: Log, key: Key) -> str:
    value = value_at(log.recipe, key)
    if value is None:
        return "this key unset"
    return "other settings" if isinstance(value, dict | list) else f"the value {value}"
