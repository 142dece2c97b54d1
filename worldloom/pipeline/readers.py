"""A run's tables as the datasets of other libraries."""

import json

import pyarrow as pa


def with_image_features(schema: pa.Schema) -> pa.Schema:
    """The schema with a note from which Hugging Face `datasets` knows to decode `images`."""
    features = {"images": [{"_type": "Image"}]}  # the spelling that old and new versions read
    return schema.with_metadata({"huggingface": json.dumps({"info": {"features": features}})})
