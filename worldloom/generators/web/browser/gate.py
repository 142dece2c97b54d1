"""A browser's only way out: a SOCKS proxy that holds the host list.

Filtering a page's requests would miss redirects, sockets and workers. Every connection passes here.
"""

import asyncio
import contextlib
from asyncio import StreamReader, StreamWriter
from http import HTTPStatus

from worldloom.generators.web.browser.hosts import Reach, Serve

_VERSION, _CONNECT, _BY_NAME = 5, 1, 3
_GRANTED, _NOT_ALLOWED, _UNREACHABLE = 0, 2, 4
_CHUNK_BYTES = 1 << 16


class Gate:
    def __init__(self) -> None:
        self.reach = Reach()
        self.fault: Exception | None = None  # of a local site, which the agent is not to blame for
        self._connections: dict[StreamWriter, asyncio.Task[None]] = {}

    async def open(self) -> str:
        """Returns the proxy's address."""
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        return f"socks5://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    def admit(self, reach: Reach) -> None:
        """Change the list, and cut the connections that the old one allowed."""
        self.reach, self.fault = reach, None
        for writer, task in list(self._connections.items()):
            task.cancel()
            writer.close()

    def close(self) -> None:
        self.admit(Reach())
        self._server.close()

    def _accept(self, reader: StreamReader, writer: StreamWriter) -> None:
        task = self._connections[writer] = asyncio.create_task(self._serve(reader, writer))
        task.add_done_callback(lambda _: self._connections.pop(writer))

    async def _serve(self, reader: StreamReader, writer: StreamWriter) -> None:
        broken = (OSError, EOFError, ValueError, asyncio.LimitOverrunError)
        with contextlib.closing(writer), contextlib.suppress(*broken):
            host, port = await _handshake(reader, writer)
            if host in self.reach.local and port == 80:
                _reply(writer, _GRANTED)
                await self._answer(self.reach.local[host], reader, writer)
            elif self.reach.allows(host, port):
                await _relay(host, port, reader, writer)
            else:
                _reply(writer, _NOT_ALLOWED)

    async def _answer(self, serve: Serve, reader: StreamReader, writer: StreamWriter) -> None:
        while True:
            method, target, _ = (await reader.readuntil(b"\r\n\r\n")).split(b" ", 2)
            if method != b"GET":  # local sites keep their state in the address
                return
            try:
                body, type, status = serve(target.decode("latin-1"))
            except Exception as error:
                self.fault = error
                return
            head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nContent-Type: {type}\r\n"
            head += f"Content-Length: {len(body)}\r\nCache-Control: max-age=86400\r\n\r\n"
            writer.write(head.encode() + body)
            await writer.drain()


async def _handshake(reader: StreamReader, writer: StreamWriter) -> tuple[str, int]:
    _, methods = await reader.readexactly(2)
    await reader.readexactly(methods)
    writer.write(bytes([_VERSION, 0]))
    version, command, _, form, length = await reader.readexactly(5)
    if (version, command, form) != (_VERSION, _CONNECT, _BY_NAME):  # Chromium asks nothing else
        raise ValueError("this is no request to connect to a name")
    host = (await reader.readexactly(length)).decode("ascii").strip("[]")
    return host, int.from_bytes(await reader.readexactly(2))


def _reply(writer: StreamWriter, status: int) -> None:
    writer.write(bytes([_VERSION, status, 0, 1, *bytes(6)]))


async def _relay(host: str, port: int, reader: StreamReader, writer: StreamWriter) -> None:
    try:
        far_reader, far_writer = await asyncio.open_connection(host, port)
    except OSError:
        _reply(writer, _UNREACHABLE)
        return
    _reply(writer, _GRANTED)
    with contextlib.closing(far_writer):
        await asyncio.gather(_pipe(reader, far_writer), _pipe(far_reader, writer))


async def _pipe(reader: StreamReader, writer: StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(_CHUNK_BYTES):
            writer.write(data)
            await writer.drain()
