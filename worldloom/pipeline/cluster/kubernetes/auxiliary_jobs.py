"""The Jobs that a driver starts beside its own: vLLM servers, and the trainer.

Their manifests are written at submission, and attached to the job. A third-party image runs as a
sidecar, so that Worldloom's container decides when the pod ends.
"""

import copy

from worldloom.core.settings import Json
from worldloom.pipeline.cluster.kubernetes import pods
from worldloom.pipeline.cluster.kubernetes.needs import Need, server_need, trainer_need
from worldloom.pipeline.cluster.kubernetes.patches import patched
from worldloom.pipeline.cluster.kubernetes.sizing import sized_auxiliary_pod
from worldloom.pipeline.cluster.kubernetes.submission import RECIPE_PATH, Submission
from worldloom.pipeline.cluster.serving.adapters import SERVER_PORT
from worldloom.pipeline.cluster.serving.fleets import Fleet
from worldloom.pipeline.recipe.cluster import SCRATCH_FOLDER, AuxiliaryPod, SecretKey, as_size
from worldloom.training import Trainer
from worldloom.training.command.shell import HANDOVER, WAITER

PARENT_LABEL = "worldloom/beside"
WEIGHTS_FOLDER = f"{SCRATCH_FOLDER}/weights"

_RENDEZVOUS_PORT = 29500
_PROGRAM = ("python", "-m", "worldloom.pipeline.commands.pod")
_SCRATCH = {"TMPDIR": SCRATCH_FOLDER, "XDG_CACHE_HOME": f"{SCRATCH_FOLDER}/cache"}
# Another image has no account for the pods' user, and PyTorch asks for its name and home.
_FOREIGN_IMAGE_VARIABLES = {"HOME": SCRATCH_FOLDER, "USER": "worldloom", "PYTHONUNBUFFERED": "1"}
_WATCHER_LIMITS = {"cpu": "250m", "memory": "1Gi"}
_COPIER_LIMITS = {"cpu": "1", "memory": "4Gi"}
_SECONDS_TO_STORE = 600  # for {output}, where a node gives that long


def servers_name(job: str, fleet: Fleet) -> str:
    return f"{job}-serve-{fleet.key}"


def trainer_name(job: str) -> str:
    return f"{job}-train"


def auxiliary_manifests(job: Submission) -> list[Json]:
    jobs = [manifest for fleet in job.fleets for manifest in _servers(job, fleet)]
    jobs += [_trainer(job, job.trainer)] if job.trainer else []
    return [_service(job), *jobs] if jobs else []


def _service(job: Submission) -> Json:
    """A headless Service, which gives each pod a host name that its replacement keeps."""
    selector = {PARENT_LABEL: job.name}
    spec = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": selector}
    return {"apiVersion": "v1", "kind": "Service", "metadata": pods.metadata_of(job), "spec": spec}


def _servers(job: Submission, fleet: Fleet) -> list[Json]:
    serve, shape = fleet.serve, job.cluster.servers
    template = _pod(job, shape, server_need(job.recipe, fleet), ["watch", RECIPE_PATH])
    template["metadata"]["annotations"] |= pods.scraped_at(SERVER_PORT)
    server = {
        "name": "vllm",
        "image": serve.image,
        "command": fleet.command("0.0.0.0", SERVER_PORT),
        "ports": [{"containerPort": SERVER_PORT}],
        "readinessProbe": {"httpGet": {"path": "/health", "port": SERVER_PORT}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    _add_sidecar(job, template, server, limits=_WATCHER_LIMITS)
    [main], [sidecar] = template["spec"]["containers"], template["spec"]["initContainers"]
    # vLLM's image supports users other than root only in group 0.
    sidecar["securityContext"] = pods.UNPRIVILEGED | {"runAsGroup": 0}
    fetching = {"name": "weights", "command": [*_PROGRAM, "weights", RECIPE_PATH]}
    template["spec"]["initContainers"].insert(0, main | fetching | pods.resources(_COPIER_LIMITS))
    name = servers_name(job.name, fleet)
    # Kueue evicts a whole Job if one of its pods stays unready, so there each replica has its own.
    names = [f"{name}-{n}" for n in range(serve.replicas)] if job.cluster.queue else [name]
    replicas = serve.replicas // len(names)
    spec = {
        "backoffLimit": serve.restarts * replicas,
        "podFailurePolicy": {"rules": [{"action": "Ignore", **pods.EVICTED}]},
    }
    return [_job(job, name, replicas, template, spec, shape) for name in names]


def _trainer(job: Submission, trainer: Trainer) -> Json:
    name, shape = trainer_name(job.name), job.cluster.trainer
    template = _pod(job, shape, trainer_need(job.recipe, trainer), ["train", RECIPE_PATH])
    [main] = template["spec"]["containers"]
    template["spec"]["terminationGracePeriodSeconds"] = _SECONDS_TO_STORE
    if trainer.external and trainer.image:
        waiter = {"name": "command", "image": trainer.image, "command": ["sh", "-c", WAITER]}
        _add_sidecar(job, template, waiter, limits=_COPIER_LIMITS)
        for container in main, *template["spec"]["initContainers"]:
            container["env"] += pods.variables({HANDOVER: f"{SCRATCH_FOLDER}/handover"})
    else:
        main["image"] = trainer.image or main["image"]
    if trainer.nodes > 1:
        first = f"{name}-0.{job.name}.{job.cluster.namespace}.svc"
        main["env"] += pods.variables({"MASTER_ADDR": first, "MASTER_PORT": str(_RENDEZVOUS_PORT)})
    # A new rank cannot join, so the driver restarts the Job. It identifies rules by position.
    rules = [{"action": "FailJob", **pods.EVICTED}, {"action": "FailJob", **pods.BAD_INPUT}]
    spec = {"backoffLimit": 0, "podFailurePolicy": {"rules": rules}}
    return _job(job, name, trainer.nodes, template, spec, shape)


def _pod(job: Submission, shape: AuxiliaryPod, need: Need, arguments: list[str]) -> Json:
    container = {"name": "worldloom", "command": [*_PROGRAM, *arguments]}
    memory, gpu_memory, disk = map(round, need.requested)
    pod = sized_auxiliary_pod(shape, need.gpus, memory)
    template = pods.working_pod(job, pod, container, spot=shape.spot, defaults=_SCRATCH)
    spec = template["spec"]
    spec["subdomain"] = job.name
    if shape.disk or disk:  # with no limit, since exceeding one evicts the pod
        own = spec["containers"][0]["resources"]
        own["requests"] = own["requests"] | {"ephemeral-storage": shape.disk or as_size(disk)}
    if gpu_memory:
        pods.prefer_gpus_with(spec, gpu_memory)
    spec["volumes"].append({"name": "scratch", "emptyDir": {}})
    spec["containers"][0]["volumeMounts"].append({"name": "scratch", "mountPath": SCRATCH_FOLDER})
    return template


def _add_sidecar(job: Submission, template: Json, sidecar: Json, limits: Json) -> None:
    """The sidecar takes the pod's size and GPUs. Worldloom's container gets `limits` on top."""
    [main] = template["spec"]["containers"]
    shared = {key: main[key] for key in ("envFrom", "resources", "volumeMounts") if key in main}
    values: dict[str, str | SecretKey] = {**_FOREIGN_IMAGE_VARIABLES, **job.cluster.env}
    shared |= {"env": pods.variables(values), "securityContext": pods.UNPRIVILEGED}
    own = {"command": unexpanded(sidecar["command"]), "restartPolicy": "Always"}
    template["spec"]["initContainers"] = [sidecar | shared | own]
    main |= pods.resources(limits)


def unexpanded(command: list[str]) -> list[str]:
    """Escape a command, since Kubernetes would expand $(NAME)."""
    return [word.replace("$", "$$") for word in command]


def _job(
    job: Submission, name: str, count: int, template: Json, spec: Json, shape: AuxiliaryPod
) -> Json:
    cluster, template = job.cluster, copy.deepcopy(template)
    template["metadata"]["labels"] |= {pods.JOB_LABEL: name, PARENT_LABEL: job.name}
    metadata: Json = pods.metadata_of(job) | {"name": name}
    metadata["labels"][PARENT_LABEL] = job.name
    if cluster.queue:
        metadata["labels"][pods.QUEUE] = cluster.queue
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata,
        "spec": {
            "completionMode": "Indexed",
            "completions": count,
            "parallelism": count,
            "suspend": bool(cluster.queue),  # until Kueue admits it
            "activeDeadlineSeconds": pods.seconds(cluster.deadline_hours),
            **spec,
            "template": patched(template, cluster.patch, shape.patch),
        },
    }
