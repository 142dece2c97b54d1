"""Storing the curriculum's decisions."""

from collections.abc import Sequence

from worldloom.curricula.decisions import Decision
from worldloom.storage.records import Manifest
from worldloom.storage.shards import ShardWriter


def with_decisions(manifest: Manifest, root: str, decisions: Sequence[Decision]) -> Manifest:
    """They go in the table, for readers, and in the manifest, so that `status` needs no shard."""
    if not decisions:
        return manifest
    rows = [decision._asdict() for decision in decisions]
    writer = ShardWriter(root, None, manifest.round)
    writer.extend("decisions", rows)
    shards = manifest.shards + writer.close()
    return manifest.model_copy(update={"shards": shards, "decisions": manifest.decisions + rows})
