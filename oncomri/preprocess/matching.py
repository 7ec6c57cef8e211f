"""Compares an image with a template whose contrast differs.

In each small window of a slice the image is taken to be a · template + b, with any a and b. That holds at the
border of two tissues however their signals change, so only what it leaves unexplained can count as motion.
"""

from dataclasses import dataclass

import numpy as np

from oncomri.preprocess.sampling import Grid, Motion, Warp, transformed

# In voxels: the SD of a window, and the step between windows.
_WINDOW_SD, _WINDOW_STEP = 2.0, 3.0
# Differences below 1% of the images' typical signal, which is 1, say nothing of motion.
_LEAST_VARIANCE = 1e-4
# Grey levels of each image in their joint histogram.
_BINS = 32
_PAIRS = np.triu_indices(3)
_SYMMETRIC = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])


class Level:
    """One resolution of an exam, and its windows."""

    def __init__(self, full: Grid, spacing: float, measured: np.ndarray) -> None:
        self.grid = full.coarser(spacing)
        # Smoothing in the slice keeps gradients true, and interpolation from changing the noise.
        sd = self.grid.spacing * [0.5 * (self.grid.shape[0] < full.shape[0]), 0.7, 0.7]
        self._from_full = full.blur_to(self.grid, sd)
        self.windows = self.grid.coarser(self.grid.spacing * [1, _WINDOW_STEP, _WINDOW_STEP])
        self._to_windows = self.grid.blur_to(self.windows, self.grid.spacing * [0, _WINDOW_SD, _WINDOW_SD])
        self.measured = self.shrink(measured.astype(np.float32))

    def shrink(self, volume: np.ndarray) -> np.ndarray:
        return transformed(volume, self._from_full)

    def means(self, values: np.ndarray) -> np.ndarray:
        return transformed(values, self._to_windows)


@dataclass(frozen=True)
class Match:
    """Per window: the step u that would fit best solves `stiffness` (3, 3, ...) u = `pull` (3, ...).

    Both are in units of the window's unexplained variance. `weight`, from 0 to 1, says how far the window
    shows the same structure in both images.
    """

    stiffness: np.ndarray
    pull: np.ndarray
    weight: np.ndarray


class Template:
    def __init__(self, level: Level, values: np.ndarray) -> None:
        self.level, self.values = level, values
        slopes = [
            np.gradient(values, float(step), axis=axis) if values.shape[axis] > 1 else np.zeros_like(values)
            for axis, step in enumerate(level.grid.spacing)
        ]
        self._terms = np.stack([values, *slopes])
        self._means = level.means(self._terms)
        moments = self._covariances(values, self._means[0])
        self._variance = moments[0].clip(0, np.inf) + np.float32(_LEAST_VARIANCE / 10)
        self._shared = moments[1:]
        # What a and b cannot mimic of each slope.
        first, second = _PAIRS
        spread = level.means(self._terms[1 + first] * self._terms[1 + second])
        spread -= self._means[1 + first] * self._means[1 + second]
        spread -= self._shared[first] * self._shared[second] / self._variance
        self._spread = spread[_SYMMETRIC]

    def _covariances(self, values: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return self.level.means(self._terms * values) - self._means * mean

    def information(self, image: np.ndarray, motion: Motion) -> float:
        """The mutual information of the template and the moved image."""
        grid = self.level.grid
        moved = Warp(grid, motion.displacement(grid))(image)
        cells = _grey_levels(self.values, self.values) * _BINS + _grey_levels(moved, image)
        joint = np.bincount(cells.ravel(), self.level.measured.ravel(), _BINS**2).reshape(_BINS, _BINS)
        return _entropy(joint.sum(axis=0)) + _entropy(joint.sum(axis=1)) - _entropy(joint)

    def match(self, image: np.ndarray, motion: Motion) -> Match:
        level = self.level
        warp = Warp(level.grid, motion.displacement(level.grid))
        moved = warp(image)
        mean, square, known = level.means(np.stack([moved, moved * moved, warp.inside * level.measured]))
        variance = (square - mean * mean).clip(0, np.inf)
        covariances = self._covariances(moved, mean)
        gain = covariances[0] / self._variance
        explained = np.minimum(gain * covariances[0], variance)
        weight = np.square(explained / (variance + _LEAST_VARIANCE)) * known**8
        unexplained = variance - explained
        trust = weight / (unexplained + np.median(unexplained) + _LEAST_VARIANCE)
        pull = trust * gain * (gain * self._shared - covariances[1:])
        return Match(trust * gain * gain * self._spread, pull, weight)


def _grey_levels(values: np.ndarray, source: np.ndarray) -> np.ndarray:
    low, high = np.quantile(source, [0.001, 0.995]).tolist()
    return ((values - low) * (_BINS / (high - low + 1e-9))).clip(0, _BINS - 1).astype(np.intp)


def _entropy(counts: np.ndarray) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log(shares)).sum())
