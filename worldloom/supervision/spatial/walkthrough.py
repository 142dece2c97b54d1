"""Walkthroughs in a scene's episodes, and what each of their frames shows."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np

from worldloom.core.abilities import ORDINARY
from worldloom.core.geometry import NamedObject, ViewGeometry
from worldloom.core.observations import IMAGE, Observation
from worldloom.core.viewpoints import HasObjects
from worldloom.supervision.scene_data import EpisodePath, SceneData

LEAST_STEP_OVERLAP = 0.15  # between consecutive frames, so that they can be put together
LEAST_AREA = 0.01  # of a frame, which an object must cover to be recognised
MASK_WIDTH = 128  # pixels


class Sighting(NamedTuple):
    """One frame's camera, and its objects by their ids."""

    position: np.ndarray
    fields_of_view: tuple[float, float]
    glimpsed: frozenset[int]  # with any pixel
    clear: Mapping[int, float]  # with the share of the frame that each covers


class Walkthrough:
    """Frames in order, and the objects that a question about them may name."""

    def __init__(self, nodes: Sequence[str], scene_data: SceneData) -> None:
        self.nodes = nodes
        self.scene = cast(HasObjects, scene_data.scene)
        self.objects = self.scene.named_objects
        self._scene_data = scene_data
        self.appearance = functools.cache(self._appearance)

    @classmethod
    def of(cls, nodes: Sequence[str], scene_data: SceneData) -> "Walkthrough":
        """Many questions share a walkthrough, so each is worked out once."""
        return scene_data.remembered((cls, *nodes), lambda: cls(nodes, scene_data))

    def mask(self, id: int) -> np.ndarray:
        """The pixels of an object in the first frame."""
        return np.asarray(self._view(0).objects) == id

    def _view(self, frame: int) -> ViewGeometry:
        return self.scene.geometry(self._scene_data.state(self.nodes[frame]), MASK_WIDTH)

    @functools.cached_property
    def sightings(self) -> list[Sighting]:
        return [
            self._scene_data.remembered((Sighting, node), functools.partial(self._sighting, frame))
            for frame, node in enumerate(self.nodes)
        ]

    @functools.cached_property
    def shown(self) -> Observation:
        """The numbered images, without the text of their observations, which may place objects."""
        pictures = tuple(self._scene_data.show(node).pictures[0] for node in self.nodes)
        lines = [f"Frame {number}: {IMAGE}" for number in range(1, len(pictures) + 1)]
        return Observation("\n".join(lines) if lines[1:] else IMAGE, pictures)

    @functools.cached_property
    def overlap(self) -> float:
        """The least overlap of two consecutive frames."""
        pairs = itertools.pairwise(map(self._scene_data.state, self.nodes))
        return min((self._scene_data.overlap(*pair) or 0.0 for pair in pairs), default=1.0)

    @functools.cached_property
    def areas(self) -> dict[int, float]:
        """For each clearly seen object, the largest share of a frame that it covers."""
        areas: dict[int, float] = {}
        for sighting in self.sightings:
            areas |= {id: max(area, areas.get(id, 0)) for id, area in sighting.clear.items()}
        return areas

    @functools.cached_property
    def glimpsed(self) -> frozenset[int]:
        return frozenset[int]().union(*(sighting.glimpsed for sighting in self.sightings))

    @functools.cached_property
    def nameable(self) -> list[int]:
        """The clearly seen objects whose category fits nothing else in the scene."""
        return [id for id in sorted(self.areas) if self.fitting(self.objects[id].category) == [id]]

    def fitting(self, category: str) -> list[int]:
        """The scene's objects that could be called by a category, as an armchair by "chair"."""
        return [id for id, each in self.objects.items() if _fits(each, category)]

    def _appearance(self, id: int) -> tuple[int, int]:
        """The first frame that shows any of an object, and the first that shows it clearly."""
        frames = list(enumerate(self.sightings))
        first = next(frame for frame, sighting in frames if id in sighting.glimpsed)
        return first, next(frame for frame, sighting in frames if id in sighting.clear)

    def _sighting(self, frame: int) -> Sighting:
        view = self._view(frame)
        assert view.objects is not None
        counts = np.bincount(view.objects.ravel() + 1)[1:] / view.objects.size
        areas = {
            id: float(counts[id]) for id in np.flatnonzero(counts).tolist() if id in self.objects
        }
        large = {id: self.objects[id].box for id, area in areas.items() if area >= LEAST_AREA}
        clear = {id: areas[id] for id in view.clear_boxes(large)}
        return Sighting(view.camera_to_world[:3, 3], view.fields_of_view, frozenset(areas), clear)


def _fits(named: NamedObject, category: str) -> bool:
    return named.category.endswith(category) or category in named.resembles


def frames_in(scene_data: SceneData, least: int, most: int) -> Iterator[tuple[str, ...]]:
    """The nodes of each stretch of an episode that makes a walkthrough."""
    for episode in scene_data.episode_paths():
        for stretch in _stretches(episode, scene_data):
            for start in range(0, len(stretch) - least + 1, most):
                yield tuple(stretch[start : start + most])


def _stretches(episode: EpisodePath, scene_data: SceneData) -> Iterator[list[str]]:
    """An episode's frames are the views that end its turns. Unusable ones are left out."""
    ends = itertools.accumulate(map(len, episode.turns), initial=0)
    stretch: list[str] = []
    for node, _ in itertools.groupby(episode.nodes[end] for end in ends):
        state = scene_data.state(node)
        if scene_data.scene.appeal(state) >= ORDINARY and scene_data.is_clear(node):
            before = scene_data.state(stretch[-1]) if stretch else state
            if stretch and not scene_data.overlaps(before, state, LEAST_STEP_OVERLAP):
                yield stretch
                stretch = []
            stretch.append(node)
    yield stretch
