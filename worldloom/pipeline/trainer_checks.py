"""What a recipe's `train` section must pass, wherever it will run."""

from typing import TYPE_CHECKING

from worldloom.core.errors import InputError
from worldloom.pipeline.kubernetes.placing import trains_in_own_job
from worldloom.training.files import files_below
from worldloom.training.trainer import Setting

if TYPE_CHECKING:
    from worldloom.pipeline.plan import Plan


def check_trainer(plan: "Plan") -> None:
    if (trainer := plan.recipe.train) is None:
        return
    try:
        if not trains_in_own_job(trainer):  # whose image may hold what this machine lacks
            trainer.check_installed()
    except InputError as error:
        raise plan.error(("train", "kind"), str(error)) from error
    try:
        files_below(plan.loaded.folder, trainer.files_needed)
    except InputError as error:
        raise plan.error(("train", "files"), str(error)) from error
    played = (agent for key, agent, _ in plan.pairings() if key[0] != "held_out")
    agents = list({repr(agent): agent for agent in played}.values())
    if reason := trainer.obstacle(Setting(plan.environments, agents, plan.recipe.all_datasets)):
        raise plan.error(("train",), f"'{trainer.kind}' cannot train here: {reason}")
