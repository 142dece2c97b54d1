"""A work item's view of a scene: the last round's graph, and the nodes that it has added."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType

from worldloom.core.environment import Scene
from worldloom.core.observations import Drawing, Picture
from worldloom.core.seeds import content_hash, stable_id
from worldloom.graphs.index import BlockIndex, FrameRef
from worldloom.render.cache import RenderCache
from worldloom.storage.shards import ShardWriter


def image_id(scene: Scene, picture: Picture) -> str:
    """A state's own image has the id of its node."""
    return stable_id(scene.id, picture.key)


class ExploredScene:
    """What an agent is given to learn which states of a scene are already known.

    `scene` is the scene, `graph` is its graph as of the last round, and `node in explored` also
    counts the nodes that this work item has added. Worldloom creates one for each scene of a work
    item; do not subclass it. It records each node and image once, and renders only images that the
    run does not hold.
    """

    def __init__(
        self,
        scene: Scene,
        index: BlockIndex,
        writer: ShardWriter,
        render_cache: RenderCache | None = None,
    ) -> None:
        self.scene = scene
        self.graph = index.graph(scene.id)
        self.new_nodes: list[tuple[str, str]] = []  # with their states, for this work item
        self.drawn: Counter[str | None] = Counter()  # this work item's new images, by flaw
        self.node = functools.lru_cache(maxsize=4096)(scene.node)
        self._writer = writer
        self._render_cache = render_cache
        self._known = set(self.graph.nodes["node"].to_pylist())
        self._frame_refs = index.frame_refs(scene.id)
        self._frames = {frame_ref.frame for frame_ref in self._frame_refs.values()}
        self._taken: dict[str, Counter[str]] = {}  # actions, by node
        self._uncounted: list[tuple[str, str]] = []
        self._unsaved: list[tuple[str, dict[str, object], int]] = []

    def __contains__(self, node: str) -> bool:
        return node in self._known

    def visit(self, state: str) -> str:
        """Record a state, and return the id of its node."""
        node = self.node(state)
        if node not in self._known:
            self._unsaved.append(("found_nodes", {"node": node, "state": state}, 0))
            self._known.add(node)
            self.new_nodes.append((node, state))
        return node

    def take(self, nodes: Iterable[str], actions: Iterable[str]) -> None:
        """Record actions and their source nodes. They are counted only if an agent asks."""
        self._uncounted += zip(nodes, actions, strict=False)

    def drawing(self, picture: Picture) -> Drawing:
        """The rendered image, for a policy that looks at it. Any thread may call this."""
        if self._render_cache is None:
            return picture.draw()
        return self._render_cache.render(image_id(self.scene, picture), picture.draw)

    def has_seen(self, picture: Picture) -> bool:
        return image_id(self.scene, picture) in self._frame_refs

    def see_all(self, pictures: Sequence[Picture]) -> list[str]:
        """The ids of the images' frames. New images are rendered as a batch where possible."""
        if self._render_cache and len(pictures) > 1:
            for picture in pictures:
                if not self.has_seen(picture):
                    self._render_cache.enqueue(image_id(self.scene, picture), picture.draw)
        return [*map(self.see, pictures)]

    def see(self, picture: Picture) -> str:
        """The id of an image's frame. A new image is rendered and recorded."""
        name = image_id(self.scene, picture)
        if name not in self._frame_refs:
            data, flaw = self.drawing(picture)
            frame = content_hash(data)
            if frame not in self._frames:
                self._unsaved.append(("frames", {"frame": frame, "bytes": data}, len(data)))
                self._frames.add(frame)
            row = {"picture": name, "frame": frame, "flaw": flaw}
            self._unsaved.append(("found_pictures", dict(row), 0))
            self._frame_refs[name] = FrameRef(frame, flaw)
            self.drawn[flaw] += 1
        return self._frame_refs[name].frame

    def save(self) -> None:
        """Write the new rows. Called between episodes, so that a storage error fails no episode."""
        for table, row, image_bytes in self._unsaved:
            self._writer.add(table, {"scene": self.scene.id, **row}, image_bytes)
        self._unsaved.clear()

    def frame_ref(self, node: str) -> FrameRef | None:
        """The frame of a node's image, or None if the image was never rendered."""
        return self._frame_refs.get(node)

    def times_taken(self, node: str) -> Mapping[str, int]:
        """How often each action was taken from a node, which is 0 for one never tried."""
        while self._uncounted:
            source, action = self._uncounted.pop()
            self._counter(source)[action] += 1
        return MappingProxyType(self._counter(node))

    def earlier(self, most: int) -> Iterator[tuple[str, str]]:
        """Nodes of earlier rounds and their states, evenly thinned to about `most`."""
        nodes = self.graph.nodes[:: max(1, len(self.graph) // most)]
        return zip(nodes["node"].to_pylist(), nodes["state"].to_pylist(), strict=True)

    def _counter(self, node: str) -> Counter[str]:
        if node not in self._taken:
            counts = self._taken[node] = Counter()
            if node in self.graph:
                for action, count in self.graph.counts_at(self.graph.position(node)):
                    counts[action] += count
        return self._taken[node]
