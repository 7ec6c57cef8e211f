"""Tumour burden from a thresholded image: total diffusion volume and global ADC."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oncomri.adc.result import ADCFit
from oncomri.errors import InputError
from oncomri.masks import TOTAL, Masks, union
from oncomri.series import checked_mask, voxel_ml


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
        volume_ml=len(values) * voxel_ml(fit.ijk_to_ras),
        median_adc=float(np.median(fitted)) if len(fitted) else np.nan,
        mean_adc=float(fitted.mean()) if len(fitted) else np.nan,
        sd_adc=float(fitted.std(ddof=1)) if len(fitted) > 1 else np.nan,
    )


def burden_table(fit: ADCFit, segments: Masks) -> dict[str, list[Any]]:
    """Columns with a row for each named mask, and a total that counts overlapping voxels once."""
    segments = [(name, checked_mask(mask, fit.adc.shape)) for name, mask in segments]
    rows = [(name, burden(fit, mask)) for name, mask in segments]
    if len(rows) > 1:
        rows.append((TOTAL, burden(fit, union(segments, fit.adc.shape))))
    return {
        "Segment": [name for name, _ in rows],
        "Volume (ml)": [row.volume_ml for _, row in rows],
        "Median ADC (mm²/s)": [row.median_adc for _, row in rows],
        "Mean ADC (mm²/s)": [row.mean_adc for _, row in rows],
        "SD (mm²/s)": [row.sd_adc for _, row in rows],
        "Voxels": [row.voxels for _, row in rows],
    }


def above_threshold(image: np.ndarray, threshold: float) -> np.ndarray:
    if not threshold > 0:
        raise InputError(f"The threshold must be above 0, which is the background, not {threshold:g}.")
    mask = image >= threshold
    if not mask.any():
        raise InputError(
            f"No voxel reaches the threshold {threshold:.4g}; the brightest is {image.max():.4g}."
        )
    return mask
