"""Loads and tokenises an export as verl's SFT trainer does."""

import json
import sys
from pathlib import Path

from transformers import AutoTokenizer, Qwen2VLImageProcessor, Qwen2VLProcessor
from transformers import Qwen2VLVideoProcessor as VideoProcessor
from verl.utils.dataset.multiturn_sft_dataset import MultiTurnSFTDataset

# verl is written for Qwen's processor and chat format, here around a smaller model's tokenizer.
CHAT = (
    "{% for message in messages %}<|im_start|>{{ message.role }}:"
    "{% if message.content is string %}\n\n{{ message.content }}{% else %}\n\n"
    "{% for part in message.content %}"
    "{{ part.text if part.type == 'text' else '<|vision_start|><|image_pad|><|vision_end|>' }}"
    "{% endfor %}{% endif %}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant:{% endif %}"
)
export, model, found, *options = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(model, chat_template=CHAT)
tokenizer.add_tokens(
    [f"<|{name}|>" for name in ("vision_start", "vision_end", "image_pad", "video_pad")], True
)
tokenizer.image_token = "<|image_pad|>"
processor = Qwen2VLProcessor(Qwen2VLImageProcessor(), tokenizer, VideoProcessor(), CHAT)
processor.image_token_id = tokenizer.convert_tokens_to_ids(processor.image_token)
rows = MultiTurnSFTDataset(
    [str(path) for path in Path(export).glob("train/*.parquet")],
    tokenizer,
    {"pad_mode": "no_padding"},
    None if "--no-processor" in options else processor,
)


def described(row):
    text = tokenizer.decode(row["input_ids"][row["loss_mask"] == 1], skip_special_tokens=True)
    grids = row.get("multi_modal_inputs", {}).get("image_grid_thw", [])
    return text, [int(columns) * processor.image_processor.patch_size for _, _, columns in grids]


Path(found).write_text(json.dumps([described(rows[number]) for number in range(len(rows))]))
