"""The checks that compare an answer, or the last address, with a task's references."""

import re
from collections.abc import Sequence
from urllib.parse import parse_qsl, unquote, urlsplit

from worldloom.core.settings import Settings
from worldloom.generators.web.browser.hosts import endpoint

IMPOSSIBLE = "N/A"  # the answer to a task that cannot be done


class Checks(Settings):
    """A task is done if all that are given pass."""

    exact: str | None = None
    includes: list[list[str]] = []  # one phrase of each list
    urls: list[str] = []  # any one of them
    judged: bool = False
    reference: str | None = None  # for the judge

    def pass_unjudged(self, answer: str, url: str) -> bool:
        answer = _plain(answer)
        return (
            (self.exact is None or answer == _plain(self.exact))
            and all(_includes(answer, phrases) for phrases in self.includes)
            and (not self.urls or any(_is_at(url, wanted) for wanted in self.urls))
        )


def _plain(text: str) -> str:
    text = text.strip()
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'"
    return (text[1:-1] if is_quoted else text).lower()


def _includes(answer: str, phrases: Sequence[str]) -> bool:
    """A number must not be part of a longer one: "10" does not include "0"."""

    def pattern(phrase: str) -> str:
        before = r"(?<!\d)(?<!\d[.,])" if phrase[:1].isdigit() else ""
        return before + re.escape(phrase) + (r"(?!\d)" if phrase[-1:].isdigit() else "")

    return any(re.search(pattern(_plain(phrase)), answer) for phrase in phrases)


def _is_at(url: str, wanted: str) -> bool:
    """On the same host, at or below the path, and with at least the query's values."""
    (host, port), (wanted_host, wanted_port) = (endpoint(u) or ("", 0) for u in (url, wanted))
    is_same_host = host == wanted_host and (port == wanted_port or {port, wanted_port} == {80, 443})
    reached, goal = urlsplit(url), urlsplit(wanted)
    path, below = (unquote(parts.path).rstrip("/") + "/" for parts in (reached, goal))
    has_values = set(parse_qsl(goal.query)) <= set(parse_qsl(reached.query))
    return is_same_host and path.startswith(below) and has_values
