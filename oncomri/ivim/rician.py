"""Maximum likelihood under Rician noise, by expectation-maximisation over least-squares fits."""

from functools import cache

import numpy as np

from oncomri.blocks import at_least_two
from oncomri.ivim import least_squares
from oncomri.ivim.curves import Curves, Group, Limits, Protocol, dot, exponential
from oncomri.ivim.least_squares import Optimum

_MAX_ROUNDS = 40
# A round that moves the signal by less than this, in squared SDs of the noise, is the last.
_SETTLED = 3e-5
_TABLE_SIZE = 2048


def solve(protocol: Protocol, group: Group, curves: Curves, limits: Limits, noise: float) -> Optimum:
    """Given the fit, each magnitude has an expected part in phase with the signal, which is fitted next."""
    images, weights, scale = np.abs(group.images), group.weights, curves.scale
    best = fit = least_squares.rough(curves, limits)
    voxels = np.arange(len(curves))
    for done in range(_MAX_ROUNDS):
        mix = fit.f * exponential(curves.b, np.exp(fit.q)) + (1 - fit.f) * exponential(curves.b, fit.d)
        agreement = (images / noise) * (mix * (fit.s0 * (scale / noise)))[protocol.shell]
        previous, curves = curves, protocol.curves(images * bessel_ratio(agreement), weights, scale)
        # The first rounds can change which minimum is the lowest.
        if done == 1:
            fit = least_squares.solve(curves, limits)
        else:
            fit = least_squares.descend(curves, limits, fit.d, fit.q)
        for values, new in zip(best, fit, strict=True):
            values[voxels] = new
        if done:
            moved = (curves.y - previous.y) * (scale / noise)
            keep = at_least_two(np.flatnonzero(dot(moved, moved) > _SETTLED))
            if not len(keep):
                break
            voxels, images, scale, curves = (
                voxels[keep],
                images.take(keep, axis=1),
                scale[keep],
                curves.take(keep),
            )
            weights = weights if weights.shape[1] == 1 else weights.take(keep, axis=1)
            fit = Optimum(*(values[keep] for values in fit))
    return best


def bessel_ratio(z: np.ndarray) -> np.ndarray:
    """I₁(z) / I₀(z) for z ≥ 0, within 1e-6."""
    values, slopes = _bessel_table()
    position = _TABLE_SIZE / (1 + 0.5 * np.abs(z))
    cell = np.floor(position)
    index = cell.astype(np.intp)
    return values.take(index, mode="clip") + (position - cell) * slopes.take(index, mode="clip")


@cache
def _bessel_table() -> tuple[np.ndarray, np.ndarray]:
    from scipy.special import i0e, i1e

    z = 2 * (_TABLE_SIZE / np.arange(1, _TABLE_SIZE + 1) - 1)
    values = np.append(1, i1e(z) / i0e(z))
    return values.astype(np.float32), np.diff(values, append=0).astype(np.float32)
