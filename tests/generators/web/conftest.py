from contextlib import ExitStack

import pytest

from tests.generators.web.serving import Server
from tests.needs import library, program
from worldloom.generators.web.browser.chromium import close_browsers


@pytest.fixture(scope="module")
def chromium():
    library("playwright")
    yield program("chromium")
    close_browsers()


@pytest.fixture
def serve():
    """Starts a site on loopback, given its pages by path."""
    with ExitStack() as stack:
        yield lambda pages=None: stack.enter_context(Server(pages or {}))
