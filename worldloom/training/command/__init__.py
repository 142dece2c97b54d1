"""The `command` trainer: the user's own program, given the round's data as files."""

from worldloom.training.command.trainer import Command

__all__ = ["Command"]
