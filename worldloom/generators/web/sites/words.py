"""Made-up names, so that no answer can be known without the site."""

import random
import re

_STARTS = [
    "Al",
    "Ar",
    "Bel",
    "Bran",
    "Cal",
    "Cor",
    "Dal",
    "Dun",
    "El",
    "Fen",
    "Gar",
    "Hal",
    "Hol",
    "Kel",
    "Lan",
    "Lor",
    "Mar",
    "Nor",
    "Or",
    "Pen",
    "Ral",
    "Ros",
    "Sel",
    "Tal",
    "Thor",
    "Ul",
    "Var",
    "Wen",
]
_MIDDLES = ("", "a", "e", "i", "o", "en", "er", "in")
ENDINGS = {
    "place": ("by", "ford", "wick", "mere", "ton", "dale", "bury", "stead", "combe", "haven"),
    "family": ("son", "ley", "mann", "ski", "ez", "ard", "etti", "berg", "ova", "ier"),
    "brand": ("ix", "ora", "tek", "una", "vo", "lo", "ium", "ica"),
}
_GIVEN_NAMES = [
    "Ada",
    "Amir",
    "Anya",
    "Bruno",
    "Chen",
    "Clara",
    "Dara",
    "Elias",
    "Emeka",
    "Farah",
    "Greta",
    "Hana",
    "Hugo",
    "Ines",
    "Ivan",
    "Jonas",
    "Kofi",
    "Lena",
    "Luis",
    "Maya",
    "Mei",
    "Nadia",
    "Noor",
    "Omar",
    "Petra",
    "Priya",
    "Rosa",
    "Sami",
    "Tomas",
    "Vera",
    "Yara",
    "Yusuf",
]


def names(rng: random.Random, sort: str, count: int) -> list[str]:
    """Different names of one word."""
    unique: dict[str, None] = {}
    while len(unique) < count:
        unique[rng.choice(_STARTS) + rng.choice(_MIDDLES) + rng.choice(ENDINGS[sort])] = None
    return list(unique)


def people(rng: random.Random, count: int) -> list[str]:
    return [f"{rng.choice(_GIVEN_NAMES)} {family}" for family in names(rng, "family", count)]


def words_of(text: str) -> list[str]:
    """What counts when texts are compared: neither case nor punctuation."""
    return re.findall(r"[^\W_]+", text.casefold())


def slug(text: str) -> str:
    return "-".join(words_of(text))
