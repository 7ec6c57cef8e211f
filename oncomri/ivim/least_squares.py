"""Bounded least squares: a coarse grid, Newton steps in (D, ln D*), and a search for a second minimum."""

from typing import NamedTuple

import numpy as np

from oncomri.blocks import at_least_two
from oncomri.ivim.curves import (
    TINY,
    Curves,
    Estimate,
    Limits,
    Range,
    dot,
    exponential,
    first_axis_argmax,
    nodes,
    peak_position,
    per_voxel,
    pick,
)
from oncomri.ivim.tangent import ROUNDING, inverse, tangent_at

# A step that would gain less than this share of the squared error is not taken.
TOLERANCE = 5e-7
# The squared error that float32 leaves in a curve without noise.
LEAST_RSS = 1e-12
_GRID_D, _GRID_Q, _SCAN_Q = 10, 5, 16
_MAX_STEPS = 20
_ROUGH_TOLERANCE, _ROUGH_STEPS = 0.01, 10
# Another minimum is tried if the scan puts it within this factor of the first.
_RIVAL = 1.03
# Finished voxels are dropped once no more than this share still moves.
_CARRIED = 0.8


class Optimum(NamedTuple):
    d: np.ndarray
    f: np.ndarray
    q: np.ndarray
    s0: np.ndarray
    rss: np.ndarray


def rough(curves: Curves, limits: Limits) -> Optimum:
    """A minimum to within a small part of its uncertainty, and not always the lowest."""
    return descend(curves, limits, *_grid_start(curves, limits), _ROUGH_TOLERANCE, _ROUGH_STEPS)


def solve(curves: Curves, limits: Limits) -> Optimum:
    best = descend(curves, limits, *_grid_start(curves, limits, between=True))
    if limits.q[0] == limits.q[1]:
        return best
    q, rss = scan(curves, limits, best.d)
    rival = np.abs(q - best.q) > q[1] - q[0]
    rival |= best.f <= limits.f[0]
    rival[1:] &= rss[1:] < rss[:-1]
    rival[:-1] &= rss[:-1] < rss[1:]
    score = rival * (_RIVAL * best.rss - rss)
    voxels = at_least_two(np.flatnonzero(score.max(axis=0) > 0))
    if len(voxels):
        start = q[first_axis_argmax(score.take(voxels, axis=1)), 0]
        other = descend(curves.take(voxels), limits, best.d[voxels], start)
        better = other.rss < best.rss[voxels]
        for values, new in zip(best, other, strict=True):
            values[voxels[better]] = new[better]
    return best


def scan(curves: Curves, limits: Limits, d: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values of q (nodes, 1) and the least squared error at each, with the slow decay linearised at `d`."""
    q = nodes(limits.q, _SCAN_Q)
    fast = exponential(curves.b, np.exp(q)).T
    slow = curves.decay(d)
    whole = length = per_voxel(fast * fast, curves.root**2)
    rest, slope = curves.y, slow * curves.b[:, None]
    for axis in (slow, slope):
        axis /= np.sqrt(dot(axis, axis))
        rest = rest - axis * dot(axis, rest)
        length = length - per_voxel(fast, axis * curves.root) ** 2
        if axis is slow:
            slope -= slow * dot(slow, slope)
    gain = per_voxel(fast, rest * curves.root).clip(0, np.inf)
    return q[:, None], dot(rest, rest) - gain * gain / np.maximum(length, ROUNDING * whole)


def descend(
    curves: Curves,
    limits: Limits,
    d: np.ndarray,
    q: np.ndarray,
    tolerance: float = TOLERANCE,
    steps: int = _MAX_STEPS,
) -> Optimum:
    """The nearest minimum, by Newton steps in a trust region. S0 and f are solved exactly at each point."""
    state = _probe(curves, limits, d.clip(*limits.d), q.clip(*limits.q))
    result = np.empty((len(Optimum._fields), len(curves)), np.float32)
    voxels, radius = np.arange(len(curves)), np.ones(len(curves), np.float32)
    for remaining in range(steps, -1, -1):
        step_d, step_q, gain = _step(state, radius, limits)
        moving = (gain > tolerance * state[4] + LEAST_RSS) & (remaining > 0)
        # Dropping a few voxels costs more than carrying them along, held still.
        if np.count_nonzero(moving) > _CARRIED * len(moving):
            step_d *= moving
            step_q *= moving
        else:
            done = np.flatnonzero(~moving)
            result[:, voxels[done]] = state[: len(result)].take(done, axis=1)
            if len(done) == len(voxels):
                break
            keep = at_least_two(np.flatnonzero(moving))
            curves, state = curves.take(keep), state.take(keep, axis=1)
            voxels, radius, step_d, step_q = voxels[keep], radius[keep], step_d[keep], step_q[keep]
        trial = _probe(
            curves, limits, (state[0] + step_d).clip(*limits.d), (state[2] + step_q).clip(*limits.q)
        )
        worse = np.flatnonzero(~(trial[4] < state[4]))
        trial[:, worse] = state[:, worse]
        radius = np.minimum(1.5 * radius, 1)
        radius[worse] = 0.25 * np.maximum(np.abs(step_d[worse]), np.abs(step_q[worse]))
        state = trial
    return Optimum(*result)


def with_uncertainty(
    curves: Curves,
    limits: Limits,
    d: np.ndarray,
    f: np.ndarray,
    q: np.ndarray,
    s0: np.ndarray,
    variance: np.ndarray,
) -> Estimate:
    """SDs from the curvature at the estimate. None exceeds that of a uniform spread over the bounds."""
    at = tangent_at(curves, limits, d, q, f)
    precision = at.normal() / (variance + LEAST_RSS)
    for axis, (low, high) in enumerate(limits):
        precision[axis, axis] += 12 / max(high - low, 1e-9) ** 2
    covariance, slopes = inverse(precision), at.s0_slopes()
    s0_variance = variance / at.norm + np.abs(dot(dot(covariance, slopes), slopes))
    d_sd, f_sd, q_sd = (np.sqrt(covariance[axis, axis]) for axis in range(3))
    d_star = np.exp(q)
    return Estimate(d, f, d_star, s0, d_sd, f_sd, d_star * q_sd, np.sqrt(s0_variance))


def _grid_start(curves: Curves, limits: Limits, between: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The best node. With `between`, D is interpolated, which saves a precise descent a step."""
    d, q = nodes(limits.d, _GRID_D), np.unique(nodes(limits.q, _GRID_Q))
    slow, fast = exponential(curves.b, d).T, exponential(curves.b, np.exp(q)).T
    weights, signal = curves.root**2, curves.y * curves.root
    ss, ys, yf = per_voxel(slow * slow, weights), per_voxel(slow, signal), per_voxel(fast, signal)
    explained = np.empty((len(q), len(d), len(curves)), np.float32)
    for row, decay in enumerate(fast):
        sf, ff = per_voxel(slow * decay, weights), dot(decay * decay, weights)
        explained[row] = _explained(ss, sf, ff, ys, yf[row], limits.f)
    # Without perfusion every D* ties, and the slowest is taken.
    at_q = len(q) - 1 - first_axis_argmax(explained.max(axis=1)[::-1])
    if not between:
        return d[pick(first_axis_argmax(explained.swapaxes(0, 1)), at_q)], q[at_q]
    first, flat = at_q * explained[0].size + np.arange(len(curves)), explained.ravel()
    position = peak_position(np.array([flat[row * len(curves) :].take(first) for row in range(len(d))]))
    return (d[0] + (d[1] - d[0]) * position).clip(*limits.d), q[at_q]


def _explained(
    ss: np.ndarray, sf: np.ndarray, ff: np.ndarray, ys: np.ndarray, yf: np.ndarray, limits: Range
) -> np.ndarray:
    """The sum of squares that the best mix explains: quicker than by Pair, and precise enough to rank."""
    gap = ss - sf
    apart = gap + (ff - sf)
    change = yf - ys
    f = gap * ys
    total = apart * ys
    total += gap * change
    f += ss * change
    f /= total.clip(1e-12, np.inf, out=total)
    f.clip(*limits, out=f)
    change *= f
    change += ys
    change *= change
    norm = np.multiply(f, apart, out=total)
    norm -= 2 * gap
    norm *= f
    norm += ss
    return np.divide(change, norm, out=change)


def _probe(curves: Curves, limits: Limits, d: np.ndarray, q: np.ndarray) -> np.ndarray:
    """An Optimum's rows, then the gradient and curvature in (d, q) when f follows as far as it may."""
    at = tangent_at(curves, limits, d, q)
    follows = ((at.f > limits.f[0]) & (at.f < limits.f[1])) / at.h_ff
    by_d, by_q = at.h_df * follows, at.h_fq * follows
    h_dd = np.maximum(at.h_dd - by_d * at.h_df, ROUNDING * at.h_dd)
    h_dq, h_qq = at.h_dq - by_d * at.h_fq, at.h_qq - by_q * at.h_fq
    bend_d, bend_q = at.bending()
    h_dd += np.maximum(bend_d, -0.5 * h_dd) + TINY
    shared = h_dq * h_dq / h_dd
    own = np.maximum(h_qq - shared, ROUNDING * at.h_qq)
    own = np.maximum(h_qq - shared + bend_q, 0.02 * own) + TINY
    g_d, g_q = at.g_d - by_d * at.g_f, at.g_q - by_q * at.g_f
    return np.array([d, at.f, q, at.s0, at.rss, g_d, g_q, h_dd, h_dq, shared + own, own])


def _step(state: np.ndarray, radius: np.ndarray, limits: Limits) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The least point of the quadratic model within the bounds and the trust region, and what it gains."""
    d, _, q, _, _, g_d, g_q, h_dd, h_dq, h_qq, own = state
    low_d, high_d = np.maximum(limits.d[0] - d, -radius), np.minimum(limits.d[1] - d, radius)
    low_q, high_q = np.maximum(limits.q[0] - q, -radius), np.minimum(limits.q[1] - q, radius)
    step_q = np.minimum(np.maximum((g_q - h_dq * g_d / h_dd) / own, low_q), high_q)
    step_d = np.minimum(np.maximum((g_d - h_dq * step_q) / h_dd, low_d), high_d)
    step_q = np.minimum(np.maximum((g_q - h_dq * step_d) / h_qq, low_q), high_q)
    gain = step_d * (2 * (g_d - h_dq * step_q) - h_dd * step_d) + step_q * (2 * g_q - h_qq * step_q)
    return step_d, step_q, gain
