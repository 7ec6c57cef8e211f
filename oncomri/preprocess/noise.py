"""The Rician noise of one slice: its level from voxel to voxel, and the bias that it leaves in a mean."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from oncomri.adc.noise import box_sum
from oncomri.blocks import product

# The variance of a magnitude over σ², where there is no signal.
_RAYLEIGH = 2 - math.pi / 2
# The table's steps per unit of mean²/σ², and its end, where the variance is within 1% of σ².
_STEPS, _TABLE_END = 128, 64
# Scanners interpolate by up to 2, so the noise of next neighbours is not independent.
_LAG = 2
# A square above 9 variances (3 SD) is an edge. Capping a Gaussian there leaves this much of its variance.
_EDGE, _CAPPED_VARIANCE = 9.0, 0.995
# Samples behind each voxel's σ, and the widths in voxels of the box that holds them.
_SAMPLES, _WIDTHS = 2000, (9, 31)
# An image is quieter than the rest if its variance is below this share of theirs.
_QUIETER = 0.85
# In σ. Below this a signal cannot be told from none, and fits that take logarithms would drop a zero.
_LEAST_SIGNAL = 0.1


@functools.cache
def _variance_table() -> np.ndarray:
    from scipy.special import hyp1f1

    power = np.linspace(0, _TABLE_END, 4096)
    squared_mean = math.pi / 2 * hyp1f1(-0.5, 1, -power / 2) ** 2
    steps = (np.arange(_STEPS * _TABLE_END) + 0.5) / _STEPS
    # The mean of air falls below its expected value by chance. Going on straight there lets chance cancel.
    below = np.minimum(steps - math.pi / 2, 0) * (4 / math.pi - 1)
    return (np.interp(steps, squared_mean, 2 + power - squared_mean) + below).astype(np.float32)


def _relative_variance(squared_mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """A magnitude's variance over σ², from its mean² and σ²."""
    steps = (squared_mean * (_STEPS / variance)).clip(0, _STEPS * _TABLE_END - 1)
    return _variance_table().take(steps.astype(np.intp), mode="clip")


def without_bias(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The signal whose magnitude has this mean under noise of σ² = `variance`."""
    squared = np.square(mean.clip(0, np.inf))
    power = squared - variance * (2 - _relative_variance(squared, variance))
    return np.sqrt(np.maximum(power, _LEAST_SIGNAL**2 * variance))


@dataclass(frozen=True)
class Noise:
    """`variance` (j, i) is σ², `observed` that of the magnitudes, and `share` (n, 1, 1) each image's part."""

    variance: np.ndarray
    observed: np.ndarray
    share: np.ndarray


def estimate_noise(images: np.ndarray, valid: np.ndarray, quiet: np.ndarray) -> Noise:
    """The noise of `images` (n, j, i), which are scaled to a peak near 1.

    The rows of `quiet` are the mixtures of images that hold least anatomy. Differencing them along both axes
    removes most of the rest, and what remains of edges is capped.
    """
    detail, known = _detail(images, valid)
    squares = np.square(product(quiet, detail.reshape(len(images), -1))).reshape(-1, *valid.shape)
    width = int(np.clip(math.sqrt(_SAMPLES / len(quiet)), *_WIDTHS)) | 1
    count = box_sum(known, (width, width))

    def local_mean(values: np.ndarray) -> np.ndarray:
        # Where the box holds few samples, the slice's mean takes over.
        values = values * known
        usual = values.sum() / max(known.sum(), 1)
        return (box_sum(values, (width, width)) + usual * (count < width)) / (count + (count < width))

    observed = local_mean(squares.mean(axis=0))
    for _ in range(3):
        observed = local_mean(np.minimum(squares, _EDGE * observed).mean(axis=0)) / _CAPPED_VARIANCE
    observed += np.float32(1e-14)

    # A weak signal varies by less than σ². Solving from above settles at once in air and in bright tissue.
    inside = box_sum(valid.astype(np.float32), (5, 5)).clip(1, np.inf)
    squared_mean = np.square(box_sum(images, (5, 5)) / inside)
    part = np.square(quiet).mean(axis=0)
    variance = observed / _RAYLEIGH
    for _ in range(3):
        relative = _relative_variance(squared_mean, variance)
        variance = observed / local_mean(np.einsum("n,nji->ji", part, relative)).clip(_RAYLEIGH, 1)

    # Scanners average high b-values more often, and seldom say so. Anatomy can only raise this estimate.
    squares = np.square(detail)
    share = np.ones((len(images), 1, 1), np.float32)
    for _ in range(3):
        expected = share * variance
        ratio = squares / (_relative_variance(squared_mean, expected).clip(_RAYLEIGH, 1) * expected)
        own = share * ratio.clip(0, _EDGE).sum(axis=(1, 2), keepdims=True) / max(known.sum(), 1)
        if own.min() >= _QUIETER:
            break
        share = np.where(own < _QUIETER, own.clip(1e-3, 1), np.float32(1))
    return Noise(variance, observed, share)


def _detail(images: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Differences along both axes, with the noise's variance, and 1 where they could be taken."""
    difference, whole, inner = images, valid, [slice(None), slice(None)]
    for axis in (-2, -1):
        if valid.shape[axis] > _LAG:
            before = (..., slice(None, -_LAG)) + (slice(None),) * (-1 - axis)
            after = (..., slice(_LAG, None)) + (slice(None),) * (-1 - axis)
            difference = (difference[after] - difference[before]) * np.float32(math.sqrt(0.5))
            whole = whole[after] & whole[before]
            inner[axis] = slice(_LAG // 2, -(_LAG // 2))
    detail, known = np.zeros_like(images), np.zeros(valid.shape, np.float32)
    if difference is not images:
        detail[:, inner[0], inner[1]], known[inner[0], inner[1]] = difference * whole, whole
    return detail, known
