"""One round's training, as one of its ranks sees it."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from worldloom.agents import Agent
from worldloom.core.environment import Generator
from worldloom.core.errors import WorldloomError, import_extra
from worldloom.core.util.scratch import scratch_folder
from worldloom.storage.checkpoints import fetch_folder, folder_id, hash_folder, upload_folder
from worldloom.storage.files import Store, is_url
from worldloom.storage.loader import Loader
from worldloom.storage.metrics import Metric
from worldloom.storage.records import Checkpoint
from worldloom.supervision import Dataset
from worldloom.training.states import POINTER


def check_cuda(gpus: int | None) -> None:
    """Raise an error if GPUs were asked for and PyTorch can use none. Another node might work."""
    torch = import_extra("torch", "train")
    if gpus and not torch.cuda.is_available():
        cause = f"no GPU is visible, or its driver is too old for CUDA {torch.version.cuda}"
        cause = cause if torch.version.cuda else "it was built without CUDA"
        raise WorldloomError(
            f"train.gpus is {gpus}, and PyTorch {torch.__version__} can use none: {cause}"
        )


@dataclass(kw_only=True)
class Job:
    """What a `Trainer` gets for one round: the data, the previous checkpoint and its rank."""

    run: str  # its location
    snapshot: int  # the manifests that hold the data to train on
    round: int
    seed: int
    environments: Mapping[str, Generator]
    agent: Agent  # the recipe's, with no checkpoint applied
    datasets: Sequence[Dataset]
    previous: Checkpoint | None  # to start from; `previous.fetch()` is a local folder
    folder: str  # in the run, for all that must outlast a kill
    lag: int = 0  # above 0, weights older than `previous` may have made the rollouts
    # What a resident trainer keeps for its next job on this rank. It is empty after a restart.
    memory: dict[str, Any] = field(default_factory=dict, repr=False)
    saves_state: bool = True  # if not, what is in `memory` may be left out of the checkpoint
    replays: Sequence["Job"] = ()  # the jobs that bring back such memory, after a restart
    is_replay: bool = False  # then nothing that it writes is kept
    home: str = ""  # the recipe's folder
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)  # masked in its log
    exporter: Callable[..., object] | None = None  # `pipeline.export`, which lies above this
    gpus: int | None = None  # these two are the trainer's settings
    precision: str = "auto"
    output: Path = Path()  # an empty local folder
    rank: int = 0
    world_size: int = 1
    logged: list[Metric] = field(default_factory=list)

    @property
    def device(self) -> str:
        """This rank's, as PyTorch names it. With `gpus` above 0 it is never the CPU."""
        cuda = import_extra("torch", "train").cuda
        check_cuda(self.gpus)
        return f"cuda:{cuda.current_device()}" if self.gpus != 0 and cuda.is_available() else "cpu"

    @property
    def bf16(self) -> bool:
        if self.precision != "auto" or self.device == "cpu":
            return self.precision == "bf16"
        return import_extra("torch", "train").cuda.is_bf16_supported(including_emulation=False)

    def export(self, format: str, to: Path, **filters: Any) -> None:
        """Write the run's samples to a folder, as `worldloom export` does."""
        assert self.exporter is not None, "only the train stage's jobs can export"
        self.exporter(self.run, self.snapshot, format, to, seed=self.seed, **filters)

    def loader(self, global_batch_size: int, **options: Any) -> Loader:
        """The run's rows as of this round, for this rank."""
        defaults = {"rank": self.rank, "world_size": self.world_size, "snapshot": self.snapshot}
        return Loader(self.run, global_batch_size, **{"seed": self.seed, **defaults, **options})

    def log(self, step: int, **values: float) -> None:
        """Store metrics with the run. The last value of each name becomes the round's."""
        self.logged += [Metric(name, float(value), step=step) for name, value in values.items()]

    @contextmanager
    def saving_state(self) -> Iterator[Path]:
        """For rank 0: a folder to fill with safetensors and JSON, which a resume gets back."""
        store = Store(self.run)
        with scratch_folder() as scratch:
            yield scratch
            if self.is_replay:
                return
            files = hash_folder(scratch)
            state = f"{self.state_folder}/{folder_id(files)}"
            upload_folder(scratch, store.locate(state), files)
        store.put(self._pointer, json.dumps({"files": files, "logged": self.logged}).encode())
        self.discard_states(keep=state)

    def restore_state(self) -> Path | None:
        """The folder that was last saved in this round, if this is a resume. Do not write to it."""
        store = Store(self.run)
        if self.is_replay or (pointer := store.read_if_present(self._pointer)) is None:
            return None
        saved = json.loads(pointer)
        self.logged = [Metric(*metric) for metric in saved["logged"]]
        state = f"{self.state_folder}/{folder_id(saved['files'])}"
        return fetch_folder(store.locate(state), saved["files"])

    @property
    def has_saved_state(self) -> bool:
        return Store(self.run).read_if_present(self._pointer) is not None

    def discard_states(self, keep: str | None = None) -> None:
        store = Store(self.run)
        if keep is None:
            store.delete(self._pointer)
            if not is_url(store.url):  # in one step that follows no link in a command's {output}
                shutil.rmtree(store.locate(self.state_folder), ignore_errors=True)
                return
        for name in store.names(self.state_folder):
            if keep is None or not name.startswith(keep):
                store.delete(name)

    @property
    def state_folder(self) -> str:
        """In the run. What lies there is deleted once the round's training has committed."""
        return f"{self.folder}/state"

    @property
    def _pointer(self) -> str:
        return f"{self.folder}/{POINTER}"
