"""A plan as JSON."""

from typing import TYPE_CHECKING

from worldloom.core.settings import Json

if TYPE_CHECKING:
    from worldloom.pipeline.planning.plan import Plan


def outline_of(plan: "Plan") -> Json:
    recipe, round_schedule = plan.recipe, plan.round_schedule
    is_over = round_schedule.stop and round_schedule.last == round_schedule.begun
    return {
        "name": recipe.name,
        "output": plan.log.url,
        "engine": {"kind": recipe.engine.kind, "launches": recipe.engine.launches(plan.workload)},
        "environments": {
            name: {
                "kind": found.kind,
                "procedural": found.scenes.procedural,
                "inputs": sum(environment == name for environment, _ in plan.matched),
                "agent": _agents(plan, name),
            }
            for name, found in plan.environments.items()
        },
        "rounds": [_round(plan, round) for round in range(1, round_schedule.last + 1)],
        "stages": [
            {"name": stage.name, "until": [*map(str, stage.until)], "stop": [*map(str, stage.stop)]}
            for stage in recipe.curriculum.stages
        ],
        "stop": [*map(str, recipe.curriculum.stop)],
        "stopped": round_schedule.stop.reason if round_schedule.stop and is_over else None,
        "changed_keys": [".".join(key) for key in plan.changed],
        "kept": [step._asdict() for step in plan.steps_done()],
        "to_do": [step._asdict() for step in plan.steps_left()],
    }


def _agents(plan: "Plan", environment: str) -> str | None:
    stages = plan.recipe.curriculum.stages or [plan.curriculum_stage(1)]
    played = [stage for stage in stages if plan.curriculum.weights(stage)[environment]]
    kinds = dict.fromkeys(plan.agent_in(stage, environment).kind for stage in played)
    return ", ".join(kinds) if kinds and environment in plan.explored else None


def _round(plan: "Plan", round: int) -> Json:
    curriculum = plan.recipe.curriculum
    return {
        "round": round,
        "stage": plan.round_schedule.state(round).stage,
        "horizons": plan.horizons(round),
        "difficulties": plan.round_schedule.difficulties(round),
        "longest": plan.horizons(round, grown=True),
        "episodes": curriculum.episodes if plan.explored else 0,
        "steps": curriculum.steps if plan.explored else 0,
        "datasets": [dataset.name for dataset in plan.datasets(round)],
    }
