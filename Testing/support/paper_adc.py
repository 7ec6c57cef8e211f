"""The niceDWI paper's fits in their plain matrix form: float64, einsum, and a 2 × 2 inverse per voxel."""

import numpy as np
from scipy.special import gammaln


def c(k):
    return np.sqrt(2 / k) * np.exp(gammaln((k + 1) / 2) - gammaln(k / 2))


def weighted(design, logs, weights):
    covariance = np.linalg.inv(np.einsum("ni,nv,nj->vij", design, weights, design))
    return np.einsum("vij,nj,nv->vi", covariance, design, weights * logs), covariance


def iwls(signal, bvalues, iterations=5, averages=None):
    """For signal (n, voxels): ADC, S0, the leverage A11, and the noise variance."""
    logs = np.log(signal.astype(float))
    design = np.column_stack([bvalues, np.ones(len(bvalues))])
    alpha = np.einsum("in,nv->vi", np.linalg.pinv(design), logs)
    for _ in range(iterations):
        weights = np.exp(2 * np.einsum("ni,vi->nv", design, alpha))
        if averages is not None:
            weights *= np.asarray(averages)[:, None]
        alpha, covariance = weighted(design, logs, weights)
    residuals = logs - np.einsum("ni,vi->nv", design, alpha)
    variance = np.einsum("nv,nv,nv->v", residuals, weights, residuals) / (len(bvalues) - 2)
    return -alpha[:, 0], np.exp(alpha[:, 1]), covariance[:, 0, 0], variance


def dwls(signal, bvalues):
    """ADC and the uncorrected σ."""
    logs = np.log(signal.astype(float))
    weights = np.array([1 / logs[bvalues == b].var(axis=0, ddof=1) for b in bvalues])
    alpha, covariance = weighted(np.column_stack([bvalues, np.ones(len(bvalues))]), logs, weights)
    return -alpha[:, 0], np.sqrt(covariance[:, 0, 0])
