"""The prior of `auto`: which (D, f, D*) occur in a sample of the exam."""

import math

import numpy as np

from oncomri.blocks import product
from oncomri.ivim.curves import TINY, Curves, Limits
from oncomri.ivim.linear_posterior import TABLE_COUNTS, LinearPosterior
from oncomri.ivim.posterior import Likelihood

# Cells in d, √f and q.
_SHAPE = (48, 40, 16)
# The share of the prior that stays spread over the bounds, for tissue too rare to be learnt.
_TAIL = 0.05
# The broad prior counts as this many voxels, so a small exam learns little.
_BROAD_VOXELS = 30
_DRAWS, _ITERATIONS = 40, 30
# For this share of the iterations D* is independent of D and f, since one voxel tells little of it.
_INDEPENDENT = 0.8
# The prior is no sharper than this share of a typical voxel's uncertainty.
_BLUR = 0.35
# It is wider by this many uncertainties over the root of the number of voxels, which would else count twice.
_SMALL_SAMPLE_BLUR = 4.0


class TablePrior:
    """A density over (d, f, q), constant within each cell of a table. It starts broad."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        root = np.arange(0.5, _SHAPE[1]) / _SHAPE[1]
        self._volume = (root / root.sum())[:, None]
        # Most tissue is mostly not blood, so the density of f falls. D* has no scale of its own.
        broad = np.ones(_SHAPE) * self._volume * ((1 - root**2) ** 2 + 0.02)[:, None]
        self._broad = (broad / broad.sum()).astype(np.float32)
        self._set(self._broad)

    def __call__(self, d: np.ndarray, f: np.ndarray, q: np.ndarray) -> np.ndarray:
        return self._density.take(self._cells(d, f, q), mode="clip")

    def learn(self, samples: list[tuple[Curves, Likelihood]]) -> None:
        """Fit a mixture of small Gaussians, one on each cell, to these voxels by expectation-maximisation."""
        # Voxels that tell little would all have the same nodes, and the prior would learn those.
        random = np.random.default_rng(0)
        draws = [
            LinearPosterior(curves, self.limits, likelihood, self, TABLE_COUNTS, random).draws(_DRAWS)
            for curves, likelihood in samples
        ]
        d, f, q = np.concatenate([np.empty((3, 0, _DRAWS), np.float32), *draws], axis=1)
        if not len(d):
            return
        cells = np.ascontiguousarray(self._cells(d, f, q).clip(0, self._broad.size - 1).T)
        kernels = self._kernels(d, f, q)
        transposed = [np.ascontiguousarray(kernel.T) for kernel in kernels]
        tail = _TAIL + (1 - _TAIL) * _BROAD_VOXELS / (_BROAD_VOXELS + len(d))
        centres = self._broad
        iterations = min(_ITERATIONS, math.isqrt(len(d)))
        for done in range(iterations):
            gain = (_blurred(centres, kernels) / self._broad + _TAIL / 10).take(cells)
            demand = np.bincount(cells.ravel(), np.tile(1 / gain.sum(axis=0), _DRAWS), self._broad.size)
            step = _blurred(demand.reshape(_SHAPE).astype(np.float32) / self._broad, transposed)
            # Up to twice the plain step is stable.
            centres = centres * step**1.7
            if done < _INDEPENDENT * iterations:
                centres = centres.sum(axis=2, keepdims=True) * centres.sum(axis=(0, 1))
            centres = centres / centres.sum() + 1e-15
        learnt = _blurred(centres, kernels)
        # Rare tissue may have any D and f, but its signal seldom tells its D*: that follows the rest.
        d_star = 0.8 * _SHAPE[2] * learnt.sum(axis=(0, 1)) + 0.2
        trust = (1 - tail) / (1 - _TAIL)
        self._set((1 - tail) * learnt + tail * self._broad * (trust * d_star + 1 - trust))

    def _set(self, mass: np.ndarray) -> None:
        density = mass / self._volume
        self._density = (density / density.mean()).astype(np.float32).ravel()

    def _cells(self, d: np.ndarray, f: np.ndarray, q: np.ndarray) -> np.ndarray:
        (d_low, d_high), (f_low, f_high), (q_low, q_high) = self.limits
        inside = 1 - 1e-5
        row = np.floor((d - d_low) * (inside * _SHAPE[0] / (d_high - d_low))) * (_SHAPE[1] * _SHAPE[2])
        row += np.floor((q - q_low) * (inside * _SHAPE[2] / (q_high - q_low)))
        cell = f - f_low
        cell *= inside * _SHAPE[1] ** 2 / (f_high - f_low)
        np.floor(np.sqrt(np.abs(cell, out=cell), out=cell), out=cell)
        cell *= _SHAPE[2]
        cell += row
        return cell.astype(np.intp)

    def _kernels(self, *draws: np.ndarray) -> list[np.ndarray]:
        """For each axis, the share of a Gaussian on one cell (column) that falls in another (row)."""
        kernels = []
        for axis, (values, (low, high), count) in enumerate(zip(draws, self.limits, _SHAPE, strict=True)):
            edges = low + (high - low) * np.linspace(0, 1, count + 1) ** (2 if axis == 1 else 1)
            centres, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
            # Sharp voxels still need a kernel that bridges the gaps between those of the sample.
            between = 0.6 * values.mean(axis=1).std() * len(values) ** (-1 / 7)
            blur = np.hypot(_BLUR, _SMALL_SAMPLE_BLUR / np.sqrt(len(values)))
            sd = np.maximum(max(blur * np.median(values.std(axis=1)), between), 0.7 * widths)
            kernel = np.exp(-0.5 * ((centres[:, None] - centres) / sd).clip(-6, 6) ** 2) * widths[:, None]
            kernels.append((kernel / (kernel.sum(axis=0) + TINY)).astype(np.float32))
        return kernels


def _blurred(table: np.ndarray, kernels: list[np.ndarray]) -> np.ndarray:
    for kernel in kernels:
        # Each product moves the first axis to the end, so three restore the order.
        table = product(table.reshape(len(kernel), -1).T, kernel.T)
    return table.reshape(_SHAPE)
