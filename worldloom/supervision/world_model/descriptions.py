"""Labels that are facts, put into words."""

import re
from collections.abc import Sequence
from typing import ClassVar, cast

from worldloom.agents.formats import on_own_lines
from worldloom.core.abilities import HasFacts, HasState
from worldloom.core.facts import Fact, same_facts
from worldloom.core.observations import Message, Observation
from worldloom.core.representations import Representation, explain, parse_facts, write_facts
from worldloom.supervision.graph_dataset import GraphDataset
from worldloom.supervision.scene_data import SceneData
from worldloom.supervision.templates import fill


def world_of(scene_data: SceneData) -> HasFacts:
    return cast(HasFacts, scene_data.scene)


class Describing(GraphDataset):
    """A kind whose labels describe states."""

    needs: ClassVar[Sequence[type]] = (HasState, HasFacts)
    allows_chance: ClassVar[bool] = True

    representation: Representation = "natural"
    """Sentences; a grid of symbols, or predicates where there is no grid; or JSON."""

    def worded(self, facts: Sequence[Fact], scene_data: SceneData) -> str:
        return write_facts(facts, world_of(scene_data).terms, self.representation)

    def says(self, reply: str, tag: str, facts: Sequence[Fact], scene_data: SceneData) -> bool:
        """Whether one field of a reply claims these facts and no others, in any order."""
        parts, terms = re.split(f"</?{tag}>", reply), world_of(scene_data).terms
        field = parts[1] if len(parts) == 3 else None
        return field is not None and same_facts(
            parse_facts(field, terms, self.representation), facts, terms
        )

    def question(
        self,
        scene_data: SceneData,
        template: str,
        tag: str,
        answer: str,
        note: str = "",
        **fields: Observation | str,
    ) -> list[Message]:
        """A sample of one turn, whose reply is one field of the world-modelling format."""
        scene = world_of(scene_data)
        how = f"Reply in the form <{tag}>STATE</{tag}>. {explain(scene.terms, self.representation)}"
        return [
            Message("system", f"{scene.rules}\n\n{how}{note}"),
            Message("user", *fill(template, {"map": scene.overview(), **fields})),
            Message("assistant", f"<{tag}>{on_own_lines(answer)}</{tag}>"),
        ]
