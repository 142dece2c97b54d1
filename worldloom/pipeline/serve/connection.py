"""One WebSocket, and the thread that runs its session."""

import asyncio
import logging
import threading
import time
from contextlib import suppress
from functools import partial

from aiohttp import WSMsgType, web

from worldloom.engines.engine import failure_of
from worldloom.models.waiting import Clock
from worldloom.pipeline.serve.dispatch import QUICK_SECONDS, Dispatcher
from worldloom.pipeline.serve.protocol import ErrorCode, Session, error_message
from worldloom.pipeline.serve.threads import JobThread
from worldloom.pipeline.stages.rollouts.recorder import EpisodeTimeout

_MOST_UNANSWERED = 16
_CLOSE_SECONDS = 5.0


class Connection:
    """The event loop only moves messages, and so answers pings while an environment is at work.

    The session has a thread of its own, so an environment that blocks holds up no other one.
    """

    def __init__(
        self, socket: web.WebSocketResponse, session: Session, dispatcher: Dispatcher
    ) -> None:
        self._socket, self._session, self._dispatcher = socket, session, dispatcher
        self._loop = asyncio.get_running_loop()
        self._thread = JobThread("session")
        self._requests: asyncio.Queue[str | bytes] = asyncio.Queue(_MOST_UNANSWERED)
        self._at_work = threading.Lock()
        self._is_quick = False  # as its last request was, if its environments may change threads
        self._last_active = time.monotonic()
        self._clock: Clock | None = None  # while the thread is at work
        self._ended = asyncio.Event()  # no more messages are taken
        self._released = asyncio.Event()  # the thread is done, or has been given up
        self._farewell: bytes | None = None

    async def run(self) -> None:
        """Returns once the session's environment is closed, or has hung past its deadline."""
        tasks = [asyncio.create_task(self._receive()), asyncio.create_task(self._respond())]
        try:
            await self._ended.wait()
        finally:
            self._ended.set()
            for task in tasks:
                task.cancel()
            self._thread.submit(self._close_session)
            self._thread.submit(None)
        await asyncio.gather(*tasks, return_exceptions=True)
        await say_last(self._socket, self._farewell)
        await self._released.wait()

    def check(self, deadline: float, idle_seconds: float) -> None:
        """End the session if its environment or its client has been silent for too long."""
        if clock := self._clock:
            if clock.seconds > deadline:
                self._give_up(EpisodeTimeout.after(deadline))
        elif time.monotonic() - self._last_active > idle_seconds:
            self._end("SESSION_ERROR", f"the session expired after {idle_seconds:g} s of silence")

    def stop(self) -> None:
        """End the session at once, as the server stops."""
        self._end("SESSION_ERROR", "the server is stopping")
        self._loop.call_later(_CLOSE_SECONDS, self._released.set)

    def _give_up(self, error: EpisodeTimeout) -> None:
        if served := self._session.served:
            served.end(error)
        self._end("EXECUTION_ERROR", str(error))
        self._released.set()

    def _end(self, code: ErrorCode, reason: str) -> None:
        if not self._ended.is_set():
            self._farewell = error_message(code, reason)
            self._ended.set()

    async def _receive(self) -> None:
        try:
            async for message in self._socket:
                if message.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
                    break
                self._last_active = time.monotonic()
                self._requests.put_nowait(message.data)
        except asyncio.QueueFull:
            self._end("SESSION_ERROR", "read the answers before sending more")
        finally:
            self._ended.set()

    async def _respond(self) -> None:
        try:
            while True:
                work = partial(self._answer, await self._requests.get())
                if not (answer := await self._dispatcher.run(self._thread, work, self._is_quick)):
                    break
                await self._socket.send_frame(answer, WSMsgType.TEXT)
        finally:
            self._ended.set()

    def _answer(self, message: str | bytes) -> bytes | None:
        with self._at_work:
            if self._ended.is_set():
                return None
            began = time.monotonic()
            self._start_clock()
            try:
                return self._session.answer(message)
            except Exception as error:
                failure = failure_of(error)
                logging.getLogger("worldloom").error(failure.traceback)
                return error_message("EXECUTION_ERROR", failure.error)
            finally:
                self._last_active, self._clock = time.monotonic(), None
                was_quick = self._last_active - began < QUICK_SECONDS
                self._is_quick = was_quick and self._session.may_change_threads

    def _close_session(self) -> None:
        with self._at_work:
            self._start_clock()
            self._session.close()
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._released.set)

    def _start_clock(self) -> None:
        clock = self._clock = Clock()  # which stands still while a judge's model is asked
        clock.start()


async def say_last(socket: web.WebSocketResponse, message: bytes | None) -> None:
    """Close a socket, without waiting long for a client that does not read."""
    with suppress(ConnectionError, TimeoutError):
        async with asyncio.timeout(_CLOSE_SECONDS):
            if message:
                await socket.send_frame(message, WSMsgType.TEXT)
            await socket.close()
