"""Any episode, relabelled with a goal that it did reach."""

from collections.abc import Iterator

from worldloom.supervision.dataset import require
from worldloom.supervision.dialogues import Dialogue
from worldloom.supervision.graph_dataset import Evidence
from worldloom.supervision.sampling import Drawer, Path
from worldloom.supervision.scene_data import Material, Walk


class Hindsight(Dialogue):
    """Any episode, failed ones too, with a goal that it did reach and its detours removed."""

    def draw(self, drawer: Drawer) -> Iterator[Evidence]:
        material, rng = drawer.material, drawer.rng
        walks = [walk for walk in material.walks() if material.is_usable(walk.nodes[0])]
        rng.shuffle(walks)
        goals = ((walk, goal) for walk in walks for goal in dict.fromkeys(reversed(walk.nodes)))
        # Goals are sorted by their true distance, and only as many as the draws call for.
        waiting: dict[int, list[tuple[Walk, Path]]] = {length: [] for length in self.length.all}

        def draw_one(length: int) -> Evidence | None:
            while True:
                while not waiting[length]:
                    if (reached := next(goals, None)) is None:
                        return None
                    path = self._shortcut(reached[0].nodes[0], reached[1], drawer)
                    if path and len(path.actions) in waiting:
                        waiting[len(path.actions)].append((reached[0], path))
                walk, path = waiting[length].pop()
                if drawer.is_fresh(*path[:2]) and (evidence := self.staged(path, material, rng)):
                    return evidence._replace(details={**evidence.details, "episode": walk.episode})

        return drawer.by_length(self.length.all, draw_one)

    def check(self, evidence: Evidence, material: Material) -> None:
        super().check(evidence, material)
        walk = material.walk(episode := evidence.details["episode"])
        reached = walk and walk.nodes[0] == evidence.source and evidence.target in walk.nodes
        require(reached, f"episode {episode} did not go from its source to its target")

    def _shortcut(self, start: str, goal: str, drawer: Drawer) -> Path | None:
        material, graph = drawer.material, drawer.material.graph
        if not (material.is_usable(goal) and drawer.is_fresh(start, goal)):
            return None
        shortest = material.shortest(start, goal, self.length.max)
        if not shortest:
            return None
        # A way that is as short and stays in the graph has pictures along it.
        known = graph.path_at(graph.position(start), graph.position(goal), len(shortest))
        return Path(start, goal, tuple(known or shortest))
