"""Fits an exam: checks the request, learns from the image once, and runs the model over the voxels."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oncomri.blocks import Progress, at_least_two, map_voxels, spans
from oncomri.dce.arterial import ArterialInput
from oncomri.dce.bolus import LONGEST_INTERVAL
from oncomri.dce.dynamics import BLOOD_T1, Calibration, Dynamics
from oncomri.dce.enhancement import ENHANCING_RULES, SLOW_MAPS, InitialArea, describe_curves
from oncomri.dce.kinetics import OUTPUTS, Solver, blank, check_model
from oncomri.dce.model import STANDARD_DOSE, tofts
from oncomri.dce.result import REASONS, DCEFit, State
from oncomri.dce.spgr import DEFAULT_RELAXIVITY, check_relaxivity, checked_t1, convert
from oncomri.errors import InputError
from oncomri.plots import Curve, Lines
from oncomri.series import DCESeries
from oncomri.tables import Columns

DEFAULT_HAEMATOCRIT = 0.42
DEFAULT_DOSE = STANDARD_DOSE
_BLOCK_VOXELS = 8192


def fit(
    exam: DCESeries,
    mask: ArrayLike | None = None,
    *,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> DCEFit:
    """Fit every voxel of the body in `mask`. `options` are those of `Fitter`."""
    return Fitter(exam, threads=threads, **options).fit(mask, progress=progress)


class Fitter:
    """The analysis made ready for one exam. A voxel gets the same values whichever mask it is fitted in.

    `t1` is a value in ms or a map; by default it is fitted to `exam.vfa`. `b1` is a map, as a fraction or in
    percent. `aif` is "parker", "auto", the mask of an artery, or a table with columns such as "Time (s)" and
    "Blood (mM)" or "Plasma (mM)". `relaxivity` is in 1/(mM·s), `dose` in mmol/kg, and `arrival`, found if not
    given, in s on the frames' clock. `blood_t1` serves a measured artery when `t1` is one value.
    `enhancing` is "noise" (IAUC60 above twice its standard error) or "positive" (IAUC60 above 0).
    """

    def __init__(
        self,
        exam: DCESeries,
        *,
        t1: ArrayLike | None = None,
        b1: ArrayLike | None = None,
        aif: str | ArrayLike | Columns = "parker",
        model: str = "extended",
        fit_delay: bool = True,
        haematocrit: float = DEFAULT_HAEMATOCRIT,
        relaxivity: float = DEFAULT_RELAXIVITY,
        dose: float = DEFAULT_DOSE,
        arrival: float | None = None,
        enhancing: str = "noise",
        blood_t1: float = BLOOD_T1,
        threads: int | None = None,
        progress: Progress | None = None,
    ) -> None:
        _check_options(model, haematocrit, relaxivity, dose, enhancing, blood_t1)
        self.exam, self._threads = exam, threads
        if progress:
            progress(0.0)
        self._dynamics = dynamics = Dynamics(exam, arrival, threads)
        self.arrival, self.slow, self.notes = dynamics.arrival, dynamics.slow, tuple(dynamics.notes)
        self.artery: np.ndarray | None = None
        self._area = InitialArea(exam.times, self.arrival, dynamics.baseline)
        self._chosen: dict[str, Any] = {
            "method": "enhancement" if self.slow else model,
            "enhancing": enhancing,
            "arrival": "found" if arrival is None else "given",
        }
        self._found: dict[str, Any] = {
            "frames": len(exam.times),
            "frame_interval": dynamics.interval,
            "arrival": self.arrival,
            "baseline_frames": dynamics.baseline.stop - dynamics.baseline.start,
        }
        if self.slow:
            self._maps: tuple[str, ...] = SLOW_MAPS
            self.notes += (
                f"Frames are {dynamics.interval:.0f} s apart. Ktrans needs {LONGEST_INTERVAL:g} s or less "
                "to follow the bolus, so there are enhancement maps only.",
            )
        else:
            self._calibration = calibration = Calibration(dynamics, t1, b1)
            self._input = ArterialInput(aif, dynamics, calibration, haematocrit, relaxivity, dose, blood_t1)
            self.artery = self._input.artery
            self.notes += tuple(self._input.notes)
            if calibration.b1_source:
                self.notes += (f"The B1 map is read as {calibration.b1_source} of the nominal flip angle.",)
            absent = ("vp",) * (model == "plain") + ("delay",) * (not fit_delay)
            self._maps = (*(name for name in OUTPUTS if not name.startswith(absent)), "iauc60", "t1")
            self._chosen |= {
                "fit_delay": bool(fit_delay),
                "aif": self._input.source,
                "t1": calibration.t1_source,
                "b1": b1 is not None,
                "haematocrit": float(haematocrit),
                "relaxivity": float(relaxivity),
                "dose": float(dose),
                "blood_t1": float(blood_t1),
            }
            self._found |= {"flip_angle": exam.flip_angle, "tr": exam.tr, "blood_t1": self._input.blood_t1}
            self._solver = Solver(exam.times, self._input.plasma, model, fit_delay)
        if progress:
            progress(1.0)

    def fit(
        self, mask: ArrayLike | None = None, *, threads: int | None = None, progress: Progress | None = None
    ) -> DCEFit:
        exam, body = self.exam, self._dynamics.body
        inside = exam.usable(mask)
        state = np.full(exam.shape, State.AIR, np.uint8)
        if inside is not None:
            state[~inside] = State.OUTSIDE
        if exam.measured is not None:
            state[~exam.measured] = State.UNMEASURED
        maps: dict[str, Any] = {
            name: blank(name, exam.shape) for name in (*self._maps, "enhancing", "at_bound")
        }
        written = {name: maps[name] for name in (*self._maps, "enhancing")} | {"state": state}

        def kernel(block: np.ndarray) -> list[np.ndarray]:
            found = self._kernel(block[0])
            return [found[name] for name in written]

        map_voxels(
            kernel,
            # A voxel's T1 and B1 are needed beside its curve, so the kernel is handed its index.
            np.arange(state.size, dtype=np.uint32).reshape(1, *exam.shape),
            list(written.values()),
            block_size=_BLOCK_VOXELS if self.slow else min(self._solver.block_size, _BLOCK_VOXELS),
            mask=body if inside is None else body & inside,
            threads=self._threads if threads is None else threads,
            progress=progress,
        )
        return DCEFit(
            state,
            ijk_to_ras=exam.ijk_to_ras,
            chosen=self._chosen,
            found=self._found,
            notes=self.notes,
            **maps,
        )

    def input_plot(self) -> Lines:
        """The input function, beside Parker's curve if it is measured. Slow frames have none."""
        if self.slow:
            return Lines(
                "Enhancement maps need no input function", "Time (s)", "Plasma concentration (mM)", []
            )
        return self._input.plot()

    def curve_plot(self, voxels: ArrayLike) -> Lines:
        """The concentration in one voxel (k, j, i), or its mean over a mask's enhancing voxels, with its fit.

        For slow frames it is the enhancement.
        """
        times, chosen = self.exam.times, self._voxels_at(voxels)
        enhancing = chosen[self._enhancing(chosen)] if len(chosen) > 1 else chosen[:0]
        # As in the table. In fat, a little drift would outweigh the tissue that takes up the agent.
        chosen, kind = (enhancing, "enhancing voxels") if len(enhancing) else (chosen, "voxels")
        total, count, title = np.zeros(len(times)), 0, "No signal to fit"
        with np.errstate(all="ignore"):
            for span in spans(len(chosen), _BLOCK_VOXELS):
                curves, state = self._curves(at_least_two(chosen[span]))[:2]
                usable = np.flatnonzero(state[: span.stop - span.start] == State.FITTED.value)
                total += curves[:, usable].sum(axis=1, dtype=float)
                count += len(usable)
                title = f"Not fitted: {REASONS.get(State(state[0]))}"
            label = "Enhancement (%)" if self.slow else "Concentration (mM)"
            if not count:
                return Lines(title, "Time (s)", label, [])
            mean = total / count
            title, fitted = f"Peak enhancement {mean.max():.0f}%", []
            if not self.slow:
                ktrans, ve, vp, delay = (float(v[0]) for v in self._solver(np.column_stack([mean, mean]))[:4])
                title = f"Ktrans {ktrans:.3g} /min, ve {ve:.3f}" + f", vp {vp:.3f}" * ("vp" in self._maps)
                title += f", delay {delay:.1f} s" * ("delay" in self._maps)
                fine = np.linspace(times[0], times[-1], int(np.clip(np.ptp(times), 2, 1000)))
                fitted = [Curve("Fit", fine, tofts(fine, self._input.plasma, ktrans, ve, vp, delay))]
        title += f" (mean of {count:,} {kind})" * (count > 1)
        return Lines(
            title, "Time (s)", label, [Curve("Measured", times, mean, points=not self.slow), *fitted]
        )

    def _enhancing(self, voxels: np.ndarray) -> np.ndarray:
        found = np.empty(len(voxels), bool)
        with np.errstate(all="ignore"):
            for span in spans(len(voxels), _BLOCK_VOXELS):
                curves, _, signal, baseline = self._curves(at_least_two(voxels[span]))[:4]
                noise, area = self._dynamics.noise(signal), self._area.of(curves)
                judged = self._area.enhancing(signal, baseline, noise, area, self._chosen["enhancing"])
                found[span] = judged[: span.stop - span.start]
        return found

    def _voxels_at(self, voxels: ArrayLike) -> np.ndarray:
        shape, where, body = self.exam.shape, np.asarray(voxels), self._dynamics.body
        if where.shape != (3,):
            return np.flatnonzero(body & self.exam.usable(where))
        if where.dtype.kind not in "iu" or (where < 0).any() or (where >= shape).any():
            raise InputError(f"There is no voxel {where.tolist()} in the exam's grid of {shape}.")
        return np.array([np.ravel_multi_index(tuple(where), shape)])[: int(body[*where])]

    def _curves(self, voxels: np.ndarray) -> tuple[np.ndarray, ...]:
        """Concentration, or enhancement for slow frames; then the state, signal, baseline, T1 and angle."""
        signal, baseline = self._dynamics.curves(voxels)
        state = np.full(len(voxels), State.FITTED, np.uint8)
        if self.slow:
            curves, t1, angle = 100 * (signal / baseline - 1), baseline, baseline
        else:
            t1, angle = self._calibration.at(voxels)
            curves = convert(signal, baseline, t1, angle, self._calibration.tr, self._chosen["relaxivity"])
            state[~np.isfinite(curves.sum(axis=0))] = State.NO_SOLUTION
            state[np.isnan(t1 + angle)] = State.NO_T1
        state[~((signal.min(axis=0) > 0) & (signal.max(axis=0) < np.inf))] = State.NO_SIGNAL
        return curves, state, signal, baseline, t1, angle

    def _kernel(self, voxels: np.ndarray) -> dict[str, np.ndarray]:
        dynamics = self._dynamics
        curves, state, signal, baseline, t1, angle = self._curves(voxels)
        noise = dynamics.noise(signal)
        area, unfitted = self._area.of(curves), np.flatnonzero(state)
        if self.slow:
            after = slice(dynamics.baseline.stop, None)
            maps = describe_curves(curves[after], self.exam.times[after] - self.arrival)
        else:
            # What one standard error of the baseline does to the whole curve.
            raised = baseline + noise / self._found["baseline_frames"] ** 0.5
            drift = (
                convert(signal, raised, t1, angle, self._calibration.tr, self._chosen["relaxivity"]) - curves
            )
            maps = dict(zip(OUTPUTS, self._solver(curves, drift), strict=True)) | {"iauc60": area}
        enhancing = self._area.enhancing(signal, baseline, noise, area, self._chosen["enhancing"])
        for name, values in maps.items():
            values[unfitted] = blank(name, ())
        return maps | {"t1": t1, "state": state, "enhancing": enhancing & (state < State.AIR.value)}


def _check_options(
    model: str, haematocrit: float, relaxivity: float, dose: float, enhancing: str, blood_t1: float
) -> None:
    check_model(model)
    check_relaxivity(relaxivity)
    checked_t1(blood_t1)
    if enhancing not in ENHANCING_RULES:
        raise InputError(
            f"There is no rule '{enhancing}' for enhancement. Choose from {', '.join(ENHANCING_RULES)}."
        )
    if not 0 <= haematocrit <= 0.8:
        raise InputError(
            f"The haematocrit is {haematocrit:g}. Give it as a fraction up to 0.8, such as 0.42."
        )
    if not 0.001 <= dose <= 1:
        raise InputError(f"The dose is {dose:g}. Give it in mmol/kg, such as {DEFAULT_DOSE}.")
