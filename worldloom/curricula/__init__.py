"""What each round plays: how long its episodes may be, and which tasks they get."""

from worldloom.core.plugins import Family
from worldloom.curricula.horizons import Horizon
from worldloom.curricula.samplers import TaskSampler

__all__ = ["Horizon", "TaskSampler"]

HORIZONS = Family(
    "horizons",
    Horizon,  # type: ignore[type-abstract]
    {
        "fixed": "worldloom.curricula.horizons:Fixed",
        "list": "worldloom.curricula.horizons:Listed",
        "additive": "worldloom.curricula.horizons:Additive",
        "multiplicative": "worldloom.curricula.horizons:Multiplicative",
    },
)
SAMPLERS = Family(
    "samplers",
    TaskSampler,  # type: ignore[type-abstract]
    {"uniform": "worldloom.curricula.samplers:Uniform"},
)
