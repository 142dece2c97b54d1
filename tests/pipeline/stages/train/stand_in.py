"""Takes the arguments of `vllm serve`, and always replies with the action in its weights' file.

`make test-vllm` gives the same arguments to vLLM itself.
"""

import argparse
import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("weights")
for option in ("served-model-name", "host", "port", "generation-config", "lora-modules"):
    parser.add_argument(f"--{option}")
parser.add_argument("--tensor-parallel-size", type=int, default=1)
parser.add_argument("--max-lora-rank", type=int, choices=(1, 8, 16, 32, 64, 128, 256, 320, 512))
parser.add_argument("--enable-lora", action="store_true")
parser.add_argument("--journal", type=Path, help="a folder in which each start is noted")
parser.add_argument("--fault", choices=("crash", "stale", "mute"))
parser.add_argument("--seconds", type=float, default=0, help="that a turn takes")
given = parser.parse_args()


def action_in(folder):
    """The text after the header of a file that `tests.weights` made."""
    files = (path.read_bytes() for path in Path(folder).glob("*.safetensors"))
    return next((data.rpartition(b"}")[2].decode().strip() for data in files), "left")


actions = {"stale" if given.fault == "stale" else given.served_model_name: action_in(given.weights)}
if given.enable_lora:
    name, _, folder = given.lora_modules.partition("=")
    actions[name] = action_in(folder)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(200, {"data": [{"id": name} for name in actions]})

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("_lora_adapter"):
            return self._change_adapters(asked)
        if "<action>" in str(asked.get("messages")):  # a turn, and not a short probe
            time.sleep(given.seconds)
        if asked.get("model") not in actions:
            return self._answer(404, {"error": {"message": "no such model"}})
        message = {"role": "assistant", "content": f"<action>{actions[asked['model']]}</action>"}
        usage = {"prompt_tokens": 1, "completion_tokens": 1}
        choice = {"message": message, "finish_reason": "stop"}
        return self._answer(200, {"model": asked["model"], "choices": [choice], "usage": usage})

    def _change_adapters(self, asked):
        if not (given.enable_lora and os.environ.get("VLLM_ALLOW_RUNTIME_LORA_UPDATING")):
            return self._answer(404, {})
        if self.path.endswith("/unload_lora_adapter"):
            del actions[asked["lora_name"]]
        else:
            actions[asked["lora_name"]] = action_in(asked["lora_path"])
        print("serving", *actions, flush=True)
        return self._answer(200, {})

    def _answer(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(503 if given.fault == "mute" else status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


if given.journal:
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES")
    note = {"gpus": gpus, "serves": list(actions), "parallel": given.tensor_parallel_size}
    (given.journal / str(os.getpid())).write_text(json.dumps(note))
if given.fault == "crash":
    sys.exit("CUDA is out of memory")
print("serving", *actions, flush=True)
# A pod has an address of its own, which the tests' kubelet gives it on loopback.
ThreadingHTTPServer(
    (os.environ.get("POD_IP", given.host), int(given.port)), Handler
).serve_forever()
