"""Many episodes at once, each in a thread that goes at its own pace.

The task's own thread starts them, draws their pictures (renderers belong to one thread) and writes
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

_SECONDS_BETWEEN_LOOKS = 0.2  # at the deadlines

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
                ending = self.rollout.play(self.most_turns, self)
            except BaseException as error:
                ending = error
            self.clock.stop()
            self._on_done(self, ending)

    def opened(self, state: str | None, opening: Observation) -> None:
        self._note(partial(self.rollout.opened, state, self._drawn(opening)))

    def turned(self, turn: Turn, completion: Completion | None) -> None:
        turn = turn._replace(observation=self._drawn(turn.observation))
        self._note(partial(self.rollout.turned, turn, completion))

    def interrupt(self, deadline: float) -> EpisodeTimeout:
        """Stop Python code at once, and any other when it returns. Says where the thread was."""
        error = EpisodeTimeout.after(deadline)
        if self.ident and (frame := sys._current_frames().get(self.ident)):
            error.add_note("".join(traceback.format_stack(frame)).rstrip())
            thread, raised = ctypes.c_ulong(self.ident), ctypes.py_object(EpisodeTimeout)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, raised)
        return error

    def _note(self, event: Callable[[], None]) -> None:
        if self.ending is not None:
            raise EpisodeTimeout  # it has been given up
        self.events.append(event)

    def _drawn(self, observation: Observation) -> Observation:
        """Its new pictures are drawn now, while their environment lasts."""
        explored = self.rollout.explored

        def drawn(picture: Picture) -> Picture:
            if explored.has_seen(picture):
                return picture
            drawing = explored.drawing(picture)
            return Picture(picture.key, lambda: drawing)

        return observation._replace(pictures=tuple(map(drawn, observation.pictures)))


class ConcurrentRunner:
    def __init__(self, slots: int, deadline: float) -> None:
        self._slots, self._deadline, self._alarm = slots, deadline, Alarm(deadline)
        self._owner = threading.current_thread()
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._flying: set[_EpisodeThread] = set()
        self._unwritten: deque[_EpisodeThread] = deque()
        self._turns_left = 0.0  # less all that the flying episodes might take
        self._next_look = 0.0
        self._is_over = False

    def play(self, rollouts: Iterator[Rollout], recorder: Recorder, turns: float) -> None:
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
                        self._attend()
        finally:
            self._give_up()

    def delegate(self, draw: Render) -> Drawing:
        """Have the task's own thread draw a picture."""
        if threading.current_thread() is self._owner:
            return draw()
        result: Future[Drawing] = Future()

        def job() -> None:
            try:
                with self._alarm:
                    drawing = draw()
            except (Exception, EpisodeTimeout) as error:
                result.set_exception(error)
            else:
                result.set_result(drawing)

        self._jobs.put(job)
        with waiting():  # for other episodes' pictures too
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
        if not self._flying:
            return self._turns_left > 0
        return len(self._flying) < self._slots and self._turns_left >= rollout.row["horizon"]

    def _start(self, rollout: Rollout) -> None:
        def on_done(episode_thread: _EpisodeThread, ending: Ending) -> None:
            self._jobs.put(partial(self._end, episode_thread, ending))

        episode_thread = _EpisodeThread(
            rollout, min(rollout.row["horizon"], self._turns_left), on_done
        )
        self._turns_left -= episode_thread.most_turns
        self._flying.add(episode_thread)
        self._unwritten.append(episode_thread)
        episode_thread.start()

    def _attend(self) -> None:
        try:
            job = self._jobs.get(timeout=_SECONDS_BETWEEN_LOOKS)
        except queue.Empty:
            pass
        else:
            job()
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
            for episode_thread in [f for f in self._flying if f.clock.seconds > self._deadline]:
                self._end(episode_thread, episode_thread.interrupt(self._deadline))

    def _end(self, episode_thread: _EpisodeThread, ending: Ending) -> None:
        if episode_thread.ending is not None:
            return
        if isinstance(ending, WorldloomError):
            raise ending
        episode_thread.ending = ending
        self._flying.remove(episode_thread)
        self._turns_left += episode_thread.most_turns - max(len(episode_thread.events) - 1, 1)

    def _give_up(self) -> None:
        """Episodes that are left end after their present turn."""
        self._is_over = True
        for episode_thread in self._flying:
            episode_thread.ending = EpisodeTimeout()


def _write(episode_thread: _EpisodeThread, recorder: Recorder) -> None:
    assert episode_thread.ending is not None
    ending = episode_thread.ending
    try:
        for event in episode_thread.events:
            event()
    except WorldloomError:
        raise
    except Exception as error:  # from the scene, as it names a node
        ending = error
    recorder.write(episode_thread.rollout, ending)
