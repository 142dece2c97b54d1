import itertools
import json
import random
from collections import Counter

import networkx as nx
import pytest

from tests import camera_oracle as oracle
from tests.runs import LAKES, ROOMS, make_run, rows
from worldloom import InputError
from worldloom.pipeline import verify
from worldloom.storage.shards import read_shard


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Several actions a turn and several tasks a scene, so that finds overlap in every way."""
    return make_run(
        tmp_path_factory.mktemp("graphs"),
        environments={
            "rooms": ROOMS | {"instances_per_scene": 1, "image": {"size": 32}},
            "slippery": LAKES,
            "dry": LAKES | {"slip": 0.0},
        },
        agent={"kind": "random", "actions_per_turn": 2},
        curriculum={"rounds": 3, "episodes": 60, "group": 2, "horizon": 4, "turns_per_task": 24},
    )


def test_every_transition_is_counted_once_failed_episodes_included(run):
    taken = Counter(
        edge
        for step in rows(run, "steps")
        for edge in zip([step["source"], *step["via"]], step["actions"], step["via"], strict=False)
        if not edge[1].startswith("answer")
    )
    stored = Counter()
    for edge in rows(run, "edges"):
        stored[edge["source"], edge["action"], edge["target"]] += edge["count"]
        assert (edge["count"] == 0) == (edge["origin"] == "inferred")
    assert +stored == taken
    assert {episode["success"] for episode in rows(run, "episodes")} == {True, False}


def test_nodes_are_unique_and_hold_a_frame_once_any_round_shows_them(run):
    nodes = {node["node"]: node for node in rows(run, "nodes")}
    assert len(nodes) == run.table("nodes").count_rows()
    shown = {s["target"]: s["frames"][0] for s in rows(run, "steps") if s["frames"]}
    assert all(nodes[node]["frame"] == frame for node, frame in shown.items())
    assert any(n["frame"] is None for n in nodes.values() if n["environment"] == "rooms")
    assert any(manifest.retired for manifest in run.log.manifests)
    assert verify(run.url, workers=1).ok


def test_closure_holds_every_step_between_known_poses_and_no_other(run):
    scene = rows(run, "scenes")[0]["scene"]
    cameras = {
        n["node"]: oracle.load(n["state"]) for n in rows(run, "nodes") if n["scene"] == scene
    }

    def key(camera):
        return (*(camera[0] + 0.123e-4).round(4), *(camera[1].as_matrix() + 1e-7).round(4).flat)

    known = {key(camera): node for node, camera in cameras.items()}
    assert len(known) == len(cameras)
    steps = itertools.product(cameras, oracle.ACTIONS)
    ends = {(node, action): key(oracle.follow(cameras[node], [action])) for node, action in steps}
    expected = {(*step, known[end]) for step, end in ends.items() if end in known}
    edges = [edge for edge in rows(run, "edges") if edge["scene"] == scene]
    assert {(edge["source"], edge["action"], edge["target"]) for edge in edges} == expected
    assert {edge["origin"] for edge in edges} == {"observed", "inferred"}


def test_nothing_is_inferred_where_chance_decides(run):
    inferred = {edge["environment"] for edge in rows(run, "edges") if edge["origin"] == "inferred"}
    assert inferred == {"rooms", "dry"}


def test_no_pose_is_drawn_again_in_a_later_round(run):
    rounds = {}
    for shard in run.log.shards("found_pictures"):
        for row in read_shard(shard).to_pylist():
            assert rounds.setdefault(row["picture"], shard.round) == shard.round
    assert set(rounds.values()) == {1, 2, 3}


def test_neighbours_paths_and_figures_agree_with_networkx(run):
    rng, figures = random.Random(0), {row["scene"]: row for row in rows(run, "graphs")}
    for scene in ("rooms/", "dry/"):
        scene = next(name for name in figures if name.startswith(scene))
        expected = nx.MultiDiGraph()
        for edge in rows(run, "edges"):
            if edge["scene"] == scene:
                expected.add_edge(edge["source"], edge["target"], key=edge["action"])
        graph = run.graph(scene)
        for node in expected:
            found = {(edge.source, edge.target, edge.action) for edge in graph.neighbours(node)}
            assert found == set(expected.out_edges(node, keys=True))
        for source, target in (rng.choices(list(expected), k=2) for _ in range(60)):
            path = graph.path(source, target)
            if nx.has_path(expected, source, target):
                assert len(path) == nx.shortest_path_length(expected, source, target)
            else:
                assert path is None
        assert figures[scene]["nodes"] == len(expected)
        assert figures[scene]["max_degree"] == max(degree for _, degree in expected.out_degree)
        assert figures[scene]["mean_degree"] == expected.number_of_edges() / len(expected)
        assert 0 < figures[scene]["coverage"] <= 1
    state = next(node for node in rows(run, "nodes") if node["scene"] == scene)
    assert graph.state(state["node"]) == json.loads(state["state"])
    with pytest.raises(InputError, match="no node 'nowhere'"):
        graph.neighbours("nowhere")
