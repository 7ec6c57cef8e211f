"""Makes an exam's input function from the user's choice."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from oncomri.dce import bolus
from oncomri.dce.dynamics import Calibration, Dynamics
from oncomri.dce.inputs import faults, read_input
from oncomri.dce.model import Plasma, parker, through_samples
from oncomri.dce.spgr import convert
from oncomri.errors import InputError
from oncomri.plots import Curve, Lines
from oncomri.series import checked_mask
from oncomri.tables import Columns

INPUTS = ("parker", "auto")
# s. A table whose bolus is earlier or later than the exam's by more than this is on another clock.
_SAME_CLOCK = (-5.0, 10.0)


class ArterialInput:
    """`plasma` is the curve that the fit uses. `artery` is the mask that it was measured in, if any."""

    def __init__(
        self,
        aif: str | ArrayLike | Columns,
        dynamics: Dynamics,
        calibration: Calibration,
        haematocrit: float,
        relaxivity: float,
        dose: float,
        blood_t1: float,
    ) -> None:
        self._dynamics, self._haematocrit, self._dose = dynamics, haematocrit, dose
        self.notes: list[str] = []
        self.artery: np.ndarray | None = None
        self.blood_t1: float | None = None
        self.plasma: Plasma = self._population
        self.source, self._samples = "Parker's population curve", None
        if isinstance(aif, str):
            if aif not in INPUTS:
                raise InputError(
                    f"There is no input function '{aif}'. Choose from {', '.join(INPUTS)}, a mask or a table."
                )
            if aif == "parker":
                return
        if isinstance(aif, Mapping):
            self.source, self._samples = "a table", self._tabulated(aif)
        else:
            self.source = "an artery found in the image" if isinstance(aif, str) else "a segment"
            with np.errstate(all="ignore"):
                self._samples = dynamics.times, self._measured(aif, calibration, relaxivity, blood_t1)
        self.plasma = through_samples(*self._samples)
        voxels = None if self.artery is None else int(self.artery.sum())
        if found := faults(*self._samples, self._population, dynamics.arrival, voxels):
            self.notes.append(
                f"The input function is of poor quality: {'; '.join(found)}. Consider Parker's curve."
            )

    def plot(self) -> Lines:
        times = self._dynamics.times
        fine = np.linspace(times[0], times[-1], 800)
        curves = [Curve("Parker's population curve", fine, self._population(fine))]
        if self._samples is not None:
            shown = (self._samples[0] >= times[0]) & (self._samples[0] <= times[-1])
            measured = Curve("Measured", self._samples[0][shown], self._samples[1][shown], points=True)
            curves = [measured, Curve("Input function", fine, self.plasma(fine)), *curves]
        title = f"Input from {self.source}; bolus at {self._dynamics.arrival:.1f} s"
        return Lines(title, "Time (s)", "Plasma concentration (mM)", curves)

    def _population(self, times: np.ndarray) -> np.ndarray:
        return parker(times, self._dynamics.arrival, self._dose) / (1 - self._haematocrit)

    def _tabulated(self, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
        times, plasma, was_blood = read_input(columns, self._haematocrit)
        frames, arrival = self._dynamics.times, self._dynamics.arrival
        kind = (
            "blood, which is divided by 1 − haematocrit"
            if was_blood
            else "plasma, which needs no haematocrit"
        )
        self.notes.append(f"The table holds {kind}.")
        needed = 0.9 * (frames[-1] - arrival)
        at_frames = len(times) == len(frames) and np.allclose(times, frames, rtol=0, atol=0.1)
        frame, start = bolus.onset(times, plasma)
        lasts, interval = times[-1] - start, times[frame + 1] - times[frame]
        if interval > bolus.LONGEST_INTERVAL and not at_frames:
            raise InputError(
                f"As the bolus arrives the table's rows are {interval:.3g} s apart, too far to follow it. "
                "Check the unit of its times."
            )
        if lasts < needed:
            raise InputError(
                f"After the bolus the table lasts {lasts:.3g} s and the exam {frames[-1] - arrival:.0f} s. "
                "Extend the table, or check the unit of its times."
            )
        if not at_frames:
            lag = arrival - bolus.arrival_of(times, plasma)
            if not _SAME_CLOCK[0] <= lag <= _SAME_CLOCK[1]:
                self.notes.append(f"The table's times are moved by {lag:+.1f} s, to meet the exam's bolus.")
                times = times + lag
        return times, plasma

    def _measured(
        self, aif: ArrayLike, calibration: Calibration, relaxivity: float, blood_t1: float
    ) -> np.ndarray:
        dynamics, exam = self._dynamics, self._dynamics.exam
        if isinstance(aif, str):
            body = np.flatnonzero(dynamics.body)
            voxels = bolus.find_artery(dynamics.signal, body, dynamics.times, dynamics.arrival)
            if not len(voxels):
                raise InputError("No artery was found in the exam. Use Parker's curve, or outline an artery.")
        else:
            voxels = np.flatnonzero(checked_mask(aif, exam.shape, "artery's mask") & dynamics.body)
        signal, baseline = dynamics.curves(voxels)
        t1, angle = calibration.at(voxels)
        usable = np.isfinite(signal).all(axis=0) & (baseline > 0) & np.isfinite(t1 + angle)
        if not usable.any():
            raise InputError(
                "The artery has no voxel with signal and a T1. Outline it again, or use Parker's curve."
            )
        self.artery = np.zeros(exam.shape, bool)
        self.artery.put(voxels[usable], True)
        # One T1 for the exam is the tissue's. A map allows for inflow, which it takes for a shorter T1.
        self.blood_t1 = blood_t1 if calibration.uniform else float(np.median(t1[usable]))
        self.notes.append(
            f"The input is the mean of {usable.sum():,} voxels, with a T1 of {self.blood_t1:.0f} ms."
        )
        mean = signal[:, usable].mean(axis=1, dtype=float)
        before = mean[dynamics.baseline].mean()
        blood = convert(
            mean, before, np.array(self.blood_t1), np.median(angle[usable]), calibration.tr, relaxivity
        )
        if np.isnan(blood).any():
            raise InputError(
                f"In {np.isnan(blood).sum()} frame(s) the artery's signal has no solution for a T1 of "
                f"{self.blood_t1:.0f} ms. Check T1 and the flip angle, or use Parker's curve."
            )
        if mean[dynamics.baseline.stop :].mean() < 1.05 * before:
            raise InputError(
                "The artery's segment does not enhance. Outline an artery, or use Parker's curve."
            )
        return blood / (1 - self._haematocrit)
