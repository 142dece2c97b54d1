"""What one task knows of a scene: the graph as of the last round, and its own finds since."""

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
    """A state's own picture has the id of its node."""
    return stable_id(scene.id, picture.key)


class ExploredScene:
    """Notes each node and picture once, and draws only pictures that the run does not hold."""

    def __init__(
        self,
        scene: Scene,
        index: BlockIndex,
        writer: ShardWriter,
        render_cache: RenderCache | None = None,
    ) -> None:
        self.scene = scene
        self.graph = index.graph(scene.id)
        self.found: list[tuple[str, str]] = []  # this task's new nodes and their states
        self.drawn: Counter[str | None] = Counter()  # this task's new pictures, by flaw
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
        node = self.node(state)
        if node not in self._known:
            self._unsaved.append(("found_nodes", {"node": node, "state": state}, 0))
            self._known.add(node)
            self.found.append((node, state))
        return node

    def take(self, nodes: Iterable[str], actions: Iterable[str]) -> None:
        """Note actions and the nodes that they left. They are counted only if an agent asks."""
        self._uncounted += zip(nodes, actions, strict=False)

    def drawing(self, picture: Picture) -> Drawing:
        """A picture's pixels, for a policy that looks at it. Any thread may ask."""
        if self._render_cache is None:
            return picture.draw()
        return self._render_cache.render(image_id(self.scene, picture), picture.draw)

    def has_seen(self, picture: Picture) -> bool:
        return image_id(self.scene, picture) in self._frame_refs

    def see_all(self, pictures: Sequence[Picture]) -> list[str]:
        """Their frames. New ones are drawn as a batch, where they can be."""
        if self._render_cache and len(pictures) > 1:
            for picture in pictures:
                if not self.has_seen(picture):
                    self._render_cache.enqueue(image_id(self.scene, picture), picture.draw)
        return [*map(self.see, pictures)]

    def see(self, picture: Picture) -> str:
        """The picture's frame."""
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
        """Write the finds. Done between episodes, so that a storage error is not their fault."""
        for table, row, image_bytes in self._unsaved:
            self._writer.add(table, {"scene": self.scene.id, **row}, image_bytes)
        self._unsaved.clear()

    def frame_ref(self, node: str) -> FrameRef | None:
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
            taken = self._taken[node] = Counter()
            if node in self.graph:
                for action, count in self.graph.counts_at(self.graph.position(node)):
                    taken[action] += count
        return self._taken[node]
