"""Ways to answer questions that ignore a part of them, and so should do no better than chance.

To add one, write a function from a `QuestionSet` to named `Scores`, and list it in `BASELINES`.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import get_args

import numpy as np

from worldloom.supervision.audit import text
from worldloom.supervision.audit.images import BLANK, ImageFeatures
from worldloom.supervision.audit.learning import held_out_effects, held_out_means, standardised
from worldloom.supervision.audit.question_set import QuestionSet, Scores
from worldloom.supervision.audit.questions import MOST_IMAGES, Question
from worldloom.supervision.audit.results import Form

Named = Iterator[tuple[str, Scores]]

_QUESTION_TERMS = 768
_HEADING_LINES = 2  # of an option, such as a page's address and title
_USUAL = 0.1  # the quantile of an answer's mentions that the rules and the wording account for


def commonest_answer(asked: QuestionSet) -> Named:
    given = np.array([[q.answer == answer for answer in asked.common] for q in asked.questions])
    shares = (dict(zip(asked.common, r, strict=True)) for r in held_out_means(given, asked.folds))
    pairs = zip(shares, asked.names, strict=True)
    scores = asked.pick(asked.table([share.get(n, 0) for n in names] for share, names in pairs))
    chance = asked.chance if asked.form == "choice" else 1 / max(2, len(asked.answers))
    yield "commonest answer", scores._replace(chance=chance, is_learned=True)


def stated_answer(asked: QuestionSet) -> Named:
    """The answer that the prompt states more often than usual, and else the commonest."""
    prompts = [f"{question.context}\n{question.text}" for question in asked.questions]
    counts = np.array([[text.mentions(answer, p) for answer in asked.common] for p in prompts])
    extra = np.maximum(0, counts - np.quantile(counts, _USUAL, axis=0, method="lower"))
    # Of answers that are stated equally often the longest wins, since it may contain the others.
    lengths = np.array([len(answer) for answer in asked.common])
    scores = extra + (extra > 0) * lengths / (1 + lengths)
    scores[:, 0] += 1e-6
    values = asked.pick(scores).values
    for number, (question, prompt) in enumerate(zip(asked.questions, prompts, strict=True)):
        if not asked.right[number].any():  # too rare an answer to be a candidate
            values[number] = text.mentions(question.answer, prompt) >= max(1, extra[number].max())
    yield "answer stated in the prompt", Scores(values, asked.chance)


def text_alone(asked: QuestionSet) -> Named:
    """With no image the text is the whole question, so boards are left out of it."""
    rules = set.intersection(*(set(q.context.splitlines()) for q in asked.questions))

    def bag(question: Question) -> list[str]:
        before = [line for line in question.context.splitlines() if line not in rules]
        parts = {"": question.text, "before ": "\n".join(before), "last ": "\n".join(before[-2:])}
        return [
            term
            for prefix, part in parts.items()
            for term in text.bag_of(part if question.images else text.prose(part), prefix)
        ]

    features = text.bag_matrix([*map(bag, asked.questions)], _QUESTION_TERMS)
    if asked.form != "choice":
        yield "text alone", asked.learn(features)
        return
    scores = asked.match(features) + asked.rank(_option_traits(asked, _overlaps))
    yield "text alone", asked.pick(scores, is_learned=True)
    if _has_text_options(asked):  # whose words are noise to a hint at the letter
        letters = held_out_effects(features, asked.right, asked.folds)
        yield "text without the options", asked.pick(letters, is_learned=True)


def typical_for_categories(asked: QuestionSet) -> Named:
    """Knows what is usual for the categories in `details.objects`, such as a sofa's length."""
    keys = [*map(_categories, asked.questions)]
    if not all(keys):
        return
    bags = [
        [*key, *(f"{n} {name}" for n, name in enumerate(key)), str(sorted(key))] for key in keys
    ]
    scores = asked.learn(text.bag_matrix(bags, _QUESTION_TERMS))
    if asked.form == "number":  # a regression aims at the mean, which may be no likely value
        scores = asked.recall([frozenset(key) for key in keys], otherwise=scores)
    yield "typical for the objects' categories", scores


def options_alone(asked: QuestionSet) -> Named:
    if _has_text_options(asked):
        yield "longest option", asked.pick(asked.by_option(lambda q: [*map(len, _texts(q))]))
        likeness = asked.by_option(lambda q: text.likeness(_texts(q)))
        yield "option worded most like the others", asked.pick(likeness)
        yield "option worded least like the others", asked.pick(-likeness)
        yield "options' text alone", asked.pick(asked.rank(_option_traits(asked)), is_learned=True)
    if _has_image_options(asked):
        likeness = asked.by_option(_likeness_to_options)
        yield "option coloured most like the others", asked.pick(likeness[..., 0])
        yield "option coloured least like the others", asked.pick(-likeness[..., 0])
        looks = asked.by_option(lambda q: [image.vector for image in _option_images(q)])
        scores = asked.rank(_scaled(asked, np.dstack([looks, _with_extremes(asked, likeness)])))
        yield "options' images alone", asked.pick(scores, is_learned=True)


def word_overlap(asked: QuestionSet) -> Named:
    if _has_text_options(asked):
        overlaps = asked.by_option(_overlaps)
        yield "word overlap with the question", asked.pick(overlaps[..., 0])
        if overlaps[..., 1].any():
            yield "word overlap with the action", asked.pick(overlaps[..., 1])


def one_image_alone(asked: QuestionSet) -> Named:
    if _has_image_options(asked) or _is_one_image_all(asked):
        return
    for name, images in _by_position(asked):
        features = standardised(np.array([image.vector for image in images]))
        yield f"{name} alone", asked.learn(features)


def images_without_question(asked: QuestionSet) -> Named:
    if not _has_image_options(asked) or not _does_text_vary(asked):
        return
    tables = []
    for name, images in _by_position(asked):
        pairs = zip(asked.questions, images, strict=True)
        tables.append(asked.table(_likeness_to(q, [image]) for q, image in pairs))
        yield f"colours nearest to {name}", asked.pick(tables[-1][..., 0])
        yield f"colours farthest from {name}", asked.pick(-tables[-1][..., 0])
    if tables:
        likeness = _with_extremes(
            asked, np.dstack([*tables, asked.by_option(_likeness_to_options)])
        )
        scores = asked.rank(_scaled(asked, likeness))
        yield "images without the text", asked.pick(scores, is_learned=True)


_ALL: Sequence[Form] = get_args(Form)
BASELINES: dict[Callable[[QuestionSet], Named], Sequence[Form]] = {
    commonest_answer: _ALL,
    stated_answer: ("class", "number", "text"),
    text_alone: _ALL,
    typical_for_categories: _ALL,
    options_alone: ("choice",),
    word_overlap: ("choice",),
    one_image_alone: _ALL,
    images_without_question: ("choice",),
}


def _categories(question: Question) -> list[str]:
    """With what is measured of them, if the question says."""
    details = question.row["details"]
    names = details.get("objects")
    return [f"{name}{details.get('side', '')}" for name in names] if isinstance(names, list) else []


def _texts(question: Question) -> list[str]:
    return [option.text for option in question.options]


def _option_images(question: Question) -> list[ImageFeatures]:
    return [option.image or BLANK for option in question.options]


def _has_text_options(asked: QuestionSet) -> bool:
    return any(len(set(_texts(question))) > 1 for question in asked.questions)


def _has_image_options(asked: QuestionSet) -> bool:
    return any(option.image for question in asked.questions for option in question.options)


def _does_text_vary(asked: QuestionSet) -> bool:
    """If the text differs only by its wording, a baseline that ignores it ignores nothing."""
    wordings = {str(question.row["details"].get("wording")) for question in asked.questions}
    return len({question.text for question in asked.questions}) > len(wordings)


def _is_one_image_all(asked: QuestionSet) -> bool:
    return all(len(q.images) <= 1 for q in asked.questions) and not _does_text_vary(asked)


def _by_position(asked: QuestionSet) -> Iterator[tuple[str, list[ImageFeatures]]]:
    """Each question's image at every position that most have, and then its last."""
    counts = [len(question.images) for question in asked.questions]
    usual = int(np.median(counts))
    is_last_apart = max(counts) > usual or usual == MOST_IMAGES
    for n in range(min(usual, MOST_IMAGES - 1)):
        yield f"image {n + 1}", [[*q.images[n:], BLANK][0] for q in asked.questions]
    if is_last_apart:
        yield "the last image", [[BLANK, *q.images][-1] for q in asked.questions]


def _likeness_to(question: Question, images: Sequence[ImageFeatures]) -> list[list[float]]:
    """For each option, how like the images it is in colour, and in layout."""
    return [
        [sum(map(own.colour_likeness, images)), sum(map(own.layout_likeness, images))]
        for own in _option_images(question)
    ]


def _likeness_to_options(question: Question) -> list[list[float]]:
    return _likeness_to(question, _option_images(question))


def _overlaps(question: Question) -> list[tuple[float, ...]]:
    """Each option's overlap with the prompt, its heading's with the action, and with the past."""
    options = _texts(question)
    headings = ["\n".join(option.splitlines()[:_HEADING_LINES]) for option in options]
    shares = (
        text.shares_found(options, question.text),
        text.shares_found(headings, _about_actions(question)),
        [min(3, text.mentions(option, question.context)) for option in options],
    )
    return [*zip(*shares, strict=True)]


def _about_actions(question: Question) -> str:
    """The actions that the prompt states, and its lines that begin with one of their words.

    So `click(12)` brings `[12] link "Prices"` with it.
    """
    stated = " ".join(action for action in question.row["actions"] if action in question.text)
    named = set(text.words(stated))
    lines = question.text.splitlines() if named else []
    return "\n".join(
        [stated, *(line for line in lines if named.intersection(text.words(line)[:1]))]
    )


def _option_traits(
    asked: QuestionSet, *others: Callable[[Question], Sequence[Sequence[float]]]
) -> np.ndarray:
    """Each option's position, words, length, value and likeness to the others."""

    def traits(question: Question) -> list[list[float]]:
        pairs = zip(_texts(question), text.likeness(_texts(question)), strict=True)
        return [[np.log1p(len(o)), np.arcsinh(text.number_in(o) or 0), like] for o, like in pairs]

    values = np.dstack([asked.by_option(function) for function in (traits, *others)])
    return np.dstack([asked.option_terms, _scaled(asked, _with_extremes(asked, values))])


def _with_extremes(asked: QuestionSet, values: np.ndarray) -> np.ndarray:
    """Also whether each is its question's greatest or least, which the right one may never be."""
    offered = np.where(asked.offered[..., None], values, np.nan)
    extremes = (offered == pick(offered, 1, keepdims=True) for pick in (np.nanmax, np.nanmin))
    return np.dstack([values, *extremes])


def _scaled(asked: QuestionSet, values: np.ndarray) -> np.ndarray:
    scaled = asked.centred(values)
    scaled[asked.offered] = standardised(scaled[asked.offered])
    return scaled
