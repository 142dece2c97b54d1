"""Counting a dataset's duplicates, masked replies and measures, a row at a time."""

import math
from collections import Counter, defaultdict

import numpy as np

from worldloom.core.seeds import content_hash, stable_id
from worldloom.supervision.audit.questions import Row, replies_of
from worldloom.supervision.audit.results import Contents, Distribution
from worldloom.supervision.audit.text import mentions


class Tally:
    """Keeps a few hashes and numbers of each row that it is given."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._samples: set[str] = set()
        self._splits: dict[str, list[str]] = defaultdict(list)  # of the rows with each prompt
        self._measures: dict[str, list[float]] = defaultdict(list)

    def add(self, row: Row) -> bool:
        """Count a row. Returns False if it is a duplicate."""
        texts = [message["content"] or "" for message in row["messages"] or ()]
        replies = replies_of(row)
        last = replies[-1][0] if replies else len(texts)
        images = (content_hash(image["bytes"]) for image in row["images"] or ())
        prompt = stable_id(*texts[:last], *images)
        sample = stable_id(prompt, *texts[last:])
        is_new = sample not in self._samples
        self._samples.add(sample)
        self._splits[prompt].append(row["split"])
        is_dialogue = len(replies) > 1
        self._counts.update(
            read=1,
            held_out=row["split"] != "train",
            duplicates=not is_new,
            replies=len(replies),
            masked_replies=sum(not is_target for _, is_target in replies),
            dialogues=is_dialogue,
            copied_answers=is_dialogue and mentions(row["answer"] or "", texts[last - 1]) > 0,
            not_measured=row["measures"] is None,
        )
        for name, value in row["measures"] or ():
            if value is not None and math.isfinite(value):
                self._measures[name].append(value)
        return is_new

    @property
    def has_dialogues(self) -> bool:
        return self._counts["dialogues"] > 0

    def contents(self) -> Contents:
        shared = (splits for splits in self._splits.values() if len(set(splits)) > 1)
        return Contents(
            **{name: int(count) for name, count in self._counts.items()},
            across_splits=sum(split != "train" for splits in shared for split in splits),
            measures={name: _distribution(self._measures[name]) for name in sorted(self._measures)},
        )


def _distribution(values: list[float]) -> Distribution:
    least, p5, median, p95, most = np.quantile(values, [0, 0.05, 0.5, 0.95, 1]).tolist()
    return Distribution(count=len(values), min=least, p5=p5, median=median, p95=p95, max=most)
