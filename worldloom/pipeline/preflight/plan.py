"""What a plan must pass before any work is done. Each refusal names its key and its remedy."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from worldloom.core.errors import InputError, suggest
from worldloom.core.plugins import UntrustedKindError
from worldloom.core.util.trees import Key
from worldloom.models import Model
from worldloom.pipeline.planning.instance_files import check_pinned
from worldloom.pipeline.planning.plan import Plan
from worldloom.pipeline.preflight.curriculum import check_curriculum, rewritten_rounds
from worldloom.pipeline.preflight.evaluation import check_agent, check_measurements
from worldloom.pipeline.preflight.limits import check_limits
from worldloom.pipeline.recipe.changes import refusals
from worldloom.pipeline.recipe.cluster import trains_in_own_job
from worldloom.pipeline.recipe.loading import LoadedRecipe
from worldloom.pipeline.stored.pins import check_variables
from worldloom.render.gl import probe
from worldloom.storage.inputs import InputFiles
from worldloom.storage.records import Input
from worldloom.supervision import Dataset
from worldloom.supervision.reasoning.case import SUFFIX
from worldloom.supervision.reasoning.settings import poses_one_question
from worldloom.training.files import files_below
from worldloom.training.trainer import Setting

_NO_FACTS = "has no facts to check reasoning against; to keep it unchecked, set `least_claims: 0`"


def checked_plan(loaded: LoadedRecipe, *, accept_changes: bool = False) -> Plan:
    """Raise InputError for a recipe that cannot run, or that its run must refuse.

    `accept_changes` lets the run go on with changed code, trainer's files or variables.
    """
    plan = Plan(loaded)
    if plan.log.is_copy:
        problem = f"{plan.log.url} is a copy, which takes no further rounds"
        raise plan.error(("output",), f"{problem}; name it in `from`, and write to another output")
    check_limits(plan)
    _check_inherited_variables(plan)
    _check_installed(plan)
    _check_effects(plan)
    check_curriculum(plan)
    _check_pairings(plan)
    _check_reasoning(plan)
    _check_trainer(plan)
    check_measurements(plan)
    _check_changes(plan)
    if not accept_changes:
        _check_pins(plan)
    _check_inputs(plan)
    _check_together(plan)
    _check_instance_files(plan)
    _check_engine(plan)
    return plan


def check_recording(plan: Plan, *, accept_changes: bool) -> None:
    """The checks for a run whose episodes come from clients, and which has no planned end."""
    _check_installed(plan)
    _check_pairings(plan)
    _check_reasoning(plan)
    check_measurements(plan)
    if not accept_changes:
        _check_pins(plan)
    _check_engine(plan)


def _check_engine(plan: Plan) -> None:
    with plan.blaming(("engine",)):
        plan.recipe.engine.check_installed()
    if reason := plan.recipe.engine.obstacle(plan.workload):
        raise plan.error(("engine",), reason)


def _check_installed(plan: Plan) -> None:
    for name, generator in plan.environments.items():
        with plan.blaming(("environments", name, "kind")):
            generator.check_installed()
    if plan.recipe.render.backend == "gl":
        with plan.blaming(("render", "backend")):
            probe.check_installed()


def _check_effects(plan: Plan) -> None:
    """With `from`, some keys could be given and silently do nothing."""
    if plan.recipe.agent is not None and not plan.explored:
        raise plan.error(
            ("agent",),
            "the runs in `from` hold no task to play; remove this key or, if they are "
            "imported, import the logs with --scenes",
        )
    inherited = {name for source in plan.sources for name in source.environments()}
    for name in plan.environments:
        if name not in inherited and name not in plan.explored:
            problem = "is new, and with `from` nothing is played unless there is an `agent`"
            raise plan.error(("environments", name), problem)
    if "splits" in plan.recipe.model_fields_set and not plan.recipe.environments:
        splits = plan.loaded.stored["splits"]
        if all(source.recipe.get("splits") != splits for source in plan.sources):
            problem = "scenes keep the splits that they have in the runs in `from`"
            raise plan.error(("splits",), f"{problem}; remove this key")


def _check_pairings(plan: Plan) -> None:
    for key, agent, name in plan.agents.pairings():
        check_agent(plan, key, agent, name)
    for number, dataset in enumerate(plan.recipe.datasets):
        key = ("datasets", str(number))
        for name in plan.environments_for(dataset) or plan.environments:
            if name not in plan.environments:
                problem = f"there is no '{name}'; {suggest(name, plan.environments)}"
                raise plan.error((*key, "environments"), problem)
            if reason := dataset.obstacle(plan.environments[name]):
                raise plan.error(key, f"'{dataset.kind}' cannot be made from '{name}': {reason}")


def _check_reasoning(plan: Plan) -> None:
    datasets, settings = {d.name: d for d in plan.recipe.datasets}, plan.recipe.reasoning
    for number, name in enumerate(datasets):
        if name.endswith(SUFFIX):
            problem = f"names that end in '{SUFFIX}' are kept for what `reasoning` makes"
            raise plan.error(("datasets", str(number), "name"), problem)
    if settings is None:
        return

    def is_covered(dataset: Dataset) -> bool:
        return any(settings.covers(plan.environments[e]) for e in plan.environments_for(dataset))

    for name in settings.datasets or ():
        if name not in datasets:
            problem = f"there is no '{name}'; {suggest(name, datasets)}"
        elif not poses_one_question(datasets[name]):
            problem = f"'{name}' holds episodes, not questions with one known answer"
        elif not is_covered(datasets[name]):
            problem = f"the environment of '{name}' {_NO_FACTS}"
        else:
            continue
        raise plan.error(("reasoning", "datasets"), problem)
    chosen = [dataset for dataset in datasets.values() if settings.chooses(dataset)]
    if not chosen:
        problem = (
            "needs a dataset of questions with one known answer, such as transition_prediction"
        )
        raise plan.error(("reasoning",), problem)
    if not any(map(is_covered, chosen)):
        raise plan.error(("reasoning",), f"the environment of '{chosen[0].name}' {_NO_FACTS}")
    with plan.blaming(("reasoning", "model")):
        settings.model.check_installed()


def _check_trainer(plan: Plan) -> None:
    if (trainer := plan.recipe.train) is None:
        return
    if not trains_in_own_job(trainer):  # that job's image may have what this machine lacks
        with plan.blaming(("train", "kind")):
            trainer.check_installed()
    with plan.blaming(("train", "files")):
        files_below(plan.loaded.folder, trainer.files_needed)
    explorers = (agent for key, agent, _ in plan.agents.pairings() if key[0] != "held_out")
    agents = list({repr(agent): agent for agent in explorers}.values())
    if reason := trainer.obstacle(Setting(plan.environments, agents, plan.recipe.all_datasets)):
        raise plan.error(("train",), f"'{trainer.kind}' cannot train here: {reason}")
    _check_one_model(plan)


def _check_one_model(plan: Plan) -> None:
    """Every agent that is a model is given the checkpoints, which would not fit a second one."""
    agents: list[tuple[Key, object]] = [(key, agent) for key, agent, _ in plan.agents.pairings()]
    agents.append((("evaluate", "agent"), plan.recipe.evaluate and plan.recipe.evaluate.agent))
    models = {agent.model: key for key, agent in reversed(agents) if isinstance(agent, Model)}
    if len(models) > 1:
        raise plan.error(
            next(iter(models.values())),
            f"{' and '.join(sorted(models))} would be given the same checkpoints; to learn from "
            "another model, play it in a run of its own, and name that in `from`",
        )


def _check_changes(plan: Plan) -> None:
    pending = {run.stage for run in plan.schedule.pending()}
    refused = [*refusals(plan.loaded, plan.log, plan.changed, pending), *rewritten_rounds(plan)]
    if refused:
        references = plan.loaded.document.references
        lines = [
            f"  {plan.error(key, problem)}"
            + (f" (this key reads {references[key]})" if key in references else "")
            for key, problem in dict(reversed(refused)).items()
        ]
        heading = f"the recipe would change work that {plan.log.url} has committed:"
        raise InputError("\n".join([heading, *reversed(lines)]))


def _check_pins(plan: Plan) -> None:
    if not (changed := plan.changed_pins):
        return
    lines = [f"  {plan.error(tuple(pin.keys[0]), f'the {pin} has changed')}" for pin in changed]
    remedy = (
        "Undo the change, or write to another output. To go on and mix both in one run, which "
        "the run records, use `run --accept-changes`."
    )
    if any(pin.kind == "variable" for pin in changed):
        remedy += " A plug-in's key that is marked `secret` or `operational` may always change."
    heading = f"what shaped the data in {plan.log.url} has changed:"
    raise InputError("\n".join([heading, *lines, remedy]))


def _check_inherited_variables(plan: Plan) -> None:
    """A source is data, so only this recipe may say which variables are read."""
    for source in plan.sources:
        for name in source.environments().keys() - plan.recipe.environments.keys():
            try:
                check_variables(source, name, trusted=False)
            except UntrustedKindError as error:
                problem = f"in {source.url}, {error}; to have it read, repeat '{name}' under"
                raise plan.error(("from",), f"{problem} `environments`") from error


def _check_inputs(plan: Plan) -> None:
    """Files that the run has read must still be there, unchanged, wherever they now lie."""
    with_scenes = {
        (b.environment, b.input) for b in plan.log.blocks.values() if b.root == plan.log.url
    }

    def check(known: Input) -> None:
        key = (known.environment, known.name)
        with plan.blaming(("environments", known.environment, "scenes", "path")):
            if key in plan.inputs.files:
                InputFiles(plan.inputs.located(known), plan.log.url).check_unchanged()
            elif key in with_scenes:
                raise InputError(f"no longer matches {known.url}, which the run has scenes from")

    inherited = [file for source in plan.sources for file in source.inputs.values()]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, plan.log.inputs.values() or inherited))


def _check_together(plan: Plan) -> None:
    """Each kind of environment sees the inputs of all its environments at once."""
    by_kind = defaultdict(list)
    for (name, _), matched in plan.inputs.files.items():
        generator = plan.recipe.environments[name]
        by_kind[type(generator)].append((generator, matched.url))
    for kind, inputs in by_kind.items():
        kind.check_together(inputs)


def _check_instance_files(plan: Plan) -> None:
    for name, generator in plan.recipe.environments.items():
        with plan.blaming(("environments", name, "instances", "path")):
            check_pinned(name, generator, plan.log)
