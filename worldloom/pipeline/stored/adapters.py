"""A run's tables as the datasets of other libraries."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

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


def to_ray(conditions: Mapping[Shard, pc.Expression | None]) -> Any:
    """`conditions` are a `Selection`'s."""
    data, alike = import_extra("ray.data", "ray"), defaultdict(list)
    for shard, condition in conditions.items():
        alike[shard.root, str(condition)].append(shard)
    parts = []
    for (root, _), shards in alike.items():
        part = data.read_parquet(
            [shard.url for shard in shards],
            filesystem=Store(root).filesystem if is_url(root) else None,
            partitioning=None,  # or a folder named like `seed=1` would become a column
        )
        if (condition := conditions[shards[0]]) is not None:
            part = part.map_batches(_filtered, fn_args=[condition], batch_format="pyarrow")
        parts.append(part)
    return parts[0].union(*parts[1:]) if parts[1:] else parts[0]


def _filtered(rows: pa.Table, condition: pc.Expression | None) -> pa.Table:
    return rows if condition is None else rows.filter(condition)


def to_huggingface(conditions: Mapping[Shard, pc.Expression | None], streaming: bool) -> Any:
    datasets = import_extra("datasets", "huggingface")
    schema = _without_maps(TABLES[next(iter(conditions)).table])
    features = datasets.Features.from_arrow_schema(with_image_features(schema))
    kind = datasets.IterableDataset if streaming else datasets.Dataset
    # `datasets` deals a list out among workers, and names its cache by the shards' checksums.
    return kind.from_generator(
        _rows, features=features, gen_kwargs={"shards": [*conditions.items()]}
    )


def with_image_features(schema: pa.Schema) -> pa.Schema:
    """The schema with a note from which Hugging Face `datasets` knows to decode `images`."""
    features = {"images": [{"_type": "Image"}]}  # the spelling that old and new versions read
    return schema.with_metadata({"huggingface": json.dumps({"info": {"features": features}})})


def _rows(shards: list[tuple[Shard, pc.Expression | None]]) -> Iterator[dict[str, Any]]:
    reader = GroupReader(cache=None)
    for shard, condition in shards:
        for group in range(group_count(shard)):
            rows = _filtered(reader.read(shard, group), condition)
            yield from rows.cast(_without_maps(rows.schema)).to_pylist()


def _without_maps(schema: pa.Schema) -> pa.Schema:
    """`datasets` has no maps, so each becomes a list of keys and values."""

    def plain(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_map(kind):
            return pa.list_(pa.struct([("key", kind.key_type), ("value", kind.item_type)]))
        return kind

    return pa.schema((field.name, plain(field.type)) for field in schema)
