"""T1 from spoiled gradient echo images at several flip angles."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from oncomri.blocks import Progress, map_voxels
from oncomri.dce.kinetics import blank, checked_curves
from oncomri.dce.spgr import b1_fraction, on_grid
from oncomri.errors import InputError
from oncomri.series import checked_mask, checked_tr, describe

# ms
T1_RANGE = (10.0, 10_000.0)
_ITERATIONS = 4
_BLOCK_VOXELS = 16_384


@dataclass(frozen=True, eq=False)
class T1Fit:
    """`t1` in ms and `m0` in signal units: float32, NaN where there is no signal."""

    t1: np.ndarray
    m0: np.ndarray
    at_bound: np.ndarray


def fit_t1(
    signal: ArrayLike,
    flip_angles: ArrayLike,
    tr: float,
    b1: ArrayLike | None = None,
    *,
    mask: ArrayLike | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> T1Fit:
    """The nonlinear least-squares fit of `spgr_signal` to `signal` (n, ...), with T1 from 10 to 10,000 ms.

    `flip_angles` (n,) are in degrees and `tr` in ms. `b1` (...) is the actual over the nominal angle, as a
    fraction or in percent.
    """
    images = checked_curves(signal, "signal")
    angles, shape = checked_angles(flip_angles, len(images)), images.shape[1:]
    if tr is None:
        raise InputError("T1 needs the TR of the flip-angle images. Give it in ms.")
    if np.ptp(tr) > 0:
        raise InputError(f"The flip-angle images need one TR, but have {describe(tr)} ms.")
    tr = checked_tr(np.max(tr))
    if b1 is not None:
        images = np.concatenate([images, on_grid(b1_fraction(b1), shape, "B1")[None]], dtype=np.float32)
    count = len(angles)
    maps = [blank(name, shape) for name in ("t1", "m0", "at_bound")]
    map_voxels(
        lambda block: solve_t1(block[:count], angles, tr, None if b1 is None else block[count]),
        images,
        maps,
        block_size=_BLOCK_VOXELS,
        mask=None if mask is None else checked_mask(mask, shape),
        threads=threads,
        progress=progress,
    )
    return T1Fit(*maps)


def checked_angles(flip_angles: ArrayLike, count: int) -> np.ndarray:
    angles = np.asarray(flip_angles, np.float32)
    if angles.shape != (count,):
        raise InputError(f"There are {angles.size} flip angles for {count} images. Give one for each image.")
    if not (angles.min() > 0 and np.pi / 2 < angles.max() < 180):
        raise InputError(f"The flip angles are {describe(angles)}. Give them in degrees, from 0 to 180.")
    if angles.min() == angles.max():
        raise InputError(f"T1 needs two or more distinct flip angles, but there is only {angles[0]:g}°.")
    return angles


def solve_t1(
    block: np.ndarray, angles: np.ndarray, tr: float, b1: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """T1, M0 and the flag of a bound, from S = M0·sin α/(1 + x·(1 − cos α)), where x = E1/(1 − E1)."""
    actual = np.radians(angles)[:, None] * (1 if b1 is None else b1)
    sine, tipped = np.sin(actual), 2 * np.sin(actual / 2) ** 2
    y = block.astype(np.float32)
    scale = y.max(axis=0)
    y /= scale
    low, high = (np.float32(1 / np.expm1(tr / t1)) for t1 in T1_RANGE)

    def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (first * second).sum(axis=0)

    # The start is the straight line y + x·y·(1 − cos α) = M0·sin α, with weights that make it nearly the fit.
    weight = 1 / (1 + tipped / tipped.mean(axis=0) * 2)
    shape, lean = sine * weight, y * weight * tipped
    lean -= shape * (dot(lean, shape) / dot(shape, shape))
    x = np.fmax(-dot(y * weight, lean) / dot(lean, lean), low)
    # Gauss-Newton on ln x, with M0 in closed form.
    for _ in range(_ITERATIONS):
        x = x.clip(low, high)
        slack = 1 / (1 + x * tipped)
        shape = sine * slack
        norm, tangent = dot(shape, shape), shape * slack
        tangent -= shape * (dot(tangent, shape) / norm)
        x *= np.exp((dot(y, tangent) * norm / (dot(y, shape) * dot(tangent, tangent))).clip(-2, 2))
    x = np.where(scale > 0, x.clip(low, high), np.nan)
    shape = sine / (1 + x * tipped)
    t1 = (tr / np.log1p(1 / x)).clip(*T1_RANGE)
    return t1, scale * dot(y, shape) / dot(shape, shape), (x == low) | (x == high)
