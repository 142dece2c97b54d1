"""A wiki of people, towns and companies, whose facts link to one another."""

import random
from collections.abc import Iterator, Mapping, Sequence

from worldloom.core.settings import Json
from worldloom.generators.web.sites.site import DEEPEST, Address, Site, identity, matching
from worldloom.generators.web.sites.words import names, people, slug

_SORTS = {"people": "person", "towns": "town", "companies": "company"}
_JOBS = [
    "architect",
    "botanist",
    "cartographer",
    "chemist",
    "composer",
    "engineer",
    "historian",
    "painter",
    "surveyor",
]
_TRADES = ("Mills", "Shipping", "Press", "Foundry", "Optics", "Brewery", "Textiles", "Railways")
_SETTINGS = ("market town", "river port", "coastal town", "spa town", "mining town", "hill town")
_CHAINS = 12  # drawn for each depth
_COMPANIES = 14


class Wiki(Site):
    @staticmethod
    def draw(rng: random.Random) -> Json:
        region, *places = names(rng, "place", 1 + 2 * DEEPEST)
        natives = [town for n, town in enumerate(places) for _ in range(2 * (1 + n % DEEPEST))]
        persons = people(rng, len(natives))
        firms = [f"{word} {rng.choice(_TRADES)}" for word in names(rng, "brand", _COMPANIES)]
        articles: dict[str, Json] = {}

        def add(name: str, sort: str, what: str, facts: Json, **links: list[str]) -> None:
            chosen = {
                label.replace("_", " "): rng.choice([other for other in among if other != name])
                for label, among in links.items()
            }
            articles[name] = {"sort": sort, "what": what, "facts": facts, "links": chosen}

        years = rng.sample(range(1890, 1990), len(persons))  # no two are level
        for name, town, year in zip(persons, natives, years, strict=True):
            links = {"Birthplace": [town], "Employer": firms, "Biographer": persons}
            add(name, "person", rng.choice(_JOBS), {"Birth year": year}, **links)
        for name in places:
            facts = {"Founding year": rng.randint(900, 1700), "Population": rng.randint(900, 90000)}
            add(name, "town", rng.choice(_SETTINGS), facts, Mayor=persons, Twin_town=places)
        for name in firms:
            facts = {"Founding year": rng.randint(1800, 1900), "Staff": rng.randint(12, 4000)}
            add(name, "company", "company", facts, Director=persons, Home_town=places)
        return {**identity(rng, f"{region} Wiki"), "articles": dict(sorted(articles.items()))}

    def tasks(self, depth: int, rng: random.Random) -> Iterator[Json]:
        articles = self.spec["articles"]
        for town in articles:
            if len(natives := self._natives(town)) == 2 * depth:
                natives.sort(key=lambda name: articles[name]["facts"]["Birth year"])
                for when, name in (("first", natives[0]), ("last", natives[-1])):
                    task = f"Which of the notable people of {town} was born {when}?"
                    yield self._task(f"{task} Answer with the full name.", name, "Name")
                    yield self._task(
                        f"{task} Answer with the name of that person's employer.", name, "Employer"
                    )
        for start in rng.sample(list(articles), _CHAINS):
            chain, subject = [start], start
            for _ in range(depth + 1):
                label, name = rng.choice(list(articles[chain[-1]]["links"].items()))
                chain.append(name)
                subject = f"the {label.lower()} of {subject}"
            if len(set(chain)) == len(chain):
                fact = rng.choice(list(articles[chain[-1]]["facts"]))
                task = f"What is the {fact.lower()} of {subject}? Answer with the number."
                yield self._task(task, chain[-1], fact)

    @property
    def menu(self) -> Sequence[tuple[str, str]]:
        return [(plural.title(), f"/{plural}") for plural in _SORTS]

    def page(self, address: Address) -> str | None:
        articles = self.spec["articles"]
        match address.parts:
            case []:
                return self.render("wiki_home.html", title="Main page", sorts=_SORTS)
            case ["search"]:
                query = address.query.get("q", "")
                return self._list(f"Results for {query}", matching(query, articles, articles))
            case [plural] if plural in _SORTS:
                titles = [name for name in articles if articles[name]["sort"] == _SORTS[plural]]
                return self._list(plural.title(), titles)
        if (name := self._subject(address)) is None:
            return None
        natives = self._natives(name)
        return self.render("wiki_article.html", title=name, natives=natives, **articles[name])

    def facts(self, address: Address) -> Mapping[str, str]:
        if (name := self._subject(address)) is None:
            return {}
        article = self.spec["articles"][name]
        return {"Name": name, **article["links"]} | {k: str(v) for k, v in article["facts"].items()}

    def _task(self, task: str, name: str, fact: str) -> Json:
        path = f"/wiki/{slug(name)}"
        answer = self.facts(Address.of(path))[fact]
        return {"task": task, "title": name, "path": path, "fact": fact, "answer": answer}

    def _subject(self, address: Address) -> str | None:
        return next((n for n in self.spec["articles"] if address.path == f"/wiki/{slug(n)}"), None)

    def _natives(self, town: str) -> list[str]:
        articles = self.spec["articles"].items()
        return [name for name, article in articles if article["links"].get("Birthplace") == town]

    def _list(self, title: str, titles: list[str]) -> str:
        notes = (self.spec["articles"][name]["what"].capitalize() for name in titles)
        rows = [
            (name, f"/wiki/{slug(name)}", note) for name, note in zip(titles, notes, strict=True)
        ]
        return self.render("list.html", title=title, rows=rows)
