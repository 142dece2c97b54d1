"""Pod templates, all of which meet the restricted Pod Security Standard."""

import math
import re
from collections.abc import Mapping

from worldloom.core.settings import Json
from worldloom.pipeline.cluster.kubernetes.submission import (
    AUXILIARY_FILE,
    RECIPE_FILE,
    Submission,
)
from worldloom.pipeline.recipe.cluster import (
    ATTACHMENT_FOLDER,
    MIB,
    SPOT_LABELS,
    Pod,
    SecretKey,
    Toleration,
    as_size,
)

MANAGED_BY = "app.kubernetes.io/managed-by"
JOB_LABEL = "worldloom/job"
QUEUE = "kueue.x-k8s.io/queue-name"
GPU = "nvidia.com/gpu"
UNPRIVILEGED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
# The conditions of a Job's podFailurePolicy.
EVICTED = {"onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
BAD_INPUT = {"onExitCodes": {"operator": "In", "values": [2]}}

_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
# Each pod's cores are divided among its workers, one core each.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_VARIABLES = {"PYTHONUNBUFFERED": "1", "RAY_USAGE_STATS_ENABLED": "0"}


def labels(job: Submission) -> dict[str, str]:
    return {MANAGED_BY: "worldloom", JOB_LABEL: job.name}


def metadata_of(job: Submission) -> Json:
    return {"name": job.name, "namespace": job.cluster.namespace, "labels": labels(job)}


def resources(limits: Json) -> Json:
    return {"resources": {"requests": limits, "limits": limits}}


def seconds(hours: float) -> int:
    return math.ceil(hours * 3600)


def scraped_at(port: int) -> dict[str, str]:
    """The annotations by which Prometheus's usual pod discovery finds metrics."""
    return {"prometheus.io/scrape": "true", "prometheus.io/port": str(port)}


def prefer_gpus_with(spec: Json, memory: int) -> None:
    """By the label of NVIDIA's feature discovery. Not every cluster has it, so it is no demand."""
    term = {"key": f"{GPU}.memory", "operator": "Gt", "values": [str(memory // MIB)]}
    preferences = spec["affinity"]["nodeAffinity"].setdefault(_PREFERRED, [])
    preferences.append({"weight": 100, "preference": {"matchExpressions": [term]}})


def file_keys(job: Submission) -> dict[str, str]:
    """Each attached file's key in the ConfigMap, which allows no slash."""
    return {
        path: path
        if path in (RECIPE_FILE, AUXILIARY_FILE)
        else f"{number}-{re.sub(r'[^A-Za-z0-9_]', '.', path)[-200:]}"
        for number, path in enumerate([*job.files, *[AUXILIARY_FILE] * job.has_auxiliary_jobs])
    }


def bare_pod(job: Submission, pod: Pod, container: Json, *, spot: bool = False) -> Json:
    """A template with no access to the run: neither its files nor its secrets."""
    cluster = job.cluster
    tolerations = [*pod.tolerations]
    tolerations += [Toleration(key=GPU)] if pod.gpus else []
    tolerations += [Toleration(key=k, value=v) for k, v in SPOT_LABELS.items()] if spot else []
    spec = {
        "restartPolicy": "Never",
        "serviceAccountName": cluster.service_account,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": cluster.user,
            "runAsGroup": cluster.user,
            "fsGroup": cluster.user,
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "affinity": {"nodeAffinity": _towards_spot_nodes() if spot else _off_spot_nodes()},
        "containers": [{"image": cluster.image, **container, "securityContext": UNPRIVILEGED}],
    }
    optional = {
        "imagePullSecrets": [{"name": name} for name in cluster.pull_secrets],
        "nodeSelector": pod.node_selector,
        "tolerations": [_toleration(toleration) for toleration in tolerations],
    }
    spec |= {key: value for key, value in optional.items() if value}
    # A node autoscaler would otherwise evict a busy pod to pack its nodes more tightly.
    annotations = {
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
        "karpenter.sh/do-not-disrupt": "true",
    }
    return {"metadata": {"labels": labels(job), "annotations": annotations}, "spec": spec}


def working_pod(
    job: Submission,
    pod: Pod,
    container: Json,
    *,
    spot: bool = False,
    defaults: Mapping[str, str] = _ONE_THREAD,
) -> Json:
    """A template with the recipe, the variables and the volumes."""
    values: dict[str, str | SecretKey] = {**defaults, **_VARIABLES, **job.cluster.env}
    if isinstance(further := values.get("PYTHONPATH", ""), str):
        values["PYTHONPATH"] = f"{ATTACHMENT_FOLDER}:{further}".rstrip(":")
    limits = {"cpu": str(pod.cpus), "memory": pod.memory}
    limits |= {GPU: str(pod.gpus)} if pod.gpus else {}
    volumes = _volumes(job, pod)
    container = container | {
        "env": variables(values),
        **resources(limits),
        "volumeMounts": [mount for mount, _ in volumes],
    }
    if job.cluster.secrets:
        container["envFrom"] = [{"secretRef": {"name": name}} for name in job.cluster.secrets]
    template = bare_pod(job, pod, container, spot=spot)
    template["spec"]["volumes"] = [{"name": mount["name"], **source} for mount, source in volumes]
    return template


def variables(values: Mapping[str, str | SecretKey]) -> list[Json]:
    return [
        {"name": name, "value": value.replace("$", "$$")}  # or Kubernetes expands $(NAME)
        if isinstance(value, str)
        else {
            "name": name,
            "valueFrom": {"secretKeyRef": {"name": value.secret, "key": value.key or name}},
        }
        for name, value in values.items()
    ]


def _volumes(job: Submission, pod: Pod) -> list[tuple[Json, Json]]:
    """Each mount, with the source of its volume."""
    items = [{"key": key, "path": path} for path, key in file_keys(job).items()]
    volumes: list[tuple[Json, Json]] = [
        (
            {"name": "recipe", "mountPath": ATTACHMENT_FOLDER, "readOnly": True},
            {"configMap": {"name": job.name, "items": items}},
        ),
        (
            {"name": "shared-mem", "mountPath": "/dev/shm"},
            {"emptyDir": {"medium": "Memory", "sizeLimit": as_size(pod.shared_bytes)}},
        ),
    ]
    for number, (path, volume) in enumerate(job.cluster.volumes.items()):
        mount = {"name": f"volume-{number}", "mountPath": path, "readOnly": volume.read_only}
        claim = {"claimName": volume.claim, "readOnly": volume.read_only}
        volumes.append((mount, {"persistentVolumeClaim": claim}))
    return volumes


def _toleration(toleration: Toleration) -> Json:
    operator = toleration.operator or ("Exists" if toleration.value is None else "Equal")
    return toleration.model_dump(exclude_none=True) | {"operator": operator}


def _spot_terms(operator: str) -> list[Json]:
    return [{"key": k, "operator": operator, "values": [v]} for k, v in SPOT_LABELS.items()]


def _towards_spot_nodes() -> Json:
    terms = [{"weight": 100, "preference": {"matchExpressions": [t]}} for t in _spot_terms("In")]
    return {_PREFERRED: terms}


def _off_spot_nodes() -> Json:
    """Not every cloud taints its spot nodes, so lacking a toleration is not enough."""
    terms = [{"matchExpressions": _spot_terms("NotIn")}]
    return {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
