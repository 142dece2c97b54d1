import io
import multiprocessing
import pickle
import random
import socket
import socketserver
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from worldloom.core.errors import InputError, WorldloomError
from worldloom.storage import retries
from worldloom.storage.files import Store

REQUESTS = {
    "read": lambda store: store.read("a/b"),
    "read_if_present": lambda store: store.read_if_present("a/b"),
    "read_range": lambda store: store.read_range("a/b", 0, 4),
    "open": lambda store: store.open("a/b"),
    "stamp": lambda store: store.stamp("a/b"),
    "is_folder": lambda store: store.is_folder("a"),
    "names": lambda store: store.names(),
    "shallow_names": lambda store: store.names(depth=1),
    "matches": lambda store: store.matches("*/b"),
    "put": lambda store: store.put("a/b", b"x"),
    "create": lambda store: store.create("a/b", b"x"),
    "delete": lambda store: store.delete("a/b"),
}


@pytest.fixture(params=["folder", "memory", "s3"])
def store(request, tmp_path):
    if request.param == "s3":
        return Store(f"{request.getfixturevalue('bucket')}/run")
    return Store(f"memory://{uuid.uuid4().hex}" if request.param == "memory" else str(tmp_path))


@pytest.fixture
def no_retries(monkeypatch):
    monkeypatch.setattr(retries.Backoff, "__call__", lambda _, state: pytest.fail(f"{state}"))


def test_files_are_written_listed_read_and_deleted(store):
    assert store.read_if_present("a/b") is None
    assert store.names() == []
    store.put("a/b", b"0123456789")
    store.put("c", b"x")
    assert store.read("a/b") == b"0123456789"
    assert (store.names(), store.names(depth=1)) == (["a/b", "c"], ["c"])
    assert store.matches("*/b") == [store.locate("a/b")]
    assert store.is_folder("a") and not store.is_folder("c")
    before = store.stamp("c")
    store.put("c", b"yy")
    assert store.stamp("c") != before
    store.delete("c")
    store.delete("c")
    with pytest.raises(FileNotFoundError):
        store.read("c")


def test_parts_of_a_file_are_read(store):
    store.put("file", b"0123456789")
    parts = [store.read_range("file", *span) for span in [(2, 5), (8, 20), (12, 20), (3, 3)]]
    assert parts == [b"234", b"89", b"", b""]
    with store.open("file") as file:
        file.seek(-4, io.SEEK_END)
        assert (file.read(3), file.tell(), file.read(), file.read(1)) == (b"678", 9, b"9", b"")


def test_the_first_creator_wins(store):
    assert store.create("record", b"first") == b"first"
    assert store.create("record", b"second") == b"first"


def test_racing_creators_agree_on_one_winner(bucket):
    store = Store(bucket)
    with ThreadPoolExecutor(8) as pool:
        for name in "abcde":
            held = set(pool.map(store.create, [name] * 8, [b"%d" % i for i in range(8)]))
            assert held == {store.read(name)}


@pytest.mark.parametrize("name", REQUESTS)
def test_a_missing_bucket_is_said_at_once_and_not_created(minio, no_retries, name):
    with pytest.raises(InputError, match=r"s3://misspelt at http.*no such bucket"):
        REQUESTS[name](Store("s3://misspelt/run"))
    assert not (minio.folder / "objects" / "misspelt").exists()


@pytest.mark.parametrize("variable", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_a_wrong_key_is_said_at_once(bucket, no_retries, monkeypatch, variable):
    monkeypatch.setenv(variable, "mistyped")
    for request in REQUESTS.values():
        with pytest.raises(InputError, match=rf"access was refused.*{variable}"):
            request(Store(f"{bucket}/run"))


def test_absent_credentials_are_said_at_once(bucket, no_retries, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(InputError, match=r"credentials.*AWS_ACCESS_KEY_ID"):
        Store(bucket).read_if_present("a")


def test_only_transient_errors_are_retried_and_the_global_generator_is_left_alone():
    errors, before = [PermissionError(), ConnectionResetError(), TimeoutError()], random.getstate()

    def request():
        raise errors.pop()

    with pytest.raises(PermissionError):
        retries.retried(request, "a")
    assert random.getstate() == before


def test_an_unknown_scheme_is_refused():
    with pytest.raises(InputError, match="cannot open s4://bucket"):
        Store("s4://bucket").read("a")


def test_a_restart_is_survived(minio, bucket):
    store = Store(bucket)
    store.put("a/b", b"0123456789")
    with store.open("a/b") as file, minio.outage(), ThreadPoolExecutor(5) as pool:
        answers = [
            pool.submit(file.read, 4),
            pool.submit(store.read_if_present, "a/b"),
            pool.submit(store.create, "new", b"x"),
            pool.submit(store.matches, "*/b"),
            pool.submit(store.is_folder, "a"),
        ]
    expected = [b"0123", b"0123456789", b"x", [store.locate("a/b")], True]
    assert [answer.result() for answer in answers] == expected


def test_a_long_outage_is_an_error_and_never_an_absent_file(minio, bucket, monkeypatch):
    monkeypatch.setenv("WORLDLOOM_RETRY_SECONDS", "0.05")
    minio.kill()
    for request in REQUESTS.values():
        with pytest.raises(WorldloomError, match=r"out of reach.*WORLDLOOM_RETRY_SECONDS"):
            request(Store(f"{bucket}/run"))


@contextmanager
def breaking_proxy(port, after_bytes):
    """Passes connections on to a port, but cuts the first one after some bytes of its answer."""
    connections = []

    def pour(source, sink, limit=float("inf")):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                limit -= len(data)
                if limit < 0 and b"100 Continue" not in data:
                    break
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            connections.append(self)
            limit = [after_bytes] if len(connections) == 1 else []
            with socket.create_connection(("127.0.0.1", port)) as server:
                threading.Thread(target=pour, args=(self.request, server), daemon=True).start()
                pour(server, self.request, *limit)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.daemon_threads, proxy.block_on_close = True, False
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_address[1]}", connections
        proxy.shutdown()


def test_a_creation_whose_answer_was_lost_still_counts(minio, bucket, monkeypatch):
    with breaking_proxy(minio.port, after_bytes=0) as (endpoint, connections):
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        assert Store(bucket).create("record", b"mine") == b"mine"
        assert len(connections) > 1


def test_a_download_that_breaks_halfway_is_repeated(minio, bucket, monkeypatch):
    data = bytes(range(256)) * 4096
    Store(bucket).put("file", data)
    with breaking_proxy(minio.port, after_bytes=300_000) as (endpoint, connections):
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        assert Store(bucket).read_range("file", 5, len(data)) == data[5:]
        assert len(connections) > 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_process_uses_a_client_of_its_own(bucket, method):
    store = Store(bucket)
    assert store.read_if_present("news") is None
    assert b"s3fs" not in pickle.dumps(store)
    with multiprocessing.get_context(method).Pool(1) as pool:
        pool.apply_async(store.put, ("news", b"published")).get(60)
    assert store.read("news") == b"published"
