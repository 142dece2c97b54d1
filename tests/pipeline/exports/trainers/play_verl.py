"""Rolls out a `verl-rl` export with verl's own dataset and agent loop worker.

Only the GPU server is replaced, by one that says what the test has scripted for each opening.
"""

import asyncio
import json
import sys
from pathlib import Path

import verl
from hydra import compose, initialize_config_dir
from verl import DataProto
from verl.experimental.agent_loop import AgentLoopWorker
from verl.utils.dataset.rl_dataset import RLHFDataset, collate_fn
from verl.workers.rollout.replica import TokenOutput


def make_model(folder, source, sees):
    """verl is written for Qwen's processor and chat format, here around a smaller tokenizer."""
    import transformers as hf

    chat = (
        "{% for message in messages %}<|im_start|>{{ message.role }}\n"
        "{% if message.content is string %}{{ message.content }}{% else %}"
        "{% for part in message.content %}"
        "{{ part.text if part.type == 'text' else '<|vision_start|><|image_pad|><|vision_end|>' }}"
        "{% endfor %}{% endif %}{{ '<|im_end|>\\n' }}{% endfor %}"
        "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
    )
    tokenizer = hf.AutoTokenizer.from_pretrained(source, chat_template=chat)
    marks = {
        name: f"<|{name}|>" for name in ("vision_start", "vision_end", "image_pad", "video_pad")
    }
    tokenizer.add_special_tokens({"additional_special_tokens": list(marks.values())})
    if not sees:
        tokenizer.save_pretrained(folder)
        hf.Qwen2Config(architectures=["Qwen2ForCausalLM"]).save_pretrained(folder)
        return
    ids = {name: tokenizer.convert_tokens_to_ids(mark) for name, mark in marks.items()}
    parts = (hf.Qwen2VLImageProcessor(), tokenizer, hf.Qwen2VLVideoProcessor())
    hf.Qwen2VLProcessor(*parts, chat_template=chat).save_pretrained(folder)
    hf.Qwen2VLConfig(
        architectures=["Qwen2VLForConditionalGeneration"],
        image_token_id=ids["image_pad"],
        video_token_id=ids["video_pad"],
        vision_start_token_id=ids["vision_start"],
    ).save_pretrained(folder)


class ScriptedServer:
    """Spells each reply a character at a time, as no tokenizer would encode it."""

    def __init__(self, replies):
        self.replies, self.sent, self.tokenizer = replies, {}, None

    async def generate(self, request_id, *, prompt_ids, sampling_params, image_data, **options):
        sent = self.sent.setdefault(request_id, [])
        text = self.replies[len(sent) % len(self.replies)]
        ids = [id for letter in text for id in self.tokenizer.encode(letter)]
        ids.append(self.tokenizer.convert_tokens_to_ids("<|im_end|>"))
        del ids[sampling_params["max_tokens"] :]
        starts = prompt_ids.count(self.tokenizer.convert_tokens_to_ids("<|vision_start|>"))
        assert starts == len(image_data or ())
        sent.append(ids)
        return TokenOutput(token_ids=ids, log_probs=[-1.0] * len(ids))


async def roll_out(job):
    export, model = Path(job["export"]), job["model"]
    make_model(model, job["tokenizer"], job["sees"])
    with initialize_config_dir(
        str(Path(verl.__file__).parent / "trainer/config"), version_base=None
    ):
        config = compose("ppo_trainer", [
            f"actor_rollout_ref.model.path={model}",
            "actor_rollout_ref.rollout.name=vllm",
            "actor_rollout_ref.rollout.calculate_log_probs=true",
            f"actor_rollout_ref.rollout.agent.agent_loop_config_path={export}/agent_loop.yaml",
            "data.max_prompt_length=1024",
            f"data.max_response_length={job['response_length']}",
        ])  # fmt: skip
    server = ScriptedServer(job["replies"])
    worker = AgentLoopWorker(config, server)
    tokenizer = server.tokenizer = worker.tokenizer
    files = [str(path) for path in export.glob("train/*.parquet")]
    rows = RLHFDataset(files, tokenizer, config.data, worker.processor)
    batch = DataProto.from_single_dict(collate_fn([rows[i] for i in range(len(rows))]))
    output = await worker.generate_sequences(batch)
    sent = [[id for ids in turns for id in ids] for turns in server.sent.values()]
    image_pad = tokenizer.convert_tokens_to_ids("<|image_pad|>")

    def described(row):
        tensors, others = row.batch, row.non_tensor_batch
        ids, mask = tensors["input_ids"][tensors["attention_mask"] == 1], tensors["response_mask"]
        grids = (others.get("multi_modal_inputs") or {}).get("image_grid_thw", [])
        assert tensors["responses"][mask == 1].tolist() in sent
        assert tensors["rollout_log_probs"].tolist() == (-mask).tolist()
        assert (ids == image_pad).sum() == sum(grid.prod() // 4 for grid in grids)
        return {
            "instance": others["extra_info"]["instance"],
            "text": tokenizer.decode(ids[ids != image_pad]),
            "images": len(grids),
            "reward": tensors["rm_scores"].sum().item(),
            "reward_on_a_reply": bool((tensors["rm_scores"][mask == 0] == 0).all()),
            "success": bool(others["acc"]),
            "stop_reason": others["stop_reason"],
        }

    return [described(output[i]) for i in range(len(output))]


jobs = json.loads(Path(sys.argv[1]).read_text())
Path(sys.argv[2]).write_text(json.dumps([asyncio.run(roll_out(job)) for job in jobs]))
