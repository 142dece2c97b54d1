"""A run's tables as the datasets of other libraries."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from worldloom.core.errors import import_extra
from worldloom.storage.files import Store, is_url
from worldloom.storage.loader.groups import GroupReader, group_count
from worldloom.storage.records import Shard
from worldloom.storage.tables import TABLES


def urls_by_root(shards: Sequence[Shard]) -> dict[str, list[str]]:
    """The shards' URLs by the run that holds them, since each run may be on another store."""
    urls = defaultdict(list)
    for shard in shards:
        urls[shard.root].append(shard.url)
    return urls


def to_ray(shards: Sequence[Shard]) -> Any:
    data = import_extra("ray.data", "ray")
    first, *others = (
        data.read_parquet(
            files,
            filesystem=Store(root).filesystem if is_url(root) else None,
            partitioning=None,  # or a folder named like `seed=1` would become a column
        )
        for root, files in urls_by_root(shards).items()
    )
    return first.union(*others) if others else first


def to_huggingface(shards: Sequence[Shard], streaming: bool) -> Any:
    datasets = import_extra("datasets", "huggingface")
    schema = _without_maps(TABLES[shards[0].table])
    features = datasets.Features.from_arrow_schema(with_image_features(schema))
    kind = datasets.IterableDataset if streaming else datasets.Dataset
    # `datasets` deals a list out among workers, and names its cache by the shards' checksums.
    return kind.from_generator(_rows, features=features, gen_kwargs={"shards": list(shards)})


def with_image_features(schema: pa.Schema) -> pa.Schema:
    """The schema with a note from which Hugging Face `datasets` knows to decode `images`."""
    features = {"images": [{"_type": "Image"}]}  # the spelling that old and new versions read
    return schema.with_metadata({"huggingface": json.dumps({"info": {"features": features}})})


def _rows(shards: list[Shard]) -> Iterator[dict[str, Any]]:
    reader = GroupReader(cache=None)
    for shard in shards:
        for group in range(group_count(shard)):
            rows = reader.read(shard, group)
            yield from rows.cast(_without_maps(rows.schema)).to_pylist()


def _without_maps(schema: pa.Schema) -> pa.Schema:
    """`datasets` has no maps, so each becomes a list of keys and values."""

    def plain(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_map(kind):
            return pa.list_(pa.struct([("key", kind.key_type), ("value", kind.item_type)]))
        return kind

    return pa.schema((field.name, plain(field.type)) for field in schema)
