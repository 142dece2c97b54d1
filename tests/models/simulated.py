"""A stand-in for a model server, whose faults and latency a test or a benchmark can set.

It answers as vLLM does. Each byte is a token, and each picture PICTURE_TOKENS of them.
"""

import json
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.servers import free_port

IMAGE_TOKEN, END_TOKEN, PICTURE_TOKENS = 256, 257, 40
FIRST_SAMPLED = 1000  # replies have ids that tokenising their text would not give


class Answer(Exception):
    """Raised by a hook, to answer with an error."""

    def __init__(self, status, message="trouble", **headers):
        self.status, self.headers = status, {k.replace("_", "-"): v for k, v in headers.items()}
        self.body = {"error": {"message": message}}


def is_greeting(body):
    return body["messages"][0]["role"] == "user" and "Hello." in str(body["messages"][0])


class Simulated:
    """`reply(body)` gives the text for a chat request that is no probe. It may sleep or raise."""

    def __init__(self, reply=lambda body: "<action>on</action>", **options):
        self.reply = reply
        self.names = list(options.get("names", ["m"]))
        self.omitted = set(options.get("omitted", ()))
        self.program = options.get("program", "vllm")
        self.context_length = options.get("context_length", 100_000)
        self.before = options.get("before", lambda path, body, headers: None)
        self.chats = []  # each one's body, and when it came
        self.spans = []  # when each came and was answered
        self.under_way = self.peak = 0
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/v1"
        self._lock, self._connections, self._http = threading.Lock(), set(), None

    def start(self):
        self._http = _Http(("127.0.0.1", self.port), _Handler)
        self._http.simulated = self
        threading.Thread(target=self._http.serve_forever, args=[0.02], daemon=True).start()
        return self

    def kill(self):
        http, self._http = self._http, None
        if http:
            http.shutdown()
            http.server_close()
            for connection in list(self._connections):
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    __enter__ = start

    def __exit__(self, *error):
        self.kill()

    def answer(self, path, body):
        if path == "/v1/models":
            card = {"owned_by": self.program, "max_model_len": self.context_length}
            return {"data": [{"id": name, **card} for name in self.names]}
        if path == "/v1/load_lora_adapter" and "adapters" not in self.omitted:
            self.names.append(body["lora_name"])
            return "Success"
        if path == "/tokenize" and self.program == "vllm":
            if "messages" in body:
                return {"tokens": self._prompt(body)}
            return {"tokens": [IMAGE_TOKEN] if body["prompt"] == "<image>" else [0, 0]}
        if path != "/v1/chat/completions" or body["model"] not in self.names:
            raise Answer(404, "not found")
        return self._chat(body, "Hi." if is_greeting(body) else self._timed_reply(body))

    def _timed_reply(self, body):
        came = time.monotonic()
        with self._lock:
            self.chats.append((body, came))
            self.under_way += 1
            self.peak = max(self.peak, self.under_way)
        try:
            return self.reply(body)
        finally:
            with self._lock:
                self.under_way -= 1
                self.spans.append((came, time.monotonic()))

    def _chat(self, body, text):
        prompt, tokens = self._prompt(body), sampled(text)
        choice = {"message": {"content": text}, "finish_reason": "stop", "token_ids": tokens}
        choice["logprobs"] = {"content": [{"logprob": -token / 1024} for token in tokens]}
        usage = {"prompt_tokens": len(prompt), "completion_tokens": len(tokens)}
        answer = {"model": body["model"], "usage": usage, "prompt_token_ids": prompt}
        answer["prompt_logprobs"] = [None, {}] if "prompt_logprobs" in body else None
        answer["choices"] = [{k: v for k, v in choice.items() if k not in self.omitted}]
        return {key: value for key, value in answer.items() if key not in self.omitted}

    def _prompt(self, body):
        return prompt_of(body["messages"], 0 if "pictures" in self.omitted else PICTURE_TOKENS)


def sampled(text):
    return [*(FIRST_SAMPLED + byte for byte in text.encode()), END_TOKEN]


def prompt_of(messages, picture_tokens=PICTURE_TOKENS):
    tokens = []
    for message in messages:
        content = message.get("content") or ""
        for part in [{"text": content}] if isinstance(content, str) else content:
            tokens += part["text"].encode() if "text" in part else [IMAGE_TOKEN] * picture_tokens
        tokens.append(END_TOKEN)
    return tokens


class _Http(ThreadingHTTPServer):
    request_queue_size = 1024
    block_on_close = False

    def handle_error(self, request, address):
        """Clients hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        simulated, status, headers = self.server.simulated, 200, {}
        simulated._connections.add(self.connection)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        try:
            simulated.before(self.path, body, self.headers)
            answer = simulated.answer(self.path, body)
        except Answer as error:
            status, headers, answer = error.status, error.headers, error.body
        data = json.dumps(answer).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(data)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

    def log_message(self, *arguments):
        pass
