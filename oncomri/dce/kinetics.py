"""Fits the Tofts models to concentration curves."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import ArrayLike

from oncomri.blocks import Progress, map_voxels
from oncomri.dce import search
from oncomri.dce.lattice import DELAY_STEP, KEP_NODES, KEP_STEP, Lattice
from oncomri.dce.model import Plasma, as_plasma
from oncomri.dce.uncertainty import standard_errors
from oncomri.errors import InputError
from oncomri.series import checked_mask, checked_times

MODELS = ("extended", "plain")
LEAST_FRAMES = 6
# s. A shorter exam is timed in minutes, and a longer one in ms.
_LEAST_DURATION, _MOST_DURATION = 30.0, 20_000.0
_BLOCK_VALUES, _BLOCK_VOXELS = 1_300_000, 16_384


@dataclass(frozen=True, eq=False)
class ToftsFit:
    """`ktrans` in 1/min, `ve`, `vp` and `delay` in s, each with its standard error: float32.

    They are NaN where a curve is not finite. A parameter that the model lacks is 0. `rmse` is in mM.
    """

    ktrans: np.ndarray
    ve: np.ndarray
    vp: np.ndarray
    delay: np.ndarray
    ktrans_se: np.ndarray
    ve_se: np.ndarray
    vp_se: np.ndarray
    delay_se: np.ndarray
    r_squared: np.ndarray
    rmse: np.ndarray
    at_bound: np.ndarray


OUTPUTS = tuple(entry.name for entry in fields(ToftsFit))


class Solver:
    """The voxel kernel for one set of frame times and one input function. It returns OUTPUTS."""

    def __init__(self, times: np.ndarray, plasma: Plasma, model: str, fit_delay: bool) -> None:
        check_model(model)
        self._lattice = Lattice(times, plasma, fit_delay)
        self._extended, self._fit_delay = model == "extended", bool(fit_delay)
        self.block_size = min(_BLOCK_VALUES // len(times) + 1, _BLOCK_VOXELS)

    def __call__(self, block: np.ndarray, drift: np.ndarray | None = None) -> list[np.ndarray]:
        """`drift` is the change in each curve from one SD of an error that all its frames share."""
        lattice, frames = self._lattice, len(block)
        curves, sums, total = lattice.project(block)
        known = np.isfinite(total)
        curves[~known] = 0
        delay, kep = search.start(lattice, curves, self._extended)
        # What lies outside the basis is noise.
        noise = (total - np.vecdot(curves, curves)) / max(frames - len(lattice.basis), 1)
        ve, vp, kep, delay, explained = search.refine(lattice, curves, delay, kep, noise, self._extended)

        # Without leakage kep is arbitrary, and the errors are those at a usual one.
        kep[ve == 0] = KEP_NODES // 2
        rate = lattice.kep[0] * np.exp(KEP_STEP * kep)
        residual = np.maximum(total - explained, 0)
        variance = residual / (frames - 2 - self._extended - self._fit_delay)
        nearest = np.rint(np.fmax([delay, kep], 0)).astype(np.intp)
        if drift is not None:
            drift = lattice.products(lattice.project(drift)[0], *nearest)[0]
        gram = lattice.gram.take(nearest[0] * KEP_NODES + nearest[1], axis=0).T
        errors = standard_errors(
            gram, variance, drift, ve * rate, rate, vp if self._extended else None, self._fit_delay
        )
        at_bound = (ve == 0) | (ve == 1) | (kep == 0) | (kep == KEP_NODES - 1)
        if self._extended:
            at_bound |= (vp == 0) | (vp == 1)
        if self._fit_delay:
            at_bound |= (delay == 0) | (delay == len(lattice.delays) - 1)
        variation = total - sums**2 / frames
        values = np.array(
            [
                60 * ve * rate,
                ve,
                vp,
                (lattice.delays[0] + DELAY_STEP * delay) * (ve + vp > 0),
                60 * errors[0],
                *errors[1:],
                np.fmax(1 - residual / variation, 0),
                np.sqrt(residual / frames),
            ],
            np.float32,
        )
        values[:, np.flatnonzero(~known)] = np.nan
        return [*values, at_bound & known]


def fit_tofts(
    concentration: ArrayLike,
    times: ArrayLike,
    plasma: ArrayLike | Plasma,
    *,
    model: str = "extended",
    fit_delay: bool = True,
    mask: ArrayLike | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> ToftsFit:
    """The least-squares fit of `tofts` to `concentration` (n, ...) in mM, at `times` (n,) in s.

    `plasma`, in mM, is sampled at `times` or is a function of time. It takes no haematocrit correction.
    `model` is "extended" or "plain" (vp = 0).
    Bounds: ve and vp 0 to 1, kep 0.005 to 20 /min, delay −5 to 20 s.
    """
    curves = checked_curves(concentration, "concentration")
    frames = checked_times(times, len(curves))
    check_frames(frames)
    solver = Solver(frames, as_plasma(frames, plasma), model, fit_delay)
    shape = curves.shape[1:]
    maps = [blank(name, shape) for name in OUTPUTS]
    inside = None if mask is None else checked_mask(mask, shape)
    map_voxels(
        solver, curves, maps, block_size=solver.block_size, mask=inside, threads=threads, progress=progress
    )
    return ToftsFit(*maps)


def check_model(model: str) -> None:
    if model not in MODELS:
        raise InputError(f"There is no model '{model}'. Choose from {', '.join(MODELS)}.")


def check_frames(times: np.ndarray) -> None:
    if len(times) < LEAST_FRAMES:
        raise InputError(f"A Tofts fit needs {LEAST_FRAMES} or more frames, not {len(times)}.")
    check_duration(times)


def check_duration(times: np.ndarray) -> None:
    span = np.ptp(times)
    if not _LEAST_DURATION <= span <= _MOST_DURATION:
        unit = "minutes" if span < _LEAST_DURATION else "milliseconds"
        raise InputError(
            f"The frames span {span:g} s, and a Tofts fit needs {_LEAST_DURATION:g} to {_MOST_DURATION:g} s. "
            f"If the times are in {unit}, give them in s."
        )


def checked_curves(values: ArrayLike, name: str) -> np.ndarray:
    array = np.asarray(values)
    if not array.ndim or not array.size or array.dtype.kind not in "iuf":
        raise InputError(f"The {name} must be real numbers of shape (images, ...), with no empty axis.")
    return array


def blank(name: str, shape: tuple[int, ...]) -> np.ndarray:
    """The map of this name before any voxel is fitted."""
    flag = name in ("at_bound", "enhancing")
    return np.zeros(shape, bool) if flag else np.full(shape, np.nan, np.float32)
