"""Every stage, declared once: its order, its section, the settings that it reads and its needs.

The schedule, the keys of resumed work, the ids of episodes and the rules for a changed recipe all
follow from this table. `driver.py` has the function that runs each stage.
"""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, model_validator

from worldloom.core.plugins import Family, Plugin
from worldloom.core.settings import Json
from worldloom.core.util.trees import Key

RECIPE_MANIFEST, NOTE_MANIFEST = "recipe", "note"
NOT_STAGES = (RECIPE_MANIFEST, NOTE_MANIFEST)  # the manifests of a run that commit no stage
COPY_MANIFEST = "copy"  # lists the files of a copy
ROLLOUT_SETTINGS = ("agent", "horizon", "weight")  # an environment's keys that change no scene
_SCENE_KEYS = ("splits", "environments.*.scenes")  # later stages read scenes from the run
_SCHEDULE_KEYS = ("curriculum.rounds", "curriculum.stop")  # they decide only whether a stage runs
_DISTIL_ANEW = "distil the same episodes anew in another output with `from: [{output}]`"


@dataclass(frozen=True)
class StageSpec:
    """A stage reads every setting unless it says otherwise, so a new key never reuses stale work.

    Keys are dotted paths, in which `*` stands for any name.
    """

    name: str
    section: str | None = None  # the recipe key that turns the stage on
    private: tuple[str, ...] = ()  # keys that no other stage reads, besides `section`
    ignores: tuple[str, ...] = _SCENE_KEYS
    only: tuple[str, ...] | None = None  # all the top-level keys that it reads, if they are few
    per_item: tuple[str, ...] = ()  # further keys, which its work items hash into their labels
    per_round: bool = True
    needs_agent: bool = False  # it is left out of a run that only distils other runs
    needs_models: bool = False  # managed servers must be up
    needs_workers: bool = True
    lags: bool = False  # with `train.lag: n`, it follows the other stages of n rounds later
    makes_rows: bool = False  # of datasets
    metrics: tuple[str, ...] = ()  # the prefixes of the metrics that only this stage measures
    remedy: str = "write to another output"  # for a changed key, once every round is past it

    def reads(self, key: Key) -> bool:
        """Whether the stage's data depends on a key of the recipe."""
        if _matches(key, (*self.ignores, *self._unread)):
            return False
        return self.only is None or _matches(key, (*self.only, *self.per_item))

    def select(self, settings: Json) -> Json:
        """The part of a recipe's data settings that the stage's work depends on."""
        if self.only is not None:
            return {key: settings[key] for key in self.only}
        return self._select(settings, ())

    def _select(self, tree: Any, above: Key) -> Any:
        # Ignored keys stay as null: stored runs name their work by a hash of this layout.
        if _matches(above, self.ignores):
            return None
        if not isinstance(tree, dict):
            return tree
        dropped = (*self._unread, *_SCHEDULE_KEYS)
        keys = (key for key in tree if not _matches((*above, key), dropped))
        return {key: self._select(tree[key], (*above, key)) for key in keys}

    @property
    def _unread(self) -> tuple[str, ...]:
        others = [spec for spec in SPECS if spec is not self]
        return ("name", *(key for s in others for key in (s.section, *s.private) if key))


INHERIT = StageSpec("inherit", only=("from",), per_round=False, needs_workers=False)
GENERATE = StageSpec(
    "generate",
    only=("seed", "splits"),
    per_item=("environments",),
    ignores=tuple(f"environments.*.{key}" for key in ROLLOUT_SETTINGS),
    per_round=False,
)
EXPLORE = StageSpec(
    "explore", ignores=(*_SCENE_KEYS, "datasets"), needs_agent=True, needs_models=True
)
GRAPH = StageSpec("graph", only=("from",), needs_agent=True)
DISTILL = StageSpec(
    "distill",
    private=("curriculum.filter",),
    ignores=(*_SCENE_KEYS, "agent"),
    makes_rows=True,
    remedy=_DISTIL_ANEW,
)
# Stands for all of a recipe's own stages. Each runs under its own name, after the stage it names.
PLUG_IN = StageSpec("stages", section="stages", makes_rows=True, remedy=_DISTIL_ANEW)
REASON = StageSpec(
    "reason", section="reasoning", needs_models=True, makes_rows=True, remedy=_DISTIL_ANEW
)
DIAGNOSE = StageSpec(
    "diagnose",
    section="diagnostics",
    needs_models=True,
    metrics=("mutual_information", "conditional_entropy", "retrieval_accuracy"),
    remedy="use `worldloom diagnose` on the rounds that there are",
)
TRAIN = StageSpec(
    "train",
    section="train",
    needs_workers=False,
    lags=True,
    metrics=("loss",),
    remedy="train anew on the same episodes in another output with `from: [{output}]`",
)
EVALUATE = StageSpec(
    "evaluate",
    section="evaluate",
    needs_models=True,
    lags=True,
    metrics=("validation_success", "validation_reward", "validation_turns", "validation_accuracy"),
    remedy="use `worldloom evaluate` on the checkpoints that there are",
)
STOP = StageSpec("stop", only=(), per_round=False, needs_workers=False)

SPECS = [INHERIT, GENERATE, EXPLORE, GRAPH, DISTILL, PLUG_IN]
SPECS += [REASON, DIAGNOSE, TRAIN, EVALUATE, STOP]
BUILT_IN = {spec.name: spec for spec in SPECS if spec is not PLUG_IN}
SECTIONS = {spec.section: spec for spec in BUILT_IN.values() if spec.section}
# The stages that a plug-in may follow, each with the recipe key that makes it write rows.
ROW_SECTIONS = {DISTILL.name: "datasets", REASON.name: "reasoning"}
# `engine.resources` takes "import" and "default" beside the names of stages.
RESERVED_NAMES = {*BUILT_IN, *NOT_STAGES, COPY_MANIFEST, "import", "default"}


def spec_of(stage: str) -> StageSpec:
    """The declaration behind a stage's name."""
    return BUILT_IN.get(stage, PLUG_IN)


def first_reader(key: Key) -> StageSpec | None:
    """The first stage whose data depends on a key."""
    return next((spec for spec in SPECS if spec.reads(key)), None)


def _matches(key: Key, patterns: Iterable[str]) -> bool:
    """Whether a key is one of those given, or lies below one."""
    return any(
        len(parts) <= len(key)
        and all(part in ("*", own) for part, own in zip(parts, key, strict=False))
        for parts in (pattern.split(".") for pattern in patterns)
    )


class Stage(Plugin):
    """A stage of your own that filters or edits a round's dataset rows, such as a quality filter.

    Override `process`. It runs on the workers, once for each shard, before any trainer reads the
    round. Its fields are its recipe keys.
    """

    after: ClassVar[Literal["distill", "reason"]] = "distill"  # whose rows it is given

    name: Annotated[str, Field(pattern=r"^[a-z_]+$", max_length=100)]
    """By default the kind, in lower case with underscores."""

    @model_validator(mode="before")
    @classmethod
    def _fill_name(cls, raw: Any) -> Any:
        if not isinstance(raw, dict):
            return raw
        kind = str(raw.get("kind", cls.__name__)).rpartition(":")[2]
        words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", kind)
        return {"name": "_".join(words).lower(), **raw}

    @abstractmethod
    def process(self, rows: Iterator[Json]) -> Iterable[Json]:
        """The rows to keep, of one dataset and split. Equal rows must give an equal result."""


STAGES = Family("stages", Stage, {})  # type: ignore[type-abstract]
