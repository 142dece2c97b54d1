"""A study: one base recipe, and what each of its cases and arms sets in it."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from ruamel.yaml import YAML

from worldloom.core.seeds import stable_id
from worldloom.core.settings import Json, Settings
from worldloom.pipeline import load_recipe
from worldloom.pipeline.recipe.loading import LoadedRecipe

HOME = Path(__file__).parent
NAMES = (  # the cheapest first
    *("photographs", "world-model", "filtering", "horizons", "credit", "distillation"),
    *("language-model", "counting", "pointing"),
)

Overrides = dict[str, Any]  # as for `worldloom run --set KEY=VALUE`


class Control(Settings):
    """An arm with no run of its own, which scores the model of another arm in another way."""

    of: str
    untrained: bool = False
    agent: str | None = None
    """A kind of `studies.plugins.controls.WrongImage`, in place of the agent's."""


class Trial(NamedTuple):
    """One arm in one case with one seed."""

    case: str
    arm: str
    seed: int
    loaded: LoadedRecipe
    overrides: Sequence[str]
    control: Control | None = None


class Study(Settings):
    folder: Path
    seeds: list[int]
    """With a single one, intervals are over scenes."""
    cases: dict[str, Overrides]
    """Arms are compared within each. Under `arms`, a case has keys for single arms."""
    arms: dict[str, Overrides]
    controls: dict[str, Control] = {}
    baselines: list[str]
    """The arms that the others' differences are from."""
    dataset: str | None = None
    """The score is the accuracy on this dataset's samples, in place of success in episodes."""
    evaluate: Json = {}
    """The keys of the final scoring. An agent here gets the recipe's `rules` and `processor`."""
    only: dict[str, list[str]] = {}
    """The slices of `dataset` that count."""
    columns: dict[str, str] = {}
    """Further scores to show, by their headings."""
    to_match: list[str] = []
    """The table gives the steps in which each arm reaches the best of these arms' last scores."""
    transfer: str | None = None
    """A recipe of other scenes, in which each policy is tested too."""

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(folder=folder, **YAML(typ="safe").load(folder / "study.yaml"))

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def all_arms(self) -> list[str]:
        return [*self.controls, *self.arms]

    @property
    def test_splits(self) -> list[str]:
        return ["test", "transfer"] if self.transfer else ["test"]

    def trials(self, case: str, runs: Path, overrides: Sequence[str] = ()) -> Iterator[Trial]:
        shared = dict(self.cases[case])
        by_arm = shared.pop("arms", {})
        for seed in self.seeds:
            for name in self.all_arms:
                control = self.controls.get(name)
                arm = control.of if control else name
                own = self.arms[arm] | by_arm.get(arm, {})
                keys = [*shared.items(), *own.items(), ("seed", seed)]
                given = [*(f"{key}={json.dumps(value)}" for key, value in keys), *overrides]
                loaded = self.recipe(
                    "recipe.yaml", runs / self.name / case / f"{arm}-{seed}", given
                )
                yield Trial(case, name, seed, loaded, given, control)

    def recipe(self, file: str, stem: Path, overrides: Sequence[str] = ()) -> LoadedRecipe:
        """Its run is named by its keys, so an edited recipe never goes on from an older run."""
        written = load_recipe(self.folder / file, overrides=overrides).document.tree
        output = f"{stem}-{stable_id(json.dumps(written, sort_keys=True))[:8]}"
        return load_recipe(self.folder / file, overrides=overrides, output=output)
