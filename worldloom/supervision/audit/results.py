"""What an audit finds. `worldloom audit --json` prints these, and a run's notes store them."""

from typing import Literal

from pydantic import computed_field

from worldloom.storage.records import Record

Form = Literal["choice", "class", "number", "text"]
Verdict = Literal["flagged", "passed", "too small", "no questions"]

FEWEST_QUESTIONS = 50  # with fewer, even a baseline that doubles a chance of 25% may go unflagged
_MOST_LEAKED = 0.01  # of the held-out samples


class BaselineScore(Record):
    """One baseline's mean score on `count` questions, with its 95% interval."""

    name: str
    metric: str
    value: float
    low: float
    high: float
    chance: float
    count: int
    p_value: float
    flagged: bool

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%}), chance {self.chance:.1%}"


class Slice(Record):
    """A dataset's questions of one environment, `details.question` and form."""

    environment: str | None
    question: str | None
    form: Form
    questions: int
    distinct_answers: int
    answers: dict[str, float]  # the shares of the commonest
    baselines: list[BaselineScore]

    @property
    def label(self) -> str:
        return ", ".join(filter(None, [self.environment, self.question, self.form]))

    @property
    def best(self) -> BaselineScore | None:
        """The baseline furthest above its chance level, of the flagged ones if there are any."""
        return max(self.baselines, key=lambda b: (b.flagged, b.value - b.chance), default=None)


class Distribution(Record):
    """The values of one of `samples.measures`."""

    count: int
    min: float
    p5: float
    median: float
    p95: float
    max: float


class Contents(Record):
    """Counts over the samples that were read."""

    read: int
    held_out: int  # in the validation and test splits
    duplicates: int  # that repeat an earlier sample's messages and images
    across_splits: int  # held-out samples whose prompt is in another split too
    replies: int
    masked_replies: int
    dialogues: int
    copied_answers: int  # dialogues whose last answer is stated in their last observation
    not_measured: int  # whose `measures` is null
    measures: dict[str, Distribution]


class DatasetAudit(Record):
    """All that was found of one dataset."""

    name: str
    digest: str  # of the dataset's rows, to tell whether the audit is still current
    samples: int
    contents: Contents
    slices: list[Slice]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def flags(self) -> list[str]:
        """A sentence for each fault."""
        flags = [
            f"{part.label}: '{baseline.name}' scores {baseline}"
            for part in self.slices
            for baseline in part.baselines
            if baseline.flagged
        ]
        leaked, held_out = self.contents.across_splits, self.contents.held_out
        if leaked > _MOST_LEAKED * held_out:
            flags.append(f"{leaked:,} of {held_out:,} held-out prompts are in another split too")
        return flags

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        """A dataset is too small if most of its questions are in slices that are."""
        sizes = [part.questions for part in self.slices]
        if self.flags:
            return "flagged"
        if not sizes:
            return "no questions"
        tested = sum(size for size in sizes if size >= FEWEST_QUESTIONS)
        return "passed" if 2 * tested > sum(sizes) else "too small"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def remarks(self) -> list[str]:
        """The contents in words, as the terminal, the report and the dataset card show them."""
        contents = self.contents
        read = f"{contents.read:,} of {self.samples:,} samples read"
        remarks = [
            f"{read}: {contents.duplicates:,} duplicates, {contents.across_splits:,} across splits"
        ]
        if contents.dialogues:
            masked = contents.masked_replies / contents.replies
            remarks.append(f"{masked:.1%} of {contents.replies:,} replies are masked")
            remarks.append(
                f"{contents.copied_answers:,} of {contents.dialogues:,} dialogues end with an "
                "answer that their last observation states"
            )
        remarks += [
            f"{name}: median {d.median:.3g}, 5% to 95% {d.p5:.3g} to {d.p95:.3g}, "
            f"range {d.min:.3g} to {d.max:.3g}"
            for name, d in contents.measures.items()
        ]
        if contents.not_measured:
            remarks.append(f"answerability not measured for {contents.not_measured:,} samples")
        return remarks


class Audit(Record):
    """What `worldloom.pipeline.audit` returns."""

    datasets: list[DatasetAudit]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def flagged(self) -> bool:
        return any(dataset.flags for dataset in self.datasets)
