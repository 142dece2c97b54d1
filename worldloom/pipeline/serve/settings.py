"""What is served: a run's scenes, under the parts of a recipe that an outside trainer leaves to us.

The result is itself a recipe, which starts `from` the run and whose agent is `client`.
"""

import json
import os
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from worldloom.agents.client import ClientAgent
from worldloom.core.environment import Generator
from worldloom.core.errors import InputError, suggest
from worldloom.core.plugins import Plugin, UntrustedKindError, trusting
from worldloom.core.settings import Json
from worldloom.core.util.trees import settings_within, value_at
from worldloom.models import Model
from worldloom.pipeline import driver
from worldloom.pipeline.cluster.serving.fleets import fleets_of
from worldloom.pipeline.planning.plan import Plan
from worldloom.pipeline.recipe.bundled import bundled_recipes
from worldloom.pipeline.recipe.document import Document
from worldloom.pipeline.recipe.loading import LoadedRecipe, load_document, load_recipe
from worldloom.pipeline.recipe.stages import GENERATE, INHERIT, first_reader
from worldloom.pipeline.stored.pins import check_variables
from worldloom.pipeline.stored.run import Run, open_run
from worldloom.pipeline.stored.scenes import restore_environment
from worldloom.storage.files import Store, absolute
from worldloom.storage.log import HEAD

_ROLLOUT_KEYS = ("seed", "agent", "curriculum", "render", "deadlines")
_RECORDING_KEYS = ("name", "datasets", "stages", "reasoning", "diagnostics", "held_out", "engine")
_OPERATIONAL_KEYS = ("render", "deadlines")


class Served(NamedTuple):
    """A run, and the settings that it is served with."""

    run: Run
    loaded: LoadedRecipe
    environments: dict[str, Generator]
    trust: bool


def open_served(
    location: str | os.PathLike[str], record: str | None, overrides: Sequence[str], trust: bool
) -> Served:
    """Takes a run, or a recipe. A recipe is the user's own, and so is trusted."""
    location, sections = os.fspath(location), dict[str, object]()
    if _is_recipe(location):
        own = load_recipe(location, overrides=overrides)
        run, stored, overrides, trust = _with_scenes(own), own.stored, (), True
        sections["engine"] = stored["engine"]
    else:
        run = open_run(location)
        stored, sections["engine"] = run.recipe, {"kind": "local", "workers": 1}
    keys = (*_ROLLOUT_KEYS, *(_RECORDING_KEYS if record else ()))
    sections = _inherited(stored, trust) | sections
    tree = {key: sections[key] for key in keys if sections.get(key) is not None}
    document = Document(json.dumps(tree, ensure_ascii=False), location)
    for assignment in overrides:
        _check_key(assignment, keys)
        document.set_from_text(assignment)
    document.tree.setdefault("name", PurePosixPath(absolute(record or run.url)).name or "run")
    document.tree |= {"from": [run.url], "output": record or run.url}
    try:
        with trusting(trust):
            loaded = load_document(document, absolute(""))
        if not trust:
            _check_is_data(loaded)
        check_variables(run.log, trusted=trust)
        environments = {
            name: restore_environment(name, section, trusted=trust)
            for name, section in run.log.environments().items()
        }
    except UntrustedKindError as error:
        raise UntrustedKindError(f"{error}; if you trust {run.url}, add --trust") from None
    _check_servable(loaded, environments)
    return Served(run, loaded, environments, trust)


def _is_recipe(location: str) -> bool:
    could_be = (
        location.lower().endswith((".yaml", ".yml", ".json")) or location in bundled_recipes()
    )
    return could_be and Store(location).read_if_present(HEAD) is None


def _with_scenes(loaded: LoadedRecipe) -> Run:
    """The recipe's run, with its scenes made if it lacks any or their keys have changed."""
    plan = Plan(loaded)
    readers = {first_reader(key) for key in plan.changed}
    due = [
        spec for spec in (INHERIT, GENERATE) if spec in readers or plan.schedule.is_pending(spec)
    ]
    return driver.run(loaded, until=due[-1].name) if due else Run(plan.log)


def _inherited(stored: Json, trust: bool) -> Json:
    """A stored recipe's sections, less what the trainer decides: its agents and its length."""
    curriculum = {key: v for key, v in stored.get("curriculum", {}).items() if key != "rounds"}
    stages = curriculum.get("stages", [])
    curriculum["stages"] = [stage | {"agent": None} for stage in stages]
    with_agents = (stored, *reversed(stages), *stored.get("environments", {}).values())
    rules = (value_at(section, ("agent", "rules")) for section in with_agents)
    return stored | {
        "name": None,
        "agent": {"kind": "client", "rules": next(filter(None, rules), None)},
        "curriculum": curriculum,
        # With no `scorer`, the model that rolled out would score, and that is now out of reach.
        "diagnostics": value_at(stored, ("diagnostics", "scorer")) and stored["diagnostics"],
        # Held-out samples must not depend on the policy that they are to measure.
        "held_out": {"share": 0.0},
        **dict.fromkeys(() if trust else _OPERATIONAL_KEYS),
    }


def _check_key(assignment: str, keys: Sequence[str]) -> None:
    key = assignment.partition("=")[0].strip().partition(".")[0]
    if key in _RECORDING_KEYS and key not in keys:
        raise InputError(f"--set {key}: would do nothing without --record")
    if key and key not in keys:
        raise InputError(f"--set {key}: is not a key that `serve` can change; {suggest(key, keys)}")


def _check_is_data(loaded: LoadedRecipe) -> None:
    """A stored run may not choose which variable is read, model is asked or module is imported."""
    document = loaded.document
    for key, reference in document.references.items():
        if not document.was_set(key):
            raise UntrustedKindError(f"`{'.'.join(key)}` reads {reference}")
    for key, plugin in settings_within(loaded.recipe, Plugin):
        if isinstance(plugin, Model) and not document.was_set(key):
            raise UntrustedKindError(f"`{'.'.join(key)}` names a model")
        if plugin.needs_trust:
            raise UntrustedKindError(f"`{'.'.join(key)}` {plugin.needs_trust}")


def _check_servable(loaded: LoadedRecipe, environments: dict[str, Generator]) -> None:
    agent, document = loaded.recipe.agent, loaded.document
    if not isinstance(agent, ClientAgent):
        raise document.error(("agent",), "the clients are the agent; set only `agent.rules`")
    for fleet in fleets_of(loaded.recipe):
        raise document.error(fleet.section, "`serve` starts no model servers; give `endpoints`")
    for name, generator in environments.items():
        generator.check_installed()
        if reason := agent.rules and agent.rules.obstacle(generator):
            raise document.error(("agent", "rules"), f"do not fit '{name}': {reason}")
    if agent.rules:
        with document.blaming(("agent", "rules")):
            agent.rules.check_installed()
