"""TRL's GRPO on a run's episodes. Only a program that trains with TRL imports this."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from worldloom.core.errors import InputError
from worldloom.core.settings import Json
from worldloom.models.pretrained import load_encoder
from worldloom.pipeline.serve.coordinator import Coordinator
from worldloom.pipeline.serve.episodes import ServedEpisode


@dataclass
class _Rollout:
    """A conversation as the model has had it. The mask and log-probabilities follow the prompt."""

    served: ServedEpisode
    ids: list[int]
    images: list[Any]
    mask: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)

    def extend(self, ids: list[int], mask: int, logprobs: list[float] | None = None) -> None:
        self.ids += ids
        self.mask += [mask] * len(ids)
        self.logprobs += logprobs or [0.0] * len(ids)


class EpisodeGRPOTrainer(GRPOTrainer):
    """A `GRPOTrainer` whose completions are whole episodes, from a `Coordinator`.

    Each group of `num_generations` rolls out one task of the curriculum, and an episode's reward is
    its completion's. Sampled tokens are kept as they are, and only they carry a loss.

    Args:
        model: A name, a folder or a loaded model.
        coordinator: Gives the episodes, and may record them.
        args: `max_completion_length` is the longest reply of one turn. `max_steps` is required.
        token_budget: The longest conversation; by default the model's context. An episode whose
            next turn might not fit stops there, with the reason `context`.
        processor: Arguments for the model's image processor, such as `max_pixels`.
        keys: For `GRPOTrainer`, such as `peft_config`.
    """

    def __init__(
        self,
        model: Any,
        coordinator: Coordinator,
        args: GRPOConfig,
        *,
        token_budget: int | None = None,
        processor: Json | None = None,
        **keys: Any,
    ) -> None:
        self._coordinator, self._images = coordinator, list[list[Any]]()
        self._encoder = load_encoder(getattr(model, "name_or_path", None) or str(model), processor)
        self._token_budget = token_budget or self._encoder.context_length or float("inf")
        self._reply_tokens = args.max_completion_length or 0
        self._group_size = args.num_generations or 1
        if args.max_steps < 1 or not self._reply_tokens:
            raise InputError("episodes never run out; set `max_steps` and `max_completion_length`")
        batch = args.per_device_train_batch_size * (args.steps_per_generation or 1)
        if batch % self._group_size:
            raise InputError(
                f"a process rolls out {batch} episodes at once, and a group needs "
                f"{self._group_size}; make the batch of a process a multiple of `num_generations`"
            )
        # TRL counts its steps in rows, though the curriculum chooses the tasks.
        rows = Dataset.from_dict({"prompt": ["an episode"] * (batch * args.world_size)})
        super().__init__(
            model,
            reward_funcs=episode_reward,
            args=args,
            train_dataset=rows,
            processing_class=self._encoder.processor,
            rollout_func=self._roll_out,
            **keys,
        )
        if self._encoder.media_tokens and not args.use_vllm:  # one would stand for no image
            self.generation_config.suppress_tokens = self._encoder.media_tokens

    def _generate(self, prompts: list[Any]) -> tuple[Any, ...]:
        """TRL takes no images from a `rollout_func`."""
        *results, _ = super()._generate(prompts)
        return (*results, self._images if any(self._images) else None)

    def _roll_out(self, prompts: list[Any], trainer: GRPOTrainer) -> Json:
        with ExitStack() as stack:
            rollouts, batch = [], uuid4().hex
            for number in range(len(prompts)):
                served = self._coordinator.start(
                    group=f"{batch}-{number // self._group_size}",
                    group_size=self._group_size,
                    policy=f"step-{self.state.global_step}",
                )
                rollouts.append(self._opened(stack.enter_context(served)))
            while running := [rollout for rollout in rollouts if not rollout.served.is_over]:
                self._take_turn(running)
        self._images = [rollout.images for rollout in rollouts]
        episodes = [rollout.served.episode for rollout in rollouts]
        return {
            "prompt_ids": [rollout.ids[: -len(rollout.mask)] for rollout in rollouts],
            "completion_ids": [rollout.ids[-len(rollout.mask) :] for rollout in rollouts],
            "env_mask": [rollout.mask for rollout in rollouts],
            "logprobs": [rollout.logprobs for rollout in rollouts] if self.use_vllm else None,
            "episode": [rollout.served.labels["episode"] for rollout in rollouts],
            "reward": [episode.reward for episode in episodes],
            "success": [episode.success for episode in episodes],
            "horizon": [episode.horizon for episode in episodes],
        }

    def _opened(self, served: ServedEpisode) -> _Rollout:
        episode = served.episode
        self._encoder.check_reads_calls(episode.tools)
        text, images = self._encoder.render(episode.messages(), tools=episode.tools)
        ids = self._encoder.prompt(text, images).tokens
        if len(ids) + self._reply_tokens > self._token_budget:
            raise InputError(
                f"an episode opens with {len(ids)} tokens, which leaves no room for a reply; raise "
                "`token_budget`, or lower `max_completion_length`"
            )
        return _Rollout(served, ids, images)

    def _take_turn(self, rollouts: list[_Rollout]) -> None:
        images = [rollout.images for rollout in rollouts]
        replies, logprobs, _ = self._generate_single_turn(
            [rollout.ids for rollout in rollouts], images if any(images) else None, 1
        )
        for number, (rollout, tokens) in enumerate(zip(rollouts, replies, strict=True)):
            served, own = rollout.served, logprobs and logprobs[number]
            has_ended = tokens[-1] in self.eos_token_ids
            reason, tools = "stop" if has_ended else "length", served.episode.tools
            served.respond(self._encoder.completion(rollout.ids, tokens, own, reason, tools))
            rollout.extend(tokens, 1, own)
            if served.is_over:
                continue
            after = self._encoder.after_reply(served.episode.messages(), self.eos_token_ids, tools)
            ids = self._encoder.prompt(*after).tokens[has_ended:]
            if len(rollout.ids) + len(ids) + self._reply_tokens > self._token_budget:
                served.stop("context")
            else:
                rollout.extend(ids, 0)
                rollout.images += after[1]


def episode_reward(
    reward: list[float], success: list[bool], horizon: list[int], log_metric: Any, **_: Any
) -> list[float]:
    """The reward function, which TRL gives the fields of each rollout."""
    log_metric("episodes/success", sum(success) / len(success))
    log_metric("episodes/horizon", sum(horizon) / len(horizon))
    return reward
