"""Which checks `doctor` makes, for this machine or for one recipe.

Checks run in a worker process, so a check that crashes or hangs is reported like any other.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import Literal, NamedTuple

from worldloom.core.errors import WorldloomError
from worldloom.core.plugins import Plugin
from worldloom.core.util.trees import settings_within
from worldloom.engines.engine import Failure
from worldloom.engines.pool import WorkerPool
from worldloom.engines.ray import Ray
from worldloom.models.openai import OpenAI
from worldloom.pipeline.cluster.launchers import check_launchable
from worldloom.pipeline.cluster.serving.servers import check_servable
from worldloom.pipeline.commands.doctor import probes
from worldloom.pipeline.preflight.models import probe_at_start
from worldloom.pipeline.preflight.plan import checked_plan
from worldloom.pipeline.recipe.loading import LoadedRecipe
from worldloom.pipeline.recipe.model import Recipe
from worldloom.storage.files import absolute
from worldloom.storage.retries import PATIENCE_VARIABLE

Verdict = Literal["ok", "absent", "failed"]

_DEADLINE_SECONDS = 300  # enough to compile the rasteriser or to import vLLM on a busy machine
_RETRY_SECONDS = 3  # a run outlasts an outage, which a check should rather report


class Check(NamedTuple):
    """`probe` is picklable. It says what it found, or raises an error that gives the remedy."""

    subject: str
    probe: Callable[[], str]


class CheckResult(NamedTuple):
    subject: str
    verdict: Verdict
    text: str


_ALWAYS = Check("machine", probes.machine), Check("renderer cpu", probes.cpu_renderer)


def examine(checks: Iterable[Check], deadline: float = _DEADLINE_SECONDS) -> Iterator[CheckResult]:
    with closing(WorkerPool(size=1, attempts=1)) as pool:
        for subject, probe in checks:
            [(_, result)] = pool.map([partial(_attempt, probe)], deadline)
            if isinstance(result, Failure):
                result = "failed", result.error
            yield CheckResult(subject, *result)


def _attempt(probe: Callable[[], str]) -> tuple[Verdict, str]:
    os.environ.setdefault(PATIENCE_VARIABLE, str(_RETRY_SECONDS))
    try:
        return "ok", probe()
    except WorldloomError as error:
        return "absent" if isinstance(error, probes.NotInstalledError) else "failed", str(error)


def examine_machine(output: str) -> Iterator[CheckResult]:
    extras = [Check(f"extra {name}", partial(probes.extra, name)) for name in probes.EXTRAS]
    programs: dict[str, Callable[[], str]] = {
        "renderer gl": probes.gl_renderer,
        "browser": partial(probes.environment, "web"),
        "sandbox": partial(probes.environment, "robot_code"),
    }
    optional = [Check(name, partial(probes.optional, probe)) for name, probe in programs.items()]
    return examine(
        [*_ALWAYS, *optional, *extras, Check("output", partial(probes.output, absolute(output)))]
    )


def examine_recipe(load: Callable[[], LoadedRecipe]) -> Iterator[CheckResult]:
    """`load` is picklable. A recipe that cannot be read is an InputError, and no finding."""
    recipe, is_sound = load().recipe, True

    def checks() -> Iterator[Check]:
        yield from _ALWAYS
        if recipe.render.backend == "gl":
            yield Check("renderer gl", probes.gl_renderer)
        yield from _storage_checks(recipe)
        for key, part in settings_within(recipe, Plugin):
            yield from (Check(".".join(key), probe) for probe in _probes_of(part))
        if is_sound:  # or this would only repeat the first failure
            yield Check("recipe", partial(_preflight, load))

    for result in examine(checks()):
        is_sound &= result.verdict != "failed"
        yield result


def _storage_checks(recipe: Recipe) -> Iterator[Check]:
    yield Check("output", partial(probes.output, recipe.output))
    for number, run in enumerate(recipe.sources):
        yield Check(f"from.{number}", partial(probes.source, run))
    for name, generator in recipe.environments.items():
        for key, files in (("scenes", generator.scenes), ("instances", generator.instances)):
            if files and files.path:
                yield Check(f"environments.{name}.{key}", partial(probes.inputs, files.path))


def _probes_of(part: Plugin) -> Iterator[Callable[[], str]]:
    if isinstance(part, OpenAI) and part.endpoints:
        yield from (partial(probes.endpoint, part, url) for url in part.urls)
    elif hasattr(part, "check_installed") or type(part).self_check is not Plugin.self_check:
        yield partial(_self_check, part)
    if isinstance(part, Ray) and part.cluster_address not in (None, "auto"):
        yield partial(probes.ray_cluster, part.cluster_address)


def _self_check(part: Plugin) -> str:
    if hasattr(part, "check_installed"):
        part.check_installed()
    return part.self_check() or f"{part.kind} has what it needs"


def _preflight(load: Callable[[], LoadedRecipe]) -> str:
    plan = checked_plan(load())
    check_servable(plan)
    check_launchable(plan)
    probe_at_start(plan)
    return "passed all that `run` checks before it starts"
