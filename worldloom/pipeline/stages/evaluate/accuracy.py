"""From graded replies to a dataset's metrics. An unreadable reply scores 0."""

import bisect
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

from worldloom.core.settings import Json
from worldloom.core.util.intervals import Estimate, share_of
from worldloom.storage.metrics import Metric
from worldloom.supervision.audit.results import Slice
from worldloom.supervision.grading.questions import Question

REPLY_COLUMNS = ("sample", "scene", "policy", "score", "error", "slices")

_OVERLAPS = (0.0, 0.25, 0.5, 0.75, 1.0)


def slices_of(question: Question) -> Json:
    """The groups that a question belongs to, in each of which accuracy is also measured."""
    sample = question.sample
    details = json.loads(sample["details"])
    slices = {
        "environment": sample["environment"],
        "question": details.get("question"),
        "motion": details.get("motion"),
        "length": len(sample["actions"] or ()) or None,
    }
    if (overlap := dict(sample["measures"] or ()).get("overlap")) is not None:
        above = bisect.bisect(_OVERLAPS, overlap, 1, len(_OVERLAPS) - 1)
        slices["overlap"] = f"{_OVERLAPS[above - 1]:.2f} to {_OVERLAPS[above]:.2f}"
    # The last turn of a dialogue often only copies the pose that the model was just shown.
    if (turns := sum(message["role"] == "assistant" for message in sample["messages"])) > 1:
        slices["turn"] = {1: "first", turns: "last"}.get(question.turn, "later")
    return {name: value for name, value in slices.items() if isinstance(value, str | int)}


def dataset_metrics(
    dataset: str, split: str, replies: Sequence[Json], baselines: Sequence[Slice]
) -> Iterator[Metric]:
    """`accuracy` and `unreadable`, `accuracy_under` for each slice, and each `baseline`."""
    policy = ", ".join(dict.fromkeys(reply["policy"] for reply in replies))

    def metric(name: str, estimate: Sequence[float], **condition: object) -> Metric:
        labels = {"split": split, "policy": policy, "condition": {"dataset": dataset, **condition}}
        return Metric(name, *estimate, **labels)  # type: ignore[arg-type]

    yield metric("accuracy", _accuracy(replies))
    unreadable = [reply["error"] is not None for reply in replies]
    yield metric("unreadable", share_of(unreadable, _clusters(replies)))
    slices: dict[str, dict[str | int, list[Json]]] = defaultdict(lambda: defaultdict(list))
    for reply in replies:
        for name, value in json.loads(reply["slices"]).items():
            slices[name][value].append(reply)
    if len(slices["environment"]) == 1:
        del slices["environment"]
    for name, groups in slices.items():
        for value in sorted(groups, key=lambda value: (isinstance(value, str), value)):
            yield metric("accuracy_under", _accuracy(groups[value]), **{name: value})
    for part in baselines:
        for score in part.baselines:
            estimate = score.value, score.low, score.high, score.count
            yield metric(
                "baseline", estimate, baseline=score.name, questions=part.label, chance=score.chance
            )


def _accuracy(replies: Sequence[Json]) -> Estimate:
    """Wilson's interval is a cautious one for partial credit, which varies less than 0 or 1."""
    return share_of([reply["score"] for reply in replies], _clusters(replies))


def _clusters(replies: Sequence[Json]) -> list[str]:
    """Questions about one scene are alike. With a single scene, only a dialogue's turns are."""
    scenes = [reply["scene"] for reply in replies]
    return scenes if len(set(scenes)) > 1 else [reply["sample"] for reply in replies]
