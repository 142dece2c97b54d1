"""Replaying stored episodes under their own rules, and rendering stored frames again."""

import functools
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from worldloom.agents.episode import OWN_STOP_REASONS, Episode, Turn
from worldloom.agents.rules import restore_rules
from worldloom.core.abilities import HasFacts
from worldloom.core.environment import Scene
from worldloom.core.observations import Drawing, Observation, Picture
from worldloom.core.secrets import redact_data
from worldloom.core.seeds import content_hash
from worldloom.core.settings import Json
from worldloom.graphs.explored import image_id
from worldloom.graphs.index import FrameRef
from worldloom.pipeline.recipe.evaluation import switched
from worldloom.pipeline.stored.scenes import BlockScenes, Scenes
from worldloom.pipeline.verification.findings import Findings, NotReplayableError
from worldloom.render.images import decode_image
from worldloom.storage.frames import read_frames
from worldloom.storage.records import Shard
from worldloom.storage.shards import read_table
from worldloom.supervision.dataset import require

S = TypeVar("S", bound=Scene)

# Whether a stored row holds the images of an observation.
HoldsFrames = Callable[[Scene, Observation, Json], bool]
# Another platform or JPEG library moves many pixels a little, and a few along edges a lot.
_NOTICEABLE, _MOST_NOTICEABLE_SHARE = 24, 0.002
_MOST_MEAN_DIFFERENCE = 2.0
# OpenGL settles ties in its own way: an edge through pixels' centres, or surfaces that coincide.
# A moved cube changes no more than that, so such a frame can be neither confirmed nor failed.
_MOST_SHARE_WITH_GL = 0.1
_WRONG = "it is not what the scene shows there"


class EpisodeReplayer:
    def __init__(
        self,
        scenes: BlockScenes,
        shards: Sequence[Shard],
        instances: Mapping[str, str],
        findings: Findings,
        trust: bool,
    ) -> None:
        self._block, self._instances, self._findings = scenes, instances, findings
        self._scenes = functools.cache(self._load_scenes)
        self._earlier = functools.cache(
            lambda table: _under_earlier_rules(shards, table, "episode")
        )
        self._trust = trust
        self._rules = functools.cache(functools.partial(restore_rules, trusted=trust))

    def replay(self, table: str, row: Json, steps: list[Json], holds: HoldsFrames) -> None:
        findings = self._findings
        if row["seed"] is None:
            findings.skip(table, "imported logs lack their episodes' targets or seeds")
            return
        if row["observation"] is None:
            findings.skip(table, "some episodes failed before they began")
            return
        with findings.replaying(table, f"episode {row['episode']}"):
            scene = replayable(self._scenes(row.get("condition"))(row["scene"]))
            if row["episode"] in self._earlier(table):
                scene = without_later_rules(scene)
            rules, untrusted, unreplayable = self._rules(row["rules"])
            spec = json.loads(self._instances[row["instance"]])
            all_rewarded = not (untrusted or unreplayable)
            with Episode(scene, spec, row["horizon"], row["seed"], rules) as episode:
                self._check(episode, row, steps, holds, all_rewarded)
            rewarded = sum(step["error"] is None for step in steps)
            for kind in unreplayable:
                findings.skip("rewards", f"the reward '{kind}' cannot be recomputed", rewarded)
            for kind in untrusted:
                findings.skip("rewards", f"the reward '{kind}' names a module", rewarded)
                findings.needs_trust = True

    def _load_scenes(self, condition: str | None) -> Scenes:
        """An evaluation may have set some of the environment's switches."""
        switches = json.loads(condition or "{}").get("switches", {})
        return replace(self._block, generator=switched(self._block.generator, switches)).load()

    def _check(
        self, episode: Episode, row: Json, steps: list[Json], holds: HoldsFrames, all_rewarded: bool
    ) -> None:
        def shows(observation: Observation, stored: Json) -> bool:
            has_frames = holds(scene, observation, stored)
            return has_frames and redact_data(observation.text) == stored["observation"]

        scene = episode.scene
        node = episode.start and scene.node(episode.start)
        require(node == row["start"] and len(steps) == row["turns"], "its start or length is wrong")
        require(shows(episode.opening, row), "its first observation differs")
        for number, step in enumerate(steps, start=1):
            # Only with trust is an agent's stored code run again, in place of its records.
            turn = episode.replay(step, rerun=self._trust)
            via = [scene.node(state) for state in turn.states]
            replayed = {"turn": number, "source": node, "actions": list(turn.actions), "via": via}
            node = via[-1] if via else node
            error = turn.error and redact_data(turn.error)
            results = [*map(redact_data, turn.results)] or None
            replayed |= {"target": node, "error": error, "results": results}
            for key, value in replayed.items():
                require(step[key] == value, f"in turn {number}, `{key}` should be {value}")
            require(_rewards_match(turn, step, all_rewarded), f"turn {number} has a wrong reward")
            require(shows(turn.observation, step), f"turn {number} shows something else")
        if row["stop_reason"] not in ("fault", "timeout", "abandoned"):
            if row["stop_reason"] not in OWN_STOP_REASONS:
                episode.stop(row["stop_reason"])
            outcome = (episode.success, episode.stop_reason or "unfinished")
            require(outcome == (row["success"], row["stop_reason"]), f"it ends as {outcome}")
            total = sum(step["reward"] for step in steps)
            require(_is_close(total, row["reward"]), f"its reward is {total}")


def replayable(scene: Scene) -> Scene:
    """Within `Findings.replaying`, keeps a live site from being reached."""
    if scene.unreplayable:
        raise NotReplayableError(scene.unreplayable)
    return scene


def without_later_rules(scene: S) -> S:
    """The scene against which the rows of a shard that `has_earlier_rules` are checked."""
    return scene.unfiltered if isinstance(scene, HasFacts) else scene


def _under_earlier_rules(shards: Sequence[Shard], table: str, key: str) -> set[str]:
    earlier = [shard for shard in shards if shard.has_earlier_rules]
    return set(read_table(table, earlier, [key])[key].to_pylist())


def _rewards_match(turn: Turn, step: Json, all_rewarded: bool) -> bool:
    """A reward that was not recomputed may have added to any component but the task's."""
    rewards, scores = dict(step["rewards"]), dict(step["scores"] or ())
    if not _is_close(sum(rewards.values()), step["reward"]):
        return False
    if not all_rewarded:
        return _is_close(rewards["task"], turn.rewards["task"])
    return _are_close(rewards, turn.rewards) and _are_close(scores, turn.scores or {})


def _are_close(first: Mapping[str, float], second: Mapping[str, float]) -> bool:
    return first.keys() == second.keys() and all(_is_close(first[k], second[k]) for k in first)


def _is_close(first: float, second: float) -> bool:
    return math.isclose(first, second, abs_tol=1e-6)


class FrameChecker:
    def __init__(
        self, refs: dict[str, FrameRef], shards: Sequence[Shard], findings: Findings, used_gl: bool
    ) -> None:
        self._frame_refs = refs
        self._shards = [shard for shard in shards if shard.table in ("frames", "frame_index")]
        self._findings = findings
        self._used_gl = used_gl
        self._earlier = _under_earlier_rules(shards, "frames", "frame")
        self._checked: set[str] = set()

    def check(self, scene: Scene, picture: Picture) -> None:
        """Render an image again and compare it with its stored frame, once for each image."""
        name = image_id(scene, picture)
        if name in self._checked or name not in self._frame_refs:
            return
        self._checked.add(name)
        frame, flaw = self._frame_refs[name]
        with self._findings.replaying("frames", f"frame {frame} of image {name} in {scene.id}"):
            fresh = picture.draw()
            if content_hash(fresh.data) == frame:
                # Earlier rules let more views pass, and may have named another flaw first.
                is_excused = frame in self._earlier and fresh.flaw is not None
                require(fresh.flaw == flaw or is_excused, f"its flaw is {fresh.flaw}, not {flaw}")
            else:
                stored = dict(read_frames(self._shards, [frame]))[frame]
                self._compare(Drawing(stored, flaw), fresh)

    def _compare(self, stored: Drawing, fresh: Drawing) -> None:
        first, second = decode_image(stored.data), decode_image(fresh.data)
        require(first.shape == second.shape, _WRONG)
        difference = np.abs(first.astype(np.int16) - second)
        noticeable = (difference > _NOTICEABLE).mean()
        if difference.mean() <= _MOST_MEAN_DIFFERENCE and noticeable <= _MOST_NOTICEABLE_SHARE:
            return
        # From inside furniture, surfaces that coincide may fill the view.
        is_unusable = bool(stored.flaw and fresh.flaw)
        require(self._used_gl and (is_unusable or noticeable <= _MOST_SHARE_WITH_GL), _WRONG)
        raise NotReplayableError("OpenGL drew some frames a little unlike the rasteriser")
