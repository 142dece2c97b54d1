"""Real servers on loopback, for tests and benchmarks."""

import http.client
import os
import socket
import subprocess
import threading
import time
import uuid
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from tests.needs import program


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Minio:
    """An S3 server that keeps its port and its objects when it is stopped or killed."""

    KEY, SECRET = "testkey", "testsecret"

    def __init__(self, folder):
        self.folder = Path(folder)
        self.port = free_port()
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.process = None

    @property
    def environment(self):
        """The variables that point a client, in any process, at this server and nowhere else."""
        return {
            "AWS_ACCESS_KEY_ID": self.KEY,
            "AWS_SECRET_ACCESS_KEY": self.SECRET,
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }

    def start(self):
        """Return once the server answers. Does nothing if it is running."""
        if self.process is not None:
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        log = self.folder / "minio.log"
        settings = {
            "HOME": str(self.folder),
            "MINIO_ROOT_USER": self.KEY,
            "MINIO_ROOT_PASSWORD": self.SECRET,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        command = [program("minio"), "server", self.folder / "objects"]
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                [*command, "--address", f"127.0.0.1:{self.port}"],
                env=os.environ | settings,
                stdout=output,
                stderr=output,
            )
        deadline = time.monotonic() + 60
        while not self._ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"MinIO did not start:\n{log.read_text()}")
            time.sleep(0.05)

    def stop(self):
        if self.process is not None:
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(10)
        self.kill()

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()
            self.process = None

    def restart(self):
        self.kill()
        self.start()

    @contextmanager
    def outage(self, seconds=0.5):
        """Kill the server now, and bring it back while the block runs."""
        self.kill()
        revival = threading.Timer(seconds, self.start)
        revival.start()
        try:
            yield
        finally:
            revival.join()

    def new_bucket(self):
        """The URL of a new, empty bucket.

        The client is used once, since a forked test would share a kept one's connection.
        """
        import botocore.session

        name = f"bucket-{uuid.uuid4().hex[:12]}"
        keys = {"aws_access_key_id": self.KEY, "aws_secret_access_key": self.SECRET}
        client = botocore.session.Session().create_client(
            "s3", "us-east-1", endpoint_url=self.endpoint, **keys
        )
        # A request that is sent again finds the bucket that its first try made.
        with closing(client), suppress(client.exceptions.BucketAlreadyOwnedByYou):
            client.create_bucket(Bucket=name)
        return f"s3://{name}"

    def _ready(self):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=5)
        try:
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
        finally:
            connection.close()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()
