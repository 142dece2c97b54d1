"""Claims about facts: where things are seen, and how two states differ."""

from collections import Counter
from collections.abc import Iterator, Sequence

from worldloom.core.explanations import Claim, listed
from worldloom.core.facts import Fact, Place, Terms, origin_among, unmatched
from worldloom.core.representations import write_offsets, write_place

_MOST_CHANGES = 4


def sightings(facts: Sequence[Fact], terms: Terms) -> Iterator[Claim]:
    """What is in view, and then how its places relate: to the origin, or else to one another."""
    places = _places(facts)
    counts = Counter(thing for thing, _ in places)
    names = [
        f"the {thing}" if n == 1 else f"{n} {_plural(thing, terms)}" for thing, n in counts.items()
    ]
    if names:
        yield Claim("in_view", dict(counts), f"I can make out {listed(names)}.")
    if origin := origin_among(facts, terms):
        text = f"I measure from the {terms.origin}, at {write_place(origin, terms)}."
        yield Claim("at", {"thing": terms.origin, "place": origin}, text)
        for thing, place in places:
            if thing != terms.origin:
                offsets = f"{write_offsets(place, origin, terms)} the {terms.origin}"
                text = f"The {thing} at {write_place(place, terms)} must be {offsets}."
                yield Claim("at", {"thing": thing, "place": place}, text)
        return
    unique = [(thing, place) for thing, place in places if counts[thing] == 1]
    for number, axis in enumerate(terms.axes if unique else ()):
        (least, first), *_, (most, last) = sorted((p[number], thing) for thing, p in 2 * unique)
        if most - least > terms.tolerance:
            text = f"I see the {first} {axis.less} the {last}."
            yield Claim("order", {"axis": axis.name, "less": first, "more": last}, text)


def changes(before: Sequence[Fact], after: Sequence[Fact], terms: Terms) -> list[Claim]:
    """How the things that both states show differ between them."""
    gone, new, claims = unmatched(before, after, terms), unmatched(after, before, terms), []
    measured = "The" if origin_among(before, terms) else f"Relative to the {terms.origin}, the"
    for thing, value in new:
        earlier, later = ([p for name, p in _places(side) if name == thing] for side in (gone, new))
        if isinstance(value, str):
            text = f"The {thing} became {value}."
            claims.append(Claim("became", {"thing": thing, "condition": value}, text))
        elif len(earlier) == len(later) == 1:  # among several, who went where cannot be seen
            offsets = write_offsets(value, earlier[0], terms)
            pronoun = "they" if terms.is_plural(thing) else "it"
            text = f"{measured} {thing} ended up {offsets} where {pronoun} started."
            claims.append(Claim("moved", {"thing": thing, "from": earlier[0], "to": value}, text))
    return claims[:_MOST_CHANGES]


def _plural(thing: str, terms: Terms) -> str:
    if terms.is_plural(thing):
        return f"sets of {thing}"
    if thing.endswith("lf"):
        return f"{thing[:-1]}ves"
    return thing + ("es" if thing.endswith(("s", "x", "ch", "sh")) else "s")


def _places(facts: Sequence[Fact]) -> list[tuple[str, Place]]:
    return [(thing, value) for thing, value in facts if not isinstance(value, str)]
