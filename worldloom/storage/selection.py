"""Choosing a run's rows by split, dataset, environment and round, from its manifests alone."""

from collections.abc import Iterable, Sequence
from typing import Any

from worldloom.core.errors import InputError, suggest
from worldloom.storage.log import Log
from worldloom.storage.records import SPLITS, Shard
from worldloom.storage.tables import DATASET_TABLES

Names = str | Iterable[str] | None
Numbers = int | Iterable[int] | None


class Selection:
    """Each filter is one value, several, or None for all. A shard passes or fails as a whole."""

    def __init__(
        self,
        table: str = "samples",
        *,
        split: Names = "train",
        dataset: Names = None,
        environment: Names = None,
        round: Numbers = None,
    ) -> None:
        given: dict[str, Any] = {
            "split": split,
            "dataset": dataset,
            "environment": environment,
            "round": round,
        }
        self.table = table
        self.filters: dict[str, list[Any]] = {
            label: sorted(set(wanted)) if _is_several(wanted) else [wanted]
            for label, wanted in given.items()
            if wanted is not None
        }
        if dataset is not None and table not in DATASET_TABLES:
            raise InputError(
                "only samples and trajectories belong to a dataset; leave `dataset` out"
            )
        _check_names("split", self.filters.get("split", []), SPLITS)

    def shards(self, log: Log) -> list[Shard]:
        """The shards that pass, in the run's order."""
        wanted = [(label, set(values)) for label, values in self.filters.items()]
        return [
            shard
            for shard in log.shards(self.table)
            if all(getattr(shard, label) in values for label, values in wanted)
        ]

    def check(self, logs: Sequence[Log]) -> None:
        """Refuse a name that none of the runs has, and filters that leave nothing."""
        runs = " and ".join(log.url for log in logs)
        stored = [shard for log in logs for shard in log.shards(self.table)]
        if not stored:
            hint = "; a recipe's `datasets` make them" if self.table in DATASET_TABLES else ""
            raise InputError(f"there are no {self.table} in {runs} so far{hint}")
        held = {label: {getattr(shard, label) for shard in stored} for label in self.filters}
        for label in ("dataset", "environment"):
            _check_names(label, self.filters.get(label, []), held.get(label, ()))
        if not any(map(self.shards, logs)):
            has = {label: sorted(values) for label, values in held.items()}
            raise InputError(
                f"no {self.table} in {runs} have {_describe(self.filters)}; "
                f"those there have {_describe(has)}"
            )


def _is_several(wanted: object) -> bool:
    return isinstance(wanted, Iterable) and not isinstance(wanted, str)


def _check_names(label: str, names: Iterable[str], known: Iterable[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"there is no {label} '{name}'; {suggest(name, known)}")


def _describe(filters: dict[str, list[Any]]) -> str:
    return ", ".join(f"{label} in {values}" for label, values in filters.items())
