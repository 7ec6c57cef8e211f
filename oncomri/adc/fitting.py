"""Fits an exam: checks the request, chooses the method, and runs it over the voxels."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oncomri.adc import noise, regression
from oncomri.adc.air import find_air
from oncomri.adc.result import ADCFit
from oncomri.adc.shells import Shells
from oncomri.adc.trace import trace_average
from oncomri.blocks import Progress, for_each, map_voxels, slabs, stage
from oncomri.errors import InputError
from oncomri.series import DWISeries, describe

METHODS = ("auto", "iwls", "siwls", "dwls", "ols")
DEFAULT_BOX_MM = 33.6
# With fewer degrees of freedom a voxel's own σ is uncertain by over 22%, which niceDWI shows as speckle.
ENOUGH_DOF = 10
# Shells × voxels in a block. Smaller blocks make threads queue for Python's lock between numpy calls.
BLOCK_VALUES = 3 * 65_536


def fit(
    dwi: DWISeries,
    method: str = "auto",
    mask: ArrayLike | None = None,
    *,
    bvalues: Iterable[float] | None = None,
    trace: bool = False,
    box_mm: float = DEFAULT_BOX_MM,
    box_3d: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
) -> ADCFit:
    """Fit S = S0·exp(−b·ADC) to every voxel of `mask` that has signal, and estimate the SD of the ADC.

    `method` is "iwls", "siwls", "dwls", "ols" (unweighted) or "auto": IWLS from 12 images up, else SIWLS.
    `bvalues` picks the b-values to use, and `trace` first averages to one image for each.
    SIWLS pools the noise over `box_mm`, in-plane unless `box_3d`.
    """
    if bvalues is not None:
        dwi = dwi.select(bvalues)
    if trace:
        dwi = trace_average(dwi, threads)
    method = _checked_method(method, dwi)
    if not 0 <= box_mm < np.inf:
        raise InputError(f"The smoothing box must be 0 mm or wider, not {box_mm:g} mm.")
    inside = dwi.usable(mask)
    shells = Shells(dwi.bvalues, dwi.averages)
    dof = len(dwi.bvalues) - 2
    pooled = method == "siwls" or (method == "ols" and dof < ENOUGH_DOF)

    def kernel(hurry: bool, block: np.ndarray) -> Sequence[Any]:
        if method == "dwls":
            line = regression.direct(shells, block)
        else:
            line = regression.iterative(shells, block, method == "ols", hurry)
        if pooled:
            return line.unsettled, line.adc, line.s0, line.leverage, line.rss, line.dof
        return line.unsettled, line.adc, line.s0, noise.unbiased_sigma(line.leverage, line.rss, line.dof)

    maps, unsettled = (
        [np.empty(dwi.shape, np.float32) for _ in range(5 if pooled else 3)],
        np.zeros(dwi.shape, bool),
    )
    if inside is not None:
        for values in maps:
            values.fill(np.nan)
    size = max(BLOCK_VALUES // max(len(shells.rows), len(dwi.bvalues) // 9), 256)
    # The few awkward voxels would slow every block, so they are gathered for a second pass.
    for hurry, voxels, report in (
        (True, inside, stage(progress, 0, 0.6 if pooled else 1)),
        (False, unsettled, None),
    ):
        fitting = partial(kernel, hurry)
        map_voxels(
            fitting,
            dwi.signal,
            [unsettled, *maps],
            block_size=size,
            mask=voxels,
            threads=threads,
            progress=report,
        )
    mean_b = float(dwi.bvalues.mean())
    if pooled:
        widths = [max(round(box_mm / step), 1) for step in dwi.spacing[0 if box_3d else 1 :]]
        _pool(maps, widths, mean_b, dof == 0, threads, stage(progress, 0.6, 1))
    adc, s0, sigma = maps[:3]
    return ADCFit(
        adc=adc,
        sigma=sigma,
        s0=s0,
        ijk_to_ras=dwi.ijk_to_ras,
        method=method,
        bvalues=tuple(dwi.bvalues.tolist()),
        noise="local variation" if dof == 0 else "pooled residuals" if pooled else "residuals",
        averages=None if dwi.averages is None else tuple(dwi.averages.tolist()),
        trace=trace,
        box_mm=box_mm if pooled else None,
        box_3d=box_3d and pooled,
        unfitted=_count_unfitted(adc, sigma, dwi.measured, inside),
    )


def _checked_method(method: str, dwi: DWISeries) -> str:
    if method not in METHODS:
        raise InputError(f"There is no ADC method '{method}'. Choose from {', '.join(METHODS)}.")
    b = dwi.bvalues
    if np.ptp(b) <= 0.05 * b.max():
        raise InputError(
            f"An ADC needs two distinct b-values, but there is only one (b = {describe(b)} s/mm²). "
            "Add images at another b-value, or correct the b-values."
        )
    if method == "dwls":
        shells = Shells(b, dwi.averages)
        if shells.sizes.min() < 3:
            raise InputError(
                f"DWLS needs 3 or more images at every b-value, but the exam has b = {describe(b)} s/mm². "
                "Use the method 'auto'."
            )
    if method in ("iwls", "siwls") and len(b) == 2:
        raise InputError(
            f"{method.upper()} needs 3 or more images, since two leave no residual. Use the method 'auto', "
            "which takes the noise from the image's local variation."
        )
    if method == "auto":
        return "iwls" if len(b) - 2 >= ENOUGH_DOF else "siwls"
    return method


def _pool(
    maps: list[np.ndarray],
    widths: list[int],
    mean_b: float,
    two_images: bool,
    threads: int | None,
    progress: Progress | None,
) -> None:
    """Turn the leverage map into σ_ADC."""

    def pool(slab: slice) -> None:
        adc, s0, leverage, rss, dof = (values[slab] for values in maps)
        with np.errstate(all="ignore"):
            air = find_air(adc, s0, mean_b)
            if two_images:
                rss, dof = noise.local_residuals(adc, leverage, air, widths)
            leverage[...] = noise.pooled_sigma(leverage, rss, np.fmax(dof, 0), air, widths)

    for_each(pool, [slice(None)] if len(widths) == 3 else slabs(maps[0].shape), threads, progress)


def _count_unfitted(
    adc: np.ndarray, sigma: np.ndarray, measured: np.ndarray | None, inside: np.ndarray | None
) -> dict[str, int]:
    unmeasured = 0 if measured is None else adc.size - np.count_nonzero(measured)
    skipped = 0 if inside is None else adc.size - np.count_nonzero(inside)
    without_adc = np.count_nonzero(np.isnan(adc))
    counts = {
        "not measured": unmeasured,
        "outside the mask": skipped - unmeasured,
        "signal at fewer than two b-values": without_adc - skipped,
        "an ADC but no residual for its uncertainty": np.count_nonzero(np.isnan(sigma)) - without_adc,
    }
    return {reason: int(count) for reason, count in counts.items() if count}
