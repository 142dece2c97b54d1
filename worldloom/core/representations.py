"""Facts as text, in three representations, and text as facts again.

Parsing never fails: what is not understood claims nothing. It keeps repeated and contradictory
claims, so that whoever scores them can see those.
"""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from worldloom.core.explanations import listed
from worldloom.core.facts import Board, Fact, Place, Terms, origin_among

Representation = Literal["natural", "symbolic", "structured"]

_NUMBER = r"-?\d{1,9}(?:\.\d{1,9})?"
_SENTENCE_END = re.compile(r"\.(?!\d)|[;\n]")
_STATEMENT = re.compile(r"(?:(?:the|an?|another|some) )?(.+?) (is|are) (.+)")
_PREDICATE = re.compile(r"\b(at|is) ?\(([^()]*)\)")


def write_facts(facts: Sequence[Fact], terms: Terms, representation: Representation) -> str:
    if representation == "natural":
        return _write_sentences(facts, terms)
    if representation == "structured":
        return _write_record(facts)
    return _write_board(facts, terms.board) if terms.board else _write_predicates(facts)


def parse_facts(
    text: str, terms: Terms, representation: Representation, origin: Place | None = None
) -> list[Fact]:
    """What a text claims. `origin` places `terms.origin` for sentences that do not say where."""
    if representation == "natural":
        return _parse_sentences(text, terms, origin)
    if representation == "structured":
        return _parse_record(text, terms)
    return _parse_board(text, terms.board) if terms.board else _parse_predicates(text, terms)


def explain(terms: Terms, representation: Representation) -> str:
    """How to write a state, for a prompt. It gives away nothing about any state."""
    names = [axis.name for axis in terms.axes]
    slots = [name.upper() for name in names]
    unit = terms.unit.rpartition("/")[2]
    measured = f" Places are ({', '.join(names)}) in {unit}"
    measured += ", from 0 at the top left." if terms.board else "."
    conditions = f" A condition is one of: {', '.join(terms.conditions)}." * bool(terms.conditions)
    if representation == "natural":
        offsets = listed([f"N {unit} {axis.more}" for axis in terms.axes])
        place = ", ".join(f"{name} N" for name in names)
        how = f'a sentence for each thing, as in "The THING is {offsets} the {terms.origin}."'
        how += f' Begin with "The {terms.origin} is at {place}."' * bool(terms.board)
    elif representation == "structured":
        how = f'JSON, as in {{"THING": [{", ".join(slots)}]}}, with a list for several values.'
    elif terms.board:
        legend = (
            f"{s} {' with '.join(sorted(things))}" for s, things in terms.board.symbols.items()
        )
        blanks = " and ".join(sorted(set("".join(terms.board.background))))
        symbols = f"{', '.join(legend)}; other cells are {blanks}"
        return f"A state is written as a grid, with a line for each row: {symbols}."
    else:
        how = f"at(THING, {', '.join(slots)}) for each thing"
        how += ", and is(THING, CONDITION)." if terms.conditions else "."
    return f"A state is written as {how}{measured}{conditions}"


def _plain(number: float) -> float:
    """Without the noise of subtraction, and without a point if it is whole."""
    number = round(float(number), 6)
    return int(number) if number.is_integer() else number


def _write_sentences(facts: Sequence[Fact], terms: Terms) -> str:
    origin = origin_among(facts, terms) or (0,) * len(terms.axes)
    counts = Counter(thing for thing, value in facts if not isinstance(value, str))
    sentences = []
    for thing, value in facts:
        if isinstance(value, str):
            predicate = value
        elif thing == terms.origin:
            predicate = f"at {write_place(value, terms)}"
        else:
            predicate = f"{write_offsets(value, origin, terms)} the {terms.origin}"
        article, verb = ("An" if thing[0] in "aeiou" else "A"), "is"
        if terms.is_plural(thing):
            article, verb = "Some", "are"
        sentences.append(f"{article if counts[thing] > 1 else 'The'} {thing} {verb} {predicate}.")
    return " ".join(sentences) or "Nothing to name."


def write_place(place: Place, terms: Terms) -> str:
    """As in "row 1, column 2"."""
    pairs = zip(terms.axes, place, strict=True)
    return ", ".join(f"{axis.name} {_plain(number)}" for axis, number in pairs)


def write_offsets(place: Place, origin: Place, terms: Terms) -> str:
    """As in "1 cell above and 2 cells left of", to be followed by the name of the origin."""
    units, parts = terms.unit.split("/"), []
    for axis, number, zero in zip(terms.axes, place, origin, strict=True):
        if offset := _plain(number - zero):
            unit = units[0] if abs(offset) == 1 else units[-1]
            parts.append(f"{abs(offset)} {unit} {axis.more if offset > 0 else axis.less}")
    return listed(parts) if parts else "in the same place as"


def _parse_sentences(text: str, terms: Terms, origin: Place | None) -> list[Fact]:
    claims: list[tuple[Fact, bool]] = []  # and whether each is measured from the origin
    for sentence in _SENTENCE_END.split(text.lower()):
        if statement := _STATEMENT.fullmatch(" ".join(sentence.split())):
            thing, verb, predicate = statement.groups()
            if verb == "are" and not terms.is_plural(thing):
                continue
            if predicate in terms.conditions:
                claims.append((Fact(thing, predicate), False))
            elif place := _parse_place(predicate, terms):
                claims.append((Fact(thing, place), False))
            elif offsets := _parse_offsets(predicate, terms):
                claims.append((Fact(thing, offsets), True))
    stated = origin_among([claim for claim, is_relative in claims if not is_relative], terms)
    zero = stated or origin or (0,) * len(terms.axes)

    def placed(claim: Fact) -> Fact:
        pairs = zip(map(float, claim.value), zero, strict=True)
        return Fact(claim.thing, tuple(_plain(offset + start) for offset, start in pairs))

    return [placed(claim) if is_relative else claim for claim, is_relative in claims]


def _parse_place(predicate: str, terms: Terms) -> Place | None:
    pattern = "(?:,|,? and)? ".join(f"{re.escape(axis.name)} ({_NUMBER})" for axis in terms.axes)
    match = re.fullmatch(f"(?:at|in) {pattern}", predicate)
    return tuple(_plain(float(number)) for number in match.groups()) if match else None


def _parse_offsets(predicate: str, terms: Terms) -> Place | None:
    if not predicate.endswith(ending := f" the {terms.origin}"):
        return None
    predicate, offsets = predicate.removesuffix(ending), dict[int, float]()
    sides = {axis.less: (i, -1) for i, axis in enumerate(terms.axes)}
    sides |= {axis.more: (i, 1) for i, axis in enumerate(terms.axes)}
    units = "|".join(map(re.escape, terms.unit.split("/")))
    for part in re.split(",? and |, ", predicate) if predicate != "in the same place as" else ():
        match = re.fullmatch(f"({_NUMBER}) ?(?:{units})? (?:to the )?(.+)", part)
        side = match and (sides.get(match[2]) or sides.get(f"{match[2]} of"))
        if not (match and side) or side[0] in offsets:
            return None
        offsets[side[0]] = side[1] * float(match[1])
    return tuple(offsets.get(i, 0) for i in range(len(terms.axes)))


def _write_record(facts: Sequence[Fact]) -> str:
    values: dict[str, list[Any]] = defaultdict(list)
    for thing, value in facts:
        values[thing].append(value if isinstance(value, str) else [*map(_plain, value)])
    record = {thing: group[0] if len(group) == 1 else group for thing, group in values.items()}
    return json.dumps(record, ensure_ascii=False)


def _parse_record(text: str, terms: Terms) -> list[Fact]:
    # Models often write Python's tuples and quotes in place of JSON's.
    record = text[text.find("{") : text.rfind("}") + 1].lower()
    for attempt in (record, record.translate(str.maketrans("()'", '[]"'))):
        try:
            pairs = json.loads(attempt, object_pairs_hook=tuple, parse_int=float)
            return [Fact(thing, value) for thing, entry in pairs for value in _values(entry, terms)]
        except (ValueError, RecursionError):
            continue
    return []


def _values(entry: Any, terms: Terms) -> Iterator[Place | str]:
    if isinstance(entry, str) and entry in terms.conditions:
        yield entry
    elif isinstance(entry, list):
        is_numbers = all(isinstance(part, float) and math.isfinite(part) for part in entry)
        if is_numbers and len(entry) == len(terms.axes):
            yield tuple(map(_plain, entry))
        else:
            for part in entry:
                yield from _values(part, terms)


def _write_predicates(facts: Sequence[Fact]) -> str:
    def predicate(thing: str, value: Place | str) -> str:
        if isinstance(value, str):
            return f"is({thing}, {value})"
        return f"at({thing}, {', '.join(str(_plain(number)) for number in value)})"

    return "\n".join(predicate(*fact) for fact in facts) or "none"


def _parse_predicates(text: str, terms: Terms) -> list[Fact]:
    claims = []
    for predicate, arguments in _PREDICATE.findall(text.lower()):
        thing, *values = (part.strip() for part in arguments.split(","))
        is_place = len(values) == len(terms.axes) and all(re.fullmatch(_NUMBER, n) for n in values)
        if predicate == "at" and is_place:
            claims.append(Fact(thing, tuple(_plain(float(number)) for number in values)))
        elif predicate == "is" and len(values) == 1 and values[0] in terms.conditions:
            claims.append(Fact(thing, values[0]))
    return claims


def _write_board(facts: Sequence[Fact], board: Board) -> str:
    cells: dict[Place | str, set[str]] = defaultdict(set)
    for thing, place in facts:
        cells[place].add(thing)
    symbols = {things: symbol for symbol, things in board.symbols.items()}
    return "\n".join(
        "".join(symbols.get(frozenset(cells[r, c]), blank) for c, blank in enumerate(row))
        for r, row in enumerate(board.background)
    )


def _parse_board(text: str, board: Board) -> list[Fact]:
    alphabet = set(board.symbols).union(*board.background)
    lines = ("".join(line.split()) for line in text.splitlines())
    rows = [line for line in lines if line and alphabet.issuperset(line)]
    return [
        Fact(thing, (r, c))
        for r, row in enumerate(rows)
        for c, symbol in enumerate(row)
        for thing in sorted(board.symbols.get(symbol, ()))
    ]
