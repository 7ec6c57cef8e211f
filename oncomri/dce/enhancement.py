"""What the curves show without a model: noise, the initial area, and whether a voxel enhances."""

import numpy as np

ENHANCING_RULES = ("noise", "positive")
SLOW_MAPS = ("peak_enhancement", "early_enhancement", "time_to_peak", "washout")
# s
AREA_WINDOW = 60.0
# In standard errors. One voxel of pure noise in 40 passes.
_CLEAR = 2.0
# E|a − 2b + c| for noise of SD 1.
_MEAN_BEND = float(np.sqrt(12 / np.pi))
# Of the signal: rounding, in an image without noise.
_LEAST_NOISE = 1e-5


def own_noise(curves: np.ndarray) -> np.ndarray:
    """The SD of each of `curves` (frames, voxels), from its second differences."""
    steps = curves[1:] - curves[:-1]
    bends = np.abs(steps[1:] - steps[:-1])
    return bends.mean(axis=0) / _MEAN_BEND + _LEAST_NOISE * np.abs(curves[0])


def shared_noise(curves: np.ndarray) -> float:
    """One SD for all `curves`, where they have too few frames: the last step, less the tissue's trend."""
    step = curves[-1] - curves[-2]
    spread = np.median(np.abs(step - np.median(step))) * 1.4826 / np.sqrt(2)
    return float(spread + _LEAST_NOISE * np.median(curves[0]))


class InitialArea:
    """The area under a curve, joined by straight lines, in the 60 s after the bolus arrives."""

    def __init__(self, times: np.ndarray, arrival: float, baseline: slice) -> None:
        start, stop = max(arrival, times[0]), min(arrival + AREA_WINDOW, times[-1])
        knots = np.r_[start, times[(times > start) & (times < stop)], stop]
        widths = np.diff(knots, prepend=start) / 2 + np.diff(knots, append=stop) / 2
        fraction, frame = np.modf(np.interp(knots, times, np.arange(len(times))))
        weights = np.zeros(len(times) + 1)
        np.add.at(
            weights, np.r_[frame, frame + 1].astype(int), np.r_[1 - fraction, fraction] * np.tile(widths, 2)
        )
        self._frames = np.flatnonzero(weights)
        self._weights = weights[self._frames, None].astype(np.float32)
        # The baseline's error is shared by every frame, and is most of the area's.
        weights[baseline] -= weights.sum() / (baseline.stop - baseline.start)
        self._gain = float(np.linalg.norm(weights))

    def of(self, curves: np.ndarray, baseline: np.ndarray | float = 0) -> np.ndarray:
        return ((curves[self._frames] - baseline) * self._weights).sum(axis=0)

    def enhancing(
        self, signal: np.ndarray, baseline: np.ndarray, noise: np.ndarray | float, iauc: np.ndarray, rule: str
    ) -> np.ndarray:
        """Noise is judged on the signal, which also decides where there is no concentration."""
        area = self.of(signal, baseline)
        positive = np.where(np.isnan(iauc), area, iauc) > 0
        return positive if rule == "positive" else positive & (area > _CLEAR * self._gain * noise)


def describe_curves(percent: np.ndarray, elapsed: np.ndarray) -> dict[str, np.ndarray]:
    """SLOW_MAPS of curves in percent above baseline, `elapsed` s after the bolus."""
    peak = percent.max(axis=0)
    return dict(
        zip(SLOW_MAPS, (peak, percent[0], elapsed[percent.argmax(axis=0)], peak - percent[-1]), strict=True)
    )
