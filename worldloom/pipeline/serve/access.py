"""Who may use the server: programs on this machine, or whoever has the token."""

import base64
import hashlib
import hmac
import ipaddress
import socket
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import urlsplit

from worldloom.core.errors import InputError
from worldloom.pipeline.recipe.cluster import TOKEN_VARIABLE

_SHORTEST_TOKEN = 16
_NEW_TOKEN = "python -c 'import secrets; print(secrets.token_urlsafe())'"


class Access:
    """Keeps only the token's hash."""

    def __init__(self, host: str, token: str | None) -> None:
        token = (token or "").strip()  # a Secret that was made from a file ends in a line break
        if not token and not _listens_on_loopback(host):
            raise InputError(
                f"--host: '{host}' can be reached from other machines, so it needs a token; set "
                f"{TOKEN_VARIABLE}, for example to the output of: {_NEW_TOKEN}"
            )
        if token and len(token) < _SHORTEST_TOKEN:
            problem = f"should have at least {_SHORTEST_TOKEN} characters"
            raise InputError(f"{TOKEN_VARIABLE} {problem}; make one with: {_NEW_TOKEN}")
        self._host = host.lower()
        self._token_hash = _hash(token) if token else None

    def refusal(self, headers: Mapping[str, str]) -> tuple[HTTPStatus, str] | None:
        """Why a request is refused, if it is."""
        # Any web page may open a WebSocket to loopback, but its browser says where it came from.
        host, origin = headers.get("Host", ""), headers.get("Origin")
        if origin is not None and origin.partition("://")[2].lower() != host.lower():
            return HTTPStatus.FORBIDDEN, "requests from web pages are refused"
        if self._token_hash is None:
            # A page can also point its own name at loopback, and then has the server's origin.
            if not self._is_own_name(host):
                return HTTPStatus.FORBIDDEN, "without a token, connect to localhost or 127.0.0.1"
        elif not hmac.compare_digest(_hash(_token_in(headers)), self._token_hash):
            return (
                HTTPStatus.UNAUTHORIZED,
                "send the server's token, as `Authorization: Bearer ...`",
            )
        return None

    def _is_own_name(self, host: str) -> bool:
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return name in ("localhost", self._host) or ipaddress.ip_address(name).is_loopback
        return False


def _listens_on_loopback(host: str) -> bool:
    try:
        addresses = socket.getaddrinfo(host or None, 0, flags=socket.AI_PASSIVE)
    except (OSError, UnicodeError) as error:
        raise InputError(f"--host: '{host}' is no address of this machine: {error}") from None
    return all(ipaddress.ip_address(address[4][0]).is_loopback for address in addresses)


def _token_in(headers: Mapping[str, str]) -> str:
    """A bearer token or, for clients that take only a URL, the password in that URL."""
    scheme, _, credentials = headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(credentials).decode().partition(":")[2]
    return credentials.strip() if scheme.lower() == "bearer" else ""


def _hash(token: str) -> bytes:
    """Hashes are equally long, so comparing them does not tell the token's length."""
    return hashlib.sha256(token.encode(errors="surrogateescape")).digest()
