"""Dataset kinds whose replies can give reasons."""

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest
from typing import Any

from worldloom.core.abilities import HasFacts
from worldloom.core.environment import Generator
from worldloom.core.explanations import Claim, Explains
from worldloom.core.settings import Json
from worldloom.core.viewpoints import Viewpoints
from worldloom.supervision.dataset import require
from worldloom.supervision.evidence import Evidence
from worldloom.supervision.graph_dataset import GraphDataset
from worldloom.supervision.samples import Draft
from worldloom.supervision.scene_data import SceneData


class Explained(GraphDataset):
    """A dataset kind with the key `reasoning`.

    Implement `explain`, and have `write` put `reasoning_of(evidence)` into the reply. The claims
    are stored in `details`, and verification holds each to what the simulator says.
    """

    reasoning: bool = False
    """Whether replies first give their reasons, which are written from the simulator."""

    @abstractmethod
    def explain(self, evidence: Evidence, scene_data: SceneData) -> Sequence[Sequence[Claim]]:
        """For each reply, the claims that lead to it."""

    def draft(self, evidence: Evidence, scene_data: SceneData, id: str) -> Draft | None:
        if claims := self._claims(evidence, scene_data):
            evidence = evidence._replace(details={**evidence.details, "claims": claims})
        return super().draft(evidence, scene_data, id)

    def check_row(self, row: Mapping[str, Any], scene_data: SceneData) -> None:
        super().check_row(row, scene_data)
        if row["measures"] is None:  # 0.1.0 stored no claims
            return
        evidence = Evidence.of(row)
        stored, true = evidence.details.get("claims", []), self._claims(evidence, scene_data)
        for claim, truth in zip_longest(chain(*stored), chain(*true)):
            require(claim == truth, f"its reasoning claims {claim}, but the simulator says {truth}")
        require(stored == true, "its reasons belong to other replies")

    def obstacle(self, generator: Generator) -> str | None:
        if reason := super().obstacle(generator):
            return reason
        if self.reasoning and not any(map(generator.can, (Explains, HasFacts, Viewpoints))):
            return "it has no facts or views to reason from; remove `reasoning: true`"
        return None

    def _claims(self, evidence: Evidence, scene_data: SceneData) -> list[list[Json]]:
        """As they are stored."""
        replies = self.explain(evidence, scene_data) if self.reasoning else ()
        return json.loads(json.dumps([[claim._asdict() for claim in reply] for reply in replies]))


def reasoning_of(evidence: Evidence, turn: int = 0) -> str:
    """The text of a reply's reasoning, which is empty without `reasoning: true`."""
    claims = evidence.details.get("claims")
    return " ".join(claim["text"] for claim in claims[turn]) if claims else ""
