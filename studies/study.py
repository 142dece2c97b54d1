"""A study: one base recipe, and what each of its cases and arms sets in it."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from ruamel.yaml import YAML

from worldloom.core.seeds import stable_id
from worldloom.core.settings import Settings
from worldloom.pipeline import load_recipe
from worldloom.pipeline.recipe.loading import LoadedRecipe

HOME = Path(__file__).parent
NAMES = ("world-model", "filtering", "horizons", "distillation")  # the cheapest first

Overrides = dict[str, Any]  # as for `worldloom run --set KEY=VALUE`


class Trial(NamedTuple):
    """One arm in one case with one seed: a run."""

    case: str
    arm: str
    seed: int
    loaded: LoadedRecipe


class Study(Settings):
    folder: Path
    seeds: list[int]
    cases: dict[str, Overrides]
    """Arms are compared within each. Under `arms`, a case has keys for single arms."""
    arms: dict[str, Overrides]
    baseline: str
    """The arm that the others' differences are from."""
    to_match: list[str] = []
    """The table gives the steps in which each arm reaches the best of these arms' last scores."""
    transfer: str | None = None
    """A recipe of one other scene, in which each policy is tested too."""

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(folder=folder, **YAML(typ="safe").load(folder / "study.yaml"))

    @property
    def name(self) -> str:
        return self.folder.name

    def trials(self, case: str, runs: Path, overrides: Sequence[str] = ()) -> Iterator[Trial]:
        shared = dict(self.cases[case])
        by_arm = shared.pop("arms", {})
        for seed in self.seeds:
            for arm, own in self.arms.items():
                keys = [*shared.items(), *(own | by_arm.get(arm, {})).items(), ("seed", seed)]
                given = [*(f"{key}={json.dumps(value)}" for key, value in keys), *overrides]
                stem = runs / self.name / case / f"{arm}-{seed}"
                yield Trial(case, arm, seed, self.recipe("recipe.yaml", stem, given))

    def recipe(self, file: str, stem: Path, overrides: Sequence[str] = ()) -> LoadedRecipe:
        """Its run is named by its keys, so an edited recipe never goes on from an older run."""
        written = load_recipe(self.folder / file, overrides=overrides).document.tree
        output = f"{stem}-{stable_id(json.dumps(written, sort_keys=True))[:8]}"
        return load_recipe(self.folder / file, overrides=overrides, output=output)
