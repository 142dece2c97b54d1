"""Confines the tests, and all that they start, to a network with only loopback."""

import contextlib
import ctypes
import os
import socket
import struct
import sys
from pathlib import Path

NEW_USER, NEW_NETWORK = 0x10000000, 0x40000000
SET_INTERFACE_FLAGS, UP_LOOPBACK_RUNNING = 0x8914, 0x49

# Libraries that would otherwise call home or ask a cloud metadata service.
QUIET = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
}


def isolated():
    """Whether no interface but loopback has a route. Kernels put idle tunnels in any namespace."""
    routes = Path("/proc/thread-self/net/route")
    return routes.exists() and len(routes.read_text().splitlines()) <= 1


def isolate():
    """Enter a new network namespace where the system allows one."""
    os.environ.update(QUIET)
    if sys.platform != "linux" or isolated():
        return
    user, group = os.geteuid(), os.getegid()
    flags = NEW_NETWORK if user == 0 else NEW_NETWORK | NEW_USER
    if os.fork() == 0:
        # Some systems grant a namespace and then refuse to set it up, and there is no way back.
        try:
            _enter(flags, user, group)
            os._exit(0)
        finally:
            os._exit(1)
    if os.wait()[1] == 0:
        with contextlib.suppress(NoNamespaceError):
            _enter(flags, user, group)


class NoNamespaceError(OSError):
    pass


def _enter(flags, user, group):
    import fcntl

    if ctypes.CDLL(None).unshare(flags):
        raise NoNamespaceError
    if user != 0:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket() as any_socket:
        request = struct.pack("16sH22x", b"lo", UP_LOOPBACK_RUNNING)
        fcntl.ioctl(any_socket, SET_INTERFACE_FLAGS, request)
