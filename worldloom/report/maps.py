"""Places a graph's nodes: on the scene's own map, or else by their distances in the graph."""

import io
import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path

from worldloom.core.abilities import Dynamics, ShowsStates, Spot
from worldloom.core.errors import AbsentSceneError
from worldloom.core.observations import IMAGE
from worldloom.core.plugins import UntrustedKindError
from worldloom.core.seeds import content_hash
from worldloom.core.settings import Json
from worldloom.graphs.explored import image_id
from worldloom.pipeline.stored.scenes import restore_environment
from worldloom.report.budget import clipped
from worldloom.report.selection import find_frames, rows_with
from worldloom.storage.log import Log

_PASSES = 80


class SceneMap(NamedTuple):
    spots: list[Spot]
    texts: list[str]  # what each state shows besides its image
    backdrop: Json  # a `frame`, a `grid` of characters, or a `note` on why there is neither
    images: Sequence[tuple[str, bytes]] = ()


def map_scene(log: Log, block: str, row: Json, nodes: Sequence[Json]) -> SceneMap:
    """`row` is the scene's own, from the `scenes` table."""
    texts, note = [""] * len(nodes), "its environment gives states no coordinates"
    try:
        scene = _restore(log, row)
        if scene is not None:
            shown = (scene.show(node["state"]).text for node in nodes)
            texts = [clipped(text.replace(IMAGE, "").strip("\n"), 2000) for text in shown]
        if isinstance(scene, Dynamics):
            spots = [spot for node in nodes if (spot := scene.spot(node["state"]))]
            if len(spots) == len(nodes):
                return SceneMap(spots, texts, *_backdrop(log, block, scene))
    except UntrustedKindError:
        note = "its environment is named by module path, which a report never imports"
    except Exception as error:  # a plug-in may be absent or broken here; the graph still shows
        note = clipped(f"its environment failed with {type(error).__name__}: {error}", 300)
    links = [
        (source, target)
        for source, node in enumerate(nodes)
        for _, target, _ in node["edges"]
        if target is not None
    ]
    note = f"This scene has no map: {note}. Nodes are placed by their distances in the graph."
    return SceneMap(lay_out(len(nodes), links), texts, {"note": note})


def _restore(log: Log, row: Json) -> ShowsStates | None:
    """The scene is given no files, so a report reads nothing outside the run."""
    name = row["environment"]
    generator = restore_environment(name, log.environments()[name], trusted=False)
    if not issubclass(generator.scene_class, ShowsStates):
        return None
    return generator.scene_class(generator, row["scene"], json.loads(row["spec"]), None)


def _backdrop(log: Log, block: str, scene: Dynamics) -> tuple[Json, list[tuple[str, bytes]]]:
    shown = scene.map()
    if not shown.pictures:
        return {"grid": shown.text.splitlines()}, []
    picture = shown.pictures[0]
    stored = rows_with(log.shards("picture_index", block), "picture", [image_id(scene, picture)])
    frames = dict(find_frames(log, block, [row["frame"] for row in stored]))
    try:
        data = next(iter(frames.values()), None) or picture.draw().data
    except AbsentSceneError:
        return {"note": "The run holds no image of this scene's map."}, []
    image = Image.open(io.BytesIO(data), formats=["JPEG", "PNG"])
    frame = content_hash(data)
    backdrop = {"frame": frame, "aspect": image.width / image.height, "filled": _filled(image)}
    return backdrop, [(frame, data)]


def _filled(image: Image.Image) -> tuple[float, ...]:
    """Left, top, right and bottom of what is not plain margin, as fractions of the image."""
    grey = np.asarray(image.convert("L"), np.int16)
    box = Image.fromarray(np.abs(grey - grey[0, 0]) > 16).getbbox() or (0, 0, *image.size)
    return tuple(edge / size for edge, size in zip(box, image.size * 2, strict=True))


def lay_out(count: int, links: Sequence[tuple[int, int]]) -> list[Spot]:
    """Stress majorisation: distances on the page approximate distances in the graph."""
    if count < 2:
        return [Spot(0.5, 0.5)] * count
    ends = np.array(links, np.int32).reshape(-1, 2).T
    graph = coo_array((np.ones(len(links)), tuple(ends)), shape=(count, count)).tocsr()
    distances = shortest_path(graph, directed=False, unweighted=True)
    connected = np.isfinite(distances)
    distances[~connected] = distances[connected].max() + 1
    weights = np.divide(1, distances**2, out=np.zeros_like(distances), where=distances > 0)
    points = _classical_scaling(distances)
    for _ in range(_PASSES):
        offsets = points[:, None] - points
        goals = points + distances * offsets / np.maximum(np.abs(offsets), 1e-9)
        points = (points + (weights * goals).sum(axis=1) / weights.sum(axis=1)) / 2
    points -= complex(points.real.min(), points.imag.min())
    points /= max(points.real.max(), points.imag.max())
    return [Spot(point.real, point.imag) for point in points.tolist()]


def _classical_scaling(distances: np.ndarray) -> np.ndarray:
    """A start that is untangled as a whole, as complex numbers."""
    squares = distances**2
    centred = squares.mean(axis=0) + squares.mean(axis=1)[:, None] - squares.mean() - squares
    values, vectors = np.linalg.eigh(centred / 2)
    y, x = (vectors[:, -2:] * np.sqrt(np.abs(values[-2:]))).T
    # Nodes with the same neighbours start at the same point, and must be nudged to part.
    return x + 1j * y + 0.1 * np.exp(1j * np.arange(len(x)))
