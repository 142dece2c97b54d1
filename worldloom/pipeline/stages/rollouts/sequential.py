"""One episode after another, each of which sees what those before it found."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from worldloom.core.errors import WorldloomError
from worldloom.core.settings import Json
from worldloom.models.waiting import Clock
from worldloom.pipeline.stages.rollouts.recorder import EpisodeTimeout, Recorder, Rollout

_SHORTEST_ALARM = 0.05  # seconds; an episode that is all but late may wait long for a model


class Alarm:
    """Interrupts what passes a deadline.

    Only Python code in a main thread can be interrupted; for the rest, tasks have a deadline.
    """

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._clock = Clock()
        self._is_installed = False

    @contextmanager
    def installed(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        before, self._is_installed = signal.signal(signal.SIGALRM, self._ring), True
        try:
            yield
        finally:
            self._is_installed = False
            signal.signal(signal.SIGALRM, before)

    def __enter__(self) -> None:
        self._clock = Clock()
        self._clock.start()
        self._set(self._deadline)

    def __exit__(self, *error: object) -> None:
        self._set(0)
        self._clock.stop()

    def _ring(self, *signal_and_frame: Any) -> None:
        left = self._deadline - self._clock.seconds
        if left <= 0:
            raise EpisodeTimeout.after(self._deadline)
        self._set(max(left, _SHORTEST_ALARM))

    def _set(self, seconds: float) -> None:
        if self._is_installed:
            signal.setitimer(signal.ITIMER_REAL, seconds)


def run_sequentially(
    rollouts: Iterator[Rollout], recorder: Recorder, turns_left: float, deadline: float
) -> None:
    alarm = Alarm(deadline)
    with alarm.installed():
        while turns_left > 0 and (rollout := next(rollouts, None)):
            ending: Json | BaseException
            try:
                with alarm:
                    ending = rollout.run(turns_left, rollout)
            except WorldloomError:
                raise
            except (Exception, EpisodeTimeout) as error:
                ending = error
            recorder.write(rollout, ending)
            turns_left -= max(len(rollout.steps), 1)
