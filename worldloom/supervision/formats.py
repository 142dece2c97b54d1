"""The format of a sample's replies: the agent's own, or one that the dataset names."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, TypeAdapter

from worldloom.agents.replies import ReplyStyle


def _by_name(value: Any) -> Any:
    return {"format": value} if isinstance(value, str) and value.lower() != "plain" else value


# None stands for an <action> block, and "plain" for the answer alone, such as a letter.
SampleFormat = Annotated[ReplyStyle | Literal["plain"] | None, BeforeValidator(_by_name)]
SAMPLE_FORMAT: TypeAdapter[SampleFormat] = TypeAdapter(SampleFormat)
