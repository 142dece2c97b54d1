"""What Worldloom's containers run in the pods of servers and trainers."""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from worldloom.core.errors import InputError, WorldloomError
from worldloom.pipeline.cluster.serving.adapters import SERVER_PORT, swap_adapter
from worldloom.pipeline.recipe.document import Document
from worldloom.storage.files import Store
from worldloom.storage.log import Log
from worldloom.storage.presence import at_work

_POLL_SECONDS = 30
_ADAPTER_SECONDS = 2
_SECONDS_FOR_A_NEW_DRIVER = 600


def weights(recipe: str, version: str | None = None, folder: str = "") -> None:
    """Put a checkpoint where the server looks for it."""
    if version is not None:
        manifests = Log.open(_output(recipe)).manifests
        checkpoints = {m.checkpoint.version: m.checkpoint for m in manifests if m.checkpoint}
        Path(folder).unlink(missing_ok=True)
        Path(folder).symlink_to(checkpoints[version].for_playing.fetch())


def _follow_adapters(recipe: str) -> None:
    """Keep this pod's server on the run's newest adapter, also after the server has restarted."""
    log = Log(_output(recipe))
    url = f"http://{os.environ.get('POD_IP', '127.0.0.1')}:{SERVER_PORT}/v1"
    while True:
        try:
            if log.load() and (newest := log.checkpoint()):
                folder = newest.for_playing.fetch()
                swap_adapter(url, os.environ.get("VLLM_API_KEY"), newest.version, folder)
        except WorldloomError as error:
            print(f"The newest adapter cannot be loaded: {error}", flush=True)
        time.sleep(_ADAPTER_SECONDS)


def watch(recipe: str, follows: str = "") -> None:
    """End once the run has no driver. One that was killed could not give the GPUs back."""
    if follows:
        threading.Thread(target=_follow_adapters, args=[recipe], daemon=True).start()
    store, last_seen = Store(_output(recipe)), time.monotonic()
    while time.monotonic() - last_seen < _SECONDS_FOR_A_NEW_DRIVER:
        time.sleep(_POLL_SECONDS)
        with suppress(WorldloomError):
            last_seen = time.monotonic() if at_work(store, "driver") else last_seen
    print(f"Stopping, since no driver is at work on {store.url}", flush=True)


def train(recipe: str, folder: str) -> None:
    """Run this pod's ranks of the training whose records lie in `folder`, or of every training."""
    from worldloom.pipeline.cluster.kubernetes.training import RESIDENT
    from worldloom.pipeline.cluster.launchers.local import log_prefix, start_ranks, train_locally
    from worldloom.pipeline.planning.plan import Plan
    from worldloom.pipeline.planning.training import FollowedJobs, job_of
    from worldloom.pipeline.recipe.loading import load_recipe
    from worldloom.pipeline.stored.console_log import kept_transcript
    from worldloom.training.running import result_of

    plan = Plan(load_recipe(recipe))
    trainer, node = plan.recipe.train, int(os.environ.get("JOB_COMPLETION_INDEX", 0))
    job = None if folder == RESIDENT else job_of(plan, int(Path(folder).name.partition("-")[0]))
    if trainer is None or (job and job.folder != folder):
        raise InputError(
            "the trainer's pod and the driver disagree about the work; build both images from one "
            "version of Worldloom"
        )
    trainer.check_installed()
    threading.Thread(target=_stop_without_driver, args=[recipe], daemon=True).start()
    if job is None:
        prefix = log_prefix(min(plan.schedule.untrained_rounds(), default=0), node)
        with (
            kept_transcript(plan.log.url, prefix, plan.loaded.secrets),
            start_ranks(trainer, FollowedJobs(plan.loaded.portable()), node) as ranks,
        ):
            ranks.wait()
    elif result_of(job) is None:
        train_locally(trainer, job, node)


def _output(recipe: str) -> str:
    """Read without the recipe's kinds, which a server's small container need not load."""
    return Document(Path(recipe).read_text(encoding="utf-8"), recipe).tree["output"]


def _stop_without_driver(recipe: str) -> None:
    watch(recipe)
    os.kill(os.getpid(), signal.SIGTERM)


def main(role: str, *arguments: str) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        {"weights": weights, "watch": watch, "train": train}[role](*arguments)  # type: ignore[operator]
    except KeyboardInterrupt:
        return 128 + signal.SIGTERM
    except WorldloomError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
