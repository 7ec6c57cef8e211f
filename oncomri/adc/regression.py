"""Straight-line fits of ln S = ln S0 − b·ADC to a block of voxels.

Inside this file b is scaled to x in [0, 1], `decay` is ADC × the range of b, and y is ln S relative to the
lowest shell. That shell then has x = y = 0 and a constant weight, and drops out of most sums.
"""

from dataclasses import dataclass

import numpy as np

from oncomri.adc.shells import LogSignal, Shells
from oncomri.blocks import at_least_two

# Of the last step in decay: 3e-7 mm²/s over a range of 1000 s/mm². The error left is a fraction of it.
TOLERANCE = 3e-4
MAX_ITERATIONS = 30
# Nearly every voxel, air too, has converged by then; only the rest are gathered for more.
ITERATIONS_ON_ALL = 3
# The few voxels that need more are better fitted together, than in ever smaller calls for each block.
HURRIED_ITERATIONS = 6
# Keeps the weights within float32. No tissue comes near either end.
WEIGHT_DECAY_RANGE = (-4.0, 40.0)


@dataclass
class Line:
    """A fitted block. The variance of `adc` is `leverage` × the noise variance of one unaveraged image.

    `rss` is the weighted residual sum of squares, in signal units, and has `dof` degrees of freedom.
    `unsettled` marks the voxels that a fit in a hurry has left unfinished.
    """

    adc: np.ndarray
    s0: np.ndarray
    leverage: np.ndarray
    rss: np.ndarray
    dof: np.ndarray
    unsettled: np.ndarray | bool = False


class _Sums:
    """The five sums of a weighted line fit, ready for any further weight on the upper shells."""

    def __init__(self, x: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        self.x = x[1:]
        self.lowest_weight = np.broadcast_to(weight[0], y.shape[1:])
        self.terms = np.empty((5, len(x) - 1, y.shape[1]), np.float32)
        w, wx, wxx, wy, wxy = self.terms
        w[...] = weight[1:]
        np.multiply(w, self.x, out=wx)
        np.multiply(wx, self.x, out=wxx)
        np.multiply(w, y[1:], out=wy)
        np.multiply(wx, y[1:], out=wxy)

    def keep(self, voxels: np.ndarray) -> "_Sums":
        subset = object.__new__(_Sums)
        subset.x, subset.lowest_weight = self.x, self.lowest_weight[voxels]
        subset.terms = self.terms.take(voxels, axis=2)
        return subset

    def signal_weights(self, decay: np.ndarray) -> np.ndarray:
        """The squared fitted signal of each upper shell, relative to the lowest."""
        weights = np.clip(decay, *WEIGHT_DECAY_RANGE) * (-2 * self.x)
        return np.exp(weights, out=weights)

    def total(self, weights: np.ndarray | None = None) -> np.ndarray:
        sums = self.terms.sum(axis=1) if weights is None else np.einsum("tsv,sv->tv", self.terms, weights)
        sums[0] += self.lowest_weight
        return sums

    def reweighted_decay(self, decay: np.ndarray) -> np.ndarray:
        return _decay(self.total(self.signal_weights(decay)))


def _determinant(sums: np.ndarray) -> np.ndarray:
    w, wx, wxx = sums[:3]
    determinant = w * wxx
    determinant -= wx * wx
    return determinant


def _decay(sums: np.ndarray) -> np.ndarray:
    w, wx, _, wy, wxy = sums
    decay = wx * wy
    decay -= w * wxy
    decay /= _determinant(sums)
    return decay


def _intercept(sums: np.ndarray, decay: np.ndarray) -> np.ndarray:
    return (sums[3] + decay * sums[1]) / sums[0]


def _secant(guess: np.ndarray, step: np.ndarray, last_guess: np.ndarray, last_step: np.ndarray) -> np.ndarray:
    """The next guess at the fixed point of reweighting, which plain repetition nears only linearly."""
    # Always along the step, so that it settles only where repetition would. The tiny term avoids 0/0.
    gain = np.abs(guess - last_guess) / (np.abs(step - last_step) + np.float32(1e-30))
    return guess + step * gain.clip(0.1, 4)


def _iterate(sums: _Sums, start: np.ndarray, iterations: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """IWLS from `start`: the last weights, their sums, and the voxels that have yet to converge."""
    last_guess, guess = start, sums.reweighted_decay(start)
    last_step = guess - start
    for _ in range(ITERATIONS_ON_ALL - 2):
        step = sums.reweighted_decay(guess) - guess
        last_guess, guess, last_step = guess, _secant(guess, step, last_guess, last_step), step
    weights = all_weights = sums.signal_weights(guess)
    totals = all_totals = sums.total(weights)
    voxels, unsettled = None, np.zeros(len(start), bool)
    for left in reversed(range(iterations - ITERATIONS_ON_ALL + 1)):
        step = _decay(totals) - guess
        moving = at_least_two(np.flatnonzero(np.abs(step) > TOLERANCE))
        if not len(moving):
            break
        voxels = moving if voxels is None else voxels[moving]
        if not left:
            unsettled[voxels] = True
            break
        sums, guess, step = sums.keep(moving), guess[moving], step[moving]
        last_guess, guess, last_step = (
            guess,
            _secant(guess, step, last_guess[moving], last_step[moving]),
            step,
        )
        weights = sums.signal_weights(guess)
        totals = sums.total(weights)
        all_weights[:, voxels], all_totals[:, voxels] = weights, totals
    return all_weights, all_totals, unsettled


def _unweighted_decay(shells: Shells, logs: LogSignal, totals: np.ndarray) -> np.ndarray:
    decay = _decay(totals)
    if logs.count is not shells.sizes:
        # NaN marks the voxel as unfitted in everything computed from it.
        decay += np.float32(0) / shells.spans_two_bvalues(logs.count > 0)
    return decay


def _s0(shells: Shells, logs: LogSignal, intercept: np.ndarray, decay: np.ndarray) -> np.ndarray:
    return np.exp(logs.mean[0] + intercept + decay * (shells.lowest_b / shells.b_range))


def iterative(shells: Shells, block: np.ndarray, unweighted: bool = False, hurry: bool = False) -> Line:
    """IWLS: each image weighs its averages × its squared fitted signal.

    With `unweighted`, the line is the ordinary one. Its noise still comes from the weighted residuals, and
    its leverage allows for the noise of ln S growing as the signal falls.
    """
    logs = shells.summarise(block, hurry)
    y = logs.mean - logs.mean[0]
    weight = logs.count * shells.averages
    sums = _Sums(shells.x, y, weight)
    plain = (_Sums(shells.x, y, logs.count) if unweighted else sums).total()
    start = _unweighted_decay(shells, logs, plain)
    weights, totals, unsettled = _iterate(sums, start, HURRIED_ITERATIONS if hurry else MAX_ITERATIONS)
    decay = _decay(totals)
    intercept = _intercept(totals, decay)

    squares = decay * shells.x
    squares += y
    squares -= intercept
    np.square(squares, out=squares)
    squares *= logs.count
    squares += logs.scatter
    squares *= shells.averages
    squares[1:] *= weights
    lowest_signal_squared = np.exp(2 * (logs.mean[0] + intercept))
    rss = squares.sum(axis=0) * lowest_signal_squared

    if unweighted:
        influence = np.square((shells.x * plain[0] - plain[1]) / _determinant(plain))
        influence *= logs.count / shells.averages
        leverage = influence[0] + (influence[1:] / weights).sum(axis=0)
        decay, intercept = start, _intercept(plain, start)
    else:
        leverage = totals[0] / _determinant(totals)
    leverage /= lowest_signal_squared * shells.b_range**2
    dof = logs.count.sum(axis=0) - 2
    return Line(
        decay / shells.b_range,
        _s0(shells, logs, intercept, decay),
        leverage,
        rss,
        dof,
        unsettled | logs.skipped,
    )


def direct(shells: Shells, block: np.ndarray) -> Line:
    """DWLS: each image weighs the inverse variance of its shell's repeats, so the noise variance is 1."""
    logs = shells.summarise(block)
    # Repeats that happen to be equal would weigh infinitely. None is known better than its rounding.
    rounding = np.exp(-2 * logs.mean) / 12 if block.dtype.kind in "iu" else np.float32(1e-12)
    variance = np.fmax(logs.scatter / (logs.count - 1), rounding)
    present = logs.count > 1
    weight = present * logs.count / variance
    # Any shell may hold nearly all the weight, so these sums are centred.
    total = weight.sum(axis=0)
    mean_x = (weight * shells.x).sum(axis=0) / total
    y = logs.mean - logs.mean[0]
    mean_y = (weight * y).sum(axis=0) / total
    offset = shells.x - mean_x
    spread = (weight * offset * offset).sum(axis=0)
    decay = (weight * offset * (mean_y - y)).sum(axis=0) / spread
    decay += np.float32(0) / shells.spans_two_bvalues(present)
    dof = (present * logs.count).sum(axis=0) - 2
    s0 = _s0(shells, logs, mean_y + decay * mean_x, decay)
    return Line(decay / shells.b_range, s0, 1 / (spread * shells.b_range**2), dof + 0 * decay, dof)
