"""The objects that make up a job: a RayJob or a Job, and a ConfigMap with its files."""

import base64
import shlex

from worldloom.core.settings import Json
from worldloom.pipeline.cluster.kubernetes import pods
from worldloom.pipeline.cluster.kubernetes.auxiliary_jobs import auxiliary_manifests, unexpanded
from worldloom.pipeline.cluster.kubernetes.patches import patched
from worldloom.pipeline.cluster.kubernetes.submission import (
    AUXILIARY_FILE,
    SERVICE_PORT,
    Submission,
)
from worldloom.pipeline.cluster.kubernetes.yaml_text import to_yaml
from worldloom.pipeline.recipe.cluster import (
    ATTACHMENT_FOLDER,
    METRICS_VARIABLE,
    Pod,
    WorkerGroup,
    in_bytes,
)

OUTPUT = "worldloom/output"
KEEP_SECONDS = "worldloom/keep-seconds"
AUXILIARY_VARIABLE = "WORLDLOOM_COMPANIONS"  # the path of the auxiliary Jobs' manifests

_METRICS_PORT, _RAY_METRICS_PORT = 9464, 8080  # as k8s/base/network.yaml has them
_LEAVE_A_LOST_NODE = [
    {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 30}
    for key in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
]
_OLDEST_RAY = "2.61.0"  # that an image may have; it tells KubeRay which features to count on
_SECONDS_TO_FLUSH_LOGS = 30  # KubeRay keeps the whole cluster for a finished job's time to live
_SECONDS_TO_COMMIT = 600  # for a server's last round, where a node gives that long


def job_manifest(job: Submission) -> Json:
    cluster = job.cluster
    kind, spec = ("RayJob", _ray_job(job)) if job.on_ray else ("Job", _plain_job(job))
    metadata = pods.metadata_of(job)
    keep_seconds = pods.seconds(cluster.keep_hours)
    metadata["annotations"] = {OUTPUT: job.output, KEEP_SECONDS: str(keep_seconds)}
    lifetime = {
        "activeDeadlineSeconds": pods.seconds(cluster.deadline_hours),
        "backoffLimit": cluster.retries,
    }
    if cluster.queue:
        metadata["labels"][pods.QUEUE] = cluster.queue
        lifetime["suspend"] = True  # until Kueue admits it
    version = "ray.io/v1" if job.on_ray else "batch/v1"
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": lifetime | spec}


def dependents(job: Submission, owner: Json | None = None) -> list[Json]:
    """The ConfigMap and any Service. With an `owner`, Kubernetes deletes them with the job."""
    manifests = [_files_manifest(job), *([_service_manifest(job)] if job.serves else [])]
    if owner is not None:
        for manifest in manifests:
            manifest["metadata"]["ownerReferences"] = [owner_reference(owner)]
    return manifests


def _service_manifest(job: Submission) -> Json:
    spec = {
        "selector": {pods.JOB_LABEL: job.name},
        "ports": [{"name": "http", "port": SERVICE_PORT}],
    }
    return {"apiVersion": "v1", "kind": "Service", "metadata": pods.metadata_of(job), "spec": spec}


def _files_manifest(job: Submission) -> Json:
    metadata = pods.metadata_of(job)
    files = job.files | {AUXILIARY_FILE: to_yaml(*auxiliary_manifests(job)).encode()}
    manifest: Json = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
    for path, key in pods.file_keys(job).items():
        try:
            field, text = "data", files[path].decode()
        except UnicodeDecodeError:
            field, text = "binaryData", base64.b64encode(files[path]).decode()
        manifest.setdefault(field, {})[key] = text
    return manifest | {"immutable": True}


def owner_reference(owner: Json) -> Json:
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    return reference | {key: owner["metadata"][key] for key in ("name", "uid")}


def _driver_pod(job: Submission, container: Json) -> Json:
    """Only this pod gets the service account's token, and only if it starts auxiliary Jobs."""
    template = pods.working_pod(job, job.cluster.head, container)
    if METRICS_VARIABLE not in job.cluster.env:
        address = pods.variables({METRICS_VARIABLE: f"0.0.0.0:{_METRICS_PORT}"})
        template["spec"]["containers"][0]["env"] += address
        template["metadata"]["annotations"] |= pods.scraped_at(_METRICS_PORT)
    if job.has_auxiliary_jobs:
        template["spec"]["automountServiceAccountToken"] = True
        location = pods.variables({AUXILIARY_VARIABLE: f"{ATTACHMENT_FOLDER}/{AUXILIARY_FILE}"})
        template["spec"]["containers"][0]["env"] += location
    return template


def _plain_job(job: Submission) -> Json:
    template = _driver_pod(job, {"name": "driver", "command": unexpanded(job.command)})
    if job.serves:
        template["spec"]["terminationGracePeriodSeconds"] = _SECONDS_TO_COMMIT
        template["spec"]["containers"][0] |= {
            "ports": [{"containerPort": SERVICE_PORT}],
            "readinessProbe": {
                "httpGet": {"path": "/health", "port": SERVICE_PORT},
                "timeoutSeconds": 10,
            },
        }
    # An eviction spends no retry, and bad input would fail again.
    rules = [{"action": "Ignore", **pods.EVICTED}, {"action": "FailJob", **pods.BAD_INPUT}]
    return {
        "ttlSecondsAfterFinished": pods.seconds(job.cluster.keep_hours),
        "podFailurePolicy": {"rules": rules},
        "template": patched(template, job.cluster.patch, job.cluster.head.patch),
    }


def _ray_job(job: Submission) -> Json:
    cluster = job.cluster
    # Kueue admits a fixed quota, and refuses a cluster that could outgrow it.
    autoscales = not cluster.queue and any(g.min < g.max for g in cluster.workers.values())
    head = _driver_pod(job, {"name": "ray-head"})
    head["spec"]["automountServiceAccountToken"] |= autoscales
    # KubeRay fails a job for good if its head is silent for 300 s, which is also how long a pod
    # stays on a lost node by default.
    head["spec"]["tolerations"] = [*head["spec"].get("tolerations", ()), *_LEAVE_A_LOST_NODE]
    ray_cluster: Json = {
        "rayVersion": _OLDEST_RAY,
        # Ray does not start without a token. KubeRay makes one, and gives it to each pod.
        "authOptions": {"mode": "token"},
        "enableInTreeAutoscaling": autoscales,
        "headGroupSpec": {
            "rayStartParams": _ray_start(cluster.head) | {"num-cpus": "0", "num-gpus": "0"},
            "template": patched(head, cluster.patch, cluster.head.patch),
        },
        "workerGroupSpecs": [
            _worker_group(job, name, group, autoscales) for name, group in cluster.workers.items()
        ],
    }
    if autoscales:
        ray_cluster["autoscalerOptions"] = {
            "version": "v2",
            "idleTimeoutSeconds": 120,  # outlasts the lull between two stages
            "securityContext": pods.UNPRIVILEGED,
        }
    return {
        "entrypoint": shlex.join(job.command),
        "shutdownAfterJobFinishes": True,
        "ttlSecondsAfterFinished": _SECONDS_TO_FLUSH_LOGS,
        "submitterPodTemplate": _submitter(job),
        "rayClusterSpec": ray_cluster,
    }


def _worker_group(job: Submission, name: str, group: WorkerGroup, autoscales: bool) -> Json:
    container = {"name": "ray-worker", "image": group.image or job.cluster.image}
    minimum = group.min if autoscales else group.max
    template = pods.working_pod(job, group, container, spot=group.spot)
    template["metadata"]["annotations"] |= pods.scraped_at(_RAY_METRICS_PORT)
    return {
        "groupName": name,
        "replicas": minimum,
        "minReplicas": minimum,
        "maxReplicas": group.max,
        "rayStartParams": _ray_start(group),
        "template": patched(template, job.cluster.patch, group.patch),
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
    container = {"name": "ray-job-submitter", **pods.resources(limits)}
    return patched(pods.bare_pod(job, job.cluster.head, container), job.cluster.patch)
