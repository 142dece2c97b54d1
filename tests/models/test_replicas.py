"""The `openai` client against servers that fail."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest

from tests.models.simulated import IMAGE_TOKEN, Answer, Simulated
from tests.models.weights import picture
from worldloom.core.errors import InputError
from worldloom.core.observations import Message
from worldloom.models import MODELS
from worldloom.models.client import OutageError, RequestError, TooLongError
from worldloom.models.openai.http import seconds_until
from worldloom.storage.checkpoints import save_checkpoint

SHOWN = [Message("user", "See <image>", (picture("red"),))]


def model(*servers, **keys):
    urls = [server.url for server in servers]
    return MODELS.parse({"kind": "openai", "model": "m", "endpoints": urls, **keys})


def ask(settings, text="Go.", **keys):
    return settings.client().complete([Message("user", text)], seed=0, **keys)


def failing(*answers):
    """Gives these, and then replies."""
    left = list(answers)

    def reply(body):
        if left:
            raise left.pop(0)
        return "fine"

    return reply


def checkpoint(folder, *names):
    for name in ("weights.safetensors", *names):
        (folder / name).write_text("{}")
    return save_checkpoint(str(folder / "run"), folder, 1, "test")


def test_failures_are_retried_after_longer_and_longer_pauses():
    with Simulated(failing(*map(Answer, (429, 503, 429, 502)))) as server:
        assert ask(model(server)).text == "fine"
    times = [came for _, came in server.chats]
    assert all(times[n + 1] - times[n] >= 0.05 * 2**n for n in range(4))


def test_retry_after_holds_back_every_request():
    with Simulated(failing(Answer(429, Retry_After=1))) as server, ThreadPoolExecutor() as pool:
        settings = model(server)
        first = pool.submit(ask, settings)
        while not settings.client()._replicas._replicas[0].failure and not first.done():
            time.sleep(0.01)
        assert ask(settings, "Me too.").text == first.result().text == "fine"
    refused, *others = (came for _, came in server.chats)
    assert len(others) == 2 and min(others) >= refused + 1


def test_retry_after_may_be_a_date():
    assert 500 < seconds_until(formatdate(time.time() + 600, usegmt=True)) <= 600
    assert [*map(seconds_until, ("2.5", "-1", "soon", "inf", None))] == [2.5, 0, None, None, None]


def test_a_lost_replica_is_skipped_and_used_again_once_it_is_back():
    with Simulated() as one, Simulated() as other:
        settings = model(one, other)
        for number in range(40):
            ask(settings, f"Task {number % 20}")
        homes = [{body["messages"][0]["content"] for body, _ in s.chats} for s in (one, other)]
        assert all(homes) and not homes[0] & homes[1]
        one.kill()
        before = len(one.chats), len(other.chats)
        for text in homes[0]:
            ask(settings, text)
        assert len(other.chats) == before[1] + len(homes[0])
        one.start()
        deadline = time.monotonic() + 60
        while len(one.chats) == before[0]:
            assert time.monotonic() < deadline
            ask(settings, text)
            time.sleep(0.02)


def test_a_short_outage_is_waited_out_and_a_long_one_is_not():
    with Simulated() as server:
        ask(model(server))
        server.kill()
        with pytest.raises(OutageError, match=r"no replica .*refused.*run the same command again"):
            ask(model(server, patience=0.3))
        threading.Timer(0.3, server.start).start()
        assert ask(model(server)).text


def test_a_server_that_fails_every_request_is_an_outage():
    def crash(path, body, headers):
        if server.chats and "chat" in path:
            raise Answer(500, "the engine is dead")

    with Simulated(before=crash) as server:
        ask(settings := model(server, patience=0.5))
        with pytest.raises(OutageError, match="the engine is dead"):
            ask(settings)


@pytest.mark.parametrize("trouble", [Answer(500), Answer(400)])
def test_a_request_that_a_sound_server_cannot_answer_fails_alone(trouble, monkeypatch):
    monkeypatch.setattr("worldloom.models.openai.replicas._FIRST_PAUSE", 0.001)
    with (
        Simulated(failing(*[trouble] * 99)) as server,
        pytest.raises(RequestError, match="trouble"),
    ):
        ask(model(server))
    assert len(server.chats) == (6 if trouble.status == 500 else 1)


def test_a_request_that_hangs_is_made_again():
    released = threading.Event()
    with Simulated(lambda body: str(len(server.chats) > 1 or released.wait())) as server:
        assert ask(model(server, timeout=1)).text == "True" and len(server.chats) > 1
        released.set()


@pytest.mark.parametrize(
    ("omitted", "ability"),
    [
        ("token_ids", "token ids"),
        ("prompt_token_ids", "token ids"),
        ("logprobs", "log-probabilities"),
        ("prompt_logprobs", "prompt log-probabilities"),
        ("pictures", "images"),
    ],
)
def test_the_probe_finds_the_one_replica_that_leaves_something_out(omitted, ability):
    with Simulated() as whole, Simulated(omitted=[omitted]) as lacking:
        model(whole, Simulated()).check({ability: "a test"})  # with a replica that is down
        with pytest.raises(InputError, match=f"a test, which needs {ability}, but {lacking.url}"):
            model(whole, lacking).check({ability: "a test"})


def test_pictures_are_not_sent_to_a_server_that_drops_them():
    with Simulated(omitted=["pictures"]) as server, pytest.raises(InputError, match="passes over"):
        model(server).client().complete(SHOWN, seed=0)
    assert not server.chats


def test_a_strict_service_is_sent_only_what_it_knows():
    def strict(path, body, headers):
        for name in {*(body or ())} & {"return_token_ids", "max_tokens", "top_k"}:
            other = "; use max_completion_tokens" * (name == "max_tokens")
            raise Answer(400, f"unknown argument {name}{other}")

    with Simulated(program="other", before=strict, omitted=["token_ids"]) as server:
        made = ask(model(server, extra_body={"user": "me", "top_p": None}), max_tokens=7)
        [(body, _)] = server.chats
        assert body["max_completion_tokens"] == 7 and body["user"] == "me" and "top_p" not in body
        assert made.tokens is None and made.logprobs and made.prompt_length == len("Go.") + 1
        with pytest.raises(TooLongError):
            ask(model(server), max_tokens=7, token_budget=10)


def test_media_tokens_are_banned_and_pictures_count_against_the_budget():
    with Simulated() as server:
        client = model(server, max_tokens=10).client()
        length = client.complete(SHOWN, seed=0, token_budget=60).prompt_length
        with pytest.raises(TooLongError):
            client.complete(SHOWN, seed=0, token_budget=length + 9)
    [(body, _)] = server.chats
    assert length == 45 and body["logit_bias"] == {str(IMAGE_TOKEN): -100}


def test_a_key_is_sent_and_never_repeated():
    def guard(path, body, headers):
        if headers["Authorization"] != "Bearer right":
            raise Answer(401, f"bad key: {headers['Authorization']}")

    with Simulated(before=guard) as server:
        assert ask(model(server, api_key="right")).text
        with pytest.raises(InputError, match="bad key: Bearer …; check `api_key`"):
            ask(model(server, api_key="mistaken"))


def test_a_key_is_in_no_error():
    with Simulated() as server:
        with pytest.raises(InputError, match="`api_key` holds a line break") as raised:
            ask(model(server, api_key="open\nsesame"))
        assert "sesame" not in str(raised.value)
        settings = model(server, api_key="sesame", patience=0.01)
        ask(settings)
        server.answer = lambda path, body: {"error": "sesame has expired"}  # with status 200
        with pytest.raises(OutageError, match="… has expired"):
            ask(settings)


def test_a_gateways_own_page_is_an_outage_also_when_a_prompt_is_counted():
    with Simulated() as server:
        settings = model(server, patience=0.01, max_tokens=10)
        ask(settings, token_budget=20)
        server.answer = lambda path, body: "Back soon"
        with pytest.raises(OutageError):
            ask(settings, token_budget=20)


def test_a_long_seed_is_cut_to_what_every_server_takes():
    with Simulated() as server:
        model(server).client().complete([Message("user", "Go.")], seed=2**62 + 5)
    assert server.chats[0][0]["seed"] == 5


def test_an_adapter_is_loaded_into_each_replica_and_again_after_a_restart(tmp_path):
    trained = checkpoint(tmp_path, "adapter_config.json")
    with Simulated() as one, Simulated() as other:
        model(one, other).trained(trained).check({"token ids": "a test"})
        assert one.names == other.names == ["m", trained.version]
        settings = model(one).trained(trained)
        ask(settings)
        one.names = ["m"]
        assert ask(settings).version == trained.version
    assert [body["model"] for body, _ in one.chats] == [trained.version] * 2


def test_a_replica_with_other_weights_is_never_asked(tmp_path):
    trained = checkpoint(tmp_path)
    asked = []
    with (
        Simulated(before=lambda path, *others: asked.append(path)) as stale,
        Simulated(names=[trained.version]) as fresh,
    ):
        for number in range(12):
            ask(model(stale, fresh).trained(trained), f"Task {number}")
        assert len(fresh.chats) == 12 and set(asked) == {"/v1/models"}
        with pytest.raises(InputError, match=f"--served-model-name {trained.version}"):
            ask(model(stale).trained(trained))


def test_an_adapter_is_not_put_on_another_model(tmp_path):
    with Simulated(names=["other"]) as server, pytest.raises(InputError, match="other, not m"):
        ask(model(server).trained(checkpoint(tmp_path, "adapter_config.json")))
    assert server.names == ["other"]


def test_without_check_name_an_alias_that_is_not_listed_is_asked_for():
    def unlisted(path, body, headers):
        server.names = ["other" if path == "/v1/models" else "m"]

    with Simulated(failing(), before=unlisted) as server:
        with pytest.raises(InputError, match="it serves other, not m"):
            model(server).check({})
        assert ask(model(server, check_name=False)).text == "fine"
