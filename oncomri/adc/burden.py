"""Tumour burden from a thresholded image: total diffusion volume and global ADC."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from oncomri.adc.result import ADCFit
from oncomri.series import checked_mask


@dataclass(frozen=True)
class Burden:
    """`volume_ml` is the total diffusion volume. The ADCs, in mm²/s, are over its fitted voxels."""

    voxels: int
    volume_ml: float
    median_adc: float
    mean_adc: float
    sd_adc: float


def burden(fit: ADCFit, mask: ArrayLike) -> Burden:
    values = fit.adc[checked_mask(mask, fit.adc.shape)].astype(float)
    fitted = values[np.isfinite(values)]
    return Burden(
        voxels=len(values),
        volume_ml=len(values) * abs(float(np.linalg.det(fit.ijk_to_ras[:3, :3]))) / 1000,
        median_adc=float(np.median(fitted)) if len(fitted) else np.nan,
        mean_adc=float(fitted.mean()) if len(fitted) else np.nan,
        sd_adc=float(fitted.std(ddof=1)) if len(fitted) > 1 else np.nan,
    )


def suggest_threshold(fit: ADCFit, kind: str, a_c: float, b_c: float) -> float:
    """A starting point for the reader to edit from: half of the brightest tissue."""
    return fit.white_level(kind, a_c, b_c) / 2
