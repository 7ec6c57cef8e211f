"""An exam's curves, with what turns them into concentration: the bolus's timing, T1 and B1."""

import numpy as np
from numpy.typing import ArrayLike

from oncomri.body import find_body
from oncomri.dce import bolus
from oncomri.dce.enhancement import AREA_WINDOW, own_noise, shared_noise
from oncomri.dce.kinetics import check_duration, check_frames
from oncomri.dce.spgr import b1_fraction, checked_sequence, checked_t1, convert, on_grid
from oncomri.dce.t1 import checked_angles, solve_t1
from oncomri.errors import InputError
from oncomri.series import DCESeries, checked_tr

# ms, at 1.5 T
BLOOD_T1 = 1440.0
# s. So soon after it starts, the bolus has reached 2% of its peak.
_GRACE = 1.0
# s. An arrival that is read from tissue can be this late, and the baseline keeps clear of that.
_TISSUE_LAG = 3.0
# s after arrival, by when the curves are smooth.
_SETTLING = 45.0


class Dynamics:
    """The curves of an exam and the timing of its bolus. Voxels are named by their flat indices."""

    def __init__(self, exam: DCESeries, arrival: float | None, threads: int | None) -> None:
        times = exam.times
        if len(times) < 2:
            raise InputError("A dynamic exam needs frames before and after the injection, but has one frame.")
        check_duration(times)
        self.exam, self.times, self.signal = exam, times, exam.signal.reshape(len(times), -1)
        self.body = _without_holes(find_body(exam, threads), exam.measured)
        self.notes: list[str] = []
        curves = bolus.sample(self.signal, self.body)
        first = int(bolus.unsteady(curves))
        if first:
            self.notes.append("The first frame is not in the steady state, and is replaced by the baseline.")
        if arrival is not None and not times[first] - _GRACE <= arrival < times[-1] - _GRACE:
            raise InputError(
                f"The bolus arrival is {arrival:g}. Give it in s, from {times[first]:g} to {times[-2]:g}."
            )
        self.arrival = (
            self._find_arrival(times[first:], curves[first:]) if arrival is None else float(arrival)
        )
        self.interval = bolus.frame_interval(times, self.arrival)
        self.slow = round(self.interval, 1) > bolus.LONGEST_INTERVAL
        doubt = _TISSUE_LAG if arrival is None and not self.slow else 0
        count = int(np.searchsorted(times, self.arrival + _GRACE - doubt, "right"))
        self.baseline = slice(first, max(count, first + 1))
        # Slow frames are too few for each voxel to show its own noise.
        self._shared_noise = shared_noise(curves) if self.slow else None
        # The bends of the first pass would be taken for noise.
        settled = int(np.searchsorted(times, self.arrival + _SETTLING))
        self._settled = slice(max(min(settled, len(times) - bolus.FRAMES_FOR_NOISE), 0), None)
        if not self.slow:
            check_frames(times)
            if self.baseline.stop - first == 1:
                self.notes.append(
                    "Only one frame precedes the bolus, so its noise is in every concentration."
                )
            if times[-1] < self.arrival + AREA_WINDOW:
                self.notes.append(
                    f"The exam ends {times[-1] - self.arrival:.0f} s after the bolus: IAUC60 falls short."
                )

    def curves(self, voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The signal (frames, voxels), and its baseline."""
        signal = self.signal.take(voxels, axis=1).astype(np.float32, copy=False)
        baseline = signal[self.baseline].mean(axis=0)
        signal[: self.baseline.start] = baseline
        return signal, baseline

    def noise(self, signal: np.ndarray) -> np.ndarray | float:
        """The SD of a frame of each of these curves."""
        return own_noise(signal[self._settled]) if self._shared_noise is None else self._shared_noise

    def _find_arrival(self, times: np.ndarray, curves: np.ndarray) -> float:
        ratio, sharp = bolus.earliest_curve(times, curves)
        ratio = ratio.astype(float)
        if not sharp:
            self.notes.append("No voxel enhances sharply, so the bolus arrival is uncertain. Check it.")
        frame, crossing = bolus.onset(times, ratio - 1)
        if round(bolus.frame_interval(times, times[frame]), 1) > bolus.LONGEST_INTERVAL:
            return float(times[frame])
        check_frames(times)
        if crossing > times[-1] - 10:
            raise InputError("The exam ends as the bolus arrives. Add the later frames.")
        # A small artery is lost among the early tissue, but can be found now that the time is roughly known.
        artery = bolus.find_artery(curves, np.arange(curves.shape[1]), times, crossing - 15)
        if len(artery):
            mean = curves[:, artery].mean(axis=1, dtype=float)
            # Only the last of the baseline counts, since the body may have moved before that.
            before = max(np.searchsorted(times, min(times[mean.argmax()] - 15, crossing - 10)), 1)
            mean[:before] = mean[max(before - 2, 0) : before].mean()
            sooner = bolus.onset(times, mean - mean[0])[1]
            if sooner < crossing + 1:
                ratio, crossing = mean, sooner
        ratio /= ratio[: max(np.searchsorted(times, crossing - 10), 1)].mean()
        rise, angle, tr = ratio - 1, self.exam.flip_angle, self.exam.tr
        if angle is not None and tr is not None:
            # The signal saturates in the first pass, which would make the bolus seem early.
            with np.errstate(all="ignore"):
                converted = convert(ratio, np.ones(1), np.array(BLOOD_T1), np.array(angle), tr, 1)
            rise = converted if np.isfinite(converted).all() else rise
        arrival = round(bolus.arrival_of(times, rise), 2)
        lead = arrival - times[0]
        if lead < -2 * _GRACE or (lead < _GRACE + _TISSUE_LAG and bolus.fades(curves)):
            raise InputError(
                "The exam has no baseline: contrast agent is already there in its first frame. Add the "
                "earlier frames. If the first frame does precede the bolus, give the arrival time, in s."
            )
        return arrival


def _without_holes(body: np.ndarray, measured: np.ndarray | None) -> np.ndarray:
    """Dark tissue that does not enhance passes for air, unless the body encloses it in its slice."""
    if body.all():
        return body
    from scipy import ndimage

    pieces, count = ndimage.label(
        ~body, np.pad(ndimage.generate_binary_structure(2, 1)[None], [(1, 1), (0, 0), (0, 0)])
    )
    inside = np.ones(count + 1, bool)
    inside[pieces[:, [0, -1]]] = inside[pieces[:, :, [0, -1]]] = False
    return (body | inside[pieces]) & (True if measured is None else measured)


class Calibration:
    """The T1 and the flip angle of any voxels. `t1_source` and `b1_source` say where they come from."""

    def __init__(self, dynamics: Dynamics, t1: ArrayLike | None, b1: ArrayLike | None) -> None:
        exam, body = dynamics.exam, dynamics.body
        self.flip_angle, self.tr = checked_sequence(exam.flip_angle, exam.tr)
        self._t1 = self._b1 = self.b1_source = None
        if b1 is not None:
            on_grid(b1, exam.shape, "B1")
            fraction = b1_fraction(b1, body)
            self._b1 = on_grid(fraction, exam.shape, "B1").astype(np.float32).ravel()
            self.b1_source = "percent" if np.nanmax(fraction) < np.nanmax(b1) else "fraction"
        self.uniform = t1 is not None and not np.ndim(t1)
        if t1 is not None:
            on_grid(t1, exam.shape, "T1")
            self._t1 = on_grid(checked_t1(t1, body), exam.shape, "T1").astype(np.float32).ravel()
            self.t1_source = f"one value, {self._t1[0]:g} ms" if self.uniform else "a map"
        elif exam.vfa is None:
            raise InputError(
                "Concentration needs T1 before contrast, and the exam has no flip-angle volumes. "
                "Give those, a T1 map, or one T1 value in ms."
            )
        else:
            self._images = exam.vfa.signal.reshape(len(exam.vfa.signal), -1)
            self._angles = checked_angles(exam.vfa.flip_angles, len(self._images))
            self._vfa_tr = checked_tr(exam.vfa.tr)
            self.t1_source = f"flip angles {', '.join(f'{angle:g}°' for angle in self._angles)}"

    def at(self, voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """T1 in ms, NaN where it is unknown or its fit ends at a bound, and the flip angle in degrees."""
        b1 = None if self._b1 is None else self._b1[voxels]
        angle = np.full(len(voxels), self.flip_angle, np.float32) * (1 if b1 is None else b1)
        if self._t1 is not None:
            return self._t1[voxels], angle
        t1, _, at_bound = solve_t1(self._images.take(voxels, axis=1), self._angles, self._vfa_tr, b1)
        return np.where(at_bound, np.nan, t1), angle
