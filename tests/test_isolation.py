import os
import socket
import subprocess
import sys

import pytest

from tests.isolation import isolated


def test_tests_and_their_children_have_only_loopback():
    if sys.platform != "linux" or (not isolated() and os.geteuid() != 0):
        pytest.skip("this system allows no network namespace")
    routes = subprocess.run(["cat", "/proc/net/route"], capture_output=True, text=True).stdout
    assert routes.splitlines()[1:] == []
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname(), timeout=5).close()
