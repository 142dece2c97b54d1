"""Questions of one form, with the ways in which a baseline may answer them."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from worldloom.supervision.audit.learning import folds_of, held_out_effects, held_out_means
from worldloom.supervision.audit.questions import Question
from worldloom.supervision.audit.results import Form
from worldloom.supervision.audit.text import bag_matrix, bag_of, number_in
from worldloom.supervision.grading.quantities import mean_relative_accuracy

MOST_ANSWERS = 64  # the commonest open answers, among which baselines choose
_MOST_CLASSES = 16
_OPTION_TERMS = 256
_FEWEST_TO_RECALL = 5


class Scores(NamedTuple):
    """How a baseline did on each question, from 0 to 1, and what a guess would get."""

    values: np.ndarray
    chance: np.ndarray | float
    is_learned: bool = False
    metric: str = "accuracy"


class QuestionSet:
    """Questions that all have options, or that all have none.

    A baseline of choices passes a score for each option to `pick`, and one of numbers passes its
    predictions to `estimate`. `learn` suits every form. What a baseline learns by itself must come
    from other `folds` than the question's.
    """

    def __init__(self, questions: Sequence[Question]) -> None:
        self.questions = questions
        self.answers = Counter(question.answer for question in questions)
        self.form = self._form()
        self.groups = self._groups()
        self.folds = folds_of(self.groups)
        self.common = [answer for answer, _ in self.answers.most_common(MOST_ANSWERS)]
        # The candidates are a question's options, or else the commonest answers.
        self.names = [[o.name for o in q.options] or self.common for q in questions]
        self._width = max(map(len, self.names))
        self.offered = self.table([1.0] * len(names) for names in self.names) > 0
        pairs = zip(questions, self.names, strict=True)
        self.right = self.table([name == q.answer for name in names] for q, names in pairs)

    def table(self, rows: Iterable[Sequence[object]]) -> np.ndarray:
        """A value or a vector for each candidate of each question, padded with zeros."""
        arrays = [np.asarray(row, float) for row in rows]
        padded = np.zeros((len(arrays), self._width, *arrays[0].shape[1:]))
        for target, array in zip(padded, arrays, strict=True):
            target[: len(array)] = array
        return padded

    def by_option(self, values: Callable[[Question], Sequence[object]]) -> np.ndarray:
        """The table of a function that gives a value or a vector for each option of a question."""
        return self.table(map(values, self.questions))

    @property
    def chance(self) -> np.ndarray | float:
        """A random option's accuracy. Without options, that of always giving the same answer."""
        if self.form == "choice":
            return 1 / self.offered.sum(1)
        return max(self.answers.values()) / len(self.questions)

    def pick(self, scores: np.ndarray, *, is_learned: bool = False) -> Scores:
        """Answer with the candidate that scores highest. A tie earns what a random pick would."""
        scores = np.where(self.offered, scores.round(9), -np.inf)
        best = scores == scores.max(1, keepdims=True)
        return Scores((best * self.right).sum(1) / best.sum(1), self.chance, is_learned)

    def estimate(self, predictions: np.ndarray) -> Scores:
        """Answer with numbers. The chance level is what the best single number gets."""
        constants = np.quantile(self.numbers, np.linspace(0, 1, 101), method="nearest")
        chance = mean_relative_accuracy(constants[:, None], self.numbers).mean(1).max()
        values = mean_relative_accuracy(predictions, self.numbers)
        return Scores(values, float(chance), True, "mean relative accuracy")

    def learn(self, features: np.ndarray) -> Scores:
        """Predict the answer from a row of features for each question."""
        if self.form == "choice":
            return self.pick(self.match(features), is_learned=True)
        is_logged = self.form == "number" and self.numbers.min() > 0  # errors count as ratios
        targets = self.right
        if self.form == "number":
            targets = np.log(self.numbers) if is_logged else self.numbers
        fitted = held_out_means(targets, self.folds)
        fitted += held_out_effects(features, targets, self.folds)
        if self.form == "number":
            return self.estimate(np.exp(fitted) if is_logged else fitted)
        return self.pick(fitted, is_learned=True)

    def recall(self, keys: Sequence[Hashable], otherwise: Scores) -> Scores:
        """Answer with the number that scores best on the other folds' questions of the same key."""
        values, positions = otherwise.values.copy(), defaultdict(list)
        for position, key in enumerate(keys):
            positions[key].append(position)
        for alike in map(np.array, positions.values()):
            for fold in np.unique(self.folds[alike]):
                is_asked = self.folds[alike] == fold
                if len(known := self.numbers[alike[~is_asked]]) >= _FEWEST_TO_RECALL:
                    best = known[mean_relative_accuracy(known[:, None], known).sum(1).argmax()]
                    asked = alike[is_asked]
                    values[asked] = mean_relative_accuracy(best, self.numbers[asked])
        return otherwise._replace(values=values)

    def match(self, features: np.ndarray) -> np.ndarray:
        """Option scores, from learning which letter and words go with a question's features."""
        terms = self.centred(self.option_terms)
        terms /= np.maximum(1, np.linalg.norm(terms, axis=2).max(1))[:, None, None]
        wanted = held_out_effects(features, np.einsum("qo,qot->qt", self.right, terms), self.folds)
        return np.einsum("qt,qot->qo", wanted, terms)

    def rank(self, features: np.ndarray) -> np.ndarray:
        """Option scores, from learning what sets right options apart in a table of features."""
        folds = np.repeat(self.folds, self.offered.sum(1))
        targets = self.centred(self.right[..., None])[self.offered][:, 0]
        scores = np.zeros(self.offered.shape)
        scores[self.offered] = held_out_effects(
            self.centred(features)[self.offered], targets, folds
        )
        return scores

    def centred(self, features: np.ndarray) -> np.ndarray:
        """Each option's features less the mean of its question's, since only differences count."""
        offered = self.offered[..., None]
        means = (features * offered).sum(1, keepdims=True) / offered.sum(1, keepdims=True)
        return (features - means) * offered

    @functools.cached_property
    def option_terms(self) -> np.ndarray:
        """The table of each option's position and words."""
        bags = [
            [f"#{position}", *bag_of(option.text)]
            for question in self.questions
            for position, option in enumerate(question.options)
        ]
        matrix = bag_matrix(bags, _OPTION_TERMS)
        terms = np.zeros((*self.offered.shape, matrix.shape[1]))
        terms[self.offered] = matrix
        return terms

    @functools.cached_property
    def numbers(self) -> np.ndarray:
        return np.array([number_in(question.answer) for question in self.questions], float)

    def _form(self) -> Form:
        if self.questions[0].options:
            return "choice"
        is_few = len(self.answers) <= min(_MOST_CLASSES, len(self.questions) / 2)
        if np.isfinite(self.numbers).all() and not (is_few and (self.numbers % 1 == 0).all()):
            return "number"
        return "class" if is_few else "text"

    def _groups(self) -> Sequence[Hashable]:
        """What no two folds share: scenes, or within one scene the questions' start states."""
        for column in ("scene", "source", "id"):
            if len(set(groups := [question.row[column] for question in self.questions])) > 1:
                return groups
        return range(len(self.questions))
