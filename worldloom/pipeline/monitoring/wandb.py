"""A run's metrics in Weights & Biases."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from worldloom.core.errors import WorldloomError, import_extra
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Json
from worldloom.pipeline.planning.plan import Plan

# Only numbers and the stored recipe leave the machine: no console output, code or host details.
_PRIVATE = {
    "console": "off",
    "disable_git": True,
    "save_code": False,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}


@contextmanager
def tracked(plan: Plan) -> Iterator[Callable[[Json], None] | None]:
    """Gives a function that logs a round after each stage. A resume goes on in the same W&B run."""
    if not (project := plan.recipe.wandb):
        yield None
        return
    wandb = import_extra("wandb", "wandb")
    entity, _, name = project.rpartition("/")
    try:
        run = wandb.init(
            entity=entity or None,
            project=name,
            name=plan.recipe.name,
            id=stable_id(plan.log.url),
            resume="allow",
            reinit="create_new",
            config=plan.loaded.stored,
            allow_val_change=True,
            settings=wandb.Settings(**_PRIVATE),
        )
    except wandb.errors.UsageError as error:
        raise plan.error(
            ("wandb",), f"{error}; set WANDB_API_KEY, or WANDB_MODE=offline"
        ) from error
    except wandb.errors.Error as error:
        raise WorldloomError(f"cannot reach Weights & Biases: {error}") from error
    run.define_metric("*", step_metric="round")
    committed = len(plan.log.manifests)

    def send(status: Json) -> None:
        latest = plan.log.manifests[-1]
        if len(plan.log.manifests) > committed and latest.round and latest.timing:
            own = {"round": latest.round, f"seconds/{latest.stage}": latest.timing.seconds}
            run.log(status["rounds"][-1]["metrics"] | own)

    with run:
        yield send
