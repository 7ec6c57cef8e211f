"""The contrast-to-noise ratio of niceDWI between two regions, over all a_c and b_c."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from oncomri.adc.result import MAX_A_C, MAX_B_C, ADCFit
from oncomri.blocks import product, spans
from oncomri.errors import InputError
from oncomri.plots import Surface
from oncomri.series import checked_mask

A_C_GRID = np.linspace(0, MAX_A_C, 51)
B_C_GRID = np.linspace(0, MAX_B_C, 51)
MIN_VOXELS = 5


@dataclass(frozen=True, eq=False)
class CNRSurface:
    """`cnr[m, n]` belongs to `a_c[m]` and `b_c[n]`. It is NaN where the image is flat."""

    a_c: np.ndarray
    b_c: np.ndarray
    cnr: np.ndarray

    @property
    def best(self) -> tuple[float, float, float]:
        """(a_c, b_c, CNR) at the peak."""
        m, n = np.unravel_index(np.nanargmax(self.cnr), self.cnr.shape)
        return float(self.a_c[m]), float(self.b_c[n]), float(self.cnr[m, n])

    def plots(self) -> list[Surface]:
        return [Surface("CNR of niceDWI", "b_c (s/mm²)", "a_c (s/mm²)", self.b_c, self.a_c, self.cnr)]


def cnr_from_one_scan(
    fit: ADCFit, target: ArrayLike, reference: ArrayLike, a_c: ArrayLike = A_C_GRID, b_c: ArrayLike = B_C_GRID
) -> CNRSurface:
    """|difference of the regions' means| over the root of their mean variance.

    The variance is that between a region's voxels: its noise, and its texture, which hides contrast as well.
    """
    a_c, b_c = np.asarray(a_c, float), np.asarray(b_c, float)
    means, variances = [], []
    for adc, sigma in (_voxels([fit], region)[0] for region in (target, reference)):
        mean = _mean_image(adc, sigma, a_c, b_c)
        means.append(mean)
        variances.append((_mean_image(2 * adc, 2 * sigma, a_c, b_c) - mean**2) * len(adc) / (len(adc) - 1))
    return _surface(a_c, b_c, means, variances)


def cnr_from_two_scans(
    first: ADCFit,
    second: ADCFit,
    target: ArrayLike,
    reference: ArrayLike,
    a_c: ArrayLike = A_C_GRID,
    b_c: ArrayLike = B_C_GRID,
) -> CNRSurface:
    """The paper's phantom experiment: the noise is the SD of the difference between two scans, over √2."""
    if first.adc.shape != second.adc.shape or not np.allclose(first.ijk_to_ras, second.ijk_to_ras, atol=0.01):
        raise InputError("The two scans must be on the same grid.")
    a_c, b_c = np.asarray(a_c, float), np.asarray(b_c, float)
    means, variances = [], []
    for region in (target, reference):
        one, two = _voxels([first, second], region)
        # A product of two niceDWI images is the niceDWI image of the summed maps.
        mean_1, mean_2, square_1, square_2, cross = (
            _mean_image(maps[0], maps[1], a_c, b_c) for maps in (one, two, 2 * one, 2 * two, one + two)
        )
        count = one.shape[1]
        means.append((mean_1 + mean_2) / 2)
        variances.append((square_1 + square_2 - 2 * cross - (mean_1 - mean_2) ** 2) / 2 * count / (count - 1))
    return _surface(a_c, b_c, means, variances)


def _voxels(fits: list[ADCFit], region: ArrayLike) -> list[np.ndarray]:
    """(ADC, σ) of each fit, over the region's voxels that all of them show."""
    voxels = np.flatnonzero(checked_mask(region, fits[0].adc.shape, "region"))
    for fit in fits:
        voxels = voxels[fit.tissue.take(voxels) & np.isfinite(fit.sigma.take(voxels))]
    if len(voxels) < MIN_VOXELS:
        raise InputError(
            f"A region covers {len(voxels)} fitted voxels of tissue, and a CNR needs {MIN_VOXELS}. "
            "Draw it larger, inside the body."
        )
    return [np.array([fit.adc.take(voxels), fit.sigma.take(voxels)], float) for fit in fits]


def _mean_image(adc: np.ndarray, sigma: np.ndarray, a_c: np.ndarray, b_c: np.ndarray) -> np.ndarray:
    """The mean S_nc at every (a_c, b_c). S_nc is a factor in a_c times one in b_c: a matrix product."""
    total = np.zeros((len(a_c), len(b_c)))
    for span in spans(len(adc), 512):
        total += product(np.exp(np.outer(-a_c, sigma[span])), np.exp(np.outer(adc[span], -b_c)))
    return total / len(adc)


def _surface(
    a_c: np.ndarray, b_c: np.ndarray, means: list[np.ndarray], variances: list[np.ndarray]
) -> CNRSurface:
    variance = (variances[0] + variances[1]) / 2
    # Less than this is the rounding of the sums.
    noisy = variance > 1e-13 * np.maximum(*means) ** 2
    cnr = np.abs(means[0] - means[1]) / np.sqrt(np.where(noisy, variance, np.nan))
    if not (cnr > 0).any():
        raise InputError("The two regions are the same, or hold no noise, so they have no best CNR.")
    return CNRSurface(a_c, b_c, cnr)
