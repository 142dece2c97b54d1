"""The `openai` client against the response shapes and refusals of hosted and local servers."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.models.simulated import Answer, Simulated, is_greeting
from tests.models.test_replicas import ask, failing, model
from worldloom.core.errors import InputError
from worldloom.core.observations import Message
from worldloom.models.client import OutageError, RequestError, TooLongError

THOUGHT, ANSWER = "Perhaps <action>Left</action>?", "<action>Right</action>"
WITH_SYSTEM = [Message("system", "The rules."), Message("user", "Go.")]


class Hosted(Simulated):
    """A service with the bare chat API. `reply(body)` gives a text or a whole choice."""

    def __init__(self, reply=lambda body: ANSWER, usage=None, **options):
        super().__init__(reply, **{"program": "hosted", "context_length": None} | options)
        self.usage = usage

    def _chat(self, body, choice):
        choice = said(choice) if isinstance(choice, str) else choice
        return {"choices": [{"finish_reason": "stop"} | choice], "usage": self.usage}


def said(content, **fields):
    return {"message": {"content": content, **fields}}


def text(words):
    return {"type": "text", "text": words}


def completion(choice, **keys):
    with Hosted(lambda body: choice) as server:
        return ask(model(server, **keys))


def refusing(rule):
    """A hook that answers a chat request with the status and message that `rule` gives, if any."""

    def before(path, body, headers):
        if body and "messages" in body and (refusal := rule(body)):
            raise Answer(*refusal)

    return before


@pytest.mark.parametrize(
    "choice",
    [
        said(ANSWER, reasoning_content=THOUGHT),
        said(ANSWER, reasoning=THOUGHT, reasoning_content=None),
        said(ANSWER, reasoning=THOUGHT, reasoning_details=[{"text": THOUGHT}]),
        said(ANSWER, reasoning_details=[{"data": "secret"}, {"summary": THOUGHT}]),
        said(ANSWER, thinking_blocks=[{"type": "thinking", "thinking": THOUGHT}]),
        said([{"type": "thinking", "thinking": [text(THOUGHT)]}, text(ANSWER)]),
        said([{"type": "reasoning", "summary": [text(THOUGHT)]}, *map(text, ANSWER)]),
        said([text(THOUGHT) | {"thought": True}, {"type": "image_url"}, text(ANSWER)]),
        {"text": f"<think>{THOUGHT}</think>{ANSWER}", "logprobs": {"content": None}},
    ],
)
def test_every_shape_gives_the_same_reply(choice):
    made = completion(choice)
    assert (made.text, made.answer) == (f"<think>{THOUGHT}</think>{ANSWER}", ANSWER)


@pytest.mark.parametrize(
    ("choice", "reason"),
    [
        (said(None), "stop"),
        (said(None, reasoning=ANSWER), "stop"),
        (said(None, refusal="No."), "refusal"),
        (said([{"type": "refusal", "refusal": "No."}]), "refusal"),
        (said(ANSWER) | {"finish_reason": "content_filter"}, "content_filter"),
        (said(ANSWER) | {"finish_reason": "model_length"}, "length"),
        ({"finish_reason": "MAX_TOKENS"}, "length"),
    ],
)
def test_these_replies_have_no_answer(choice, reason):
    made = completion(choice)
    assert (made.answer, made.finish_reason) == ("", reason)


def test_a_request_that_the_server_gave_up_on_is_made_again():
    choices = iter([said(THOUGHT) | {"finish_reason": "error"}, ANSWER])
    with Hosted(lambda body: next(choices)) as server:
        assert ask(model(server)).text == ANSWER


@pytest.mark.parametrize(
    ("stop", "choice", "restored"),
    [
        (["</action>"], said("<action>Up") | {"stop_reason": "</action>"}, "</action>"),
        (None, said("<action>Up") | {"matched_stop": "</action>"}, "</action>"),
        ("</action>\n", said("<action>Up"), "</action>"),
        (["User:", "</action>", "</answer>"], said("<think>a</think><answer>Up"), "</answer>"),
        (["</action"], said("<action>Up"), "</action>"),
        (["</action>"], said(ANSWER) | {"stop_reason": "</action>"}, ""),
        (["User:"], said(ANSWER) | {"stop_reason": "User:"}, ""),
        (["</action>"], said("<action>Up") | {"stop_reason": 2}, ""),
        (["</action>"], said("<action>Up") | {"finish_reason": "length"}, ""),
        (["</action>"], said("<think>Perhaps <action>Left"), ""),
    ],
)
def test_a_stop_string_is_put_back_if_it_closes_the_answer(stop, choice, restored):
    made = completion(choice, extra_body={"stop": stop})
    assert made.text == choice["message"]["content"] + restored


def test_a_stop_inside_reasoning_that_the_template_opened_gives_no_answer():
    class Thinking(Simulated):
        def answer(self, path, body):
            if path == "/detokenize":
                return {"prompt": "user: Hello.\nassistant\n<think>\n"}
            return super().answer(path, body)

    with Thinking(lambda body: THOUGHT) as server:
        made = ask(model(server))
        assert (made.text, made.answer) == (f"<think>\n{THOUGHT}", "")
    replies = iter(["Hm.</think><action>Right", "Perhaps <action>Left"])
    with Hosted(lambda body: next(replies)) as server:
        settings = model(server, extra_body={"stop": "</action>"})
        assert ask(settings).answer == ANSWER and "</action>" not in ask(settings).text


@pytest.mark.parametrize(
    ("program", "refusal"),
    [("hosted", (400, "Bad request")), ("hosted", (500, "roles must alternate")), ("vllm", (400,))],
)
def test_without_a_system_role_its_text_opens_the_first_user_message(program, refusal):
    before = refusing(lambda body: body["messages"][0]["role"] == "system" and refusal)
    with Simulated(program=program, before=before) as server:
        assert model(server).client().complete(WITH_SYSTEM, seed=0).text
    assert server.chats[-1][0]["messages"] == [{"role": "user", "content": "The rules.\n\nGo."}]


def test_a_template_that_drops_the_system_message_is_noticed():
    class Forgetful(Simulated):
        def _prompt(self, body):
            kept = [message for message in body["messages"] if message["role"] != "system"]
            return super()._prompt({"messages": kept})

    with Forgetful() as server:
        made = model(server).client().complete(WITH_SYSTEM, seed=0)
    assert b"The rules." in bytes(made.prompt_tokens[:-1].tolist())


def test_another_refusal_keeps_the_system_role():
    with Hosted(failing(Answer(400))) as server:
        client = model(server).client()
        with pytest.raises(RequestError, match="trouble"):
            client.complete(WITH_SYSTEM, seed=0)
        client.complete(WITH_SYSTEM, seed=0)
    assert server.chats[-1][0]["messages"][0] == {"role": "system", "content": "The rules."}


def reasoning_service(body):
    if "max_tokens" in body:
        return 400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead."
    if "logprobs" in body:
        return 403, "You are not allowed to request logprobs from this model"
    if "top_p" in body:
        return 400, "Unsupported parameter: 'top_p'"
    if body.get("temperature", 1) != 1:
        return 400, "'temperature' does not support 0.1. Only the default (1) is supported."
    if body["max_completion_tokens"] < 2000:
        return 400, "Could not finish because max_tokens or model output limit was reached."
    return None


@pytest.mark.parametrize("temperature", [1.0, 0.1])
def test_a_hosted_reasoning_model_answers_with_default_settings(temperature, caplog):
    with Hosted(before=refusing(reasoning_service)) as server, caplog.at_level(logging.WARNING):
        assert ask(model(server, temperature=temperature)).answer == ANSWER
    assert ("no `temperature`" in caplog.text) == (temperature != 1)
    assert "seed" in server.chats[0][0]


@pytest.mark.parametrize(("context_length", "limit"), [(None, 100 + 8192), (4096, 100)])
def test_only_a_hosted_model_gets_extra_tokens_for_its_reasoning(context_length, limit):
    usage = {"completion_tokens_details": {"reasoning_tokens": 16}}
    with Hosted(usage=usage, context_length=context_length) as server:
        ask(model(server, max_tokens=100))
    assert server.chats[0][0]["max_tokens"] == limit


@pytest.mark.parametrize("chosen", [{"temperature": 0.1}, {"top_p": 0.9}])
def test_of_temperature_and_top_p_the_chosen_one_is_kept(chosen):
    both = (400, "`temperature` and `top_p` cannot both be specified")
    with Hosted(before=refusing(lambda b: {"temperature", "top_p"} <= {*b} and both)) as server:
        ask(model(server, **chosen))
    assert chosen.items() <= server.chats[0][0].items()


def test_a_forbidden_model_is_named_at_once():
    with (
        Hosted(before=refusing(lambda body: (403, "No access"))) as server,
        pytest.raises(InputError, match="No access"),
    ):
        ask(model(server))


@pytest.mark.parametrize("listed", ["models/m", "m:latest"])
def test_a_model_may_be_listed_under_a_longer_name(listed):
    class Listing(Hosted):
        def answer(self, path, body):
            return [{"id": listed}] if path == "/v1/models" else super().answer(path, body)

    with Listing() as server:
        assert ask(model(server)).text == ANSWER


@pytest.mark.parametrize(
    "message",
    [
        "Input tokens exceed the configured limit of 272000 tokens.",
        "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
        "prompt is too long: 210000 tokens > 200000 maximum",
    ],
)
def test_a_hosted_models_full_context_is_recognised(message):
    before = refusing(lambda body: not is_greeting(body) and (400, message))
    with Hosted(before=before) as server, pytest.raises(TooLongError):
        ask(model(server))


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_retry_after_beyond_patience_stops_the_run(status):
    with (
        Simulated(failing(Answer(status, Retry_After=86400))) as server,
        pytest.raises(OutageError, match=r"`patience` of 300 s.*Retry-After .* 86,400 s"),
    ):
        ask(model(server))


def test_an_answer_under_way_does_not_hide_a_long_retry_after():
    has_begun, was_refused = threading.Event(), threading.Event()

    def reply(body):
        if has_begun.is_set():
            raise Answer(429, Retry_After=86400)
        has_begun.set()
        return str(was_refused.wait(60))

    with Simulated(reply) as server, ThreadPoolExecutor() as pool:
        slow = pool.submit(ask, settings := model(server))
        has_begun.wait(60)
        for _ in range(2):
            with pytest.raises(OutageError, match="Retry-After"):
                ask(settings)
            was_refused.set()
            assert slow.result().text == "True"


def test_a_wait_within_patience_is_announced(caplog, monkeypatch):
    monkeypatch.setattr("worldloom.models.openai.replicas._QUIET_SECONDS", 0.5)
    with Simulated(failing(Answer(429, "quota", Retry_After=1))) as server:
        assert ask(model(server)).text == "fine"
    assert "quota; Retry-After asks for a wait of 1 s" in caplog.text
