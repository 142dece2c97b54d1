"""Rendering what a scene's samples need and its graph lacks."""

import functools
from collections.abc import Callable, MutableMapping
from typing import TypeVar

from worldloom.core.abilities import ShowsStates
from worldloom.core.errors import AbsentSceneError
from worldloom.core.geometry import MEASURED_WIDTH, ViewGeometry
from worldloom.core.seeds import content_hash
from worldloom.core.viewpoints import Viewpoints
from worldloom.graphs.explored import ExploredScene, image_id
from worldloom.graphs.index import FrameRef
from worldloom.render.cache import RenderCache

T = TypeVar("T")


class OnDemandViews:
    """One scene's depth maps, and the states that datasets have asked for beyond its graph.

    Many views are only tried, so a view is stored only by `store`. The two caches are bounded,
    and shared by a block's scenes. `recorder` is None for a reader, which stores nothing.
    """

    def __init__(
        self,
        scene: ShowsStates,
        frame_refs: dict[str, FrameRef],
        images: RenderCache,
        depth_maps: MutableMapping[tuple[str, str], ViewGeometry | None],
        recorder: Callable[[], ExploredScene] | None,
    ) -> None:
        self.states: dict[str, str] = {}  # by node
        self.lacks_mesh = False  # known after the first attempt to render
        self._scene = scene
        self._stored = frame_refs
        self._tried: dict[str, dict[str, FrameRef] | None] = {}
        self._images = images
        self._depth_maps = depth_maps
        self._recorder = recorder

    def frame_refs(self, node: str) -> dict[str, FrameRef] | None:
        """The frames that show one of `states`, by image id. None if they cannot be rendered."""
        if node not in self._tried:
            self._tried[node] = self._render(node)
        return self._tried[node]

    def geometry(self, state: str) -> ViewGeometry | None:
        """A small depth map of a state's view, or None if the scene cannot give one."""
        scene, key = self._scene, (self._scene.id, state)
        if not isinstance(scene, Viewpoints):
            return None
        if key not in self._depth_maps:
            view = self._from_mesh(lambda: scene.geometry(state, MEASURED_WIDTH))
            self._depth_maps[key] = view if view and view.depth is not None else None
        return self._depth_maps[key]

    def store(self, node: str) -> None:
        """Record one of `states` as a node, with its frames."""
        assert self._recorder is not None
        explored, state = self._recorder(), self.states[node]
        explored.visit(state)
        for picture in self._scene.show(state).pictures if self.frame_refs(node) else ():
            explored.see(picture)
            name = image_id(self._scene, picture)
            frame_ref = explored.frame_ref(name)
            assert frame_ref is not None
            self._stored[name] = frame_ref
        explored.save()

    def _render(self, node: str) -> dict[str, FrameRef] | None:
        frame_refs = {}
        for picture in self._scene.show(self.states[node]).pictures:
            name = image_id(self._scene, picture)
            if name in self._stored:
                frame_refs[name] = self._stored[name]
            elif image := self._from_mesh(
                functools.partial(self._images.render, name, picture.draw)
            ):
                frame_refs[name] = FrameRef(content_hash(image.data), image.flaw)
            else:
                return None
        return frame_refs

    def _from_mesh(self, render: Callable[[], T]) -> T | None:
        try:
            return None if self.lacks_mesh else render()
        except AbsentSceneError:
            # A file that is gone or has changed must not silently lead to other samples.
            if self._recorder and self._scene.files:
                raise
            self.lacks_mesh = True
            return None
