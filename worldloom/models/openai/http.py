"""One request to a server, and what its failure means."""

import json
import math
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3

from worldloom.core.errors import InputError
from worldloom.core.settings import Json

_CONNECT_SECONDS = 10.0
_LONGEST_CAUSE = 400


class HttpError(Exception):
    def __init__(self, cause: str, status: int = 0, retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.status = status
        self.retry_after = retry_after


class BusyError(HttpError):
    """The server is well, and asks us to wait."""


class DownError(HttpError):
    """The server is out of reach."""


class BrokenError(HttpError):
    """The server took the request and failed or hung, for which either may be to blame."""


class SetupError(HttpError):
    """The server answers, but is not the one that the settings describe."""


class RefusedError(HttpError):
    """The server will never take this request."""


_BY_STATUS = {
    **dict.fromkeys((409, 425, 429, 529), BusyError),
    **dict.fromkeys((502, 503), DownError),
    **dict.fromkeys((401, 402, 403, 404, 405, 407, 501), SetupError),
    408: BrokenError,
}


class Connection:
    """Threads may share it. `path` starts with a slash if it lies beside the API, not below it."""

    def __init__(self, url: str, key: str | None, timeout: float, size: int) -> None:
        if key and not (key.isascii() and key.isprintable()):  # or the library's error quotes it
            raise InputError("`api_key` holds a line break, or another character that no key has")
        self.url = url
        self._key = key
        self._timeout = timeout
        parts = urlsplit(url)
        proxy = None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)
        manager = partial(urllib3.ProxyManager, proxy) if proxy else urllib3.PoolManager
        self._pool: urllib3.PoolManager = manager(maxsize=size)

    def ask(self, path: str, body: Json | None = None, timeout: float = math.inf) -> Json:
        beside = path.startswith("/")
        url = self.url.removesuffix("/v1") + path if beside else f"{self.url}/{path}"
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        seconds = min(timeout, self._timeout)
        try:
            response = self._pool.request(
                "GET" if body is None else "POST",
                url,
                json=body,
                headers=headers,
                timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=seconds),
                retries=False,
                redirect=False,  # which could carry the key elsewhere
            )
        except urllib3.exceptions.ReadTimeoutError as error:
            remedy = " (for a slow model, raise its `timeout`)" * (seconds == self._timeout)
            raise BrokenError(f"no answer in {seconds:g} s{remedy}", 408) from error
        except urllib3.exceptions.SSLError as error:
            raise (SetupError if "CERTIFICATE" in str(error) else DownError)(str(error)) from error
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise DownError(str(error.__cause__ or error.args[-1])) from error
        text = response.data.decode(errors="replace")
        if response.status >= 300:
            raise self._failure(response.status, text, response.headers.get("Retry-After"))
        try:
            parsed = json.loads(text)
        except ValueError:
            parsed = None
        if isinstance(parsed, list):  # as some services list their models
            return {"data": parsed}
        return parsed if isinstance(parsed, dict) else {"text": text}

    def quoted(self, text: str) -> str:
        """A server's words, fit to be shown and stored. They may repeat the key."""
        text = text.replace(self._key, "…") if self._key else text
        return " ".join(text.split())[:_LONGEST_CAUSE]

    def _failure(self, status: int, text: str, retry_after: str | None) -> HttpError:
        with suppress(ValueError, LookupError, TypeError):
            text = str(json.loads(text)["error"]["message"])
        usual = BrokenError if status >= 500 else RefusedError if status >= 400 else SetupError
        cause = f"status {status}: {self.quoted(text)}".removesuffix(": ")
        if seconds := seconds_until(retry_after):
            cause += f"; Retry-After asks for a wait of {seconds:,.0f} s"
        return _BY_STATUS.get(status, usual)(cause, status, seconds)


def seconds_until(retry_after: str | None) -> float | None:
    """The header holds a number of seconds or a date."""
    with suppress(ValueError, TypeError):
        seconds = float(retry_after or "")
        return max(0.0, seconds) if math.isfinite(seconds) else None
    with suppress(ValueError, TypeError):
        return max(0.0, parsedate_to_datetime(retry_after or "").timestamp() - time.time())
    return None
