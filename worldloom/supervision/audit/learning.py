"""Cross-validated ridge regression, which all learned baselines use."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from worldloom.core.seeds import derive_seed

_FOLDS = 5
_PENALTY = 10.0  # suits features of about the spread of a word that half the texts have
_CONSTANT = 1e-6  # a feature that varies less than this is rounding noise


def folds_of(groups: Sequence[Hashable]) -> np.ndarray:
    """Each item's fold. A group stays in one fold, and the folds are about equally large."""
    sizes, loads, fold_of = Counter(groups), [0] * _FOLDS, {}
    for group in sorted(sizes, key=lambda group: (-sizes[group], derive_seed("fold", str(group)))):
        fold_of[group] = loads.index(min(loads))
        loads[fold_of[group]] += sizes[group]
    return np.array([fold_of[group] for group in groups])


def standardised(features: np.ndarray) -> np.ndarray:
    """Columns with the spread that the penalty suits. No label is used, so nothing leaks."""
    spread = features.std(0)
    return (features - features.mean(0)) / (2 * np.where(spread > _CONSTANT, spread, np.inf))


def held_out_means(targets: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """For each row, the mean of the targets in the other folds."""
    means = np.empty(targets.shape)
    for fold in np.unique(folds):
        means[folds == fold] = targets[folds != fold].mean(0)
    return means


def held_out_effects(features: np.ndarray, targets: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """For each row, what its features add to `held_out_means`, by a fit to the other folds."""
    features = features - features.mean(0)
    gram, effects = features.T @ features, np.empty(targets.shape)
    for fold in np.unique(folds):
        test, train = features[folds == fold], folds != fold
        count, centre = train.sum(), -test.sum(0) / train.sum()
        covariance = gram - test.T @ test - count * np.outer(centre, centre)
        covariance[np.diag_indices_from(covariance)] += _PENALTY
        residuals = targets - targets[train].mean(0)
        residuals[~train] = 0
        effects[~train] = (test - centre) @ np.linalg.solve(covariance, features.T @ residuals)
    return effects
