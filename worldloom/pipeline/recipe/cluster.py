"""The recipe's `cluster` section."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from worldloom.core.settings import Count, Json, Positive, Settings, refusal
from worldloom.training import Trainer

MIB, GIB = 2**20, 2**30
NAMESPACE = "worldloom"  # as in k8s/base
TOKEN_VARIABLE = "WORLDLOOM_TOKEN"  # what the clients of `serve` must send
METRICS_VARIABLE = "WORLDLOOM_METRICS"  # where the driver serves Prometheus metrics
ATTACHMENT_FOLDER = "/etc/worldloom"
SCRATCH_FOLDER = "/mnt/worldloom"  # what the containers of a server's or trainer's pod share

# How GKE, EKS, Karpenter and AKS mark a node that may be taken away.
SPOT_LABELS = {
    "cloud.google.com/gke-spot": "true",
    "cloud.google.com/gke-preemptible": "true",
    "eks.amazonaws.com/capacityType": "SPOT",
    "karpenter.sh/capacity-type": "spot",
    "kubernetes.azure.com/scalesetpriority": "spot",
}

_UNITS = {"M": 10**6, "G": 10**9, "T": 10**12, "Mi": MIB, "Gi": GIB, "Ti": 2**40}
_SECRET_VARIABLE = re.compile(r"(SECRET|SECRET_ACCESS_KEY|TOKEN|PASSWORD|API_KEY)$", re.IGNORECASE)
_SMALLEST_OBJECT_STORE = 80 * MIB  # Ray does not start with less
_LEAST_FOR_PROCESSES = GIB
_MOST_QUEUED_GROUPS = 16  # Kueue 0.19 admits 18 sets of pods, with the head and the submitter


def in_bytes(size: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([MGT]i?)", size)
    if match is None:
        raise refusal(f"should be a size such as 512Mi or 8Gi, not {size!r}")
    return int(float(match[1]) * _UNITS[match[2]])


def as_size(count: int) -> str:
    return f"{-(-count // MIB)}Mi"


def _size(raw: Any) -> str:
    in_bytes(str(raw))
    return raw


def _matching(pattern: str, rule: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise refusal(f"should be {rule}, not {text!r}")
        return text

    return AfterValidator(check)


def _as_text(raw: Any) -> Any:
    """Kubernetes wants text where YAML reads `true` or `4`."""
    return str(raw).lower() if isinstance(raw, bool | int | float) else raw


Size = Annotated[str, BeforeValidator(_size)]
Text = Annotated[str, BeforeValidator(_as_text)]
Image = Annotated[str, _matching(r"\w[\w./:@-]*", "an image such as lab/worldloom:0.1")]
Label = Annotated[
    str,
    _matching(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", "up to 63 small letters, digits and '-'"),
]
ObjectName = Annotated[
    str, _matching(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?", "small letters, digits, '-' and '.'")
]
Variable = Annotated[str, _matching(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name")]
MountPath = Annotated[str, _matching(r"(/\w[\w.-]*)+", "an absolute path such as /data")]
Patch = dict[Literal["metadata", "spec"], Json]
Hours = Annotated[Positive, Field(le=24 * 365)]


class Toleration(Settings):
    """A taint that a pod accepts."""

    key: str
    """The taint's key."""
    value: Text | None = None
    """By default any."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """By default any."""
    operator: Literal["Equal", "Exists"] | None = None
    """Follows from `value`; accepted so that a toleration can be pasted from a manifest."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.operator == "Exists" and self.value is not None:
            raise refusal("cannot be given with `operator: Exists`", "value")
        return self


class SecretKey(Settings):
    """One value of a Kubernetes Secret."""

    secret: ObjectName
    """The Secret's name."""
    key: str | None = None
    """By default the variable's name."""


def _parse_value(raw: Any) -> Any:
    """Choosing here gives one error about the key, where a union would give one for each side."""
    return SecretKey.model_validate(raw) if isinstance(raw, dict) else _as_text(raw)


class Volume(Settings):
    """A PersistentVolumeClaim that every pod mounts."""

    claim: ObjectName
    """Its name. Pods on several nodes need one that is ReadWriteMany or ReadOnlyMany."""
    read_only: bool = False
    """Whether pods may only read it."""


class Pod(Settings):
    """A pod's size and place. It requests all that it may use, so it is the last to be evicted."""

    cpus: Count | None = None
    """By default 2 for Ray's head; for a Job's pod, `engine.workers` or else 4."""
    memory: Size | None = None
    """Shared memory counts towards it. By default it follows from `cpus`."""
    gpus: Annotated[int, Field(ge=0)] = 0
    """Asked for as `nvidia.com/gpu`, with its toleration."""
    object_store: Size = "256Mi"
    """Ray's. Bulk data goes straight to storage, so it can be small."""
    shared_memory: Size | None = None
    """The size of /dev/shm. By default a quarter more than `object_store`."""
    node_selector: dict[str, Text] = {}
    """Labels that a node must have, as in a pod."""
    tolerations: list[Toleration] = []
    patch: Patch = {}
    """Merged into this pod's template, after the cluster's."""

    @property
    def shared_bytes(self) -> int:
        if self.shared_memory is not None:
            return in_bytes(self.shared_memory)
        return in_bytes(self.object_store) * 5 // 4

    @model_validator(mode="after")
    def _sizes_fit(self) -> Self:
        if in_bytes(self.object_store) < _SMALLEST_OBJECT_STORE:
            raise refusal("must be at least 80Mi", "object_store")
        if self.shared_bytes < in_bytes(self.object_store):
            problem = f"cannot hold the object store ({self.object_store})"
            raise refusal(f"{problem}; raise it, or leave it out", "shared_memory")
        least = self.shared_bytes + _LEAST_FOR_PROCESSES
        if self.memory is not None and in_bytes(self.memory) < least:
            problem = "must hold shared memory and 1Gi for processes"
            raise refusal(f"{problem}; give at least {as_size(least)}", "memory")
        return self

    @property
    def spot_selectors(self) -> list[str]:
        return [key for key, value in self.node_selector.items() if SPOT_LABELS.get(key) == value]


class HeadPod(Pod):
    """The driver's pod: Ray's head, or the only pod of a job on another engine."""

    @model_validator(mode="before")
    @classmethod
    def _explain_spot(cls, raw: Any) -> Any:
        if isinstance(raw, dict) and "spot" in raw:
            raise refusal("only workers may be on spot nodes: losing the head ends all", "spot")
        return raw

    @model_validator(mode="after")
    def _off_spot_nodes(self) -> Self:
        for key in self.spot_selectors:
            raise refusal("selects spot nodes, where only workers may be", "node_selector", key)
        return self


class WorkerGroup(Pod):
    """Ray worker pods of one size."""

    cpus: Count = 4
    """Of each pod."""
    min: Annotated[int, Field(ge=0)] = 0
    """The fewest pods that the autoscaler keeps."""
    max: Annotated[int, Field(ge=1, le=100_000)] = 4
    """In pods. Each runs one task for each of its CPUs."""
    spot: bool = False
    """Prefer spot nodes. Otherwise keep off them."""
    image: Image | None = None
    """By default the cluster's."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.min > self.max:
            raise refusal(f"is above max ({self.max})", "min")
        if self.spot_selectors and not self.spot:
            raise refusal("selects spot nodes; add `spot: true`", "node_selector")
        return self


class AuxiliaryPod(Settings):
    """The size and place of each pod of the vLLM servers, or of the trainer."""

    cpus: Count | None = None
    """By default 4 for each GPU."""
    memory: Size | None = None
    """By default what the model needs and at least 24Gi for each GPU, plus shared memory."""
    gpu_memory: Size = "80Gi"
    """What each GPU has. A model that cannot fit is refused."""
    disk: Size | None = None
    """The `ephemeral-storage` to request. By default what the weights and checkpoints need."""
    shared_memory: Size | None = None
    """By default 2Gi for each GPU."""
    spot: bool = False
    """Prefer spot nodes. Otherwise keep off them."""
    node_selector: dict[str, Text] = {}
    """Labels that a node must have, as in a pod."""
    tolerations: list[Toleration] = []
    patch: Patch = {}
    """Merged into this pod's template, after the cluster's."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.spot and self.node_selector.items() & SPOT_LABELS.items():
            raise refusal("selects spot nodes; add `spot: true`", "node_selector")
        if self.memory and in_bytes(self.memory) <= in_bytes(self.shared_memory or "1Gi"):
            raise refusal("must be above 1Gi, and above shared_memory", "memory")
        return self


class Cluster(Settings):
    """Where and how `worldloom submit` runs the recipe."""

    image: Image | None = None
    """Built from Worldloom's Dockerfile. `submit` needs it."""
    namespace: Label = NAMESPACE
    """Where the job is created."""
    service_account: ObjectName = "worldloom"
    """The pods' account. Annotate it to give them a cloud identity in place of keys."""
    queue: Label | None = None
    """A Kueue LocalQueue. A queued job does not autoscale: each group has its `max`."""
    head: HeadPod = HeadPod()
    workers: dict[Label, WorkerGroup] = {}
    """By a name of your choice. Only the `ray` engine uses them."""
    servers: AuxiliaryPod = AuxiliaryPod()
    """The pods that a model's `serve` asks for."""
    trainer: AuxiliaryPod = AuxiliaryPod()
    """The pods of `train`, where that is a job of its own."""
    env: dict[Variable, Annotated[str | SecretKey, BeforeValidator(_parse_value)]] = {}
    """The pods' variables: plain text, or `{secret: NAME, key: KEY}`."""
    secrets: list[ObjectName] = []
    """Secrets whose keys all become variables."""
    pull_secrets: list[ObjectName] = []
    """For an image in a private registry."""
    volumes: dict[MountPath, Volume] = {}
    """By the path at which they are mounted."""
    patch: Patch = {}
    """Merged into the template of every pod, such as labels or a `priorityClassName`."""
    user: Count = 1000
    """The pods' user and group id."""
    deadline_hours: Hours = 24.0
    """The job is then stopped. Submit it again to go on."""
    keep_hours: Hours = 24.0
    """How long a finished job stays listed."""
    retries: Annotated[int, Field(ge=0, le=1000)] = 3
    """How often a job that failed is resumed."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, value in self.env.items():
            if isinstance(value, str) and _SECRET_VARIABLE.search(name):
                remedy = "put it in a Kubernetes Secret, and write {secret: NAME, key: KEY}"
                raise refusal(f"would be readable in the job's manifest; {remedy}", "env", name)
        for path in self.volumes:
            if path in (ATTACHMENT_FOLDER, SCRATCH_FOLDER, "/dev/shm"):
                raise refusal("the job mounts its own files there", "volumes", path)
        for name in self.workers.keys() & {"head", "submitter"}:
            raise refusal(f"that name is the {name}'s; choose another", "workers", name)
        if self.queue and len(self.workers) > _MOST_QUEUED_GROUPS:
            raise refusal(f"a queued job may have {_MOST_QUEUED_GROUPS} groups at most", "workers")
        return self


def trains_in_own_job(trainer: Trainer) -> bool:
    if trainer.launcher is not None:
        return trainer.launcher == "kubernetes"
    return bool(trainer.gpus or trainer.image or trainer.nodes > 1)
