"""What the one-turn view kinds share."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from worldloom.core.explanations import Claim
from worldloom.supervision.evidence import Evidence, Path
from worldloom.supervision.explanations import Explained, reasons
from worldloom.supervision.graph_dataset import check_fair_path
from worldloom.supervision.quality import LEAST_OVERLAP
from worldloom.supervision.rivals import Rivals
from worldloom.supervision.sampling import LETTERS, Lengths, PathSampler
from worldloom.supervision.scene_data import SceneData


class ViewQuestion(Explained):
    """A question about views that must show some of the same surfaces."""

    overlap: Annotated[float, Field(ge=0, le=1)] = LEAST_OVERLAP
    """The least share of one view's pixels that the other must show too, where depth is known."""

    @property
    def least_overlap(self) -> float:
        return self.overlap

    def check_quality(self, evidence: Evidence, scene_data: SceneData) -> None:
        check_fair_path(evidence, scene_data, self.overlap)

    def explain(self, evidence: Evidence, scene_data: SceneData) -> list[list[Claim]]:
        return [reasons.infer(evidence, scene_data)]


def path_choices(
    lengths: Lengths, sampler: PathSampler, rivals: Rivals
) -> Iterator[tuple[Path, list[Path], str]]:
    """Answers of each length in turn, each with four equally long options and its letter."""
    streams = {length: rivals.questions([length] * len(LETTERS)) for length in lengths.all}
    for answer, wrong in sampler.by_length(lengths.all, lambda n: next(streams[n], None)):
        yield answer, *sampler.shuffle_options(answer, wrong)
