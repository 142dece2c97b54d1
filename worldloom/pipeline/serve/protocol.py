"""OpenEnv's messages: what one session answers, and the schemas that describe it."""

import itertools
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import from_json, to_json

from worldloom.core.abilities import Dynamics
from worldloom.core.errors import InputError, WorldloomError, suggest
from worldloom.core.observations import Message
from worldloom.core.parsing import parse_settings
from worldloom.core.secrets import redact
from worldloom.core.settings import Json, explain
from worldloom.models import Completion
from worldloom.models.chat import to_chat
from worldloom.models.openai.responses import read_message
from worldloom.pipeline.serve.coordinator import Coordinator, Request
from worldloom.pipeline.serve.episodes import ServedEpisode

ErrorCode = Literal[
    "INVALID_JSON",
    "UNKNOWN_TYPE",
    "VALIDATION_ERROR",
    "EXECUTION_ERROR",
    "CAPACITY_REACHED",
    "SESSION_ERROR",
]
_MESSAGE_TYPES = ("reset", "step", "state", "close")
_TOLD_AT_RESET = ("episode", "environment", "split", "instance", "group", "horizon", "seed")


class _Action(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)

    metadata: Json = Field(default_factory=dict)  # which OpenEnv's typed clients always send


class Reply(_Action):
    """The agent's next message."""

    reply: str | None
    """All that the model wrote. It may be null beside tool calls."""
    tool_calls: list[Json] | None = None
    """The message's tool calls, in OpenAI's form."""
    finish_reason: Annotated[str, Field(max_length=40)] | None = None
    """`length` if the reply was cut off."""


class _ListTools(_Action):
    type: str


class _CallTool(_ListTools):
    tool_name: str
    arguments: Json = {}


class _Stop(_ListTools):
    reason: Annotated[str, Field(max_length=40)]


_STEP_TYPES: dict[str, type[_Action]] = {
    "list_tools": _ListTools,
    "call_tool": _CallTool,
    "stop": _Stop,
}


class Observation(BaseModel):
    """What follows a reset or a reply."""

    messages: list[Json] = Field(description="The conversation's new messages, in OpenAI's form.")
    metadata: Json = Field(description="For the trainer, and not for the agent.")


class State(BaseModel):
    """A session's episode, and where the curriculum stands."""

    episode_id: str | None
    step_count: int
    curriculum: Json


def schemas() -> Json:
    """What `GET /schema` answers."""
    models: dict[str, type[BaseModel]] = {
        "action": Reply,
        "observation": Observation,
        "state": State,
    }
    return {name: model.model_json_schema() for name, model in models.items()}


def error_message(code: ErrorCode, message: str) -> bytes:
    return to_json({"type": "error", "data": {"message": redact(message), "code": code}})


class Session:
    """One client's episodes, one after another. Its methods block, and one runs at a time."""

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self.served: ServedEpisode | None = None
        # With `Dynamics` an episode is only its state. Any other may hold what belongs to one
        # thread, such as a database connection.
        self.may_change_threads = all(g.can(Dynamics) for g in coordinator.environments.values())
        self._client_id: object = None
        self._call_ids = itertools.count()

    def answer(self, text: str | bytes) -> bytes | None:
        """The answer to a message, or None if the client is done."""
        try:
            message = from_json(text, allow_inf_nan=False)
        except ValueError as error:
            return error_message("INVALID_JSON", f"the message is not JSON: {error}")
        kind = message.get("type") if isinstance(message, dict) else None
        if kind not in _MESSAGE_TYPES:
            problem = f"a message needs a `type`; {suggest(str(kind)[:40], _MESSAGE_TYPES)}"
            return error_message("UNKNOWN_TYPE", problem)
        if kind == "close":
            return None
        try:
            if kind == "state":
                return to_json({"type": "state", "data": self._state()})
            if not isinstance(data := message.get("data", {}), dict):
                raise InputError("`data` should be an object")
            result = self._step(data) if kind == "step" else self._reset(data)
            return to_json({"type": "observation", "data": result}, inf_nan_mode="null")
        except InputError as error:
            return error_message("VALIDATION_ERROR", str(error))
        except WorldloomError as error:
            return error_message("EXECUTION_ERROR", str(error))

    def close(self) -> None:
        if self.served:
            self.served.close()

    def _reset(self, data: Json) -> Json:
        client_id = data.pop("episode_id", None)
        request = parse_settings(Request, data, "reset")
        self.close()
        # Known before the environment starts, so that a start that hangs can be given up.
        served = self.served = self._coordinator.assign(request)
        self._client_id, self._call_ids = client_id, itertools.count()
        episode = self._coordinator.begin(served).episode
        messages = to_chat([Message("system", episode.system), *episode.latest_messages()])
        shown = {"messages": messages} | ({"tools": episode.tools} if episode.tools else {})
        return _result(shown, None, False, {key: served.labels[key] for key in _TOLD_AT_RESET})

    def _step(self, data: Json) -> Json:
        action = _parse_action(data)
        if isinstance(action, Reply):
            return self._respond(action.reply or "", action.tool_calls, action.finish_reason)
        if isinstance(action, _CallTool):
            return self._call_tool(action)
        if isinstance(action, _Stop):
            self._running().stop(action.reason)
            return _result({"messages": []}, 0.0, True, self._outcome())
        return _result({"tools": self._tools()}, None, False, {})

    def _respond(self, text: str, calls: list[Json] | None, finish_reason: str | None) -> Json:
        served, reply = self._running(), Completion(text, finish_reason=finish_reason)
        if calls:
            message = read_message({"role": "assistant", "content": text, "tool_calls": calls})
            reply = message._replace(finish_reason=finish_reason)
        turn = served.respond(reply if calls or finish_reason else text)
        episode = served.episode
        messages = to_chat(episode.latest_messages(), tools=episode.tools if turn.results else None)
        own_ids = (call.get("id") for call in calls or ())
        for result in messages[: len(turn.results)]:
            numbered = f"call{next(self._call_ids):05}"  # as `Episode.chat` numbers calls
            result["tool_call_id"] = next(own_ids, None) or numbered
        metadata = {"rewards": turn.rewards, "scores": turn.scores, "error": turn.error}
        return _result(
            {"messages": messages}, turn.reward, served.is_over, metadata | self._outcome()
        )

    def _call_tool(self, action: _CallTool) -> Json:
        """A call that does not fit spends its turn, as any malformed reply does."""
        function = {"name": action.tool_name, "arguments": action.arguments}
        result = self._respond("", [{"type": "function", "function": function}], None)
        observation, error = result["observation"], result["metadata"]["error"]
        if error:
            is_known = any(tool["name"] == action.tool_name for tool in self._tools())
            error = {
                "error_type": "invalid_args" if is_known else "tool_not_found",
                "message": error,
            }
        content = observation["messages"][0]["content"]
        observation |= {"tool_name": action.tool_name, "result": content, "error": error}
        return result

    def _tools(self) -> list[Json]:
        """The present episode's or, before any, those of the first task."""
        coordinator = self._coordinator
        labels = self.served.labels if self.served else coordinator.tasks.of()[0]
        functions = (tool.schema["function"] for tool in coordinator.scene(labels["scene"]).tools)
        return [
            {"name": f["name"], "description": f["description"], "input_schema": f["parameters"]}
            for f in functions
        ]

    def _outcome(self) -> Json:
        assert self.served is not None
        episode = self.served.episode
        return {"stop_reason": episode.stop_reason, "success": bool(episode.success)}

    def _running(self) -> ServedEpisode:
        if self.served is None or self.served.is_over:
            raise InputError("this session has no episode under way; send a `reset`")
        return self.served

    def _state(self) -> Json:
        served = self.served
        return {
            "episode_id": served and (self._client_id or served.labels["episode"]),
            "step_count": served.turns if served else 0,
            "curriculum": self._coordinator.status(),
        }


def _parse_action(data: Json) -> _Action:
    kind: Any = data.get("type")
    model = Reply if kind is None else _STEP_TYPES.get(kind if isinstance(kind, str) else "")
    if model is None:
        raise InputError(
            f"step.type: there is no such step; {suggest(str(kind)[:40], _STEP_TYPES)}"
        )
    try:
        return model.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))[:80]
        raise InputError(f'step.{key}: {explain(first)}; an action is {{"reply": TEXT}}') from None


def _result(observation: Json, reward: float | None, done: bool, metadata: Json) -> Json:
    """OpenEnv's own servers give the metadata in both places, and clients read either."""
    observation["metadata"] = metadata
    return {"observation": observation, "reward": reward, "done": done, "metadata": metadata}
