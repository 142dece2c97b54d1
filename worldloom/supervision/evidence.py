"""The facts behind one sample of a graph dataset."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

from worldloom.supervision.formats import SAMPLE_FORMAT, SampleFormat


class Path(NamedTuple):
    """Actions, and the ids of the nodes that they join."""

    source: str
    target: str
    actions: tuple[str, ...]


class Evidence(NamedTuple):
    """The facts behind one sample, which are stored so that it can be checked and rewritten.

    `source` and `target` are node ids, and `answer` is the label. `options` and `details` must be
    JSON values.
    """

    source: str
    target: str
    actions: Sequence[str] | None
    answer: str
    options: Sequence[Any] | None = None
    details: Mapping[str, Any] = {}

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> Self:
        """What a stored sample holds."""
        details, options = json.loads(row["details"]), row["options"] and json.loads(row["options"])
        return cls(row["source"], row["target"], row["actions"], row["answer"], options, details)

    @property
    def replies(self) -> SampleFormat:
        """The format that `write` must give the sample's replies."""
        return SAMPLE_FORMAT.validate_python(self.details.get("replies"))

    @property
    def path(self) -> Path:
        return Path(self.source, self.target, tuple(self.actions or ()))

    @property
    def texts(self) -> Iterator[str]:
        """Every string in the evidence, and so the id of every node that it names."""
        return _texts_in(self)


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | Sequence):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts_in(item)
