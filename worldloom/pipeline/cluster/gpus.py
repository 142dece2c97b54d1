"""Whether the trainer and the model servers have their own GPUs, or take turns on the same ones."""

from worldloom.core.util.machine import visible_gpus
from worldloom.core.util.trees import settings_within
from worldloom.models.local import LocalModel
from worldloom.pipeline.cluster.kubernetes.launching import is_submitted
from worldloom.pipeline.cluster.serving.fleets import fleets_of
from worldloom.pipeline.recipe.model import Recipe


def server_gpus(recipe: Recipe) -> int:
    return sum(fleet.serve.replicas * fleet.serve.gpus for fleet in fleets_of(recipe))


def spare_gpus(recipe: Recipe) -> list[str]:
    """Those of this machine that the servers leave."""
    return visible_gpus()[server_gpus(recipe) :]


def has_own_gpus(recipe: Recipe) -> bool:
    """Whether the servers can stay up while the trainer works.

    A cluster's free GPUs are not known, so there the recipe must say so.
    """
    trainer = recipe.train
    if trainer is None or trainer.gpus == 0 or not server_gpus(recipe):
        return True
    if trainer.lag or trainer.resident is not None:
        return bool(trainer.lag or trainer.resident)
    return not is_submitted() and 0 < (trainer.gpus or 0) <= len(spare_gpus(recipe))


def is_resident(recipe: Recipe) -> bool:
    """Whether the trainer stays up between rounds."""
    trainer = recipe.train
    assert trainer is not None
    if trainer.lag or trainer.resident is not None:
        return bool(trainer.lag or trainer.resident)
    in_workers = any(settings_within(recipe, LocalModel))  # type: ignore[type-abstract]
    is_worth_it = bool(trainer.gpus) and not trainer.external
    return is_worth_it and not in_workers and not is_submitted() and has_own_gpus(recipe)
