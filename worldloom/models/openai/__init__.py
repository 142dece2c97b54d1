"""A model behind one or more servers that speak OpenAI's chat API."""

from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from worldloom.core.errors import InputError
from worldloom.core.settings import Positive, operational, refusal
from worldloom.models.client import Ability, Client
from worldloom.models.model import Model
from worldloom.models.serving import Serve


class OpenAI(Model):
    """Any server with OpenAI's chat API. vLLM's also gives token ids and loads adapters."""

    endpoints: list[str] = operational([])
    """The URL of each replica, such as `http://localhost:8000/v1`; or one text with commas."""
    serve: Serve | None = operational(None)
    """Starts vLLM servers, in place of `endpoints`."""
    api_key: Annotated[SecretStr, Field(strict=False)] | None = operational(None)
    """A reference, such as `${env:OPENAI_API_KEY}`."""
    check_name: bool = operational(True)
    """Whether a replica must list `model` to be used. It must always list a checkpoint."""
    extra_body: dict[str, Any] = {}
    """Further fields for each chat request. A null removes one of ours."""
    timeout: Positive = operational(300.0)
    """Seconds to wait for an answer, before asking again."""
    patience: Positive = operational(300.0)
    """Seconds for which no replica may answer, before the run stops."""

    @field_validator("endpoints", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        """One text, which may come from a variable, can name several."""
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.endpoints and self.serve:
            raise refusal("give `endpoints` or `serve`, not both", "serve")
        for number, url in enumerate(self.endpoints):
            if problem := _problem_with(url):
                raise refusal(problem, "endpoints", number)
        return self

    def check_installed(self) -> None:
        # No validator asks for these, since stored settings may leave operational keys out.
        if not (self.endpoints or self.serve):
            raise InputError(
                "needs `endpoints`, as in [http://localhost:8000/v1], or `serve`, as in "
                "{replicas: 1}"
            )

    @property
    def urls(self) -> list[str]:
        self.check_installed()
        urls = self.serve.endpoints(self.model) if self.serve else self.endpoints
        return list(dict.fromkeys(url.rstrip("/") for url in urls))

    def connect(self) -> Client:
        from worldloom.models.openai.client import OpenAIClient

        settings = self.model_dump_json(include=set(OpenAI.model_fields))
        key = (settings, self.api_key, self.version, *self.urls)
        if key not in _clients:
            if len(_clients) >= _MOST_CLIENTS:
                del _clients[next(iter(_clients))]
            _clients[key] = OpenAIClient(self)
        return _clients[key]

    def lacks(self, ability: Ability | None) -> str | None:
        from worldloom.models.openai.client import OpenAIClient

        return OpenAIClient(self).lacks(ability)


_clients: dict[tuple[object, ...], Client] = {}
_MOST_CLIENTS = 16


def _problem_with(url: str) -> str | None:
    if "${env:" in url:  # as a run stores it
        return None
    try:
        parts = urlsplit(url)
        is_url = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_url = False
    if not is_url:
        return "should be a URL such as http://localhost:8000/v1"
    if parts.username or parts.query:
        return "may hold no password or query; give a key as `api_key: ${env:NAME}`"
    return None
