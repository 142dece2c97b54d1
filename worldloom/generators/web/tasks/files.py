"""Reading task files. They are data: a check that would run any of their text is refused."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, StringConstraints, ValidationError

from worldloom.core.errors import InputError
from worldloom.core.util.text import decode_text
from worldloom.generators.web.tasks.checks import IMPOSSIBLE, Checks
from worldloom.storage.lines import parse_json

_OR = " |OR| "
_Choice = Annotated[str, StringConstraints(to_lower=True)]


class _Evaluation(BaseModel):
    eval_types: list[_Choice]
    reference_answers: dict[_Choice, str | list[str]] | None = None
    reference_url: str | None = None


class _Line(BaseModel):
    """The keys of either layout that matter here."""

    ques: str | None = None
    intent: str | None = None
    web: str | None = None
    start_url: str | None = None
    web_name: str | None = None
    sites: list[str] | None = None
    id: str | int | None = None
    task_id: str | int | None = None
    eval: _Evaluation | None = None
    require_login: bool | None = None
    storage_state: Any = None
    require_reset: bool | None = None
    geolocation: Any = None

    @property
    def needs_login(self) -> bool:
        """WebArena sets `require_login` on every task, and logs in only with a `storage_state`."""
        if "storage_state" in self.model_fields_set:
            return bool(self.storage_state) and self.require_login is not False
        return bool(self.require_login)


class WebTask(NamedTuple):
    place: str  # its file and line
    id: str
    site: str
    task: str
    url: str
    checks: Checks
    needs_login: bool
    unsupported: list[str]


def read_tasks(data: bytes, name: str, addresses: Mapping[str, str]) -> list[WebTask]:
    """JSON Lines, or one JSON list or task. `addresses` fills in marks such as __SHOPPING__."""

    def filled(text: str) -> str:
        return re.sub(r"__\w+?__", lambda mark: addresses.get(mark[0], mark[0]).rstrip("/"), text)

    tasks: list[WebTask] = []
    for place, given in _entries(decode_text(data, name), name):
        try:
            json.dumps(given, ensure_ascii=False).encode()
            line = _Line.model_validate(given)
        except UnicodeError as error:
            raise InputError(f"{place}: it holds half of an escaped character") from error
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(map(str, problem["loc"][:3]))
            cause = f"`{key}`: {problem['msg']}" if key else "a task should be a JSON object"
            raise InputError(f"{place}: {cause}") from error
        task, url = line.intent or line.ques, line.start_url or line.web
        if not (task and url):
            raise InputError(f"{place}: a task needs `ques` and `web`, or `intent` and `start_url`")
        checks, unsupported = _checks(line.eval, place, filled)
        unsupported += ["require_reset"] * bool(line.require_reset)
        unsupported += ["geolocation"] * bool(line.geolocation)
        unsupported += ["several start pages"] * ("|AND|" in url)
        id = next((str(id) for id in (line.id, line.task_id) if id is not None), str(len(tasks)))
        site, login = line.web_name or "+".join(line.sites or ()), line.needs_login
        tasks.append(
            WebTask(place, id, site, filled(task), filled(url), checks, login, unsupported)
        )
    if not tasks:
        raise InputError(f"{name} holds no tasks")
    return tasks


def _entries(text: str, name: str) -> Iterator[tuple[str, Any]]:
    if text.lstrip().startswith("["):
        for number, entry in enumerate(parse_json(text, name), start=1):
            yield f"{name}, task {number}", entry
        return
    if re.match(r"\s*\{ *\n", text):  # one task over several lines, as WebArena keeps each
        yield name, parse_json(text, name)
        return
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip():
            yield f"{name}, line {number}", parse_json(line, name, number)


def _checks(
    given: _Evaluation | None, place: str, filled: Callable[[str], str]
) -> tuple[Checks, list[str]]:
    if given and not given.eval_types and (given.reference_answers or given.reference_url):
        raise InputError(f"{place}: it has references, but `eval_types` is empty")
    if given is None or not given.eval_types:
        return Checks(judged=True), []
    fields: dict[str, Any] = {}
    unsupported = [kind for kind in given.eval_types if kind not in ("string_match", "url_match")]
    if "url_match" in given.eval_types:
        if not given.reference_url:
            raise InputError(f"{place}: `url_match` needs a `reference_url`")
        fields["urls"] = [filled(url.strip()) for url in given.reference_url.split(_OR)]
    if "string_match" in given.eval_types:
        if not (given.reference_answers and all(given.reference_answers.values())):
            raise InputError(f"{place}: `string_match` needs `reference_answers`, none empty")
        for way, reference in given.reference_answers.items():
            texts = [*map(filled, [reference] if isinstance(reference, str) else reference)]
            if not all(part.strip() for text in texts for part in text.split(_OR)):
                raise InputError(f"{place}: `{way}` has an empty phrase")
            if way == "must_include":
                fields["includes"] = [text.split(_OR) for text in texts]
            elif way == "fuzzy_match" and texts != [IMPOSSIBLE]:
                fields |= {"judged": True, "reference": "; ".join(texts)}
            elif way in ("exact_match", "fuzzy_match") and len(texts) == 1:
                if fields.get("exact", texts[0]) != texts[0]:
                    raise InputError(f"{place}: no answer can match both of its references")
                fields["exact"] = texts[0]
            else:
                unsupported.append(way)
    return Checks(**fields), unsupported
