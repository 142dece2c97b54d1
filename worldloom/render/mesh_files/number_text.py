"""Numbers as older exporters print them."""

import re

# Windows' C library prints infinity and NaN as 1.#INF00, -1.#IND, 1.#QNAN or -nan(ind).
_NOT_FINITE = re.compile(r"[-+]?(?:1[.,]#\w*|nan\(\w*\))", re.IGNORECASE)


def parse_number(word: str) -> float:
    """Also reads a decimal comma, which an exporter takes from its user's locale."""
    try:
        return float(word)
    except ValueError:
        if _NOT_FINITE.fullmatch(word):
            return float("nan")
        return float(re.sub(r"(?<=\d),(?=\d)", ".", word))
