"""Tiny random models with real tokenizers, adapters for any model, and a plain way to score."""

import io
import re

import pytest
from PIL import Image

from tests.needs import library, tool
from tests.runs import rows
from worldloom.core.observations import Drawing, Picture
from worldloom.storage.checkpoints import save_checkpoint

# Wide random weights, so that the likeliest token depends on the prompt.
TEXT = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "initializer_range": 0.3,
    "tie_word_embeddings": True,
}


def libraries():
    torch, transformers = library("torch"), library("transformers")
    torch.set_num_threads(1)
    return torch, transformers


def tiny_language_model(folder, seed=0):
    torch, transformers = libraries()
    torch.manual_seed(seed)
    config = transformers.LlamaConfig(vocab_size=49152, eos_token_id=2, **TEXT)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(tool("smollm")).save_pretrained(folder)
    return str(folder)


def tiny_vision_model(folder):
    """SmolVLM's design, with four tokens for a picture."""
    torch, transformers = libraries()
    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(tool("smolvlm"))
    config.text_config.update(TEXT | {"head_dim": 16, "tie_word_embeddings": False})
    eyes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    config.vision_config.update(eyes | {"num_attention_heads": 2, "image_size": 128})
    config.vision_config.initializer_range = config.initializer_range = 0.3
    transformers.AutoModelForImageTextToText.from_config(config).float().save_pretrained(folder)
    size = {"longest_edge": 128}
    transformers.AutoProcessor.from_pretrained(
        tool("smolvlm"), do_image_splitting=False, size=size, max_image_size=size, image_seq_len=4
    ).save_pretrained(folder)
    return str(folder)


def adapter_checkpoint(base, run, round=1):
    """A random LoRA adapter, stored as a round's training would, and the network that has it."""
    torch, transformers = libraries()
    peft = library("peft")
    torch.manual_seed(round)
    network = transformers.AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    settings = peft.LoraConfig(r=4, target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    adapted = peft.get_peft_model(network, settings).eval()
    adapted.save_pretrained(run / f"adapter-{round}")
    return save_checkpoint(str(run), run / f"adapter-{round}", round, "test"), adapted


def logprobs_by(network, prompt, tokens, **vision):
    """One pass over one unpadded sequence, with no cache."""
    torch, _ = libraries()
    with torch.no_grad():
        logits = network(input_ids=torch.tensor([[*prompt, *tokens]]), **vision).logits[0]
    table = logits[len(prompt) - 1 :].log_softmax(-1)
    return [float(table[place, token]) for place, token in enumerate(tokens)]


def picture(colour, size=64):
    Image.new("RGB", (size, size), colour).save(file := io.BytesIO(), "png")
    return Picture(f"{colour} {size}", lambda: Drawing(file.getvalue()))


def pixels(shown):
    return Image.open(io.BytesIO(shown.draw().data))


def check_against_network(run, folder, options, close, most=None):
    """A run's stored contexts give its stored prompts, and those its stored log-probabilities."""
    _, transformers = libraries()
    network = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype="float32")
    processor = transformers.AutoProcessor.from_pretrained(folder, **options)
    frames = {row["frame"]: row["bytes"] for row in rows(run, "frames")}
    sequences = rows(run, "sequences")[:most]
    assert sequences and all(row["frames"] for row in sequences)
    for row in sequences:
        chat = [
            {"role": said["role"], "content": [*map(_part, re.split("(<image>)", said["content"]))]}
            for said in row["messages"]
        ]
        for said in chat:
            said["content"] = [part for part in said["content"] if part.get("text") != ""] or ""
        text = processor.apply_chat_template(chat, add_generation_prompt=True)
        images = [Image.open(io.BytesIO(frames[frame])) for frame in row["frames"]]
        inputs = processor(text=text, images=[images], return_tensors="pt")
        del inputs["attention_mask"]
        assert inputs.pop("input_ids")[0].tolist() == row["prompt_tokens"]
        expected = logprobs_by(network, row["prompt_tokens"], row["tokens"], **inputs)
        assert row["logprobs"] == pytest.approx(expected, abs=close)


def _part(text):
    return {"type": "image"} if text == "<image>" else {"type": "text", "text": text}
