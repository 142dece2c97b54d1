"""`make test-exports`: lmms-eval and `worldloom evaluate` ask one model, and must agree."""

import base64
import io
import json
import subprocess
import zlib

import pytest
from PIL import Image

from tests.models.simulated import Simulated
from tests.needs import tool
from tests.runs import ROOMS, environment, make_run, write_recipe
from worldloom import pipeline

KINDS = ("path_to_view", "view_distance", "action_sequence", "view_planning")
KEYS = {
    "environments": {"rooms": ROOMS},
    "splits": {"train": 0.01, "validation": 0.99},
    "held_out": {"share": 1},
    "curriculum": {"episodes": 24},
    "datasets": [{"kind": kind, "samples": 16} for kind in KINDS],
}
REPLIES = (
    "**A**\n\nIt takes 1 action: answer(A)",
    "<think>Perhaps A, or 3.</think>Answer: B, in 2 actions",
    "turn_left",
    "move_forward",
    "C or D",
)


def prompt_of(body):
    """The roles, texts and pixels of a request, whichever way its client encodes them."""
    parts = []
    for message in body["messages"]:
        content = message["content"]
        for part in [{"text": content}] if isinstance(content, str) else content:
            if "text" in part:
                parts.append((message["role"], part["text"]))
            else:
                data = base64.b64decode(part["image_url"]["url"].partition(",")[2])
                parts.append(("image", zlib.crc32(Image.open(io.BytesIO(data)).tobytes())))
    return repr(parts)


def test_lmms_eval_asks_the_same_questions_and_gives_the_same_scores(tmp_path):
    run = make_run(tmp_path, **KEYS)
    pipeline.export(run, "lmms-eval", tmp_path / "exported", file_bytes=50_000)
    tasks = (tmp_path / "exported").rename(tmp_path / "moved")
    with Simulated(lambda body: REPLIES[zlib.crc32(prompt_of(body).encode()) % 5]) as server:
        agent = {"kind": "openai", "model": "m", "endpoints": [server.url]}
        recipe = write_recipe(
            tmp_path, **KEYS, engine="tests.runs:InProcess", evaluate={"agent": agent}
        )
        metrics = pipeline.evaluate(pipeline.load_recipe(recipe), dataset=KINDS)
        asked = sorted(prompt_of(body) for body, _ in server.chats)
        server.chats.clear()
        command = [tool("lmms-eval") / "bin/python", "-m", "lmms_eval", "--model", "openai"]
        command += ["--model_args", f"model_version=m,base_url={server.url},api_key=none"]
        command += ["--include_path", tasks, "--tasks", "worldloom_validation"]
        variables = environment(HF_HOME=str(tmp_path / "cache"), HF_HUB_OFFLINE="1")
        subprocess.run([*command, "--output_path", tmp_path / "out"], env=variables, check=True)
    assert sorted(prompt_of(body) for body, _ in server.chats) == asked
    [file] = (tmp_path / "out").rglob("*results.json")
    results = json.loads(file.read_text())["results"]
    compared = [row for row in metrics if row["name"] in ("accuracy", "unreadable")]
    assert len(compared) == 2 * len(KINDS) and sum(0 < row["value"] < 1 for row in compared) > 5
    for row in compared:
        task = f"worldloom_{json.loads(row['condition'])['dataset']}_validation"
        assert results[task][f"{row['name']},none"] == pytest.approx(row["value"])
