"""Judging replies to stored samples, by the environment and not by comparing texts."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from worldloom.core.errors import InputError, suggest
from worldloom.graphs.index import INDEX_TABLES
from worldloom.pipeline.recipe.stages import DISTILL
from worldloom.pipeline.stored.scene_data import SceneDataCache
from worldloom.pipeline.stored.scenes import BlockScenes
from worldloom.storage.log import Log
from worldloom.supervision import DATASETS, Dataset
from worldloom.supervision.grading.turns import grade_reply
from worldloom.supervision.reasoning.case import SUFFIX
from worldloom.supervision.scene_data import PATH_COLUMNS

GRADING_TABLES = (*INDEX_TABLES, *PATH_COLUMNS)  # those of a block that grading reads
_CACHED_BLOCKS = 16


class Grader:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._scene_cache = functools.lru_cache(_CACHED_BLOCKS)(self._read_scene_data)
        self._dataset = functools.cache(self._restore_dataset)

    def grade(
        self, sample: Mapping[str, Any], block: str, reply: str, turn: int | None, trust: bool
    ) -> float | None:
        dataset = self._dataset(sample["dataset"], sample["round"], trust)
        scene_data = self._scene_cache(block, trust)(sample["scene"])
        return grade_reply(dataset, sample, reply, turn, scene_data)

    def _read_scene_data(self, id: str, trust: bool) -> SceneDataCache:
        log = self._log
        scenes = BlockScenes.restore(log, log.blocks[id], trusted=trust).load()
        return SceneDataCache(scenes, log.block_shards(id, *GRADING_TABLES), horizon=0)

    def _restore_dataset(self, name: str, round: int, trust: bool) -> Dataset:
        return stored_dataset(self._log, name, round, lambda kind: trust)


def stored_dataset(log: Log, name: str, round: int, is_trusted: Callable[[str], bool]) -> Dataset:
    """The dataset that grades a name's samples, with the settings that it had in their round."""
    settings = dataset_settings(log, name, round)
    return DATASETS.restore(settings, trusted=is_trusted(settings["kind"]))


def dataset_settings(log: Log, name: str, round: int) -> dict[str, Any]:
    """As they were in a round, or else as they are now, as in a copy of several runs."""
    stored: dict[str, Any] = {}
    for manifest in log.manifests:
        if manifest.recipe is not None:
            stored = {dataset["name"]: dataset for dataset in manifest.recipe["datasets"]}
        if (manifest.stage, manifest.round) == (DISTILL.name, round):
            break
    if (settings := stored.get(name.removesuffix(SUFFIX))) is None:
        raise InputError(f"{log.url} has no dataset '{name}'; {suggest(name, stored)}")
    return settings
