"""A recipe together with the run that it continues. Planning writes nothing."""

import functools
import os
from pathlib import Path
from typing import cast

from worldloom.core.environment import Generator
from worldloom.core.seeds import derive_seed
from worldloom.curricula import Horizon
from worldloom.curricula.logic import CurriculumLogic, EnvironmentSpec
from worldloom.engines.engine import Workload
from worldloom.pipeline.planning.agents import AgentResolver, EarlierReplies, explored_environments
from worldloom.pipeline.planning.inputs import Inputs, environments_of, open_sources
from worldloom.pipeline.planning.pins import pins_of
from worldloom.pipeline.planning.schedule import Schedule, StageRun
from worldloom.pipeline.recipe.changes import changed_keys
from worldloom.pipeline.recipe.loading import LoadedRecipe
from worldloom.pipeline.recipe.stages import DISTILL, GENERATE, spec_of
from worldloom.pipeline.stored.pins import changed_pins
from worldloom.pipeline.work.runner import local_paths
from worldloom.storage.files import is_url
from worldloom.storage.log import Log
from worldloom.storage.records import Pin
from worldloom.supervision import Dataset


class Plan:
    """Holds a run's schedule, agents and inputs. `preflight.plan.checked_plan` also checks them."""

    def __init__(
        self,
        loaded: LoadedRecipe,
        sources: list[Log] | None = None,
        environments: dict[str, Generator] | None = None,
    ) -> None:
        """A caller that has opened the sources, and restored their environments, may pass both."""
        self.loaded, self.recipe = loaded, loaded.recipe
        self.error, self.blaming = loaded.document.error, loaded.document.blaming
        self.log = log = self._open_log()
        self.sources = log.sources or sources or open_sources(loaded)
        self.environments = environments or environments_of(loaded, self.sources)
        self.changed = changed_keys(loaded, log)
        self._full_recipe = full_recipe = self.recipe.model_copy(
            update={"environments": self.environments}
        )
        self.explored = explored_environments(
            full_recipe, [*self.recipe.environments], self.sources
        )
        specs = {
            name: EnvironmentSpec(
                generator.weight, generator.difficulties, cast(Horizon | None, generator.horizon)
            )
            for name, generator in self.environments.items()
        }
        self.curriculum = CurriculumLogic(self.recipe.curriculum, specs)
        self.inputs = Inputs(loaded, log, self.sources)
        self.schedule = Schedule(
            self.recipe, log, self.curriculum, self.inputs, bool(self.explored)
        )
        self.agents = AgentResolver(full_recipe, self.schedule, self.explored)
        self.earlier_replies = EarlierReplies(log)

    @functools.cached_property
    def pins(self) -> list[Pin]:
        """As they were when first asked for."""
        return self.current_pins()

    def current_pins(self) -> list[Pin]:
        return pins_of(self.loaded, self._full_recipe, self.log, self.sources)

    @property
    def changed_pins(self) -> list[Pin]:
        return changed_pins(self.pins, self.log, self.sources)

    @property
    def workload(self) -> Workload:
        """The remaining work, as an engine sees it."""
        files = (*self.log.inputs.values(), *self.inputs.new_files())
        one_of_each = {file.environment: file.url for file in files}
        sections = {name: spec_of(name).section for name in self.recipe.stage_order}
        return Workload(
            output=self.log.url,
            local_paths=local_paths([self.log, *self.sources], one_of_each.values()),
            stages=tuple(n for n, key in sections.items() if not key or getattr(self.recipe, key)),
            maps=sum(map(self._fewest_maps, self.schedule.pending())),
        )

    def scene_seed(self, environment: str) -> int:
        seed = self.environments[environment].seed
        return derive_seed(self.recipe.seed, environment) if seed is None else seed

    def environments_for(self, dataset: Dataset) -> list[str]:
        usable = [
            name for name, generator in self.environments.items() if not dataset.obstacle(generator)
        ]
        return dataset.environments or usable

    def check_writable(self) -> None:
        """Not a part of planning, since a recipe may be planned here and run elsewhere."""
        if not is_url(self.log.url):
            nearest = _nearest_existing(self.log.url)
            if not os.access(nearest, os.W_OK | os.X_OK):
                raise self.error(("output",), f"cannot write in {nearest}; choose another folder")

    def _fewest_maps(self, run: StageRun) -> int:
        """More are needed where scenes or samples have to be drawn again to fill a share."""
        if run.spec is GENERATE:  # reading files, drawing scenes, and writing the blocks of both
            new = self.inputs.new_files()
            reads = any((file.environment, file.name) not in self.log.inputs for file in new)
            samples = bool(self.inputs.scenes_wanted())
            return reads + samples + (reads or samples)
        if run.spec is DISTILL:
            return bool(self.schedule.datasets(run.round))
        return run.spec.needs_workers

    def _open_log(self) -> Log:
        log = Log(self.recipe.output, self.recipe.sources)
        if not is_url(log.url) and not (nearest := _nearest_existing(log.url)).is_dir():
            raise self.error(("output",), f"{nearest} is a file, and a run needs a folder")
        log.load()
        return log


def _nearest_existing(path: str) -> Path:
    # Path.exists would raise below a folder that may not be entered.
    return next(filter(os.path.exists, (Path(path), *Path(path).parents)))
