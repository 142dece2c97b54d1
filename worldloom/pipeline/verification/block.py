"""Checking one block, on a worker."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from worldloom.core.abilities import Dynamics
from worldloom.core.environment import Scene, is_answer
from worldloom.core.errors import CorruptRunError, InputError
from worldloom.core.observations import Observation
from worldloom.core.seeds import content_hash
from worldloom.core.settings import Json
from worldloom.graphs.explored import image_id
from worldloom.graphs.index import FrameRef
from worldloom.pipeline.stored.scene_data import SceneDataCache
from worldloom.pipeline.stored.scenes import BlockScenes
from worldloom.pipeline.verification.findings import Findings
from worldloom.pipeline.verification.replay import (
    EpisodeReplayer,
    FrameChecker,
    replayable,
    without_later_rules,
)
from worldloom.pipeline.work.item import WorkItem
from worldloom.storage.inputs import InputFiles
from worldloom.storage.records import Block, Shard
from worldloom.storage.shards import digest_of, read_shard, read_table
from worldloom.storage.tables import EVALUATION_TABLES, SCHEMAS
from worldloom.supervision import Dataset
from worldloom.supervision.dataset import require
from worldloom.supervision.reasoning.case import SUFFIX, Case, origin_of
from worldloom.supervision.scene_data import SceneData

_EVALUATED, _EVALUATED_STEPS, _EVALUATED_FRAMES = (
    EVALUATION_TABLES[table] for table in ("episodes", "steps", "frames")
)
REPLAYED_TABLES = ("episodes", _EVALUATED, "frames", "nodes", "edges", "samples")
_IDS = {
    "scenes": "scene",
    "instances": "instance",
    "episodes": "episode",
    _EVALUATED: "episode",
    "nodes": "node",
    "samples": "id",
}
# A table, one of its columns, and the table whose rows that column names.
_REFERENCES = [
    *((name, "scene", "scenes") for name in ("instances", "episodes", "nodes", "edges", "samples")),
    ("episodes", "instance", "instances"),
    ("steps", "episode", "episodes"),
    (_EVALUATED, "instance", "instances"),
    (_EVALUATED_STEPS, "episode", _EVALUATED),
    ("evaluation_replies", "sample", "samples"),
    ("evaluation_replies", "sample", "samples"),
    *((table, "frames", _EVALUATED_FRAMES) for table in (_EVALUATED, _EVALUATED_STEPS)),
    *((table, "frames", "frames") for table in ("episodes", "steps")),
    ("nodes", "frame", "frames"),
    *((table, end, "nodes") for table in ("edges", "samples") for end in ("source", "target")),
]
_BATCH_BYTES = 4 << 20  # of rows that are Python objects at one time

Edge = tuple[str, str, str]


@dataclass(frozen=True, kw_only=True)
class CheckBlock(WorkItem):
    block: Block
    shards: tuple[Shard, ...]
    scenes: BlockScenes | None  # None if the environment may not be imported
    datasets: dict[tuple[int, str | None], Dataset]  # by round and name, where they may be
    graphed: bool  # whether the graphs hold every episode, which they do not in mid-round
    used_gl: bool  # whether OpenGL drew any of the run's images
    trust: bool = False  # whether stored rewards may be imported, and stored programs run

    def run(self, root: str) -> Findings:
        findings = Findings()
        if not all([self._is_readable(shard, findings) for shard in self.shards]):  # noqa: C419
            return findings
        self._check_references(findings)
        if self.scenes is None:
            for shard in self.shards:
                if shard.table in REPLAYED_TABLES or shard.dataset is not None:
                    findings.rows[shard.table, "not replayable"] += shard.rows
        else:
            _Replay(self, self.scenes, findings).run()
            if self.scenes.input and findings.count("not replayable"):
                try:
                    InputFiles(self.scenes.input, self.block.root).check_unchanged()
                except InputError as error:
                    findings.missing_inputs.add(str(error).partition(";")[0])
        return findings

    def _is_readable(self, shard: Shard, findings: Findings) -> bool:
        if (rows := read_checked(shard, findings)) is None:
            return False
        if shard.table not in SCHEMAS:  # of a later release
            return True
        if len(rows) != shard.rows or digest_of(shard.table, rows) != shard.digest:
            findings.problem(f"shard {shard.url} does not hold the rows that its record describes")
        for label in {"environment", "split"}.intersection(rows.column_names):
            if pc.unique(rows[label]).to_pylist() != [getattr(self.block, label)]:
                findings.problem(f"shard {shard.url} has rows of another {label} than its scenes")
        for row in _rows(rows) if shard.table in ("frames", _EVALUATED_FRAMES) else ():
            if content_hash(row["bytes"]) != row["frame"]:
                findings.problem(f"frame {row['frame']} in {shard.url} does not match its hash")
        return True

    def _check_references(self, findings: Findings) -> None:
        def column(table: str, name: str) -> pa.ChunkedArray:
            values = read_table(table, self.shards, [name])[name]
            is_list = pa.types.is_list(values.type)
            return (pc.list_flatten(values) if is_list else values).drop_null()

        for table, key in _IDS.items():
            counts = pc.value_counts(column(table, key))
            for repeated in counts.filter(pc.greater(counts.field("counts"), 1))[:3]:
                findings.problem(f"{table}: {repeated['values']} is there more than once")
        known = {table: column(table, _IDS.get(table, "frame")) for _, _, table in _REFERENCES}
        for table, name, target in _REFERENCES:
            values = column(table, name)
            for value in pc.unique(values.filter(pc.invert(pc.is_in(values, known[target]))))[:3]:
                findings.problem(f"{table}: {name} {value} is not among the {target}")


def read_checked(shard: Shard, findings: Findings) -> pa.Table | None:
    """A shard's rows. A missing shard or a wrong checksum is reported, and gives None."""
    try:
        rows = read_shard(shard)
    except CorruptRunError as error:
        findings.problem(str(error))
        return None
    findings.shards += 1
    return rows


class _Replay:
    def __init__(self, check: CheckBlock, scenes: BlockScenes, findings: Findings) -> None:
        self._check, self._shards, self._findings = check, check.shards, findings
        self._block_scenes, self._scenes = scenes, scenes.load()
        self._scene_cache = SceneDataCache(self._scenes, check.shards, horizon=0)
        # The index's rows come last, so they win over other renders of the same image.
        tables = [read_table(name, check.shards) for name in ("found_pictures", "picture_index")]
        self._frame_refs: dict[str, FrameRef] = {}
        self._rendered: set[tuple[str, str]] = set()  # each image with each frame stored for it
        for row in _rows(pa.concat_tables(tables)):
            self._frame_refs[row["picture"]] = FrameRef(row["frame"], row["flaw"])
            self._rendered.add((row["picture"], row["frame"]))
        self._frame_checker = FrameChecker(self._frame_refs, check.shards, findings, check.used_gl)
        self._taken: Counter[Edge] = Counter()
        self._sample_places = functools.cache(self._find_samples)

    def run(self) -> None:
        self._episodes()
        self._edges(self._nodes())
        for shard in self._shards:
            if shard.dataset and shard.dataset.endswith(SUFFIX):
                self._reasoned(shard)
            elif shard.dataset:
                self._samples(shard)

    def _episodes(self) -> None:
        specs = read_table("instances", self._shards, ["instance", "spec"]).to_pydict()
        instances = dict(zip(*specs.values(), strict=True))
        replayer = EpisodeReplayer(
            self._block_scenes, self._shards, instances, self._findings, self._check.trust
        )
        for row, steps in _with_steps("episodes", "steps", self._shards):
            for step in steps:
                sources = [step["source"], *step["via"]]
                edges = zip(sources, step["actions"], step["via"], strict=False)
                self._taken.update(edge for edge in edges if not is_answer(edge[1]))
            replayer.replay("episodes", row, steps, self._holds)
        for row, steps in _with_steps(_EVALUATED, _EVALUATED_STEPS, self._shards):
            replayer.replay(_EVALUATED, row, steps, _has_frame_count)

    def _holds(self, scene: Scene, observation: Observation, row: Json) -> bool:
        """Two tasks of a round may each have drawn an image, so either's frame will do."""
        for picture in observation.pictures:
            self._frame_checker.check(scene, picture)
        names = [image_id(scene, picture) for picture in observation.pictures]
        pairs = zip(names, row["frames"], strict=True)
        return len(names) == len(row["frames"]) and self._rendered.issuperset(pairs)

    def _nodes(self) -> dict[str, str]:
        indexed = self._scene_cache.index.nodes
        states = dict(zip(indexed["node"].to_pylist(), indexed["state"].to_pylist(), strict=True))
        rows = read_table("nodes", self._shards)
        if len(rows) != len(states):
            self._findings.problem(f"block {self._check.block.id}: its nodes differ from its index")
        for row in _rows(rows):
            with self._findings.replaying("nodes", f"node {row['node']}"):
                scene = self._scenes(row["scene"])
                require(scene.node(row["state"]) == row["node"], "its state is another node's")
                require(states.get(row["node"]) == row["state"], "the index has another state")
                if row["frame"] is not None:
                    is_own = self._frame_refs.get(row["node"]) == (row["frame"], row["flaw"])
                    require(is_own, "its frame is another view's")
                    if isinstance(scene, Dynamics) and not scene.unreplayable:
                        for picture in scene.show(row["state"]).pictures:
                            self._frame_checker.check(scene, picture)
        return states

    def _edges(self, states: dict[str, str]) -> None:
        counts: Counter[Edge] = Counter()
        for row in _rows(read_table("edges", self._shards)):
            source, action, target = edge = row["source"], row["action"], row["target"]
            counts[edge] += row["count"]
            with self._findings.replaying("edges", f"edge {source} {action} {target}"):
                scene = replayable(self._scenes(row["scene"]))
                inferred = row["origin"] == "inferred"
                if isinstance(scene, Dynamics):
                    outcomes = scene.outcomes(states[source], action)
                    ends = [scene.node(state) for state, _ in outcomes]
                    require(target in ends, "the action does not lead there")
                if inferred:
                    is_certain = isinstance(scene, Dynamics) and not scene.settings.stochastic
                    require(is_certain and not row["count"], "it cannot have been inferred")
                else:
                    require(edge in self._taken, "no episode took it")
        miscounted = (counts - self._taken) + (self._taken - counts)
        for edge in list(miscounted)[:3] if self._check.graphed else ():
            self._findings.problem(
                f"edge {' '.join(edge)}: was taken {self._taken[edge]} times, not {counts[edge]}"
            )

    def _samples(self, shard: Shard) -> None:
        dataset = self._check.datasets.get((shard.round, shard.dataset))
        if dataset is None:
            self._findings.rows[shard.table, "not replayable"] += shard.rows
            return
        for row in _rows(read_shard(shard)):
            with self._findings.replaying(shard.table, f"sample {row['id']} in {shard.url}"):
                replayable(self._scenes(row["scene"]))
                labels = row["dataset"], row["kind"]
                require(labels == (dataset.name, dataset.kind), "it is mislabelled")
                dataset.check_row(row, self._scene_data(row["scene"], shard))

    def _reasoned(self, shard: Shard) -> None:
        """The samples that these were made from are checked in their own right."""
        assert shard.dataset
        places = self._sample_places(shard.dataset.removesuffix(SUFFIX))
        read = functools.lru_cache(1)(read_shard)  # a task's rows all come from one shard
        for row in _rows(read_shard(shard)):
            with self._findings.replaying("samples", f"sample {row['id']} in {shard.url}"):
                origin = origin_of(row)
                require(origin["sample"] in places, "the sample that it reasons about is gone")
                source, position = places[origin["sample"]]
                [sample] = read(source).slice(position, 1).to_pylist()
                scene_data = self._scene_data(sample["scene"], shard)
                Case(sample, scene_data, origin["representation"]).check_row(row)

    def _scene_data(self, scene: str, shard: Shard) -> SceneData:
        scene_data = self._scene_cache(scene)
        if shard.has_earlier_rules:
            return replace(scene_data, scene=without_later_rules(scene_data.scene))
        return scene_data

    def _find_samples(self, dataset: str) -> dict[str, tuple[Shard, int]]:
        return {
            id: (shard, position)
            for shard in self._shards
            if shard.dataset == dataset
            for position, id in enumerate(read_shard(shard, ["id"])["id"].to_pylist())
        }


def _has_frame_count(scene: Scene, observation: Observation, row: Json) -> bool:
    """An evaluation's images are no labels, so they are not drawn again."""
    return len(observation.pictures) == len(row["frames"])


def _with_steps(
    episodes: str, steps: str, shards: Sequence[Shard]
) -> Iterator[tuple[Json, list[Json]]]:
    turns, spans, start = read_table(steps, shards), {}, 0
    for episode, own in itertools.groupby(turns["episode"].to_pylist()):
        spans[episode] = slice(start, start := start + len(list(own)))
    for row in _rows(read_table(episodes, shards)):
        yield row, turns[spans.get(row["episode"], slice(0))].to_pylist()


def _rows(table: pa.Table) -> Iterator[Json]:
    rows = min(256, max(1, len(table) * _BATCH_BYTES // max(1, table.nbytes)))
    for batch in table.to_batches(max_chunksize=rows):
        yield from batch.to_pylist()
