"""How long a run's stages took, and how long the rest may take."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from worldloom.core.settings import Json
from worldloom.storage.records import Manifest, Timing

_RECENT = 3  # rounds, since horizons and graphs grow


def stage_timings(manifests: Sequence[Manifest]) -> dict[str, Json]:
    """By stage, over all rounds. `per_second` is in each unit of the stage's work."""
    summaries = {}
    for stage, timings in _by_stage(manifests).items():
        seconds = sum(timing.seconds for timing in timings)
        work = sum((Counter(timing.work) for timing in timings), Counter[str]())
        summaries[stage] = {
            "times": len(timings),
            "seconds": round(seconds, 3),
            "last_seconds": timings[-1].seconds,
            "cpu_seconds": round(sum(timing.cpu_seconds for timing in timings), 3),
            "per_second": {unit: done / max(seconds, 1e-3) for unit, done in work.items()},
        }
    return summaries


def seconds_for(stages: Iterable[str], manifests: Sequence[Manifest]) -> float | None:
    """At the pace of the latest rounds. None until each of the stages has been timed."""
    known, due = _by_stage(manifests), Counter(stages)
    if not due.keys() <= known.keys():
        return None
    return sum(n * fmean(t.seconds for t in known[stage][-_RECENT:]) for stage, n in due.items())


def _by_stage(manifests: Sequence[Manifest]) -> dict[str, list[Timing]]:
    timings = defaultdict(list)
    for manifest in manifests:
        if manifest.timing:
            timings[manifest.stage].append(manifest.timing)
    return timings
