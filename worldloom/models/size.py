"""How large a model is, found without loading it."""

import functools
import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from safetensors import SafetensorError, safe_open

# As in `SmolLM2-135M`, `gemma-3-12b-it` and `Mixtral-8x7B`, but not the context length `-1M`.
_COUNT_IN_NAME = re.compile(r"(?<![a-z\d.])(?:(\d+)x)?(\d+(?:\.\d+)?b|\d{2,}m)(?![a-z\d])")
_NAME_MARGIN = 1.2  # names leave out vision encoders: Qwen2.5-VL-7B has 8.29 billion


class ModelSize(NamedTuple):
    parameters: float
    source: Literal["its files", "the Hub", "its name"]

    @property
    def most(self) -> float:
        """The count to reserve room for."""
        return self.parameters * (_NAME_MARGIN if self.source == "its name" else 1)


@functools.cache
def model_size(name: str) -> ModelSize | None:
    """From a folder's safetensors, the Hub's record or, where neither is at hand, the name."""
    with suppress(SafetensorError, OSError):
        if count := sum(map(_values_in, Path(name).glob("*.safetensors"))):
            return ModelSize(count, "its files")
    with suppress(Exception):  # a plan must work offline, and in the base install
        from huggingface_hub import model_info

        if record := model_info(name, expand=["safetensors"], timeout=10).safetensors:
            return ModelSize(record.total, "the Hub")
    counts = [
        int(experts or 1) * float(count[:-1]) * (1e9 if count[-1] == "b" else 1e6)
        for experts, count in _COUNT_IN_NAME.findall(Path(name).name.lower())
    ]
    return ModelSize(max(counts), "its name") if counts else None


def _values_in(file: Path) -> int:
    with safe_open(file, framework="numpy") as opened:
        return sum(math.prod(opened.get_slice(key).get_shape()) for key in opened.keys())  # noqa: SIM118
