"""Real model servers on loopback."""

import json
import os
import signal
import subprocess
import time
import urllib.request
from contextlib import suppress

from tests.needs import library, program
from tests.servers import free_port


class Server:
    """A program that is given `--host` and `--port`. It keeps its port when it is restarted."""

    def __init__(self, command, log, variables=None):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/v1"
        self._command = [*map(str, command), "--host", "127.0.0.1", "--port", str(self.port)]
        self._log, self._variables = log, os.environ | (variables or {})
        self._process = None

    def start(self):
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command, env=self._variables, stdout=log, stderr=log, start_new_session=True
            )
        deadline = time.monotonic() + 1800
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), urllib.request.urlopen(f"{self.url[:-3]}/health", timeout=5):
                return self
            time.sleep(0.2)
        self.kill()
        raise RuntimeError(f"the server did not start:\n{self._log.read_text()[-4000:]}")

    def kill(self):
        if self._process:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None

    __enter__ = start

    def __exit__(self, *error):
        self.kill()


def llama_server(weights, name, log, *options):
    limits = ["--ctx-size", 2048, "--parallel", 2, "--threads", 1, "--no-warmup", *options]
    return Server([program("llama-server"), "-m", weights, "-a", name, "--offline", *limits], log)


def write_gguf(folder, path):
    """A Llama with SmolLM's tokenizer, in llama.cpp's format."""
    gguf, safetensors = library("gguf"), library("safetensors.torch")
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    heads, shared_heads = config["num_attention_heads"], config["num_key_value_heads"]
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(shared_heads)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if t in special else kinds.NORMAL for t in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
    writer.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weight in safetensors.load_file(folder / "model.safetensors").items():
        # llama.cpp rotates neighbouring rows of a head, where transformers rotates its halves.
        if count := {"q_proj": heads, "k_proj": shared_heads}.get(name.split(".")[-2]):
            weight = weight.view(count, 2, -1, weight.shape[1]).transpose(1, 2).flatten(0, 2)
        values = weight.half() if weight.ndim > 1 else weight.float()
        writer.add_tensor(names.get_name(name, (".weight",)), values.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
