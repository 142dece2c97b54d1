"""Choosing among drafted scenes, and giving each its split."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from worldloom.core.errors import suggest
from worldloom.core.seeds import unit_interval
from worldloom.pipeline.plan import Plan
from worldloom.storage.records import Shard, Split
from worldloom.storage.shards import read_shard


class Pick(NamedTuple):
    name: str
    shard: Shard
    row: int


class Selection:
    """Scenes that share a split key share a split, across environments and earlier rounds too."""

    def __init__(self, plan: Plan) -> None:
        self.picks: dict[tuple[str, str | None, Split], list[Pick]] = defaultdict(list)
        self._plan = plan
        self._splits = plan.recipe.splits
        self._listed = self._splits.listed
        self._unmatched = set(self._listed)
        self._names: dict[str, set[str]] = defaultdict(set)
        self._counts: dict[str, Counter[Split]] = defaultdict(Counter)
        self._pinned: dict[str, Split] = {}  # keys whose split is not left to their hash
        for shard in plan.log.shards("scenes"):
            split = plan.log.blocks[shard.block].split
            for _, name, key in _drafts([shard]):
                self._names[shard.environment].add(name)
                self._counts[shard.environment][split] += 1
                if self._splits.by_hash(key) != split or self._entry(name, key):
                    self._pin(name, key, split)
                self._note_lists(name, key)

    def missing(self, environment: str, wanted: int) -> Counter[Split]:
        """How many more scenes each split needs."""
        have = self._counts[environment]
        missing = Counter(self._splits.quotas(wanted)) - have
        while missing.total() > max(0, wanted - have.total()):
            missing -= Counter([missing.most_common()[-1][0]])
        return missing

    def take_drawn(
        self, environment: str, wanted: int, shards: Sequence[Shard], *, is_ample: bool
    ) -> int:
        """Take drafts in order while their splits have room. Returns how many were taken.

        None is taken until train has one. If ample drafts have none, one is moved there.
        """
        if not self._counts[environment]["train"]:
            keys = {key for _, _, key in _drafts(shards)}
            if is_ample:
                self._fill_train(environment, keys)
            elif all(self._split_of(key) != "train" for key in keys):
                return 0
        missing = self.missing(environment, wanted)
        before = missing.total()
        for pick, name, key in _drafts(shards):
            self._note_lists(name, key)
            split = self._split_of(key)
            if missing[split] > 0 and name not in self._names[environment]:
                missing[split] -= 1
                self._take(environment, None, split, pick)
        return before - missing.total()

    def take_read(self, inputs: dict[tuple[str, str], Sequence[Shard]]) -> None:
        """Take all scenes of some inputs, which are given by environment and name."""
        drafts = {found: list(_drafts(shards)) for found, shards in inputs.items()}
        keys: dict[str, set[str]] = defaultdict(set)
        for (environment, _), found in drafts.items():
            for _, name, key in found:
                self._note_lists(name, key)
                keys[environment].add(key)
        for environment, unsettled in keys.items():
            self._fill_train(environment, unsettled)
        for (environment, input), found in drafts.items():
            for pick, name, key in found:
                if name not in self._names[environment]:
                    self._take(environment, input, self._split_of(key), pick)

    def check_lists(self) -> None:
        """A misspelt name would leave a scene in train that was meant to be held out."""
        for name in sorted(self._unmatched):
            names = [found for names in self._names.values() for found in names]
            problem = f"there is no scene '{name}'; {suggest(name, names[:5000])}"
            raise self._plan.loaded.document.error(("splits", self._listed[name]), problem)

    def _fill_train(self, environment: str, keys: set[str]) -> None:
        if self._counts[environment]["train"] or any(
            self._split_of(key) == "train" for key in keys
        ):
            return
        stored = {
            key for shard in self._plan.log.shards("scenes") for _, _, key in _drafts([shard])
        }
        if free := keys - set(self._pinned) - stored:
            self._pinned[min(free, key=lambda key: unit_interval("split", key))] = "train"

    def _split_of(self, key: str) -> Split:
        return self._pinned.get(key) or self._splits.by_hash(key)

    def _take(self, environment: str, input: str | None, split: Split, pick: Pick) -> None:
        self._names[environment].add(pick.name)
        self._counts[environment][split] += 1
        self.picks[environment, input, split].append(pick)

    def _entry(self, name: str, key: str) -> list[str]:
        """A list may name a scene, its key, or the file or a folder that it comes from."""
        if not self._listed:
            return []
        above = itertools.accumulate(name.split("/"), "{}/{}".format)
        return [entry for entry in (*above, key) if entry in self._listed]

    def _note_lists(self, name: str, key: str) -> None:
        for entry in self._entry(name, key):
            self._unmatched.discard(entry)
            self._pin(name, key, self._listed[entry])

    def _pin(self, name: str, key: str, split: Split) -> None:
        if (other := self._pinned.setdefault(key, split)) != split:
            problem = f"'{name}' cannot be in {split}: it, or a scene like it, is in {other}"
            raise self._plan.loaded.document.error(("splits", split), problem)


def _drafts(shards: Sequence[Shard]) -> Iterator[tuple[Pick, str, str]]:
    for shard in shards:
        rows = read_shard(shard, ["name", "split_key"]).to_pydict()
        for row, (name, key) in enumerate(zip(rows["name"], rows["split_key"], strict=True)):
            yield Pick(name, shard, row), name, key
