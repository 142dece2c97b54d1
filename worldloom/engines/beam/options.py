"""The recipe's settings as Beam's pipeline options."""

import io
import re
import uuid
from contextlib import redirect_stderr

from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners import create_runner

from worldloom.core.errors import suggest
from worldloom.core.util.machine import available_cores
from worldloom.engines.beam import Beam


def pipeline_options(engine: Beam, stage: str = "") -> PipelineOptions:
    options = dict(engine.options)
    # Dataflow refuses a name that a running job has, and all but a few characters.
    name = f"{options.get('job_name', 'worldloom')}-{stage or 'map'}-{uuid.uuid4().hex[:8]}"
    options["job_name"] = re.sub(r"[^a-z0-9]+", "-", name.lower())
    if engine.on_this_machine and not engine.in_this_process:
        options.setdefault("direct_num_workers", engine.workers or available_cores())
    flags = [
        f"--{key}" if value is True else f"--{key}={value}"
        for key, values in options.items()
        for value in (values if isinstance(values, list) else [values])
        if value is not False
    ]
    return PipelineOptions([f"--runner={engine.runner}", *flags])


def fault_in_options(engine: Beam) -> str | None:
    try:
        create_runner(engine.runner)
    except (ImportError, ValueError) as error:
        return f"Beam cannot use the runner '{engine.runner}': {' '.join(str(error).split())}"
    known = PipelineOptions([]).get_all_options()
    for key in engine.options:
        # Other runners have options that only their own job server knows.
        if engine.on_this_machine and key not in known:
            return f"Beam has no option '{key}'; {suggest(key, known)}"
    with redirect_stderr(io.StringIO()) as stderr:
        try:
            pipeline_options(engine).get_all_options(retain_unknown_options=True)
        except SystemExit:  # from argparse
            return f"in `options`, {stderr.getvalue().rpartition('error: ')[2].strip()}"
    return None
