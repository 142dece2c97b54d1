"""What episodes were asked to do, as far as that is known without starting their environment."""

import json
from collections.abc import Sequence
from contextlib import suppress

from worldloom.core.environment import Environment
from worldloom.core.settings import Json
from worldloom.pipeline.stored.scenes import restore_environment
from worldloom.report.scanning import rows_with
from worldloom.storage.log import Log
from worldloom.storage.records import Shard


def tasks_of(log: Log, shard: Shard, episodes: Sequence[Json]) -> list[str]:
    """For episodes of one block: the episode's own `task`, or its instance's, or its scene's."""

    def specs(table: str, key: str) -> dict[str, Json]:
        wanted = {episode[key] for episode in episodes if episode[key]}
        found = rows_with(log.shards(table, shard.block), key, wanted)
        return {row[key]: json.loads(row["spec"]) for row in found}

    instances = specs("instances", "instance").items()
    own = {id: spec["task"] for id, spec in instances if isinstance(spec.get("task"), str)}
    shared: dict[str, str] = {}
    with suppress(Exception):  # a plug-in may be untrusted, absent or broken here
        name = episodes[0]["environment"]
        settings = restore_environment(name, log.environments()[name], trusted=False)
        if (
            settings.scene_class.environment_class or settings.environment_class
        ).task is Environment.task:
            for id, spec in specs("scenes", "scene").items():
                shared[id] = settings.scene_class(settings, id, spec, None).task
    return [
        row["task"] or own.get(row["instance"]) or shared.get(row["scene"], "") for row in episodes
    ]
