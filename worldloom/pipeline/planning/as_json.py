"""A plan as JSON."""

from worldloom.core.settings import Json
from worldloom.pipeline.planning.plan import Plan


def plan_as_json(plan: Plan) -> Json:
    recipe, round_schedule = plan.recipe, plan.schedule.rounds
    is_over = round_schedule.stop and round_schedule.last == round_schedule.begun
    return {
        "name": recipe.name,
        "output": plan.log.url,
        "engine": {"kind": recipe.engine.kind, "launches": recipe.engine.launches(plan.workload)},
        "environments": {
            name: {
                "kind": generator.kind,
                "procedural": generator.scenes.procedural,
                "inputs": sum(environment == name for environment, _ in plan.inputs.files),
                "agent": _agents(plan, name),
            }
            for name, generator in plan.environments.items()
        },
        "rounds": [_round(plan, round) for round in range(1, round_schedule.last + 1)],
        "stages": [
            {"name": stage.name, "until": [*map(str, stage.until)], "stop": [*map(str, stage.stop)]}
            for stage in recipe.curriculum.stages
        ],
        "stop": [*map(str, recipe.curriculum.stop)],
        "stopped": round_schedule.stop.reason if round_schedule.stop and is_over else None,
        "changed_keys": [".".join(key) for key in plan.changed],
        "kept": [run._asdict() for run in plan.schedule.completed()],
        "to_do": [run._asdict() for run in plan.schedule.pending()],
    }


def _agents(plan: Plan, environment: str) -> str | None:
    stages = plan.recipe.curriculum.stages or [plan.schedule.curriculum_stage(1)]
    active = [stage for stage in stages if plan.curriculum.weights(stage)[environment]]
    kinds = dict.fromkeys(plan.agents.untrained(stage, environment).kind for stage in active)
    return ", ".join(kinds) if kinds and environment in plan.explored else None


def _round(plan: Plan, round: int) -> Json:
    curriculum = plan.recipe.curriculum
    return {
        "round": round,
        "stage": plan.schedule.rounds.state(round).stage,
        "horizons": plan.schedule.horizons(round),
        "difficulties": plan.schedule.rounds.difficulties(round),
        "longest": plan.schedule.horizons(round, grown=True),
        "episodes": curriculum.episodes if plan.explored else 0,
        "steps": curriculum.steps if plan.explored else 0,
        "datasets": [dataset.name for dataset in plan.schedule.datasets(round)],
    }
