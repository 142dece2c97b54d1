"""TRL's own `GRPOTrainer`, through the adapter."""

import re

import pytest
from PIL import Image

import worldloom
from tests.models.weights import libraries, tiny_language_model, tiny_vision_model
from tests.needs import library, tool
from tests.runs import make_run, rows
from worldloom import InputError, pipeline

IN_PROCESS = "engine=tests.runs:InProcess"


def train(model, run, output, *overrides, trainer_keys=None, **arguments):
    """The trainer, each batch that it made, and the recording."""
    libraries()
    trl = library("trl")
    from worldloom.pipeline.loops.trl import EpisodeGRPOTrainer

    batches = []

    class Watched(EpisodeGRPOTrainer):
        def _roll_out(self, prompts, trainer):
            self.episodes = (rollouts := super()._roll_out(prompts, trainer))["episode"]
            return rollouts

        def _generate_and_score_completions(self, inputs):
            batch = super()._generate_and_score_completions(inputs)
            batches.append(dict(batch, episode=self.episodes))
            return batch

    usual = {"max_steps": 2, "num_generations": 2, "per_device_train_batch_size": 4}
    usual |= {"max_completion_length": 6, "use_cpu": True, "bf16": False, "logging_steps": 1}
    usual |= {"report_to": [], "save_strategy": "no", "gradient_checkpointing": False}
    args = trl.GRPOConfig(str(output / "grpo"), **usual | arguments)
    keys = {"record": output / "recorded", "overrides": [IN_PROCESS, *overrides], "trust": True}
    with pipeline.Coordinator(run, **keys) as coordinator:
        trainer = Watched(model, coordinator, args, **trainer_keys or {})
        trainer.train()
    return trainer, batches, worldloom.open(output / "recorded")


def check_masks(trainer, batches, recorded):
    """Each row that TRL trains on is the template's text of its replayed episode."""
    processor = trainer.processing_class
    tokenizer = getattr(processor, "tokenizer", processor)
    episodes = {row["episode"]: row for row in rows(recorded, "episodes")}
    steps = sorted(rows(recorded, "steps"), key=lambda step: step["turn"])

    def text_of(ids):
        return re.sub(r"\s", "", tokenizer.decode(ids))

    for batch in batches:
        for number, id in enumerate(batch["episode"]):
            row, replies = episodes[id], [s["reply"] for s in steps if s["episode"] == id]
            with recorded.environment(
                row["instance"], row["horizon"], seed=row["seed"], trust=True
            ) as episode:
                for reply in replies:
                    episode.respond(reply)
            prompt = batch["prompt_ids"][number][batch["prompt_mask"][number].bool()]
            is_real = batch["completion_mask"][number].bool()
            ids, mask = (
                batch["completion_ids"][number][is_real],
                batch["tool_mask"][number][is_real],
            )
            own = [token for token in ids[mask == 1].tolist() if token not in trainer.eos_token_ids]
            assert text_of(own) == re.sub(r"\s", "", "".join(replies))
            turns = sum(a < b for a, b in zip([0, *mask.tolist()], mask.tolist(), strict=False))
            assert turns == len(replies) == row["turns"]
            yield episode, prompt.tolist(), ids.tolist(), mask.tolist()


class Count:
    """Pays for short replies, and is over after three."""

    def __init__(self, has_images=False):
        self.has_images, self.turns = has_images, 0

    def reset(self, task):
        return self._shown(f"Task {task['n']}.")

    def step(self, reply):
        self.turns += 1
        return self._shown(f"That had {len(reply)} letters."), 1 / len(reply), self.turns == 3

    def _shown(self, text):
        return [text, Image.new("L", (32, 32), 80 * self.turns)] if self.has_images else text


def counting(folder, **arguments):
    (folder / "tasks.jsonl").write_text("".join(f'{{"n": {n}}}\n' for n in range(9)))
    own = {"kind": "python", "environment": f"{__name__}:Count", "scenes": {"path": "tasks.jsonl"}}
    own["arguments"] = arguments
    return make_run(folder, until="generate", environments={"own": own}, agent={"kind": "client"})


@pytest.mark.slow
def test_an_episode_stops_where_the_next_turn_might_not_fit(tmp_path):
    model, run = tiny_language_model(tmp_path / "model"), counting(tmp_path)
    with pytest.raises(InputError, match="no room for a reply"):
        train(model, run, tmp_path / "a", trainer_keys={"token_budget": 20})
    trainer, batches, recorded = train(
        model, run, tmp_path / "b", trainer_keys={"token_budget": 75}
    )
    assert {row["stop_reason"] for row in rows(recorded, "episodes")} == {"context"}
    assert all(len(p) + len(ids) <= 75 for _, p, ids, _ in check_masks(trainer, batches, recorded))


@pytest.mark.slow
def test_every_turns_image_reaches_the_model_that_is_trained(tmp_path):
    model, run = tiny_vision_model(tmp_path / "model"), counting(tmp_path, has_images=True)
    trainer, batches, recorded = train(model, run, tmp_path, learning_rate=0.01)
    image = trainer.processing_class.image_token_id
    for episode, prompt, ids, mask in check_masks(trainer, batches, recorded):
        assert (
            (prompt + ids).count(image) == 4 * sum(len(m.pictures) for m in episode.messages()) > 4
        )
        assert not any(is_own for token, is_own in zip(ids, mask, strict=True) if token == image)
    assert [len(images) for batch in batches for images in batch["images"]] == [3] * 8
    before, after = type(trainer.model).from_pretrained(model), trainer.model
    encoders = (m.model.vision_model.embeddings.patch_embedding.weight for m in (before, after))
    assert not next(encoders).equal(next(encoders))
    assert pipeline.verify(recorded, trust=True, engine="tests.runs:InProcess").verified


class Chat:
    """Reply with one word."""

    def reset(self, task):
        self.turns = 0
        return f"Name a {task['thing']}."

    def step(self, reply):
        self.turns += 1
        return "Name another.", 1 / len(reply), self.turns == 2, {"success": self.turns == 2}


@pytest.mark.slow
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
