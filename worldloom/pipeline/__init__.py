"""From a recipe to a stored run: stages, the engines that run them, and checking the result."""

from typing import TYPE_CHECKING

from worldloom.core.exports import lazy_exports

if TYPE_CHECKING:
    from worldloom.pipeline.contract import ContractError, check_environment
    from worldloom.pipeline.diagnosis import diagnose
    from worldloom.pipeline.driver import run
    from worldloom.pipeline.evaluation.on_request import evaluate
    from worldloom.pipeline.exports.formats import export
    from worldloom.pipeline.loops.vagen import VagenEnvironment
    from worldloom.pipeline.recipe.loading import load_recipe
    from worldloom.pipeline.verification.findings import Findings
    from worldloom.pipeline.verification.verdict import verify

__all__ = [
    "ContractError",
    "Findings",
    "VagenEnvironment",
    "check_environment",
    "diagnose",
    "evaluate",
    "export",
    "load_recipe",
    "run",
    "verify",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "ContractError": ".contract",
        "Findings": ".verification.findings",
        "VagenEnvironment": ".loops.vagen",
        "check_environment": ".contract",
        "diagnose": ".diagnosis",
        "evaluate": ".evaluation.on_request",
        "export": ".exports.formats",
        "load_recipe": ".recipe.loading",
        "run": ".driver",
        "verify": ".verification.verdict",
    },
)
