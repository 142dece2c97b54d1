"""Tiny random models. An action is one of their few words, so they often take one."""

import pytest

from tests.doors import LEFT, RIGHT
from tests.needs import library

_SPECIAL = ["<|start|>", "<|end|>", "<image>", "<fake_token_around_image>", "<global-img>"]
_WORDS = [*_SPECIAL, LEFT, RIGHT, "?", "user", "assistant", "1", "2"]
_TEMPLATE = (
    "{% for m in messages %}<|start|> {{ m.role }} "
    "{% if m.content is string %}{{ m.content }}{% else %}"
    "{% for p in m.content %}{{ p.text if p.type == 'text' else '<image>' }}{% endfor %}"
    "{% endif %} <|end|> ? {% endfor %}"
    "{% if add_generation_prompt %}<|start|> assistant {% endif %}"
)
_SIZES = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}


def _tokenizer(transformers):
    tokenizers = library("tokenizers")
    words = tokenizers.models.WordLevel({word: i for i, word in enumerate(_WORDS)}, "?")
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(_SPECIAL)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<|end|>", chat_template=_TEMPLATE
    )


def _text_config(transformers, tokenizer):
    tokens = {"bos_token_id": 0, "eos_token_id": 1, "vocab_size": len(tokenizer)}
    return transformers.LlamaConfig(
        **_SIZES, **tokens, num_hidden_layers=2, initializer_range=0.1, tie_word_embeddings=True
    )


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    transformers, folder = library("transformers"), tmp_path_factory.mktemp("tiny")
    tokenizer = _tokenizer(transformers)
    transformers.set_seed(0)
    transformers.LlamaForCausalLM(_text_config(transformers, tokenizer)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def tiny_seeing(tmp_path_factory):
    transformers, folder = library("transformers"), tmp_path_factory.mktemp("tiny_seeing")
    size = {"longest_edge": 16}
    from transformers.models.idefics3.image_processing_pil_idefics3 import (
        Idefics3ImageProcessorPil as images,
    )

    processor = transformers.Idefics3Processor(
        images(size=size, max_image_size=size, do_image_splitting=False),
        _tokenizer(transformers),
        image_seq_len=4,
        chat_template=_TEMPLATE,
    )
    config = transformers.Idefics3Config(
        text_config=_text_config(transformers, processor.tokenizer).to_dict(),
        vision_config={**_SIZES, "num_hidden_layers": 1, "image_size": 16, "patch_size": 4},
        image_token_id=2,
        pad_token_id=None,
    )
    transformers.set_seed(0)
    transformers.Idefics3ForConditionalGeneration(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)
