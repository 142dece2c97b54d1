"""`rl_groups.credit` in mazes, against distances that are worked out from the stored turns."""

import json
import statistics
from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path

from tests.runs import make_run, rows
from worldloom import InputError, pipeline

MAZES = {"kind": "maze", "size": 7, "scenes": {"procedural": 3}, "instances_per_scene": 6}
KINDS = ("episode", "state", "graph", "dynamics")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return make_run(
        tmp_path_factory.mktemp("credit"),
        environments={"mazes": MAZES},
        splits={"train": 1},
        agent="small",
        curriculum={"rounds": 3, "episodes": 96, "group": 4, "horizon": 6},
        datasets=[{"kind": "rl_groups", "name": kind, "credit": kind} for kind in KINDS],
    )


def paths(run):
    nodes = {row["episode"]: [row["start"]] for row in rows(run, "episodes")}
    for step in sorted(rows(run, "steps"), key=lambda step: step["turn"]):
        nodes[step["episode"]].append(step["target"])
    return nodes


def groups(run, kind):
    found = defaultdict(list)
    for row in rows(run, "trajectories"):
        if row["dataset"] == kind:
            found[row["round"], row["scene"], row["group"]].append(row)
    return found


def credits(row):
    return [row["advantages"][turn["start"]] - row["advantage"] for turn in row["turns"]]


def observed_distances(episodes, nodes):
    names = sorted({node for episode in episodes for node in nodes[episode["episode"]]})
    edges = np.zeros((len(names), len(names)))
    for path in (nodes[episode["episode"]] for episode in episodes):
        for source, target in pairwise(path):
            edges[names.index(source)][names.index(target)] = 1
    ends = [names.index(nodes[e["episode"]][-1]) for e in episodes if e["success"]]
    return dict(zip(names, shortest_path(edges)[:, ends].min(1, initial=1e9), strict=True))


def test_graph_credit_is_progress_over_the_edges_of_all_rounds_so_far(run):
    nodes, episodes, taught = paths(run), rows(run, "episodes"), 0
    for (round, scene, _), group in groups(run, "graph").items():
        known = [e for e in episodes if e["scene"] == scene and e["round"] <= round]
        distance, progress, given = observed_distances(known, nodes), [], []
        for row in group:
            path = nodes[row["episode"]]
            for source, target, credit in zip(path, path[1:], credits(row), strict=False):
                if distance[source] < 1e9:
                    progress.append(max(distance[source] - distance[target], -1))
                    given.append(credit)
                else:
                    assert credit == pytest.approx(0, abs=1e-5)
        if len(set(progress)) > 1:
            mean, spread = statistics.fmean(progress), statistics.pstdev(progress)
            assert given == pytest.approx([(p - mean) / spread for p in progress], abs=1e-4)
            taught += not any(row["success"] for row in group)
    assert taught > 5


def test_each_kind_teaches_more_of_the_groups_that_fail_throughout(run):
    def taught(kind):
        failed = (g for g in groups(run, kind).values() if not any(row["success"] for row in g))
        return sum(any(any(row["advantages"]) for row in group) for group in failed)

    assert taught("episode") == taught("state") == 0 < taught("graph") < taught("dynamics")
    for kind in KINDS[1:]:
        labels = (json.loads(r["details"]) for g in groups(run, kind).values() for r in g)
        assert {details["notes"]["credit"] for details in labels} == {kind}
    assert pipeline.verify(run.url).verified


def test_the_dynamics_are_refused_where_no_expert_knows_them(tmp_path):
    with pytest.raises(InputError, match="`credit: dynamics` needs an expert"):
        make_run(
            tmp_path,
            environments={"cards": {"kind": "gymnasium", "id": "Blackjack-v1"}},
            agent="random",
            curriculum={"episodes": 4, "group": 2},
            datasets=[{"kind": "rl_groups", "credit": "dynamics"}],
        )
