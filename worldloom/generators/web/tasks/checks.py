"""The checks that compare an answer, or the last address, with a task's references."""

import re
from collections.abc import Sequence
from urllib.parse import parse_qsl, unquote, urlsplit

from worldloom.core.settings import Settings
from worldloom.generators.web.browser.hosts import endpoint

IMPOSSIBLE = "N/A"  # the answer to a task that cannot be done
_NUMBER = re.compile(r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?")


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
    """A number must not be part of another: "9" is in "009" and "9.00", but not "19" or "9.5"."""
    starts, ends = set[int](), set[int]()  # where a phrase would cut a number
    for number in _NUMBER.finditer(answer):
        whole, _, decimals = number[0].partition(".")
        zeros = len(whole[:-1]) - len(whole[:-1].lstrip("0"))
        point = number.start() + len(whole)
        starts.update(range(number.start() + zeros + 1, number.end()))
        ends.update(range(number.start() + 1, point))
        # References are often less precise than answers: 40.442 for 40.4424, or 3 for 3.1.
        rounds_down = len(decimals) == 1 and decimals < "5" and whole.strip("0")
        if decimals.strip("0") and not rounds_down:
            ends.update((point, point + 1))
    return any(
        match.start() not in starts and match.start() + len(phrase) not in ends
        for phrase in map(_plain, phrases)
        for match in re.finditer(f"(?={re.escape(phrase)})", answer)
    )


def _is_at(url: str, wanted: str) -> bool:
    """On the same host, at or below the path, and with at least the query's values.

    A fragment such as #/cart is the path of a single-page site, and any other is ignored.
    """
    (host, port), (wanted_host, wanted_port) = (endpoint(u) or ("", 0) for u in (url, wanted))
    is_same_host = host == wanted_host and (port == wanted_port or {port, wanted_port} == {80, 443})
    reached, goal = urlsplit(url), urlsplit(wanted)
    is_there = _is_below(reached.path, goal.path) and (
        not goal.fragment.startswith(("/", "!/")) or _is_below(reached.fragment, goal.fragment)
    )
    has_values = set(parse_qsl(goal.query)) <= set(parse_qsl(reached.query))
    return is_same_host and is_there and has_values


def _is_below(path: str, above: str) -> bool:
    path, above = (unquote(text).rstrip("/") for text in (path, above))
    return f"{path}/".startswith((f"{above}/", f"{above}?"))
