"""A council's site. Each step of its forms asks for a code, which must be looked up elsewhere."""

import functools
import random
from collections.abc import Iterator, Mapping, Sequence

from worldloom.core.settings import Json
from worldloom.generators.web.sites.site import DEEPEST, Address, Site, identity, matching
from worldloom.generators.web.sites.words import names, people, slug

_SERVICES = (
    *("Market stall licence", "Street party permit", "Filming permit", "Skip permit"),
    *("Scaffolding licence", "Busking licence", "Mooring permit", "Parking permit"),
)
_REGISTERS = {
    "Parish": "place",
    "Depot": "place",
    "Ward": "place",
    "Insurer": "brand",
    "Contractor": "family",
}
# What an applicant is asked, and the options where there are any.
_DETAILS: dict[str, Sequence[str]] = {
    "Full name": (),
    "Email": (),
    "Phone": (),
    "Duration": ("One day", "One week", "One month", "One year"),
    "Reply by": ("Letter", "Text message", "Phone call"),
}
_ENTRIES, _APPLICANTS = 9, 20


class Council(Site):
    @staticmethod
    def draw(rng: random.Random) -> Json:
        services = {}
        for steps, name in enumerate(rng.sample(_SERVICES, DEEPEST), start=1):
            details, coded = (rng.sample(list(keys), steps) for keys in (_DETAILS, _REGISTERS))
            services[name] = [list(step) for step in zip(details, coded, strict=True)]
        registers = {
            register: {
                name: f"{''.join(rng.sample('BCDFGHKLMPRTVWXZ', 2))}-{rng.randint(1000, 9999)}"
                for name in sorted(names(rng, sort, _ENTRIES))
            }
            for register, sort in _REGISTERS.items()
        }
        site = identity(rng, f"{names(rng, 'place', 1)[0]} Council")
        return {**site, "services": dict(sorted(services.items())), "registers": registers}

    def tasks(self, depth: int, rng: random.Random) -> Iterator[Json]:
        [service] = [name for name, steps in self.spec["services"].items() if len(steps) == depth]
        for person in people(rng, _APPLICANTS):
            own = {
                "Full name": person,
                "Email": f"{slug(person).replace('-', '.')}@mail.test",
                "Phone": f"555-01{rng.randrange(100):02}",
            }
            told, fields = {}, {}
            for detail, register in self.spec["services"][service]:
                told[detail] = fields[detail] = own.get(detail) or rng.choice(_DETAILS[detail])
                entries = list(self.spec["registers"][register].items())
                told[register], fields[f"{register} code"] = rng.choice(entries)
            details = "; ".join(f"{label}: {value}" for label, value in told.items())
            task = f"Apply for a {service.lower()} ({details}). The registers give the codes."
            yield {"task": task, "title": service, "path": _form_path(service), "fields": fields}

    @property
    def menu(self) -> Sequence[tuple[str, str]]:
        return [("Services", "/"), *((f"{name} register", f"/{slug(name)}") for name in _REGISTERS)]

    def page(self, address: Address) -> str | None:
        if not address.parts:
            return self.render("council_home.html", title="Services", path=_form_path)
        if address.parts == ["search"]:
            query, rows = address.query.get("q", ""), self._index
            results = matching(query, rows, (name for name, _, _ in rows))
            return self.render("list.html", title=f"Results for {query}", rows=results)
        if service := self._service(address):
            return self._form(service, address)
        if facts := dict(self.facts(address)):
            return self.render("council_entry.html", title=facts.pop("Name"), facts=facts)
        if register := next((r for r in _REGISTERS if address.parts == [slug(r)]), None):
            rows = [row for row in self._index if row[1].startswith(f"/{slug(register)}/")]
            return self.render("list.html", title=f"{register} register", rows=rows)
        return None

    def facts(self, address: Address) -> Mapping[str, str]:
        for register, entries in self.spec["registers"].items():
            for name, code in entries.items():
                if address.parts == [slug(register), slug(name)]:
                    return {"Name": f"{name} {register}", "Code": code, "Status": "In use"}
        return {}

    def has_sent_form(self, address: Address) -> bool:
        service = self._service(address)
        return bool(service and self._step(service, address) > len(self.spec["services"][service]))

    @functools.cached_property
    def _index(self) -> list[tuple[str, str, str]]:
        rows = [(name, _form_path(name), "Apply online") for name in self.spec["services"]]
        for register, entries in self.spec["registers"].items():
            path, note = slug(register), f"{register} register"
            rows += [(f"{name} {register}", f"/{path}/{slug(name)}", note) for name in entries]
        return rows

    def _service(self, address: Address) -> str | None:
        return next((n for n in self.spec["services"] if address.path == _form_path(n)), None)

    def _labels(self, service: str) -> list[tuple[str, str]]:
        return [(detail, f"{name} code") for detail, name in self.spec["services"][service]]

    def _step(self, service: str, address: Address) -> int:
        """The first step with a field left empty, or else one more than the last."""
        steps = self._labels(service)
        is_done = [all(address.query.get(slug(x), "").strip() for x in step) for step in steps]
        return [*is_done, False].index(False) + 1

    def _form(self, service: str, address: Address) -> str:
        steps, number = self._labels(service), self._step(service, address)
        given = {x: address.query[slug(x)] for step in steps[: number - 1] for x in step}
        if number > len(steps):
            return self.render("sent.html", title="Application sent", rows=given)
        labels = steps[number - 1]
        return self.render(
            "council_form.html",
            title=service,
            number=number,
            steps=len(steps),
            given=given,
            fields=[(x, _DETAILS.get(x, ()), address.query.get(slug(x), "")) for x in labels],
            is_lacking=any(slug(label) in address.query for label in labels),
        )


def _form_path(service: str) -> str:
    return f"/apply/{slug(service)}"
