"""The user's JSON Lines files, read a line at a time."""

import hashlib
import json
from collections.abc import Generator, Iterable, Iterator
from typing import Any

from worldloom.core.errors import InputError
from worldloom.core.settings import Json
from worldloom.core.util.text import decode_lines
from worldloom.storage.files import Store

MOST_DEPTH = 100  # what reads a value later does so by recursion


def read_lines(url: str) -> Iterator[str]:
    store, name = Store.around(url)
    with store.open(name) as file:
        yield from decode_lines(file, url)


def text_hash(url: str) -> str:
    """The same for a file in any encoding and with any line ends."""
    digest = hashlib.sha256()
    for line in read_lines(url):
        digest.update(f"{line}\n".encode())
    return digest.hexdigest()[:32]


def json_lines(url: str) -> Generator[tuple[int, Json], None, None]:
    """Each line's number, from 1, and its object. Blank lines are passed over."""
    return json_objects(read_lines(url), url)


def json_objects(lines: Iterable[str], url: str) -> Generator[tuple[int, Json], None, None]:
    """As `json_lines`, for lines that have been read from `url`."""
    for number, line in enumerate(lines, start=1):
        if line.strip():
            record = None if line.strip() in ("{", "[") else parse_json(line, url, number)
            if not isinstance(record, dict):
                raise InputError(f"{url}, line {number}: each line should be one whole JSON object")
            yield number, record


def parse_json(text: str, url: str, first_line: int = 1) -> Any:
    too_deep = f"{url}, line {first_line}: this JSON is nested more than {MOST_DEPTH} levels deep"
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{url}, line {first_line + error.lineno - 1}: this is not JSON ({error.msg}: column "
            f"{error.colno}); if the writer was cut off, remove what it left unfinished"
        ) from error
    except RecursionError as error:
        raise InputError(too_deep) from error
    except ValueError as error:
        raise InputError(f"{url}, line {first_line}: this JSON cannot be read: {error}") from error
    if text.count("[") + text.count("{") > MOST_DEPTH and _is_too_deep(value):
        raise InputError(too_deep)
    return value


def _is_too_deep(tree: Any) -> bool:
    level: list[Any] = [[tree]]
    for _ in range(MOST_DEPTH + 1):
        children = (c for node in level for c in (node.values() if type(node) is dict else node))
        level = [child for child in children if isinstance(child, dict | list)]
    return bool(level)
