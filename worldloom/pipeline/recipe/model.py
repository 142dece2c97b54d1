"""The recipe, which only composes the settings that each part owns."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, ValidationError, model_validator

from worldloom.agents import AGENTS, Agent
from worldloom.core.environment import Generator
from worldloom.core.settings import Name, Positive, Settings, Share, explain, operational, refusal
from worldloom.curricula.settings import CurriculumSettings, parse_horizon
from worldloom.engines import ENGINES, Engine
from worldloom.generators import ENVIRONMENTS
from worldloom.pipeline.recipe.cluster import Cluster
from worldloom.pipeline.recipe.evaluation import Evaluation
from worldloom.pipeline.recipe.splits import Splits
from worldloom.pipeline.recipe.stages import BUILT_IN, RESERVED_NAMES, ROW_SECTIONS, STAGES, Stage
from worldloom.render.backends import Rendering
from worldloom.supervision import DATASETS, Dataset
from worldloom.supervision.collapse.diagnostics import Diagnostics
from worldloom.supervision.reasoning.settings import Reasoning
from worldloom.training import TRAINERS, Trainer


def _parse_environment(raw: Any) -> Generator:
    """Environments lie below agents and curricula, so their own of each is parsed here."""
    for key, parse in (("agent", AGENTS.parse), ("horizon", parse_horizon)):
        if isinstance(raw, dict) and raw.get(key) is not None:
            try:
                raw = {**raw, key: parse(raw[key])}
            except ValidationError as error:
                first = error.errors()[0]
                raise refusal(explain(first), key, *first["loc"]) from error
    return ENVIRONMENTS.parse(raw)


AnyAgent = Annotated[SerializeAsAny[Agent], BeforeValidator(AGENTS.parse)]
AnyDataset = Annotated[SerializeAsAny[Dataset], BeforeValidator(DATASETS.parse)]
AnyTrainer = Annotated[SerializeAsAny[Trainer], BeforeValidator(TRAINERS.parse)]
AnyStage = Annotated[SerializeAsAny[Stage], BeforeValidator(STAGES.parse)]
AnyEngine = Annotated[SerializeAsAny[Engine], BeforeValidator(ENGINES.parse)]
AnyEnvironment = Annotated[SerializeAsAny[Generator], BeforeValidator(_parse_environment)]


class HeldOut(Settings):
    """What validation and test scenes get."""

    share: Share = 0.1
    """Each one's episodes and samples, as a part of train's."""
    agent: AnyAgent | None = None
    """By default `frontier`, or else `random`, or else the agent of the train split."""


class Deadlines(Settings):
    """In seconds."""

    episode: Positive = 600.0
    """An episode that takes longer is stopped and counts as a fault."""
    task: Positive = 3600.0
    """A task that takes longer is killed and tried again."""


class Recipe(Settings):
    """A Worldloom recipe."""

    version: Literal[1] = 1
    """Of the recipe's keys and their meanings."""
    name: Annotated[str, Field(min_length=1)] = "run"
    """By default the name of the recipe's file."""
    seed: int = 0
    """All of a run's randomness follows from it."""
    output: str = operational("")
    """A folder or an fsspec URL. By default runs/NAME."""
    sources: list[str] = Field([], alias="from")
    """Runs whose scenes, episodes, graphs and frames this one starts from."""
    environments: dict[Name, AnyEnvironment] = {}
    """By a name of your choice."""
    splits: Splits = Splits()
    agent: AnyAgent | None = None
    """By default `frontier`, or `random` where that cannot act. With `from`, none."""
    curriculum: CurriculumSettings = CurriculumSettings()
    held_out: HeldOut = HeldOut()
    datasets: list[AnyDataset] = []
    """The samples that each round makes."""
    stages: list[AnyStage] = []
    """Stages of your own that filter or edit each round's samples, in order."""
    reasoning: Reasoning | None = None
    """Has a model write the reasoning for samples, and checks it against the facts."""
    diagnostics: Diagnostics | None = None
    train: AnyTrainer | None = None
    """Learns from each round's data. The next round uses its checkpoint."""
    evaluate: Evaluation | None = None
    render: Rendering = operational(Rendering())
    """How 3D images are rendered."""
    engine: AnyEngine = operational("local", validate_default=True)
    """Where tasks run."""
    cluster: Cluster = operational(Cluster())
    wandb: Annotated[str, Field(pattern=r"^([^/]+/)?[^/\\#?%:,]+$")] | None = operational(None)
    """The Weights & Biases project that gets the run's metrics, as PROJECT or ENTITY/PROJECT."""
    failure_budget: Share = operational(0.1)
    """The share of a round's episodes that may end in a fault."""
    deadlines: Deadlines = operational(Deadlines())
    """How long an episode and a task may take."""

    @property
    def all_datasets(self) -> list[Dataset]:
        """Its own, and those that `reasoning` makes of them."""
        reasoned = self.reasoning.made_from(self.datasets) if self.reasoning else ()
        return [*self.datasets, *reasoned]

    @property
    def stage_order(self) -> list[str]:
        """The names of all stages, with each of the recipe's own after the one that it follows."""
        followers = {name: [s.name for s in self.stages if s.after == name] for name in BUILT_IN}
        return [stage for name in BUILT_IN for stage in (name, *followers[name])]

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.environments and not self.sources:
            raise refusal("needs `environments`, as in {rooms: {kind: views}}, or `from`")
        names = [dataset.name for dataset in self.datasets]
        for number, name in enumerate(names):
            if name in names[:number]:
                problem = f"another dataset is called '{name}' too; give this one a `name`"
                raise refusal(problem, "datasets", number)
        taken = set(RESERVED_NAMES)
        for number, stage in enumerate(self.stages):
            if stage.name in taken:
                problem = f"the name '{stage.name}' is taken; give this stage another `name`"
                raise refusal(problem, "stages", number)
            if not (section := ROW_SECTIONS.get(stage.after)):
                problem = f"its class must set `after` to {' or '.join(ROW_SECTIONS)}"
                raise refusal(problem, "stages", number)
            if not getattr(self, section):
                raise refusal(f"would do nothing, since there is no `{section}`", "stages", number)
            taken.add(stage.name)
        return self
