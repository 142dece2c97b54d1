"""Given an observation, state its facts."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from worldloom.core.facts import Fact
from worldloom.core.observations import Message
from worldloom.supervision.dataset import require
from worldloom.supervision.graph_dataset import Evidence
from worldloom.supervision.sampling import Drawer
from worldloom.supervision.scene_data import Material
from worldloom.supervision.world_model.descriptions import Describing, world_of


class StateEstimation(Describing):
    """Given an observation, state its facts."""

    wordings: ClassVar[Sequence[str]] = (
        "{map}\nYou see this:\n{view}\nDescribe the state.",
        "{map}\nThe present observation:\n{view}\nWhere is everything?",
        "{map}\nLook at this:\n{view}\nWrite down what is where.",
        "{map}\n{view}\nWhich state does this show?",
    )

    @property
    def required_fields(self) -> Sequence[str]:
        return ("view",)

    def draw(self, drawer: Drawer) -> Iterator[Evidence]:
        material = drawer.material
        for node in drawer.usable_nodes(len(material.graph)):
            if drawer.is_fresh(node, node) and (facts := _facts(node, material)):
                yield Evidence(node, node, None, self.worded(facts, material))

    def check(self, evidence: Evidence, material: Material) -> None:
        node = evidence.source
        require(node == evidence.target and material.is_usable(node), "it shows no usable view")
        truth = self.worded(_facts(node, material), material)
        require(evidence.answer == truth, f"the state is: {truth}")

    def write(self, evidence: Evidence, material: Material, template: str) -> list[Message]:
        view = material.show(evidence.source)
        return self.question(material, template, "observation", evidence.answer, view=view)

    def accepts(self, reply: str, evidence: Evidence, material: Material) -> bool:
        return self.says(reply, "observation", _facts(evidence.source, material), material)


def _facts(node: str, material: Material) -> Sequence[Fact]:
    return world_of(material).facts(material.state(node))
