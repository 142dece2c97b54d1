"""What an episode's agent was told. No environment is started, and no plug-in is imported."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress

from worldloom.agents.episode import system_prompt
from worldloom.agents.parser import DEFAULT_RULES
from worldloom.agents.rules import rules_without_rewards
from worldloom.core.environment import Environment, Scene
from worldloom.core.settings import Json
from worldloom.pipeline.stored.scenes import restore_environment
from worldloom.report.selection import Focus, positions_of, rows_at, rows_with
from worldloom.storage.log import Log


def prompts_of(log: Log, here: Focus, episodes: Sequence[Json]) -> Iterator[dict[str, str]]:
    """For episodes of one block and round: the `task`, the `system` prompt and the `instance`."""

    def specs(table: str, key: str) -> dict[str, Json]:
        ids = {episode[key] for episode in episodes if episode[key]}
        rows = rows_with(log.shards(table, here.block), key, ids)
        return {row[key]: json.loads(row["spec"]) for row in rows}

    instances, stored = specs("instances", "instance"), _stored_prompts(log, here, episodes)
    scenes: dict[str, Scene] = {}
    with suppress(Exception):  # a plug-in may be untrusted, absent or broken here
        name = episodes[0]["environment"]
        generator = restore_environment(name, log.environments()[name], trusted=False)
        for id, spec in specs("scenes", "scene").items():
            scenes[id] = generator.scene_class(generator, id, spec, None)
    for row in episodes:
        instance, scene = instances.get(row["instance"], {}), scenes.get(row["scene"])
        task = row["task"] or (instance["task"] if isinstance(instance.get("task"), str) else "")
        system = stored.get(row["episode"], "")
        with suppress(Exception):
            has_ended = None not in (row["success"], row["seed"])  # then another task is stored
            if scene and not task and (has_ended or _has_one_task(scene)):
                task = scene.task
            if scene and task and not system and row["seed"] is not None:  # so not imported
                rules = rules_without_rewards(row["rules"]) or DEFAULT_RULES
                system = system_prompt(scene, task, rules)
        lines = (
            f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in instance.items()
        )
        yield {"task": task, "system": system, "instance": "\n".join(lines)}


def _has_one_task(scene: Scene) -> bool:
    return (scene.environment_class or scene.settings.environment_class).task is Environment.task


def _stored_prompts(log: Log, here: Focus, episodes: Sequence[Json]) -> dict[str, str]:
    """The system messages that models were sent."""
    prompts, ids = {}, [episode["episode"] for episode in episodes]
    for shard in here.shards(log, "sequences"):
        positions = positions_of(shard, "episode", ids)
        turns = zip(positions, rows_at(shard, positions, ["turn"]), strict=True)
        firsts = [position for position, row in turns if row["turn"] == 1]
        for row in rows_at(shard, firsts, ["episode", "messages"]):
            if row["messages"] and row["messages"][0]["role"] == "system":
                prompts[row["episode"]] = row["messages"][0]["content"]
    return prompts
