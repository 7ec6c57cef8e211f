"""From residuals to σ_ADC: the c(k) correction, pooling over a box, and the noise of two-image exams."""

import math
from collections.abc import Sequence

import numpy as np

# Past this, c(k) is within 1e-4 of 1.
_TABLE_SIZE = 4096
# Scanners interpolate by up to 2, so the noise of next neighbours is not independent.
_LAG = 2
# A squared difference above 9 local variances (3 SD) is an edge. The Gaussian's variance below that is:
_EDGE, _VARIANCE_BELOW_EDGE = 9.0, 0.9733


def chi_mean(dof: float) -> float:
    """c(k): the mean of an estimated SD with k degrees of freedom, over the true SD."""
    return math.sqrt(2 / dof) * math.exp(math.lgamma((dof + 1) / 2) - math.lgamma(dof / 2))


_UNBIAS = np.array([np.nan, *(1 / chi_mean(k) for k in range(1, _TABLE_SIZE))], np.float32)


def unbiased_sigma(leverage: np.ndarray, rss: np.ndarray, dof: np.ndarray) -> np.ndarray:
    """√(leverage · rss / k) / c(k), and NaN where there is no degree of freedom."""
    sigma = np.sqrt(leverage * rss / dof)
    sigma *= _UNBIAS.take(dof.astype(np.intp), mode="clip")
    return sigma


def box_sum(values: np.ndarray, widths: Sequence[int]) -> np.ndarray:
    """Sums over a box of `widths` voxels on the last axes, with zeros outside.

    Sums of doubling length take log₂(width) vector additions. Unlike a running sum they never subtract, so a
    huge value leaves no rounding error behind it.
    """
    for axis, width in zip(range(-len(widths), 0), widths, strict=True):
        if width > 1:
            values = _line_sum(values.swapaxes(0, axis), width).swapaxes(0, axis)
    return values


def _line_sum(values: np.ndarray, width: int) -> np.ndarray:
    length = len(values)
    width = min(width, 2 * length - 1)
    run = np.zeros_like(values, shape=(length + width - 1, *values.shape[1:]))
    run[width // 2 : width // 2 + length] = values
    total, summed, run_length = None, 0, 1
    while True:
        if width & run_length:
            part = run[summed : summed + length]
            total = part if total is None else total + part
            summed += run_length
        if total is not None and summed == width:
            return total
        run = run[:-run_length] + run[run_length:]
        run_length *= 2


def pooled_sigma(
    leverage: np.ndarray, rss: np.ndarray, dof: np.ndarray, air: np.ndarray, widths: Sequence[int]
) -> np.ndarray:
    """SIWLS: σ_ADC with the residuals of all fitted voxels in a box.

    Air and tissue are pooled apart. Air has about half the variance, or none where the scanner filters it,
    and would make the body's edge look more certain than it is.
    """
    fitted = np.isfinite(rss)
    rss = np.fmax(rss, 0)
    box_rss = box_dof = np.zeros_like(rss)
    for region in (fitted & air, fitted & ~air):
        if region.any():
            pooled = box_sum(np.stack([rss, dof]) * region, widths) * region
            box_rss, box_dof = box_rss + pooled[0], box_dof + pooled[1]
    return unbiased_sigma(leverage, box_rss, box_dof)


def local_residuals(
    adc: np.ndarray, leverage: np.ndarray, air: np.ndarray, widths: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Stand-ins for (rss, dof) where two images leave no residual: the ADC map's own local variation.

    ADC has none of the texture that the two images share. Differencing along both in-plane axes also removes
    gradients and straight edges; the other edges are trimmed as outliers.
    """
    difference, variance, air_share = adc, leverage, air.astype(np.float32)
    inner = [slice(None)] * adc.ndim
    for axis in (-2, -1):
        if adc.shape[axis] > _LAG:
            before = (..., slice(None, -_LAG)) + (slice(None),) * (-1 - axis)
            after = (..., slice(_LAG, None)) + (slice(None),) * (-1 - axis)
            difference = difference[after] - difference[before]
            variance = variance[after] + variance[before]
            air_share = (air_share[after] + air_share[before]) / 2
            inner[axis] = slice(_LAG // 2, -(_LAG // 2))
    squares = np.full_like(adc, np.nan)
    if difference is not adc:
        unmixed = air_share == air[tuple(inner)]
        squares[tuple(inner)] = np.where(unmixed, difference * difference / variance, np.nan)

    kept = known = np.isfinite(squares)
    squares = np.where(known, squares, 0)
    for _ in range(3):
        total, count = box_sum(np.stack([squares * kept, kept], dtype=np.float32), widths)
        kept = known & (squares * count <= _EDGE / _VARIANCE_BELOW_EDGE * total)
    return squares * kept / _VARIANCE_BELOW_EDGE + 0 * adc, kept.astype(np.float32)
