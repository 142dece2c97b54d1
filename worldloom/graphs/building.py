"""Adding a round's new nodes and edges to a block's graphs, in time about linear in their size."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldloom.core.abilities import Dynamics
from worldloom.core.environment import Scene
from worldloom.core.errors import CorruptRunError
from worldloom.graphs.graph import Edges
from worldloom.graphs.index import BlockIndex, scene_spans


class GraphUpdate(NamedTuple):
    grown: BlockIndex
    new_nodes: np.ndarray  # positions in the new index
    new_edges: Edges  # with this round's counts, or 0 for those inferred
    repictured: bool  # whether a node that had only been passed through now has an image


def transitions_of(steps: pa.Table) -> pa.Table:
    """One row for each action that moved through the graph: source, action, target, count."""
    steps = steps.filter(pc.is_valid(steps["source"]))
    via = steps["via"].combine_chunks()
    targets, turns = pc.list_flatten(via), pc.list_parent_indices(via).to_numpy()
    # A turn's first action starts at its source, and each later one where the last ended.
    first = np.diff(turns, prepend=-1) != 0
    rows = np.where(first, len(targets) + turns, np.arange(len(targets)) - 1)
    sources = pa.chunked_array([targets, *steps["source"].chunks], pa.string()).take(rows)
    actions = pc.list_flatten(steps["actions"])
    counts = np.ones(len(targets), np.int64)
    moves = pa.table({"source": sources, "action": actions, "target": targets, "count": counts})
    return moves.filter(pc.invert(pc.starts_with(actions, "answer(")))


def grow(
    old: BlockIndex,
    found_nodes: pa.Table,
    found_pictures: pa.Table,
    transitions: pa.Table,
    scene_of: Callable[[str], Scene],
) -> GraphUpdate:
    """Merge the work items' nodes and edges, and infer edges in the graphs that gained nodes."""
    columns = ["scene", "node", "state"]
    nodes, origins = _distinct("node", old.nodes.select(columns), found_nodes.select(columns))
    del found_nodes  # with a million nodes, each of these tables is a tenth of a worker's memory
    images, _ = _distinct("picture", old.pictures, found_pictures)
    del found_pictures
    is_new = origins >= len(old.nodes)
    moved = np.empty(len(old.nodes), np.int32)  # where each old node now is
    moved[origins[~is_new]] = np.flatnonzero(~is_new)

    actions = {action: number for number, action in enumerate(old.actions)}
    earlier = old.edges._replace(sources=moved[old.edges.sources], targets=moved[old.edges.targets])
    observed = _numbered(transitions, nodes["node"], actions)
    del transitions
    pa.default_memory_pool().release_unused()  # for NumPy, which has an allocator of its own
    changed = [(name, span) for name, span in scene_spans(nodes).items() if is_new[span].any()]
    inferred = list(_closure(nodes["state"], changed, scene_of, actions))
    edges, new_edges = _merged(earlier, [observed, *inferred], len(nodes), len(actions))

    index = BlockIndex(nodes, edges, list(actions), images)
    repictured = index.nodes["frame"].take(moved).null_count < old.nodes["frame"].null_count
    return GraphUpdate(index, np.flatnonzero(is_new), new_edges, repictured)


def _distinct(key: str, *tables: pa.Table) -> tuple[pa.Table, np.ndarray]:
    """The first row of each key, grouped by scene and otherwise in order, and where each was."""
    rows = pa.concat_tables(tables)
    codes = _codes(rows[key])
    # Codes count up in order of first appearance, so each first row sets a new highest code.
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    origins = firsts[np.argsort(_codes(rows["scene"])[firsts], kind="stable")]
    pa.default_memory_pool().release_unused()
    return rows.take(origins), origins


def _codes(values: pa.ChunkedArray) -> np.ndarray:
    chunks = [chunk.indices for chunk in pc.dictionary_encode(values).chunks]
    return pa.chunked_array(chunks, pa.int32()).to_numpy()


def _numbered(transitions: pa.Table, nodes: pa.ChunkedArray, actions: dict[str, int]) -> Edges:
    for action in pc.unique(transitions["action"]).to_pylist():
        actions.setdefault(action, len(actions))
    ends = pa.chunked_array(
        transitions["source"].chunks + transitions["target"].chunks, pa.string()
    )
    positions = pc.index_in(ends, nodes)
    if positions.null_count:
        missing = ends.filter(pc.is_null(positions))[0]
        raise CorruptRunError(f"a step passes through node {missing}, which was never stored")
    sources, targets = np.split(positions.to_numpy(), 2)
    numbers = pc.index_in(transitions["action"], pa.array(actions, pa.string()))
    return Edges(sources, numbers.to_numpy(), targets, transitions["count"].to_numpy())


def _closure(
    states: pa.ChunkedArray,
    spans: Iterable[tuple[str, slice]],
    scene_of: Callable[[str], Scene],
    actions: dict[str, int],
) -> Iterator[Edges]:
    """Every step between two known nodes, by the scene's own rules and never by symmetry."""
    for name, span in spans:
        scene = scene_of(name)
        if isinstance(scene, Dynamics) and not scene.settings.stochastic:
            numbers = np.array(
                [actions.setdefault(a, len(actions)) for a in scene.actions], np.int32
            )
            links = scene.links(states[span].combine_chunks())
            sources, indices, targets = links[links[:, 0] != links[:, 2]].T
            never = np.zeros(len(sources), np.int64)
            yield Edges(sources + span.start, numbers[indices], targets + span.start, never)


def _merged(
    earlier: Edges, additions: list[Edges], nodes: int, actions: int
) -> tuple[Edges, Edges]:
    """All distinct edges with their total counts, and those of them that this round adds to."""
    parts = [earlier, *additions]
    keys = np.concatenate(
        [
            (part.sources.astype(np.int64) * actions + part.actions) * nodes + part.targets
            for part in parts
        ]
    )
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    counts = np.concatenate([part.counts for part in parts])[order]
    totals = np.add.reduceat(counts, starts)
    was_known = order[starts] < len(earlier.counts)  # the sort is stable, so earlier edges lead
    added = totals - np.where(was_known, counts[starts], 0)
    rest, targets = np.divmod(keys[starts], max(nodes, 1))
    sources, numbers = np.divmod(rest, max(actions, 1))
    edges = Edges(
        sources.astype(np.int32), numbers.astype(np.int32), targets.astype(np.int32), totals
    )
    return edges, edges._replace(counts=added).take(~was_known | (added > 0))
