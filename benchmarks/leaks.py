"""Whether the text of a multiple-choice question gives away its answer.

    python -m benchmarks.leaks [DATASET ...]

A classifier that sees no picture scores each option by its words, its likeness to the other
options, and how it goes with all that was said before. It learns from 5,000 samples and is tested
on 5,000 others. To show that it could find a leak, it is then given one in 15% of the questions.
"""

import random
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.feature_extraction import FeatureHasher
from sklearn.linear_model import LogisticRegression

from benchmarks.runs import recipe_in
from worldloom import Run, pipeline

DATASETS = {
    f"{name}_{level}": {"kind": name, "distractors": level, **settings}
    for name, settings in (
        ("path_to_view", {}),
        ("view_to_path", {}),
        ("view_distance", {"format": "choice"}),
        ("view_planning", {"format": "choice"}),
    )
    for level in ("easy", "hard")
}
SAMPLES = 10_000
_OPTION = re.compile(r"^([A-D])\. (.*)$", re.MULTILINE)


class Question(NamedTuple):
    before: list[str]  # the moves made so far
    prompt: str
    options: list[str]
    answer: int


def questions_of(messages: Sequence[dict]) -> Iterator[Question]:
    before: list[str] = []
    for prompt, reply in zip(messages[1::2], messages[2::2], strict=True):
        if options := [text for _, text in _OPTION.findall(prompt["content"])]:
            answer = "ABCD".index(re.search(r"answer\((.)\)", reply["content"])[1])
            yield Question(list(before), _OPTION.sub("", prompt["content"]), options, answer)
            before += options[answer].split("|")


def features(question: Question, slot: int) -> Iterator[str]:
    parts = [option.split("|") for option in question.options]
    own, others = parts[slot], parts[:slot] + parts[slot + 1 :]
    yield from (f"slot {slot} {word}" for word in ["", *re.findall(r"[a-z_]+", question.prompt)])
    yield f"length {len(own)} among {sorted(map(len, others))}"
    yield f"rank {sorted(question.options).index(question.options[slot])}"
    yield f"shared {sorted((Counter(own) & Counter(other)).total() for other in others)}"
    yield f"same class {sum(other[0][:4] == own[0][:4] for other in others)}"
    pose = re.search(r"Your pose: .*tz=(\S+), rx=(\S+), ry=(\S+),", question.prompt)
    place = [f"z{float(pose[1]) // 0.5}", f"rx{pose[2]}", f"ry{pose[3]}"] if pose else []
    context = [*place, *question.before, *(f"last {move}" for move in question.before[-1:])]
    context += [f"other {word}" for other in others for word in other]
    for position, word in enumerate(own):
        yield from (word, f"{word} at {position} of {len(own)}")
        yield from (f"{word} with {item}" for item in context)
        yield f"made {question.before.count(word)} times, last {question.before[-1:] == [word]}"


def accuracy(samples: Sequence[Sequence[Question]]) -> float:
    """Learn from the first half of the samples, and answer the questions of the second."""
    hasher, half = FeatureHasher(2**16, input_type="string"), len(samples) // 2
    train, test = (
        [q for sample in part for q in sample] for part in (samples[:half], samples[half:])
    )
    x_train, x_test = (
        hasher.transform(features(q, s) for q in qs for s in range(4)) for qs in (train, test)
    )
    model = LogisticRegression(C=0.1, solver="liblinear", random_state=0)
    model.fit(x_train, [slot == question.answer for question in train for slot in range(4)])
    chosen = model.decision_function(x_test).reshape(-1, 4).argmax(axis=1)
    return float(np.mean(chosen == [question.answer for question in test]))


def with_a_leak(samples: Sequence[Sequence[Question]]) -> list[list[Question]]:
    """In some questions the right option is the longest, as it is in many a careless dataset."""
    rng = random.Random(0)

    def leaky(question: Question) -> Question:
        options = list(question.options)
        options[question.answer] += f"|{options[question.answer]}" * (rng.random() < 0.15)
        return question._replace(options=options)

    return [[leaky(question) for question in sample] for sample in samples]


def shuffled_samples(run: Run) -> dict[str, list[list[Question]]]:
    rows = run.table("samples").to_table(columns=["dataset", "messages"]).to_pylist()
    random.Random(0).shuffle(rows)
    samples: dict[str, list[list[Question]]] = {}
    for row in rows:
        samples.setdefault(row["dataset"], []).append(list(questions_of(row["messages"])))
    return samples


def leak_recipe(folder: Path, names: Sequence[str], samples: int, **keys) -> Path:
    rooms = {"kind": "views", "scenes": {"procedural": samples // 500}, "image": {"size": 32}}
    return recipe_in(
        folder,
        environments={"rooms": rooms},
        splits={"train": 1},
        curriculum={"episodes": samples // 10, "horizon": 20},
        datasets=[DATASETS[name] | {"name": name, "samples": samples} for name in names],
        **keys,
    )


def main(names: Sequence[str] = ()) -> None:
    with tempfile.TemporaryDirectory() as folder:
        recipe = leak_recipe(Path(folder), names or list(DATASETS), SAMPLES)
        made = shuffled_samples(pipeline.run(pipeline.load_recipe(recipe)))
    print("chance is 25.0%        samples   from text   with a planted leak")
    for name, samples in sorted(made.items()):
        honest, leaky = accuracy(samples), accuracy(with_a_leak(samples))
        print(f"{name:22} {len(samples):7,} {honest:11.1%} {leaky:21.1%}")


if __name__ == "__main__":
    main(sys.argv[1:])
