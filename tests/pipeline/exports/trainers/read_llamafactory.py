"""Loads and tokenises an export as LLaMA-Factory does before it trains."""

import io
import json
import sys
from pathlib import Path

from llamafactory.data import get_dataset, get_template_and_fix_tokenizer
from llamafactory.hparams import DataArguments, ModelArguments
from PIL import Image
from transformers import (
    AutoTokenizer,
    CLIPImageProcessor,
    LlavaProcessor,
    Seq2SeqTrainingArguments,
)

export, model, found, *options = sys.argv[1:]
# It has no template for SmolVLM, whose tokenizer therefore stands in for LLaVA's.
tokenizer = AutoTokenizer.from_pretrained(model)
processor = LlavaProcessor(CLIPImageProcessor(), tokenizer, patch_size=112)
data = DataArguments(
    dataset="train",
    dataset_dir=export,
    template="llava",
    mask_history="--mask-history" in options,
    tool_format="qwen",
)
rows = get_dataset(
    get_template_and_fix_tokenizer(tokenizer, data),
    ModelArguments(model_name_or_path=model),
    data,
    Seq2SeqTrainingArguments(Path(found).parent.as_posix(), use_cpu=True, report_to="none"),
    "sft",
    tokenizer,
    processor,
)["train_dataset"]


def described(row):
    text = tokenizer.decode([id for id in row["labels"] if id >= 0], skip_special_tokens=True)
    widths = [Image.open(io.BytesIO(image["bytes"])).width for image in row["images"] or []]
    assert row["input_ids"].count(processor.image_token_id) == 4 * len(widths)
    return text, widths


Path(found).write_text(json.dumps(list(map(described, rows))))
