"""Given two views, tell the fewest actions that join them."""

import random
from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal, Self

from pydantic import model_validator

from worldloom.core.observations import Message
from worldloom.core.settings import refusal
from worldloom.supervision.dataset import require
from worldloom.supervision.evidence import Evidence
from worldloom.supervision.explanations import reasoning_of
from worldloom.supervision.graph_dataset import check_path, split_options
from worldloom.supervision.rivals import Rivals
from worldloom.supervision.sampling import LETTERS, Lengths, PathLength, PathSampler
from worldloom.supervision.scene_data import SceneData
from worldloom.supervision.templates import list_options, question
from worldloom.supervision.views.base import ViewQuestion


class Distances(Lengths):
    """The distances asked about. Each gets an equal share."""

    max: PathLength = 4


class ViewDistance(ViewQuestion):
    """Given two views, tell the fewest actions that join them in the environment."""

    needs_distances: ClassVar[bool] = True
    wordings: ClassVar[Sequence[str]] = (
        "{map}\nYou start here:\n{start}\nYou want to end exactly here:\n{target}\n"
        "How many actions does that take at the least?\n{options}",
        "{map}\nThe first view:\n{start}\nThe second view:\n{target}\n"
        "What is the smallest number of actions from the first to the second?\n{options}",
        "{map}\nBefore:\n{start}\nAfter:\n{target}\n"
        "Count the actions on a shortest path from one to the other.\n{options}",
        "{map}\nYou see this:\n{start}\nand want to see this:\n{target}\n"
        "How many actions away is it?\n{options}",
        "{map}\nYour goal is this view:\n{target}\nYour present view is this:\n{start}\n"
        "At best, how many actions reach the goal?\n{options}",
        "{map}\nAn agent saw this:\n{start}\nand later this:\n{target}\n"
        "It wasted no action. How many did it take?\n{options}",
        "{map}\nInitial observation:\n{start}\nFinal observation:\n{target}\n"
        "Give the length of a minimal action sequence that connects them.\n{options}",
        "{map}\nI am looking at this:\n{start}\nI need to be looking at this:\n{target}\n"
        "How few actions will do?\n{options}",
        "{map}\nHere is where a shortest path ends:\n{target}\nHere is where it begins:\n{start}\n"
        "How many actions long is it?\n{options}",
        "{map}\nCompare the two views.\nEarlier:\n{start}\nLater:\n{target}\n"
        "What is the minimum number of actions that explains the change?\n{options}",
        "{map}\nTo turn this view:\n{start}\ninto this one:\n{target}\n"
        "how many actions are needed?\n{options}",
        "{map}\nFrom:\n{start}\nTo:\n{target}\nGive the distance, counted in actions.\n{options}",
        "{map}\nEvery action costs one point. You are here:\n{start}\nand must get here:\n"
        "{target}\nWhat is the least that it can cost?\n{options}",
        "{map}\nTarget:\n{target}\nStart:\n{start}\n"
        "How many actions does the most direct route from the start to the target have?\n{options}",
    )

    length: Distances = Distances()
    format: Literal["open", "choice"] = "open"
    """Whether the answer is the number, or the letter of one of four."""
    distractors: Literal["easy", "hard"] = "easy"
    """For choices: any other distances, or neighbouring ones."""

    @model_validator(mode="after")
    def _has_four_distances(self) -> Self:
        if self.format == "choice" and len(self.length.all) < len(LETTERS):
            raise refusal(
                "a choice needs at least four distances, as in {min: 2, max: 5}", "length"
            )
        return self

    @property
    def required_fields(self) -> Sequence[str]:
        return ("start", "target", "options") if self.format == "choice" else ("start", "target")

    def draw(self, sampler: PathSampler) -> Iterator[Evidence]:
        """One start has a target ready at every distance before one is picked."""
        rivals, distances = Rivals(sampler), list(self.length.all)
        while len(distances) >= (len(LETTERS) if self.format == "choice" else 1):
            for answer, _ in rivals.questions(distances):
                distance = len(answer.actions)
                if self.format == "open":
                    yield Evidence(*answer, str(distance))
                else:
                    wrong = self._other_distances(distance, distances, sampler.rng)
                    options, letter = sampler.shuffle_options(distance, wrong)
                    yield Evidence(*answer, letter, options)
            distances.pop()  # the longest is the first to run out

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        distance = len(check_path(evidence, scene_data).actions)
        if self.format == "choice":
            right, wrong = split_options(evidence.options, evidence.answer)
            require(right == distance and distance not in wrong, f"the distance is {distance}")
        else:
            require(evidence.answer == str(distance), f"the distance is {distance}")

    def write(self, evidence: Evidence, scene_data: SceneData, template: str) -> list[Message]:
        options = evidence.options
        return question(
            evidence,
            scene_data,
            template,
            reply=f"answer({evidence.answer})",
            example="answer(LETTER)" if options else "answer(NUMBER)",
            reasoning=reasoning_of(evidence),
            start=scene_data.show(evidence.source),
            target=scene_data.show(evidence.target),
            options=list_options([str(option) for option in options]) if options else "",
        )

    def _other_distances(
        self, distance: int, distances: list[int], rng: random.Random
    ) -> list[int]:
        """Each distance is offered beside each other one as often as the other way round."""
        count = len(LETTERS)
        if self.distractors == "easy":
            return rng.sample([other for other in distances if other != distance], count - 1)
        # The window wraps round, or the middle distances would be wrong most often.
        first = distances.index(distance) - rng.randrange(count)
        window = (distances[(first + offset) % len(distances)] for offset in range(count))
        return [other for other in window if other != distance]
