"""Choosing among drafted scenes, and giving each its split."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from worldloom.core.errors import suggest
from worldloom.core.seeds import unit_interval
from worldloom.pipeline.planning.plan import Plan
from worldloom.storage.records import Input, Shard, Split
from worldloom.storage.shards import read_shard
from worldloom.storage.splits import split_aliases


class Pick(NamedTuple):
    name: str
    shard: Shard
    row: int


class SceneSelection:
    """Scenes that share a split key share a split, across environments and earlier rounds too."""

    def __init__(self, plan: Plan, held_out: Mapping[str, Mapping[str, Split]]) -> None:
        """`held_out` has, by environment and name, the scenes and inputs that files hold out."""
        self.picks: dict[tuple[str, str | None, Split], list[Pick]] = defaultdict(list)
        self._plan = plan
        self._splits = plan.recipe.splits
        self._listed = self._splits.listed
        self._unmatched = set(self._listed)
        self._names: dict[str, set[str]] = defaultdict(set)
        self._counts: dict[str, Counter[Split]] = defaultdict(Counter)
        self._held_out = {} if self._splits.train == 1 and not self._listed else held_out
        self._pinned: dict[str, Split] = {}  # keys whose split is settled, whatever their hash
        self._leaders: dict[str, str] = {}  # for a key with aliases, the key that sets its split
        stored = []
        for shard in plan.log.shards("scenes"):
            block = plan.log.blocks[shard.block]
            source = plan.log.inputs.get((block.environment, block.input or ""))
            scenes = zip(_drafts([shard]), _aliases(source, [shard]), strict=True)
            for (_, name, key), aliases in scenes:
                self._note(shard.environment, block.split, name, key, *aliases)
                stored.append((name, key))
        for name, key in stored:
            self._pin_listed(name, key)

    def missing(self, environment: str, wanted: int) -> Counter[Split]:
        """How many more scenes each split needs."""
        counts = self._counts[environment]
        missing = Counter(self._splits.quotas(wanted)) - counts
        while missing.total() > max(0, wanted - counts.total()):
            missing -= Counter([missing.most_common()[-1][0]])
        return missing

    def take_sampled(
        self, environment: str, wanted: int, shards: Sequence[Shard], *, is_ample: bool
    ) -> int:
        """Take drafts in order while their splits have room. Returns how many were taken.

        None is taken until train has one. If ample drafts have none, one is moved there.
        """
        drafts = list(_drafts(shards))
        self._pin_named([(environment, name, key) for _, name, key in drafts])
        if not self._counts[environment]["train"]:
            keys = {key for _, _, key in drafts}
            if is_ample:
                self._fill_train(environment, keys)
            elif "train" not in map(self._split_of, keys):
                return 0
        missing = self.missing(environment, wanted)
        before = missing.total()
        for pick, name, key in drafts:
            split = self._split_of(key)
            if missing[split] > 0 and name not in self._names[environment]:
                missing[split] -= 1
                self._take(environment, None, split, pick, key)
        return before - missing.total()

    def take_read(self, inputs: Sequence[tuple[Input, Sequence[Shard]]]) -> None:
        """Take all scenes of some inputs, given each with its drafts."""
        drafts = [(source, *draft) for source, shards in inputs for draft in _drafts(shards)]
        aliases = itertools.chain.from_iterable(itertools.starmap(_aliases, inputs))
        self._link(
            [(key, scene_aliases) for (*_, key), scene_aliases in zip(drafts, aliases, strict=True)]
        )
        keys: dict[str, set[str]] = defaultdict(set)
        for source, _, _, key in drafts:
            keys[source.environment].add(self._leader(key))
        self._pin_named([(source.environment, name, key) for source, _, name, key in drafts])
        for environment, unsettled in keys.items():
            self._fill_train(environment, unsettled)
        for source, pick, name, key in drafts:
            if name not in self._names[source.environment]:
                self._take(source.environment, source, self._split_of(key), pick, key)

    def check_lists(self, inputs: Iterable[Input]) -> None:
        """A misspelt name would leave a scene in train that was meant to be held out."""
        for name in sorted(self._unmatched - {source.name for source in inputs if source.unused}):
            names = [known for names in self._names.values() for known in names]
            problem = f"there is no scene '{name}'; {suggest(name, names[:5000])}"
            raise self._plan.error(("splits", self._listed[name]), problem)

    def _fill_train(self, environment: str, keys: set[str]) -> None:
        if self._counts[environment]["train"] or "train" in map(self._split_of, keys):
            return
        if free := keys - self._pinned.keys():
            self._pinned[min(free, key=lambda key: unit_interval("split", key))] = "train"

    def _split_of(self, key: str) -> Split:
        return self._pinned.get(self._leader(key)) or self._splits.by_hash(self._leader(key))

    def _leader(self, key: str) -> str:
        return self._leaders.get(key, key)

    def _link(self, scenes: Sequence[tuple[str, list[str]]]) -> None:
        """Make scenes with a key or an alias in common follow one key, or a stored scene."""
        if not scenes:
            return
        from scipy.cluster.hierarchy import DisjointSet  # slow to import

        groups = DisjointSet(name for key, aliases in scenes for name in (key, *aliases))
        for key, aliases in scenes:
            for alias in aliases:
                groups.merge(key, alias)
        leaders: dict[str, str] = {}
        # A key that is not among its own aliases names something wider, such as a scanned room.
        for key, aliases in sorted(scenes, key=lambda scene: (scene[0] in scene[1], scene[0])):
            leader = self._leaders[key] = leaders.setdefault(groups[key], key)
            for split in filter(None, map(self._pinned.get, (key, *aliases))):
                self._pinned.setdefault(leader, split)

    def _take(
        self, environment: str, source: Input | None, split: Split, pick: Pick, key: str
    ) -> None:
        self._note(environment, split, pick.name, key)
        self.picks[environment, source.name if source else None, split].append(pick)

    def _note(self, environment: str, split: Split, name: str, *keys: str) -> None:
        self._names[environment].add(name)
        self._counts[environment][split] += 1
        for key in keys:
            self._pinned.setdefault(self._leader(key), split)

    def _pin_named(self, scenes: Sequence[tuple[str, str, str]]) -> None:
        """Given environments, names and keys. The recipe's lists come before instance files."""
        for _, name, key in scenes:
            self._pin_listed(name, key)
        for split in ("test", "validation"):
            for environment, name, key in scenes:
                if split in map(self._held_out.get(environment, {}).get, _paths(name)):
                    self._pinned.setdefault(self._leader(key), split)

    def _pin_listed(self, name: str, key: str) -> None:
        """A split's list may name a scene, its key, or the file or a folder that it comes from."""
        for entry in filter(self._listed.get, (*_paths(name), key)) if self._listed else ():
            self._unmatched.discard(entry)
            split = self._listed[entry]
            if (other := self._pinned.setdefault(self._leader(key), split)) != split:
                problem = f"'{name}' cannot be in {split}: it, or a scene like it, is in {other}"
                raise self._plan.error(("splits", split), problem)


def _aliases(source: Input | None, shards: Sequence[Shard]) -> Iterator[list[str]]:
    for shard in shards:
        if source is None:
            yield from itertools.repeat([], shard.rows)
        else:
            for row in read_shard(shard, ["name", "spec"]).to_pylist():
                yield split_aliases(source, row["name"], row["spec"])


def _paths(name: str) -> Iterator[str]:
    """The names of the folders and the file that a scene comes from, and then its own."""
    return itertools.accumulate(name.split("/"), "{}/{}".format)


def _drafts(shards: Sequence[Shard]) -> Iterator[tuple[Pick, str, str]]:
    for shard in shards:
        rows = read_shard(shard, ["name", "split_key"]).to_pydict()
        for row, (name, key) in enumerate(zip(rows["name"], rows["split_key"], strict=True)):
            yield Pick(name, shard, row), name, key
