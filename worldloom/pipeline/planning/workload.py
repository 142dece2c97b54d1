"""A plan's remaining work, as its engine sees it."""

from typing import TYPE_CHECKING

from worldloom.core.errors import InputError
from worldloom.engines.engine import Workload
from worldloom.storage.files import is_url
from worldloom.storage.log import Log, manifest_path

if TYPE_CHECKING:
    from worldloom.pipeline.planning.plan import Plan, StageRun


def workload_of(plan: "Plan", stages: tuple[str, ...]) -> Workload:
    inputs = {(i.environment, i.name): i for i in (*plan.log.inputs.values(), *plan.new_inputs())}
    one_of_each = {found.environment: found.url for found in inputs.values()}
    runs = [run.store.locate(manifest_path(0)) for run in (plan.log, *_ancestors(plan.sources))]
    return Workload(
        output=plan.log.url,
        local_paths=tuple(path for path in (*runs, *one_of_each.values()) if not is_url(path)),
        stages=stages,
        maps=sum(_fewest_maps(plan, step) for step in plan.steps_left()),
    )


def check_engine(plan: "Plan") -> None:
    """Refuse, before any work is done, what the engine could not place."""
    engine, document = plan.recipe.engine, plan.loaded.document
    try:
        engine.check_installed()
    except InputError as error:
        raise document.error(("engine",), str(error)) from error
    if reason := engine.obstacle(plan.workload):
        raise document.error(("engine",), reason)


def _ancestors(sources: list[Log]) -> list[Log]:
    return [run for source in sources for run in (source, *_ancestors(source.sources))]


def _fewest_maps(plan: "Plan", step: "StageRun") -> int:
    """More are needed where scenes or samples have to be drawn again to fill a share."""
    if step.stage == "generate":  # reading files, drawing scenes, and settling both
        read = any((i.environment, i.name) not in plan.log.inputs for i in plan.new_inputs())
        drawn = bool(plan.scenes_wanted())
        return read + drawn + (read or drawn)
    if step.stage == "distill":
        return bool(plan.datasets(step.round))
    return step.stage not in ("inherit", "train", "stop")
