"""The history of tasks, as a run keeps it."""

from tests.runs import LAKES, make_run
from worldloom.storage.shards import read_table


def test_an_environment_of_a_single_block_keeps_a_history(tmp_path):
    horizon = {"kind": "adaptive", "min": 2, "max": 4}
    run = make_run(
        tmp_path,
        environments={"lakes": LAKES | {"scenes": {"procedural": 1}}},
        curriculum={"rounds": 2, "episodes": 4, "horizon": horizon},
    )
    assert len(run.log.blocks) == 1
    assert max(read_table("task_index", run.log.shards("task_index"))["last"].to_pylist()) == 2
