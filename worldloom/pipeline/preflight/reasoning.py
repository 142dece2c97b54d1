"""What a recipe's `reasoning` must pass before any work is done."""

from worldloom.core.errors import InputError, suggest
from worldloom.pipeline.planning.plan import Plan
from worldloom.supervision import Dataset
from worldloom.supervision.reasoning.case import SUFFIX
from worldloom.supervision.reasoning.settings import poses_one_question

_NO_FACTS = "has no facts to check reasoning against; to keep it unchecked, set `least_claims: 0`"


def check_reasoning(plan: Plan) -> None:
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
    try:
        settings.model.check_installed()
    except InputError as error:
        raise plan.error(("reasoning", "model"), str(error)) from error
