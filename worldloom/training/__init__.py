"""Trainers, which turn a round's data into the next round's policy."""

from worldloom.core.plugins import Family
from worldloom.training.job import Job
from worldloom.training.trainer import Footprint, Trainer

__all__ = ["Footprint", "Job", "Trainer"]

TRAINERS = Family(
    "trainers",
    Trainer,  # type: ignore[type-abstract]
    {
        "small": "worldloom.training.small:SmallTrainer",
        "huggingface": "worldloom.training.huggingface:HuggingFace",
        "command": "worldloom.training.command:Command",
    },
)
