"""Commands for jobs on Kubernetes."""

import json
import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option, Typer

from worldloom.cli import options
from worldloom.cli.options import if_stopped

if TYPE_CHECKING:
    from worldloom.pipeline.cluster.kubernetes.api import Namespace

JobName = Annotated[str, Argument(metavar="JOB", help="A name that `worldloom jobs` lists.")]
NamespaceName = Annotated[
    str | None, Option("--namespace", "-n", metavar="NAME", help="By default worldloom.")
]
ContextName = Annotated[
    str | None, Option("--context", metavar="NAME", help="By default the kubeconfig's current one.")
]

jobs = Typer(rich_markup_mode=None)


def submit(
    recipe: options.Recipe,
    output: options.Output = None,
    engine: options.Engine = None,
    workers: options.Workers = None,
    overrides: options.Overrides = None,
    context: ContextName = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only print the manifests.")] = False,
    accept_changes: options.AcceptChanges = False,
    serve: Annotated[
        bool, Option("--serve", help="Run `worldloom serve` on the recipe, behind a Service.")
    ] = False,
    record: options.Record = None,
) -> None:
    """Run a recipe on Kubernetes, resume it there, or serve it."""
    from worldloom.pipeline.cluster.kubernetes import jobs, manifests
    from worldloom.pipeline.cluster.kubernetes.api import Namespace
    from worldloom.pipeline.cluster.kubernetes.submission import prepare
    from worldloom.pipeline.cluster.kubernetes.yaml_text import to_yaml

    job = prepare(
        recipe,
        output=output,
        engine=engine,
        workers=workers,
        overrides=overrides or (),
        accept_changes=accept_changes,
        serve=serve,
        record=record,
    )
    for note in job.notes:
        print(f"note: {note}", file=sys.stderr)
    if dry_run:
        print(to_yaml(*manifests.dependents(job), manifests.job_manifest(job)), end="")
        return
    created = jobs.submit(Namespace(job.cluster.namespace, context), job)
    flags = f"--namespace {job.cluster.namespace}" + (f" --context {context}" if context else "")
    purpose = f"serves at {job.url}" if serve else f"writes to {job.output}"
    print(f"Submitted {created.kind} {job.name}, which {purpose}")
    print(f"Follow it: worldloom jobs follow {job.name} {flags}")


@jobs.callback(invoke_without_command=True)
def show(
    invocation: Context,
    namespace: NamespaceName = None,
    context: ContextName = None,
    as_json: options.AsJson = False,
) -> None:
    """List jobs on Kubernetes, or follow or cancel one."""
    if invocation.invoked_subcommand is not None:
        return
    from worldloom.cli.summaries import show_jobs
    from worldloom.pipeline.cluster.kubernetes.jobs import list_jobs

    cluster = _namespace(invocation, namespace, context)
    descriptions = [job.describe() for job in list_jobs(cluster)]
    if as_json:
        print(json.dumps(descriptions, indent=2))
    else:
        show_jobs(descriptions, cluster.name)


@jobs.command()
def follow(
    invocation: Context, job: JobName, namespace: NamespaceName = None, context: ContextName = None
) -> None:
    """Show a job's log until it ends. Exits with 1 unless it succeeds."""
    from worldloom.pipeline.cluster.kubernetes.jobs import follow

    with if_stopped("Stopped following. The job keeps running."):
        for line in follow(_namespace(invocation, namespace, context), job):
            print(line, flush=True)


@jobs.command()
def cancel(
    invocation: Context, job: JobName, namespace: NamespaceName = None, context: ContextName = None
) -> None:
    """Stop a job and delete its pods. Committed work is kept."""
    from worldloom.pipeline.cluster.kubernetes.jobs import cancel

    cancel(_namespace(invocation, namespace, context), job)
    print(f"Cancelled {job}. Committed work is kept: submit the recipe again to resume.")


@jobs.command()
def prune(
    invocation: Context, namespace: NamespaceName = None, context: ContextName = None
) -> None:
    """Delete the finished RayJobs that have outlived their cluster.keep_hours."""
    from worldloom.pipeline.cluster.kubernetes.jobs import prune

    for name in prune(_namespace(invocation, namespace, context)):
        print(f"Deleted {name}")


def _namespace(invocation: Context, name: str | None, context: str | None) -> "Namespace":
    """The options may stand before a subcommand or after it."""
    from worldloom.pipeline.cluster.kubernetes.api import Namespace
    from worldloom.pipeline.recipe.cluster import NAMESPACE

    before = invocation.parent.params if invocation.parent else {}
    return Namespace(name or before.get("namespace") or NAMESPACE, context or before.get("context"))
