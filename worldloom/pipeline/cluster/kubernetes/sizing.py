"""Filling in the sizes that a recipe leaves out. docs/guides/kubernetes.md has the measurements."""

import math
from typing import TypeVar

from worldloom.engines.distributed import Distributed
from worldloom.pipeline.recipe.cluster import (
    GIB,
    AuxiliaryPod,
    Cluster,
    Pod,
    WorkerGroup,
    as_size,
    in_bytes,
)
from worldloom.pipeline.recipe.loading import LoadedRecipe

P = TypeVar("P", bound=Pod)

_WORKER_MEMORY = 3 * GIB // 2
_DRIVER_MEMORY = 2 * GIB
_RAY_HEAD_MEMORY = 4 * GIB
_RAY_NODE_MEMORY = GIB
_DRIVER_CPUS = 2
_LONE_POD_CPUS = 4
_CPUS_PER_GPU = 4
_MEMORY_PER_GPU = 24 * GIB
_SHARED_PER_GPU = 2 * GIB  # for NCCL, and for the workers of data loaders


def sized_for_ray(loaded: LoadedRecipe) -> Cluster:
    cluster = loaded.recipe.cluster
    head = _sized(cluster.head, cluster.head.cpus or _DRIVER_CPUS, _RAY_HEAD_MEMORY)
    groups = cluster.workers or {"cpu": _group_for(loaded.recipe.engine.workers)}
    groups = {
        name: _sized(group, group.cpus, _RAY_NODE_MEMORY + group.cpus * _WORKER_MEMORY)
        for name, group in groups.items()
    }
    _check_room(loaded, list(groups.values()))
    return cluster.model_copy(update={"head": head, "workers": groups})


def sized_for_one_pod(loaded: LoadedRecipe) -> Cluster:
    cluster = loaded.recipe.cluster
    if workers_share_driver_pod(loaded):
        workers = loaded.recipe.engine.workers or cluster.head.cpus or _LONE_POD_CPUS
        cpus, memory = workers, _DRIVER_MEMORY + workers * _WORKER_MEMORY
    else:
        cpus, memory = _DRIVER_CPUS, _DRIVER_MEMORY
    head = _sized(cluster.head, cluster.head.cpus or cpus, memory)
    return cluster.model_copy(update={"head": head, "workers": {}})


def cpus_for_work(loaded: LoadedRecipe) -> int:
    """How many tasks a submitted job runs at once."""
    if loaded.recipe.engine.kind == "ray":
        return sum(group.max * group.cpus for group in sized_for_ray(loaded).workers.values())
    return loaded.recipe.engine.size or sized_for_one_pod(loaded).head.cpus or 1


def sized_auxiliary_pod(shape: AuxiliaryPod, gpus: int, needed: float) -> Pod:
    """`needed` is the memory that its model takes."""
    shares = max(gpus, 1)
    shared = shares * _SHARED_PER_GPU
    if shape.shared_memory:
        shared = in_bytes(shape.shared_memory)
    elif shape.memory:
        shared = min(shared, in_bytes(shape.memory) // 4)
    pod = Pod(gpus=gpus, node_selector=shape.node_selector, tolerations=shape.tolerations)
    pod = pod.model_copy(update={"memory": shape.memory, "shared_memory": as_size(shared)})
    memory = max(shares * _MEMORY_PER_GPU, round(needed))
    return _sized(pod, shape.cpus or shares * _CPUS_PER_GPU, memory)


def workers_share_driver_pod(loaded: LoadedRecipe) -> bool:
    """Whether work items run beside the driver, and not on Ray's nodes or on a Beam runner's."""
    engine = loaded.recipe.engine
    return engine.kind != "ray" and getattr(engine, "on_this_machine", True)


def _sized(pod: P, cpus: int, for_processes: int) -> P:
    memory = pod.memory or as_size(for_processes + pod.shared_bytes)
    return pod.model_copy(update={"cpus": cpus, "memory": memory})


def _group_for(workers: int | None) -> WorkerGroup:
    default = WorkerGroup()
    if workers is None:
        return default
    pods = math.ceil(workers / default.cpus)
    return WorkerGroup(max=pods, cpus=math.ceil(workers / pods))


def _check_room(loaded: LoadedRecipe, groups: list[WorkerGroup]) -> None:
    """A work item that fits no pod would wait until the job's deadline."""
    engine = loaded.recipe.engine
    assert isinstance(engine, Distributed)
    for stage in engine.resources:
        resources = engine.resources_of(stage)
        if not any(
            group.cpus >= resources.cpus
            and group.gpus >= resources.gpus
            and in_bytes(str(group.memory)) >= resources.memory_gb * GIB
            for group in groups
        ):
            problem = f"no worker pod has room for {resources}; add to cluster.workers"
            raise loaded.document.error(("engine", "resources", stage), problem)
