"""What the models that run in a worker's own process have in common."""

import gc
import importlib.util
import json
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar
from weakref import WeakValueDictionary

from worldloom.core.errors import import_extra
from worldloom.core.settings import Json
from worldloom.models.client import Ability
from worldloom.models.model import Model

if TYPE_CHECKING:
    from worldloom.models.pretrained import Encoder

Dtype = Literal["auto", "float32", "bfloat16", "float16"]
T = TypeVar("T")


class LocalModel(Model):
    libraries: ClassVar[tuple[str, ...]]
    extra: ClassVar[str]

    dtype: Dtype = "auto"
    """By default float32 on a CPU, and the weights' own on a GPU."""
    processor: dict[str, Any] = {}
    """Arguments for the image processor, such as `max_pixels` or `do_image_splitting`."""

    def check_installed(self) -> None:
        require_libraries(self.extra, *self.libraries)

    def encoder(self) -> "Encoder":
        from worldloom.models.pretrained import load_encoder

        return load_encoder(self.model, self.processor)

    def lacks(self, ability: Ability | None) -> str | None:
        sees_images = self.encoder().sees_images  # which also finds a name that is wrong
        return f"{self.model} reads only text" if ability == "images" and not sees_images else None


def require_libraries(extra: str, *libraries: str) -> None:
    """Raise InputError if a library of an extra is missing, without the seconds of importing it."""
    for library in libraries:
        if importlib.util.find_spec(library) is None:
            import_extra(library, extra)


def adapter_settings(folder: Path | None) -> Json | None:
    """Those of the LoRA adapter that a checkpoint holds, if it holds one and not full weights."""
    path = folder and folder / "adapter_config.json"
    return json.loads(path.read_text()) if path and path.exists() else None


def adapter_rank_limit(adapter: Json) -> int:
    """The least `max_lora_rank` with which vLLM loads an adapter."""
    rank = max([adapter["r"], *(adapter.get("rank_pattern") or {}).values()])
    return next((most for most in (8, 16, 32, 64, 128, 256, 320, 512) if most >= rank), rank)


class WeightCache(Generic[T]):
    """Loaded weights. Each model's latest version stays, and the others while they are in use."""

    def __init__(self) -> None:
        self._latest: dict[Hashable, T] = {}
        self._in_use: WeakValueDictionary[Hashable, T] = WeakValueDictionary()

    def latest(self, model: Hashable) -> T | None:
        return self._latest.get(model)

    def get(self, model: Hashable, version: Hashable, load: Callable[[], T]) -> T:
        weights = self._in_use.get((model, version))
        if weights is None:
            self._latest.pop(model, None)  # first, to make room
            gc.collect()
            weights = self._in_use[model, version] = self._latest[model] = load()
        return weights
