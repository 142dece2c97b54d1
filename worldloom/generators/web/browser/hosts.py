"""Where a browser may go."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

_PORTS = {"http": 80, "https": 443}
_ENTRY = re.compile(
    r"(?:(?P<name>(?:\*\.)?[\w-]+(?:\.[\w-]+)*)|\[(?P<address>[0-9a-f:]+)\])(?::(?P<port>\d{1,5}))?",
    re.ASCII | re.IGNORECASE,
)


class Response(NamedTuple):
    body: bytes
    type: str = "text/html; charset=utf-8"
    status: int = 200


Serve = Callable[[str], Response]  # from a path and its query


class Reach(NamedTuple):
    """Hosts on the network, as a recipe lists them, and sites that this process serves itself."""

    hosts: Sequence[str] = ()
    local: Mapping[str, Serve] = {}

    def allows(self, host: str, port: int) -> bool:
        return any(_matches(entry, host.lower(), port) for entry in self.hosts)


def endpoint(url: str) -> tuple[str, int] | None:
    """The host and port of a web address. Anything else, such as a file, has none."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        return None
    return (host, port or _PORTS[parts.scheme]) if host and parts.scheme in _PORTS else None


def entry_for(host: str, port: int) -> str:
    """The entry of a host list that allows this."""
    name = f"[{host}]" if ":" in host else host
    return name if port in _PORTS.values() else f"{name}:{port}"


def is_entry(text: str) -> bool:
    match = _ENTRY.fullmatch(text)
    return match is not None and 0 < int(match["port"] or 80) < 2**16


def _matches(entry: str, host: str, port: int) -> bool:
    match = _ENTRY.fullmatch(entry.lower())
    if match is None or port not in ([int(match["port"])] if match["port"] else _PORTS.values()):
        return False
    name = match["name"] or match["address"]
    return host.endswith(name[1:]) if name.startswith("*.") else host == name
