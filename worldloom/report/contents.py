"""The data behind a run's pages: its summary, and the rows that are shown."""

from worldloom.core.settings import Json
from worldloom.report.audits import gather_audits
from worldloom.report.budget import SizeBudget
from worldloom.report.episodes import gather_episodes
from worldloom.report.faults import gather_faults
from worldloom.report.metrics import gather_metrics
from worldloom.report.overview import describe_overview
from worldloom.report.samples import gather_samples
from worldloom.report.scenes import choose_scenes, gather_scenes
from worldloom.report.selection import Focus
from worldloom.storage.log import Log

_DATA_BYTES = 19_000_000  # leaves room under 20 MB for the page's own code


def describe_summary(log: Log, focus: Focus, budget: SizeBudget) -> Json:
    """All but the episodes, samples and scenes."""
    data = describe_overview(log, focus)
    data |= {"measurements": gather_metrics(log), "audits": gather_audits(log, focus)}
    budget.admit(data, ceiling=_DATA_BYTES)
    return data | {"faults": gather_faults(log, focus, budget, budget.used + _DATA_BYTES // 20)}


def describe_rows(log: Log, focus: Focus, budget: SizeBudget, kind: str | None = None) -> Json:
    """Each section may fill the budget up to its ceiling, so unused bytes go to the next.

    With a `kind`, only those rows are read, and for episodes their scenes.
    """
    samples, episodes, scenes = [], [], [] if focus.sample else choose_scenes(log, focus)
    if kind in (None, "samples") and not focus.episode:
        samples = gather_samples(log, focus, budget, _DATA_BYTES // (1 if focus.sample else 3))
    if kind in (None, "episodes") and not focus.sample:
        ceiling = _DATA_BYTES * (9 if focus.episode else 6) // 10
        episodes = gather_episodes(log, focus, scenes, budget, ceiling)
    graphs = gather_scenes(log, scenes, episodes, budget, _DATA_BYTES)
    return {"samples": samples, "episodes": episodes, "scenes": graphs, "pictures": budget.images}
