"""What the generated sites have in common."""

import functools
import random
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl, urlsplit

from worldloom.core.errors import import_extra
from worldloom.core.settings import Json
from worldloom.generators.web.browser.hosts import Response
from worldloom.generators.web.sites.words import slug, words_of

DEEPEST = 5
T = TypeVar("T")


class Address(NamedTuple):
    path: str
    query: Mapping[str, str]

    @classmethod
    def of(cls, url: str) -> "Address":
        parts = urlsplit(url)
        return cls(parts.path, dict(parse_qsl(parts.query, keep_blank_values=True)))

    @property
    def parts(self) -> list[str]:
        return [part for part in self.path.split("/") if part]

    def number(self, name: str, most: int) -> int:
        """A count in the query, from 1 to `most`."""
        text = self.query.get(name, "")
        return min(max(int(text), 1), most) if text.isdecimal() and len(text) < 9 else 1


class Site(ABC):
    """A site's content, its pages and its tasks.

    A task has its wording, its `depth`, and the `title` and `path` of the page that it is about.
    It has either an `answer` and the `fact` that gives it, or the `fields` of a form to send.
    """

    def __init__(self, spec: Json) -> None:
        self.spec = spec

    @staticmethod
    @abstractmethod
    def draw(rng: random.Random) -> Json:
        """A spec, with at least a `name`, a `host` and a `hue`."""

    @abstractmethod
    def tasks(self, depth: int, rng: random.Random) -> Iterator[Json]:
        """The tasks of a depth, in any order."""

    @property
    @abstractmethod
    def menu(self) -> Sequence[tuple[str, str]]:
        """The names and paths in the bar at the top of each page."""

    @abstractmethod
    def page(self, address: Address) -> str | None: ...

    @abstractmethod
    def facts(self, address: Address) -> Mapping[str, str]:
        """What a page says about its subject, by label, with the subject as `Name`."""

    def has_sent_form(self, address: Address) -> bool:
        """Whether this page confirms an order or an application, which cannot be taken back."""
        return False

    def serve(self, target: str) -> Response:
        if target == "/style.css":
            return Response(self.render("style.css").encode(), "text/css")
        if page := self.page(Address.of(target)):
            return Response(page.encode())
        return Response(self.render("missing.html", title="Page not found").encode(), status=404)

    def render(self, template: str, **fields: Any) -> str:
        return _templates().get_template(template).render(site=self.spec, menu=self.menu, **fields)


def matching(query: str, things: Iterable[T], names: Iterable[str]) -> list[T]:
    """The things whose names hold every word of a search, an exact match first."""

    def stems(text: str) -> set[str]:
        return {word.removesuffix("s") for word in words_of(text)}

    wanted = stems(query)
    named = ((thing, stems(name)) for thing, name in zip(things, names, strict=True))
    matches = [(thing, own != wanted) for thing, own in named if wanted and wanted <= own]
    return [thing for thing, _ in sorted(matches, key=lambda pair: pair[1])]


def identity(rng: random.Random, name: str) -> Json:
    """`.test` is reserved, so no generated host is a real one."""
    return {"name": name, "host": f"{slug(name)}.test", "hue": rng.randrange(360)}


@functools.cache
def _templates() -> Any:
    jinja2 = import_extra("jinja2", "web")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("worldloom.generators.web.sites"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
    )
    templates.filters["slug"] = slug
    return templates
