"""What a recipe asks of a run: the work kept, and the work to do. Planning writes nothing."""

import functools
import itertools
import json
import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, cast

from worldloom.agents import AGENTS, Agent
from worldloom.core.errors import InputError
from worldloom.core.seeds import derive_seed, stable_id
from worldloom.core.settings import Json, data_settings
from worldloom.curricula import Horizon
from worldloom.curricula.logic import UNSTAGED, CurriculumLogic, EnvironmentSpec
from worldloom.curricula.settings import CurriculumStage
from worldloom.engines.engine import Workload
from worldloom.pipeline.planning.as_json import outline_of
from worldloom.pipeline.planning.pins import changed_pins, last_change, pins_of
from worldloom.pipeline.planning.reply_history import EarlierReplies
from worldloom.pipeline.planning.round_schedule import RoundSchedule
from worldloom.pipeline.planning.sources import environments_of, open_sources
from worldloom.pipeline.planning.workload import workload_of
from worldloom.pipeline.preflight.plan import check_plan
from worldloom.pipeline.recipe.changes import changed_keys
from worldloom.pipeline.recipe.document import Key
from worldloom.pipeline.recipe.loading import LoadedRecipe
from worldloom.pipeline.recipe.model import OPTIONAL_STAGES
from worldloom.storage.files import absolute, is_url
from worldloom.storage.inputs import InputFiles, match_inputs
from worldloom.storage.log import Log
from worldloom.storage.records import Input, Pin, Split
from worldloom.supervision import Dataset

STAGES = ("inherit", "generate", "explore", "graph", "distill")
_ROUND = (*STAGES[2:], *OPTIONAL_STAGES)
_ASIDES = ("recipe", "note")  # manifests that are no step of the run


class StageRun(NamedTuple):
    stage: str
    round: int = 0

    def __str__(self) -> str:
        return f"round {self.round} {self.stage}" if self.round else self.stage


class Plan:
    """Raises InputError for a recipe that cannot run, or that this run must refuse."""

    def __init__(
        self, loaded: LoadedRecipe, *, checked: bool = True, accept_changes: bool = False
    ) -> None:
        """A plan that is not `checked` only looks things up, for one who lacks some libraries.

        `accept_changes` lets the run go on with changed code, trainer's files or variables.
        """
        self.loaded = loaded
        self.accept_changes = accept_changes
        self.recipe = loaded.recipe
        self.log = self._open_log()
        self.sources = self.log.sources or open_sources(loaded)
        self.environments = environments_of(loaded, self.sources)
        self.changed = changed_keys(loaded, self.log)
        subjects = {
            name: EnvironmentSpec(
                found.weight, found.difficulties, cast(Horizon | None, found.horizon)
            )
            for name, found in self.environments.items()
        }
        self.curriculum = CurriculumLogic(self.recipe.curriculum, subjects)
        self.earlier_replies = EarlierReplies(self.log)
        self._round_schedules: dict[str, RoundSchedule] = {}
        if checked:
            check_plan(self)

    @functools.cached_property
    def pins(self) -> list[Pin]:
        return pins_of(self)

    @property
    def changed_pins(self) -> list[Pin]:
        return changed_pins(self.pins, self.log, self.sources)

    @property
    def round_schedule(self) -> RoundSchedule:
        if self.log.checksum not in self._round_schedules:
            begun = self._furthest()[0]
            found = RoundSchedule(self.curriculum, self.log, begun, is_whole=not self._due([begun]))
            self._round_schedules = {self.log.checksum: found}
        return self._round_schedules[self.log.checksum]

    def steps_left(self) -> list[StageRun]:
        """If the curriculum's conditions end the run sooner, some of them will not be taken."""
        round_schedule, done = self.round_schedule, self.steps_done()
        steps = self._due(range(round_schedule.begun, round_schedule.last + 1))
        stop = StageRun("stop", round_schedule.last)
        if round_schedule.stop and (steps or [step for step in done if step.round][-1:] != [stop]):
            steps.append(stop)
        if self.sources and StageRun("inherit") not in done:
            steps.insert(0, StageRun("inherit"))
        if self.new_inputs() or self.scenes_wanted():
            steps.insert(self._place_for_new_scenes(steps), StageRun("generate"))
        return steps

    def steps_done(self) -> list[StageRun]:
        return [StageRun(m.stage, m.round) for m in self.log.manifests if m.stage not in _ASIDES]

    def work_folder(self, step: StageRun) -> str:
        """Where a step's task records lie. It is named by all that their work depends on."""
        settings = data_settings(self.recipe)
        del settings["name"], settings["curriculum"]["rounds"], settings["curriculum"]["stop"]
        if step.round and self.recipe.curriculum.stages:  # when a stage ends changes no work
            own = data_settings(self.curriculum_stage(step.round))
            settings["curriculum"]["stages"] = own | dict.fromkeys(("rounds", "until", "stop"))
        if step.stage != "distill":
            del settings["curriculum"]["filter"]
        for stage, section in OPTIONAL_STAGES.items():
            if stage != step.stage:
                settings.pop(section, None)
        if step.stage in _ROUND and step.stage != "graph":  # none minds where scenes lie
            ready = {block.environment for block in self.log.blocks.values()}
            played = {
                n: e | {"scenes": None} for n, e in settings["environments"].items() if n in ready
            }
            unread = {"explore": ["datasets"], "distill": ["agent"]}.get(step.stage, [])
            settings |= {"environments": played, "splits": None} | dict.fromkeys(unread)
        elif step.stage == "generate":
            settings = {key: settings[key] for key in ("seed", "splits")}
        else:
            settings = {"from": [source.checksum for source in self.sources]}
        stages = zip(self.log.manifests, self.log.checksums, strict=True)
        before = [checksum for manifest, checksum in stages if manifest.stage not in _ASIDES][-1:]
        before += last_change(self.log)
        return f"tasks/{step.round:04}-{step.stage}-{stable_id(*before, json.dumps(settings))}"

    @functools.cached_property
    def explored(self) -> list[str]:
        """The environments that rounds play in. A run from others plays only if it has an agent."""
        agents = (self.recipe.agent, *(stage.agent for stage in self.recipe.curriculum.stages))
        everywhere = any(agents) or not self.sources
        blocks = [block for source in self.sources for block in source.blocks.values()]
        playable = {*self.recipe.environments, *(b.environment for b in blocks if b.instances)}
        return [
            name
            for name, found in self.environments.items()
            if name in playable and (everywhere or found.agent)
        ]

    @property
    def workload(self) -> Workload:
        asked = [s for s, section in OPTIONAL_STAGES.items() if getattr(self.recipe, section, None)]
        return workload_of(self, (*STAGES, *asked))

    def curriculum_stage(self, round: int) -> CurriculumStage:
        """The curriculum's stage in a round, as it was or as it is foreseen."""
        if not self.recipe.curriculum.stages:
            return UNSTAGED
        return self.curriculum.stage(
            self.round_schedule.state(min(round, self.round_schedule.last))
        )

    def agent(self, environment: str, split: Split, round: int | None = None) -> Agent:
        """Who explores in a round, with the newest weights before it.

        With no round it is the recipe's own agent, whatever the stage, and untrained.
        """
        if not round:
            return self.agent_in(UNSTAGED, environment, split)
        agent = self.agent_in(self.curriculum_stage(round), environment, split)
        checkpoint = self.log.checkpoint(before=round)
        return agent.trained(checkpoint) if checkpoint else agent

    def agent_in(self, stage: CurriculumStage, environment: str, split: Split = "train") -> Agent:
        """Untrained."""
        found = self.environments[environment]
        chosen = found.agent or stage.agent or self.recipe.agent
        if chosen := chosen if split == "train" else self.recipe.held_out.agent:
            return cast(Agent, chosen)
        frontier = AGENTS.parse("frontier")
        return AGENTS.parse("random") if frontier.obstacle(found) else frontier

    def learner(self, environment: str, round: int) -> Agent:
        """Whose score a round has, untrained. A scripted stage only gathers data for another."""
        stages, present = self.recipe.curriculum.stages, self.curriculum_stage(round)
        coming = stages[stages.index(present) :] if present in stages else [present]
        agents = [self.agent_in(stage, environment) for stage in (*coming, UNSTAGED)]
        learners = (agent for agent in agents if type(agent).trained is not Agent.trained)
        return next(learners, agents[0]) if self.recipe.train else agents[0]

    def pairings(self) -> list[tuple[Key, Agent, str]]:
        """Each agent that may explore, with the key that chooses it and its environment."""
        found: dict[tuple[Key, str], Agent] = {}
        for name in self.explored:
            own = ("environments", name, "agent") if self.environments[name].agent else None
            for number, stage in enumerate((*self.recipe.curriculum.stages, UNSTAGED)):
                if self.curriculum.weights(stage)[name]:
                    staged = ("curriculum", "stages", str(number), "agent") if stage.agent else None
                    found[own or staged or ("agent",), name] = self.agent_in(stage, name)
            found[("held_out", "agent"), name] = self.agent(name, "test")
        return [(key, agent, name) for (key, name), agent in found.items()]

    def agents(self) -> list[Agent]:
        """All that may explore, untrained."""
        return list({repr(agent): agent for _, agent, _ in self.pairings()}.values())

    def datasets(self, round: int) -> list[Dataset]:
        named = self.curriculum_stage(round).datasets
        due = [dataset for dataset in self.recipe.datasets if round % dataset.every == 0]
        return [dataset for dataset in due if named is None or dataset.name in named]

    def weights(self, round: int) -> dict[str, float]:
        """Each environment's part of a round's episodes and samples. It may be 0."""
        return self.curriculum.weights(self.curriculum_stage(round))

    def horizons(self, round: int, *, grown: bool = False) -> dict[str, int]:
        """As they were played, or else as foreseen. Of several difficulties, the longest."""
        played = (m.horizons for m in self.log.manifests if m.round == round and m.horizons)
        if found := next(played, None):
            return found
        foreseen = self.round_schedule.horizons(round, grown=grown)
        return {name: max(turns.values()) for name, turns in foreseen.items()}

    def scene_seed(self, environment: str) -> int:
        own = self.environments[environment].seed
        return derive_seed(self.recipe.seed, environment) if own is None else own

    def environments_for(self, dataset: Dataset) -> list[str]:
        fit = [name for name, found in self.environments.items() if not dataset.obstacle(found)]
        return dataset.environments or fit

    def scenes_wanted(self) -> dict[str, int]:
        """The procedural environments that have not been drawn to their count yet."""
        drawn = {name: n for m in self.log.manifests for name, n in m.requested.items()}
        counts = {
            name: found.scenes.procedural or 0 for name, found in self.recipe.environments.items()
        }
        return {name: count for name, count in counts.items() if count > drawn.get(name, 0)}

    def new_inputs(self) -> list[Input]:
        """The matched files that are unread, have moved, or were skipped and have changed since."""
        known = self.log.inputs
        return [file for key, file in self.matched.items() if self._is_new(file, known.get(key))]

    def _is_new(self, file: Input, known: Input | None) -> bool:
        if known is None or known.url != file.url:
            return True
        return known.unused and InputFiles(known, self.log.url).has_changed()

    def located(self, known: Input) -> Input:
        """An input of the run, at the place where it lies now."""
        found = self.matched.get((known.environment, known.name), known)
        return known.model_copy(update={"url": found.url})

    def check_writable(self) -> None:
        """Not a part of planning, since a recipe may be planned here and run elsewhere."""
        if not is_url(self.log.url):
            nearest = _nearest_existing(self.log.url)
            if not os.access(nearest, os.W_OK | os.X_OK):
                raise self.error(("output",), f"cannot write in {nearest}; choose another folder")

    def describe(self) -> Json:
        return outline_of(self)

    def _furthest(self) -> tuple[int, int]:
        done = (_place(step) for step in self.steps_done() if step.stage in _ROUND)
        return max(done, default=(0, len(_ROUND)))

    def _due(self, rounds: Iterable[int]) -> list[StageRun]:
        """A round does not go back for a stage that the recipe gained since."""
        stages, past = STAGES[2:] if self.explored else STAGES[4:], self._furthest()
        steps = (StageRun(s, r) for r in rounds for s in (*stages, *self.recipe.optional_stages(r)))
        return [step for step in steps if _place(step) > past]

    def _place_for_new_scenes(self, steps: list[StageRun]) -> int:
        """Before the next round that has not begun."""
        for place, step in enumerate(steps):
            if step.stage == "inherit":
                continue
            if not self.log.blocks or (
                step.stage == "explore" and not self.log.store.names(self.work_folder(step))
            ):
                return place
        return len(steps)

    def error(self, key: Key, problem: str) -> InputError:
        return self.loaded.document.error(key, problem)

    def _open_log(self) -> Log:
        log = Log(self.recipe.output)
        if not is_url(log.url) and not (nearest := _nearest_existing(log.url)).is_dir():
            raise self.error(("output",), f"{nearest} is a file, and a run needs a folder")
        log.load()
        return log

    @functools.cached_property
    def matched(self) -> dict[tuple[str, str], Input]:
        matched: dict[tuple[str, str], Input] = {}
        for environment, found in self.recipe.environments.items():
            if found.scenes.path is None:
                continue
            try:
                folder, matches = match_inputs(found.scenes.path)
                urls = [*map(absolute, found.find_inputs(matches))]
            except InputError as error:
                key = ("environments", environment, "scenes", "path")
                raise self.error(key, str(error)) from error
            known = {
                i.url: i.name for i in self.log.inputs.values() if i.environment == environment
            }
            # An earlier release may have read files that `find_inputs` leaves out.
            roots, listed = {*map(absolute, matches)}, set(urls)
            urls += [url for url in known if url not in listed and _is_below(url, roots)]
            for url in urls:
                relative = unicodedata.normalize("NFC", url.removeprefix(folder).lstrip("/"))
                name = known.get(url) or found.name_input(relative)
                name = relative if (environment, name) in matched else name
                matched[environment, name] = Input(environment=environment, name=name, url=url)
        return matched


def _is_below(url: str, roots: set[str]) -> bool:
    return not roots.isdisjoint(itertools.accumulate(url.split("/"), "{}/{}".format))


def _place(step: StageRun) -> tuple[int, int]:
    return step.round, _ROUND.index(step.stage)


def _nearest_existing(path: str) -> Path:
    # Path.exists would raise below a folder that may not be entered.
    return next(filter(os.path.exists, (Path(path), *Path(path).parents)))
