import os

import pytest
from hypothesis import settings

from tests.isolation import isolate
from tests.needs import NEEDS_SHARED
from tests.servers import Minio
from worldloom.core import secrets

isolate()

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.register_profile(
    "long", derandomize=False, deadline=None, max_examples=5000, database=None
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """In CI everything is installed, so a skip there means that a check went missing.

    The exception is other people's data, which nothing can fetch.
    """
    report = yield
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        reason = report.longrepr[-1]
        if NEEDS_SHARED not in reason:
            report.outcome, report.longrepr = "failed", f"skipped in CI: {reason}"
    return report


@pytest.fixture(autouse=True)
def no_secrets_of_other_tests(monkeypatch):
    """A process masks a recipe's secrets for as long as it lives, and would mask later tests'."""
    monkeypatch.setattr(secrets, "_registered", frozenset())


@pytest.fixture(scope="session")
def minio_server(tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def minio(minio_server, monkeypatch):
    """A running MinIO, which this process and its children use for s3:// URLs."""
    minio_server.start()  # the test before may have left it stopped
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in minio_server.environment.items():
        monkeypatch.setenv(name, value)
    return minio_server


@pytest.fixture
def bucket(minio):
    """The URL of a new, empty bucket."""
    return minio.new_bucket()
