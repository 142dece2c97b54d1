import json

import numpy as np
import pytest
from safetensors.numpy import save

from worldloom.storage.weights import InvalidWeightsError, check_weights

A, B = (save({name: np.ones((2, 3), np.float32)}, {"format": "pt"}) for name in "ab")
FIRST, SECOND = (f"model-0000{number}-of-00002.safetensors" for number in (1, 2))
INDEX = "model.safetensors.index.json"
SHARDED = {FIRST: A, SECOND: B, INDEX: json.dumps({"weight_map": {"a": FIRST, "b": SECOND}})}
_BF16 = json.dumps({"a": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]}}).encode()


def check(folder, files):
    for name, data in files.items():
        if data is not None:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    check_weights(folder)


@pytest.mark.parametrize(
    "files",
    [
        {"model.safetensors": A, "config.json": "{}", ".partial.safetensors": ""},
        SHARDED,
        {"model.safetensors": len(_BF16).to_bytes(8, "little") + _BF16 + bytes(4)},
        {"model.safetensors": A, "trainer/optimizer.safetensors": save({}, {"step": "0"})},
        {"placeholder.safetensors": save({})},
    ],
)
def test_whole_weights_pass(tmp_path, files):
    check(tmp_path, files)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"pytorch_model.bin": A}, "there is no .safetensors file"),
        ({"model.safetensors": ""}, "model.safetensors is empty"),
        ({"model.safetensors": A[:-1]}, "is truncated"),
        ({"model.safetensors": A[:20]}, "is truncated"),
        ({"model.safetensors": "version https://git-lfs"}, "not in safetensors format"),
        ({"model.safetensors": A, "trainer/adam.safetensors": A[:-1]}, "trainer/adam"),
        ({"adapter_model.safetensors": save({}, {"format": "pt"})}, "holds no values"),
        ({"model.safetensors": save({"a": np.ones(0)})}, "holds no values"),
        ({"model.safetensors": A, "config.json": '{"cut'}, "config.json is not valid JSON"),
        (SHARDED | {SECOND: None, INDEX: None}, "one of 2 shards, and only 1"),
        (SHARDED | {SECOND: A}, f"places b in {SECOND}, which lacks it"),
        (SHARDED | {INDEX: "[]"}, "has no weight_map"),
        (SHARDED | {INDEX: '{"weight_map": {"a": "gone.safetensors"}}'}, "gone.safetensors, which"),
    ],
)
def test_broken_weights_are_refused_with_the_cause(tmp_path, files, cause):
    with pytest.raises(InvalidWeightsError, match=cause):
        check(tmp_path, files)
