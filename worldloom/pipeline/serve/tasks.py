"""The instances that are served, by id and by their place in a split."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from worldloom.core.errors import InputError, suggest
from worldloom.core.settings import Json
from worldloom.pipeline.stored.run import Run
from worldloom.storage.records import SPLITS


class Tasks:
    """Rows of `Run.instances`. The test split is not even read unless it is allowed."""

    def __init__(self, run: Run, *, allow_test: bool, trust: bool) -> None:
        stored = {block.split for block in run.log.blocks.values() if block.instances}
        if "train" not in stored:
            raise InputError(
                f"{run.url} has no train instances so far, so there is nothing to serve"
            )
        self.splits = [s for s in SPLITS if s in stored and (allow_test or s != "test")]
        self._allow_test = allow_test
        self._lists: dict[tuple[str | None, str], list[Json]] = defaultdict(list)
        self._by_id: dict[str, Json] = {}
        for split in self.splits:
            for row in run.instances(None, split, trust=trust):
                self._by_id[row["instance"]] = row
                self._lists[None, split].append(row)
                self._lists[row["environment"], split].append(row)
        self.environments = sorted({name for name, _ in self._lists if name})
        self._cycles = {key: itertools.cycle(rows) for key, rows in self._lists.items()}

    def of(self, environment: str | None = None, split: str = "train") -> Sequence[Json]:
        """A split's instances in the order of their ids, in one environment or in all."""
        if environment is not None and environment not in self.environments:
            hint = suggest(environment, self.environments)
            raise InputError(f"there is no environment '{environment}'; {hint}")
        if split == "test" and not self._allow_test:
            raise InputError("the test split is served only with --allow-test")
        if not (rows := self._lists.get((environment, split))):
            where = f" in '{environment}'" if environment else ""
            hint = suggest(split, self.splits_of(environment))
            raise InputError(f"there is no split '{split}'{where}; {hint}")
        return rows

    def splits_of(self, environment: str | None) -> list[str]:
        return [split for split in self.splits if (environment, split) in self._lists]

    def at(self, environment: str | None, split: str, index: int) -> Json:
        rows = self.of(environment, split)
        if not 0 <= index < len(rows):
            raise InputError(f"the {split} split has the indexes 0 to {len(rows) - 1}, not {index}")
        return rows[index]

    def by_id(self, id: str) -> Json:
        if id not in self._by_id:
            raise InputError(f"there is no instance '{id}' in {' or '.join(self.splits)}")
        return self._by_id[id]

    def next_of(self, environment: str | None, split: str) -> Json:
        """A split's instances one after another, and then again from the first."""
        self.of(environment, split)
        return next(self._cycles[environment, split])
