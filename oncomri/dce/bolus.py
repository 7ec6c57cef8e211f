"""Finds the bolus in an exam: when it arrives, and the artery that it arrives by."""

import numpy as np

from oncomri.blocks import spans
from oncomri.dce.enhancement import AREA_WINDOW, own_noise, shared_noise
from oncomri.dce.kinetics import LEAST_FRAMES, Solver
from oncomri.dce.model import parker
from oncomri.errors import InputError

# s. Frames further apart miss the first pass.
LONGEST_INTERVAL = 20.0
_SAMPLE_VALUES = 4_000_000
# With fewer frames, a voxel's second differences hold more uptake than noise.
FRAMES_FOR_NOISE = 12
# s after arrival, within which an artery peaks.
_FIRST_PASS = 25.0
# s of frames that are averaged on each side of a step.
_STEP_WINDOW = 12.0
# Of the signal. A smaller lasting rise may be the scanner's drift.
_LEAST_RISE = 0.02
# A bolus brightens this many times as much as is darkened, and by this many SD of the steps' noise.
_ASYMMETRY, _SHARP = 10.0, 6.0


def sample(signal: np.ndarray, body: np.ndarray) -> np.ndarray:
    """Curves (frames, voxels) from all over the body. `signal` has its voxels on one axis."""
    voxels = np.flatnonzero(body)
    curves = signal.take(voxels[:: (len(voxels) * len(signal) // _SAMPLE_VALUES) | 1], axis=1)
    curves = curves.astype(np.float32)
    usable = np.isfinite(curves).all(axis=0) & (curves.min(axis=0) > 0)
    if not usable.any():
        raise InputError("No voxel has signal in every frame. Check the exam, and leave out empty frames.")
    return curves if usable.all() else curves.compress(usable, axis=1)


def unsteady(curves: np.ndarray) -> bool:
    """Whether the first frame is brighter than the next, as it is before the steady state."""
    return len(curves) >= FRAMES_FOR_NOISE and bool(np.median(curves[1] / curves[0]) < 0.95)


def earliest_curve(times: np.ndarray, curves: np.ndarray) -> tuple[np.ndarray, bool]:
    """The signal, over its baseline, of the voxels that first rise sharply, and whether any do.

    If none does, it is the mean of those that change more than noise, or else of all.
    """
    if (ratio := _sharp_rise(times, curves)) is not None:
        return ratio, True
    # Between slow frames the body moves, and fading says nothing about the baseline.
    if np.median(np.diff(times)) > LONGEST_INTERVAL or not fades(curves):
        noise = _noise(curves)
        for chosen in (curves.std(axis=0) > 1.5 * noise, np.ones(len(noise), bool)):
            if chosen.any():
                mean = curves.compress(chosen, axis=1).mean(axis=1)
                error = max(_noise(mean[:, None])[0], np.median(noise) / np.sqrt(chosen.sum()))
                if _late(mean) - mean[0] > max(5 * error, _LEAST_RISE * mean[0]):
                    return mean / mean[0], False
    raise InputError(
        "No part of the exam enhances clearly. Check that it has frames before and after the injection, "
        "or give the bolus arrival time, in s."
    )


def _sharp_rise(times: np.ndarray, curves: np.ndarray) -> np.ndarray | None:
    before, steps = _steps(times, curves)
    up, down = np.square(np.maximum(steps, 0)), np.square(np.minimum(steps, 0))
    # Motion and noise darken as many voxels as they brighten. Only contrast agent does not.
    surge = np.einsum("kv,kv->k", up, up) - _ASYMMETRY * np.einsum("kv,kv->k", down, down)
    moment = np.argmax(surge >= 0.3 * surge.max())
    highest = np.median(np.sort(steps[moment])[-5:])
    if surge.max() <= 0 or highest <= _SHARP * np.sqrt(2 * down.mean()):
        return None
    chosen = curves.compress(steps[moment] >= highest / 2, axis=1)
    ratio = np.median(chosen / chosen[before[moment]].mean(axis=0), axis=1)
    level = curves.mean(axis=1)
    level /= level[before[moment]].mean()
    # If the exam changes more before the rise than after, this is not the bolus but, say, a ureter filling.
    first = np.abs(level[1 : moment + 1] - 1).max(initial=0) < max(_late(level) - 1, 0) + _LEAST_RISE
    lasting = np.median(ratio[moment + 1 : np.searchsorted(times, times[moment + 1] + AREA_WINDOW)])
    return ratio if first and lasting > 1 + _LEAST_RISE else None


def fades(curves: np.ndarray) -> bool:
    """Whether some voxels end well below their first frame, which may then hold contrast agent already."""
    darker = curves[0] - _late(curves) > np.maximum(5 * _noise(curves), 0.1 * curves[0])
    return bool(darker.sum() > len(darker) // 2000)


def _steps(times: np.ndarray, curves: np.ndarray) -> tuple[list[slice], np.ndarray]:
    """For each gap between frames: the frames just before it, and how far each curve rises across it."""
    gaps = np.arange(1, len(times))
    starts = np.searchsorted(times, times[:-1] - _STEP_WINDOW)
    stops = np.searchsorted(times, times[1:] + _STEP_WINDOW, "right")
    sums = np.zeros((len(times) + 1, curves.shape[1]), np.float32)
    for frame, change in enumerate((curves - curves[0]) / curves[0].mean()):
        np.add(sums[frame], change, out=sums[frame + 1])
    steps = [
        (sums[stop] - sums[gap]) / int(stop - gap) - (sums[gap] - sums[start]) / int(gap - start)
        for start, gap, stop in zip(starts, gaps, stops, strict=True)
    ]
    return list(map(slice, starts, gaps)), np.array(steps)


def _late(curves: np.ndarray) -> np.ndarray:
    return curves[-max(len(curves) // 3, 1) :].mean(axis=0)


def _noise(curves: np.ndarray) -> np.ndarray:
    if len(curves) >= FRAMES_FOR_NOISE:
        return own_noise(curves)
    return np.full(curves.shape[1], shared_noise(curves))


def onset(times: np.ndarray, rise: np.ndarray) -> tuple[int, float]:
    """The last frame before a curve that starts near 0 takes off, and when it passes 15% of its peak."""
    level = 0.15 * rise.max()
    low = np.flatnonzero(rise[: np.argmax(rise >= rise.max() / 2)] < level)
    if not len(low):
        return 0, float(times[0])
    pair = slice(low[-1], low[-1] + 2)
    return int(low[-1]), float(np.interp(level, rise[pair], times[pair]))


def frame_interval(times: np.ndarray, start: float) -> float:
    """The usual time between frames in the minute after `start`."""
    during = (times[1:] > start) & (times[:-1] < start + AREA_WINDOW)
    return float(np.median(np.diff(times)[during]))


def arrival_of(times: np.ndarray, rise: np.ndarray) -> float:
    """When Parker's curve must start for the Tofts model to give this curve, of an artery or of tissue."""
    crossing = onset(times, rise)[1]
    count = max(int(np.searchsorted(times, crossing + AREA_WINDOW)), LEAST_FRAMES)
    near = slice(
        max(min(int(np.searchsorted(times, crossing - AREA_WINDOW)), count - LEAST_FRAMES), 0), count
    )
    # The fitted delay then covers 24 s before the crossing.
    guess = crossing - 19
    solver = Solver(times[near], lambda at: parker(at, guess), "extended", fit_delay=True)
    # Scaled to stay clear of the bounds on ve and vp.
    curve = rise[near] * (0.1 / rise[near].max())
    with np.errstate(all="ignore"):
        return guess + float(solver(np.column_stack([curve, curve]))[3][0])


def find_artery(signal: np.ndarray, voxels: np.ndarray, times: np.ndarray, arrival: float) -> np.ndarray:
    """Those of `voxels`, if any, whose first pass stands highest above their lasting enhancement."""
    start, stop, later = np.searchsorted(times, arrival + _FIRST_PASS * np.arange(3)).clip(1, len(times) - 1)
    height, peak = np.zeros((2, len(voxels)), np.float32)
    with np.errstate(all="ignore"):
        for span in spans(len(voxels), 4096):
            curves = signal.take(voxels[span], axis=1).astype(np.float32, copy=False)
            before, after = curves[:start].mean(axis=0), curves[later:].mean(axis=0)
            first_pass, noise = curves[start : stop + 1], own_noise(curves)
            above = first_pass.max(axis=0) - after
            clear = (before > 0) & (after > 1.2 * before) & (after - before > 2 * noise) & (above > 3 * noise)
            height[span], peak[span] = np.where(clear, above, 0), first_pass.argmax(axis=0)
    if not height.any():
        return voxels[:0]
    chosen = height >= 0.7 * np.median(np.sort(height[height > 0])[-5:])
    # Veins peak later. A peak between two frames falls on either.
    return voxels[chosen & (peak <= np.quantile(peak[chosen], 0.1, method="lower") + 1)]
