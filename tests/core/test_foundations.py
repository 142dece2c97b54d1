import random

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from worldloom import InputError
from worldloom.core.errors import import_extra
from worldloom.core.search import shortest_actions
from worldloom.core.seeds import derive_seed, stable_id, unit_interval
from worldloom.core.util.shares import apportion


def test_ids_and_seeds_never_change():
    """Stored ids and the splits of all scenes rest on these."""
    assert stable_id("scene", 1) == "ced98a8aa1f8b06f81fa"
    assert derive_seed("scene", 1) == 5461273752425864891
    assert stable_id("ab", "c") != stable_id("a", "bc")
    assert sum(unit_interval("split", i) < 0.1 for i in range(10_000)) == pytest.approx(
        1000, abs=90
    )


@given(
    st.integers(0, 10_000),
    st.lists(st.integers(0, 50), min_size=1).filter(any),
    st.floats(0, 0.999),
)
def test_shares_add_up_and_each_is_within_one_of_exact(total, weights, offset):
    parts = apportion(total, weights, offset)
    assert sum(parts) == total
    for part, weight in zip(parts, weights, strict=True):
        assert abs(part - total * weight / sum(weights)) < 1 + 1e-9


@pytest.mark.parametrize("from_both_ends", [True, False])
def test_search_finds_shortest_paths_in_directed_graphs(from_both_ends):
    graph, rng = nx.gnm_random_graph(200, 420, seed=1, directed=True), random.Random(0)

    def successors(node):
        return [((node, after), after) for after in graph.successors(node)]

    def predecessors(node):
        return [((before, node), before) for before in graph.predecessors(node)]

    for start, goal in (rng.sample(range(200), 2) for _ in range(200)):
        found = shortest_actions(
            start, goal, 7, int, successors, predecessors if from_both_ends else None
        )
        distance = nx.single_source_shortest_path_length(graph, start, 7).get(goal)
        assert (found and len(found)) == distance
        if found:
            assert [start, *(after for _, after in found)] == [*(node for node, _ in found), goal]


def test_a_missing_extra_is_one_line_with_its_command():
    with pytest.raises(InputError, match=r"^[^\n]*pip install '.\[scans\]'$"):
        import_extra("no_such_library", "scans")
