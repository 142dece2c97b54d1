"""The OpenEnv server: sessions on /ws, and schemas and task lists over HTTP."""

import asyncio
import logging
import resource
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic_core import from_json, to_json

from worldloom.core.errors import InputError
from worldloom.core.parsing import parse_settings
from worldloom.core.settings import Json, Settings
from worldloom.pipeline.serve.access import Access
from worldloom.pipeline.serve.connection import Connection, say_last
from worldloom.pipeline.serve.coordinator import Coordinator
from worldloom.pipeline.serve.dispatch import Dispatcher
from worldloom.pipeline.serve.protocol import Session, error_message, schemas

ALL_ENVIRONMENTS = "worldloom"  # in a path, where an environment's name stands
_SECONDS_FOR_A_SLOT = 1.0  # a client may connect again before its last session has closed
_BACKLOG = 4096


@dataclass(frozen=True)
class Limits:
    sessions: int
    message_bytes: int
    idle_seconds: float


class _TaskQuery(Settings):
    split: str
    index: int | None = None
    start: int | None = None
    stop: int | None = None


class Server:
    def __init__(self, coordinator: Coordinator, access: Access, limits: Limits) -> None:
        self._coordinator, self._access, self._limits = coordinator, access, limits
        self._connections: set[Connection] = set()
        self._slots = asyncio.Semaphore(limits.sessions)
        self.stopping = asyncio.Event()

    async def run(self, listener: socket.socket, on_ready: Callable[[], None]) -> None:
        """Serve until `stopping` is set, or the recording fails."""
        self._dispatcher, deadline = Dispatcher(), self._coordinator.recipe.deadlines.episode
        # aiohttp would log a malformed request's headers, and with them perhaps the token.
        silent = logging.Logger("worldloom.serve", logging.CRITICAL)
        runner = web.AppRunner(self._application(), access_log=None, logger=silent)
        await runner.setup()
        try:
            site = web.SockSite(runner, listener, backlog=_BACKLOG)
            await site.start()
            on_ready()
            while not (self.stopping.is_set() or self._coordinator.error):
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.stopping.wait(), min(1, self._limits.idle_seconds))
                for connection in self._connections:
                    connection.check(deadline, self._limits.idle_seconds)
        finally:
            self.stopping.set()
            for connection in self._connections:
                connection.stop()
            await runner.cleanup()
            self._dispatcher.close()

    def _application(self) -> web.Application:
        @web.middleware
        async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
            if request.path != "/health" and (refusal := self._access.refusal(request.headers)):
                return _json({"detail": refusal[1]}, refusal[0])
            try:
                return await handler(request)
            except InputError as error:
                return _json({"detail": str(error)}, 400)

        documents: dict[str, Callable[[], object]] = {
            "/health": lambda: {"status": "healthy"},
            "/schema": schemas,
            "/metadata": self._metadata,
            "/list_environments": self._names,
            "/status": lambda: self._coordinator.status() | {"sessions": len(self._connections)},
        }

        async def document(request: web.Request) -> web.Response:
            return _json(documents[request.path]())

        application = web.Application(
            middlewares=[guard], client_max_size=self._limits.message_bytes
        )
        application.add_routes(
            [
                web.get("/ws", self._session),
                *(web.get(path, document) for path in documents),
                web.get("/{name}/splits", self._splits),
                web.post("/{name}/{query:tasks|num_tasks|task|task_range}", self._tasks),
            ]
        )
        return application

    async def _session(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(compress=False, max_msg_size=self._limits.message_bytes)
        await socket.prepare(request)
        try:
            await asyncio.wait_for(self._slots.acquire(), _SECONDS_FOR_A_SLOT)
        except TimeoutError:
            problem = f"all {self._limits.sessions} sessions are in use; see --max-sessions"
            await say_last(socket, error_message("CAPACITY_REACHED", problem))
            return socket
        connection = Connection(socket, Session(self._coordinator), self._dispatcher)
        self._connections.add(connection)
        try:
            if self.stopping.is_set():
                connection.stop()
            await connection.run()
        finally:
            self._connections.remove(connection)
            self._slots.release()
            if request.transport and request.transport.get_write_buffer_size():
                request.transport.abort()  # closing would wait for a client that does not read
        return socket

    def _metadata(self) -> Json:
        description = (
            f"The Worldloom environments {', '.join(self._coordinator.tasks.environments)}"
        )
        return {
            "name": self._names()[0],
            "description": description,
            "version": version("worldloom"),
        }

    def _names(self) -> list[str]:
        """The first name's indexes are those of a `reset` that names no environment."""
        names = self._coordinator.tasks.environments
        return names if len(names) == 1 else [ALL_ENVIRONMENTS, *names]

    def _environment(self, request: web.Request) -> str | None:
        name = request.match_info["name"]
        if name in self._coordinator.tasks.environments:
            return name
        if name != ALL_ENVIRONMENTS:
            problem = f"there is no such environment; choose from: {', '.join(self._names())}"
            raise web.HTTPNotFound(
                text=to_json({"detail": problem}).decode(), content_type="application/json"
            )
        return None

    async def _splits(self, request: web.Request) -> web.Response:
        splits = self._coordinator.tasks.splits_of(self._environment(request))
        return _json([{"name": split, "type": split} for split in splits])

    async def _tasks(self, request: web.Request) -> web.Response:
        """A task holds the keys of the `reset` that starts it. Its spec may hold the answer."""
        environment, tasks = self._environment(request), self._coordinator.tasks
        try:
            query = parse_settings(_TaskQuery, from_json(await request.read()), "body")
        except ValueError as error:
            raise InputError(f"the body is not JSON: {error}") from None
        rows = tasks.of(environment, query.split)

        def task(row: Json) -> Json:
            return {key: row[key] for key in ("environment", "split", "instance")}

        match request.match_info["query"]:
            case "num_tasks":
                return _json({"num_tasks": len(rows)})
            case "task":
                if query.index is None:
                    raise InputError("body.index: is required")
                return _json({"task": task(tasks.at(environment, query.split, query.index))})
        listed = await asyncio.to_thread(list, map(task, rows[query.start : query.stop]))
        return _json({"tasks": listed, "env_name": request.match_info["name"]})


def listen(host: str, port: int) -> socket.socket:
    """Take the port. This comes first, so that a busy one stops the command before any work."""
    try:
        family, *_, address = socket.getaddrinfo(host or None, port, flags=socket.AI_PASSIVE)[0]
        return socket.create_server(address, family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"cannot listen on {host}:{port}: {error}; see --host and --port"
        ) from None


def serve(server: Server, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    """Run a server in the main thread until Ctrl-C or SIGTERM, or until its recording fails."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # each session is an open file, and 1,024 is a common limit
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    async def run() -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, server.stopping.set)
        await server.run(listener, on_ready)

    asyncio.run(run())


def _json(document: object, status: int = 200) -> web.Response:
    return web.Response(body=to_json(document), status=status, content_type="application/json")
