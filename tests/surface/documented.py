"""The part of the Python surface that the docs show, which is the part that is promised."""

import re

from tests.docs.pages import EXAMPLES, PAGES, examples, prose
from tests.needs import ROOT
from tests.surface.comparing import REQUIRED

OWN_PARTS = (ROOT / "tests/own_parts.py").read_text("utf-8")


def documented_imports():
    """Each (module, name) that an example imports."""
    code = "".join(example.text for example in examples("python"))
    lines = re.findall(r"^from (worldloom[\w.]*) import (.*)", code, re.M)
    return [(module, name) for module, names in lines for name in re.findall(r"\w+", names)]


def documented(surface):
    """Names that the docs spell out, their classes, and all parameters of their functions."""
    pages = set(PAGES) - {"CHANGELOG.md", "docs/reference.md"}
    spans = [span for page in pages for span in re.findall(r"`([^`]*)`", prose(page))]
    code = " ".join([*spans, *(example.text for example in EXAMPLES), OWN_PARTS])
    words = set(re.findall(r"\w+", code))
    kept = set()
    for subject, facts in sorted(surface.items()):
        holder, _, name = subject.rpartition(".")
        if "function" in surface.get(holder, ()):
            is_kept = holder in kept
        else:
            is_implied = name.startswith("__") or REQUIRED in facts
            is_kept = name in words or (is_implied and holder in kept)
        if is_kept:
            kept |= {subject, holder}
    return {subject: facts for subject, facts in surface.items() if subject in kept}
