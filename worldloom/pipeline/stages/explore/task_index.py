"""The train instances as a curriculum sees them: a row each, with its difficulty and history.

Each round rewrites the index from the one before and its own episodes. So the driver reads an
instance's spec once, an episode once, and never a past round.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields

import pyarrow as pa
import pyarrow.compute as pc

from worldloom.core.errors import InputError
from worldloom.curricula.history import History, Outcomes, TaskPool
from worldloom.curricula.logic import CurriculumState
from worldloom.pipeline.planning.plan import Plan
from worldloom.storage.records import Block, Shard
from worldloom.storage.shards import ShardWriter, read_columns, read_table
from worldloom.storage.tables import SCHEMAS

_HISTORY = [field.name for field in fields(History)]
_OUTCOME = ["instance", "group", "horizon", "turns", "success", "reward", "stop_reason"]


class TaskIndex:
    """`pools` has each environment's instances, in the order of its blocks and of their rows."""

    def __init__(self, plan: Plan, blocks: Mapping[str, Sequence[Block]]) -> None:
        self._plan = plan
        stored = read_table("task_index", plan.log.shards("task_index"))
        runs = pc.run_end_encode(stored["block"].combine_chunks())
        ends = runs.run_ends.to_pylist()
        known = {
            block: stored[start:end]
            for block, start, end in zip(runs.values.to_pylist(), [0, *ends], ends, strict=False)
        }
        self._rows = {
            name: pa.concat_tables(
                self._completed(block, known.get(block.id)) for block in environment_blocks
            )
            for name, environment_blocks in blocks.items()
        }
        self.pools = {name: self._pool(name, rows) for name, rows in self._rows.items()}

    def observe(
        self, state: CurriculumState, shards: Sequence[Shard]
    ) -> tuple[CurriculumState, list[Shard]]:
        """Take in a round's episodes, and write the new index."""
        parts = []
        for name, pool in self.pools.items():
            outcomes = self._outcomes(name, shards)
            state = self._plan.curriculum.observe(state, name, pool, outcomes)
            labels = self._rows[name].drop_columns(_HISTORY)
            columns = dict(zip(labels.column_names, labels.columns, strict=True))
            parts.append(pa.table(columns | vars(pool.history)))
        writer = ShardWriter(self._plan.log.url, None, state.round)
        writer.write("task_index", pa.concat_tables(parts))
        return state, writer.close()

    def _completed(self, block: Block, rows: pa.Table | None) -> pa.Table:
        """An index of 0.1.0 has no solution lengths."""
        if rows is None or not rows["solution_length"].null_count:
            return rows or self._read(block)
        field, lengths = rows.schema.field("solution_length"), self._read(block)["solution_length"]
        return rows.set_column(rows.schema.get_field_index(field.name), field, lengths)

    def _read(self, block: Block) -> pa.Table:
        generator = self._plan.environments[block.environment]
        shards = self._plan.log.shards("instances", block.id)
        rows = read_table("instances", shards, ["instance", "spec"])
        specs = [*map(json.loads, rows["spec"].to_pylist())]
        columns = {
            "block": [block.id] * len(rows),
            "instance": rows["instance"],
            "difficulty": [*map(generator.difficulty_of, specs)],
            "solution_length": [generator.solution_length(spec) or 0 for spec in specs],
            **vars(History.blank(len(rows))),
        }
        return pa.table(columns, SCHEMAS["task_index"])

    def _pool(self, name: str, rows: pa.Table) -> TaskPool:
        known = self._plan.curriculum.environments[name].grades
        grades = pc.index_in(rows["difficulty"], pa.array(known))
        if grades.null_count:
            other = rows["difficulty"].filter(grades.is_null())[0]
            raise InputError(
                f"a task of '{name}' has the difficulty '{other}', which is not among that "
                f"environment's `difficulties` ({', '.join(known)})"
            )
        # A column of one chunk comes as a view that cannot be written, even from `np.array`.
        history = History(*(rows[column].to_numpy().copy() for column in _HISTORY))
        return TaskPool(grades.to_numpy(), history, rows["solution_length"].to_numpy())

    def _outcomes(self, name: str, shards: Sequence[Shard]) -> Outcomes:
        episodes = [
            s for s in shards if (s.table, s.environment, s.split) == ("episodes", name, "train")
        ]
        rows = read_columns("episodes", episodes, _OUTCOME)
        # A fault, or the end of a budget of turns, says nothing about a task or a horizon.
        rows = rows.filter(pc.field("reward").is_valid() & (pc.field("stop_reason") != "budget"))
        tasks = pc.index_in(rows["instance"], self._rows[name]["instance"].combine_chunks())
        return Outcomes(tasks.to_numpy(), *(rows[column].to_numpy() for column in _OUTCOME[1:-1]))
