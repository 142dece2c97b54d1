"""What checking a run found."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from worldloom.core.errors import AbsentSceneError, CorruptRunError
from worldloom.supervision import WrongLabelError

_MAX_PROBLEMS = 20
OUTCOMES = ("replayed", "failed", "not replayable")


class NotReplayableError(Exception):
    """A row is neither right nor wrong, for the reason given."""


@dataclass
class Findings:
    """Rows are counted by table and outcome."""

    rows: Counter[tuple[str, str]] = field(default_factory=Counter)
    shards: int = 0  # those whose checksums hold
    problems: list[str] = field(default_factory=list)  # the first few
    problem_count: int = 0
    reasons: set[str] = field(default_factory=set)  # why some rows could not be replayed
    needs_trust: bool = False
    missing_inputs: set[str] = field(default_factory=set)  # files that some rows need to replay
    complete: bool = False  # whether the run is finished

    @property
    def ok(self) -> bool:
        """No check failed, no input is missing, and something was replayed."""
        # A node is only checked against its own state, which shows nothing about the labels.
        replayed = self.count("replayed") - self.rows["nodes", "replayed"]
        return replayed > 0 and not (self.problem_count or self.missing_inputs)

    @property
    def verified(self) -> bool:
        """The run is finished, and every row replayed."""
        skipped = self.count("not replayable") or self.needs_trust
        return self.ok and self.complete and not skipped

    def count(self, outcome: str) -> int:
        """The rows of all tables that were "replayed", "failed" or "not replayable"."""
        return sum(rows for (_, other), rows in self.rows.items() if other == outcome)

    def problem(self, message: str) -> None:
        self.problem_count += 1
        if len(self.problems) < _MAX_PROBLEMS:
            self.problems.append(message)

    def skip(self, table: str, reason: str, rows: int = 1) -> None:
        self.rows[table, "not replayable"] += rows
        self.reasons.add(reason)

    @contextmanager
    def replaying(self, table: str, row: str) -> Iterator[None]:
        """Count one row. Altered data can break a check in any way, so any error fails it."""
        try:
            yield
        except (AbsentSceneError, NotReplayableError) as error:
            self.skip(table, str(error).partition(";")[0])
        except Exception as error:
            self.rows[table, "failed"] += 1
            is_ours = isinstance(error, WrongLabelError | CorruptRunError)
            self.problem(f"{row}: {error if is_ours else f'cannot be replayed ({error!r})'}")
        else:
            self.rows[table, "replayed"] += 1

    def add(self, other: "Findings") -> None:
        self.rows.update(other.rows)
        self.shards += other.shards
        self.problems = (self.problems + other.problems)[:_MAX_PROBLEMS]
        self.problem_count += other.problem_count
        self.reasons |= other.reasons
        self.missing_inputs |= other.missing_inputs
        self.needs_trust |= other.needs_trust
