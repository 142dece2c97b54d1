"""What the sections that measure a policy must pass before any work is done."""

from typing import TYPE_CHECKING

from worldloom.core.errors import InputError, suggest
from worldloom.models import Model
from worldloom.pipeline.evaluation.settings import Evaluation

if TYPE_CHECKING:
    from worldloom.pipeline.plan import Plan


def check_measurements(plan: "Plan") -> None:
    if settings := plan.recipe.evaluate:
        check_evaluation(plan, settings)
        if not plan.recipe.splits.validation and not plan.sources:
            raise plan.error(("evaluate",), "needs a validation split; give it a share in `splits`")
    if diagnostics := plan.recipe.diagnostics:
        if diagnostics.scorer is None and not any(isinstance(a, Model) for a in plan.agents()):
            raise plan.error(("diagnostics",), "needs a `scorer`, since no agent is a model")
        try:
            if diagnostics.scorer:
                diagnostics.scorer.check_installed()
        except InputError as error:
            raise plan.error(("diagnostics", "scorer"), str(error)) from error


def check_evaluation(plan: "Plan", settings: Evaluation) -> None:
    for name in settings.environments or plan.environments:
        if name not in plan.environments:
            problem = f"there is no '{name}'; {suggest(name, plan.environments)}"
            raise plan.error(("evaluate", "environments"), problem)
        found, agent = plan.environments[name], settings.agent or plan.agent(name, "train")
        key = ("evaluate", "agent") if settings.agent else ("agent",)
        if reason := agent.obstacle(found) or (agent.rules and agent.rules.obstacle(found)):
            raise plan.error(key, f"'{agent.kind}' cannot play '{name}': {reason}")
        try:
            agent.check_installed()
        except InputError as error:
            raise plan.error(key, str(error)) from error
