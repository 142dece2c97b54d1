"""The protocol, the limits and the guards, against a server in this process."""

import base64
import json
import socket
import struct
import threading
from contextlib import ExitStack

import pytest
from jsonschema import validate
from websockets.exceptions import ConnectionClosed, InvalidStatus

import worldloom
from tests.pipeline.serve.parts import (
    BLOCKED,
    IN_PROCESS,
    OPEN,
    RELEASE,
    WALK,
    ask,
    eventually,
    serving,
)
from tests.runs import rows
from worldloom import InputError
from worldloom.generators.sokoban.environment import SokobanEnvironment
from worldloom.pipeline.serve import connection
from worldloom.pipeline.serve.access import Access

TOKEN = "a-token-for-the-tests"
BLOCK = json.dumps({"type": "step", "data": {"reply": "<action>block</action>"}})


@pytest.fixture(scope="module")
def server(halls):
    with serving(halls) as address:
        yield address


def received(client):
    return json.loads(client.recv(60))["data"]


def test_the_new_messages_add_up_to_the_episodes_conversation(server, halls):
    schemas = server.http("/schema")[1]
    assert schemas["action"]["required"] == ["reply"]  # so that verifiers sends plain text
    with server.connect() as client:
        result = ask(client, "reset", seed=3, episode_id="mine")
        episode = halls.environment(result["metadata"]["instance"], 4, seed=3, trust=True)
        chat = result["observation"]["messages"]
        for reply in ("hm", WALK, WALK, WALK):
            assert chat == episode.chat() and not result["done"]
            result = ask(client, "step", reply=reply)
            assert result["reward"] == episode.respond(reply).reward
            validate(result["observation"], schemas["observation"])
            chat += [{"role": "assistant", "content": reply}, *result["observation"]["messages"]]
        assert result["done"] and chat[-1]["content"].startswith("At 3")
        assert result["metadata"].items() >= {"stop_reason": "ended", "success": True}.items()
        state = ask(client, "state")
        validate(state, schemas["state"])
        assert (state["episode_id"], state["step_count"]) == ("mine", 4)


def test_a_cut_off_reply_is_malformed_and_a_trainer_can_stop_an_episode(server):
    with server.connect() as client:
        ask(client, "reset")
        assert (
            "cut off"
            in ask(client, "step", reply="<act", finish_reason="length")["metadata"]["error"]
        )
        result = ask(client, "step", type="stop", reason="context")
        assert result["done"] and result["metadata"]["stop_reason"] == "context"


def test_bad_messages_and_faults_are_errors_and_the_session_goes_on(server):
    def step(**data):
        return json.dumps({"type": "step", "data": data})

    with server.connect() as client:
        for message, code, words in [
            ("{", "INVALID_JSON", "not JSON"),
            (step(reply="\ud800"), "INVALID_JSON", "not JSON"),
            ("[]", "UNKNOWN_TYPE", "needs a `type`"),
            ('{"type": ["step"]}', "UNKNOWN_TYPE", "needs a `type`"),
            ('{"type": "step", "data": 3}', "VALIDATION_ERROR", "should be an object"),
            (step(reply=WALK), "VALIDATION_ERROR", "send a `reset`"),
            ('{"type": "reset", "data": {"split": "test"}}', "VALIDATION_ERROR", "--allow-test"),
            ('{"type": "reset", "data": {"seed": 13}}', "EXECUTION_ERROR", "no start"),
            ('{"type": "reset"}', None, ""),
            (step(action=WALK), "VALIDATION_ERROR", '{"reply": TEXT}'),
            (step(type="call_tol"), "VALIDATION_ERROR", "did you mean 'call_tool'"),
            (step(type="call_tool", tool_name="walk"), "VALIDATION_ERROR", "replies: tool_calls"),
            (step(reply="<action>crash</action>"), "EXECUTION_ERROR", "the simulator died"),
            (step(reply=WALK), "VALIDATION_ERROR", "send a `reset`"),
        ]:
            client.send(message)
            answer = received(client)
            assert answer.get("code") == code and words in answer.get("message", ""), answer
            assert not code or "reward" not in answer


def test_tools_are_listed_and_called(halls):
    with serving(halls, "agent.rules={replies: tool_calls}") as server, server.connect() as client:
        listed = ask(client, "step", type="list_tools")["observation"]["tools"]
        opening = ask(client, "reset")["observation"]
        assert [t["name"] for t in listed] == [t["function"]["name"] for t in opening["tools"]]
        called = ask(client, "step", type="call_tool", tool_name="walk", arguments={})[
            "observation"
        ]
        assert called["result"].startswith("At 1") and called["error"] is None
        wrong = ask(client, "step", type="call_tool", tool_name="fly")["observation"]
        assert wrong["error"]["error_type"] == "tool_not_found"
        function = {"name": "walk", "arguments": "{}"}
        calls = [{"id": id, "type": "function", "function": function} for id in "xy"]
        result = ask(client, "step", reply=None, tool_calls=calls)
        answers = [(m["role"], m["tool_call_id"]) for m in result["observation"]["messages"]]
        assert answers == [("tool", "x"), ("tool", "y")] and result["metadata"]["success"]


def test_task_lists_agree_with_reset_and_hide_the_specs(server, halls):
    assert server.http("/list_environments") == (200, ["halls"])
    assert [split["name"] for split in server.http("/halls/splits")[1]] == ["train", "validation"]
    tasks = server.http("/halls/tasks", {"split": "train"})[1]["tasks"]
    assert [task["instance"] for task in tasks] == [row["instance"] for row in halls.instances()]
    assert tasks[0].keys() == {"environment", "split", "instance"}
    assert server.http("/halls/num_tasks", {"split": "train"})[1] == {"num_tasks": 32}
    assert server.http("/halls/task", {"split": "train", "index": 5})[1]["task"] == tasks[5]
    assert (
        server.http("/halls/task_range", {"split": "train", "start": 30})[1]["tasks"] == tasks[30:]
    )
    with server.connect() as client:
        for request in (tasks[5], {"split": "train", "index": 5}):
            assert ask(client, "reset", **request)["metadata"].items() >= tasks[5].items()
    for body in ({"split": "test"}, {}, [], b"{"):
        assert server.http("/halls/tasks", body)[0] == 400
    assert server.http("/hills/splits")[0] == 404


def test_blocked_environments_stall_no_other_session_and_still_answer_pings(server):
    with ExitStack() as stack:
        *blocked, free = (stack.enter_context(server.connect()) for _ in range(41))
        for client in blocked:
            ask(client, "reset")
            client.send(BLOCK)
            assert BLOCKED.acquire(timeout=60)
        ask(free, "reset")
        assert [ask(free, "step", reply=WALK)["done"] for _ in range(3)] == [False, False, True]
        assert blocked[0].ping().wait(60)
        RELEASE.set()
        assert all(received(client)["reward"] == 0 for client in blocked)


def test_a_quick_environment_that_blocks_once_stalls_no_other_session(boxes, monkeypatch):
    move, threads = SokobanEnvironment.move, set()

    def blocking_move(self, action):
        if action == "Up":
            threads.add(threading.current_thread().name)
            BLOCKED.release()
            assert RELEASE.wait(60)
        return move(self, action)

    monkeypatch.setattr(SokobanEnvironment, "move", blocking_move)
    monkeypatch.setattr(connection, "QUICK_SECONDS", 60)
    with serving(boxes) as server, ExitStack() as stack:
        *blocked, free = clients = [stack.enter_context(server.connect()) for _ in range(6)]
        for client in clients:
            ask(client, "reset")
        for client in blocked:
            client.send(BLOCK.replace("block", "up"))
        assert all(BLOCKED.acquire(timeout=60) for _ in blocked)
        assert "observation" in ask(free, "step", reply="<action>down</action>")
        RELEASE.set()
        assert all("observation" in received(client) for client in blocked)
    assert "quick requests" in threads


def test_a_step_that_hangs_is_a_timeout_and_frees_its_session(halls, tmp_path):
    keys = IN_PROCESS, "deadlines.episode=1"
    with serving(halls, *keys, record=tmp_path / "run") as server, server.connect() as client:
        ask(client, "reset")
        client.send(BLOCK)
        assert BLOCKED.acquire(timeout=60)
        assert "deadline of 1 s" in received(client)["message"]
        eventually(lambda: server.status["sessions"] == 0)
    [row] = rows(worldloom.open(tmp_path / "run"), "episodes")
    assert (row["stop_reason"], row["reward"]) == ("timeout", None)


def test_no_session_is_left_after_a_thousand_dropped_connections(server):
    def frame(text):  # masked with zeros
        return bytes([0x81, 0x80 | len(text), 0, 0, 0, 0]) + text.encode()

    def threads():
        return sum(thread.name == "session" for thread in threading.enumerate())

    upgrade = (
        "GET /ws HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        f"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}==\r\n\r\n"
    )
    reset, step = frame('{"type": "reset"}'), frame(BLOCK.replace("block", "walk"))
    for number in range(1000):
        with socket.create_connection(("127.0.0.1", server.port), timeout=60) as client:
            client.sendall(upgrade.encode())
            assert b" 101 " in client.recv(4096)
            if number % 4:
                client.sendall(reset)
            if number % 4 > 1:
                assert b'"observation"' in client.recv(4096)
                client.sendall(step if number % 4 == 2 else step[:9])
            if number % 3:  # a reset of the connection, in place of an orderly end
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    eventually(lambda: server.status["sessions"] == 0 and not threads())
    assert server.status["running"] == 0 and not OPEN


def test_sessions_are_limited_and_idle_ones_expire_though_they_ping(halls):
    with serving(halls, sessions=1, idle_seconds=3) as server:
        with server.connect(ping_interval=0.1) as idle:
            ask(idle, "reset")
            with server.connect() as further:
                assert received(further)["code"] == "CAPACITY_REACHED"
            assert "expired" in received(idle)["message"]
        with server.connect() as later:
            assert "observation" in ask(later, "reset")
            assert len(OPEN) == 1


def test_a_client_that_sends_too_much_loses_its_session(server):
    with server.connect() as client, pytest.raises(ConnectionClosed, match="1009"):
        ask(client, "step", reply="a" * 5000)
    with server.connect() as client:
        ask(client, "reset")
        client.send(BLOCK)
        assert BLOCKED.acquire(timeout=60)
        for _ in range(17):
            client.send('{"type": "state"}')
        assert "read the answers" in received(client)["message"]
    RELEASE.set()
    eventually(lambda: server.status["sessions"] == 0)


def test_web_pages_cannot_reach_a_server_on_loopback(server):
    for origin in ("https://pages.test", "null", "http://127.0.0.1:1"):
        with pytest.raises(InvalidStatus, match="403"):
            server.connect(origin=origin)
    rebound = {"Host": f"pages.test:{server.port}", "Origin": f"http://pages.test:{server.port}"}
    assert server.http("/schema", **rebound)[0] == 403
    with server.connect(origin=f"http://127.0.0.1:{server.port}") as client:  # as libraries send
        assert "observation" in ask(client, "reset")


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1"])
def test_any_address_but_loopback_needs_a_token(host):
    for token, message in ((None, "needs a token"), (" ", "needs a token"), ("short", "at least")):
        with pytest.raises(InputError, match=message):
            Access(host, token)
    assert Access(host, f"{TOKEN}\n").refusal({"Authorization": f"Bearer {TOKEN}"}) is None


def test_with_a_token_only_the_health_check_is_open(halls, caplog, capfd):
    basic = base64.b64encode(f"me:{TOKEN}".encode()).decode()
    with serving(halls, token=TOKEN) as server:
        assert server.http("/health") == (200, {"status": "healthy"})
        for wrong in ("", TOKEN, f"Bearer {TOKEN[:-1]}", "Bearer é", "Basic !"):
            assert server.http("/schema", Authorization=wrong)[0] == 401
        assert server.http("/halls/tasks", {"split": "train"})[0] == 401
        with pytest.raises(InvalidStatus, match="401"):
            server.connect()
        for right in (f"Bearer {TOKEN}", f"Basic {basic}"):
            with server.connect(additional_headers={"Authorization": right}) as client:
                assert "observation" in ask(client, "reset")
        with socket.create_connection(("127.0.0.1", server.port)) as client:
            client.sendall(f"GET /ws HTTP/1.1\r\nAuthorization: Bearer {TOKEN}\0\r\n\r\n".encode())
            assert b" 400 " in client.recv(4096)
    assert TOKEN not in caplog.text + "".join(capfd.readouterr())
