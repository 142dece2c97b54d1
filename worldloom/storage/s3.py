"""s3fs, made to wait out interruptions and to say plainly what is wrong with its settings."""

import asyncio
import errno
import os
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import fsspec
import s3fs
from botocore.exceptions import BotoCoreError

from worldloom.core.errors import InputError, WorldloomError
from worldloom.storage.retries import TRANSIENT_STATUSES, Backoff, is_transient

_TRANSIENT_CODES = {"ConditionalRequestConflict", "IncompleteBody", "RequestTimeout", "SlowDown"}
_CREDENTIALS = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"

_clients: dict[tuple[object, ...], "PatientS3"] = {}
# A forked child has its parent's event loop, but not the thread that turns it.
os.register_at_fork(after_in_child=fsspec.asyn.reset_lock)


def client() -> "PatientS3":
    """This process's client for the AWS settings in force.

    A parent's clients stay in the table, since collecting one would close the parent's sockets.
    """
    key = (os.getpid(), *((name, os.environ[name]) for name in os.environ if name[:4] == "AWS_"))
    if key not in _clients:
        config = {"retries": {"total_max_attempts": 1}, "max_pool_connections": 32}
        config |= fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        made = PatientS3(
            config_kwargs=config,
            max_concurrency=1,  # or each read would first ask for the size
            use_listings_cache=False,
            skip_instance_cache=True,
        )
        _clients.setdefault(key, made)
    return _clients[key]


class PatientS3(s3fs.S3FileSystem):
    """Judges each request where it is made: higher up, s3fs takes most errors for absence."""

    retries = 1

    async def _call_s3(self, method: str, *extras: Any, **request: Any) -> Any:
        call = partial(super()._call_s3, method, *extras, **request)
        return await self._judged(call, method, request.get("Bucket", ""))

    async def _lsdir(self, path: str, *arguments: Any, **options: Any) -> Any:
        """Older versions of s3fs list without going through `_call_s3`."""
        call = partial(super()._lsdir, path, *arguments, **options)
        return await self._judged(call, "list_objects_v2", self.split_path(path)[0])

    async def _mkdir(self, path: str, *arguments: Any, **options: Any) -> None:
        """S3 has no folders, and a misspelt bucket must not come into being."""

    async def _judged(self, call: Callable[[], Awaitable[Any]], method: str, bucket: str) -> Any:
        backoff = Backoff(f"s3://{bucket}")
        while True:
            try:
                return await call()
            except WorldloomError:
                raise
            except Exception as error:
                code, status = _reply(error)
                if is_transient(error) or code in _TRANSIENT_CODES or status in TRANSIENT_STATUSES:
                    await asyncio.sleep(backoff.after(error))
                elif code == "PreconditionFailed":
                    raise FileExistsError(errno.EEXIST, "it exists already") from error
                elif status == 507:
                    raise OSError(errno.ENOSPC, "the store is full") from error
                elif fault := _fault_in_settings(error, method):
                    endpoint = f" at {self._s3.meta.endpoint_url}" if self._s3 else ""
                    raise InputError(f"cannot use s3://{bucket}{endpoint}: {fault}") from error
                else:
                    raise


def _reply(error: Exception) -> tuple[str, int]:
    """S3's own error code and the HTTP status, if the server answered at all."""
    response = getattr(error.__cause__, "response", None) or {}
    code = response.get("Error", {}).get("Code", "")
    return code, response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


def _fault_in_settings(error: Exception, method: str) -> str | None:
    code, status = _reply(error)
    if code == "NoSuchBucket" or (status == 404 and method == "head_bucket"):
        return "there is no such bucket; correct its name, or create it first"
    if status in (401, 403) or code in ("ExpiredToken", "InvalidToken"):
        return f"access was refused ({code}); {_CREDENTIALS}, and what they permit"
    if code in ("AuthorizationHeaderMalformed", "PermanentRedirect"):
        return f"{error}; check AWS_DEFAULT_REGION"
    if code == "InvalidBucketName":
        return "that is not a valid name for a bucket"
    if isinstance(error, BotoCoreError | ValueError):
        cause = " ".join(str(error).split())
        return f"{cause}; {_CREDENTIALS}" if "credentials" in cause.lower() else cause
    return None
