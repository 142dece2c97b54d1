"""Instances that the user lists in files, in place of drawn ones."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from pydantic import ValidationError

from worldloom.core.environment import Generator
from worldloom.core.errors import InputError
from worldloom.core.settings import Json, explain
from worldloom.storage.files import Store
from worldloom.storage.inputs import match_inputs
from worldloom.storage.lines import json_lines, text_hash
from worldloom.storage.log import Log
from worldloom.storage.records import Split

# Matches the place of a line in a file such as `tasks_test.jsonl` or `dev.jsonl`.
_HELD_OUT_FILE = re.compile(r"[/_.-](test|dev|val|valid|validation)\.\w+, line \d+$", re.IGNORECASE)


class FileInstance(NamedTuple):
    location: str  # its file and line
    instance: Json


def instance_files(generator: Generator) -> dict[str, str]:
    """The URLs that `instances.path` matches, and the hashes of their text."""
    urls = match_inputs(generator.instances.path)[1] if generator.instances else []
    for url in urls:
        if Store(url).is_folder():
            raise InputError(f"{url} is a folder; name the files, as in {url}/*.jsonl")
    return {url: text_hash(url) for url in urls}


def check_pinned(name: str, generator: Generator, log: Log) -> None:
    """Once an environment has scenes, its files must stay as they were."""
    files = instance_files(generator)
    if any(block.environment == name and block.root == log.url for block in log.blocks.values()):
        pinned = {digest for manifest in log.manifests for digest in manifest.texts.values()}
        for url, digest in files.items():
            if digest not in pinned:
                raise InputError(
                    f"{url} is new or has changed since the run read its instances; put it back, "
                    "or write to another output"
                )


def held_out_by_files(listed: Mapping[str, Sequence[FileInstance]]) -> dict[str, Split]:
    """The scenes that have a task in a benchmark's test or validation file. Test comes first."""
    splits: dict[str, Split] = {}
    for scene, instances in listed.items():
        matches = (_HELD_OUT_FILE.search(instance.location) for instance in instances)
        if words := {match[1].lower() for match in matches if match}:
            splits[scene] = "test" if "test" in words else "validation"
    return splits


def held_out_by_names(inputs: Iterable[str]) -> dict[str, Split]:
    """The inputs named as held out, such as `test`, `tasks_dev` or `test-00000-of-00001`."""
    words = {name: set(re.split(r"[/_.-]", name.lower())) for name in inputs}
    return {
        name: "test" if "test" in words[name] else "validation"
        for name in words
        if words[name] & {"test", "dev", "val", "valid", "validation"}
    }


def read_listed(generator: Generator, urls: Collection[str]) -> dict[str, list[FileInstance]]:
    """The instances of each scene, by its name."""
    listed: dict[str, list[FileInstance]] = defaultdict(list)
    for url in urls:
        for number, line in json_lines(url):
            location = f"{url}, line {number}"
            try:
                scene, instance = generator.read_instance(line)
            except ValidationError as error:
                first = error.errors()[0]
                key = ".".join(map(str, ("instance", *first["loc"])))
                raise InputError(f"{location}: {key}: {explain(first)}") from error
            except ValueError as error:
                raise InputError(f"{location}: {error}") from error
            listed[scene].append(FileInstance(location, instance))
    if not listed:
        raise InputError(f"{', '.join(urls)} holds no instances")
    return dict(listed)
