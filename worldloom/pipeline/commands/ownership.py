"""Evidence that Worldloom wrote a file in a run. A name that looks right is never enough."""

import hashlib
import pickle
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from pydantic import ValidationError

from worldloom.storage.files import Store, is_url
from worldloom.storage.records import WorkRecord

_SIGNATURE_BYTES = 32  # of a letter in a mailbox, which a pickle follows
_CHUNK = 64 << 20


def is_shard(store: Store, name: str) -> bool:
    """A shard is named by the hash of its content."""
    digest = hashlib.sha256()
    with suppress(FileNotFoundError), store.open(name) as file:
        while chunk := file.read(_CHUNK):
            digest.update(chunk)
    return digest.hexdigest()[:32] == PurePosixPath(name).stem


def parse_task_records(files: Mapping[str, bytes]) -> dict[str, WorkRecord]:
    """Those of the files that a resume could read as a task record."""
    records = {}
    for name, data in files.items():
        with suppress(ValidationError):
            records[name] = WorkRecord.model_validate_json(data)
    return records


def is_task_record(record: WorkRecord, data: bytes) -> bool:
    """Most JSON objects parse as a record, but only a real one is written back byte for byte."""
    return data != b"{}" and data == record.model_dump_json(exclude_defaults=True).encode()


def is_mail(store: Store, name: str) -> bool:
    """A mailbox holds a flag and signed pickles."""
    start = store.read_range(name, 0, _SIGNATURE_BYTES + 3)
    if name.endswith("/open"):
        return start == b"open"
    header = re.escape(pickle.PROTO) + b"." + re.escape(pickle.FRAME)
    return bool(re.fullmatch(header, start[_SIGNATURE_BYTES:], re.DOTALL))


def is_behind_link(store: Store, name: str) -> bool:
    """Worldloom makes no links in a run, so what one leads to may belong to anyone."""
    if is_url(store.url):
        return False
    root = Path(store.url).resolve()
    return (root / name).resolve() != root / name
