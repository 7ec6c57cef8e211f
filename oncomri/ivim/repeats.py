"""What repeated images tell `auto`: how noise differs between b-values, and where the model is at fault."""

import numpy as np

from oncomri.ivim.curves import TINY, Curves

# A variance between b-values of ln(scatter), beyond chance, that even noise does not reach near its floor.
_UNEVEN = 0.05
_FEWEST_VOXELS = 30
_ITERATIONS = 4
# How often noise alone passes for a misfit.
_FALSE_MISFIT = 0.01


def uneven(samples: list[Curves]) -> bool:
    """Whether a voxel's scatter surely differs between b-values, as where blood pulsates at low b only."""
    from scipy.special import digamma, polygamma

    excesses = [np.empty(0)]
    for curves in samples:
        if curves.repeats is not None:
            squares, dof = curves.repeats
            known, half = (squares > 1e-12) & (dof > 0), dof.clip(1, np.inf) / 2
            count = known.sum(axis=0)
            logs = known * (np.log(squares + TINY) - digamma(half))
            spread = (known * (logs - logs.sum(axis=0) / count) ** 2).sum(axis=0) / (count - 1)
            excesses.append((spread - (known * polygamma(1, half)).sum(axis=0) / count)[count > 1])
    excess = np.concatenate(excesses)
    return len(excess) >= _FEWEST_VOXELS and bool(
        excess.mean() - 3 * excess.std() / len(excess) ** 0.5 > _UNEVEN
    )


def typical_scatter(curves: Curves) -> np.ndarray:
    """The scatter that the mean precision of the b-values implies.

    A plain sum would let one restless b-value discredit the quiet ones, and leave the voxel to the prior.
    The mean is by maximum likelihood, for precisions that vary as widely as χ² of one degree of freedom.
    """
    assert curves.repeats is not None
    squares, dof = curves.repeats
    total = dof.sum(axis=0)
    variance = curves.scatter / (total + TINY)
    for _ in range(_ITERATIONS):
        weight = 1 / (squares + variance + 1e-12)
        variance = (weight * squares).sum(axis=0) / ((weight * dof).sum(axis=0) + TINY)
    return variance * total


def mean_scatter(curves: Curves) -> np.ndarray:
    """The scatter that the mean variance of the b-values implies. The error of a fit follows this one."""
    assert curves.repeats is not None
    squares, dof = curves.repeats
    return (squares / dof.clip(1, np.inf)).sum(axis=0) * dof.sum(axis=0) / (np.sign(dof).sum(axis=0) + TINY)


def misfit_share(curves: Curves, rss: np.ndarray, parameters: int) -> np.ndarray:
    """The share of the best fit's squared error that the scatter of repeats surely cannot explain."""
    from scipy.special import fdtri

    assert curves.repeats is not None
    lack = (curves.root > 0).sum(axis=0) - parameters
    pure = curves.repeats.dof.sum(axis=0)
    chance = fdtri(lack, pure, 1 - _FALSE_MISFIT) * lack / pure
    # Without a spare b-value or a repeat this is NaN, and nothing can be told.
    return np.fmax(1 - chance.astype(np.float32) * curves.scatter / rss, 0)
