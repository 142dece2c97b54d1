"""Given an observation, state its facts."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from worldloom.core.facts import Fact
from worldloom.core.observations import Message
from worldloom.supervision.dataset import require
from worldloom.supervision.graph_dataset import Evidence
from worldloom.supervision.sampling import PathSampler
from worldloom.supervision.scene_data import SceneData
from worldloom.supervision.world_model.base import DescribesStates, fact_scene


class StateEstimation(DescribesStates):
    """Given an observation, state its facts."""

    required_fields: ClassVar[Sequence[str]] = ("view",)
    wordings: ClassVar[Sequence[str]] = (
        "{map}\nYou see this:\n{view}\nDescribe the state.",
        "{map}\nThe present observation:\n{view}\nWhere is everything?",
        "{map}\nLook at this:\n{view}\nWrite down what is where.",
        "{map}\n{view}\nWhich state does this show?",
    )

    def draw(self, sampler: PathSampler) -> Iterator[Evidence]:
        scene_data = sampler.scene_data
        for node in sampler.usable_nodes(len(scene_data.graph)):
            if sampler.is_fresh(node, node) and (facts := _facts(node, scene_data)):
                yield Evidence(node, node, None, self.describe(facts, scene_data))

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        node = evidence.source
        require(node == evidence.target and scene_data.is_usable(node), "it shows no usable view")
        truth = self.describe(_facts(node, scene_data), scene_data)
        require(evidence.answer == truth, f"the state is: {truth}")

    def write(self, evidence: Evidence, scene_data: SceneData, template: str) -> list[Message]:
        view = scene_data.show(evidence.source)
        return self.question(scene_data, template, "observation", evidence.answer, view=view)

    def accepts(self, reply: str, evidence: Evidence, scene_data: SceneData) -> bool | None:
        return self.matches(reply, "observation", _facts(evidence.source, scene_data), scene_data)


def _facts(node: str, scene_data: SceneData) -> Sequence[Fact]:
    return fact_scene(scene_data).facts(scene_data.state(node))
