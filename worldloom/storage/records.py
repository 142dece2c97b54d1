"""The JSON documents of a run. `docs/reference/format.md` says how they fit together."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer

from worldloom.core.secrets import redact_data

FORMAT_VERSION = 1
COPY_FORMAT_VERSION = 2  # adds packed manifests and shards of several rounds; only `copy` writes it
# Raise it when a rule of quality gets stricter, such as which views are usable. `verify` holds only
# the shards of this revision to such rules.
REVISION = 2

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")

Counts = dict[str, float]  # names are paths such as "stop_reason/horizon"; tasks' counts add up
# A relative path with no part that starts with a dot, and so no way out of its folder.
FileName = Annotated[str, Field(pattern=r"^[^./\\][^/\\]*(/[^./\\][^/\\]*)*$")]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Located(Record):
    # Never stored, and always set on reading, so that no document can point outside its run.
    root: str = Field("", exclude=True)


class Shard(Located):
    """One Parquet file. Its rows share a block, any dataset and, except in a copy, a round."""

    table: str
    path: Annotated[str, Field(pattern=r"^data/[a-z_]+/[0-9a-f]+\.parquet$")]
    sha256: str
    bytes: int
    rows: int
    digest: str
    block: str
    environment: str
    split: str
    round: int
    first_round: int | None = None  # if it holds the rounds from this one to `round`
    dataset: str | None = None
    # Only a shard of several row groups has these. Its footer holds each group's checksum.
    group_rows: Annotated[int, Field(gt=0)] | None = None  # of every group but the last
    footer_bytes: int = 0
    footer_hash: str = ""
    revision: int = 1  # of the rules of quality under which its rows were made

    @property
    def url(self) -> str:
        return f"{self.root}/{self.path}"

    @property
    def rounds(self) -> range:
        return range(self.round if self.first_round is None else self.first_round, self.round + 1)

    @property
    def has_earlier_rules(self) -> bool:
        return self.revision < REVISION


class Block(Located):
    """Scenes of one environment and split that share their tasks, shards and indexes."""

    id: str
    environment: str
    split: Split
    scenes: int
    instances: int
    input: str | None = None  # the name of the file or folder that they came from


class Input(Record):
    """A file or folder of the user's, pinned by the content of all that was read of it."""

    environment: str
    name: str
    url: str
    hashes: dict[str, str] = {}
    stamps: dict[str, str] = {}  # sizes and times, which spare hashing an untouched file again
    skipped: dict[str, list[str]] = {}  # the items left out, by reason; "" is the whole input
    unused: bool = False  # it gave no scene, so it may change, and is then read again


class Pin(Record):
    """A hash of something outside the recipe's text that shapes the data."""

    kind: str  # `module`, `file` or `variable`
    name: str
    hash: str
    salt: str = ""  # a variable may hold a secret, so its hash is salted and slow
    keys: list[list[str]] = []  # the recipe's keys that depend on it

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


class Source(Record):
    """A run that this one starts from, as it was then."""

    url: str
    manifests: int
    sha256: str


class Checkpoint(Located):
    """What a round's training left: a folder of safetensors, JSON and tokenizer text."""

    round: int
    trainer: str
    version: Annotated[str, Field(pattern=r"^round-\d+-[0-9a-f]+$")]  # names the weights
    files: dict[FileName, str]  # the SHA-256 of each
    bytes: int
    lacks_state: bool = False  # a resident trainer kept its optimiser, and wrote no `trainer/`

    @property
    def path(self) -> str:
        return f"checkpoints/{self.version}"

    @property
    def url(self) -> str:
        return f"{self.root}/{self.path}"

    def fetch(self) -> Path:
        """A folder on this machine that holds the files. It must not be written to."""
        from worldloom.storage.checkpoints import fetch_folder

        return fetch_folder(self.url, self.files)

    @property
    def for_playing(self) -> "Checkpoint":
        """Without the folder `trainer`, whose optimisers and critic may be most of the bytes."""
        return self.model_copy(update={"files": weights_among(self.files)})


def weights_among(files: dict[str, str]) -> dict[str, str]:
    """A checkpoint's files that a policy reads."""
    return {name: sha for name, sha in files.items() if not name.startswith("trainer/")}


class WorkRecord(Record):
    """What one task made. Creating this file is the task's commit."""

    shards: list[Shard] = []
    retired: list[str] = []  # the paths of earlier shards that these replace
    blocks: list[Block] = []
    inputs: list[Input] = []
    counts: Counts = {}
    totals: dict[str, Counts] = {}  # by block, over all rounds so far
    metrics: dict[str, float] = {}  # of the whole round, such as `validation_success`
    checkpoint: Checkpoint | None = None
    # As a worker returns it. It is not stored, so that a task's record is the same in every try.
    cpu_seconds: float = Field(0.0, exclude=True)


class Timing(Record):
    """What a stage took, in the driver that committed it."""

    seconds: float
    cpu_seconds: float = 0.0  # of its tasks
    work: dict[str, int] = {}  # by unit, such as `episodes`


class StageProgress(Record):
    """Where the stage at work stands."""

    stage: str
    round: int
    done: int = 0
    total: int = 0
    unit: str = ""
    per_second: float = 0.0
    seconds_left: float | None = None  # of the whole run


class Manifest(WorkRecord):
    """What one stage made, or a recipe that holds from here on."""

    stage: str
    round: int = 0
    previous: str = ""  # the SHA-256 of the manifest before
    time: float = 0.0
    recipe: dict[str, Any] | None = None
    changed_keys: list[str] = []
    operational_keys: list[list[str]] = []  # of the recipe; readers cannot ask its plug-ins
    pins: list[Pin] = []
    changed_pins: list[str] = []  # accepted changes to pins that had shaped committed data
    versions: dict[str, str] = {}
    sources: list[Source] = []
    horizons: dict[str, int] = {}
    course: dict[str, Any] | None = None  # where the curriculum stood, for the next round to go on
    decisions: list[dict[str, Any]] = []  # this stage's rows of the table of that name
    requested: dict[str, int] = {}  # procedural scenes, by environment; fewer may exist
    texts: dict[str, str] = {}  # hashes of the logs or instance files that were read, by URL
    # The `environment`, `error` and `reply` of one turn.
    malformed_example: dict[str, Annotated[str, PlainSerializer(redact_data)]] | None = None
    audits: dict[str, dict[str, Any]] = {}  # in a note: what `audit` found, by dataset
    scores: list[dict[str, Any]] = []  # of an evaluation: its accuracy on each dataset
    timing: Timing | None = None
    rows_pending: bool = False  # whether a later stage of this round makes or edits dataset rows
    final: bool = False  # whether the recipe asked for nothing more


class Head(Record):
    """Totals and a heartbeat. The manifests are the truth, and may be ahead of it."""

    format_version: int = FORMAT_VERSION
    manifests: int = 0
    packed: int = 0  # in a copy: how many of those lie in one file
    sha256: str = ""  # of the last of those manifests
    digest: str = ""
    rows: dict[str, int] = {}
    time: float = 0.0
    activity: str = ""
    progress: StageProgress | None = None
