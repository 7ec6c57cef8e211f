"""Input functions and the Tofts model. Times are in s, concentrations in mM and Ktrans in 1/min."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from oncomri.errors import InputError
from oncomri.series import checked_times

Plasma = Callable[[np.ndarray], np.ndarray]
"""The plasma concentration at any times."""

STANDARD_DOSE = 0.1
# s. An input given as a function counts from this long before the first frame.
LEAD_IN = 20.0
# s. The convolution is exact for an input that is straight over this step.
_FINE_STEP = 0.125
_MOST_FINE_STEPS = 30_000


def parker(times: ArrayLike, arrival: float = 0.0, dose: float = STANDARD_DOSE) -> np.ndarray:
    """The population curve of whole blood, 0 before `arrival`. Divide by 1 − haematocrit for plasma.

    Parker et al., Magn. Reson. Med. 56:993 (2006), scaled by `dose` over 0.1 mmol/kg.
    """
    elapsed = (np.asarray(times, float) - arrival) / 60
    minutes = np.maximum(elapsed, 0)
    blood = 1.05 * np.exp(-0.1685 * minutes) / (1 + np.exp(-38.078 * (minutes - 0.483)))
    for area, centre, width in ((0.809, 0.17046, 0.0563), (0.330, 0.365, 0.132)):
        blood += area / (width * np.sqrt(2 * np.pi)) * np.exp(-0.5 * ((minutes - centre) / width) ** 2)
    return blood * (elapsed > -1e-9) * (dose / STANDARD_DOSE)


def through_samples(times: np.ndarray, values: ArrayLike) -> Plasma:
    """A smooth curve through the samples: 0 before the first, and level after the last.

    Straight lines would cut off the first pass of a delayed curve. A spline through the square roots follows
    it closely, and hardly rings on the baseline.
    """
    from scipy.interpolate import CubicHermiteSpline, CubicSpline

    samples = np.asarray(values, float)
    if samples.shape != times.shape:
        raise InputError(f"The input function has {samples.size} values for {len(times)} times.")
    if not np.isfinite(samples).all() or samples.max() <= 0:
        raise InputError("The input function must be finite and rise above 0 mM.")
    roots = np.sign(samples) * np.sqrt(np.abs(samples))
    slopes = CubicSpline(times, roots, bc_type="natural")(times, 1)
    # Hyman's limit stops a swing across a long gap, or beside a sudden rise.
    chords = np.abs(np.diff(roots) / np.diff(times))
    limit = 3 * np.minimum(np.r_[chords[0], chords], np.r_[chords, chords[-1]])
    peak = np.argmax(roots)
    if 0 < peak < len(roots) - 2:
        limit[peak : peak + 2] = limit[peak - 1 : peak + 1] = 3 * chords[peak + 1] + limit[peak]
    spline = CubicHermiteSpline(times, roots, slopes.clip(-limit, limit))

    def curve(at: np.ndarray) -> np.ndarray:
        root = spline(np.clip(at, times[0], times[-1]))
        return root * np.abs(root) * (at > times[0] - 1e-9)

    return curve


def as_plasma(times: np.ndarray, plasma: ArrayLike | Plasma) -> Plasma:
    return plasma if callable(plasma) else through_samples(times, plasma)


class Leakage:
    """kep·(Cp ⊗ exp(−kep·t)), the concentration outside the vessels, for each `kep` in 1/s."""

    def __init__(self, plasma: Plasma, kep: np.ndarray, start: float, stop: float) -> None:
        self._start, self._step = start, max(_FINE_STEP, (stop - start) / _MOST_FINE_STEPS)
        count = int((stop - start) / self._step) + 2
        # Midpoints, so that a curve that starts with a jump gains nothing before it.
        inflow = plasma(start + self._step * (np.arange(count) + 0.5))
        self._curves = np.zeros((count + 1, len(kep)))
        self._curves[1:] = inflow[:, None] * -np.expm1(-kep * self._step)
        # The recurrence c[n] += decay·c[n − 1], in log2(count) passes.
        for lag in 2 ** np.arange(count.bit_length()):
            self._curves[lag:] += np.exp(-np.minimum(kep * self._step * lag, 50)) * self._curves[:-lag]

    def at(self, times: np.ndarray) -> np.ndarray:
        """(..., kep) for `times` (...)."""
        fraction, row = np.modf(np.maximum(times - self._start, 0) / self._step)
        before, after = (self._curves.take(row.astype(int) + side, axis=0) for side in (0, 1))
        return before + fraction[..., None] * (after - before)


def tofts(
    times: ArrayLike, plasma: ArrayLike | Plasma, ktrans: float, ve: float, vp: float = 0, delay: float = 0
) -> np.ndarray:
    """C(t) = vp·Cp(t − delay) + Ktrans·∫ Cp(τ − delay)·exp(−(t − τ)·Ktrans/ve) dτ.

    `plasma` is sampled at `times`, or is a function of time. Tofts et al., JMRI 10:223 (1999).
    """
    frames = checked_times(times, np.size(times))
    curve = as_plasma(frames, plasma)
    kep = np.array([ktrans / 60 / ve if ve > 0 else 0.0])
    leakage = Leakage(curve, kep, frames[0] - LEAD_IN, frames[-1] - min(delay, 0))
    return ve * leakage.at(frames - delay)[:, 0] + vp * curve(frames - delay)
