"""What each round plays: how long its episodes may be, which tasks they get, and what is kept."""

from worldloom.core.plugins import Family
from worldloom.curricula.filters import GroupFilter
from worldloom.curricula.history import History
from worldloom.curricula.horizons import Horizon
from worldloom.curricula.samplers import Scored, TaskSampler

__all__ = ["GroupFilter", "History", "Horizon", "Scored", "TaskSampler"]

HORIZONS = Family(
    "horizons",
    Horizon,  # type: ignore[type-abstract]
    {
        "fixed": "worldloom.curricula.horizons:Fixed",
        "list": "worldloom.curricula.horizons:HorizonList",
        "additive": "worldloom.curricula.horizons:Additive",
        "multiplicative": "worldloom.curricula.horizons:Multiplicative",
        "distance": "worldloom.curricula.horizons:ByDistance",
        "adaptive": "worldloom.curricula.adaptive:Adaptive",
    },
)
SAMPLERS = Family(
    "samplers",
    TaskSampler,  # type: ignore[type-abstract]
    {
        "uniform": "worldloom.curricula.samplers:Uniform",
        "learnability": "worldloom.curricula.samplers:Learnability",
        "progress": "worldloom.curricula.samplers:LearningProgress",
        "prioritised": "worldloom.curricula.samplers:Prioritised",
    },
)
FILTERS = Family(
    "filters",
    GroupFilter,  # type: ignore[type-abstract]
    {
        "top_p": "worldloom.curricula.filters:TopP",
        "top_k": "worldloom.curricula.filters:TopK",
        "min_p": "worldloom.curricula.filters:MinP",
    },
)
