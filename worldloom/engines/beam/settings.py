"""The Beam engine's recipe keys, and their translation into Beam's pipeline options."""

import io
import re
import uuid
from contextlib import redirect_stderr
from typing import Any

from worldloom.core.errors import suggest
from worldloom.core.util.machine import available_cores
from worldloom.engines.distributed import Distributed

Option = str | int | float | bool


class BeamSettings(Distributed):
    """The part of `Beam` that its workers use. Importing this does not import Beam itself."""

    runner: str = "FnApiRunner"
    """The runner's name in Beam. The default runs on this machine and downloads nothing."""
    options: dict[str, Option | list[Option]] = {}
    """Pipeline options, named as on Beam's command line but without the dashes."""

    @property
    def size(self) -> int | None:
        return self.workers or (available_cores() if self.in_this_process else None)

    @property
    def on_this_machine(self) -> bool:
        return self._runner_is("fnapi") or self._runner_is("direct")

    @property
    def in_this_process(self) -> bool:
        """Whether Beam runs a pipeline as one bundle, which our own pool then parallelises."""
        mode = self.options.get("direct_running_mode", "in_memory")
        alone = mode == "in_memory" and "direct_num_workers" not in self.options
        return self._runner_is("fnapi") and alone

    def pipeline_options(self, stage: str = "") -> Any:
        from apache_beam.options.pipeline_options import PipelineOptions

        options = dict(self.options)
        # Dataflow refuses a name that a running job has, and all but a few characters.
        name = f"{options.get('job_name', 'worldloom')}-{stage or 'map'}-{uuid.uuid4().hex[:8]}"
        options["job_name"] = re.sub(r"[^a-z0-9]+", "-", name.lower())
        if self.on_this_machine and not self.in_this_process:
            options.setdefault("direct_num_workers", self.workers or available_cores())
        flags = [
            f"--{key}" if value is True else f"--{key}={value}"
            for key, values in options.items()
            for value in (values if isinstance(values, list) else [values])
            if value is not False
        ]
        return PipelineOptions([f"--runner={self.runner}", *flags])

    def _invalid_option(self) -> str | None:
        from apache_beam.options.pipeline_options import PipelineOptions
        from apache_beam.runners import create_runner

        try:
            create_runner(self.runner)
        except (ImportError, ValueError) as error:
            return f"Beam cannot use the runner '{self.runner}': {' '.join(str(error).split())}"
        known = PipelineOptions([]).get_all_options()
        for key in self.options:
            # Other runners have options that only their own job server knows.
            if self.on_this_machine and key not in known:
                return f"Beam has no option '{key}'; {suggest(key, known)}"
        with redirect_stderr(io.StringIO()) as stderr:
            try:
                self.pipeline_options().get_all_options(retain_unknown_options=True)
            except SystemExit:  # from argparse
                return f"in `options`, {stderr.getvalue().rpartition('error: ')[2].strip()}"
        return None

    def _runner_is(self, name: str) -> bool:
        return self.runner.rpartition(".")[2].lower().removesuffix("runner") == name
