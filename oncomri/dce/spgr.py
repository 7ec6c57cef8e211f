"""The spoiled gradient echo: signal from T1, and concentration from signal."""

import numpy as np
from numpy.typing import ArrayLike

from oncomri.errors import InputError
from oncomri.series import checked_flip_angle, checked_tr

# 1/(mM·s)
DEFAULT_RELAXIVITY = 4.5
# ms. A typical value outside this range is in another unit.
_PLAUSIBLE_T1 = (20.0, 10_000.0)
_PLAUSIBLE_B1 = (0.4, 1.6)


def spgr_signal(m0: ArrayLike, t1: ArrayLike, flip_angle: ArrayLike, tr: float) -> np.ndarray:
    """S = M0·sin α·(1 − E1)/(1 − E1·cos α), with E1 = exp(−TR/T1). T1 and TR are in ms, α in degrees."""
    angle = np.radians(flip_angle)
    return np.asarray(m0) * np.sin(angle) / (1 + (1 - np.cos(angle)) / np.expm1(tr / np.asarray(t1)))


def concentration(
    signal: ArrayLike,
    baseline: ArrayLike,
    t1: ArrayLike,
    flip_angle: float,
    tr: float,
    relaxivity: float = DEFAULT_RELAXIVITY,
    b1: ArrayLike | None = None,
) -> np.ndarray:
    """mM of contrast agent from `signal` (n, ...), by 1/T1 = 1/T1₀ + relaxivity·C.

    `baseline` (...) is the signal before contrast, and `t1` the T1 then, in ms. The result is NaN where the
    signal is 0 or less, or brighter than any T1 can make it.
    """
    values = np.asarray(signal, float)
    flip_angle, tr = checked_sequence(flip_angle, tr)
    angle = flip_angle * (1 if b1 is None else b1_fraction(b1))
    check_relaxivity(relaxivity)
    known = [np.asarray(baseline, float), checked_t1(t1), np.asarray(angle)]
    before, t1_before, angles = (on_grid(array, values.shape[1:], "baseline, T1 or B1") for array in known)
    with np.errstate(all="ignore"):
        return convert(values, before, t1_before, angles, tr, relaxivity)


def convert(
    signal: np.ndarray, baseline: np.ndarray, t1: np.ndarray, angle: np.ndarray, tr: float, relaxivity: float
) -> np.ndarray:
    """`concentration` without its checks, in the arrays' own precision."""
    tipped = 2 * np.sin(np.radians(angle) / 2) ** 2
    # S/(M0·sin α), which nears 1 as T1 nears 0.
    share = signal * np.where(baseline > 0, 1 / (baseline * (1 + tipped / np.expm1(tr / t1))), np.nan)
    odds = np.asarray(share / (1 - share))
    odds[(odds <= 0) | (share == 1)] = np.nan
    return (np.log1p(odds * tipped) - tr / t1) * (1000 / (tr * relaxivity))


def checked_sequence(flip_angle: float | None, tr: float | None) -> tuple[float, float]:
    if flip_angle is None or tr is None:
        needs = {"the flip angle (degrees)": flip_angle, "TR (ms)": tr}
        missing = " and ".join(name for name, value in needs.items() if value is None)
        raise InputError(f"Concentration needs {missing}, which the exam does not state. Give its value.")
    return checked_flip_angle(flip_angle), checked_tr(tr)


def check_relaxivity(relaxivity: float) -> None:
    if not 0.5 <= relaxivity <= 100:
        raise InputError(
            f"The relaxivity is {relaxivity:g}. Give it in 1/(mM·s), such as {DEFAULT_RELAXIVITY}."
        )


def checked_t1(t1: ArrayLike, body: np.ndarray | None = None) -> np.ndarray:
    """In ms, NaN where it is not positive."""
    values, typical = _positive(t1, "T1", body)
    if not _PLAUSIBLE_T1[0] <= typical <= _PLAUSIBLE_T1[1]:
        raise InputError(f"T1 is about {typical:.3g}, which is not in ms. Give it in ms, such as 1000.")
    return values


def b1_fraction(b1: ArrayLike, body: np.ndarray | None = None) -> np.ndarray:
    """The actual over the nominal flip angle, from a map near 1 or, in percent, near 100."""
    values, typical = _positive(b1, "B1", body)
    for scale in (1, 100):
        if _PLAUSIBLE_B1[0] <= typical / scale <= _PLAUSIBLE_B1[1]:
            return values / scale
    raise InputError(
        f"B1 is about {typical:.3g}. Give the actual over the nominal flip angle, as a fraction near 1 "
        "or a percentage near 100."
    )


def on_grid(values: ArrayLike, shape: tuple[int, ...], name: str) -> np.ndarray:
    """One value, or a map of this shape, as a map."""
    if np.ndim(values) and np.shape(values) != shape:
        raise InputError(
            f"The {name} map has shape {np.shape(values)}, but the images have {shape}. "
            "Resample it to their grid."
        )
    return np.broadcast_to(values, shape)


def _positive(values: ArrayLike, name: str, body: np.ndarray | None) -> tuple[np.ndarray, float]:
    """The values with NaN for the unusable ones, and their median, in the body if they cover any of it."""
    array = np.asarray(values)
    if array.dtype.kind not in "iuf":
        raise InputError(f"{name} must be a number or a map of numbers.")
    usable = (array > 0) & np.isfinite(array)
    if not usable.any():
        raise InputError(f"{name} has no value above 0.")
    inside = usable & body if body is not None and array.ndim and (usable & body).any() else usable
    return np.where(usable, array, np.nan), float(np.median(array[inside]))
