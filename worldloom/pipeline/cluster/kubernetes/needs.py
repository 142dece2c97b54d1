"""What servers' and trainers' pods need for their model; see docs/guides/kubernetes.md."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from worldloom.core.settings import Json
from worldloom.models.size import ModelSize, model_size
from worldloom.pipeline.cluster.serving.fleets import Fleet, fleets_of
from worldloom.pipeline.recipe.cluster import GIB, AuxiliaryPod, in_bytes, trains_in_own_job
from worldloom.pipeline.recipe.loading import LoadedRecipe
from worldloom.pipeline.recipe.model import Recipe
from worldloom.training import Footprint, Trainer

_PROCESS_MEMORY = 4 * GIB  # of each rank or server, beside the weights
_WORKING_GPU_MEMORY = 6 * GIB  # for activations, or for a server's cache
_SPARE_DISK = 10 * GIB
# With these, a server needs less than two bytes of each GPU for a parameter.
_SMALLER = ["awq", "gptq", "fp8", "fp4", "int4", "int8", "bit", "gguf", "gpt-oss"]
_SMALLER += ["--quantization", "--cpu-offload", "--pipeline-parallel"]


class Need(NamedTuple):
    """Of one pod."""

    section: Literal["servers", "trainer"]  # of `cluster`
    model: str
    size: ModelSize | None
    gpus: int
    footprint: Callable[[float], Footprint]  # by the number of parameters
    is_guess: bool  # and so never a reason to refuse

    @property
    def requested(self) -> Footprint:
        if self.size is None:
            return Footprint()
        memory, gpu_memory, disk = self.footprint(self.size.most)
        return Footprint(
            memory + max(self.gpus, 1) * _PROCESS_MEMORY,
            gpu_memory + _WORKING_GPU_MEMORY if self.gpus and gpu_memory else 0,
            disk + _SPARE_DISK,
        )

    def describe(self) -> Json:
        size = self.size._asdict() if self.size else {"parameters": None, "source": None}
        sizes = {key: round(value) for key, value in self.requested._asdict().items()}
        return {"pod": self.section, "model": self.model, "gpus": self.gpus, **size, **sizes}


def needs_of(recipe: Recipe) -> Iterator[Need]:
    yield from (server_need(recipe, fleet) for fleet in fleets_of(recipe))
    if recipe.train and trains_in_own_job(recipe.train):
        yield trainer_need(recipe, recipe.train)


def server_need(recipe: Recipe, fleet: Fleet) -> Need:
    name, gpus = fleet.model.model, fleet.serve.gpus

    def footprint(parameters: float) -> Footprint:
        weights = 2 * parameters
        checkpoint = 4 * parameters if fleet.learns and recipe.train else 0
        return Footprint(0 if gpus else 2 * weights, weights / max(gpus, 1), weights + checkpoint)

    words = " ".join([name, *fleet.serve.arguments]).lower()
    return Need(
        "servers", name, model_size(name), gpus, footprint, any(w in words for w in _SMALLER)
    )


def trainer_need(recipe: Recipe, trainer: Trainer) -> Need:
    agents = [recipe.agent, *(stage.agent for stage in recipe.curriculum.stages)]
    agents += [generator.agent for generator in recipe.environments.values()]
    names = (getattr(part, "model", None) for part in (trainer, *agents))
    name = next((name for name in names if isinstance(name, str)), "")
    gpus, size = (trainer.gpus or 0) // trainer.nodes, model_size(name) if name else None
    return Need("trainer", name, size, gpus, trainer.footprint, trainer.external)


def check_needs(loaded: LoadedRecipe) -> None:
    """Refuse a pod that could not even hold its weights and optimiser."""
    for need in needs_of(loaded.recipe):
        if need.size is None or need.is_guess:
            continue
        shape: AuxiliaryPod = getattr(loaded.recipe.cluster, need.section)
        least = need.footprint(need.size.parameters)
        for key in Footprint._fields:
            given, needed = getattr(shape, key), getattr(least, key)
            if given and in_bytes(given) < needed and (need.gpus or key != "gpu_memory"):
                raise loaded.document.error(
                    ("cluster", need.section, key),
                    f"is {given}, and {need.model} needs at least {needed / GIB:,.0f}Gi, with "
                    f"{need.size.parameters / 1e9:.3g} billion parameters by {need.size.source}; "
                    + _remedy(need, key),
                )


def _remedy(need: Need, key: str) -> str:
    if key != "gpu_memory":
        return "raise it, or leave it out"
    smaller = "`lora`, or `fsdp` with more `gpus`"
    smaller = smaller if need.section == "trainer" else "more `serve.gpus`"
    return f"raise it if your GPUs have more, or else use {smaller}"
