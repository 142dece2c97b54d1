"""Short training runs, and looking at their weights with the libraries alone."""

import pytest

from tests.doors import DOORS
from tests.needs import library
from tests.runs import make_run, rows

UPDATES = {
    "supervised": {"update": "supervised"},
    "grpo": {"update": "grpo"},
    **{level: {"update": "ppo", "advantages": level} for level in ("token", "turn", "bilevel")},
}
_AGENT = "tests.training.huggingface.terse:Terse"
_QUICK = {"learning_rate": 0.01, "lora": {"rank": 4}, "micro_batch_size": 16}


def recipe(model, train, *, agent=None, pictures=False, rounds=2, episodes=16, turns=2, **keys):
    is_cloning = train.get("update", "supervised") == "supervised"
    return {
        "environments": {"doors": DOORS | {"pictures": pictures}},
        "agent": {"kind": _AGENT, "model": str(model), "max_tokens": 3, **(agent or {})},
        "curriculum": {
            "rounds": rounds,
            "episodes": episodes,
            "group": min(episodes, 8),
            "horizon": {"kind": "fixed", "turns": turns},
        },
        "datasets": ["filtered_bc" if is_cloning else "rl_groups"],
        "train": {"kind": "huggingface", **_QUICK, **train},
        **keys,
    }


def trained(folder, model, train, name="run", until=None, **keys):
    return make_run(folder, name, until, **recipe(model, train, **keys))


def checkpoints(run):
    return [manifest.checkpoint for manifest in run.log.manifests if manifest.checkpoint]


def logged(run, name, round=None):
    found = (row for row in rows(run, "metrics") if row["stage"] == "train")
    return [row["value"] for row in found if row["name"] == name and round in (None, row["round"])]


def tensors(checkpoint):
    load, folder = library("safetensors.torch").load_file, checkpoint.fetch()
    files = [name for name in checkpoint.files if name.endswith(".safetensors")]
    return {f"{name}:{key}": t for name in files for key, t in load(folder / name).items()}


def assert_same_weights(one, other, tolerance):
    ours, theirs = tensors(one), tensors(other)
    assert ours.keys() == theirs.keys()
    for name, tensor in ours.items():
        assert tensor.numpy() == pytest.approx(theirs[name].numpy(), abs=tolerance), name


def logprobs(model, checkpoint, sequences):
    """Of each stored reply's tokens, by transformers and peft with no code of the trainer's."""
    torch, loader = library("torch"), library("transformers").AutoModelForCausalLM
    is_adapter = checkpoint and "adapter_config.json" in checkpoint.files
    weights = checkpoint.fetch() if checkpoint and not is_adapter else model
    network = loader.from_pretrained(weights, dtype="float32")
    if is_adapter:
        network = library("peft").PeftModel.from_pretrained(network, checkpoint.fetch())
    found = []
    for row in sequences:
        tokens, count = torch.tensor(row["prompt_tokens"] + row["tokens"]), len(row["tokens"])
        with torch.no_grad():
            logits = network(tokens[None, :-1], logits_to_keep=count).logits[0]
        found.append(logits.log_softmax(-1).gather(1, tokens[-count:, None])[:, 0].numpy())
    return found


def check_two_rounds(run, model, most=100):
    """Rewards differ, rewarded replies become likelier, and round 2 plays round 1's weights."""
    first, second = checkpoints(run)
    episodes, sequences = rows(run, "episodes"), rows(run, "sequences")
    for round in (1, 2):
        groups = {(row["group"], row["reward"]) for row in episodes if row["round"] == round}
        assert len(groups) > len(dict(groups))
    assert {row["policy"] for row in episodes if row["round"] == 2} == {first.version}

    paid = {(row["episode"], row["turn"]) for row in rows(run, "steps") if row["reward"]}
    rewarded = [s for s in sequences if s["round"] == 1 and (s["episode"], s["turn"]) in paid]
    later = [row for row in sequences if row["round"] == 2][:most]
    rewarded = rewarded[:most]
    untrained, learnt = (logprobs(model, weights, rewarded + later) for weights in (None, first))
    before, after = (
        sum(reply.sum() for reply in found[: len(rewarded)]) / len(rewarded)
        for found in (untrained, learnt)
    )
    assert after > before

    def farthest(found):
        pairs = zip(later, found[len(rewarded) :], strict=True)
        return max(abs(reply - row["logprobs"]).max() for row, reply in pairs)

    assert farthest(learnt) < 1e-3 < 1e-2 < farthest(untrained)
    assert second.files != first.files
    return before, after, farthest(learnt), farthest(untrained)
