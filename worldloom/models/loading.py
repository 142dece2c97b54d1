"""Loading Hugging Face models, from a folder or from a Hub that may be out of reach for a while."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from worldloom.core.errors import InputError, import_extra
from worldloom.models.local import Dtype, adapter_settings
from worldloom.storage.retries import is_transient, retried

torch = import_extra("torch", "train")
transformers = import_extra("transformers", "train")

VISION_MODELS = transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING


def load_network(
    name: str, checkpoint: Path | None = None, *, dtype: Dtype = "auto", device: str = "cpu"
) -> Any:
    """A model with a checkpoint's full weights in place of its own, or its adapter merged in.

    On the device "meta", it has only the shapes, and no weights are read.
    """
    is_adapter = adapter_settings(checkpoint) is not None
    weights = name if checkpoint is None or is_adapter else str(checkpoint)
    transformers.logging.disable_progress_bar()
    config = from_pretrained(transformers.AutoConfig, weights)
    loader = transformers.AutoModelForCausalLM
    if type(config) in VISION_MODELS:
        loader = transformers.AutoModelForImageTextToText
    if device == "meta":
        with torch.device(device):
            return loader.from_config(config, dtype=dtype).eval()
    precision = "float32" if dtype == "auto" and device == "cpu" else dtype
    network = from_pretrained(loader, weights, dtype=precision, use_safetensors=True).to(device)
    with _loading(weights):
        if is_adapter:
            adapted = import_extra("peft", "train").PeftModel.from_pretrained(network, checkpoint)
            # In half precision, adding an adapter's small changes would round many of them away.
            network = adapted.merge_and_unload() if network.dtype == torch.float32 else adapted
    return network.eval()


def from_pretrained(loader: Any, name: str, **options: Any) -> Any:
    """An outage is waited out as storage's is, and is never taken for a wrong name."""

    def load() -> Any:
        with _loading(name):
            return loader.from_pretrained(name, **options)

    return retried(load, f"the Hugging Face Hub's {name}")


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, ImportError) as error:
        message, cause = " ".join(str(error).split()), error.__cause__ or error
        while cause.__cause__ and not is_transient(cause):
            cause = cause.__cause__
        if is_transient(cause) and type(cause).__name__ != "OfflineModeIsEnabled":
            raise ConnectionError(" ".join(str(cause).split())) from error
        raise InputError(f"cannot load the model {name}: {message}") from error
