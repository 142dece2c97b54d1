"""The objects that make up a job: a RayJob or a Job, and a ConfigMap with its files."""

import base64
import math
import shlex

from worldloom.core.settings import Json
from worldloom.pipeline.kubernetes.pods import (
    UNPRIVILEGED,
    bare_pod,
    file_keys,
    labels,
    working_pod,
)
from worldloom.pipeline.kubernetes.settings import Pod, WorkerGroup, in_bytes
from worldloom.pipeline.kubernetes.submission import COMMAND, Submission

OUTPUT = "worldloom/output"
KEEP_SECONDS = "worldloom/keep-seconds"
QUEUE = "kueue.x-k8s.io/queue-name"

_BAD_INPUT = 2
_OLDEST_RAY = "2.61.0"  # that an image may have; it tells KubeRay which features to count on
_SECONDS_TO_FLUSH_LOGS = 30  # KubeRay keeps the whole cluster for a finished job's time to live


def job_manifest(job: Submission) -> Json:
    cluster = job.cluster
    kind, spec = ("RayJob", _ray_job(job)) if job.on_ray else ("Job", _plain_job(job))
    metadata = _metadata(job)
    metadata["annotations"] = {OUTPUT: job.output, KEEP_SECONDS: str(_seconds(cluster.keep_hours))}
    lifetime = {
        "activeDeadlineSeconds": _seconds(cluster.deadline_hours),
        "backoffLimit": cluster.retries,
    }
    if cluster.queue:
        metadata["labels"][QUEUE] = cluster.queue
        lifetime["suspend"] = True  # until Kueue admits it
    version = "ray.io/v1" if job.on_ray else "batch/v1"
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": lifetime | spec}


def files_manifest(job: Submission, owner: Json | None = None) -> Json:
    """With the job as its owner, Kubernetes deletes it when the job goes."""
    metadata = _metadata(job)
    if owner is not None:
        reference = {key: owner[key] for key in ("apiVersion", "kind")}
        reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
        metadata["ownerReferences"] = [reference]
    manifest: Json = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
    for path, key in file_keys(job).items():
        try:
            field, text = "data", job.files[path].decode()
        except UnicodeDecodeError:
            field, text = "binaryData", base64.b64encode(job.files[path]).decode()
        manifest.setdefault(field, {})[key] = text
    return manifest | {"immutable": True}


def _metadata(job: Submission) -> Json:
    return {"name": job.name, "namespace": job.cluster.namespace, "labels": labels(job)}


def _plain_job(job: Submission) -> Json:
    container = {"name": "driver", "command": list(COMMAND)}
    return {
        "ttlSecondsAfterFinished": _seconds(job.cluster.keep_hours),
        "podFailurePolicy": {
            "rules": [
                # An eviction spends no retry, and bad input would fail again.
                {
                    "action": "Ignore",
                    "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}],
                },
                {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [_BAD_INPUT]}},
            ]
        },
        "template": working_pod(job, job.cluster.head, container),
    }


def _ray_job(job: Submission) -> Json:
    cluster = job.cluster
    # Kueue admits a fixed quota, and refuses a cluster that could outgrow it.
    autoscales = not cluster.queue and any(g.min < g.max for g in cluster.workers.values())
    head = working_pod(job, cluster.head, {"name": "ray-head"})
    head["spec"]["automountServiceAccountToken"] = autoscales
    ray_cluster: Json = {
        "rayVersion": _OLDEST_RAY,
        # Ray does not start without a token. KubeRay makes one, and gives it to each pod.
        "authOptions": {"mode": "token"},
        "enableInTreeAutoscaling": autoscales,
        "headGroupSpec": {
            "rayStartParams": _ray_start(cluster.head) | {"num-cpus": "0", "num-gpus": "0"},
            "template": head,
        },
        "workerGroupSpecs": [
            _worker_group(job, name, group, autoscales) for name, group in cluster.workers.items()
        ],
    }
    if autoscales:
        ray_cluster["autoscalerOptions"] = {
            "version": "v2",
            "idleTimeoutSeconds": 120,  # outlasts the lull between two stages
            "securityContext": UNPRIVILEGED,
        }
    return {
        "entrypoint": shlex.join(COMMAND),
        "shutdownAfterJobFinishes": True,
        "ttlSecondsAfterFinished": _SECONDS_TO_FLUSH_LOGS,
        "submitterPodTemplate": _submitter(job),
        "rayClusterSpec": ray_cluster,
    }


def _worker_group(job: Submission, name: str, group: WorkerGroup, autoscales: bool) -> Json:
    container = {"name": "ray-worker", "image": group.image or job.cluster.image}
    least = group.min if autoscales else group.max
    return {
        "groupName": name,
        "replicas": least,
        "minReplicas": least,
        "maxReplicas": group.max,
        "rayStartParams": _ray_start(group),
        "template": working_pod(job, group, container, spot=group.spot),
    }


def _ray_start(pod: Pod) -> dict[str, str]:
    return {
        "num-cpus": str(pod.cpus),
        "num-gpus": str(pod.gpus),
        "object-store-memory": str(in_bytes(pod.object_store)),
    }


def _submitter(job: Submission) -> Json:
    """The pod that hands the command to the head and relays its log. KubeRay's own runs as root."""
    limits = {"cpu": "500m", "memory": "512Mi"}
    container = {"name": "ray-job-submitter", "resources": {"requests": limits, "limits": limits}}
    return bare_pod(job, job.cluster.head, container)


def _seconds(hours: float) -> int:
    return math.ceil(hours * 3600)
