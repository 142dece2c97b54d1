"""From a recipe to a stored run: stages, the engines that run them, and checking the result."""

from typing import TYPE_CHECKING

from worldloom.core.util.lazy import lazy_exports

if TYPE_CHECKING:
    from worldloom.pipeline.commands.audit import audit
    from worldloom.pipeline.commands.check_environment import ContractError, check_environment
    from worldloom.pipeline.commands.diagnose import diagnose
    from worldloom.pipeline.commands.evaluate import evaluate
    from worldloom.pipeline.copying.copy import copy, relink
    from worldloom.pipeline.driver import run
    from worldloom.pipeline.exports.formats import export
    from worldloom.pipeline.loops.vagen import VagenEnvironment
    from worldloom.pipeline.recipe.loading import load_recipe
    from worldloom.pipeline.recipe.stages import Stage
    from worldloom.pipeline.serve.coordinator import Coordinator
    from worldloom.pipeline.serve.episodes import EpisodeError
    from worldloom.pipeline.verification.findings import Findings
    from worldloom.pipeline.verification.verify import verify

__all__ = [
    "ContractError",
    "Coordinator",
    "EpisodeError",
    "Findings",
    "Stage",
    "VagenEnvironment",
    "audit",
    "check_environment",
    "copy",
    "diagnose",
    "evaluate",
    "export",
    "load_recipe",
    "relink",
    "run",
    "verify",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "ContractError": ".commands.check_environment",
        "Coordinator": ".serve.coordinator",
        "EpisodeError": ".serve.episodes",
        "Findings": ".verification.findings",
        "Stage": ".recipe.stages",
        "VagenEnvironment": ".loops.vagen",
        "audit": ".commands.audit",
        "check_environment": ".commands.check_environment",
        "copy": ".copying.copy",
        "diagnose": ".commands.diagnose",
        "evaluate": ".commands.evaluate",
        "export": ".exports.formats",
        "load_recipe": ".recipe.loading",
        "relink": ".copying.copy",
        "run": ".driver",
        "verify": ".verification.verify",
    },
)
