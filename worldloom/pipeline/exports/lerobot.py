"""Episodes as a LeRobot v3 dataset: a video frame, a pose and an action for each step."""

import io
import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from worldloom.core.abilities import HasPoses
from worldloom.core.environment import Scene, is_answer
from worldloom.core.errors import InputError, import_extra
from worldloom.core.settings import Json
from worldloom.graphs.index import INDEX_TABLES, BlockIndex
from worldloom.pipeline.exports.export import Export
from worldloom.pipeline.exports.video import VideoFile
from worldloom.pipeline.stored.scenes import BlockScenes
from worldloom.render.images import decode_image
from worldloom.storage.frames import FrameSpool, read_frames
from worldloom.storage.records import SPLITS, Shard
from worldloom.storage.shards import read_table

FPS = 4  # a step takes no time, so this only sets the speed of playback
VIDEO = "observation.images.camera"
_FILES_PER_CHUNK = 1000
_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
_SCALARS = {
    "next.reward": "float32",
    "next.done": "bool",
    "next.success": "bool",
    "timestamp": "float32",
    **dict.fromkeys(("frame_index", "episode_index", "index", "task_index"), "int64"),
}
_QUANTILES = (1, 10, 50, 90, 99)

Named = dict[str, float]


class _Episode(NamedTuple):
    """It has one more frame than actions: the last frame shows where they led."""

    id: str
    split: str
    task: str
    success: bool
    images: Iterator[bytes]
    poses: list[Named]
    actions: list[Named]
    rewards: list[float]


def write_lerobot(export: Export) -> None:
    pandas = import_extra("pandas", "lerobot")
    export.progress.begin("export", sum(export.rows.values()), 0, "episodes")
    shards = sorted(export.shards, key=lambda shard: SPLITS.index(shard.split))
    dataset = _Dataset(export)
    for shard in shards:
        for episode in _episodes(export, shard):
            dataset.add(episode)
        export.progress.advance(shard.rows)
    if not dataset.episodes:
        raise InputError("none of the selected episodes took an action")
    dataset.close()
    tasks = pandas.DataFrame({"task_index": [*dataset.tasks.values()]}, index=[*dataset.tasks])
    export.destination.put("meta/tasks.parquet", tasks.to_parquet())


def _episodes(export: Export, shard: Shard) -> Iterator[_Episode]:
    """Views within a turn are rendered, since a run stores only the one at its end."""
    log = export.run.log
    block_scenes = BlockScenes.restore(log, log.blocks[shard.block], trusted=False)
    if not (block_scenes.generator.can(HasPoses) and block_scenes.generator.shows_images):
        raise InputError(
            f"'{shard.environment}' has no images with poses, which LeRobot needs; "
            "choose others with --environment"
        )
    shards = log.block_shards(shard.block, *INDEX_TABLES, "frame_index", "frames", "instances")
    nodes = {row["node"]: row for row in BlockIndex.read(shards).nodes.to_pylist()}
    specs = read_table("instances", shards, ["instance", "spec"]).to_pydict()
    instances, scenes = dict(zip(*specs.values(), strict=True)), block_scenes.load()
    turns = defaultdict(list)
    of_round = (s for s in log.shards("steps", shard.block) if s.round == shard.round)
    for step in read_table("steps", of_round, ["episode", "actions", "via", "reward"]).to_pylist():
        turns[step["episode"]].append(step)
    for row in export.read(shard):
        visited, actions, rewards = _steps(row["start"], turns[row["episode"]])
        if not actions:
            continue
        if not nodes.keys() >= set(visited):
            raise InputError(
                f"round {shard.round} has no graph yet; resume the run, or add --round"
            )
        scene, path = scenes(row["scene"]), [nodes[node] for node in visited]
        assert isinstance(scene, HasPoses)
        instance = json.loads(instances.get(row["instance"], "{}"))
        yield _Episode(
            row["episode"],
            row["split"],
            row["task"] or instance.get("task") or scene.task,
            bool(row["success"]),
            _images(scene, path, shards),
            [dict(scene.poses(node["state"])) for node in path],
            [_action_values(scene, action) for action in actions],
            rewards,
        )


def _steps(start: str, turns: Sequence[Json]) -> tuple[list[str], list[str], list[float]]:
    """Nodes, actions and rewards. A turn that only answers adds its reward to the last action."""
    nodes, actions, rewards = [start], list[str](), list[float]()
    for turn in turns:
        for action, node in zip(turn["actions"], turn["via"], strict=False):
            if not is_answer(action):
                nodes.append(node)
                actions.append(action)
                rewards.append(0.0)
        if rewards:
            rewards[-1] += turn["reward"] or 0.0
    return nodes, actions, rewards


def _images(scene: HasPoses, path: Sequence[Json], shards: Sequence[Shard]) -> Iterator[bytes]:
    with FrameSpool(read_frames(shards, filter(None, (node["frame"] for node in path)))) as stored:
        for node in path:
            frame = node["frame"]
            yield stored[frame] if frame else scene.show(node["state"]).pictures[0].draw().data


def _action_values(scene: Scene, action: str) -> Named:
    """1 for the tool that an action calls and 0 for the others, and then the call's numbers."""
    values: Named = {}
    for tool in scene.tools:
        if not is_answer(f"{tool.name}("):
            arguments = tool.arguments(action)
            values[tool.name] = float(arguments is not None)
            for name in tool.parameters.get("properties", ()):
                values[f"{tool.name}.{name}"] = float((arguments or {}).get(name, 0))
    return values


class _Dataset:
    """Videos are written as they fill. Numbers wait, since their names are not yet all known."""

    def __init__(self, export: Export) -> None:
        self.episodes: list[Json] = []
        self.tasks: dict[str, int] = {}
        self._export = export
        self._columns: dict[str, list[Any]] = defaultdict(list)
        self._names: dict[str, dict[str, int]] = {"observation.state": {}, "action": {}}
        self._video: VideoFile | None = None
        self._videos_written = 0
        self._shape: tuple[int, ...] = ()
        self._colours: list[np.ndarray] = []  # some pixels of each frame, for the statistics

    def add(self, episode: _Episode) -> None:
        if self._video and self._video.size >= self._export.file_bytes:
            self._write_video()
        length, first = len(episode.poses), len(self._columns["index"])
        start = self._video.frames if self._video else 0
        for image in episode.images:
            self._add_image(decode_image(image))
        is_last = [frame >= length - 2 for frame in range(length)]
        columns: dict[str, Sequence[Any]] = {
            "observation.state": [self._vector("observation.state", p) for p in episode.poses],
            "action": [self._vector("action", each) for each in (*episode.actions, {})],
            "next.reward": [*episode.rewards, 0.0],
            "next.done": is_last,
            "next.success": [done and episode.success for done in is_last],
            "timestamp": [frame / FPS for frame in range(length)],
            "frame_index": range(length),
            "episode_index": [len(self.episodes)] * length,
            "index": range(first, first + length),
            "task_index": [self.tasks.setdefault(episode.task, len(self.tasks))] * length,
        }
        for name, values in columns.items():
            self._columns[name] += values
        self.episodes.append(
            {
                "episode_index": len(self.episodes),
                "episode": episode.id,
                "split": episode.split,
                "tasks": [episode.task],
                "length": length,
                "dataset_from_index": first,
                "dataset_to_index": first + length,
                **_place("data/", 0),
                **_place("meta/episodes/", 0),
                **_place(f"videos/{VIDEO}/", self._videos_written),
                f"videos/{VIDEO}/from_timestamp": start / FPS,
                f"videos/{VIDEO}/to_timestamp": (start + length) / FPS,
            }
        )

    def close(self) -> None:
        assert self._video is not None
        video = {"dtype": "video", "shape": self._shape, "names": ["height", "width", "channels"]}
        features: Json = {VIDEO: video | {"info": self._video.info}}
        self._write_video()
        arrays = {name: np.array(self._columns[name], kind) for name, kind in _SCALARS.items()}
        for name, names in self._names.items():
            vectors = (np.pad(row, (0, len(names) - len(row))) for row in self._columns[name])
            arrays[name] = np.array([*vectors])
            features[name] = {"dtype": "float32", "shape": [len(names)], "names": [*names]}
        features |= {
            n: {"dtype": kind, "shape": [1], "names": None} for n, kind in _SCALARS.items()
        }
        columns = {
            name: pa.FixedSizeListArray.from_arrays(each.ravel(), each.shape[1])
            if each.ndim > 1
            else each
            for name, each in arrays.items()
        }
        self._write_table("data", pa.table(columns))
        self._write_table("meta/episodes", pa.Table.from_pylist(self.episodes))
        stats = {name: _statistics(each.reshape(len(each), -1)) for name, each in arrays.items()}
        stats[VIDEO] = _statistics(np.concatenate(self._colours)[..., None, None] / 255)
        self._export.destination.put("meta/stats.json", json.dumps(stats).encode())
        self._export.destination.put(
            "meta/info.json", json.dumps(self._info(features), indent=2).encode()
        )

    def _info(self, features: Json) -> Json:
        splits = {}
        for split, episodes in itertools.groupby(self.episodes, lambda episode: episode["split"]):
            numbers = [episode["episode_index"] for episode in episodes]
            splits[split] = f"{numbers[0]}:{numbers[-1] + 1}"
        return {
            "codebase_version": "v3.0",
            "robot_type": None,
            "total_episodes": len(self.episodes),
            "total_frames": len(self._columns["index"]),
            "total_tasks": len(self.tasks),
            "chunks_size": _FILES_PER_CHUNK,
            "data_files_size_in_mb": 100,
            "video_files_size_in_mb": max(1, self._export.file_bytes >> 20),
            "fps": FPS,
            "splits": splits,
            "data_path": f"data/{_FILE}.parquet",
            "video_path": f"videos/{{video_key}}/{_FILE}.mp4",
            "features": features,
        }

    def _add_image(self, pixels: np.ndarray) -> None:
        self._shape = self._shape or pixels.shape
        if pixels.shape != self._shape:
            raise InputError(
                "the selected episodes have images of several sizes, and a LeRobot dataset has "
                "one; choose among them with --environment"
            )
        self._video = self._video or VideoFile(pixels.shape[1], pixels.shape[0], FPS)
        self._video.add(pixels)
        rows, columns = (max(1, side // 4) for side in pixels.shape[:2])
        self._colours.append(
            pixels[rows // 2 :: rows, columns // 2 :: columns].reshape(-1, 3).copy()
        )

    def _vector(self, feature: str, values: Named) -> np.ndarray:
        names = self._names[feature]
        positions = [names.setdefault(name, len(names)) for name in values]
        vector = np.zeros(len(names), np.float32)
        vector[positions] = [*values.values()]
        return vector

    def _write_video(self) -> None:
        assert self._video is not None
        name = _FILE.format(**_place("", self._videos_written))
        self._export.destination.put(f"videos/{VIDEO}/{name}.mp4", self._video.close())
        self._video, self._videos_written = None, self._videos_written + 1

    def _write_table(self, folder: str, table: pa.Table) -> None:
        pq.write_table(table, file := io.BytesIO())
        name = _FILE.format(**_place("", 0))
        self._export.destination.put(f"{folder}/{name}.parquet", file.getvalue())


def _place(prefix: str, number: int) -> dict[str, int]:
    chunk, file = divmod(number, _FILES_PER_CHUNK)
    return {f"{prefix}chunk_index": chunk, f"{prefix}file_index": file}


def _statistics(values: np.ndarray) -> Json:
    values = values.astype(float)
    summary = {name: getattr(values, name)(axis=0) for name in ("min", "max", "mean", "std")}
    summary |= {f"q{q:02}": np.percentile(values, q, axis=0) for q in _QUANTILES}
    return {name: each.tolist() for name, each in summary.items()} | {"count": [len(values)]}
