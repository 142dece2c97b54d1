"""From a plan's amounts of work to hours. The GPUs' rates are assumed, and were never measured."""

from worldloom.core.settings import Json
from worldloom.core.util.machine import available_cores
from worldloom.pipeline.cluster.kubernetes.needs import Need, needs_of
from worldloom.pipeline.cluster.kubernetes.sizing import cpus_for_work
from worldloom.pipeline.cluster.serving.fleets import fleets_of
from worldloom.pipeline.planning.plan import Plan
from worldloom.pipeline.recipe.stages import TRAIN

_FLOPS = 300e12  # sustained on one GPU: about a third of an H100's peak in bf16
_DECODING_FLOPS = 30e12  # which memory bounds
_START_SECONDS = 180.0  # for the pods of servers or of a trainer, with loading
_BYTES_PER_SECOND = 500e6  # to and from object storage


def hours(plan: Plan, total: Json) -> Json:
    """`total` has the estimated amounts. Stages run one after another, so their times add up."""
    recipe, cpu_seconds = plan.recipe, total["cpu_seconds"]
    is_submitted = recipe.cluster.image is not None
    cpus = cpus_for_work(plan.loaded) if is_submitted else recipe.engine.size or available_cores()
    trainings = sum(run.spec is TRAIN for run in plan.schedule.pending())
    tasks_at_once = max(total["tasks"] / max(plan.schedule.rounds.last, 1), 1)
    seconds, gpu_seconds = cpu_seconds / min(cpus, tasks_at_once), 0.0
    fleets = iter(fleets_of(recipe))
    for need in needs_of(recipe):
        parameters = need.size.parameters if need.size else 0
        if need.section == "servers":
            fleet = next(fleets)
            gpus, waiting = need.gpus * fleet.serve.replicas, max(trainings, 1) * _START_SECONDS
            # Earlier turns are in the server's prefix cache, but a bound is what a deadline needs.
            tokens = total["prompt_tokens"] / _FLOPS + total["reply_tokens"] / _DECODING_FLOPS
            working = 2 * parameters * tokens * fleet.learns
        else:
            gpus, waiting = need.gpus * recipe.train.nodes if recipe.train else 0, _idle(need)
            waiting *= trainings
            # Forwards, backwards and recomputed, and again for a critic or a reference.
            working = 16 * parameters * total["sample_tokens"] / _FLOPS
        seconds += waiting + working / max(gpus, 1)
        gpu_seconds += (waiting * gpus + working) * bool(gpus)
    deadline = recipe.cluster.deadline_hours
    return {
        "cpu": cpu_seconds / 3600,
        "gpu": gpu_seconds / 3600,
        "wall": seconds / 3600,
        "cpus": cpus,
        "deadline": deadline,
        "is_late": is_submitted and seconds / 3600 > deadline,
    }


def _idle(need: Need) -> float:
    """A trainer's start. Two of the three checkpoints on its disk travel in each round."""
    return _START_SECONDS + 2 / 3 * need.requested.disk / _BYTES_PER_SECOND
