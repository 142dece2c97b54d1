"""Holding a run-wide limit on requests to a model, with no word between workers."""

import math
from collections.abc import Sequence
from dataclasses import replace

from worldloom.pipeline.work.item import WorkItem

_SLOTS_EACH = 16  # where an engine cannot say how many workers it will have


def share_slots(
    tasks: Sequence[WorkItem], workers: int | None
) -> tuple[list[WorkItem], int | None]:
    """The tasks, each with its share of its limit, and the most of them that may run at once."""
    limits = [task.slots for task in tasks if task.slots]
    if not limits:
        return list(tasks), None
    most = min(workers or math.ceil(min(limits) / _SLOTS_EACH), min(limits))
    sharing = min(most, len(limits))
    shared = [replace(t, slots=t.slots // sharing) if t.slots else t for t in tasks]
    return shared, most if most < len(limits) else None
