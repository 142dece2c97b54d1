import json

import pytest
from typer.testing import CliRunner

from tests.runs import LAKES, make_run
from worldloom.cli import app


@pytest.mark.parametrize(("episodes", "fewest", "most"), [(200, 1, 12), (3200, 64, 90)])
def test_a_large_round_is_cut_finely_and_plan_counts_its_tasks(tmp_path, episodes, fewest, most):
    keys = {"environments": {"lakes": LAKES}, "agent": "random", "splits": {"train": 1}}
    keys["curriculum"] = {"episodes": episodes, "horizon": 10}
    make_run(tmp_path, until="generate", **keys)
    planned = CliRunner().invoke(app, ["plan", str(tmp_path / "recipe.yaml"), "--json"]).stdout
    run = make_run(tmp_path, until="explore", **keys)
    tasks, total = len(run.log.shards("episodes")), json.loads(planned)["estimates"]["total"]
    assert fewest <= tasks <= most and total["tasks"] == pytest.approx(tasks, abs=8)
    assert run.log.rows["episodes"] == episodes
