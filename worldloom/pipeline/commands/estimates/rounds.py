"""Scaling measured rates up to a plan's rounds."""

import functools
import math
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from worldloom.agents import Agent
from worldloom.agents.model import ModelAgent
from worldloom.core.settings import Json
from worldloom.curricula.adaptive import Adaptive
from worldloom.pipeline.cluster.kubernetes.needs import needs_of
from worldloom.pipeline.commands.estimates.hours import hours
from worldloom.pipeline.commands.estimates.rates import Rates, TokenModel, file_bytes
from worldloom.pipeline.commands.estimates.trial import NoRatesError, Trial, is_scripted, run_trial
from worldloom.pipeline.planning.plan import Plan
from worldloom.pipeline.planning.task_sizes import turns_per_task
from worldloom.pipeline.recipe.stages import DISTILL, EXPLORE
from worldloom.storage.records import SPLITS
from worldloom.supervision import Dataset, GraphDataset

QUANTITIES = (
    "episodes",
    "turns",
    "frames",
    "bytes",
    "prompt_tokens",
    "reply_tokens",
    "sample_tokens",
    "tasks",
    "cpu_seconds",
)
_FEWEST_BLOCKS = 8
_BYTES_PER_TOKEN = 2  # stored ids and log-probabilities, once compressed

Amounts = dict[str, float]


def estimate(plan: Plan, *, trial: bool = True) -> Json:
    """For each round with work to do, and in all. `most` lets adaptive horizons always grow."""
    with tempfile.TemporaryDirectory(prefix="worldloom-trial-") as folder:
        estimator = _Estimator(plan, Path(folder) if trial else None)
        stages: dict[int, set[str]] = {}
        for pending in plan.schedule.pending():
            if pending.spec in (EXPLORE, DISTILL):
                stages.setdefault(pending.round, set()).add(pending.stage)
        expected = {number: estimator.round(number, due) for number, due in stages.items()}
        grown = [estimator.round(number, due, grown=True) for number, due in stages.items()]
    total = _rounded_sum(list(expected.values()))
    return {
        "rounds": [{"round": n, **_rounded_sum([amounts])} for n, amounts in expected.items()],
        "total": total,
        "hours": hours(plan, total),
        "pods": [need.describe() for need in needs_of(plan.recipe)],
        "longest_task_seconds": round(estimator.longest_task),
        "task_deadline": plan.recipe.deadlines.task,
        "most": _rounded_sum(grown),
        "basis": estimator.basis,
        "unknown": estimator.unknown,
    }


def _rounded_sum(parts: list[Counter[str]]) -> dict[str, int]:
    return {name: round(sum(part[name] for part in parts)) for name in QUANTITIES}


class _Estimator:
    def __init__(self, plan: Plan, folder: Path | None) -> None:
        self.plan, self._folder = plan, folder
        self.basis: dict[str, str] = {}  # by environment: "run" or "trial"
        self.unknown: dict[str, str] = {}  # by environment: why it has only its episodes counted
        self.longest_task = 0.0  # in CPU seconds
        self._trials: dict[tuple[str, str], Trial] = {}
        self._measured = functools.cache(functools.partial(Rates, plan.log))
        self._held_out = plan.recipe.held_out.share * len(self._held_out_splits())

    def round(self, round: int, stages: set[str], *, grown: bool = False) -> Counter[str]:
        horizons = self.plan.schedule.horizons(round, grown=grown)
        total: Counter[str] = Counter()
        for name in self.plan.environments:
            share = self._share(round, name, self.plan.explored) * (EXPLORE.name in stages)
            rollouts: Amounts = {}
            try:
                if share:
                    rollouts = self._rollout_amounts(round, name, share, horizons.get(name, 1))
                    total.update(rollouts)
                for dataset in self.plan.schedule.datasets(round):
                    total.update(self._dataset_amounts(round, name, dataset, rollouts))
            except NoRatesError as error:
                self.unknown[name] = str(error)
                episodes = (self.plan.recipe.curriculum.episodes or 0) * (1 + self._held_out)
                total.update({} if rollouts else {"episodes": share * episodes})
        return total

    def _rollout_amounts(self, round: int, name: str, share: float, horizon: int) -> Amounts:
        plan, curriculum = self.plan, self.plan.recipe.curriculum
        agent, rates = self._agent(round, name), self._rates(round, name)
        schedule = plan.curriculum.schedule(plan.schedule.curriculum_stage(round), name)
        probe, longest = 0.0, horizon
        if isinstance(schedule, Adaptive):
            probe, longest = schedule.probe, max(schedule.max, horizon)
        # How soon a model will be done is not known before it has played.
        is_known = is_scripted(agent) or rates is self._measured(name)
        alive = rates.survival(longest) if is_known else np.ones(longest)
        alive = alive * np.where(np.arange(longest) < horizon, 1, probe)
        train = share * (curriculum.episodes or (curriculum.steps or 0) / alive.sum())
        episodes = train * (1 + self._held_out)
        turns = train * alive.sum() + (episodes - train) * alive[:horizon].sum()
        frames = (turns + episodes) * rates.frames_per_observation
        size = frames * rates.frame_bytes + (turns + episodes) * rates.bytes_per_observation
        size += self._blocks(name) * rates.bytes_per_block
        amounts = {"episodes": episodes, "turns": turns, "frames": frames, "bytes": size}
        amounts["cpu_seconds"] = turns * rates.cpu_seconds_per_turn
        amounts["tasks"] = self._tasks(name, agent, train, horizon)
        task_seconds = amounts["cpu_seconds"] / amounts["tasks"]
        self.longest_task = max(self.longest_task, task_seconds)
        if isinstance(agent, ModelAgent):
            token_model = rates.token_model or self._guessed_token_model(round, name, agent)
            budget = agent.token_budget or np.inf
            prompts = np.minimum(token_model.prompts(longest, agent.window), budget)
            amounts["prompt_tokens"] = train * float(alive @ prompts)
            amounts["reply_tokens"] = train * alive.sum() * token_model.reply
            if not rates.token_model:
                amounts["bytes"] += 3 * amounts["reply_tokens"] * _BYTES_PER_TOKEN
        return amounts

    def _tasks(self, name: str, agent: Agent, train: float, horizon: int) -> float:
        """Those that explore. Each block has its own, and one in two ends with a smaller one."""
        recipe, generator = self.plan.recipe, self.plan.environments[name]
        splits = [train, *[train * recipe.held_out.share] * len(self._held_out_splits())]
        whole = sum(
            episodes
            * horizon
            / turns_per_task(recipe, generator, agent, episodes, episodes * horizon)
            for episodes in splits
        )
        blocks = self._blocks(name)
        return max(min(max(blocks, whole + blocks / 2), sum(splits)), 1)

    def _dataset_amounts(
        self, round: int, name: str, dataset: Dataset, rollouts: Amounts
    ) -> Amounts:
        sources = self.plan.environments_for(dataset)
        if name not in sources:
            return {}
        sample = self._measured(name).sample(dataset.name)
        if isinstance(dataset, GraphDataset):
            sample = sample or self._trial(round, name).rates.sample(dataset.name)
            share = self._share(round, name, sources)
            rows = (dataset.samples or 0) * (1 + self._held_out) * share
            rows += (dataset.per_scene or 0) * self._scenes(name) * bool(share)
        elif sample:
            rows = self._measured(name).dataset_rows(dataset.name)
        else:  # until one has been made: a copy of every turn
            rates = self._rates(round, name)
            rows = rollouts.get("turns", rates.turns) / (1 + self._held_out)
            tokens = rates.observation_tokens + rollouts.get("reply_tokens", 0) / (rows or 1)
            sample = rates.images_per_turn * rates.frame_bytes + tokens * _BYTES_PER_TOKEN, tokens
        if not (sample and rows):
            return {}
        files = min(rows, self._blocks(name)) * file_bytes(dataset.table)
        return {"bytes": rows * sample[0] + files, "sample_tokens": rows * sample[1]}

    def _guessed_token_model(self, round: int, name: str, agent: ModelAgent) -> TokenModel:
        rates, opening = self._trial(round, name)
        return rates.token_model_for(opening, agent.max_tokens)

    def _rates(self, round: int, name: str) -> Rates:
        """The run's own, unless it has been played by scripted agents and a model is to follow."""
        measured = self._measured(name)
        is_model = isinstance(self._agent(round, name), ModelAgent)
        if measured and (measured.token_model or not is_model):
            self.basis.setdefault(name, "run")
            return measured
        return self._trial(round, name).rates

    def _trial(self, round: int, name: str) -> Trial:
        agent = self._agent(round, name)
        if (key := (name, repr(agent))) not in self._trials:
            if self._folder is None or name in self.unknown:
                raise NoRatesError(self.unknown.get(name, "there was no trial"))
            horizon = self.plan.schedule.horizons(self.plan.schedule.rounds.last, grown=True)[name]
            folder = self._folder / str(len(self._trials) + len(self.unknown))
            try:
                self._trials[key] = run_trial(self.plan, name, agent, horizon, folder)
            except NoRatesError:
                raise
            except Exception as error:  # the recipe is valid all the same
                cause = str(error).strip().splitlines() or [type(error).__name__]
                raise NoRatesError(f"its trial failed: {cause[-1]}") from error
            self.basis[name] = "trial"
        if not self._trials[key].rates:
            raise NoRatesError("its trial played no turn")
        return self._trials[key]

    def _agent(self, round: int, name: str) -> Agent:
        return self.plan.agents.untrained(self.plan.schedule.curriculum_stage(round), name)

    def _share(self, round: int, name: str, among: list[str]) -> float:
        weights = self.plan.schedule.weights(round)
        return weights[name] / (sum(weights[other] for other in among) or 1) * (name in among)

    def _held_out_splits(self) -> set[str]:
        existing: set[str] = {block.split for block in self.plan.log.blocks.values()}
        requested: set[str] = {split for split in SPLITS if getattr(self.plan.recipe.splits, split)}
        return (existing or requested) - {"train"}

    def _scenes(self, name: str) -> int:
        existing = sum(b.scenes for b in self.plan.log.blocks.values() if b.environment == name)
        files = sum(environment == name for environment, _ in self.plan.inputs.files)
        return max(existing, files, self.plan.environments[name].scenes.procedural or 0)

    def _blocks(self, name: str) -> int:
        scenes, most = self._scenes(name), self.plan.environments[name].scenes_per_block
        fewest = _FEWEST_BLOCKS * (1 + len(self._held_out_splits()))
        return max(min(scenes, fewest), math.ceil(scenes / most))
