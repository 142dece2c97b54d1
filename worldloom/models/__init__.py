"""Language and vision-language models: behind a server, or in this process."""

from typing import Annotated

from pydantic import BeforeValidator, SerializeAsAny

from worldloom.core.observations import Message
from worldloom.core.plugins import Family
from worldloom.models.chat import messages_of, to_chat
from worldloom.models.client import Client, Completion, Request
from worldloom.models.model import Model

__all__ = ["Client", "Completion", "Message", "Model", "Request", "messages_of", "to_chat"]

MODELS = Family(
    "models",
    Model,  # type: ignore[type-abstract]
    {
        "openai": "worldloom.models.openai:OpenAI",
        "transformers": "worldloom.models.transformers:Transformers",
        "vllm": "worldloom.models.vllm:Vllm",
    },
)

AnyModel = Annotated[SerializeAsAny[Model], BeforeValidator(MODELS.parse)]
