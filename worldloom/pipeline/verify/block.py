"""Checking one block, on a worker."""

import itertools
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from worldloom.agents import Episode
from worldloom.core.abilities import Dynamics
from worldloom.core.environment import Scene, is_answer
from worldloom.core.errors import CorruptRunError
from worldloom.core.observations import Observation
from worldloom.core.seeds import content_hash
from worldloom.core.settings import Json
from worldloom.graphs.atlas import picture_id
from worldloom.graphs.index import Sight
from worldloom.pipeline.materials import Materials
from worldloom.pipeline.scenes import BlockScenes
from worldloom.pipeline.verify.findings import Findings
from worldloom.pipeline.verify.pictures import Redrawer
from worldloom.storage.records import Block, Shard
from worldloom.storage.shards import digest_of, read_shard, read_table
from worldloom.supervision import Dataset
from worldloom.supervision.dataset import require
from worldloom.supervision.samples import check_sample

REPLAYED_TABLES = ("episodes", "frames", "nodes", "edges", "samples")
_IDS = {
    "scenes": "scene",
    "instances": "instance",
    "episodes": "episode",
    "nodes": "node",
    "samples": "id",
}

Edge = tuple[str, str, str]


@dataclass(frozen=True)
class CheckBlock:
    block: Block
    shards: tuple[Shard, ...]
    scenes: BlockScenes | None  # None if the environment may not be imported
    datasets: dict[tuple[int, str | None], Dataset]  # by round and name, where they may be
    graphed: bool  # whether the graphs hold every episode, which they do not in mid-round

    def __call__(self) -> Findings:
        findings = Findings()
        if not all([self._is_readable(shard, findings) for shard in self.shards]):  # noqa: C419
            return findings
        self._check_references(findings)
        if self.scenes is None:
            for shard in self.shards:
                if shard.table in REPLAYED_TABLES:
                    findings.rows[shard.table, "not replayable"] += shard.rows
        else:
            _Replay(self, self.scenes, findings).run()
        return findings

    def _is_readable(self, shard: Shard, findings: Findings) -> bool:
        try:
            rows = read_shard(shard)
        except CorruptRunError as error:
            findings.problem(str(error))
            return False
        findings.shards += 1
        if len(rows) != shard.rows or digest_of(shard.table, rows) != shard.digest:
            findings.problem(f"shard {shard.url} does not hold the rows that its record describes")
        for label in {"environment", "split"}.intersection(rows.column_names):
            if pc.unique(rows[label]).to_pylist() != [getattr(self.block, label)]:
                findings.problem(f"shard {shard.url} has rows of another {label} than its scenes")
        for row in _rows(rows) if shard.table == "frames" else ():
            if content_hash(row["bytes"]) != row["frame"]:
                findings.problem(f"frame {row['frame']} in {shard.url} does not match its hash")
        return True

    def _check_references(self, findings: Findings) -> None:
        def column(table: str, name: str) -> pa.ChunkedArray:
            values = read_table(table, self.shards, [name])[name]
            return (
                pc.list_flatten(values) if pa.types.is_list(values.type) else values
            ).drop_null()

        for table, key in _IDS.items():
            counts = pc.value_counts(column(table, key))
            for repeated in counts.filter(pc.greater(counts.field("counts"), 1))[:3]:
                findings.problem(f"{table}: {repeated['values']} is there more than once")
        references = [
            *(
                (table, "scene", "scenes")
                for table in ("instances", "episodes", "nodes", "edges", "samples")
            ),
            ("episodes", "instance", "instances"),
            ("steps", "episode", "episodes"),
            *((table, "frames", "frames") for table in ("episodes", "steps")),
            ("nodes", "frame", "frames"),
            *(
                (table, end, "nodes")
                for table in ("edges", "samples")
                for end in ("source", "target")
            ),
        ]
        known = {table: column(table, _IDS.get(table, "frame")) for _, _, table in references}
        for table, name, target in references:
            values = column(table, name)
            for value in pc.unique(values.filter(pc.invert(pc.is_in(values, known[target]))))[:3]:
                findings.problem(f"{table}: {name} {value} is not among the {target}")


class _Replay:
    def __init__(self, check: CheckBlock, scenes: BlockScenes, findings: Findings) -> None:
        self._check, self._shards, self._findings = check, check.shards, findings
        self._scenes = scenes.load()
        self._materials = Materials(self._scenes, check.shards, horizon=0)
        pictures = [
            read_table(table, check.shards) for table in ("picture_index", "found_pictures")
        ]
        rows = _rows(pa.concat_tables(reversed(pictures)))  # the index's own come last, and hold
        self._sights = {row["picture"]: Sight(row["frame"], row["flaw"]) for row in rows}
        self._drawn = {(row["picture"], row["frame"]) for row in _rows(pa.concat_tables(pictures))}
        self._redrawer = Redrawer(self._sights, check.shards, findings)
        self._taken: Counter[Edge] = Counter()

    def run(self) -> None:
        self._episodes()
        self._edges(self._nodes())
        for shard in self._shards:
            if shard.table == "samples":
                self._samples(shard)

    def _episodes(self) -> None:
        instances = {row["instance"]: row for row in _rows(read_table("instances", self._shards))}
        steps = read_table("steps", self._shards)
        spans, start = {}, 0
        for episode, turns in itertools.groupby(steps["episode"].to_pylist()):
            spans[episode] = slice(start, start := start + len(list(turns)))
        for row in _rows(read_table("episodes", self._shards)):
            turns = steps[spans.get(row["episode"], slice(0))].to_pylist()
            for step in turns:
                edges = zip(
                    [step["source"], *step["via"]], step["actions"], step["via"], strict=False
                )
                self._taken.update(edge for edge in edges if not is_answer(edge[1]))
            if row["seed"] is None:
                self._findings.rows["episodes", "not replayable"] += 1
                self._findings.reasons.add("imported logs lack their episodes' targets or seeds")
                continue
            if row["observation"] is None:  # it failed before it began
                self._findings.rows["episodes", "not replayable"] += 1
                continue
            with self._findings.replaying("episodes", f"episode {row['episode']}"):
                spec = json.loads(instances[row["instance"]]["spec"])
                episode = Episode(self._scenes(row["scene"]), spec, row["horizon"], row["seed"])
                try:
                    self._episode(episode, row, turns)
                finally:
                    episode.close()

    def _episode(self, episode: Episode, row: Json, steps: Sequence[Json]) -> None:
        scene = episode.scene
        node = episode.start and scene.node(episode.start)
        require(node == row["start"] and len(steps) == row["turns"], "its start or length is wrong")
        require(self._shows(scene, episode.opening, row), "its first observation differs")
        for number, step in enumerate(steps, start=1):
            turn = episode.respond(step["reply"])
            via = [scene.node(state) for state in turn.states]
            replayed = {"turn": number, "source": node, "actions": list(turn.actions), "via": via}
            node = via[-1] if via else node
            for key, value in (replayed | {"target": node}).items():
                require(step[key] == value, f"in turn {number}, `{key}` should be {value}")
            rewards = {**dict(step["rewards"]), "": step["reward"]}
            for name, reward in {**turn.rewards, "": sum(turn.rewards.values())}.items():
                require(abs(rewards[name] - reward) < 1e-6, f"turn {number} has a wrong reward")
            require(
                self._shows(scene, turn.observation, step), f"turn {number} shows something else"
            )
        if row["stop_reason"] not in ("fault", "timeout"):
            outcome = (episode.success, episode.stop_reason or "budget")
            require(outcome == (row["success"], row["stop_reason"]), f"it ends as {outcome}")
            require(abs(episode.reward - row["reward"]) < 1e-6, f"its reward is {episode.reward}")

    def _shows(self, scene: Scene, observation: Observation, row: Json) -> bool:
        """Two tasks of a round may each have drawn a picture, so either's frame will do."""
        for picture in observation.pictures:
            self._redrawer.frame(scene, picture)
        names = [picture_id(scene, picture) for picture in observation.pictures]
        return (
            observation.text == row["observation"]
            and len(names) == len(row["frames"])
            and self._drawn.issuperset(zip(names, row["frames"], strict=True))
        )

    def _nodes(self) -> dict[str, str]:
        indexed = self._materials.index.nodes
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
                    stored = Sight(row["frame"], row["flaw"])
                    require(self._sights.get(row["node"]) == stored, "its frame is another view's")
                    for picture in (
                        scene.show(row["state"]).pictures if isinstance(scene, Dynamics) else ()
                    ):
                        self._redrawer.frame(scene, picture)
        return states

    def _edges(self, states: dict[str, str]) -> None:
        counts: Counter[Edge] = Counter()
        for row in _rows(read_table("edges", self._shards)):
            source, action, target = edge = row["source"], row["action"], row["target"]
            counts[edge] += row["count"]
            with self._findings.replaying("edges", f"edge {source} {action} {target}"):
                scene, inferred = self._scenes(row["scene"]), row["origin"] == "inferred"
                if isinstance(scene, Dynamics):
                    ends = [
                        scene.node(state) for state, _ in scene.outcomes(states[source], action)
                    ]
                    require(target in ends, "the action does not lead there")
                if inferred:
                    is_certain = isinstance(scene, Dynamics) and not scene.settings.stochastic
                    require(is_certain and not row["count"], "it cannot have been inferred")
                else:
                    require(edge in self._taken, "no episode took it")
        for edge in (
            list((counts - self._taken) + (self._taken - counts))[:3] if self._check.graphed else ()
        ):
            self._findings.problem(
                f"edge {' '.join(edge)}: was taken {self._taken[edge]} times, not {counts[edge]}"
            )

    def _samples(self, shard: Shard) -> None:
        dataset = self._check.datasets.get((shard.round, shard.dataset))
        if dataset is None:
            self._findings.rows["samples", "not replayable"] += shard.rows
            return
        for row in _rows(read_shard(shard)):
            with self._findings.replaying("samples", f"sample {row['id']} in {shard.url}"):
                require(
                    (row["dataset"], row["kind"]) == (dataset.name, dataset.kind),
                    "it is mislabelled",
                )
                check_sample(dataset, row, self._materials(row["scene"]))


def _rows(table: pa.Table) -> Iterator[Json]:
    for batch in table.to_batches(max_chunksize=256):
        yield from batch.to_pylist()
