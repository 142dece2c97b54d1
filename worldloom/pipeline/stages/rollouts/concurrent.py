"""Many episodes at once, each in a thread that goes at its own pace.

The task's own thread starts them, draws their images (renderers belong to one thread) and writes
their rows in the planned order. So what is stored does not depend on which was faster.
"""

import ctypes
import queue
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from worldloom.agents.episode import Turn
from worldloom.core.errors import WorldloomError
from worldloom.core.observations import Drawing, Observation, Picture
from worldloom.core.settings import Json
from worldloom.models import Completion
from worldloom.models.waiting import Clock, waiting
from worldloom.pipeline.stages.rollouts.recorder import EpisodeTimeout, Recorder, Rollout
from worldloom.pipeline.stages.rollouts.sequential import Alarm
from worldloom.render.cache import Render

_CHECK_SECONDS = 0.2  # at the deadlines

Ending = Json | BaseException


class _EpisodeThread(threading.Thread):
    """An episode in its thread. It keeps what happens until its turn comes to be written."""

    def __init__(
        self,
        rollout: Rollout,
        most_turns: float,
        on_done: Callable[["_EpisodeThread", Ending], None],
    ) -> None:
        super().__init__(daemon=True)  # so that one which hangs does not hold up its process's end
        self.rollout, self.most_turns, self.clock = rollout, most_turns, Clock()
        self.events: list[Callable[[], None]] = []  # the opening, and then each turn
        self.ending: Ending | None = None
        self._on_done = on_done

    def run(self) -> None:
        with suppress(EpisodeTimeout):
            self.clock.start()
            ending: Ending
            try:
                ending = self.rollout.run(self.most_turns, self)
            except BaseException as error:
                ending = error
            self.clock.stop()
            self._on_done(self, ending)

    def on_start(self, state: str | None, opening: Observation) -> None:
        self._record(partial(self.rollout.on_start, state, self._rendered(opening)))

    def on_turn(self, turn: Turn, completion: Completion | None) -> None:
        turn = turn._replace(observation=self._rendered(turn.observation))
        self._record(partial(self.rollout.on_turn, turn, completion))

    def interrupt(self, deadline: float) -> EpisodeTimeout:
        """Stop Python code at once, and any other when it returns. Says where the thread was."""
        error = EpisodeTimeout.after(deadline)
        if self.ident and (frame := sys._current_frames().get(self.ident)):
            error.add_note("".join(traceback.format_stack(frame)).rstrip())
            thread, raised = ctypes.c_ulong(self.ident), ctypes.py_object(EpisodeTimeout)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, raised)
        return error

    def _record(self, event: Callable[[], None]) -> None:
        if self.ending is not None:
            raise EpisodeTimeout  # it has been given up
        self.events.append(event)

    def _rendered(self, observation: Observation) -> Observation:
        """Its new images are drawn now, while their environment lasts."""
        explored = self.rollout.explored

        def rendered(picture: Picture) -> Picture:
            if explored.has_seen(picture):
                return picture
            drawing = explored.drawing(picture)
            return Picture(picture.key, lambda: drawing)

        return observation._replace(pictures=tuple(map(rendered, observation.pictures)))


class ConcurrentRunner:
    def __init__(self, slots: int, deadline: float) -> None:
        self._slots, self._deadline, self._alarm = slots, deadline, Alarm(deadline)
        self._owner = threading.current_thread()
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._running: set[_EpisodeThread] = set()
        self._unwritten: deque[_EpisodeThread] = deque()
        self._turns_left = 0.0  # less all that the flying episodes might take
        self._next_check = 0.0
        self._is_over = False

    def run(self, rollouts: Iterator[Rollout], recorder: Recorder, turns: float) -> None:
        self._turns_left = turns
        try:
            with self._alarm.installed():
                upcoming = next(rollouts, None)
                while True:
                    while upcoming and self._has_room_for(upcoming):
                        self._start(upcoming)
                        upcoming = next(rollouts, None)
                    if not self._unwritten:
                        return
                    # Writing can wait, while an errand holds up a slot.
                    if self._unwritten[0].ending is not None and self._jobs.empty():
                        _write(self._unwritten.popleft(), recorder)
                    else:
                        self._serve_jobs()
        finally:
            self._abandon()

    def delegate(self, render: Render) -> Drawing:
        """Have the task's own thread draw an image."""
        if threading.current_thread() is self._owner:
            return render()
        result: Future[Drawing] = Future()

        def job() -> None:
            try:
                with self._alarm:
                    drawing = render()
            except (Exception, EpisodeTimeout) as error:
                result.set_exception(error)
            else:
                result.set_result(drawing)

        self._jobs.put(job)
        with waiting():  # for other episodes' images too
            while not self._is_over:
                with suppress(TimeoutError):
                    result.exception(timeout=1)
                    break
        if not result.done():
            raise EpisodeTimeout
        return result.result()

    def _has_room_for(self, rollout: Rollout) -> bool:
        """Under a budget, an episode starts once it is certain how many turns it may take.

        So the episodes and their turns are those that playing in order would give.
        """
        if not self._running:
            return self._turns_left > 0
        return len(self._running) < self._slots and self._turns_left >= rollout.row["horizon"]

    def _start(self, rollout: Rollout) -> None:
        thread = _EpisodeThread(
            rollout, min(rollout.row["horizon"], self._turns_left), self._report
        )
        self._turns_left -= thread.most_turns
        self._running.add(thread)
        self._unwritten.append(thread)
        thread.start()

    def _report(self, thread: _EpisodeThread, ending: Ending) -> None:
        self._jobs.put(partial(self._end, thread, ending))

    def _serve_jobs(self) -> None:
        try:
            job = self._jobs.get(timeout=_CHECK_SECONDS)
        except queue.Empty:
            pass
        else:
            job()
        if time.monotonic() >= self._next_check:
            self._next_check = time.monotonic() + _CHECK_SECONDS
            for thread in [f for f in self._running if f.clock.seconds > self._deadline]:
                self._end(thread, thread.interrupt(self._deadline))

    def _end(self, thread: _EpisodeThread, ending: Ending) -> None:
        if thread.ending is not None:
            return
        if isinstance(ending, WorldloomError):
            raise ending
        thread.ending = ending
        self._running.remove(thread)
        self._turns_left += thread.most_turns - max(len(thread.events) - 1, 1)

    def _abandon(self) -> None:
        """Episodes that are left end after their present turn."""
        self._is_over = True
        for thread in self._running:
            thread.ending = EpisodeTimeout()


def _write(thread: _EpisodeThread, recorder: Recorder) -> None:
    assert thread.ending is not None
    ending = thread.ending
    try:
        for event in thread.events:
            event()
    except WorldloomError:
        raise
    except Exception as error:  # from the scene, as it names a node
        ending = error
    recorder.write(thread.rollout, ending)
