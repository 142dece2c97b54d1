"""One namespace of a Kubernetes cluster, with plain dicts in and out, and errors explained."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from worldloom.core.errors import InputError, WorldloomError, import_extra
from worldloom.core.settings import Json

_JOB_KINDS = {"Job": ("batch", "jobs"), "RayJob": ("ray.io", "rayjobs")}
_CORE_KINDS = {
    "ConfigMap": "config_map",
    "PersistentVolumeClaim": "persistent_volume_claim",
    "Pod": "pod",
    "Service": "service",
    "ServiceAccount": "service_account",
}
_TIMEOUT = (10, 60)  # seconds to connect, and to wait for an answer


class AbsentError(InputError):
    """The object, its namespace or its whole kind does not exist."""


class ForbiddenError(InputError):
    """The user's roles do not allow the request."""


class InterruptedRequestError(WorldloomError):
    """The cluster did not answer, or could not just now."""


class Namespace:
    """A client for one namespace. Failed requests raise the errors above, with a remedy."""

    def __init__(self, name: str, context: str | None = None) -> None:
        self.name = name
        self._library = import_extra("kubernetes", "k8s")
        self._network_error = import_extra("urllib3", "k8s").exceptions.HTTPError
        self._client = self._connect(context)

    def create(self, manifest: Json, *, dry_run: bool = False) -> Json:
        """With `dry_run`, the server only validates the manifest."""
        options = {"field_validation": "Strict"} | ({"dry_run": "All"} if dry_run else {})
        return self._request("create", manifest["kind"], body=manifest, **options)

    def find(self, kind: str, name: str) -> Json | None:
        with suppress(AbsentError):
            return self._request("read", kind, name=name)
        return None

    def select(self, kind: str, labels: str) -> list[Json]:
        """List objects by label. A kind that is not installed has none."""
        with suppress(AbsentError):
            items = self._request("list", kind, label_selector=labels)["items"]
            return [{**item, "kind": kind} for item in items]
        return []

    def delete(self, kind: str, manifest: Json) -> None:
        """Delete this object after its dependents, but never a successor of the same name."""
        metadata = manifest["metadata"]
        policy = "Foreground" if kind in _JOB_KINDS else "Background"
        options = {"propagationPolicy": policy, "preconditions": {"uid": metadata["uid"]}}
        with suppress(AbsentError):
            self._request("delete", kind, name=metadata["name"], body=options)

    def log(self, pod: str) -> Iterator[tuple[str, str]]:
        """A pod's lines with their times, until it ends."""
        read = self._library.client.CoreV1Api(self._client).read_namespaced_pod_log
        with self._explained(f"read the log of {pod}"):
            response = self._send(read, name=pod, follow=True, timestamps=True)
            try:
                for line in response:
                    time, _, text = line.decode(errors="replace").partition(" ")
                    yield time, text.removesuffix("\n")
            finally:
                response.close()

    def tail(self, pod: str, container: str, lines: int) -> list[str]:
        read = self._library.client.CoreV1Api(self._client).read_namespaced_pod_log
        with self._explained(f"read the log of {pod}"):
            response = self._send(read, name=pod, container=container, tail_lines=lines)
            return response.data.decode(errors="replace").splitlines()

    def _connect(self, context: str | None) -> Any:
        config, settings = self._library.config, self._library.client.Configuration()
        path = os.environ.get("KUBECONFIG") or str(Path("~/.kube/config").expanduser())
        in_pod = "KUBERNETES_SERVICE_HOST" in os.environ and "KUBECONFIG" not in os.environ
        try:
            if in_pod and not Path(path).exists():
                config.load_incluster_config(settings)
            else:
                config.load_kube_config(path, context, settings)
        except Exception as error:  # it passes on whatever its YAML parser raises
            raise InputError(
                f"cannot read a cluster from {path}: {' '.join(str(error).split())}; set "
                "KUBECONFIG or --context. `submit --dry-run` needs no cluster"
            ) from error
        settings.retries = False  # a repeated `create` would be refused as a duplicate
        return self._library.client.ApiClient(settings)

    def _request(self, verb: str, kind: str, **request: Any) -> Json:
        client = self._library.client
        if kind in _CORE_KINDS:
            send = getattr(client.CoreV1Api(self._client), f"{verb}_namespaced_{_CORE_KINDS[kind]}")
        else:  # the interface for custom objects serves any kind outside the core group
            method = f"{'get' if verb == 'read' else verb}_namespaced_custom_object"
            send = getattr(client.CustomObjectsApi(self._client), method)
            group, plural = _JOB_KINDS[kind]
            request |= {"group": group, "version": "v1", "plural": plural}
        with self._explained(f"{verb} a {kind}"):
            return json.loads(self._send(send, **request).data)

    def _send(self, send: Callable[..., Any], **request: Any) -> Any:
        return send(
            namespace=self.name, _preload_content=False, _request_timeout=_TIMEOUT, **request
        )

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        failed = f"cannot {action} in namespace {self.name} at {self._client.configuration.host}"
        try:
            yield
        except self._network_error as error:
            raise InterruptedRequestError(f"{failed}: {error}") from error
        except self._library.client.ApiException as error:
            message = f"{failed}: {_reason(error)}"
            if error.status == 404:
                raise AbsentError(message) from error
            if error.status == 401:
                raise InputError(f"{message}; log in to the cluster again") from error
            if error.status == 403:
                remedy = "k8s/base/access.yaml has the roles that users and drivers need"
                raise ForbiddenError(f"{message}; {remedy}") from error
            if error.status in (400, 409, 422):
                raise InputError(message) from error
            raise InterruptedRequestError(message) from error


def _reason(error: Any) -> str:
    try:
        return json.loads(error.body)["message"]
    except (KeyError, TypeError, ValueError):
        return str(error.reason)
