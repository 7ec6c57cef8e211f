"""The adaptive-threshold fit (Wurnig et al. 2015): the best of the segmented fits at every cutoff."""

import numpy as np

from oncomri.ivim import least_squares
from oncomri.ivim.curves import (
    TINY,
    Curves,
    Limits,
    dot,
    exponential,
    first_axis_argmax,
    lifted,
    nodes,
    peak_position,
    per_voxel,
)
from oncomri.ivim.least_squares import Optimum

_GRID_Q = 10
# A mean signal at or below 0 has no logarithm, and counts as this share of the highest.
_LEAST_SIGNAL = 1e-4
# Cutoffs lie at least this factor apart, and this far below the highest b.
_CUTOFF_RATIO = 1.02


def solve(curves: Curves, limits: Limits) -> Optimum:
    """Every curve passes through the signal at the lowest b, which is S0 if that b is 0."""
    first = _first_signal(curves, limits)
    d, log_slow = _log_linear(curves, limits)
    b = curves.b - curves.b[0]
    share = (1 - np.exp(log_slow) / first).clip(*limits.f)
    a_fast = first * share
    rest = exponential(b, d)
    rest *= a_fast - first
    curves.weighted(rest)
    rest += lifted(curves.y, rest)

    q = _grid_q(curves, b, limits, rest, a_fast)
    q, rss = _newton(curves, b, limits, rest, a_fast, q)
    best = first_axis_argmax(-np.fmin(rss, np.inf))
    chosen = best * len(best) + np.arange(len(best))
    d, q, a_fast = d.take(chosen), q.take(chosen), a_fast.take(chosen)
    rest = rest.reshape(len(b), -1).take(chosen, axis=1)
    for _ in range(2):
        q, rss = _newton(curves, b, limits, rest, a_fast, q)

    slow = (first - a_fast) * np.exp(curves.b[0] * d)
    fast = a_fast / exponential(curves.b[:1], np.exp(q))[0]
    f = (fast / (slow + fast)).clip(*limits.f)
    # Without b = 0, f can still leave its bounds on the way back to it.
    s0 = first / (f * exponential(curves.b[:1], np.exp(q))[0] + (1 - f) * np.exp(-curves.b[0] * d))
    return Optimum(d, f, q, s0, rss.clip(0, np.inf))


def _first_signal(curves: Curves, limits: Limits) -> np.ndarray:
    first = curves.y[0] / curves.root[0]
    if not (first > 0).all():
        d, f, q, s0, _ = least_squares.solve(curves, limits)
        fitted = s0 * (f * np.exp(-curves.b[0] * np.exp(q)) + (1 - f) * np.exp(-curves.b[0] * d))
        first = np.where(first > 0, first, fitted)
    return first


def _log_linear(curves: Curves, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
    """D from each cutoff up (cutoffs, voxels), and the logarithm of that line at the lowest b."""
    b = curves.b
    cutoffs = b[1:][(b[1:] > _CUTOFF_RATIO * b[:-1]) & (_CUTOFF_RATIO * b[1:] < b[-1])]
    above = (b >= cutoffs[:, None]).astype(np.float32)
    # Measured from the top, the sums of the last few b-values do not cancel.
    x = b - b[-1]
    weights = curves.root**2
    logs = weights * np.log((curves.y / (curves.root + TINY)).clip(_LEAST_SIGNAL, np.inf))
    count = per_voxel(above, weights)
    mean_x, mean_log = per_voxel(above * x, weights) / count, per_voxel(above, logs) / count
    squares = per_voxel(above * x * x, weights) / count
    spread = squares - mean_x * mean_x
    spread[spread <= 1e-5 * squares] = np.nan
    d = ((mean_x * mean_log - per_voxel(above * x, logs) / count) / spread).clip(*limits.d)
    return d, mean_log + d * (mean_x - x[0])


def _grid_q(
    curves: Curves, b: np.ndarray, limits: Limits, rest: np.ndarray, a_fast: np.ndarray
) -> np.ndarray:
    q = nodes(limits.q, _GRID_Q)
    fast = exponential(b, np.exp(q)).T
    if curves.root.shape[1] == 1:
        score = per_voxel(fast * curves.root.T, rest.reshape(len(b), -1))
    else:
        score = per_voxel(fast, (rest * lifted(curves.root, rest)).reshape(len(b), -1))
    score = score.reshape(len(q), *a_fast.shape)
    score -= lifted(per_voxel(fast * fast, curves.root**2) / 2, score) * a_fast
    return q[0] + (q[1] - q[0]) * peak_position(score)


def _newton(
    curves: Curves, b: np.ndarray, limits: Limits, rest: np.ndarray, a_fast: np.ndarray, q: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One step in q alone, and the squared error to be expected after it."""
    rate = np.exp(q)
    fast = exponential(b, rate)
    fast *= a_fast
    curves.weighted(fast)
    residual = rest - fast
    fast *= lifted(b, fast)
    slope, plain = -rate * dot(fast, residual), rate * rate * dot(fast, fast)
    fast *= lifted(b, fast)
    curvature = np.maximum(plain - slope - rate * rate * dot(fast, residual), 0.1 * plain) + TINY
    step = (q + (slope / curvature).clip(-0.2, 0.2)).clip(*limits.q) - q
    return q + step, dot(residual, residual) - step * (2 * slope - curvature * step)
