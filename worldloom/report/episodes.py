"""Episodes of every environment, round and outcome, with their tasks and faults."""

import itertools
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from worldloom.core.environment import Environment
from worldloom.core.secrets import redact
from worldloom.core.settings import Json
from worldloom.models.calls import calls_in
from worldloom.pipeline.stored.scenes import restore_environment
from worldloom.report.budget import IMAGE_PIXELS, SizeBudget, clipped
from worldloom.report.scenes import ChosenScene
from worldloom.report.selection import (
    Focus,
    find_frames,
    grouped,
    interleave,
    rows_at,
    rows_with,
    spread,
)
from worldloom.storage.frames import FrameSpool
from worldloom.storage.log import Log
from worldloom.storage.records import Shard

_MOST_EPISODES = 36
_SHARDS_PER_ROUND = 12  # of one environment
_CANDIDATES_PER_SHARD = 1000
_OUTCOME = ("success", "stop_reason")
_LABELS = ("episode", "environment", "scene", "split", "round", "policy", "horizon", "turns")
_MOST_FAULTS = 100
_MOST_SHARDS = 30


class _Detail(NamedTuple):
    """How much of an episode is shown."""

    turns: int
    characters: int  # of one text
    pixels: int


_BRIEF = _Detail(turns=100, characters=6000, pixels=IMAGE_PIXELS)
_FULL = _Detail(turns=5000, characters=200_000, pixels=1024)


class _Candidate(NamedTuple):
    shard: Shard
    position: int
    scene: str
    outcome: tuple[object, ...]


def gather_episodes(
    log: Log, focus: Focus, scenes: Sequence[ChosenScene], budget: SizeBudget, ceiling: int
) -> list[Json]:
    detail = _FULL if focus.episode else _BRIEF
    chosen = _choose(log, focus, scenes)
    read: dict[_Candidate, Json] = {}
    for neighbours in grouped(
        chosen, lambda candidate: (candidate.shard.block, candidate.shard.round)
    ):
        read |= zip(neighbours, _read(log, neighbours, detail), strict=True)
    frames = itertools.chain.from_iterable(
        find_frames(log, group[0].shard.block, (f for c in group for f in _frames(read[c])))
        for group in grouped(chosen, lambda candidate: candidate.shard.block)
    )
    episodes = []
    with FrameSpool(frames) as spool:
        for episode in map(read.__getitem__, chosen):
            moments, episode["moments"] = episode["moments"], []
            # Among several, one long episode must leave room for the others.
            share_end = min(ceiling, budget.used + ceiling // min(len(chosen), 8))
            if not budget.admit(episode, ceiling=share_end):
                break
            for moment in moments:
                images = [(frame, spool[frame]) for frame in moment["frames"] if frame in spool]
                if not budget.admit(moment, images, ceiling=share_end, pixels=detail.pixels):
                    break
                episode["moments"].append(moment)
            if episode["moments"]:
                episodes.append(episode)
    return sorted(episodes, key=lambda episode: (episode["environment"], episode["round"]))


def _choose(log: Log, focus: Focus, scenes: Sequence[ChosenScene]) -> list[_Candidate]:
    """Episodes in the report's scenes come first, since those can be followed on a map."""
    mapped, blocks = {scene.id for scene in scenes}, {scene.block for scene in scenes}

    def of_round(shards: list[Shard]) -> list[_Candidate]:
        if not focus.episode:
            near = [shard for shard in shards if shard.block in blocks] or shards
            shards = spread(near, _SHARDS_PER_ROUND)
        candidates = interleave(_candidates(shard, focus) for shard in shards)
        candidates = interleave(grouped(candidates, lambda candidate: candidate.scene))
        candidates.sort(key=lambda candidate: candidate.scene not in mapped)
        return interleave(grouped(candidates, lambda candidate: candidate.outcome))[:_MOST_EPISODES]

    def of_environment(shards: list[Shard]) -> list[_Candidate]:
        latest_first = sorted(grouped(shards, lambda s: s.round), key=lambda group: -group[0].round)
        return interleave(map(of_round, spread(latest_first, _MOST_EPISODES // 4)))

    environments = grouped(focus.shards(log, "episodes"), lambda shard: shard.environment)
    return interleave(map(of_environment, environments))[:_MOST_EPISODES]


def _candidates(shard: Shard, focus: Focus) -> Iterator[_Candidate]:
    positions = spread(focus.positions(shard), _CANDIDATES_PER_SHARD)
    rows = rows_at(shard, positions, ["scene", *_OUTCOME])
    for position, row in zip(positions, rows, strict=True):
        yield _Candidate(shard, position, row["scene"], tuple(row[key] for key in _OUTCOME))


def _read(log: Log, chosen: list[_Candidate], detail: _Detail) -> list[Json]:
    """Episodes of one block and round. A moment is the opening, or one turn and its result."""
    here = Focus(round=chosen[0].shard.round, block=chosen[0].shard.block)
    rows = [next(rows_at(candidate.shard, [candidate.position])) for candidate in chosen]
    episodes: dict[str, Json] = {
        row["episode"]: {key: row[key] for key in (*_LABELS, *_OUTCOME, "reward")}
        | {"measures": dict(row["measures"] or ()), "moments": [_opening(row, detail)]}
        for row in rows
    }
    for row, task in zip(rows, tasks_of(log, chosen[0].shard, rows), strict=True):
        episodes[row["episode"]]["task"] = clipped(task, detail.characters)
    steps = rows_with(here.shards(log, "steps"), "episode", episodes)
    for step in itertools.islice(steps, sum(row["turns"] for row in rows)):
        if step["turn"] <= detail.turns:
            episodes[step["episode"]]["moments"].append(_turn(step, detail))
    for fault in rows_with(here.shards(log, "faults"), "episode", episodes):
        episodes[fault["episode"]]["fault"] = fault_of(fault)
    return [dict(episodes[row["episode"]]) for row in rows]


def _opening(episode: Json, detail: _Detail) -> Json:
    return {
        "observation": clipped(episode["observation"], detail.characters),
        "frames": episode["frames"] or [],
        "nodes": [episode["start"]] if episode["start"] else [],
    }


def _turn(step: Json, detail: _Detail) -> Json:
    text, calls = calls_in(step["reply"]) if step["results"] else (step["reply"], ())
    return {
        "reply": clipped(text, detail.characters),
        "calls": [
            {
                "name": name,
                "arguments": clipped(json.dumps(arguments, ensure_ascii=False), detail.characters),
                "result": clipped(result, detail.characters),
            }
            for (name, arguments), result in zip(calls, step["results"] or (), strict=False)
        ],
        "noise": bool(step["noise"]),
        "actions": [clipped(action, 200) for action in step["actions"] or ()],
        "rewards": dict(step["rewards"] or ()),
        "observation": clipped(step["observation"], detail.characters),
        "frames": step["frames"] or [],
        "nodes": step["via"] or [],
    }


def _frames(episode: Json) -> list[str]:
    return [frame for moment in episode["moments"] for frame in moment["frames"]]


def tasks_of(log: Log, shard: Shard, episodes: Sequence[Json]) -> list[str]:
    """For episodes of one block: the episode's own `task`, or its instance's, or its scene's."""

    def specs(table: str, key: str) -> dict[str, Json]:
        ids = {episode[key] for episode in episodes if episode[key]}
        rows = rows_with(log.shards(table, shard.block), key, ids)
        return {row[key]: json.loads(row["spec"]) for row in rows}

    instances = specs("instances", "instance").items()
    by_instance = {id: spec["task"] for id, spec in instances if isinstance(spec.get("task"), str)}
    by_scene: dict[str, str] = {}
    with suppress(Exception):  # a plug-in may be untrusted, absent or broken here
        name = episodes[0]["environment"]
        generator = restore_environment(name, log.environments()[name], trusted=False)
        environment_class = generator.scene_class.environment_class or generator.environment_class
        if environment_class.task is Environment.task:
            for id, spec in specs("scenes", "scene").items():
                by_scene[id] = generator.scene_class(generator, id, spec, None).task
    return [
        row["task"] or by_instance.get(row["instance"]) or by_scene.get(row["scene"], "")
        for row in episodes
    ]


def gather_faults(log: Log, focus: Focus, budget: SizeBudget, ceiling: int) -> list[Json]:
    """Error types are interleaved, so that a common one does not hide a rare one."""
    shards = focus.shards(log, "faults")
    faults = [
        fault_of(row)
        for shard in (shards if focus.episode else spread(shards, _MOST_SHARDS))
        for row in rows_at(shard, spread(focus.positions(shard), _MOST_FAULTS))
    ]
    varied = interleave(grouped(faults, lambda fault: fault["error"].partition(":")[0]))
    return [fault for fault in varied[:_MOST_FAULTS] if budget.admit(fault, ceiling=ceiling)]


def fault_of(row: Json) -> Json:
    """Redacted again, since a report is passed around and an older run may hold secrets."""
    error, traceback = (row[key] and redact(row[key]) for key in ("error", "traceback"))
    return row | {"error": clipped(error, 1000), "traceback": clipped(traceback)}
