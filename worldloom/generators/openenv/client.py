"""Talking to an OpenEnv server."""

import json
import re
from contextlib import ExitStack, suppress
from typing import Any

import tenacity
import urllib3
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from worldloom.core.errors import InputError
from worldloom.core.settings import Json
from worldloom.generators.openenv.settings import OpenEnvSettings

_MOST_BYTES = 100 << 20  # of a message, as for OpenEnv's own client


class ServerError(Exception):
    """The server answered with an error."""

    def __init__(self, data: Json) -> None:
        super().__init__(f"the server answered {data.get('code')}: {data.get('message')}")
        self.code, self.details = data.get("code"), data.get("errors") or data.get("message")


class Connection:
    """One session. Servers allow few at once, so opening it waits for a free one."""

    def __init__(self, settings: OpenEnvSettings, reset: Json) -> None:
        self._settings, self._stack = settings, ExitStack()
        for attempt in tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_busy),
            wait=tenacity.wait_random_exponential(0.02, max=1),
            stop=tenacity.stop_after_delay(settings.patience),
            reraise=True,
        ):
            with attempt:
                self.opening = self._open(reset)

    def ask(self, type: str, data: Json) -> Json:
        """The `data` of the answer. Raises ServerError."""
        with suppress(ConnectionClosed):  # a full server says so, and closes before it reads
            self._socket.send(json.dumps({"type": type, "data": data}))
        answer = json.loads(self._socket.recv(self._settings.patience))
        if answer["type"] == "error":
            raise ServerError(answer["data"])
        return answer["data"]

    def close(self) -> None:
        with suppress(ConnectionClosed):
            self._socket.send(json.dumps({"type": "close"}))
        self._stack.close()

    def _open(self, reset: Json) -> Json:
        opening = connect(
            f"{_base(self._settings, 'ws')}/ws",
            additional_headers=_headers(self._settings),
            max_size=_MOST_BYTES,
            ping_interval=None,  # a server that blocks in a long step answers no ping
        )
        self._socket = self._stack.enter_context(opening)
        try:
            return self.ask("reset", reset)
        except BaseException:
            self.close()
            raise


def request(settings: OpenEnvSettings, path: str, body: Json | None = None) -> Any:
    """The JSON answer to a GET or, with a body, a POST. Raises InputError."""
    url, method = _base(settings, "http") + path, "GET" if body is None else "POST"
    try:
        response = urllib3.request(
            method,
            url,
            json=body,
            headers=_headers(settings),
            timeout=settings.patience,
            retries=False,
        )
        if response.status == 200:
            return response.json()
    except (urllib3.exceptions.HTTPError, ValueError) as error:
        raise InputError(
            f"no OpenEnv server answers at {url} ({error}); start it, or correct `url`"
        ) from error
    hint = (
        "check `token`"
        if response.status in (401, 403)
        else response.data[:200].decode(errors="replace")
    )
    raise InputError(f"{url} answers with the status {response.status}; {hint}")


def _base(settings: OpenEnvSettings, scheme: str) -> str:
    return re.sub("^(ws|http)", scheme, settings.url).rstrip("/").removesuffix("/ws")


def _headers(settings: OpenEnvSettings) -> dict[str, str]:
    return {"Authorization": f"Bearer {settings.token}"} if settings.token else {}


def _is_busy(error: BaseException) -> bool:
    is_full = isinstance(error, ServerError) and error.code == "CAPACITY_REACHED"
    return is_full or isinstance(error, ConnectionRefusedError)  # as while it restarts
