"""Writes the references of recipes, commands and Python. Run it with `make reference`."""

from manual import DOCS
from manual.references import references

for name, text in references().items():
    (DOCS / name).write_text(text, encoding="utf-8")
