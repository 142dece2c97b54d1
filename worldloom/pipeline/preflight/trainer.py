"""What a recipe's `train` section must pass, wherever it will run."""

from worldloom.core.errors import InputError
from worldloom.models import Model
from worldloom.pipeline.planning.plan import Plan
from worldloom.pipeline.recipe.cluster import trains_in_own_job
from worldloom.pipeline.recipe.document import Key
from worldloom.training.files import files_below
from worldloom.training.trainer import Setting


def check_trainer(plan: Plan) -> None:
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
    played = (agent for key, agent, _ in plan.agents.pairings() if key[0] != "held_out")
    agents = list({repr(agent): agent for agent in played}.values())
    if reason := trainer.obstacle(Setting(plan.environments, agents, plan.recipe.all_datasets)):
        raise plan.error(("train",), f"'{trainer.kind}' cannot train here: {reason}")
    _check_one_model(plan)


def _check_one_model(plan: Plan) -> None:
    """Every agent that is a model is given the checkpoints, which would not fit a second one."""
    players: list[tuple[Key, object]] = [(key, agent) for key, agent, _ in plan.agents.pairings()]
    players.append((("evaluate", "agent"), plan.recipe.evaluate and plan.recipe.evaluate.agent))
    models = {agent.model: key for key, agent in reversed(players) if isinstance(agent, Model)}
    if len(models) > 1:
        raise plan.error(
            next(iter(models.values())),
            f"{' and '.join(sorted(models))} would be given the same checkpoints; to learn from "
            "another model, play it in a run of its own, and name that in `from`",
        )
