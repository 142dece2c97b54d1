"""Sorting a dataset's questions into slices, and flagging the baselines that beat chance."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from worldloom.supervision.audit.baselines import BASELINES
from worldloom.supervision.audit.question_set import MOST_ANSWERS, QuestionSet, Scores
from worldloom.supervision.audit.questions import Option, Question
from worldloom.supervision.audit.results import BaselineScore, Form, Slice
from worldloom.supervision.audit.statistics import compare_with_chance
from worldloom.supervision.audit.text import normalised, number_in

_FALSE_ALARMS = 0.01  # the greatest probability that a dataset with no shortcut is flagged
# How far above chance a baseline must score to matter. Open answers are never equally likely.
_MARGINS: dict[Form, float] = {"choice": 0.03, "class": 0.03, "number": 0.05, "text": 0.1}
_FEWEST_TO_TRY = 10  # questions
_MOST_TYPES = 32  # with more values than this, `details.question` is no type of question
_ANSWERS_SHOWN, _LONGEST_SHOWN = 8, 40
_NEARLY_ALL = 0.8

Key = tuple[str | None, str | None]  # an environment, and a type of question


def find_shortcuts(questions: Sequence[Question], split: str | None = None) -> list[Slice]:
    """Run every baseline on each slice. With a `split`, the others are only learned from."""
    tried = [(key, asked, dict(_run_baselines(asked))) for key, asked in _slices(questions)]
    threshold = _FALSE_ALARMS / max(1, sum(len(scores) for *_, scores in tried))  # Bonferroni's
    slices = []
    for (environment, question), asked, scores in tried:
        scored = [n for n, q in enumerate(asked.questions) if split in (None, q.row["split"])]
        if not scored:
            continue
        answers = Counter(asked.questions[n].answer for n in scored)
        shown = answers.most_common(_ANSWERS_SHOWN) if asked.form != "text" else []
        slices.append(
            Slice(
                environment=environment,
                question=question,
                form=asked.form,
                questions=len(scored),
                distinct_answers=len(answers),
                answers={a[:_LONGEST_SHOWN]: count / len(scored) for a, count in sorted(shown)},
                baselines=[_judge(*named, asked, scored, threshold) for named in scores.items()],
            )
        )
    return slices


def _run_baselines(asked: QuestionSet) -> Iterator[tuple[str, Scores]]:
    for baseline, forms in BASELINES.items():
        if asked.form in forms and len(asked.questions) >= _FEWEST_TO_TRY:
            yield from baseline(asked)


def _judge(
    name: str, scores: Scores, asked: QuestionSet, scored: list[int], threshold: float
) -> BaselineScore:
    chance = float(np.broadcast_to(scores.chance, scores.values.shape)[scored].mean())
    # Options are shuffled for each sample, but one scene's open answers may be alike.
    clusters = [q.row["id"] for q in asked.questions] if asked.form == "choice" else asked.groups
    (value, low, high, count), p_value = compare_with_chance(
        scores.values[scored], chance, [clusters[n] for n in scored], scores.is_learned
    )
    return BaselineScore(
        name=name,
        metric=scores.metric,
        value=value,
        low=low,
        high=high,
        chance=chance,
        count=count,
        p_value=p_value,
        flagged=p_value < threshold and value - chance > _MARGINS[asked.form],
    )


def _slices(questions: Sequence[Question]) -> Iterator[tuple[Key, QuestionSet]]:
    types = [str(question.row["details"].get("question", "")) for question in questions]
    has_types = len(set(types)) <= _MOST_TYPES
    groups = defaultdict(list)
    for question, type in zip(questions, types, strict=True):
        key = (question.row["environment"] or "", type if has_types else "", not question.options)
        groups[key].append(question)
    for (environment, type, is_open), group in sorted(groups.items()):
        asked = QuestionSet(_with_named_options(group) if is_open else group)
        yield (environment or None, type or None), asked


def _with_named_options(questions: list[Question]) -> list[Question]:
    """A prompt such as "Is the bed or the desk nearer?" is a choice, at a chance of a half."""
    counts = Counter(q.answer for q in questions if number_in(q.answer) is None)
    phrases = {answer: normalised(answer) for answer, _ in counts.most_common(MOST_ANSWERS)}
    choices = []
    for question in questions:
        prompt = normalised(question.text)
        named = sorted((prompt.find(p), answer) for answer, p in phrases.items() if p in prompt)
        options = [Option(answer, answer) for _, answer in named]
        if len(options) > 1 and Option(question.answer, question.answer) in options:
            choices.append(question._replace(options=options))
    return choices if len(choices) >= _NEARLY_ALL * len(questions) else questions
