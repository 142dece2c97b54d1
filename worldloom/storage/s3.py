"""s3fs, made to wait out interruptions and to say plainly what is wrong with its settings."""

import errno
import os
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

import fsspec
import s3fs
from botocore.exceptions import BotoCoreError, CredentialRetrievalError
from tenacity import AsyncRetrying, retry_if_exception

from worldloom.core.errors import InputError, WorldloomError
from worldloom.storage.files import CONNECTIONS
from worldloom.storage.retries import TRANSIENT_STATUSES, Backoff, is_transient

_TRANSIENT_CODES = {"ConditionalRequestConflict", "IncompleteBody", "RequestTimeout", "SlowDown"}
_PART_BYTES, _MOST_PARTS = 16 << 20, 10_000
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
        new_client = PatientS3(
            config_kwargs=config,
            max_concurrency=1,  # or each read would first ask for the size
            use_listings_cache=False,
            skip_instance_cache=True,
        )
        _clients.setdefault(key, new_client)
    return _clients[key]


class PatientS3(s3fs.S3FileSystem):
    """Classifies each request's error where it is raised: higher up, s3fs takes most for absence.

    The public hooks cannot do this. botocore's retries and `s3fs.set_custom_error_handler` count
    attempts instead of seconds and cannot change an error, and the handler would also apply to the
    trainer's own clients.
    """

    retries = 1

    async def _call_s3(self, method: str, *extras: Any, **request: Any) -> Any:
        call = partial(super()._call_s3, method, *extras, **request)
        return await self._request(call, method, request.get("Bucket", ""))

    async def _lsdir(self, path: str, *arguments: Any, **options: Any) -> Any:
        """Before 2026.9, s3fs lists without `_call_s3`. Trainers' `datasets` pins such versions."""
        call = partial(super()._lsdir, path, *arguments, **options)
        return await self._request(call, "list_objects_v2", self.split_path(path)[0])

    async def _put_file(self, lpath: str, rpath: str, *arguments: Any, **options: Any) -> None:
        """One connection carries about 90 MB/s, so a large file's parts go up together."""
        part = max(_PART_BYTES, Path(lpath).stat().st_size // _MOST_PARTS + 1)
        options |= {"chunksize": part, "max_concurrency": CONNECTIONS}
        await super()._put_file(lpath, rpath, *arguments, **options)

    async def _mkdir(self, path: str, *arguments: Any, **options: Any) -> None:
        """S3 has no folders, and a misspelt bucket must not be created."""

    async def _request(self, call: Callable[[], Awaitable[Any]], method: str, bucket: str) -> Any:
        backoff = Backoff(f"s3://{bucket}")
        try:
            return await AsyncRetrying(retry=retry_if_exception(_is_transient), wait=backoff)(call)
        except WorldloomError:
            raise
        except Exception as error:
            code, status = _reply(error)
            if code == "PreconditionFailed":
                raise FileExistsError(errno.EEXIST, "it exists already") from error
            if status == 507:
                raise OSError(errno.ENOSPC, "the store is full") from error
            if fault := _fault_in_settings(error, method):
                endpoint = f" at {self._s3.meta.endpoint_url}" if self._s3 else ""
                raise InputError(f"cannot use s3://{bucket}{endpoint}: {fault}") from error
            raise


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, WorldloomError):  # a listing's inner request has already been retried
        return False
    if isinstance(error, CredentialRetrievalError):  # an agent's outage, and not a wrong command
        return "container" in error.kwargs["provider"]
    code, status = _reply(error)
    return is_transient(error) or code in _TRANSIENT_CODES or status in TRANSIENT_STATUSES


def _reply(error: BaseException) -> tuple[str, int]:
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
