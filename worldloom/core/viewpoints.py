"""The optional abilities of scenes whose states are camera views."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence

from worldloom.core.abilities import ExplorerHooks, ShowsStates
from worldloom.core.environment import Scene
from worldloom.core.geometry import NamedObject, ViewGeometry
from worldloom.core.observations import Observation


class Viewpoints(ShowsStates):
    """For a scene whose states are camera views: samples then measure what their images show.

    Implement `geometry`. Rendered views and photographs both have this ability, so a dataset kind
    that needs nothing else works on both.
    """

    @abstractmethod
    def geometry(self, state: str, width: int | None = None) -> ViewGeometry:
        """The camera, depth and objects of a state's image, resized to `width` if it is given.

        Raises AbsentSceneError if they must be rendered and the run lacks the scene's mesh.
        """


class HasObjects(Viewpoints):
    """For a scene whose `geometry` has object ids: enables `spatial_questions`.

    Implement `named_objects`. Written reasoning then names objects too. The world's Z points up.
    """

    @property
    @abstractmethod
    def named_objects(self) -> Mapping[int, NamedObject]:
        """The objects that samples may name, by their ids in `ViewGeometry.objects`."""

    @property
    def floor_height(self) -> float:
        """The floor's Z."""
        return 0.0


class ViewPairs(Viewpoints, ExplorerHooks):
    """For a scene whose views may differ by any small motion: enables `camera_motion`."""

    @abstractmethod
    def pairs_near(self, state: str, rng: random.Random) -> tuple[str, Iterable[str]]:
        """A state at or near this one, and in random order those whose views may overlap its."""


class Walks(Scene):
    """For a scene: it can plan a tour, which enables the `walkthrough` agent."""

    @abstractmethod
    def walk(self, state: str, turns: int, rng: random.Random) -> Sequence[Sequence[str]]:
        """The actions of each of so many turns of a smooth tour that starts at a state."""


class Places(ABC):
    """For a scene whose states are viewpoints: enables the `locate` dataset.

    Implement `share_seen`, `describe` and `answer_for`.
    """

    @abstractmethod
    def share_seen(self, target: str, others: Sequence[str]) -> float:
        """The fraction of the target's image that shows surfaces which the others show too."""

    @abstractmethod
    def describe(self, state: str) -> Observation:
        """A state's image, together with the pose from which it was taken."""

    @abstractmethod
    def answer_for(self, state: str) -> str:
        """The `answer(...)` action that names a state."""

    def state_for(self, numbers: Sequence[float]) -> str | None:
        """The state that an answer's numbers name. With None, only the exact answer is right."""
        return None
