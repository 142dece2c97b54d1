"""`worldloom diagnose`: measuring a stored run's reasoning, in this process."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress

from worldloom.agents import AGENTS
from worldloom.core.errors import InputError
from worldloom.core.plugins import UntrustedKindError
from worldloom.core.settings import Json, operational_keys, without
from worldloom.models import Model
from worldloom.pipeline.notes import commit_note, played_round
from worldloom.pipeline.progress import Progress
from worldloom.pipeline.recipe.document import Document, variables_in
from worldloom.pipeline.scenes import BlockScenes, restore_environment
from worldloom.pipeline.stages.diagnose import SCORING, diagnosis_tasks
from worldloom.storage.log import Log
from worldloom.storage.presence import writing
from worldloom.storage.records import Block
from worldloom.supervision.collapse.diagnostics import Diagnostics


def diagnose(
    location: str | os.PathLike[str],
    *,
    round: int | None = None,
    trust: bool = False,
    progress: Progress | None = None,
    **keys: object,
) -> list[Json]:
    """Measure a round, by default the last. Returns the new rows of `metrics`.

    `keys` are those of the recipe's `diagnostics`. With no `scorer`, the round's own model scores.
    `trust` lets the run say where that is served, and name modules and environment variables.
    """
    settings, log = Diagnostics.model_validate(keys), Log.open(os.fspath(location))
    played = {shard.round for shard in log.shards("episodes") if shard.split == "train"}
    if not played:
        raise InputError(f"{log.url} has no train episodes so far")
    round = played_round(log, round, max(played))

    def scorer(environment: str) -> Model:
        found = settings.scorer or _own_model(log, environment, round, trust)
        found.check_installed()
        found.check(SCORING)
        return found

    def scenes(block: Block) -> BlockScenes | None:
        with suppress(InputError, KeyError):
            stored = log.environments()[block.environment]
            world = restore_environment(block.environment, stored, trusted=trust)
            return BlockScenes.of(log, block, world)
        return None

    tasks, shards = list(diagnosis_tasks(log, settings, round, scorer, scenes)), []
    progress = progress or Progress()
    progress.begin(f"round {round} diagnose", len(tasks), 0, "fields")
    with writing(log.store):
        for task in tasks:
            shards += task.run(log.url).shards
            progress.advance(1)
        return commit_note(log, shards)


def _own_model(log: Log, environment: str, round: int, trust: bool) -> Model:
    stored = next(filter(None, _agents(log, environment, round)), None)
    if stored is not None and trust:
        stored = Document(json.dumps(stored), log.url).tree
    try:
        agent = stored and AGENTS.restore(stored, trusted=trust)
    except UntrustedKindError as error:
        raise InputError(f"{error}; add --trust, or give --scorer") from error
    if not isinstance(agent, Model):
        raise InputError(
            f"no model played '{environment}' in round {round}; give one to score with, as in "
            "--scorer '{kind: transformers, model: NAME}'"
        )
    if not trust:
        # Endpoints and keys are operational. A run may not send the user's key where it likes.
        agent = AGENTS.restore(without(stored, operational_keys(agent)), trusted=False)
        assert isinstance(agent, Model)
        if variables_in(agent.model):
            raise InputError(f"the run's model is {agent.model}; add --trust, or give --scorer")
    checkpoint = log.checkpoint(before=round)
    return agent.trained(checkpoint) if checkpoint else agent


def _agents(log: Log, environment: str, round: int) -> Iterator[Json | None]:
    """The stored settings that may have chosen a round's agent, the strongest first."""
    recipe: Json = {}
    for manifest in log.manifests:
        recipe = manifest.recipe or recipe
        if (manifest.stage, manifest.round) == ("explore", round):
            yield recipe["environments"].get(environment, {}).get("agent")
            stages, name = (
                recipe["curriculum"].get("stages", []),
                (manifest.course or {}).get("stage"),
            )
            yield from (stage["agent"] for stage in stages if stage["name"] == name)
            yield recipe["agent"]
