"""Storing the curriculum's decisions, including the one to stop."""

from collections.abc import Sequence

from worldloom.curricula.decisions import Decision
from worldloom.pipeline.stages.context import StageContext
from worldloom.storage.records import Manifest
from worldloom.storage.shards import ShardWriter


def stop(context: StageContext) -> Manifest:
    """The stage that ends a curriculum before its last round."""
    decision = context.plan.schedule.rounds.stop
    assert decision is not None
    return with_decisions(context.manifest(), context.log.url, [decision])


def with_decisions(manifest: Manifest, root: str, decisions: Sequence[Decision]) -> Manifest:
    """They go in the table, for readers, and in the manifest, so that `status` needs no shard."""
    if not decisions:
        return manifest
    rows = [decision._asdict() for decision in decisions]
    writer = ShardWriter(root, None, manifest.round)
    writer.extend("decisions", rows)
    shards = manifest.shards + writer.close()
    return manifest.model_copy(update={"shards": shards, "decisions": manifest.decisions + rows})
