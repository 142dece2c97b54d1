"""Which agent explores each environment, split and round."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from worldloom.agents import AGENTS, Agent
from worldloom.agents.formats import Reply
from worldloom.agents.replies import ReplyStyle, reply_fields
from worldloom.core.environment import BadActionError
from worldloom.core.util.trees import Key, value_at
from worldloom.curricula.logic import UNSTAGED
from worldloom.curricula.settings import CurriculumStage
from worldloom.pipeline.planning.schedule import Schedule, StageRun
from worldloom.pipeline.recipe.model import Recipe
from worldloom.pipeline.recipe.stages import EXPLORE
from worldloom.storage.log import Log
from worldloom.storage.records import Shard, Split
from worldloom.storage.shards import read_rows

_HELD_OUT = ("held_out", "agent")


def agent_key(recipe: Any, environment: str, curriculum_stage: str | None) -> Key:
    """The key that chooses the agent for train scenes, in a recipe or in its stored JSON."""
    stages = enumerate(value_at(recipe, ("curriculum", "stages")) or ())
    numbers = [str(n) for n, stage in stages if value_at(stage, ("name",)) == curriculum_stage]
    keys: list[Key] = [("environments", environment, "agent")]
    keys += [("curriculum", "stages", number, "agent") for number in numbers]
    return next((key for key in keys if value_at(recipe, key)), ("agent",))


def explored_environments(recipe: Recipe, declared: list[str], sources: list[Log]) -> list[str]:
    """Those that rounds explore. A run that starts from others explores only with an agent."""
    everywhere = not sources or recipe.agent or any(s.agent for s in recipe.curriculum.stages)
    blocks = (block for source in sources for block in source.blocks.values())
    usable = {*declared, *(block.environment for block in blocks if block.instances)}
    environments = recipe.environments.items()
    return [
        name
        for name, generator in environments
        if name in usable and (everywhere or generator.agent)
    ]


class AgentResolver:
    """`recipe` includes the environments that the run inherits."""

    def __init__(self, recipe: Recipe, schedule: Schedule, explored: list[str]) -> None:
        self._recipe, self._schedule, self._explored = recipe, schedule, explored

    def explorer(self, environment: str, split: Split, round: int) -> Agent:
        """The agent that explores in a round, with the weights that the lag gives it."""
        agent = self.untrained(self._schedule.curriculum_stage(round), environment, split)
        checkpoint = self._schedule.checkpoint_for(StageRun(EXPLORE.name, round))
        return agent.trained(checkpoint) if checkpoint else agent

    def untrained(self, stage: CurriculumStage, environment: str, split: Split = "train") -> Agent:
        if chosen := value_at(self._recipe, self._key(stage, environment, split)):
            return chosen
        frontier, generator = AGENTS.parse("frontier"), self._recipe.environments[environment]
        return AGENTS.parse("random") if frontier.obstacle(generator) else frontier

    def _key(self, stage: CurriculumStage, environment: str, split: Split) -> Key:
        can_wander = self._recipe.environments[environment].has_random_actions
        if split != "train" and (self._recipe.held_out.agent or can_wander):
            return _HELD_OUT
        return agent_key(self._recipe, environment, stage.name)

    def learner(self, environment: str, round: int) -> Agent:
        """The untrained agent that a round scores. A scripted stage only gathers data for it."""
        stages, current = self._recipe.curriculum.stages, self._schedule.curriculum_stage(round)
        coming = stages[stages.index(current) :] if current in stages else [current]
        agents = [self.untrained(stage, environment) for stage in (*coming, UNSTAGED)]
        return next((a for a in agents if a.learns and self._recipe.train), agents[0])

    def has_held_out_demonstrations(self, environment: str) -> bool:
        """Whether the agent in the held-out scenes is worth imitating, and no mere explorer."""
        held_out, generator = self._recipe.held_out, self._recipe.environments[environment]
        return bool(held_out.share and (held_out.agent or not generator.has_random_actions))

    def pairings(self) -> list[tuple[Key, Agent, str]]:
        """Each agent that may explore, with the key that chooses it and its environment."""
        agents: dict[tuple[Key, str], Agent] = {}
        for name in self._explored:
            for stage in (*self._recipe.curriculum.stages, UNSTAGED):
                if self._schedule.curriculum.weights(stage)[name]:
                    key = agent_key(self._recipe, name, stage.name)
                    agents[key, name] = self.untrained(stage, name)
            if self._key(UNSTAGED, name, "test") == _HELD_OUT:
                agents[_HELD_OUT, name] = self.untrained(UNSTAGED, name, "test")
        return [(key, agent, name) for (key, name), agent in agents.items()]


@dataclass(frozen=True)
class _Replies:
    """Reads nothing unless a reward asks, and then a row group at a time."""

    shards: tuple[Shard, ...]
    style: ReplyStyle | None

    def __iter__(self) -> Iterator[Reply]:
        for shard in self.shards:
            for group in read_rows(shard, ["reply"]):
                for reply in group["reply"].to_pylist():
                    with suppress(BadActionError):
                        yield reply_fields(reply, self.style)


class EarlierReplies:
    """Tells rewards the train replies of this run. A driver reads each round's only once."""

    def __init__(self, log: Log) -> None:
        self._log = log
        # By environment and rules: the first round that they have not been told, and their notes.
        self._states: dict[tuple[str, str], tuple[int, list[dict[str, Any]]]] = {}

    def inform(self, agent: Agent, environment: str, round: int) -> Agent:
        """An agent whose rewards know the rounds before this one."""
        log, rules = self._log, agent.rules
        if not (rules and rules.rewards):
            return agent
        key = environment, rules.stored()
        first, memories = self._states.get(key) or (0, [{} for _ in rules.rewards])
        shards = (
            shard
            for shard in log.shards("steps")
            if first <= shard.round < round
            and (shard.root, shard.environment, shard.split) == (log.url, environment, "train")
        )
        replies = _Replies(tuple(sorted(shards, key=lambda s: (s.round, s.path))), rules.replies)
        rewards = [
            r.remembering(replies, memory)
            for r, memory in zip(rules.rewards, memories, strict=True)
        ]
        self._states[key] = round, memories
        return agent.model_copy(update={"rules": rules.model_copy(update={"rewards": rewards})})
