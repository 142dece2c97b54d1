"""The generator of `kind: python`, which reads its tasks."""

import inspect
import io
import json
import random
from collections.abc import Iterator, Sequence
from typing import ClassVar

import pyarrow as pa
import pyarrow.parquet as pq

from worldloom.core.environment import SceneDraft
from worldloom.core.errors import InputError
from worldloom.core.scene_files import SceneFiles
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Json
from worldloom.core.util.text import decode_lines
from worldloom.generators.python.environment import TaskEnvironment
from worldloom.generators.python.scene import TaskScene
from worldloom.generators.python.settings import PythonSettings, load, takes_seed, tool_of
from worldloom.storage.inputs import files_among, suffix_of
from worldloom.storage.lines import json_objects

_SUFFIXES = (".jsonl", ".ndjson", ".parquet")


class PythonTasks(PythonSettings):
    """Tasks from JSON Lines or Parquet files, with your own class, tools or checker."""

    scene_class = TaskScene
    environment_class = TaskEnvironment
    turns_per_task: ClassVar[int] = 2_000
    file_names_give_splits: ClassVar[bool] = True

    def check_installed(self) -> None:
        names = [tool_of(name).name for name in self.tools]
        if len(set(names)) < len(names):
            raise InputError(f"two of the tools have the same name: {', '.join(names)}")
        if self.checker:
            _check_call(self.checker, load(self.checker), "(task, answer)", {}, "")
        if self.environment:
            own = load(self.environment)
            _check_call(self.environment, own, "its `arguments`", **self.arguments)
            reset, step = getattr(own, "reset", None), getattr(own, "step", None)
            _check_call(f"{self.environment}.step", step, "(self, reply)", 0, 0)
            seed = {"seed": 0} if callable(reset) and takes_seed(reset) else {}
            _check_call(f"{self.environment}.reset", reset, "(self, task)", 0, 0, **seed)

    def draw_scene(self, rng: random.Random) -> SceneDraft:
        raise InputError("its tasks come from files")

    def find_inputs(self, matches: Sequence[str]) -> list[str]:
        if not (urls := files_among(matches, _SUFFIXES)):
            raise InputError(f"found no {', '.join(_SUFFIXES)} file at {matches[0]}")
        return urls

    def read_scenes(self, files: SceneFiles) -> Iterator[SceneDraft]:
        """Tasks with the same prompt share a split. For a class, all but the `id` must be equal."""
        for number, task in _rows(files):
            spec: Json = {"task": task}
            if self.environment:
                key = json.dumps({k: v for k, v in task.items() if k != "id"}, sort_keys=True)
            elif problem := self._problem(task):
                files.skip(problem, f"task {number}")
                continue
            else:
                spec["prompt"] = self.prompt.format_map(task)
                key = " ".join(spec["prompt"].split()).casefold()
            yield SceneDraft(spec, stable_id(key), str(number))

    def _problem(self, task: Json) -> str | None:
        try:
            self.prompt.format_map({key: value for key, value in task.items() if value is not None})
        except KeyError as error:
            return f"it lacks the field {error}; name its own fields in `prompt`"
        except (ValueError, LookupError, AttributeError, TypeError) as error:
            return f"`prompt` cannot be filled in ({error}); write a plain brace as {{{{ or }}}}"
        if not self.checker and task.get("answer") is None:
            return "it lacks the field 'answer', and there is no `checker`"
        return None


def _rows(files: SceneFiles) -> Iterator[tuple[int, Json]]:
    """Each task, with the number of its line or row."""
    name, data = files.name, files.read(files.name)
    if suffix_of(name) != ".parquet":
        yield from json_objects(decode_lines(io.BytesIO(data), name), name)
        return
    try:
        table = pq.read_table(pa.BufferReader(data))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name}: this is no readable Parquet file ({error})") from error
    for number, row in enumerate(table.to_pylist(), start=1):
        for column, value in row.items():
            try:
                json.dumps(value)
            except TypeError as error:
                problem = f"its column '{column}' holds what is no JSON value"
                raise InputError(f"{name}: {problem}; convert it to text, or drop it") from error
        yield number, row


def _check_call(name: str, function: object, form: str, /, *values: object, **keys: object) -> None:
    try:
        inspect.signature(function).bind(*values, **keys)  # type: ignore[arg-type]
    except TypeError as error:
        raise InputError(f"{name} must exist and take {form}: {error}") from error
