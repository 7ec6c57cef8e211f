"""Runs the chosen steps in order."""

from oncomri.blocks import Progress, stage
from oncomri.errors import InputError
from oncomri.preprocess import denoising
from oncomri.preprocess.registration import KINDS, Series, register

MOTION = ("none", *KINDS)
_DENOISING_SHARE = 0.25


def prepare(
    series: Series,
    *,
    denoise: bool = False,
    motion: str = "none",
    threads: int | None = None,
    progress: Progress | None = None,
) -> Series:
    """Denoise, then correct motion, as asked. Resampling first would leave noise that is no longer Rician.

    Motion is judged against the noise, so it is measured in the images as they were acquired.
    """
    acquired = series
    if motion not in MOTION:
        raise InputError(f"There is no motion correction {motion!r}. Choose from {', '.join(MOTION)}.")
    split = 0.0 if not denoise else 1.0 if motion == "none" else _DENOISING_SHARE
    if denoise:
        series = denoising.denoise(series, threads=threads, progress=stage(progress, 0, split))  # type: ignore[arg-type, assignment]
    if motion != "none":
        series = register(series, motion, guide=acquired, threads=threads, progress=stage(progress, split, 1))
    return series
