"""SmolLM2 and SmolVLM as agents, in this process."""

import pytest

from tests.models.weights import check_against_network, libraries
from tests.needs import tool
from tests.runs import ROOMS, make_run, rows
from worldloom import pipeline


def test_the_bundled_recipe_plays_sokoban(tmp_path):
    folder, (_, transformers) = tool("smollm"), libraries()
    smaller = ["curriculum.episodes=2", "curriculum.horizon=2", "agent.max_tokens=8"]
    smaller += [f"agent.model={folder}", "engine=tests.runs:InProcess"]
    run = pipeline.run(pipeline.load_recipe("model-agent", output=tmp_path, overrides=smaller))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    sequences = rows(run, "sequences")
    assert [row["turn"] for row in sequences] == [1, 2, 1, 2]
    for row in sequences:
        prompt = tokenizer.apply_chat_template(row["messages"], add_generation_prompt=True)
        assert row["prompt_tokens"] == prompt["input_ids"]
        assert row["reply"] == tokenizer.decode(row["tokens"], skip_special_tokens=True)
    assert run.status()["complete"] and pipeline.verify(run.url).problems == []


@pytest.mark.slow
def test_smolvlm_plays_views(tmp_path):
    folder = tool("smolvlm")
    libraries()
    size = {"longest_edge": 128}  # four tokens for a picture, at a sixteenth of the cost
    options = {"do_image_splitting": False, "size": size, "max_image_size": size}
    options["image_seq_len"] = 4
    agent = {"kind": "transformers", "model": str(folder), "processor": options, "max_tokens": 4}
    curriculum = {"rounds": 1, "episodes": 1, "group": 1, "horizon": 2}
    run = make_run(tmp_path, environments={"rooms": ROOMS}, agent=agent, curriculum=curriculum)
    assert [row["turn"] for row in rows(run, "sequences")] == [1, 2]
    check_against_network(run, folder, options, 1e-3, most=1)
    assert pipeline.verify(run.url).problems == []
