"""The power x^θ that makes the noise of repeat pairs independent of their level."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from oncomri.errors import InputError

MIN_PAIRS = 5
MAX_THETA = 5.0
# Zero has no logarithm and no negative power.
MIN_THETA_WITH_ZEROS = 0.01
_HALF_CHI_SQUARED_95 = 1.92


@dataclass(frozen=True, eq=False)
class PowerFit:
    """θ and its 95% interval. `used` marks the pairs behind it; `zeros` counts those left out for a zero.

    Their levels have the geometric mean `scale`, and their logarithms the standard deviation `log_sd`.
    """

    theta: float
    interval: tuple[float, float]
    used: np.ndarray
    zeros: int
    scale: float
    log_sd: float


def transform(values: ArrayLike, theta: float | np.ndarray) -> np.ndarray:
    """(x^θ − 1)/θ: x^θ up to scale and offset, but rising for every θ, and ln x at θ = 0."""
    values = np.asarray(values, float)
    if np.ndim(theta) == 0 and theta == 1:
        return values - 1
    with np.errstate(all="ignore"):
        logs = np.log(values)
        return np.where(theta == 0, logs, np.expm1(theta * logs) / theta)


def restore(transformed: np.ndarray, theta: float) -> np.ndarray:
    """The inverse of `transform`. Past the end of its range, that is 0 or infinity."""
    with np.errstate(divide="ignore", over="ignore"):
        return np.exp(np.log1p(np.maximum(theta * transformed, -1)) / theta if theta else transformed)


def fit_power(first: ArrayLike, second: ArrayLike, *, keep_zeros: bool = False) -> PowerFit:
    """Maximise ℓ(θ) = −(N/2) ln mean(d²) + (θ − 1) Σ ln m, where d is a pair's transformed difference.

    The level m is the pair's geometric mean, so pairs with a zero are left out, as are those with a NaN.
    `keep_zeros` is for a variable that is often truly 0: m is the arithmetic mean, and only pairs of two
    zeros are left out.
    """
    pairs = _checked(first, second)
    complete = ~np.isnan(pairs).any(axis=0)
    levels = pairs.mean(axis=0) if keep_zeros else np.sqrt(pairs).prod(axis=0)
    used = levels > 0
    if used.sum() < MIN_PAIRS:
        raise InputError(
            f"The power transform needs {MIN_PAIRS} or more pairs of values above 0, and there are "
            f"{used.sum()}. Add pairs."
        )
    logs = np.log(levels[used])
    scale = float(np.exp(logs.mean()))
    # In units of the geometric mean Σ ln m is 0, and no power overflows.
    one, other = pairs[:, used] / scale
    if np.allclose(one, other, rtol=1e-12, atol=0):
        raise InputError("The two values are equal in every pair, so they show no noise. Give real repeats.")

    def likelihood(thetas: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            squares = (transform(one, thetas[:, None]) - transform(other, thetas[:, None])) ** 2
            return np.nan_to_num(-len(one) / 2 * np.log(squares.mean(axis=1)), nan=-np.inf, posinf=-np.inf)

    lowest = MIN_THETA_WITH_ZEROS if (pairs == 0).any() else -MAX_THETA
    theta = _peak(likelihood, lowest, MAX_THETA)
    edge = likelihood(np.array([theta]))[0] - _HALF_CHI_SQUARED_95
    low, high = (_peak(lambda t: -abs(likelihood(t) - edge), theta, end) for end in (lowest, MAX_THETA))
    return PowerFit(theta, (low, high), used, int(complete.sum() - used.sum()), scale, float(logs.std()))


def _checked(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    try:
        pairs = np.array([first, second], float)
    except (TypeError, ValueError):
        pairs = np.empty(0)
    if pairs.ndim != 2:
        raise InputError("The first and the second values must be two lists of numbers, of equal length.")
    wrong = (pairs < 0) | np.isinf(pairs)
    if wrong.any():
        pair, visit = np.argwhere(wrong.T)[0]
        raise InputError(
            f"Pair {pair + 1} holds {pairs[visit, pair]:g}. A power transform needs finite values that are "
            "not negative: correct or remove the pair."
        )
    return pairs


def _peak(score: Callable[[np.ndarray], np.ndarray], start: float, stop: float) -> float:
    """Search ever finer grids. ℓ is concave, so there is one peak."""
    for _ in range(5):
        grid = np.linspace(start, stop, 21)
        best = int(score(grid).argmax())
        start, stop = grid[max(best - 1, 0)], grid[min(best + 1, 20)]
    return float(grid[best])
