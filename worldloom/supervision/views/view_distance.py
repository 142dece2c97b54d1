"""Given two views, tell the fewest actions that join them."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal, Self

from pydantic import model_validator

from worldloom.core.observations import Message
from worldloom.core.settings import refusal
from worldloom.supervision.dataset import require
from worldloom.supervision.graph_dataset import Evidence, GraphDataset, check_path, split_options
from worldloom.supervision.sampling import LETTERS, Lengths, PathLength, PathSampler
from worldloom.supervision.scene_data import SceneData
from worldloom.supervision.templates import list_options, question


class Distances(Lengths):
    """The distances asked about. Each gets an equal share."""

    max: PathLength = 6


class ViewDistance(GraphDataset):
    """Given two views, tell the fewest actions that join them in the environment."""

    needs_distances: ClassVar[bool] = True
    wordings: ClassVar[Sequence[str]] = (
        "{map}\nYou start here:\n{start}\nYou want to end exactly here:\n{target}\n"
        "How many actions does that take at the least?\n{options}",
        "{map}\nThe first view:\n{start}\nThe second view:\n{target}\n"
        "What is the fewest number of actions from the first to the second?\n{options}",
        "{map}\nBefore:\n{start}\nAfter:\n{target}\n"
        "Count the actions on a shortest way between them.\n{options}",
        "{map}\nYou see this:\n{start}\nand want to see this:\n{target}\n"
        "How many actions away is it?\n{options}",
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
        if self.format == "choice":
            return self._draw_choices(sampler)
        paths = sampler.by_length(self.length.all, sampler.path)
        return (Evidence(*path, str(len(path.actions))) for path in paths)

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
            start=scene_data.show(evidence.source),
            target=scene_data.show(evidence.target),
            options=list_options([str(option) for option in options]) if options else "",
        )

    def _draw_choices(self, sampler: PathSampler) -> Iterator[Evidence]:
        """Each option has a pair of views ready before chance picks one, so none is likelier."""
        rng, count = sampler.rng, len(LETTERS)
        while len(distances := [n for n in self.length.all if sampler.spare_paths(n, 1)]) >= count:
            if self.distractors == "hard":
                # The window wraps round, or the middle distances would be asked most.
                first = rng.randrange(len(distances))
                offered = (distances + distances)[first : first + count]
            else:
                offered = rng.sample(distances, count)
            distance = offered.pop(rng.randrange(len(offered)))
            options, letter = sampler.shuffle_options(distance, offered)
            yield Evidence(*sampler.spare_paths(distance, 1)[0], letter, options)
