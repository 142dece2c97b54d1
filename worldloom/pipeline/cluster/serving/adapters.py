"""Asking a managed vLLM server what it serves, and giving it an adapter while it runs."""

import json
from pathlib import Path

import urllib3

from worldloom.core.errors import WorldloomError

SERVER_PORT = 8000  # in a pod
# With this, vLLM offers the two requests below.
RUNTIME_UPDATES = {"VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1"}

_LOADING_SECONDS = 300


def served_names(url: str, key: str | None) -> list[str] | None:
    """The names of a replica's weights, or None while it does not answer."""
    try:
        if (response := _request(url, "models", key)).status in (401, 403):
            raise WorldloomError(f"{url} refuses the model's `api_key`, or the lack of one")
        return [card["id"] for card in response.json()["data"]] if response.status == 200 else None
    except (urllib3.exceptions.HTTPError, ValueError, LookupError, TypeError):
        return None


def swap_adapter(url: str, key: str | None, version: str, folder: Path) -> bool:
    """Have a replica serve this adapter in place of earlier rounds'. Returns whether it does."""
    if (names := served_names(url, key)) is None or version in names:
        return names is not None
    try:
        _request(url, "load_lora_adapter", key, {"lora_name": version, "lora_path": str(folder)})
        if is_loaded := version in (served_names(url, key) or ()):
            for name in (name for name in names[1:] if name.startswith("round-")):
                _request(url, "unload_lora_adapter", key, {"lora_name": name})
    except urllib3.exceptions.HTTPError:
        return False
    return is_loaded


def _request(
    url: str, path: str, key: str | None, body: dict[str, str] | None = None
) -> urllib3.BaseHTTPResponse:
    headers = {"Authorization": f"Bearer {key.strip()}"} if key else {}
    with urllib3.PoolManager(retries=False, timeout=_LOADING_SECONDS if body else 10) as pool:
        method, data = ("POST", json.dumps(body)) if body else ("GET", None)
        headers["Content-Type"] = "application/json"
        return pool.request(method, f"{url}/{path}", body=data, headers=headers)
