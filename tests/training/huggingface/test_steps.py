"""What a step computes, against transformers' own loss and against sums done by hand."""

import shutil

import numpy as np
import pytest

from tests.needs import library
from tests.plugins import CORRIDOR
from tests.runs import LAKES, make_run, rows
from tests.training.huggingface.rounds import (
    UPDATES,
    assert_same_weights,
    checkpoints,
    logged,
    logprobs,
    recipe,
    tensors,
    trained,
)
from worldloom.core.errors import InputError
from worldloom.training.huggingface import HuggingFace


@pytest.mark.parametrize("average", ["token", "row"])
def test_the_cloning_loss_is_that_of_the_last_reply_alone(tmp_path, tiny, average):
    run = trained(tmp_path, tiny, {"average": average, "batch_size": 64}, rounds=1)
    transformers, torch = library("transformers"), library("torch")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny)
    network, losses, lengths = transformers.AutoModelForCausalLM.from_pretrained(tiny), [], []
    for sample in rows(run, "samples"):
        *context, reply = sample["messages"]
        prompt = tokenizer.apply_chat_template(context, add_generation_prompt=True)["input_ids"]
        answer = tokenizer(f"{reply['content']} <|end|>")["input_ids"]
        labels = torch.tensor([[-100] * len(prompt) + answer])
        losses.append(network(torch.tensor([prompt + answer]), labels=labels).loss.item())
        lengths.append(len(answer))
    assert len(set(lengths)) > 1
    expected = np.average(losses, weights=lengths if average == "token" else None)
    assert logged(run, "loss") == [pytest.approx(expected, rel=1e-5)]


def test_a_whole_conversation_teaches_what_its_turns_do_one_by_one(tmp_path, tiny_seeing):
    figures = []
    for per in ("turn", "episode"):
        keys = {"pictures": True, "rounds": 1, "datasets": [{"kind": "filtered_bc", "per": per}]}
        run = trained(tmp_path, tiny_seeing, {"batch_size": 64}, per, **keys)
        figures.append([logged(run, name)[0] for name in ("loss", "grad_norm", "rows_trained")])
    assert figures[1][:2] == pytest.approx(figures[0][:2], rel=1e-4)
    # Malformed turns are targets in neither.
    masks = [sample["loss_mask"] or [True, True] for sample in rows(run, "samples")]
    assert (figures[0][2], figures[1][2]) == (sum(map(sum, masks)), len(masks))


def test_samples_of_graphs_are_read_by_dataset_and_round(tmp_path, tiny):
    train = {"model": tiny, "rounds": "all", "datasets": {"action_sequence": 1}}
    keys = {
        "environments": {"long": CORRIDOR},
        "agent": "random",
        "datasets": [
            {"kind": "action_sequence", "samples": 3},
            {"kind": "action_sequence", "name": "unread", "samples": 2},
        ],
    }
    assert logged(make_run(tmp_path, **recipe(tiny, train) | keys), "rows_trained") == [3, 6]


def test_full_weights_are_kept_in_fp32_and_load_in_the_models_own_type(tmp_path, tiny):
    loader, torch = library("transformers").AutoModelForCausalLM, library("torch")
    model = shutil.copytree(tiny, tmp_path / "half")
    loader.from_pretrained(tiny, dtype=torch.bfloat16).save_pretrained(model)
    [checkpoint] = checkpoints(trained(tmp_path, model, {"lora": None}, rounds=1))
    assert {tensor.dtype for tensor in tensors(checkpoint).values()} == {torch.float32}
    assert loader.from_pretrained(checkpoint.fetch(), dtype="auto").dtype == torch.bfloat16


def test_the_first_grpo_loss_is_the_mean_advantage_and_the_distance_from_the_base(tmp_path, tiny):
    run = trained(tmp_path, tiny, {"update": "grpo", "kl": 0.5, "learning_rate": 0.03})
    later = [row for row in rows(run, "sequences") if row["round"] == 2]
    gaps = np.concatenate(logprobs(tiny, None, later)) - np.hstack([r["logprobs"] for r in later])
    distance = np.mean(np.exp(gaps) - gaps - 1)
    trajectories = [row for row in rows(run, "trajectories") if row["round"] == 2]
    advantage = np.hstack([np.array(r["advantages"])[r["mask"]] for r in trajectories]).mean()
    assert logged(run, "kl") == [0, pytest.approx(distance, rel=1e-3)]
    assert logged(run, "loss", 2) == [pytest.approx(0.5 * distance - advantage, abs=1e-5)]


def test_a_bonus_for_entropy_raises_it(tmp_path, tiny):
    keys = {"update": "grpo", "entropy": 100, "epochs": 3, "learning_rate": 0.002}
    run = trained(tmp_path, tiny, keys, agent={"temperature": 0.3}, rounds=1)
    first, second, third = logged(run, "entropy")
    assert first < second < third


def test_clipping_stops_a_token_that_has_moved_far_enough(tmp_path, tiny):
    keys = {"update": "grpo", "epochs": 12, "lora": None, "learning_rate": 0.001}
    moved = {}
    for clip in (0.02, 0.9):
        run = trained(tmp_path, tiny, keys | {"clip": clip}, f"clip-{clip}", rounds=1)
        sequences = rows(run, "sequences")
        now = np.concatenate(logprobs(tiny, checkpoints(run)[0], sequences))
        moved[clip] = np.abs(now - np.hstack([row["logprobs"] for row in sequences])).mean()
        assert logged(run, "clipped")[0] == 0
        assert (logged(run, "clipped")[-1] > 0.1) == (clip == 0.02)
    assert moved[0.02] < 0.7 * moved[0.9]


def test_the_critic_learns_the_returns_and_is_kept_between_rounds(tmp_path, tiny):
    keys = {"update": "ppo", "epochs": 10, "learning_rate": 1e-5, "critic_learning_rate": 0.01}
    run = trained(tmp_path, tiny, keys, episodes=32)
    returns = [r["reward"] for r in rows(run, "trajectories") if r["round"] == 2]
    first, second = (logged(run, "value_loss", round) for round in (1, 2))
    assert first[-1] < 0.7 * first[0] and second[0] < 0.85 * first[0] and any(returns)
    steps = {t.item() for name, t in tensors(checkpoints(run)[1]).items() if name.endswith("/step")}
    assert steps == {20}


@pytest.mark.parametrize(
    ("level", "returns"),
    [("token", [2.9, 3, 3]), ("turn", [0, 2, 2]), ("bilevel", [1.9, 2, 2])],
)
def test_rewards_and_the_cost_of_drifting_are_placed_by_level(level, returns):
    library("transformers")
    from worldloom.training.huggingface.targets import EpisodeReturn, add_advantages

    settings = HuggingFace(update="ppo", advantages=level, gamma_turn=0.5, kl=0.1)
    columns = {"old": np.array([0.0, -1, -1]), "reference": np.full(3, -1.0), "values": np.zeros(3)}
    add_advantages({"a": columns}, {"a": EpisodeReturn([2, 1], [1.0, 2.0], 0.0, 0.5)}, settings)
    assert columns["returns"] == pytest.approx(returns)
    assert columns["valued"].tolist() == [level != "turn", True, True]
    if level != "turn":  # whitened, and then scaled as the filter asks
        assert columns["advantages"].std(ddof=1) == pytest.approx(0.5, abs=1e-3)


def test_the_rate_warms_up_and_decays_within_the_steps_allowed(tmp_path, tiny):
    keys = {"batch_size": 2, "epochs": 9, "max_steps": 6, "warmup": 0.3, "decay": "cosine"}
    rates = logged(trained(tmp_path, tiny, keys, rounds=1), "learning_rate")
    assert rates == pytest.approx([0.005, 0.01, 0.01, 0.00854, 0.005, 0.00146], abs=1e-5)


def test_micro_batches_change_nothing_and_bf16_little(tmp_path, tiny):
    keys = {"update": "ppo", "learning_rate": 0.001}
    others = {
        "one": {"micro_batch_size": 1},
        "many": {"micro_batch_size": 7},
        "half": {"precision": "bf16"},
    }
    one, many, half = (trained(tmp_path, tiny, keys | v, k, rounds=1) for k, v in others.items())
    assert_same_weights(checkpoints(one)[0], checkpoints(many)[0], 2e-5)
    assert logged(half, "grad_norm") == pytest.approx(logged(one, "grad_norm"), rel=0.1)
    assert 1e-5 < logged(half, "logprob_gap")[0] < 0.05
    assert {t.element_size() for t in tensors(checkpoints(half)[0]).values()} == {4}


@pytest.mark.parametrize("update", ["supervised", "bilevel"])
@pytest.mark.slow
def test_training_that_is_stopped_at_every_step_ends_as_unbroken(
    tmp_path, tiny, monkeypatch, update
):
    from worldloom.training.huggingface.learner import Learner

    keys = UPDATES[update] | {"batch_size": 6, "epochs": 2, "max_steps": 4, "save_seconds": 0}
    whole, step, calls = trained(tmp_path, tiny, keys, "whole"), Learner.step, []
    learners = 2 if update == "bilevel" else 1

    def step_once(learner, rate):
        calls.append(norm := step(learner, rate))
        if len(calls) > learners:  # after the weights have moved, and before they are saved
            raise KeyboardInterrupt
        return norm

    monkeypatch.setattr(Learner, "step", step_once)
    for stops in range(9):  # noqa: B007
        calls.clear()
        try:
            broken = trained(tmp_path, tiny, keys, "broken")
            break
        except KeyboardInterrupt:
            saved = [path for path in tmp_path.glob("broken/tasks/*/state/**/*") if path.is_file()]
            assert {path.suffix for path in saved} <= {".json", ".safetensors"}
    assert stops == 7
    assert [c.version for c in checkpoints(broken)] == [c.version for c in checkpoints(whole)]
    assert logged(broken, "loss") == logged(whole, "loss")


def test_a_round_with_nothing_to_learn_from_leaves_no_checkpoint(tmp_path, tiny):
    keys = recipe(tiny, {"model": tiny}) | {"environments": {"long": CORRIDOR}, "agent": "random"}
    run = make_run(tmp_path, **keys)
    assert not any(row["success"] for row in rows(run, "episodes"))
    assert run.status()["complete"] and not checkpoints(run)


def test_policy_gradients_pass_over_a_stage_that_no_model_played(tmp_path, tiny):
    keys = recipe(tiny, {"update": "grpo", "model": tiny}, episodes=8, turns=1)
    keys["environments"] = {"lakes": LAKES}
    keys["curriculum"]["stages"] = [{"name": "a", "agent": "random", "rounds": 1}, {"name": "b"}]
    keys["held_out"] = {"agent": keys["agent"]}  # whose tokens are no trainer's business
    run = make_run(tmp_path, **keys)
    assert {row["split"] for row in rows(run, "sequences") if row["round"] == 1} - {"train"}
    assert [checkpoint.round for checkpoint in checkpoints(run)] == [2]


def test_rows_that_are_too_long_are_counted_and_never_cut(tmp_path, tiny):
    with pytest.raises(InputError, match="longer than `max_length`"):
        trained(tmp_path, tiny, {"max_length": 5}, rounds=1)
    run = trained(tmp_path, tiny, {"max_length": 40}, rounds=1)
    lengths = [len(row["messages"]) for row in rows(run, "samples")]
    assert logged(run, "rows_trained") == [lengths.count(3)]
    assert logged(run, "rows_too_long") == [lengths.count(5)]


def test_an_adapter_that_does_not_fit_is_refused_with_the_remedy(tmp_path, tiny):
    with pytest.raises(InputError, match="did you mean 'q_proj'"):
        trained(tmp_path, tiny, {"lora": {"modules": ["qproj"]}}, rounds=1)
    trained(tmp_path, tiny, {}, rounds=1)
    with pytest.raises(InputError, match="must stay as they were"):
        trained(tmp_path, tiny, {"lora": {"rank": 8}})


def test_the_optimiser_and_adapter_keys_shape_the_first_step(tmp_path, tiny):
    def first_step(name, **keys):
        run = trained(tmp_path, tiny, {"batch_size": 64, **keys}, name, rounds=1)
        [checkpoint], [gradient] = checkpoints(run), logged(run, "grad_norm")
        weights = tensors(checkpoint)
        a, b = (
            sum(t.norm().item() for key, t in weights.items() if key.endswith(f"lora_{m}.weight"))
            for m in "AB"
        )
        return gradient, a, b, any(key.endswith("/exp_avg") for key in weights)

    gradient, a, b, has_moments = first_step("plain")
    keys = {"weight_decay": 10, "max_grad_norm": 1e-12, "keep_optimiser": False}
    changed = first_step("changed", lora={"rank": 4, "alpha": 16}, **keys)
    # B starts at zero: the gradient is proportional to alpha, and only weight decay moves A.
    assert changed[0] == pytest.approx(2 * gradient, rel=1e-4)
    assert changed[1] == pytest.approx((1 - 0.01 * 10) * a, rel=1e-4)
    assert changed[2] < b / 1000  # the clipped gradient is far below Adam's epsilon
    assert has_moments and not changed[3]
