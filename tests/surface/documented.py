"""The part of the Python surface that the docs show, which is the part that is promised."""

import re

from tests.docs.pages import EXAMPLES, PAGES, examples, prose
from tests.needs import ROOT
from tests.surface.comparing import REQUIRED

GENERATED = ("recipe", "cli", "python")
OWN_PARTS = (ROOT / "tests/own_parts.py").read_text("utf-8")


def documented_imports():
    """Each (module, name) that an example imports."""
    code = "".join(example.text for example in examples("python"))
    lines = re.findall(r"^from (worldloom[\w.]*) import (.*)", code, re.M)
    return [(module, name) for module, names in lines for name in re.findall(r"\w+", names)]


def documented(surface):
    """Names that the docs spell out, their classes, and all parameters of their functions."""
    pages = set(PAGES) - {"CHANGELOG.md", *(f"docs/reference/{name}.md" for name in GENERATED)}
    spans = [span for page in pages for span in re.findall(r"`([^`]*)`", prose(page))]
    code = " ".join([*spans, *(example.text for example in EXAMPLES), OWN_PARTS])
    words = set(re.findall(r"\w+", code))
    holders = {subject: subject.rpartition(".")[0] for subject in sorted(surface)}
    parameters = {s for s, holder in holders.items() if "function" in surface.get(holder, ())}
    named = {s for s in holders.keys() - parameters if s.rpartition(".")[2] in words}
    kept = named | {holders[subject] for subject in named}
    for subject, holder in holders.items():
        is_implied = subject in parameters or subject.endswith("__") or REQUIRED in surface[subject]
        if is_implied and holder in kept:
            kept.add(subject)
    return {subject: facts for subject, facts in surface.items() if subject in kept}
