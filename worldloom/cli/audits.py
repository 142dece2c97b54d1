"""Prints the result of `audit`."""

from worldloom.cli.layout import table
from worldloom.supervision.audit.results import FEWEST_QUESTIONS, Audit, Slice


def show_audit(audit: Audit) -> None:
    for dataset in audit.datasets:
        print(f"\n{dataset.name}: {dataset.verdict}\n")
        for part in dataset.slices:
            _show_slice(part)
        for remark in dataset.remarks:
            print(f"  {remark}")
    print()
    table(["dataset", "verdict"], [[dataset.name, dataset.verdict] for dataset in audit.datasets])
    if any(dataset.verdict == "too small" for dataset in audit.datasets):
        print(f"With fewer than {FEWEST_QUESTIONS} questions of a type, shortcuts go unnoticed.")


def _show_slice(part: Slice) -> None:
    shares = ", ".join(f"{answer!r} {share:.0%}" for answer, share in part.answers.items())
    counts = f"{part.questions:,} questions, {part.distinct_answers:,} different answers"
    print(f"  {part.label}: {counts}{f' ({shares})' if shares else ''}\n")
    rows = [
        [
            baseline.name,
            baseline.metric,
            baseline.value,
            f"{baseline.low:.1%} to {baseline.high:.1%}",
            baseline.chance,
            "SHORTCUT" if baseline.flagged else " ",
        ]
        for baseline in part.baselines
    ]
    table(["baseline", "metric", "score", "95% interval", "chance", ""], rows)
