"""Progress as bars on a terminal, and as plain lines elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress as bars
from rich.console import Console

from worldloom.pipeline.work.runner import Progress

_SECONDS_BETWEEN_LINES = 10


class _Meter(Progress):
    def begin(self, title: str, total: int, committed: int, unit: str) -> None:
        self.title, self.total, self.committed, self.unit = title, total, committed, unit
        self.done, self.began = committed, time.monotonic()

    def advance(self, amount: int) -> None:
        self.done += amount

    def summary(self) -> str:
        parts = [f"{self.done:,}/{self.total:,} {self.unit}"]
        if self.committed:
            parts.append(f"{self.committed:,} already done")
        if self.done > self.committed:
            elapsed = max(time.monotonic() - self.began, 1e-3)
            rate = (self.done - self.committed) / elapsed
            left = timedelta(seconds=round((self.total - self.done) / rate))
            parts += [
                f"{rate:,.1f}/s",
                f"{left} left" if self.done < self.total else f"{elapsed:.1f} s",
            ]
        return ", ".join(parts)


class _Lines(_Meter):
    def begin(self, title: str, total: int, committed: int, unit: str) -> None:
        super().begin(title, total, committed, unit)
        self._printed = self.began
        if committed:
            self._print()

    def advance(self, amount: int) -> None:
        super().advance(amount)
        if self.done == self.total or time.monotonic() - self._printed > _SECONDS_BETWEEN_LINES:
            self._print()

    def _print(self) -> None:
        self._printed = time.monotonic()
        print(f"{self.title}: {self.summary()}", file=sys.stderr, flush=True)


class _Bars(_Meter):
    def __init__(self, console: Console) -> None:
        self.display = bars.Progress(
            bars.SpinnerColumn(finished_text="✓"),
            bars.TextColumn("{task.description:<17}"),
            bars.BarColumn(bar_width=20),
            bars.TextColumn("{task.fields[summary]}"),
            console=console,
        )

    def begin(self, title: str, total: int, committed: int, unit: str) -> None:
        # Finished bars scroll away, so that the live one stays on screen in a long run.
        for task in self.display.tasks:
            self.display.remove_task(task.id)
            self.display.console.print(self.display.make_tasks_table([task]))
        super().begin(title, total, committed, unit)
        self._bar = self.display.add_task(title, total=total, summary="")
        self.advance(0)

    def advance(self, amount: int) -> None:
        super().advance(amount)
        self.display.update(self._bar, completed=self.done, summary=self.summary())


@contextmanager
def shown_progress() -> Iterator[Progress]:
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _Lines()
        return
    progress = _Bars(console)
    with progress.display:
        yield progress
