"""Checking the poses of photographs that have no depth, by reprojecting matched features."""

import functools
import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from worldloom.core.errors import InputError
from worldloom.render.scans.conventions import Convention, pose_conventions

_MOST_FEATURES = 800
_DISTINCT = 0.75  # a match must be this much nearer than the second best
_TOLERANCE = np.radians(0.6)  # which covers the distortion of an ordinary lens
_LEAST_PARALLAX = np.radians(1.0)  # for a match to tell its depth
_TRIAL_PAIRS = 40
_FEWEST_MATCHES = 25
_LEAST_AGREEING = 0.5  # of a pair's matches

_log = logging.getLogger("worldloom")


class Features(NamedTuple):
    rays: np.ndarray  # (N, 3), in the camera's frame, with Z = 1
    descriptors: np.ndarray


def features_of(grey: np.ndarray, camera: np.ndarray) -> Features:
    points, descriptors = cv2.SIFT.create(_MOST_FEATURES).detectAndCompute(grey, None)
    pixels = np.reshape([(*point.pt, 1) for point in points], (-1, 3))
    return Features(pixels @ np.linalg.inv(camera).T, descriptors)


class PhotoComparison:
    """Compares the photographs of a recording, which are given by their numbers."""

    def __init__(self, name: str, features: Mapping[int, Features]) -> None:
        self._name, self._features = name, features
        self._matches = functools.cache(self._match)

    def best_convention(self, poses: Mapping[int, np.ndarray], usual: Convention) -> Convention:
        """The layout's own convention, unless the photographs clearly agree better in another."""
        numbers = [*self._features]
        # Frames that are further apart tell conventions apart better.
        pairs = [pair for gap in (1, 3) for pair in zip(numbers, numbers[gap:], strict=False)]
        pairs = pairs[:: len(pairs) // _TRIAL_PAIRS + 1]
        pairs = [pair for pair in pairs if len(self._matches(*pair)[0]) >= _FEWEST_MATCHES]
        if not pairs:
            raise InputError(
                f"{self._name}: its photographs share too few features to check their poses; "
                "give sharp, overlapping photographs that are named in the order of capture"
            )

        def agreeing(convention: Convention) -> float:
            converted = (
                convention.camera_to_world(np.array([poses[a], poses[b]])) for a, b in pairs
            )
            shares = map(self._agreement, pairs, converted)
            return float(np.mean([share.mean() for share, _ in shares]))

        shares = {convention: agreeing(convention) for convention in (usual, *pose_conventions())}
        best = next(each for each, share in shares.items() if share >= max(shares.values()) - 0.05)
        if shares[best] < _LEAST_AGREEING:
            raise InputError(
                f"{self._name}: only {shares[best]:.0%} of the features that its photographs share "
                "agree with their poses, in any known convention; check that each pose belongs to "
                "its photograph, and that the intrinsics fit the images"
            )
        if best != usual:
            _log.warning("%s is read as %s", self._name, str(best).partition(", and")[0])
        return best

    def shared_depths(self, first: int, second: int, poses: np.ndarray) -> np.ndarray | None:
        """How far from the first camera the features lie that both see, where parallax tells.

        None unless the two photographs clearly show the same things at their two poses.
        """
        agrees, depths = self._agreement((first, second), poses)
        if agrees.sum() < max(_FEWEST_MATCHES, _LEAST_AGREEING * len(agrees)):
            return None
        return depths[agrees & np.isfinite(depths)]

    def _match(self, first: int, second: int) -> tuple[np.ndarray, np.ndarray]:
        """The rays of each match in the two cameras."""
        if first > second:
            return self._matches(second, first)[::-1]
        one, other = self._features[first], self._features[second]
        nearest: Sequence[Sequence[cv2.DMatch]] = ()
        if min(len(one.rays), len(other.rays)) >= _FEWEST_MATCHES:
            nearest = cv2.BFMatcher().knnMatch(one.descriptors, other.descriptors, k=2)
        kept = [best for best, rival in nearest if best.distance < _DISTINCT * rival.distance]
        return one.rays[[m.queryIdx for m in kept]], other.rays[[m.trainIdx for m in kept]]

    def _agreement(self, pair: tuple[int, int], poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each match is a point ahead of both cameras, and its depth, or else infinity."""
        own, seen = self._matches(*pair)
        relative = np.linalg.inv(poses[1]) @ poses[0]
        far, shift = own @ relative[:3, :3].T, relative[:3, 3]
        # A point at depth 1 / w lies along far + w·shift from the second camera.
        slope, miss = np.cross(shift, seen), np.cross(far, seen)
        w = (-(slope * miss).sum(axis=1) / np.maximum((slope**2).sum(axis=1), 1e-18)).clip(0)
        ray = far + w[:, None] * shift
        depths = np.where(_angles(far, ray) > _LEAST_PARALLAX, 1 / np.maximum(w, 1e-18), np.inf)
        return _angles(ray, seen) < _TOLERANCE, depths


def _angles(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.arctan2(np.linalg.norm(np.cross(first, second), axis=1), (first * second).sum(axis=1))
