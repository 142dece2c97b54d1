"""`worldloom diagnose`: measuring a stored run's reasoning."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress

from worldloom.agents import AGENTS
from worldloom.core.errors import InputError
from worldloom.core.parsing import parse_settings
from worldloom.core.plugins import UntrustedKindError
from worldloom.core.references import variables_in
from worldloom.core.settings import Json, operational_keys, without
from worldloom.core.util.trees import settings_within, value_at
from worldloom.engines import choose_engine
from worldloom.models import Model
from worldloom.models.local import LocalModel
from worldloom.models.openai import OpenAI
from worldloom.pipeline.planning.agents import agent_key
from worldloom.pipeline.recipe.document import Document
from worldloom.pipeline.recipe.stages import DIAGNOSE, EXPLORE
from worldloom.pipeline.stages.diagnose.stage import SCORING, diagnosis_items, measured_episodes
from worldloom.pipeline.stored.notes import commit_note, played_round
from worldloom.pipeline.stored.scenes import BlockScenes
from worldloom.pipeline.work.item import combined
from worldloom.pipeline.work.runner import Progress, start_runner
from worldloom.storage.log import Log
from worldloom.storage.presence import writing
from worldloom.storage.records import Block
from worldloom.supervision.collapse.diagnostics import Diagnostics

_TRUST = "add --trust, or give --scorer"
_SCORER = "give a model to score with, as in --scorer '{kind: transformers, model: NAME}'"


def diagnose(
    run: str | os.PathLike[str],
    *,
    round: int | None = None,
    trust: bool = False,
    engine: Json | str = "local",
    workers: int | None = None,
    progress: Progress | None = None,
    **keys: object,
) -> list[Json]:
    """Measure a round, by default the last. Returns the new rows of `metrics`.

    `keys` are those of the recipe's `diagnostics`. With no `scorer`, the round's own model scores.
    `trust` lets the run say where that is served, and name modules and environment variables.
    `engine` is a kind, or the keys of a recipe's `engine`.
    """
    settings, log = parse_settings(Diagnostics, keys, "diagnose"), Log.open(os.fspath(run))
    rounds = {round for shard in measured_episodes(log) for round in shard.rounds}
    if not rounds:
        raise InputError(f"{log.url} has no train episodes so far")
    round = played_round(log, round, max(rounds))
    if round not in rounds:
        raise InputError(f"--round: {log.url} has no train episodes in round {round}")

    def scorer(environment: str) -> Model:
        model = settings.scorer or _own_model(log, environment, round, trust)
        model.check_installed()
        model.check(SCORING)
        return model

    def scenes(block: Block) -> BlockScenes | None:
        with suppress(InputError, KeyError):
            return BlockScenes.restore(log, block, trusted=trust)
        return None

    chosen = choose_engine(engine, workers)
    started = start_runner(chosen, log, DIAGNOSE.name, progress or Progress())
    items = list(diagnosis_items(log, settings, round, scorer, scenes))
    with writing(log.store), started as runner:
        return commit_note(log, combined(runner.run(items, "fields"))["shards"])


def _own_model(log: Log, environment: str, round: int, trust: bool) -> Model:
    log = _rollout_run(log, environment, round)
    stored = _stored_agent(log, environment, round)
    stored = stored and stored | {"rules": None}  # whose rewards need not be imported
    if stored is not None and trust:
        stored = Document(json.dumps(stored), log.url).tree
    try:
        agent = stored and AGENTS.restore(stored, trusted=trust)
    except UntrustedKindError as error:
        raise InputError(f"{error}; {_TRUST}") from error
    except ValueError as error:
        raise InputError(f"the agent that {log.url} stores is not valid: {error}") from error
    if not isinstance(agent, Model):
        raise InputError(f"no model played '{environment}' in round {round}; {_SCORER}")
    if not trust:
        # Endpoints and keys are operational. A run may not send the user's key where it likes.
        agent = AGENTS.restore(without(stored, operational_keys(agent)), trusted=False)
        assert isinstance(agent, Model)
        if reason := _needs_trust(agent):
            raise InputError(f"the run's model {reason}; {_TRUST}")
    explored = (
        n for n, m in enumerate(log.manifests) if (m.stage, m.round) == (EXPLORE.name, round)
    )
    recipe = next(m.recipe for m in log.manifests[next(explored, -1) :: -1] if m.recipe)
    checkpoint = log.checkpoint(before=round - (value_at(recipe, ("train", "lag")) or 0))
    return agent.trained(checkpoint) if checkpoint else agent


def _needs_trust(model: Model) -> str | None:
    if variables_in(model.model):
        return f"is {model.model}"
    if isinstance(model, OpenAI):
        return "is behind servers that the run names"
    # Sizes and switches are harmless, but a loader also takes places, and leave to run code.
    options = model.processor if isinstance(model, LocalModel) else {}
    for key, value in options.items():
        if key == "trust_remote_code" or any(settings_within(value, str)):
            return f"is loaded with `processor.{key}`"
    return None


def _rollout_run(log: Log, environment: str, round: int) -> Log:
    """The run that played a round's episodes, which may be one that this run starts from."""
    shards = measured_episodes(log)
    roots = {s.root for s in shards if s.environment == environment and round in s.rounds}
    if len(roots) > 1:
        raise InputError(f"several runs played '{environment}' in round {round}; {_SCORER}")
    return next(run for run in _lineage(log) if run.url in roots)


def _lineage(log: Log) -> Iterator[Log]:
    yield log
    for source in log.sources:
        yield from _lineage(source)


def _stored_agent(log: Log, environment: str, round: int) -> Json | None:
    """The settings of the agent that explored in a round."""
    recipe: Json = {}
    for manifest in log.manifests:
        recipe = manifest.recipe or recipe
        if (manifest.stage, manifest.round) == (EXPLORE.name, round):
            curriculum_stage = (manifest.course or {}).get("stage")
            return value_at(recipe, agent_key(recipe, environment, curriculum_stage))
    return None
