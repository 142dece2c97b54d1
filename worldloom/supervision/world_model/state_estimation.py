"""Given an image, state its facts."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from worldloom.core.environment import Generator
from worldloom.core.explanations import Claim
from worldloom.core.facts import Fact
from worldloom.core.observations import IMAGE, Message, Observation
from worldloom.supervision.dataset import require
from worldloom.supervision.evidence import Evidence
from worldloom.supervision.explanations.facts import sightings
from worldloom.supervision.sampling import PathSampler
from worldloom.supervision.scene_data import SceneData
from worldloom.supervision.world_model.base import DescribesStates, fact_scene, passage_question


class StateEstimation(DescribesStates):
    """Given an image, state its facts. An observation's text is left out, since it states them."""

    required_fields: ClassVar[Sequence[str]] = ("view",)
    wordings: ClassVar[Sequence[str]] = (
        "{map}\nYou see this:\n{view}\nDescribe the state.",
        "{map}\nThe present observation:\n{view}\nWhere is everything?",
        "{map}\nLook at this:\n{view}\nWrite down what is where.",
        "{map}\n{view}\nWhich state does this show?",
        "{map}\nRead the state from this image.\n{view}",
        "{map}\nAn agent observes this:\n{view}\nWhat does it know about the scene?",
        "{map}\n{view}\nGive the position of each thing that you can see.",
        "{map}\nI cannot see the screen, which shows this:\n{view}\nTell me where things are.",
        "{map}\nBefore you plan anything, take stock of this scene.\n{view}",
        "{map}\nObservation:\n{view}\nConvert it into a written state.",
        "{map}\nWhat is the layout here?\n{view}\nLeave nothing out.",
        "{map}\nHere is one frame of an episode:\n{view}\nRecord its state for the log.",
        "{map}\n{view}\nHow do things stand at this moment?",
        "{map}\nLocate everything in this image.\n{view}\nReport only what it shows.",
    )

    def obstacle(self, generator: Generator) -> str | None:
        if (reason := super().obstacle(generator)) or generator.shows_images:
            return reason
        return "its text would state the answer; give it `observation: image` or `both`"

    def draw(self, sampler: PathSampler) -> Iterator[Evidence]:
        scene_data = sampler.scene_data
        for node in sampler.usable_nodes(len(scene_data.graph)):
            is_asked = sampler.is_fresh(node, node) and scene_data.show(node).pictures
            if is_asked and (facts := _facts(node, scene_data)):
                yield Evidence(node, node, None, self.describe(facts, scene_data))

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        node, scene = evidence.source, fact_scene(scene_data)
        require(node == evidence.target and scene_data.is_usable(node), "it shows no usable view")
        # A row of 0.1.0 showed the text too, and has the facts of both.
        truths = (scene.facts(scene_data.state(node)), _facts(node, scene_data))
        texts = [self.describe(facts, scene_data) for facts in truths]
        require(evidence.answer in texts, f"the state is: {texts[-1]}")

    def check_quality(self, evidence: Evidence, scene_data: SceneData) -> None:
        require(scene_data.show(evidence.source).pictures, "it shows no image")
        shown = self.describe(_facts(evidence.source, scene_data), scene_data)
        require(evidence.answer == shown, f"its image shows only this: {shown}")

    def explain(self, evidence: Evidence, scene_data: SceneData) -> list[list[Claim]]:
        return [[*sightings(_facts(evidence.source, scene_data), fact_scene(scene_data).terms)]]

    def write(self, evidence: Evidence, scene_data: SceneData, template: str) -> list[Message]:
        pictures, note = scene_data.show(evidence.source).pictures, self.notation(scene_data)
        view = Observation("\n".join([IMAGE] * len(pictures)), pictures)
        return passage_question(
            evidence, scene_data, template, "STATE", note, "observation", view=view
        )

    def accepts(self, reply: str, evidence: Evidence, scene_data: SceneData) -> bool | None:
        return self.matches(reply, "observation", _facts(evidence.source, scene_data), scene_data)


def _facts(node: str, scene_data: SceneData) -> Sequence[Fact]:
    return fact_scene(scene_data).facts_in_image(scene_data.state(node))
