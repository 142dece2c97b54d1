"""The agent loop of a `verl-rl` export. Only verl's own workers import this."""

import functools
import time
from typing import Any, NamedTuple
from uuid import uuid4

from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopOutput

from worldloom.core.errors import InputError
from worldloom.core.observations import IMAGE
from worldloom.core.parsing import parse_settings
from worldloom.core.seeds import derive_seed
from worldloom.core.settings import Count, Json
from worldloom.models import Completion
from worldloom.models.chat import Marks
from worldloom.models.reasoning import prefilled_opening, with_opening
from worldloom.models.templates import decode, hidden_tokens, takes_system_message
from worldloom.pipeline.loops.episodes import AsyncEpisode, Play, Prompt

_COMPONENTS = ("task", "format", "state_estimation", "prediction")
_PROMPT_TAIL = 16  # tokens, which hold any opening delimiter that the chat template wrote


class _Config(Play):
    reply_tokens: Count = 512
    """The longest reply. A turn is begun only if there is room for one."""


class _Tokens(NamedTuple):
    """A conversation as the model has had it. The mask and log-probabilities follow the prompt."""

    ids: list[int]
    mask: list[int]
    logprobs: list[float] | None
    images: list[Any]


class EpisodeLoop(AgentLoopBase):
    """Plays the instance that a row names. Sampled tokens are kept, and never encoded again."""

    def __init__(self, *args: Any, worldloom: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._settings = parse_settings(_Config, worldloom, "worldloom")
        self._marks = _marks(tuple(self.tokenizer.all_special_tokens))
        self._hidden_tokens = _hidden_tokens(self.tokenizer)
        self._metrics = {"generate_sequences": 0.0, "tool_calls": 0.0}
        self._extra: Json = {}

    async def run(self, sampling_params: Json, priority: int = 0, **row: Any) -> AgentLoopOutput:
        is_fixed = getattr(self.rollout_config, "full_determinism", False)
        request = f"det-{priority}" if is_fixed else uuid4().hex
        rollout = await AsyncEpisode.start(self._settings, row["extra_info"], derive_seed(request))
        try:
            tokens = await self._roll_out(rollout, sampling_params, request)
        finally:
            await rollout.close()
        episode, start = rollout.episode, len(tokens.ids) - len(tokens.mask)
        # verl takes the keys of the first row for those of all.
        metrics = {key: sum(t.rewards.get(key, 0.0) for t in episode.turns) for key in _COMPONENTS}
        metrics |= {"acc": float(episode.success), "turns": float(len(episode.turns))}
        return AgentLoopOutput(
            prompt_ids=tokens.ids[:start],
            response_ids=tokens.ids[start:],
            response_mask=tokens.mask,
            response_logprobs=tokens.logprobs,
            multi_modal_data={"images": tokens.images} if tokens.images else {},
            mm_processor_kwargs=self._get_mm_processor_kwargs(),
            reward_score=episode.reward,
            num_turns=2 * len(episode.turns),
            metrics=self._metrics,
            extra_fields={
                **self._extra,
                "reward_extra_info": metrics,
                "turn_scores": [turn.reward for turn in episode.turns],
                "tool_rewards": [],
                "stop_reason": episode.stop_reason,
            },
        )

    async def _roll_out(self, rollout: AsyncEpisode, sampling: Json, request: str) -> _Tokens:
        episode, budget = rollout.episode, self.rollout_config.response_length
        reply_tokens = min(self._settings.reply_tokens, budget)
        sampling = sampling | {"max_tokens": reply_tokens}
        prompt, messages = await rollout.prompt(), [{"role": "system", "content": rollout.system}]
        if not _has_system_role(self.processor or self.tokenizer, bool(self.processor)):
            prompt, messages = prompt._replace(text=f"{rollout.system}\n\n{prompt.text}"), []
        opening, images = await self._user(prompt)
        messages.append(opening)
        tokens = _Tokens(await self._opening_ids(messages, images), [], [], images)
        while True:
            tokens, reply = await self._reply(tokens, sampling, request)
            started = time.perf_counter()
            await rollout.respond(reply)
            self._metrics["tool_calls"] += time.perf_counter() - started
            if episode.stop_reason:
                return tokens
            messages.append({"role": "assistant", "content": self._marks.plain(reply.text)})
            message, images = await self._user(await rollout.prompt())
            closed = self._closed(tokens)
            merged, mask, logprobs = await self.ct_merge_context_msg(
                messages, [*messages, message], closed.ids, closed.mask, closed.logprobs
            )
            # Cutting the tokens afterwards could cut through an image, or drop a rewarded reply.
            if len(mask) + reply_tokens > budget:
                episode.stop("context")
                return tokens
            messages.append(message)
            tokens = _Tokens(merged.token_ids, mask, logprobs, tokens.images + images)

    def _closed(self, tokens: _Tokens) -> _Tokens:
        """A reply that was cut short gets the end token that it lacks, with no loss on it."""
        if tokens.ids[-1] in self.tokenizer.all_special_ids:
            return tokens
        return tokens._replace(
            ids=[*tokens.ids, self.tokenizer.eos_token_id],
            mask=[*tokens.mask, 0],
            logprobs=tokens.logprobs and [*tokens.logprobs, 0.0],
        )

    async def _opening_ids(self, messages: list[Json], images: list[Any]) -> list[int]:
        """verl would cut a long prompt's start, which holds the rules."""
        build = functools.partial(self.continuous_token_builder.build_initial_tokens, images=images)
        ids = await self.loop.run_in_executor(None, build, messages)
        if len(ids) > self.rollout_config.prompt_length:
            raise InputError(
                f"an episode opens with {len(ids)} tokens; raise data.max_prompt_length"
            )
        return ids

    async def _user(self, prompt: Prompt) -> tuple[Json, list[Any]]:
        """A user message, and its images as the model's processor wants them."""
        first, *others = map(self._marks.plain, prompt.text.split(IMAGE, len(prompt.images)))
        if not prompt.images:
            return {"role": "user", "content": first}, []
        self._assert_mm_supported(True)
        parts: list[Json] = [{"type": "text", "text": first}]
        for image, text in zip(prompt.images, others, strict=True):
            parts += [{"type": "image", "image": image}, {"type": "text", "text": text}]
        message = {"role": "user", "content": [part for part in parts if part.get("text") != ""]}
        images = (await self.process_multi_modal_info([message]))["images"]
        # verl counts a later turn's tokens from the message's own images, so they must be these.
        for part, image in zip(parts[1::2], images, strict=True):
            part["image"] = image
        return message, images

    async def _reply(
        self, tokens: _Tokens, sampling: Json, request: str
    ) -> tuple[_Tokens, Completion]:
        started = time.perf_counter()
        output = await self.server_manager.generate(
            request_id=request,
            prompt_ids=tokens.ids,
            sampling_params=sampling,
            image_data=tokens.images or None,
            mm_processor_kwargs=self._get_mm_processor_kwargs(),
        )
        self._metrics["generate_sequences"] += time.perf_counter() - started
        self._extra = output.extra_fields | self._extra
        if latest := output.extra_fields.get("max_global_steps"):
            self._extra["max_global_steps"] = latest
        merged, mask, logprobs = await self.ct_merge_assistant_token(
            tokens.ids,
            output.token_ids,
            tokens.mask,
            tokens.logprobs if output.log_probs else None,
            assistant_logprobs=output.log_probs or None,
        )
        opening = prefilled_opening(self.tokenizer.decode(tokens.ids[-_PROMPT_TAIL:]))
        text = with_opening(opening, decode(self.tokenizer, output.token_ids, self._hidden_tokens))
        is_full = len(output.token_ids) >= sampling["max_tokens"]
        is_cut = is_full and output.token_ids[-1] not in self._hidden_tokens
        reply = Completion(text, finish_reason="length" if is_cut else "stop")
        return _Tokens(merged.token_ids, mask, logprobs, tokens.images), reply


@functools.cache
def _has_system_role(processor: Any, sees_images: bool) -> bool:
    return takes_system_message(processor, always_parts=sees_images)


_marks = functools.cache(Marks)
_hidden_tokens = functools.cache(hidden_tokens)
