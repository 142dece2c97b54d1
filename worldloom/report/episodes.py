"""Episodes of every environment, round and outcome, evaluations included."""

import itertools
import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from worldloom.core.settings import Json
from worldloom.models.calls import calls_in
from worldloom.report.budget import SizeBudget, clipped
from worldloom.report.faults import fault_of
from worldloom.report.listing import TABLES, outcome_of
from worldloom.report.prompts import prompts_of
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


class _Detail(NamedTuple):
    """How much of an episode is shown."""

    turns: int
    characters: int  # of one text


_BRIEF = _Detail(turns=100, characters=6000)
_FULL = _Detail(turns=5000, characters=200_000)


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
    for neighbours in grouped(chosen, lambda c: (c.shard.table, c.shard.block, c.shard.round)):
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
                if not budget.admit(moment, images, ceiling=share_end, pixels=focus.pixels):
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

    shards = (shard for table in TABLES["episodes"] for shard in focus.shards(log, table))
    environments = grouped(shards, lambda shard: (shard.table, shard.environment))
    return interleave(map(of_environment, environments))[:_MOST_EPISODES]


def _candidates(shard: Shard, focus: Focus) -> Iterator[_Candidate]:
    positions = spread(focus.positions(shard), _CANDIDATES_PER_SHARD)
    rows = rows_at(shard, positions, ["scene", *_OUTCOME])
    for position, row in zip(positions, rows, strict=True):
        yield _Candidate(shard, position, row["scene"], tuple(row[key] for key in _OUTCOME))


def _read(log: Log, chosen: list[_Candidate], detail: _Detail) -> list[Json]:
    """Episodes of one block and round. A moment is the opening, or one turn and its result."""
    first = chosen[0].shard
    # A shard of a copied run spans rounds, and its turns may lie in a shard of any of them.
    here = Focus(round=first.round if len(first.rounds) == 1 else None, block=first.block)
    rows = [next(rows_at(candidate.shard, [candidate.position])) for candidate in chosen]
    episodes: dict[str, Json] = {
        row["episode"]: {key: row[key] for key in (*_LABELS, *_OUTCOME, "reward")}
        | {"id": row["episode"], "table": first.table, "outcome": outcome_of(row)}
        | {"measures": dict(row["measures"] or ()), "moments": [_opening(row, detail)]}
        for row in rows
    }
    for row, texts in zip(rows, prompts_of(log, here, rows), strict=True):
        episodes[row["episode"]] |= {k: clipped(v, detail.characters) for k, v in texts.items()}
    steps_table = first.table.replace("episodes", "steps")
    steps = rows_with(here.shards(log, steps_table), "episode", episodes)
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
