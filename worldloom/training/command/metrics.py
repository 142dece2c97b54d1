"""The figures that a command left in {output}, which become the round's metrics."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from worldloom.storage.metrics import Metric
from worldloom.training.job import Job


def collect_figures(job: Job, output: Path) -> None:
    for number, entry in enumerate(_entries(output), start=1):
        if isinstance(entry, dict):
            step = entry.pop("step", number)
            step = step if type(step) is int and 0 <= step < 2**31 else number
            figures = {name: value for name, value in entry.items() if type(value) in (int, float)}
            job.logged += [Metric(name, float(value), step=step) for name, value in figures.items()]


def _entries(output: Path) -> Iterator[Any]:
    """What cannot be read is passed over: it is no reason to refuse the weights."""
    if (own := output / "metrics.jsonl").is_file():
        for line in own.read_bytes().splitlines():
            with suppress(ValueError):  # a kill may have cut it short
                yield json.loads(line)
    else:  # as Hugging Face's Trainer writes it, and so LLaMA-Factory and TRL
        with suppress(OSError, ValueError, LookupError, TypeError):
            yield from json.loads((output / "trainer_state.json").read_bytes())["log_history"]
