"""Engines map independent calls over workers, and know nothing of stages."""

from worldloom.core.plugins import Family
from worldloom.pipeline.engines.engine import Engine

ENGINES = Family(
    "engines",
    Engine,  # type: ignore[type-abstract]
    {
        "local": "worldloom.pipeline.engines.local:Local",
        "ray": "worldloom.pipeline.engines.ray:Ray",
        "beam": "worldloom.pipeline.engines.beam:Beam",
    },
)
