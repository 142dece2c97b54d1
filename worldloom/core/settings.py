"""The base of every recipe section: typed, frozen, and strict about what it is given."""

from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.fields import FieldInfo
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import InitErrorDetails, PydanticCustomError

from worldloom.core.errors import suggest

Json = dict[str, Any]
Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Name = Annotated[str, Field(pattern=r"^\w[\w.-]*$", max_length=100)]


def operational(default: Any, **constraints: Any) -> Any:
    """A key that says how work is done, not what is made, and so may change at any time."""
    return Field(default, json_schema_extra={"operational": True}, **constraints)


def secret(default: Any = "", **constraints: Any) -> Any:
    """An operational key that must be given as `${env:NAME}`, and whose value is never stored."""
    marks: Json = {"operational": True, "secret": True}
    return Field(default, json_schema_extra=marks, repr=False, **constraints)


def refusal(message: str, *location: str | int) -> ValidationError:
    """An error for a validator to raise about a key below it, so that the user gets its line."""
    problem = PydanticCustomError("refused", "{message}", {"message": message})
    details = InitErrorDetails(type=problem, loc=location, input=None)
    return ValidationError.from_exception_data("recipe", [details])


def explain(error: Any) -> str:
    """One of pydantic's errors, as the rest of a sentence about a key."""
    if error["type"] == "refused":
        return error["msg"]
    if error["type"] == "missing":
        return "is required"
    message = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if error["type"] in ("model_type", "dict_type"):
        message = "should be a mapping of keys to values"
    elif error["type"] == "string_pattern_mismatch":
        message = "may hold only letters, digits, '_', '-' and '.'"
    elif error["type"] == "bool_type":
        message = "should be true or false"
    shown = repr(error["input"])
    is_short = len(shown) < 60 and error["type"] != "value_error"
    return message[0].lower() + message[1:] + (f", not {shown}" if is_short else "")


class Settings(BaseModel):
    """A section of a recipe. The docstring under a field is its text in the schema."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        strict=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, section: Any) -> Any:
        if not isinstance(section, dict):
            return section
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        for key in section:
            if key not in fields:
                offered = [name for name, field in fields.items() if _is_in_schema(field)]
                raise refusal(f"unknown key; {suggest(key, offered)}", key)
        return {key: _fold_choice(value, fields[key].annotation) for key, value in section.items()}


def _fold_choice(value: Any, annotation: Any) -> Any:
    """Choices are accepted in any letter case."""
    if isinstance(value, list):
        return [_fold_choice(item, annotation) for item in value]
    is_choice = isinstance(value, str) and value.lower() in choices_of(annotation)
    return value.lower() if is_choice else value


def choices_of(annotation: Any) -> list[Any]:
    """The values of all literals within a type."""
    parts = get_args(annotation)
    if get_origin(annotation) is Literal:
        return [*parts]
    return [choice for part in parts for choice in choices_of(part)]


def operational_keys(value: Any, above: tuple[str, ...] = ()) -> set[tuple[str, ...]]:
    """The paths of all operational keys in a tree of settings."""
    children: dict[str, Any] = {}
    paths = set()
    if isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            if is_marked(field, "operational"):
                paths.add((*above, field.alias or name))
            else:
                children[field.alias or name] = getattr(value, name)
    elif isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        children = {str(key): child for key, child in items}
    return paths.union(*(operational_keys(v, (*above, k)) for k, v in children.items()))


def data_settings(settings: BaseModel) -> Json:
    """The settings that decide what is made: all but the operational ones."""
    return without(settings.model_dump(mode="json", by_alias=True), operational_keys(settings))


def without(tree: Any, paths: set[tuple[str, ...]], above: tuple[str, ...] = ()) -> Any:
    """A copy of a JSON tree with some keys left out."""
    if isinstance(tree, dict):
        children = {key: child for key, child in tree.items() if (*above, key) not in paths}
        return {key: without(child, paths, (*above, key)) for key, child in children.items()}
    if isinstance(tree, list):
        return [without(child, paths, (*above, str(i))) for i, child in enumerate(tree)]
    return tree


def _is_in_schema(field: FieldInfo) -> bool:
    """Fields outside the schema hold what a run fills in, and are not recipe keys."""
    return not any(type(mark) is SkipJsonSchema for mark in field.metadata)


def is_marked(field: FieldInfo, mark: Literal["operational", "secret"]) -> bool:
    extra = field.json_schema_extra
    return isinstance(extra, dict) and bool(extra.get(mark))
