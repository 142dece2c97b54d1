"""Writes the manual's generated pages."""

from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
