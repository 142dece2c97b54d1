"""`make test-exports`: verl's own dataset and agent loop worker, on a `verl-rl` export."""

import json
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.needs import tool
from tests.runs import environment, make_run
from worldloom.models.client import Completion
from worldloom.pipeline import export

RULES = {"replies": "transition_modelling"}
LONGEST = 150
THOUGHT = "<think><reasoning>Go.</reasoning><prediction>{}</prediction></think>"
REPLIES = [
    THOUGHT.format("The player is at row 2, column 2.") + "<answer>Right</answer>",
    "I see an <image>",
    "x" * LONGEST,  # with no room for its end token
    THOUGHT.format("") + "<answer>Down|Left</answer>",
]
# Whether the model sees, and the tokens that there is room for after the prompt.
CASES = {"text": (False, 2000), "images": (True, 2000), "short": (True, 420)}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    folder, runs, jobs = tmp_path_factory.mktemp("verl"), {}, []
    for case, (sees, room) in CASES.items():
        boxes = {"kind": "sokoban", "scenes": {"procedural": 3}, "instances_per_scene": 2}
        boxes |= {"observation": "image" if sees else "text", "image": {"size": 96}}
        curriculum = {"episodes": 4, "horizon": 4}
        runs[case] = make_run(folder, case, environments={"boxes": boxes}, curriculum=curriculum)
        export(runs[case], "verl-rl", exported := folder / f"{case}-rl")
        loops = YAML().load(exported / "agent_loop.yaml")
        loops[0]["worldloom"].update(rules=RULES, reply_tokens=LONGEST)
        YAML().dump(loops, exported / "agent_loop.yaml")
        job = {"export": exported, "model": folder / f"{case}-model", "tokenizer": tool("smollm")}
        jobs.append(job | {"sees": sees, "replies": REPLIES, "response_length": room})
    (folder / "jobs.json").write_text(json.dumps(jobs, default=str))
    script = Path(__file__).with_name("play_verl.py")
    subprocess.run(
        [tool("verl") / "bin/python", script, folder / "jobs.json", folder / "found.json"],
        env=environment(HF_HOME=str(folder / "cache"), OMP_NUM_THREADS="1"),
        check=True,
    )
    found = json.loads((folder / "found.json").read_text())
    return {case: (runs[case], rows) for case, rows in zip(CASES, found, strict=True)}


@pytest.mark.parametrize("case", CASES)
def test_verl_has_the_conversation_and_the_reward_of_our_own_episode(played, case):
    run, rows = played[case]
    assert sorted(row["instance"] for row in rows) == [i["instance"] for i in run.instances()]
    for row in rows:
        episode = run.environment(row["instance"], horizon=4, rules=RULES)
        for reply in REPLIES[: row["text"].count("<|im_start|>assistant")]:
            ending = "length" if len(reply) == LONGEST else "stop"
            episode.respond(Completion(reply, finish_reason=ending))
        episode.stop("context")
        messages = episode.messages()
        chat = "\n".join(f"<|im_start|>{role}\n{text}<|im_end|>" for role, text, _ in messages)
        chat = chat.replace("<image>", "<|vision_start|><|vision_end|>")
        if messages[-1].content == "x" * LONGEST:  # it gets its end token only if a turn follows
            chat = chat.removesuffix("<|im_end|>")
        assert row["text"].replace("<image>", "[image]") == chat
        assert row["images"] == sum(len(message.pictures) for message in messages)
        assert row["reward"] == pytest.approx(episode.reward, abs=1e-5) and row["reward_on_a_reply"]
        assert (row["success"], row["stop_reason"]) == (episode.success, episode.stop_reason)
    assert ("context" in {row["stop_reason"] for row in rows}) == (case == "short")
    assert all(bool(row["images"]) == CASES[case][0] for row in rows)
