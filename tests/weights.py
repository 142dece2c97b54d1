"""Small but valid safetensors files that carry a text, for stand-in training commands.

Run as a script, this prints such a file, with the texts of the files named and its standard input.
"""

import json
import shlex
import sys
from pathlib import Path

PACK = shlex.join([sys.executable, "-I", "-S", __file__])  # a shell filter
WEIGHTS = f"echo {{round}} | {PACK} > {{output}}/model.safetensors"


def pack(text):
    data = text.encode()
    tensor = {"dtype": "U8", "shape": [len(data)], "data_offsets": [0, len(data)]}
    header = json.dumps({"text": tensor}).encode()
    return len(header).to_bytes(8, "little") + header + data


def unpack(path):
    data = Path(path).read_bytes()
    return data[8 + int.from_bytes(data[:8], "little") :].decode()


if __name__ == "__main__":
    sys.stdout.buffer.write(pack("".join(map(unpack, sys.argv[1:])) + sys.stdin.read()))
