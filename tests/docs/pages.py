"""The manual's pages, and the examples in them."""

import re
from typing import NamedTuple

from tests.needs import ROOT

PAGES = {
    str(path.relative_to(ROOT)): path.read_text("utf-8")
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}
_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


class Example(NamedTuple):
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def file(self):
        """The name that its first line tells the reader to save it under, if it does."""
        found = re.match(r"# (\S+\.\w+)\n", self.text)
        return found and found[1]


EXAMPLES = [
    Example(page, text.count("\n", 0, found.start()) + 1, *found.groups())
    for page, text in PAGES.items()
    for found in _FENCED.finditer(text)
]


def examples(language, page=None):
    return [e for e in EXAMPLES if e.language == language and page in (None, e.page)]


def prose(page):
    return _FENCED.sub("", PAGES[page])


def save_files(page, folder):
    for example in EXAMPLES:
        if example.page == page and example.file:
            (folder / example.file).write_text(example.text, "utf-8")
