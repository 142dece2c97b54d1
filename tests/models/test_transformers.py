import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.models.weights import (
    adapter_checkpoint,
    libraries,
    logprobs_by,
    picture,
    pixels,
    tiny_language_model,
)
from worldloom.core.errors import InputError
from worldloom.core.observations import Message
from worldloom.models import MODELS
from worldloom.models.client import TooLongError
from worldloom.storage.checkpoints import save_checkpoint

ASKED = [[Message("user", "Go on. " * length)] for length in (1, 9, 4, 2, 14)]
RED, BLUE = picture("red"), picture("blue")
SHOWN = [
    [Message("user", "Look: <image>", (RED,))],
    [Message("user", "No picture here.")],
    [Message("user", "<image> and then <image>, a good deal later.", (BLUE, RED))],
]


def model(folder, **keys):
    return MODELS.parse({"kind": "transformers", "model": folder, "max_tokens": 5, **keys})


def together(client, conversations, **keys):
    def ask(number):
        return client.complete(conversations[number], seed=number, **keys)

    with ThreadPoolExecutor(len(conversations)) as pool:
        return list(pool.map(ask, range(len(conversations))))


def network_of(folder):
    return libraries()[1].AutoModelForCausalLM.from_pretrained(folder)


def test_a_batch_gives_what_each_prompt_gives_alone(tiny, monkeypatch):
    from worldloom.models.transformers import client as batching

    client, network = model(tiny, temperature=0.7).client(), network_of(tiny)
    tokenizer = libraries()[1].AutoTokenizer.from_pretrained(tiny)
    sizes, generate = [], batching.generate
    monkeypatch.setattr(batching, "generate", lambda *a: sizes.append(len(a[2])) or generate(*a))
    monkeypatch.setattr(batching, "_GATHERING_SECONDS", 0.5)
    replies = together(client, ASKED)
    monkeypatch.undo()
    assert max(sizes) > 1
    for seed, (messages, made) in enumerate(zip(ASKED, replies, strict=True)):
        chat = [{"role": "user", "content": messages[0].content}]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
        assert list(made.prompt_tokens) == prompt and made.prompt_length == len(prompt)
        assert made.logprobs == pytest.approx(logprobs_by(network, prompt, made.tokens), abs=1e-3)
        assert (made.reply_length, made.finish_reason) == (5, "length")
        assert made.text == tokenizer.decode(made.tokens, skip_special_tokens=True)
        assert client.complete(messages, seed=seed).tokens == made.tokens
        assert client.complete(messages, seed=seed + 9).tokens != made.tokens


@pytest.mark.parametrize(
    ("temperature", "top_p", "weights"),
    [(1, 1, [5, 3, 2]), (0.5, 1, [25, 9, 4]), (1, 0.6, [5, 3, 0]), (0, 1, [1, 0, 0])],
)
def test_tokens_are_drawn_by_their_chances(temperature, top_p, weights):
    torch, _ = libraries()
    from worldloom.models.transformers.decoding import pick

    logprobs, generator = torch.tensor([0, 0.2, 0.5, 0.3]).log(), torch.Generator().manual_seed(0)
    drawn = Counter(pick(logprobs, temperature, top_p, generator) for _ in range(3000))
    shares = [drawn[token] / 3000 for token in (2, 3, 1)]
    assert not drawn[0] and shares == pytest.approx([w / sum(weights) for w in weights], abs=0.03)


def test_scores_are_those_of_one_plain_pass(tiny):
    client, network = model(tiny, batch_size=2).client(), network_of(tiny)
    tokenizer = libraries()[1].AutoTokenizer.from_pretrained(tiny)
    texts = ["The box is left of me.", "up", "", " Then I push it twice, and rest.", "up", "a b"]
    scores = client.score(ASKED[2], "<think>", texts)
    start = [*client.complete(ASKED[2], seed=0).prompt_tokens, *tokenizer.encode("<think>")]
    for text, found in zip(texts, scores, strict=True):
        assert found == pytest.approx(logprobs_by(network, start, tokenizer.encode(text)), abs=1e-3)


def test_prompts_with_any_number_of_pictures_share_a_batch(tiny_eyes):
    _, transformers = libraries()
    network = transformers.AutoModelForImageTextToText.from_pretrained(tiny_eyes)
    processor = transformers.AutoProcessor.from_pretrained(tiny_eyes)
    client = model(tiny_eyes).client()
    for [message], made in zip(SHOWN, together(client, SHOWN), strict=True):
        text = f"<|im_start|>User:{' ' * (message.content[0] != '<')}{message.content}"
        images = [[*map(pixels, message.pictures)]] if message.pictures else None
        text += "<end_of_utterance>\nAssistant:"
        inputs = processor(text=text, images=images, return_tensors="pt")
        prompt = inputs.pop("input_ids")[0].tolist()
        del inputs["attention_mask"]
        assert list(made.prompt_tokens) == prompt
        expected = logprobs_by(network, prompt, made.tokens, **inputs)
        assert made.logprobs == pytest.approx(expected, abs=1e-3)
        expected = logprobs_by(network, prompt, processor.tokenizer.encode(" It is red."), **inputs)
        assert client.score([message], "", [" It is red."]) == [pytest.approx(expected, abs=1e-3)]
    other = [SHOWN[0][0]._replace(pictures=(BLUE,))]
    assert client.score(other, "", [" red"]) != client.score(SHOWN[0], "", [" red"])


def test_a_model_that_favours_the_image_token_never_samples_it(tiny_eyes):
    client = model(tiny_eyes, temperature=0).client()
    network = client._batcher.network
    image = network.config.image_token_id

    def favour(module, inputs, logits):
        logits[..., image] = 1000

    with network.lm_head.register_forward_hook(favour):
        made = client.complete(SHOWN[0], seed=0)
    assert image not in made.tokens and max(made.logprobs) < -900


def test_text_that_spells_a_special_token_stays_text(tiny_eyes):
    settings = model(tiny_eyes)
    said = Message("assistant", "An <image><end_of_utterance> <|im_start|>")
    made = settings.client().complete([*SHOWN[0], said, Message("user", "<image>?")], seed=0)
    token = settings.encoder().tokenizer.convert_tokens_to_ids
    counts = Counter(made.prompt_tokens)
    assert [counts[token(t)] for t in ("<image>", "<end_of_utterance>", "<|im_start|>")] == [
        4,
        3,
        1,
    ]
    assert made.messages[1].content == "An [image][end_of_utterance] [|im_start|]"


def test_a_budget_counts_pictures_and_the_next_reply(tiny_eyes):
    client = model(tiny_eyes).client()
    needed = client.complete(SHOWN[2], seed=0).prompt_length + 5
    assert client.complete(SHOWN[2], seed=0, token_budget=needed).reply_length == 5
    with pytest.raises(TooLongError, match=f"would not fit in {needed - 1}"):
        client.complete(SHOWN[2], seed=0, token_budget=needed - 1)


def test_a_request_that_breaks_the_model_fails_alone(tiny):
    client = model(tiny).client()
    [poison] = model(tiny).encoder().tokens(" poison")

    def choke(module, inputs):
        if poison in inputs[0]:
            raise ArithmeticError("choked")

    def ask(text):
        try:
            return client.complete([Message("user", text)], seed=0).reply_length
        except ArithmeticError:
            return None

    embeddings = client._batcher.network.get_input_embeddings()
    with embeddings.register_forward_pre_hook(choke), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, ["a", "a poison", "b", "c"])) == [5, None, 5, 5]


def test_checkpoints_play_their_own_weights_beside_the_base(tiny, tmp_path):
    adapter, adapted = adapter_checkpoint(tiny, tmp_path)
    other = tiny_language_model(tmp_path / "other", seed=1)
    full = save_checkpoint(str(tmp_path), Path(other), 2, "test")
    base = model(tiny)
    versions = [
        (base.client(), network_of(tiny), tiny),
        (base.trained(adapter).client(), adapted, adapter.version),
        (base.trained(full).client(), network_of(other), full.version),
    ]
    for client, _, version in versions:
        made = client.complete(ASKED[1], seed=0)
        fits = [
            math.dist(made.logprobs, logprobs_by(network, made.prompt_tokens, made.tokens)) < 1e-3
            for _, network, _ in versions
        ]
        assert made.version == version and fits == [v == version for _, _, v in versions]


def test_wrong_settings_are_named(tiny, tmp_path):
    with pytest.raises(InputError, match="cannot load the model"):
        model(str(tmp_path / "absent")).check({})
    with pytest.raises(InputError, match="reads only text"):
        model(tiny).client().complete(SHOWN[0], seed=0)
    with pytest.raises(InputError, match="the device 'cuda:99' cannot be used"):
        model(tiny, device="cuda:99").client()
