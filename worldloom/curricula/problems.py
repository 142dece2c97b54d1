"""Settings that are valid by themselves, but do not fit the tasks or the metrics that there are."""

import difflib
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase

from worldloom.core.errors import suggest
from worldloom.curricula.logic import CurriculumLogic, EnvironmentSpec
from worldloom.curricula.settings import Condition, CurriculumSettings

KeyPath = tuple[str | int, ...]  # a key below `curriculum`
Problem = tuple[KeyPath, str]


def stage_problems(
    settings: CurriculumSettings, environments: Mapping[str, EnvironmentSpec]
) -> Iterator[Problem]:
    grades = {grade for spec in environments.values() for grade in spec.difficulties}
    for number, stage in enumerate(settings.stages):
        for name in stage.weights or ():
            if name not in environments:
                problem = f"no environment of this name is played; {suggest(name, environments)}"
                yield ("stages", number, "weights", name), problem
        for grade in stage.difficulty or ():
            if grade not in grades:
                problem = f"no environment has the difficulty '{grade}'; {suggest(grade, grades)}"
                yield ("stages", number, "difficulty"), problem
        if not any(CurriculumLogic(settings, environments).weights(stage).values()):
            yield ("stages", number), "its `weights` and `difficulty` leave no environment to play"


def conditions_in(settings: CurriculumSettings) -> Iterator[tuple[KeyPath, Condition]]:
    for condition in settings.stop:
        yield ("stop",), condition
    for number, stage in enumerate(settings.stages):
        for key in ("until", "stop"):
            for condition in getattr(stage, key):
                yield ("stages", number, key), condition


def unknown_metric(metric: str, known: Collection[str]) -> str | None:
    """`known` may hold patterns, which do not excuse a slip in a name that it spells out."""
    is_typo = difflib.get_close_matches(metric, known, cutoff=0.9)
    if metric in known or (not is_typo and any(fnmatchcase(metric, name) for name in known)):
        return None
    return f"'{metric}' is never measured; {suggest(metric, known)}"
