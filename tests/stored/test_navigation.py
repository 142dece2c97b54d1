"""A run whose facts, rewards and flaws predate today's rules of quality. Never make it again."""

from pathlib import Path

from worldloom.pipeline import verify
from worldloom.storage import records

STORED = Path(__file__).with_name("format-1-navigation")
ENGINE = "tests.runs:InProcess"


def test_it_verifies_because_later_rules_are_not_applied(monkeypatch):
    assert verify(STORED, engine=ENGINE).verified
    monkeypatch.setattr(records, "REVISION", 1)  # as if today's rules had been in force
    failed = {table for table, outcome in verify(STORED, engine=ENGINE).rows if outcome == "failed"}
    assert failed == {"episodes", "frames", "samples"}
