"""Running a recipe: one step after another, each committed by its manifest."""

import functools
import platform
from collections.abc import Callable
from importlib.metadata import version

from worldloom.core.errors import InputError, WorldloomError, suggest
from worldloom.core.settings import operational_keys
from worldloom.pipeline.cluster.launchers import check_launchable
from worldloom.pipeline.cluster.serving.servers import check_servable, managed_servers
from worldloom.pipeline.planning.pins import latest_pins, pins_of
from worldloom.pipeline.planning.plan import Plan, StageRun
from worldloom.pipeline.preflight.models import probe_at_start
from worldloom.pipeline.preflight.renderer import probe_renderer
from worldloom.pipeline.recipe.changes import changed_keys
from worldloom.pipeline.recipe.loading import LoadedRecipe
from worldloom.pipeline.stages.context import StageContext
from worldloom.pipeline.stages.diagnose.stage import diagnose
from worldloom.pipeline.stages.distill.stage import distill
from worldloom.pipeline.stages.evaluate.stage import evaluate
from worldloom.pipeline.stages.explore.stage import explore
from worldloom.pipeline.stages.generate.stage import generate
from worldloom.pipeline.stages.graph import graph
from worldloom.pipeline.stages.inherit import inherit
from worldloom.pipeline.stages.reason import reason
from worldloom.pipeline.stages.stop import stop
from worldloom.pipeline.stages.train import train
from worldloom.pipeline.stored.contact_sheet import write_contact_sheet
from worldloom.pipeline.stored.dataset_card import write_card_and_lists
from worldloom.pipeline.stored.run import Run
from worldloom.pipeline.stored.stop_reasons import recording_stop
from worldloom.pipeline.work.progress import Progress
from worldloom.storage.presence import heartbeat, writing
from worldloom.storage.records import Manifest
from worldloom.storage.tensorboard import write_round

STAGES: dict[str, Callable[[StageContext], Manifest]] = {
    stage.__name__: stage
    for stage in (
        inherit,
        generate,
        explore,
        graph,
        distill,
        reason,
        diagnose,
        train,
        evaluate,
        stop,
    )
}
_LIBRARIES = ("worldloom", "numpy", "numba", "pillow", "pyarrow")  # those that shape the data


def run(
    loaded: LoadedRecipe,
    *,
    until: str | None = None,
    progress: Progress | None = None,
    accept_changes: bool = False,
) -> Run:
    """Run or resume a recipe. With `until`, stop once that stage has next been committed.

    A run whose plug-in code, trainer's files or variables have changed is refused, unless
    `accept_changes` is true. The run then records what changed.
    """
    if until is not None and until not in STAGES:
        raise InputError(f"--until: there is no stage '{until}'; {suggest(until, STAGES)}")
    plan = Plan(loaded, accept_changes=accept_changes)
    if until is not None and not _comes_up(until, plan.steps_done() + plan.steps_left()):
        raise InputError(f"--until: this recipe has no {until} stage; `worldloom plan` lists them")
    plan.check_writable()
    with recording_stop(plan.log, until):
        _run_plan(plan, until, progress or Progress())
    return Run(plan.log)


def _run_plan(plan: Plan, until: str | None, progress: Progress) -> None:
    if _reaches_a_round(plan.steps_left(), until):  # making scenes needs no model and no GPU
        check_servable(plan)
        check_launchable(plan)
        probe_renderer(plan)
        probe_at_start(plan)
    log = plan.log
    with writing(log.store):
        _record_recipe(plan)
        write_card_and_lists(log)
        if plan.steps_left():
            _take_steps(plan, until, progress)
        if log.head_is_stale:
            log.announce(f"committed {log.manifests[-1].stage}")
        write_contact_sheet(log)


def _take_steps(plan: Plan, until: str | None, progress: Progress) -> None:
    log = plan.log
    with managed_servers(plan) as servers, plan.recipe.engine.start(plan.workload) as workers:
        while (steps := plan.steps_left()) and (until is None or _comes_up(until, steps)):
            _check_unchanged(plan)
            with heartbeat(functools.partial(log.announce, str(steps[0]))):
                servers.prepare(steps[0].stage)
                context = StageContext(plan, steps[0], workers, progress)
                manifest = STAGES[steps[0].stage](context)
            write_round(log.store, manifest)
            if not log.commit(manifest.model_copy(update={"final": len(steps) == 1})):
                _follow_other_driver(plan)
            write_card_and_lists(log)
            if steps[0].stage == until:
                break


def _comes_up(stage: str, steps: list[StageRun]) -> bool:
    return any(step.stage == stage for step in steps)


def _reaches_a_round(steps: list[StageRun], until: str | None) -> bool:
    first = next((step for step in steps if step.round or step.stage == until), None)
    return bool(first and first.round)


def _record_recipe(plan: Plan) -> None:
    if plan.log.recipe and not plan.changed and plan.pins == latest_pins(plan.log):
        return
    manifest = Manifest(
        stage="recipe",
        recipe=plan.loaded.stored,
        changed_keys=[".".join(key) for key in plan.changed],
        operational_keys=sorted(map(list, operational_keys(plan.loaded.recipe))),
        pins=plan.pins,
        changed_pins=[*map(str, plan.changed_pins)],
        versions={"python": platform.python_version()}
        | {name: version(name) for name in _LIBRARIES},
        final=not plan.steps_left(),
    )
    if not plan.log.commit(manifest):
        _follow_other_driver(plan)


def _check_unchanged(plan: Plan) -> None:
    """A new worker imports the code anew, and each round's training reads its files anew."""
    if changed := _differing_pins(plan):
        raise InputError(
            f"changed while the run was going on: {', '.join(changed)}; undo the change, or keep "
            "it, and run the same command again"
        )


def _differing_pins(plan: Plan) -> list[str]:
    recorded = {str(pin): pin.hash for pin in latest_pins(plan.log)}
    return [str(pin) for pin in pins_of(plan) if recorded.get(str(pin), pin.hash) != pin.hash]


def _follow_other_driver(plan: Plan) -> None:
    """Another driver committed first. With the same recipe, its work is as good as this one's."""
    plan.log.load()
    changed = [*map(".".join, changed_keys(plan.loaded, plan.log)), *_differing_pins(plan)]
    if changed:
        keys = ", ".join(changed)
        raise WorldloomError(
            f"another driver is writing {plan.log.url} with other settings: {keys}"
        )
