"""What `frontier` and `random` get for the same number of rendered frames on living_room.ply.

    python -m benchmarks.frontier

Both play the same instances. Each one's episodes are read in order until it has rendered the
budget. Surface is counted in cubes of 5 cm that the depth of a usable view falls in. The last
line gives the share of all nodes at which a question could start.
"""

import json
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.runs import SCENES, recipe_in
from worldloom import Run, pipeline
from worldloom.core.abilities import ORDINARY
from worldloom.core.geometry import MEASURED_WIDTH, overlap
from worldloom.pipeline.stored.scenes import BlockScenes
from worldloom.render.camera import VIEWSUITE_INTRINSICS, pose_matrix
from worldloom.render.mesh_files import load_mesh
from worldloom.render.rasteriser import Rasteriser

SCENE = SCENES / "living_room.ply"
BUDGETS = (500, 1000)
SEEDS = (0, 1, 2)
CUBE = 0.05
OVERLAP = 0.2


def explore(agent: str, seed: int, folder: Path) -> Run:
    room = {"kind": "views", "scenes": {"path": str(SCENE)}, "image": {"size": 64}}
    recipe = recipe_in(
        folder,
        agent,
        seed=seed,
        environments={"room": room | {"instances_per_scene": 20}},
        agent=agent,
        curriculum={"rounds": 5, "episodes": 100},
        engine="tests.runs:InProcess",
    )
    return pipeline.run(pipeline.load_recipe(recipe))


def harvest(run: Run, budget: int) -> tuple[int, list[list[float]]]:
    """The observed edges between usable views, and those views' poses."""
    nodes = {node["node"]: node for node in run.table("nodes").to_table().to_pylist()}
    steps = defaultdict(list)
    for step in run.table("steps").to_table().to_pylist():
        steps[step["episode"]].append(step)
    rendered, edges = set(), set()
    for episode in run.table("episodes").to_table().to_pylist():
        rendered.add(("target", episode["instance"]))
        for step in steps[episode["episode"]][:-1]:
            ends = {step["source"], step["target"]}
            if len(rendered | ends) > budget:
                usable = [nodes[n] for n in rendered if n in nodes and not nodes[n]["flaw"]]
                return len(edges), [json.loads(node["state"])["pose"] for node in usable]
            rendered |= ends
            if not any(nodes[end]["flaw"] for end in ends):
                edges.add((step["source"], *step["actions"]))
    raise SystemExit(f"{run.url} rendered only {len(rendered)} frames")


def surface(rasteriser: Rasteriser, poses: list[list[float]]) -> int:
    intrinsics, cubes = VIEWSUITE_INTRINSICS.resized(96, 96), set()
    _, _, fx, fy, cx, cy = intrinsics
    for camera in map(pose_matrix, poses):
        depth = rasteriser.render(camera, intrinsics).depth
        v, u = np.nonzero(depth)
        points = np.stack([(u + 0.5 - cx) / fx, (v + 0.5 - cy) / fy, np.ones(len(u))]) * depth[v, u]
        cells = np.floor((camera[:3, :3] @ points + camera[:3, 3:]) / CUBE).astype(int)
        cubes.update(np.unique([10**8, 10**4, 1] @ cells).tolist())
    return len(cubes)


def start_share(run: Run) -> float:
    """Of the nodes: usable start views with an edge to a usable, ordinary and overlapping view."""
    starts = total = 0
    for block in run.log.blocks.values():
        scenes = BlockScenes.restore(run.log, block, trusted=False).load()
        for scene in map(scenes, scenes.ids):
            graph = run.graph(scene.id)
            states = graph.nodes["state"].to_pylist()
            views = {
                position: scene.geometry(state, MEASURED_WIDTH)
                for position, state in enumerate(states)
                if scene.appeal(state) >= ORDINARY and not scene.show(state).pictures[0].draw().flaw
            }
            total += len(states)
            for position, view in views.items():
                others = (views[end] for _, end in graph.exits_at(position) if end in views)
                starts += scene.appeal(states[position]) == 1 and any(
                    overlap(view, other) >= OVERLAP for other in others
                )
    return starts / total


def main() -> None:
    rasteriser = Rasteriser(load_mesh(SCENE.name, lambda name: (SCENES / name).read_bytes()))
    totals = defaultdict(lambda: np.zeros(2))
    shares = defaultdict(list)
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            for agent in ("random", "frontier"):
                run = explore(agent, seed, Path(folder))
                shares[agent].append(start_share(run))
                for budget in BUDGETS:
                    edges, poses = harvest(run, budget)
                    totals[budget, agent] += np.divide(
                        [edges, surface(rasteriser, poses)], len(SEEDS)
                    )
    print(f"means of {len(SEEDS)} seeds      random   frontier   ratio")
    for budget in BUDGETS:
        for column, what in enumerate(("edges", "surface")):
            ours, chance = totals[budget, "frontier"][column], totals[budget, "random"][column]
            print(f"{budget:5} frames, {what:7} {chance:7,.0f} {ours:10,.0f} {ours / chance:6.2f}×")
    chance, ours = np.mean(shares["random"]), np.mean(shares["frontier"])
    print(f"start views           {chance:7.0%} {ours:10.0%} {ours / chance:6.2f}×")


if __name__ == "__main__":
    main()
