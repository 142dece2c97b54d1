"""Other services' own clients, against loopback servers that answer as those services do."""

import errno
import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from tests.needs import library
from tests.runs import LAKES, environment, make_run
from worldloom.core.errors import InputError, WorldloomError
from worldloom.storage import checkpoints, presence
from worldloom.storage.files import Store
from worldloom.storage.retries import PATIENCE_VARIABLE, is_transient


@contextmanager
def answering(*answers):
    """Gives each (status, body) in turn, and the last from then on."""
    left = list(answers)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = left.pop(0) if left[1:] else left[0]
            self.send_response(status)
            self.send_header("Content-Length", len(data := json.dumps(body).encode()))
            self.end_headers()
            self.wfile.write(data * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def google_error(status, message):
    return status, {"error": {"code": status, "message": message}}


def test_googles_throttling_is_waited_out_and_its_refusal_is_explained(monkeypatch):
    library("gcsfs")
    from gcsfs import core, retry

    async def at_once(seconds):
        """gcsfs's own six tries take half a minute."""

    class Quick:
        sleep, TimeoutError = staticmethod(at_once), TimeoutError

    monkeypatch.setattr(retry, "asyncio", Quick)
    monkeypatch.setattr(Store, "filesystem", property(lambda _: client))
    slow_down = google_error(429, "The rate of change requests exceeds the rate limit.")
    with answering(
        *[slow_down] * 14, (200, "data"), google_error(401, "Invalid Credentials")
    ) as url:
        client = core.GCSFileSystem(token="anon", endpoint_url=url, skip_instance_cache=True)
        assert Store("gs://lab/run").read("run.json") == b'"data"'
        with pytest.raises(InputError, match=r"gs://lab/run/run\.json: Invalid Credentials"):
            Store("gs://lab/run").read("run.json")


@pytest.mark.parametrize(("status", "is_passing"), [(503, True), (429, True), (409, False)])
def test_azures_errors_are_told_apart(status, is_passing):
    library("azure.core")
    from azure.core import PipelineClient
    from azure.core.exceptions import HttpResponseError, ServiceRequestError
    from azure.core.rest import HttpRequest

    with answering((status, {})) as url, pytest.raises(HttpResponseError) as refused:
        PipelineClient(url, policies=[]).send_request(HttpRequest("GET", url)).raise_for_status()
    with pytest.raises(ServiceRequestError) as unreachable:
        PipelineClient(url, policies=[]).send_request(HttpRequest("GET", url))
    assert is_transient(refused.value) == is_passing and is_transient(unreachable.value)


def test_azures_names_for_a_files_version_and_time_are_read(monkeypatch):
    then = datetime(2020, 1, 1, tzinfo=UTC)

    class Blobs(MemoryFileSystem):
        def info(self, path):
            return {"name": "/box/a", "size": 1, "etag": self.etag, "last_modified": then}

        def find(self, path, detail):
            return {"/box/a": self.info(path)}

    monkeypatch.setattr(Store, "filesystem", property(lambda _: Blobs()))
    store, stamps = Store("memory://box"), set()
    for Blobs.etag in "0x1", "0x2":
        stamps.add(store.stamp("a"))
    assert len(stamps) == 2 and [file.time for file in store.listing()] == [then.timestamp()]


def test_a_credential_agents_outage_is_waited_out(minio, bucket):
    keys = {"AccessKeyId": minio.KEY, "SecretAccessKey": minio.SECRET, "Token": None}
    keys["Expiration"] = "2999-01-01T00:00:00Z"
    code = f"from worldloom.storage.files import Store; Store('{bucket}').put('a', b'a')"
    with answering(*[(503, {})] * 4, (200, keys)) as url:  # botocore itself tries three times
        variables = environment(AWS_CONTAINER_CREDENTIALS_FULL_URI=url)
        del variables["AWS_ACCESS_KEY_ID"], variables["AWS_SECRET_ACCESS_KEY"]
        subprocess.run([sys.executable, "-c", code], env=variables, check=True)
    assert Store(bucket).read("a") == b"a"


def test_the_hubs_outage_is_no_bad_input_and_its_refusal_is(tmp_path):
    library("transformers")
    code = """
import transformers
from worldloom.models.loading import from_pretrained
import huggingface_hub.utils._http as http, time, types
http.time = types.SimpleNamespace(**{**vars(time), "sleep": lambda seconds: None})
try:
    from_pretrained(transformers.AutoConfig, "lab/model")
except Exception as error:
    print(type(error).__name__, error)
"""
    for status, expected in (503, "WorldloomError the Hugging Face Hub's"), (404, "InputError"):
        with answering((status, {})) as url:
            own = {"HF_ENDPOINT": url, "HF_HUB_OFFLINE": "0", "HF_HOME": str(tmp_path)}
            variables = environment(**own, **{PATIENCE_VARIABLE: "0.3"})
            command = [sys.executable, "-c", code]
            done = subprocess.run(command, env=variables, capture_output=True, text=True)
        assert done.stdout.startswith(expected), done.stdout + done.stderr


def test_a_run_refuses_a_store_that_ignores_the_condition_of_a_write(tmp_path):
    class Careless(MemoryFileSystem):
        protocol = "careless"

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.replace("careless://", "memory://"))

        def pipe_file(self, path, value, mode=None):
            super().pipe_file(path, value)

    fsspec.register_implementation("careless", Careless, clobber=True)
    with pytest.raises(InputError, match="conditional writes"):
        make_run(tmp_path, output="careless://lab/run", environments={"lakes": LAKES})
    assert Store("careless://lab/run").names() == []


def test_a_mounted_bucket_with_no_hard_links_is_named(tmp_path, monkeypatch):
    def link(source, target):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(os, "link", link)
    with pytest.raises(InputError, match="no hard links"):
        make_run(tmp_path, environments={"lakes": LAKES})


def test_a_heartbeat_outlives_any_error(monkeypatch):
    monkeypatch.setattr(presence, "HEARTBEAT_SECONDS", 0.01)
    beats, third = [], threading.Event()

    def beat():
        beats.append(None)
        if len(beats) == 2:
            raise LookupError
        if len(beats) == 3:
            third.set()

    with presence.heartbeat(beat):
        assert third.wait(10)


def test_a_checkpoint_moves_over_several_connections_and_is_checked(bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (folder := tmp_path / "weights").mkdir()
    (folder / "model.safetensors").write_bytes(data := os.urandom(40 << 20))
    checkpoint = checkpoints.save_checkpoint(bucket, folder, 1, "test")
    assert Store(checkpoint.url).stamp("model.safetensors").endswith('-3"')  # S3 counts the parts
    together, read = threading.Barrier(3, timeout=30), Store.read_range

    def read_together(*arguments):
        together.wait()
        return read(*arguments)

    monkeypatch.setattr(Store, "read_range", read_together)
    assert (checkpoint.fetch() / "model.safetensors").read_bytes() == data
    Store(checkpoint.url).put("model.safetensors", data[::-1])
    with pytest.raises(WorldloomError, match="checksum"):
        checkpoints.check_folder(checkpoint.url, checkpoint.files)
