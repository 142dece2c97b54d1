"""The recipe's JSON Schema, for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from worldloom.agents import AGENTS
from worldloom.agents.rewards import REWARDS
from worldloom.core.plugins import Family
from worldloom.core.settings import Json
from worldloom.curricula import FILTERS, HORIZONS, SAMPLERS
from worldloom.engines import ENGINES
from worldloom.generators import ENVIRONMENTS
from worldloom.models import MODELS
from worldloom.pipeline.recipe.model import Recipe
from worldloom.pipeline.recipe.stages import STAGES
from worldloom.supervision import DATASETS
from worldloom.training import TRAINERS

_FAMILIES: tuple[Family[Any], ...] = (
    ENVIRONMENTS,
    AGENTS,
    REWARDS,
    HORIZONS,
    SAMPLERS,
    FILTERS,
    DATASETS,
    MODELS,
    STAGES,
    TRAINERS,
    ENGINES,
)
_ONE_OR_MORE = {
    "CurriculumSettings": ["stop"],
    "CurriculumStage": ["until", "stop", "difficulty", "datasets"],
}
_MODULE_PATH = {"type": "string", "pattern": ":"}


def recipe_schema() -> Json:
    kinds = [(f, kind, f.find(kind)) for f in _FAMILIES for kind in f.kinds()]
    models: list[Any] = [Recipe, *(model for _, _, model in kinds)]
    references, schema = models_json_schema([(model, "validation") for model in models])
    definitions = schema["$defs"]

    def definition(model: type) -> Json:
        return definitions[references[model, "validation"]["$ref"].rpartition("/")[2]]

    for family in _FAMILIES:
        # The base of a family stands for each of its kinds, by name or with settings.
        choices = [references[model, "validation"] for f, _, model in kinds if f is family]
        custom = {"type": "object", "properties": {"kind": _MODULE_PATH}, "required": ["kind"]}
        names = [{"enum": family.kinds()}] * bool(family.kinds()) + [_MODULE_PATH]
        definitions[family.base.__name__] = {"anyOf": [*choices, custom, *names]}
    definitions["Horizon"]["anyOf"].append({"type": "integer", "minimum": 1})
    for family, kind, model in kinds:
        entry = definition(model)
        entry["properties"]["kind"] = {"const": kind}
        entry["required"] = ["kind", *(key for key in entry.get("required", []) if key != "name")]
        for key in ("agent", "horizon") if family is ENVIRONMENTS else ():
            entry["properties"][key]["anyOf"][0] = {"$ref": f"#/$defs/{key.capitalize()}"}
    definitions["CurriculumStage"]["properties"]["agent"]["anyOf"][0] = {"$ref": "#/$defs/Agent"}
    format_alone = definitions["ReplyStyle"]["properties"]["format"]["enum"]
    definitions["Rules"]["properties"]["replies"]["anyOf"].append({"enum": format_alone})
    for section, keys in _ONE_OR_MORE.items():
        for field in (definitions[section]["properties"][key] for key in keys):
            choices = field.pop("anyOf", None) or [{k: field.pop(k) for k in ("type", "items")}]
            field["anyOf"] = [*choices, choices[0]["items"]]
    root = definition(Recipe)
    del definitions["Recipe"], definitions["Plugin"]
    return {"$schema": GenerateJsonSchema.schema_dialect, **root, "$defs": definitions}
