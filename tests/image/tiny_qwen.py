"""Makes a tiny Qwen2.5-VL from its config. It runs in the image: tiny_qwen.py TOKENIZER FOLDER"""

import sys

import transformers

MARKS = {"image_token": "<|image_pad|>", "video_token": "<|video_pad|>"}
MARKS |= {"vision_start_token": "<|vision_start|>", "vision_end_token": "<|vision_end|>"}
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% for part in m.content %}"
    "{{ part.text if part.type == 'text' else '<|vision_start|><|image_pad|><|vision_end|>' }}"
    "{% endfor %}<|im_end|>{{ '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{{ '\\n' }}{% endif %}"
)

source, folder = sys.argv[1:]
tokenizer = transformers.AutoTokenizer.from_pretrained(source)
tokenizer.add_tokens([*MARKS.values()], special_tokens=True)
images = transformers.Qwen2VLImageProcessor(min_pixels=56 * 56, max_pixels=84 * 84)
videos = transformers.Qwen2VLVideoProcessor()
transformers.Qwen2_5_VLProcessor(images, tokenizer, videos, TEMPLATE).save_pretrained(folder)
text = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
text |= {"num_attention_heads": 2, "num_key_value_heads": 1, "vocab_size": len(tokenizer)}
text |= {"bos_token_id": 1, "eos_token_id": 2}
text["rope_parameters"] = {"rope_type": "default", "mrope_section": [2, 3, 3], "rope_theta": 100.0}
vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
config = transformers.Qwen2_5_VLConfig(
    text_config=text,
    vision_config=vision | {"out_hidden_size": 32, "fullatt_block_indexes": [0]},
    **{f"{name}_id": tokenizer.convert_tokens_to_ids(mark) for name, mark in MARKS.items()},
)
transformers.Qwen2_5_VLForConditionalGeneration(config).save_pretrained(folder)
