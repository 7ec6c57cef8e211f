"""Fits an exam: checks the request, learns from the image once, and runs the method over the voxels."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oncomri.blocks import Progress, at_least_two, map_voxels
from oncomri.body import find_body
from oncomri.errors import InputError
from oncomri.ivim import methods
from oncomri.ivim.curves import UNIT, Group, Limits, Protocol
from oncomri.ivim.model import HIGHEST_D_STAR, PRESETS, RELAXATIONS, Bounds, Relaxation, signal
from oncomri.ivim.result import MAPS, IVIMFit, State
from oncomri.plots import Curve, Lines
from oncomri.series import DWISeries, checked_mask, describe

METHODS = tuple(methods.METHODS)
DEFAULT_D_STAR = 0.07
# s/mm². Above this, diffusion is no longer Gaussian. Scanners report a nominal 1000 as up to 2% more.
HIGHEST_B = 1000.0
# s/mm². Perfusion has left no signal above the first, and diffusion has barely begun below the second.
_LOW_B, _HIGH_B = 100.0, 200.0
# b·D* beyond which under 1% of the perfusion signal is left.
_LAST_SEEN = 5.0
# This near to a bound, as a share of the range, is at it. A posterior mean never quite gets there.
_AT_BOUND = 1e-3
# Voxels that are searched for a sample of the body.
_CANDIDATES = 32_768


def fit(
    dwi: DWISeries,
    method: str = "auto",
    mask: ArrayLike | None = None,
    *,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> IVIMFit:
    """Fit S = S0·(f·exp(−b·D*) + (1 − f)·exp(−b·D)) to every voxel of `mask` that has signal.

    `method` is one of METHODS, and `options` are those of `Fitter`.
    """
    return Fitter(dwi, method, **options).fit(mask, threads=threads, progress=progress)


class Fitter:
    """A method made ready for one exam. A voxel gets the same values whichever mask it is fitted in.

    `bounds` and `relaxation` are objects, or names in PRESETS and RELAXATIONS. `bvalues` picks the b-values
    to use; by default all up to 1000 s/mm². The prior and the noise are learnt from the body, or from its
    part in `prior_mask`. `noise` is the SD of one acquisition, in signal units. `fixed_d_star` (mm²/s) is
    for "fixed", and `modes` makes "bayesian-lin" give marginal modes in place of means.
    """

    def __init__(
        self,
        dwi: DWISeries,
        method: str = "auto",
        *,
        bounds: str | Bounds = "default",
        bvalues: Iterable[float] | None = None,
        prior_mask: ArrayLike | None = None,
        fixed_d_star: float = DEFAULT_D_STAR,
        noise: float | None = None,
        modes: bool = False,
        relaxation: str | Relaxation | None = None,
    ) -> None:
        if method not in METHODS:
            raise InputError(f"There is no IVIM method '{method}'. Choose from {', '.join(METHODS)}.")
        if noise is not None and not (np.ndim(noise) == 0 and 0 < noise < np.inf):
            raise InputError("The noise must be one positive number: an SD, in the exam's signal units.")
        self.dwi, self.method = dwi, method
        self.bounds: Bounds = _preset(bounds, Bounds, PRESETS, "bounds")
        if relaxation is not None:
            relaxation = _preset(relaxation, Relaxation, RELAXATIONS, "relaxation times")
        held = _checked_d_star(fixed_d_star, self.bounds) if method == "fixed" else None
        used = _used_images(dwi.bvalues, bvalues)
        self._protocol = _checked_protocol(dwi, used, method, noise)
        self.bounds = _visible(self.bounds, held, float(self._protocol.bvalues[0]))
        self._inside = [_inside(self.bounds.d), _inside(self.bounds.f)]
        self._inside += [] if held else [_inside(self.bounds.d_star)]

        modes = bool(modes) and method == "bayesian-lin"
        kind = methods.BayesianLinModes if modes else methods.METHODS[method]
        noise = None if noise is None or method.startswith("bayesian") else float(noise)
        self._solver = kind(self._protocol, Limits.of(self.bounds, held), noise)
        sample = self._sample(kind.sample_size, prior_mask) if kind.sample_size else []
        with np.errstate(all="ignore"):
            self._solver.learn(sample)
        self._settings: dict[str, Any] = {
            "method": method,
            "bounds": self.bounds,
            "bvalues": tuple(dwi.bvalues[used].tolist()),
            "left_out": tuple(np.unique(dwi.bvalues[~used]).tolist()),
            "averages": None if dwi.averages is None else tuple(dwi.averages[used].tolist()),
            "fixed_d_star": held,
            "modes": modes,
            "noise": self._solver.noise,
            "noise_given": noise is not None,
            "learnt_from": ("the body" if prior_mask is None else "a segment") if kind.sample_size else None,
            "relaxation": relaxation,
        }

    def fit(
        self, mask: ArrayLike | None = None, *, threads: int | None = None, progress: Progress | None = None
    ) -> IVIMFit:
        dwi, solver = self.dwi, self._solver
        values = np.full((len(MAPS), *dwi.shape), np.nan, np.float32)
        state = np.full(dwi.shape, State.OUTSIDE, np.uint8)
        if dwi.measured is not None:
            state[~dwi.measured] = State.UNMEASURED
        map_voxels(
            lambda block: self._kernel(solver, block),
            dwi.signal,
            [values, state],
            block_size=max(solver.block_values // max(len(self._protocol.b), len(dwi.bvalues) // 4, 8), 32),
            mask=dwi.usable(mask),
            threads=threads,
            progress=progress,
        )
        return IVIMFit(
            **dict(zip(MAPS, values, strict=True)), state=state, ijk_to_ras=dwi.ijk_to_ras, **self._settings
        )

    def decay_plot(self, voxels: ArrayLike) -> Lines:
        """The signal against b of one voxel (k, j, i), or the mean of a mask, with its fit and components.

        A mean is not a voxel, so a prior does not apply to it: the Bayesian methods then show a free fit.
        """
        images, solver, protocol = self._images_at(voxels), self._solver, self._protocol
        count, name = images.shape[1], self.method
        if count > 1 and name.startswith(("auto", "bayesian")):
            solver, name = methods.Method(protocol, solver.limits, None), "free"
        known = np.isfinite(images) & (images != 0)
        curves = []
        with np.errstate(all="ignore"):
            mean = images.sum(axis=1, where=known, dtype=float) / known.sum(axis=1)
            block = np.column_stack([mean, mean])
            d, f, d_star, s0 = self._kernel(solver, block)[0][:4, 0].tolist()
            for group in protocol.groups(block, 1):
                measured = protocol.curves(group.images, group.weights)
                y = (measured.y / measured.root * measured.scale)[:, 0]
                curves.append(
                    Curve("Measured", protocol.bvalues[np.isfinite(y)], y[np.isfinite(y)], points=True)
                )
        title = "No signal to fit"
        if np.isfinite(d):
            b = protocol.bvalues[-1] * np.linspace(0, 1, 80) ** 2
            title = f"D {d:.3g} mm²/s, f {f:.3f}, D* {d_star:.3g} mm²/s"
            title += f" (mean of {count:,} voxels)" if count > 1 else ""
            curves += [
                Curve(f"Fit ({name})", b, signal(b, d, f, d_star, s0)),
                Curve("Diffusion", b, signal(b, d, 0, d_star, s0 * (1 - f))),
                Curve("Perfusion", b, signal(b, d, 1, d_star, s0 * f)),
            ]
        return Lines(title, "b (s/mm²)", "Signal", curves)

    def _images_at(self, voxels: ArrayLike) -> np.ndarray:
        dwi, where = self.dwi, np.asarray(voxels)
        if where.shape != (3,):
            return dwi.signal[:, dwi.usable(where)]
        if where.dtype.kind not in "iu" or (where < 0).any() or (where >= dwi.shape).any():
            raise InputError(f"There is no voxel {where.tolist()} in the exam's grid of {dwi.shape}.")
        measured = dwi.measured is None or dwi.measured[*where]
        return dwi.signal[:, *where, None][:, : int(measured)]

    def _kernel(self, solver: methods.Method, block: np.ndarray) -> Sequence[np.ndarray]:
        values = np.full((len(MAPS), block.shape[1]), np.nan, np.float32)
        state = np.full(block.shape[1], State.NO_SIGNAL, np.uint8)
        for group in self._protocol.groups(block, solver.parameters):
            curves = self._protocol.curves(group.images, group.weights)
            found = solver.fit(group, curves)
            fast = found.s0 * found.f
            rss = curves.squares(curves.decay(found.d), curves.decay(found.d_star), found.s0 - fast, fast)
            maps = np.array([*found, np.sqrt((rss + curves.scatter) / (curves.root**2).sum(axis=0))])
            maps[[0, 2, 4, 6]] *= UNIT
            maps[[3, 7, 8]] *= curves.scale
            near = solver.limits.reached(found.d, found.f, np.log(found.d_star), _AT_BOUND) > 0
            for parameter, limits in zip(maps, self._inside, strict=False):
                parameter.clip(*limits, out=parameter)
            failed = ~(np.isfinite(maps[:4]).all(axis=0) & (found.s0 > 0))
            maps[:, failed] = np.nan
            values[:, group.voxels] = maps
            state[group.voxels] = np.where(failed, State.NO_SIGNAL, State.FITTED + near)
        return values, state

    def _sample(self, size: int, prior_mask: ArrayLike | None) -> list[Group]:
        """Up to `size` voxels of the body, the same ones every time."""
        dwi, rows = self.dwi, self._protocol.rows
        lit = (dwi.signal[rows[0]] > 0) | (dwi.signal[rows[1]] > 0)
        inside = dwi.usable(
            None if prior_mask is None else checked_mask(prior_mask, dwi.shape, "prior's mask")
        )
        voxels = np.flatnonzero(lit if inside is None else lit & inside)
        voxels = np.random.default_rng(0).choice(voxels, min(len(voxels), _CANDIDATES), replace=False)
        k, j, i = np.unravel_index(voxels, dwi.shape)
        block = dwi.signal[:, k, j, i]
        sample = []
        if len(voxels):
            body = find_body(DWISeries(block[rows, None, None], dwi.bvalues[rows]), threads=1).ravel()
            # An exam that holds nothing but noise still has that to learn.
            chosen = np.flatnonzero(body | (prior_mask is None and not body.any()))[:size]
            if len(chosen):
                sample = self._protocol.groups(block[:, at_least_two(chosen)], self._solver.parameters)
        if not sample and prior_mask is not None:
            raise InputError("The prior's segment holds no tissue with signal. Draw it around the organ.")
        return sample


def _inside(bounds: tuple[float, float]) -> tuple[np.float32, np.float32]:
    """The float32 values nearest to the bounds that do not cross them."""
    low, high = np.float32(bounds[0]), np.float32(bounds[1])
    return (
        low if float(low) >= bounds[0] else np.nextafter(low, high),
        high if float(high) <= bounds[1] else np.nextafter(high, low),
    )


def _preset(value: Any, kind: type, presets: dict[str, Any], name: str) -> Any:
    if isinstance(value, kind):
        return value
    if not isinstance(value, str) or value.lower() not in presets:
        raise InputError(f"There are no {name} called '{value}'. Choose from {', '.join(presets)}.")
    return presets[value.lower()]


def _checked_d_star(d_star: float, bounds: Bounds) -> float:
    if not bounds.d[1] <= d_star <= HIGHEST_D_STAR:
        raise InputError(
            f"The fixed D* is {d_star:g}. Give it in mm²/s, such as {DEFAULT_D_STAR}, "
            f"and no lower than the upper bound of D, {bounds.d[1]:g}."
        )
    return float(d_star)


def _visible(bounds: Bounds, held: float | None, lowest_b: float) -> Bounds:
    """Without the D* that have left no signal at the lowest b: any f would fit there, with a vast S0."""
    (low, high), fastest = bounds.d_star, _LAST_SEEN / lowest_b if lowest_b else np.inf
    if (held or low) >= fastest:
        raise InputError(
            f"Perfusion with a D* of {held or low:g} mm²/s has left no signal at the lowest b, {lowest_b:g} "
            f"s/mm². Use a D* under {fastest:.2g}, or an exam with lower b-values."
        )
    return bounds if held else replace(bounds, d_star=(low, min(high, fastest)))


def _used_images(acquired: np.ndarray, chosen: Iterable[float] | None) -> np.ndarray:
    if chosen is None:
        return acquired <= 1.02 * HIGHEST_B
    # Choosing among stand-in images of one voxel leaves the real ones uncopied.
    return np.isin(acquired, DWISeries(acquired.reshape(-1, 1, 1, 1), acquired).select(chosen).bvalues)


def _checked_protocol(dwi: DWISeries, used: np.ndarray, method: str, noise: float | None) -> Protocol:
    b, needed = dwi.bvalues[used], 3 if method == "fixed" else 4
    protocol = Protocol(dwi.bvalues, dwi.averages, used) if used.any() else None
    has = f"b = {describe(b)} s/mm²" if used.any() else "none"
    if not used.all():
        has += f" (b = {describe(np.unique(dwi.bvalues[~used]))} is left out unless chosen)"
    if protocol is None or protocol.distinct < needed:
        three = protocol is not None and protocol.distinct == 3
        remedy = (
            "Use the method 'fixed', which needs 3." if three else "Use an exam with more, or fit an ADC."
        )
        raise InputError(f"The method '{method}' needs {needed} distinct b-values, but has {has}. {remedy}")
    if b.min() > _LOW_B or b.max() < _HIGH_B:
        raise InputError(
            f"IVIM needs a b-value of {_LOW_B:g} s/mm² or less to see perfusion, and one of {_HIGH_B:g} "
            f"or more to see diffusion, but has {has}."
        )
    if len(b) == 4 and (method.startswith("bayesian") or (method == "mle" and noise is None)):
        raise InputError(
            f"The method '{method}' takes the noise from the residuals, so it needs 5 or more images, "
            f"but has {has}. Use the method 'auto'."
        )
    return protocol
