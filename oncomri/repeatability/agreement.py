"""The within-subject coefficient of variation (wCV), as a fraction, over the pairs that are complete."""

import numpy as np
from numpy.typing import ArrayLike


def wcv(first: ArrayLike, second: ArrayLike) -> float:
    """sqrt(mean(d² / 2m²)), with each pair's own mean m. Pairs of two zeros have no CV and are left out."""
    first, second = np.asarray(first, float), np.asarray(second, float)
    if (first < 0).any() or (second < 0).any():
        return np.nan
    means = (first + second) / 2
    known = means > 0
    return _within((first - second)[known] / means[known])


def pooled_wcv(first: ArrayLike, second: ArrayLike) -> float:
    """sqrt(mean(d²) / 2) / μ, with the mean μ of all pairs."""
    differences = relative_differences(np.asarray(first, float), np.asarray(second, float))
    return _within(differences[np.isfinite(differences)])


def relative_differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """d / μ for each pair, NaN where it is incomplete."""
    means = (first + second) / 2
    means = means[np.isfinite(means)]
    return (first - second) / (means.mean() if means.sum() > 0 else np.nan)


def _within(differences: np.ndarray) -> float:
    return float(np.sqrt(np.mean(differences**2) / 2)) if len(differences) else np.nan
