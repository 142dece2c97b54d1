"""Qwen2.5-VL lists all patches together, and gives a picture's tokens positions of their own."""

from concurrent.futures import Future

import pytest

from tests.models.weights import TEXT, libraries, logprobs_by
from worldloom.models.client import Request

START, PAD, END = 900, 901, 902


def test_batches_and_scores_keep_its_positions(tiny):
    torch, transformers = libraries()
    from worldloom.models.pretrained import Prompt, load_encoder
    from worldloom.models.transformers.decoding import Pending, force, generate

    torch.manual_seed(0)
    rope = {"rope_type": "default", "mrope_section": [2, 3, 3], "rope_theta": 100.0}
    eyes = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
    config = transformers.Qwen2_5_VLConfig(
        text_config=TEXT
        | {"vocab_size": 1000, "bos_token_id": 1, "eos_token_id": 2, "rope_parameters": rope},
        vision_config=eyes | {"out_hidden_size": 32, "fullatt_block_indexes": [0]},
        vision_start_token_id=START,
        image_token_id=PAD,
        vision_end_token_id=END,
    )
    network = transformers.Qwen2_5_VLForConditionalGeneration(config).eval()

    def prompt(words, *sides):
        tokens = [t for side in sides for t in (START, *[PAD] * (side**2 // 4), END)]
        tokens += range(10, 10 + words)
        vision = {
            "pixel_values": torch.randn(sum(side**2 for side in sides), 1176),
            "image_grid_thw": torch.tensor([[1, side, side] for side in sides]),
            "mm_token_type_ids": (torch.tensor([tokens]) == PAD).long(),
        }
        return Prompt(tokens, vision if sides else {})

    def expected(given, tokens):
        vision, network.model.rope_deltas = dict(given.vision), None
        if vision:
            vision["mm_token_type_ids"] = (torch.tensor([given.tokens + tokens]) == PAD).long()
        return pytest.approx(logprobs_by(network, given.tokens, tokens, **vision), abs=1e-3)

    encoder, prompts = load_encoder(tiny), [prompt(3, 8), prompt(9, 4, 6), prompt(5)]
    rows = [Pending(given, Request([], 0, 1.0, 1.0, 4, None), Future()) for given in prompts]
    generate(network, encoder, rows)
    endings = [[20, 21, 22], [30, 31]]
    scores = [force(network, encoder, given, endings, 8) for given in prompts]
    for given, row, found in zip(prompts, rows, scores, strict=True):
        assert row.result.result().logprobs == expected(given, row.result.result().tokens)
        assert found == [expected(given, ending) for ending in endings]
