"""One self-contained HTML file that shows a run, or compares several."""

from worldloom.report.writing import write_report

__all__ = ["write_report"]
