"""Copying what a run holds beside its tables: checkpoints, and the files of its scenes."""

import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from worldloom.core.seeds import stable_id
from worldloom.pipeline.work.item import WorkItem
from worldloom.storage.checkpoints import copy_folder
from worldloom.storage.files import Store, absolute
from worldloom.storage.inputs import InputFiles
from worldloom.storage.log import COPIED_INPUTS, Log
from worldloom.storage.records import Checkpoint, Input, WorkRecord


@dataclass(frozen=True, kw_only=True)
class CopyCheckpoint(WorkItem):
    checkpoint: Checkpoint

    def run(self, root: str) -> WorkRecord:
        checkpoint = self.checkpoint
        copy_folder(checkpoint.url, Store(root).locate(checkpoint.path), checkpoint.files)
        return WorkRecord(checkpoint=checkpoint)


@dataclass(frozen=True, kw_only=True)
class CopyInput(WorkItem):
    """The files that were read of one input, and the assets that its scenes keep in the run."""

    input: Input
    assets: tuple[str, ...]  # their URLs

    def run(self, root: str) -> WorkRecord:
        store, files = Store(root), InputFiles(self.input, root)
        for url in self.assets:
            source, name = Store.around(url)
            store.put(f"assets/{name}", source.read(name))
        # Scenes may be named by their folder, and a mesh may name textures in the folders above.
        above = max(posixpath.normpath(name).split("/").count("..") for name in self.input.hashes)
        *folders, name = self.input.url.split("/")[-2 - above :]
        folder = "/".join([COPIED_INPUTS, self.label, *(part or "_" for part in folders)])
        for relative in self.input.hashes:
            path = absolute(relative, store.locate(folder)).removeprefix(f"{store.url}/")
            if path.startswith(f"{COPIED_INPUTS}/"):  # or else the scene names it by a full path
                store.put(path, files.read(relative))
        return WorkRecord(inputs=[self.input.model_copy(update={"url": f"{folder}/{name}"})])


def input_items(union: Log, blocks: Iterable[str]) -> Iterator[CopyInput]:
    used = {(b.environment, b.input): b.root for b in map(union.blocks.__getitem__, blocks)}
    roots: set[str] = set()
    for key, entry in union.inputs.items():
        if key in used and entry.hashes:
            store = Store(used[key])
            names = [] if store.url in roots else store.names("assets")
            roots.add(store.url)
            assets = tuple(map(store.locate, names))
            yield CopyInput(label=stable_id(*key), input=entry, assets=assets)
