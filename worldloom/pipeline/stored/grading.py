"""Judging replies to stored samples, by the environment and not by comparing texts."""

import functools
from collections.abc import Mapping
from typing import Any

from worldloom.core.errors import InputError, suggest
from worldloom.graphs.index import INDEX_TABLES
from worldloom.models.reasoning import split_reply
from worldloom.pipeline.recipe.stages import DISTILL
from worldloom.pipeline.stored.scene_data import SceneDataCache
from worldloom.pipeline.stored.scenes import BlockScenes
from worldloom.storage.log import Log
from worldloom.supervision import DATASETS, Dataset, Evidence, GraphDataset
from worldloom.supervision.reasoning.case import SUFFIX
from worldloom.supervision.scene_data import PATH_COLUMNS

_CACHED_BLOCKS = 16


class Grader:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._scene_cache = functools.lru_cache(_CACHED_BLOCKS)(self._read_scene_data)
        self._dataset = functools.cache(self._restore_dataset)

    def accepts(self, sample: Mapping[str, Any], block: str, reply: str, trust: bool) -> bool:
        dataset = self._dataset(sample["dataset"].removesuffix(SUFFIX), sample["round"], trust)
        if not isinstance(dataset, GraphDataset):
            raise InputError(f"replies to '{dataset.kind}' cannot be judged: it poses no question")
        scene_data = self._scene_cache(block, trust)(sample["scene"])
        return dataset.accepts(split_reply(reply).answer, Evidence.of(sample), scene_data)

    def _read_scene_data(self, id: str, trust: bool) -> SceneDataCache:
        log = self._log
        scenes = BlockScenes.restore(log, log.blocks[id], trusted=trust).load()
        return SceneDataCache(scenes, log.block_shards(id, *INDEX_TABLES, *PATH_COLUMNS), horizon=0)

    def _restore_dataset(self, name: str, round: int, trust: bool) -> Dataset:
        """With the settings that it had in that round."""
        stored: dict[str, Any] = {}
        for manifest in self._log.manifests:
            if manifest.recipe is not None:
                stored = {dataset["name"]: dataset for dataset in manifest.recipe["datasets"]}
            if (manifest.stage, manifest.round) == (DISTILL.name, round):
                break
        if name not in stored:
            raise InputError(f"{self._log.url} has no dataset '{name}'; {suggest(name, stored)}")
        return DATASETS.restore(stored[name], trusted=trust)
