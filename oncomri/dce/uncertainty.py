"""Standard errors of the Tofts parameters, from the model's tangent at the fit."""

import numpy as np

from oncomri.dce.lattice import DELAY_RANGE


def standard_errors(
    gram: np.ndarray,
    variance: np.ndarray,
    drift: np.ndarray | None,
    ktrans: np.ndarray,
    kep: np.ndarray,
    vp: np.ndarray | None,
    fit_delay: bool,
) -> tuple[np.ndarray, ...]:
    """Those of Ktrans, ve, vp and delay, with rates in 1/s. `vp` is None for the plain model.

    `gram` is the lattice's, and `variance` that of a sample. `drift` holds the products with L, U, P and D of
    an error common to all frames. The four curves' coefficients change by
    δve + Ktrans·δdelay, ve·δln kep, δvp − Ktrans·δdelay and vp·δdelay.
    """
    size = 2 + (vp is not None) + fit_delay
    entry = np.zeros((4, 4), int)
    entry[np.triu_indices(4)] = entry.T[np.triu_indices(4)] = range(10)
    inverse = _inverted(gram[entry[:size, :size]])
    covariance = inverse * variance
    if drift is not None:
        response = (inverse * drift[:size]).sum(axis=1)
        covariance += response * response[:, None]

    # δdelay is the last coefficient over `lever`.
    if not fit_delay:
        lever = np.full_like(ktrans, np.inf)
    elif vp is None:
        lever = -ktrans
    else:
        # Near vp = 0 the tangent leaves the delay free, and the next term, Ktrans·δdelay²/2, holds it.
        lever = (vp + np.sqrt(vp * vp + 2 * ktrans * np.sqrt(np.abs(covariance[3, 3])))) / 2
    delay = np.fmin(np.sqrt(np.abs(covariance[-1, -1])) / np.abs(lever), np.ptp(DELAY_RANGE))
    coupling = np.where(ktrans > 0, ktrans / lever, 0)

    def spread(own: np.ndarray, shared: np.ndarray) -> np.ndarray:
        return np.sqrt(np.abs(own + coupling * (2 * shared + coupling * covariance[-1, -1])))

    both = covariance[0] + covariance[1]
    return (
        kep * spread(both[0] + both[1], -both[-1]),
        spread(covariance[0, 0], -covariance[0, -1]),
        np.zeros_like(kep) if vp is None else spread(covariance[2, 2], covariance[2, -1]),
        delay,
    )


def _inverted(matrices: np.ndarray) -> np.ndarray:
    """Gauss-Jordan in place on positive definite (n, n, voxels): far quicker than LAPACK for each voxel."""
    for n, row in enumerate(matrices):
        pivot = 1 / row[n]
        row[n] = 1
        row *= pivot
        for m, other in enumerate(matrices):
            if m != n:
                factor = other[n].copy()
                other[n] = 0
                other -= factor * row
    return matrices
