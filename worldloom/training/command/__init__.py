"""The `command` trainer: the user's own program, given the round's data as files."""

import difflib
import re
import shlex
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path, PurePosixPath
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from worldloom.core.errors import WorldloomError, suggest
from worldloom.core.secrets import redact
from worldloom.core.settings import Name, Positive, operational, refusal
from worldloom.core.util.processes import ending
from worldloom.storage.files import Store, is_url
from worldloom.storage.log import Log
from worldloom.storage.records import Split
from worldloom.storage.weights import InvalidWeightsError, check_weights
from worldloom.training.command.output import KeptOutput, collect_metrics
from worldloom.training.command.shell import start_shell
from worldloom.training.files import files_below
from worldloom.training.job import Job
from worldloom.training.trainer import Rounds, Setting, Trainer, rounds_to_read

__all__ = ["Command"]

_PLACEHOLDERS = ("data", "model", "adapter", "output", "round", "seed", "gpus")
_PLACEHOLDER = re.compile(r"(?<!\$)\{([a-z_]+)\}")  # ${NAME} is the shell's
_SIGNALLED = 128  # exit statuses from here on tell of a signal
_LINES_SHOWN, _LINE_LENGTH = 5, 300


def _relative_path(path: str) -> str:
    parts = PurePosixPath(path).parts
    if is_url(path) or path.startswith(("/", "~")) or ".." in parts or not parts:
        raise refusal(f"should be a relative path without '..', not {path!r}")
    return "/".join(parts)


RelativePath = Annotated[str, AfterValidator(_relative_path)]


class Command(Trainer):
    """Runs a shell command. It commits by leaving valid weights in {output} and exiting with 0."""

    run: str
    """{data}, {model}, {adapter}, {output}, {round}, {seed} and {gpus} are filled in."""
    files: list[RelativePath] = []
    """Files and folders beside the recipe, which the command finds in its working folder."""
    model: str | None = None
    """The first round's {model}. By default the agent's."""
    format: Literal[
        "llamafactory", "llamafactory-turns", "trl", "verl-sft", "webdataset", "jsonl"
    ] = "llamafactory"
    """That of {data}."""
    datasets: Annotated[list[Name], Field(min_length=1)] | None = None
    """Those in {data}. By default all."""
    splits: Annotated[list[Split], Field(min_length=1)] = ["train"]
    """Those in {data}. `validation` may be added, and `test` may not."""
    rounds: Rounds = "new"
    """Whose samples {data} holds: those since the last checkpoint, all, or so many of the last."""
    weights: RelativePath | None = None
    """The folder in {output} that holds the final weights. By default {output} itself."""
    sync_seconds: Positive = operational(60.0)
    """How often {output} is copied to a run in object storage."""

    external: ClassVar[bool] = True

    @property
    def files_needed(self) -> Sequence[str]:
        return self.files

    @property
    def metric_names(self) -> Sequence[str]:
        return ("*",)

    @property
    def placeholders(self) -> set[str]:
        return set(_PLACEHOLDER.findall(self.run))

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for name in sorted(self.placeholders - set(_PLACEHOLDERS)):
            if difflib.get_close_matches(name, _PLACEHOLDERS, cutoff=0.75):
                raise refusal(f"there is no {{{name}}}; {suggest(name, _PLACEHOLDERS)}", "run")
        if "output" not in self.placeholders:
            raise refusal("must name {output}, the folder for the new weights", "run")
        if "test" in self.splits:
            raise refusal("may not hold test, which no trainer sees", "splits")
        return self

    def obstacle(self, setting: Setting) -> str | None:
        names = [dataset.name for dataset in setting.datasets if dataset.table == "samples"]
        for name in self.datasets or ():
            if name not in names:
                return f"`datasets` names no dataset of samples '{name}'; {suggest(name, names)}"
        if "data" in self.placeholders and not names:
            return "{data} would be empty; add to the recipe's `datasets`"
        if "model" in self.placeholders and not (self.model or all(map(_model_of, setting.agents))):
            return "the agent has no model, so {model} needs `model` here"
        return None

    def train(self, job: Job) -> None:
        # Hidden, so that it is no part of the checkpoint, and lasts until that has been stored.
        scratch = job.output / ".command"
        if "data" in self.placeholders and not self._export(job, scratch / "data"):
            print(f"Round {job.round} has no samples to train on, so the command is not run.")
            return
        self._copy_files(job.home, scratch / "files")
        with KeptOutput(job, scratch / "output") as output:
            values = self._start_from(job) | {
                "data": scratch / "data",
                "output": output.folder,
                "round": job.round,
                "seed": job.seed % 2**31,  # NumPy's global generator takes no more
                "gpus": self.gpus or 0,
            }
            quoted = {name: shlex.quote(str(value)) for name, value in values.items()}
            script = _PLACEHOLDER.sub(lambda match: quoted.get(match[1], match[0]), self.run)
            # The command itself is not shown, since it may hold a variable's secret.
            filled = (f"{name}={values[name]}" for name in values if name in self.placeholders)
            print("Running the training command with", *filled, flush=True)
            status, last_lines = self._call(script, scratch / "files", output)
            problem = ending(status) if status else self._link_weights(output.folder, job.output)
            if problem:
                output.store()
                if status < _SIGNALLED:
                    output.release()
                shown = "".join(f"\n  {redact(line)[:_LINE_LENGTH]}" for line in last_lines)
                raise WorldloomError(
                    f"the training command {problem}; its output is under logs/ in the run, and "
                    f"{{output}} is kept for the next try{shown and '. Its last lines:'}{shown}"
                )
            collect_metrics(job, output.folder)

    def _call(self, script: str, folder: Path, output: KeptOutput) -> tuple[int, list[str]]:
        """The exit status, and the last lines that were printed."""
        with closing(start_shell(script, folder, output.locks)) as shell:
            try:
                while (status := shell.status(wait=self.sync_seconds)) is None:
                    output.store_if_settled()
            except KeyboardInterrupt:  # which is also how a preemption arrives
                output.store_if_settled()
                raise
        return status, [line for line in shell.last_lines if line.strip()][-_LINES_SHOWN:]

    def _export(self, job: Job, folder: Path) -> bool:
        rounds = rounds_to_read(self.rounds, job)
        shards = [
            shard
            for shard in Log.open(job.run).shards("samples")
            if shard.round in rounds and (not self.datasets or shard.dataset in self.datasets)
        ]
        if not any(shard.split == "train" for shard in shards):
            return False
        shards = [shard for shard in shards if shard.split in self.splits]
        keys = ("split", "dataset", "round")
        filters = {key: sorted({getattr(shard, key) for shard in shards}) for key in keys}
        job.export(self.format, folder, **filters)
        return True

    def _copy_files(self, home: str, folder: Path) -> None:
        folder.mkdir(parents=True)
        for name in files_below(home, self.files):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(Store(home).read(name))
            (folder / name).chmod(0o755)  # neither a ConfigMap nor a bucket keeps a script's mode

    def _start_from(self, job: Job) -> dict[str, object]:
        base = self.model or _model_of(job.agent)
        if job.previous is None or not self.placeholders & {"model", "adapter"}:
            return {"model": base, "adapter": ""}
        if "adapter_config.json" in job.previous.files and "adapter" in self.placeholders:
            return {"model": base, "adapter": job.previous.fetch()}
        return {"model": job.previous.fetch(), "adapter": ""}

    def _link_weights(self, output: Path, checkpoint: Path) -> str | None:
        """Link the final weights into `checkpoint`. Returns what is wrong with them, if anything.

        Only the files at the top count, since folders there hold earlier steps and optimisers.
        """
        source, place = output / (self.weights or ""), f"{{output}}/{self.weights or ''}"
        if not any(source.glob("*.safetensors")):
            names = sorted(path.name for path in output.glob("*"))
            hint = " (if the weights lie in a folder, name it as train.weights)" if names else ""
            listed = ", ".join(names[:12]) or "nothing"
            return f"left no .safetensors file in {place}; {{output}} holds {listed}{hint}"
        for path in filter(Path.is_file, source.iterdir()):
            (checkpoint / path.name).symlink_to(path)
        try:
            check_weights(checkpoint)
        except InvalidWeightsError as error:
            return f"left no valid weights in {place}: {error}"
        return None


def _model_of(agent: object) -> str | None:
    model = getattr(agent, "model", None)
    return model if isinstance(model, str) else None
