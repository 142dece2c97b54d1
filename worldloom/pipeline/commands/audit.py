"""`worldloom audit`: measuring whether a run's questions can be answered without being read."""

import logging
import os

from worldloom.core.errors import InputError, WorldloomError
from worldloom.pipeline.stored.audits import (
    DEFAULT_SAMPLES,
    audit_dataset,
    datasets_of,
    stored_audits,
)
from worldloom.pipeline.stored.notes import commit_note
from worldloom.storage.log import Log
from worldloom.storage.selection import Names, Selection
from worldloom.supervision.audit.results import FEWEST_QUESTIONS, Audit


def audit(
    run: str | os.PathLike[str], *, dataset: Names = None, samples: int = DEFAULT_SAMPLES
) -> Audit:
    """Measure each dataset's shortcuts, balance, duplicates and measures, from its rows alone.

    The result is also stored in the run, for its report and dataset card, unless it is read-only.

    Args:
        run: A run's folder or URL.
        dataset: One name or several. By default all.
        samples: The most samples of each dataset that baselines are run on.
    """
    if not isinstance(samples, int) or samples < FEWEST_QUESTIONS:
        raise InputError(f"--samples: give a whole number from {FEWEST_QUESTIONS}, not {samples!r}")
    log, selection = Log.open(os.fspath(run)), Selection(split=None, dataset=dataset)
    selection.check([log])
    datasets, stored = datasets_of(log), stored_audits(log)
    names = selection.filters.get("dataset", datasets)
    audits = [audit_dataset(name, datasets[name], samples) for name in names]
    if new := {a.name: a.model_dump() for a in audits if a != stored.get(a.name)}:
        try:
            commit_note(log, [], audits=new)
        except WorldloomError as error:
            logging.getLogger("worldloom").warning("the audit is not stored in the run: %s", error)
    return Audit(datasets=audits)
