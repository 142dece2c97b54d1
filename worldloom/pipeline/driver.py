"""Running a recipe: one stage after another, each committed by its manifest."""

import functools
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version

from worldloom.core.errors import InputError, WorldloomError, suggest
from worldloom.core.settings import operational_keys
from worldloom.pipeline.cluster.launchers import Launcher, check_launchable
from worldloom.pipeline.cluster.serving.servers import check_servable, managed_servers
from worldloom.pipeline.monitoring.monitor import Monitor
from worldloom.pipeline.monitoring.prometheus import exposed_metrics
from worldloom.pipeline.monitoring.wandb import tracked
from worldloom.pipeline.planning.plan import Plan
from worldloom.pipeline.planning.schedule import StageRun
from worldloom.pipeline.preflight.models import probe_at_start, probe_renderer
from worldloom.pipeline.preflight.plan import checked_plan
from worldloom.pipeline.recipe import stages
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
from worldloom.pipeline.stages.plug_in import run_plug_in
from worldloom.pipeline.stages.reason import reason
from worldloom.pipeline.stages.train import train
from worldloom.pipeline.stored.contact_sheet import write_contact_sheet
from worldloom.pipeline.stored.dataset_card import write_card_and_lists
from worldloom.pipeline.stored.pins import latest_pins
from worldloom.pipeline.stored.run import Run
from worldloom.pipeline.stored.status import describe_run
from worldloom.pipeline.stored.stop_reasons import recording_stop
from worldloom.pipeline.work.runner import Progress
from worldloom.storage.presence import heartbeat, writing
from worldloom.storage.records import Manifest
from worldloom.storage.tensorboard import write_round


def _stop(context: StageContext) -> Manifest:
    """The stage that ends a curriculum before its last round. It only records the decision."""
    decision = context.plan.schedule.rounds.stop
    assert decision is not None
    return context.manifest([decision])


_FUNCTIONS: dict[stages.StageSpec, Callable[[StageContext], Manifest]] = {
    stages.INHERIT: inherit,
    stages.GENERATE: generate,
    stages.EXPLORE: explore,
    stages.GRAPH: graph,
    stages.DISTILL: distill,
    stages.PLUG_IN: run_plug_in,
    stages.REASON: reason,
    stages.DIAGNOSE: diagnose,
    stages.EVALUATE: evaluate,
    stages.STOP: _stop,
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
    if until is not None and until not in (stage_names := loaded.recipe.stage_order):
        raise InputError(f"--until: there is no stage '{until}'; {suggest(until, stage_names)}")
    plan = checked_plan(loaded, accept_changes=accept_changes)
    if until and not _comes_up(until, plan.schedule.completed() + plan.schedule.pending()):
        raise InputError(f"--until: this recipe has no {until} stage; `worldloom plan` lists them")
    plan.check_writable()
    with recording_stop(plan.log, until):
        _run_plan(plan, until, progress or Progress())
    return Run(plan.log)


def _run_plan(plan: Plan, until: str | None, progress: Progress) -> None:
    if _reaches_a_round(plan.schedule.pending(), until):  # making scenes needs no model and no GPU
        check_servable(plan)
        check_launchable(plan)
        probe_renderer(plan)
        probe_at_start(plan)
    log = plan.log
    with writing(log.store):
        record_recipe(plan)
        write_card_and_lists(log)
        if plan.schedule.pending():
            with stage_runner(plan, progress) as run_pending:
                run_pending(until)
        if log.head_is_stale:
            log.announce(f"committed {log.manifests[-1].stage}")
        write_contact_sheet(log)


@contextmanager
def stage_runner(plan: Plan, progress: Progress) -> Iterator[Callable[[str | None], None]]:
    """Start the engine. Gives a function that runs the pending stages, perhaps until one."""
    log, monitor = plan.log, Monitor(plan.log, progress)

    def announce(activity: str) -> None:
        log.announce(activity, monitor.progress())

    def publish() -> None:
        status = describe_run(log) if any(listeners) else {}
        for listener in filter(None, listeners):
            listener(status)

    def run_pending(until: str | None) -> None:
        while (pending := plan.schedule.pending()) and (until is None or _comes_up(until, pending)):
            _check_unchanged(plan)
            monitor.start_stage(pending)
            with heartbeat(functools.partial(announce, str(pending[0]))):
                launcher.prepare()
                servers.prepare(pending[0])
                context = StageContext(plan, pending[0], workers, monitor)
                manifest = functions[pending[0].spec](context)
            write_round(log.store, manifest)
            later = [run.spec for run in pending[1:] if run.round == manifest.round]
            ending = {"final": len(pending) == 1, "timing": monitor.timing()}
            ending["rows_pending"] = bool(manifest.round) and any(s.makes_rows for s in later)
            if not log.commit(manifest.model_copy(update=ending)):
                _follow_other_driver(plan)
            write_card_and_lists(log)
            publish()
            if pending[0].stage == until:
                break

    with (
        exposed_metrics(monitor) as to_prometheus,
        tracked(plan) as to_wandb,
        managed_servers(plan) as servers,
        plan.recipe.engine.start(plan.workload) as workers,
        Launcher(plan) as launcher,
    ):
        functions = _FUNCTIONS | {stages.TRAIN: functools.partial(train, launcher=launcher)}
        listeners = to_prometheus, to_wandb
        publish()
        yield run_pending


def _comes_up(stage: str, runs: list[StageRun]) -> bool:
    return any(run.stage == stage for run in runs)


def _reaches_a_round(pending: list[StageRun], until: str | None) -> bool:
    first = next((run for run in pending if run.round or run.stage == until), None)
    return bool(first and first.round)


def record_recipe(plan: Plan) -> None:
    """Commit the recipe and its pins, unless the run already has them."""
    plan.log.record_source_locations()
    if plan.log.recipe and not plan.changed and plan.pins == latest_pins(plan.log):
        return
    manifest = Manifest(
        stage=stages.RECIPE_MANIFEST,
        recipe=plan.loaded.stored,
        changed_keys=[".".join(key) for key in plan.changed],
        operational_keys=sorted(map(list, operational_keys(plan.loaded.recipe))),
        pins=plan.pins,
        changed_pins=[*map(str, plan.changed_pins)],
        versions={"python": platform.python_version()}
        | {name: version(name) for name in _LIBRARIES},
        final=not plan.schedule.pending(),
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
    return [str(pin) for pin in plan.current_pins() if recorded.get(str(pin), pin.hash) != pin.hash]


def _follow_other_driver(plan: Plan) -> None:
    """Another driver committed first. With the same recipe, its work is as good as this one's."""
    plan.log.load()
    changed = [*map(".".join, changed_keys(plan.loaded, plan.log)), *_differing_pins(plan)]
    if changed:
        keys = ", ".join(changed)
        raise WorldloomError(
            f"another driver is writing {plan.log.url} with other settings: {keys}"
        )
