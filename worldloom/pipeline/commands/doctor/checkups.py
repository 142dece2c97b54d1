"""Which checks are made: of all that this machine offers, or of what one recipe needs."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from worldloom.core.plugins import Plugin
from worldloom.core.util.trees import settings_within
from worldloom.engines.ray import Ray
from worldloom.generators.web.browsing import BrowserGenerator
from worldloom.models.openai import OpenAI
from worldloom.pipeline.cluster.launchers import check_launchable
from worldloom.pipeline.cluster.serving.servers import check_servable
from worldloom.pipeline.commands.doctor import places, software
from worldloom.pipeline.commands.doctor.examination import Check, CheckResult, examine
from worldloom.pipeline.preflight.models import probe_at_start
from worldloom.pipeline.preflight.plan import checked_plan
from worldloom.pipeline.recipe.loading import LoadedRecipe
from worldloom.pipeline.recipe.model import Recipe
from worldloom.storage.files import absolute

_ALWAYS = Check("machine", software.machine), Check("renderer cpu", software.cpu_renderer)


def examine_machine(output: str) -> Iterator[CheckResult]:
    extras = [Check(f"extra {name}", partial(software.extra, name)) for name in software.EXTRAS]
    programs = {
        "renderer gl": software.gl_renderer,
        "browser": software.browser,
        "sandbox": software.sandbox,
    }
    optional = [Check(name, partial(software.optional, probe)) for name, probe in programs.items()]
    return examine(
        [*_ALWAYS, *optional, *extras, Check("output", partial(places.output, absolute(output)))]
    )


def examine_recipe(load: Callable[[], LoadedRecipe]) -> Iterator[CheckResult]:
    """`load` is picklable. A recipe that cannot be read is an InputError, and no finding."""
    recipe, is_sound = load().recipe, True

    def checks() -> Iterator[Check]:
        yield from _ALWAYS
        if recipe.render.backend == "gl":
            yield Check("renderer gl", software.gl_renderer)
        yield from _storage_checks(recipe)
        for key, part in settings_within(recipe, Plugin):
            yield from (Check(".".join(key), probe) for probe in _probes_of(part))
        if is_sound:  # or this would only repeat the first failure
            yield Check("recipe", partial(_start, load))

    for finding in examine(checks()):
        is_sound &= finding.verdict != "failed"
        yield finding


def _storage_checks(recipe: Recipe) -> Iterator[Check]:
    yield Check("output", partial(places.output, recipe.output))
    for number, run in enumerate(recipe.sources):
        yield Check(f"from.{number}", partial(places.source, run))
    for name, found in recipe.environments.items():
        for key, files in (("scenes", found.scenes), ("instances", found.instances)):
            if files and files.path:
                yield Check(f"environments.{name}.{key}", partial(places.inputs, files.path))


def _probes_of(part: Plugin) -> Iterator[Callable[[], str]]:
    if isinstance(part, OpenAI) and part.endpoints:
        yield from (partial(places.endpoint, part, url) for url in part.urls)
    elif hasattr(part, "check_installed"):
        yield partial(_installed, part)
    if isinstance(part, Ray) and part.cluster_address not in (None, "auto"):
        yield partial(places.ray_cluster, part.cluster_address)


def _installed(part: Any) -> str:
    part.check_installed()
    if isinstance(part, BrowserGenerator):
        has_sandbox = getattr(part, "sandbox", False) and os.geteuid() != 0
        return software.browser(part.chromium, has_sandbox)
    return f"{part.kind} has what it needs"


def _start(load: Callable[[], LoadedRecipe]) -> str:
    plan = checked_plan(load())
    check_servable(plan)
    check_launchable(plan)
    probe_at_start(plan)
    return "passed all that `run` checks before it starts"
