"""A stage of the user's own: it replaces the round's dataset shards with the rows that it keeps."""

from dataclasses import dataclass

from worldloom.core.errors import InputError
from worldloom.pipeline.recipe.stages import Stage
from worldloom.pipeline.stages.context import StageContext
from worldloom.pipeline.stages.distill.rows import check_columns, size_in_memory
from worldloom.pipeline.stored.status import empty_dataset
from worldloom.pipeline.work.item import WorkItem, combined
from worldloom.storage.records import Block, Manifest, Shard, WorkRecord
from worldloom.storage.shards import ShardWriter, read_shard
from worldloom.storage.tables import DATASET_TABLES

# Readers select whole shards by these columns, so an edit could move a test row into training.
_SHARD_LABELS = ("dataset", "environment", "split", "round")
_BATCH_ROWS = 16


@dataclass(frozen=True, kw_only=True)
class ProcessShard(WorkItem):
    stage: Stage
    block: Block
    shard: Shard

    def run(self, root: str) -> WorkRecord:
        shard, author = self.shard, f"the stage '{self.stage.name}'"
        batches = read_shard(shard).to_batches(_BATCH_ROWS)
        rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="strict"))
        writer, written = ShardWriter(root, self.block, shard.round, shard.dataset), 0
        for row in self.stage.process(rows):
            if not isinstance(row, dict):
                raise InputError(f"{author} must yield rows, and yields {type(row).__name__}")
            check_columns(shard.table, row, author)
            if changed := [key for key in _SHARD_LABELS if row.get(key) != getattr(shard, key)]:
                raise InputError(f"{author} changes the column '{changed[0]}', which must stay")
            writer.add(shard.table, row, size_in_memory(row))
            written += 1
        counts = {f"samples/{shard.dataset}/{shard.split}": float(written - shard.rows)}
        counts[f"filtered/{self.stage.name}/{shard.dataset}"] = max(shard.rows - written, 0)
        return WorkRecord(shards=writer.close(), retired=[shard.path], counts=counts)


def run_plug_in(context: StageContext) -> Manifest:
    log, round = context.log, context.round
    stage = next(stage for stage in context.recipe.stages if stage.name == context.stage)
    before = (m for m in log.manifests if (m.stage, m.round) == (stage.after, round))
    datasets = {shard.dataset for manifest in before for shard in manifest.shards}
    shards = [shard for table in DATASET_TABLES for shard in log.shards(table)]
    shards = [shard for shard in shards if shard.round == round and shard.dataset in datasets]
    items = [
        ProcessShard(
            label=s.sha256[:32], work=s.rows, stage=stage, block=log.blocks[s.block], shard=s
        )
        for s in shards
    ]
    fields = combined(context.runner.run(items, "rows"))
    with_input, with_output = (
        {s.dataset for s in part if s.split == "train"} for part in (shards, fields["shards"])
    )
    for name in sorted(map(str, with_input - with_output)):
        fields["counts"] |= empty_dataset(name, f"the stage '{stage.name}' dropped every row")
    return context.manifest(**fields)
