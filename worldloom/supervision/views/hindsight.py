"""Any episode, relabelled with a goal that it did reach."""

from collections.abc import Iterator

from worldloom.core.abilities import ORDINARY
from worldloom.supervision.dataset import require
from worldloom.supervision.demonstrations import known_path
from worldloom.supervision.dialogues import Dialogue
from worldloom.supervision.evidence import Evidence, Path
from worldloom.supervision.sampling import PathSampler
from worldloom.supervision.scene_data import SceneData


class Hindsight(Dialogue):
    """Any episode, failed ones too, with a goal that it did reach and its detours removed."""

    def draw(self, sampler: PathSampler) -> Iterator[Evidence]:
        scene_data, rng = sampler.scene_data, sampler.rng
        rollouts = [r for r in scene_data.episode_paths() if _is_start(r.nodes[0], scene_data)]
        rng.shuffle(rollouts)
        goals = ((r, goal) for r in rollouts for goal in dict.fromkeys(reversed(r.nodes)))
        # Goals are sorted by their true distance, and only as many as the draws call for.
        waiting: dict[int, list[tuple[str, Path]]] = {length: [] for length in self.length.all}

        def draw_one(length: int) -> Evidence | None:
            while True:
                while not waiting[length]:
                    if (reached := next(goals, None)) is None:
                        return None
                    path = self._shortcut(reached[0].nodes[0], reached[1], sampler)
                    if path and len(path.actions) in waiting:
                        waiting[len(path.actions)].append((reached[0].episode, path))
                episode, path = waiting[length].pop()
                if sampler.is_fair(path) and (evidence := self.evidence_of(path, scene_data, rng)):
                    return evidence._replace(details={**evidence.details, "episode": episode})

        return sampler.by_length(self.length.all, draw_one)

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        super().check(evidence, scene_data)
        rollout = scene_data.episode_path(episode := evidence.details["episode"])
        nodes = rollout.nodes if rollout else ()
        reached = evidence.target in nodes and nodes[0] == evidence.source
        require(reached, f"episode {episode} did not go from its source to its target")

    def _shortcut(self, start: str, goal: str, sampler: PathSampler) -> Path | None:
        scene_data = sampler.scene_data
        if not (scene_data.is_usable(goal) and sampler.is_fresh(start, goal)):
            return None
        if scene_data.scene.appeal(scene_data.state(goal)) < ORDINARY:  # spares the search
            return None
        shortest = scene_data.shortest(start, goal, self.length.max)
        if not shortest:
            return None
        known = known_path(scene_data.state(start), goal, len(shortest), scene_data)
        return Path(start, goal, tuple(known or shortest))


def _is_start(node: str, scene_data: SceneData) -> bool:
    return scene_data.is_usable(node) and scene_data.is_typical(node)
