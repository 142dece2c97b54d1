"""TRL's GRPO trains SmolLM2-135M through the adapter. `make test-slow` runs this."""

from tests.needs import library, tool
from tests.pipeline.loops.test_trl import check_masks, train
from tests.runs import make_run, rows
from worldloom import pipeline


class Chat:
    """Reply with one word."""

    def reset(self, task):
        self.turns = 0
        return f"Name a {task['thing']}."

    def step(self, reply):
        self.turns += 1
        return "Name another.", 1 / len(reply), self.turns == 2, {"success": self.turns == 2}


def test_smollm_trains_under_an_adaptive_horizon_and_its_episodes_become_a_dataset(tmp_path):
    things = ["fruit", "city", "colour", "river", "tree", "tool", "bird", "metal"]
    (tmp_path / "tasks.jsonl").write_text("".join(f'{{"thing": "{t}"}}\n' for t in things))
    chat = {"kind": "python", "environment": f"{__name__}:Chat", "scenes": {"path": "tasks.jsonl"}}
    run = make_run(
        tmp_path,
        until="generate",
        environments={"chat": chat},
        agent={"kind": "client"},
        curriculum={"episodes": 4, "group": 2, "horizon": {"kind": "adaptive", "min": 1, "max": 4}},
        datasets=[{"kind": "filtered_bc", "best_of_group": True}, "rl_groups"],
    )
    lora = library("peft").LoraConfig(r=4, target_modules=["q_proj", "v_proj"])
    trainer, batches, recorded = train(
        str(tool("smollm")),
        run,
        tmp_path,
        trainer_keys={"peft_config": lora},
        max_steps=5,
        max_completion_length=12,
        learning_rate=1e-3,
    )
    tokenizer = trainer.processing_class
    for episode, prompt, ids, _ in check_masks(trainer, batches, recorded):
        text = tokenizer.apply_chat_template(episode.chat("transformers"), tokenize=False)
        ending = [tokenizer.eos_token_id] * (ids[-1] != tokenizer.eos_token_id)  # if cut off
        assert tokenizer.decode(prompt + ids + ending) == text.rstrip()
    logs = [log for log in trainer.state.log_history if "episodes/horizon" in log]
    assert logs[0]["episodes/horizon"] == 1 < logs[-1]["episodes/horizon"]
    assert any(p.abs().max() > 0 for n, p in trainer.model.named_parameters() if "lora_B" in n)
    assert len(rows(recorded, "episodes")) == 20 and rows(recorded, "samples")
    assert [any(row["mask"]) for row in rows(recorded, "trajectories")][:2] == [True] * 2
    assert pipeline.verify(recorded, trust=True, engine="tests.runs:InProcess").verified
