"""Writing logs as other programs do, and importing them."""

import json
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

from tests.needs import ROOT
from tests.runs import InProcess, rows
from worldloom.engines.local import Local
from worldloom.generators.views.motion import Rig
from worldloom.pipeline import verify
from worldloom.pipeline.importing.importer import import_logs

SAMPLE = ROOT / "tests" / "data" / "rollout-sample"
START = (2.50004, 1.99996, 1.40003, -90.0, 0.0, 30.0)  # rounded in a log
MAP = (3.0, 3.0, 8.0, 180.0, 0.0, 0.0)


def imported(source, output, *settings, **options):
    return import_logs([source], output, overrides=settings, engine=InProcess(), **options)


def verified(run):
    with mock.patch.object(Local, "start", return_value=nullcontext(InProcess())):
        findings = verify(run.url)
    assert findings.ok, findings.problems
    return findings.rows


def observed(run):
    return sorted(row["action"] for row in rows(run, "edges") for _ in range(row["count"]))


def pose_text(pose):
    return "[tx={:.4f}, ty={:.4f}, tz={:.4f}, rx={:.2f}°, ry={:.2f}°, rz={:.2f}°]".format(*pose)


def conversation(*turns, start=START, scene="scene0007_00", rig=None):
    """Messages of an episode. A turn is a reply's actions, or those and what really happened.

    As in the published environment, a turn with an unknown action shows neither pose nor image.
    """
    rig = rig or Rig()
    opening = f"In {scene}. <image> <image> <image> {pose_text(start)} {pose_text(MAP)}"
    messages, pose = [("system", "Find it."), ("user", opening)], rig.load(start)
    for turn in turns:
        said, done = turn if isinstance(turn, tuple) else (turn, turn)
        pose = rig.follow(pose, [action for action in done.split("|") if action in rig.actions])
        shown = "Format error." if "fly" in said else f"{pose_text(pose)} <image>"
        messages += [("assistant", f"<think>…</think><action>{said}</action>"), ("user", shown)]
    return messages


def trainer_row(messages, **extra):
    chat = "".join(f"<|im_start|>{role}\n{text}<|im_end|>\n" for role, text in messages)
    first, opener, rest = chat.partition("<|im_start|>assistant\n")
    return {"input": first + opener, "output": rest.rstrip(), "score": 0.1, "step": 5, **extra}


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def write_trainer_log(folder, *lines):
    """Each image is different noise."""
    for number, line in enumerate(lines):
        for k in range((line["input"] + line["output"]).count("<image>")):
            write_image(Path(folder, "image_5", f"images_{number}", f"{k}.png"), (number, k))
    return write_lines(Path(folder, "5.jsonl"), lines)


def write_image(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    patches = np.random.default_rng(seed).integers(240, size=(4, 4, 3), dtype=np.uint8)
    Image.fromarray(patches).resize((32, 32), Image.Resampling.NEAREST).save(path)
    return path
