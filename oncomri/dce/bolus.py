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
_FRAMES_FOR_NOISE = 12
# s after arrival, within which an artery peaks.
_FIRST_PASS = 25.0
# In SD of the noise. Voxels picked for a smaller rise have a dark first frame, and so seem early.
_STRONG = 15.0


def sample(signal: np.ndarray, body: np.ndarray) -> np.ndarray:
    """Curves (frames, voxels) from all over the body. `signal` has its voxels on one axis."""
    voxels = np.flatnonzero(body)
    curves = signal.take(voxels[:: (len(voxels) * len(signal) // _SAMPLE_VALUES) | 1], axis=1)
    curves = curves.astype(np.float32)
    usable = np.isfinite(curves).all(axis=0) & (curves[0] > 0)
    if not usable.any():
        raise InputError("No voxel has signal in every frame. Check the exam, and leave out empty frames.")
    return curves if usable.all() else curves.compress(usable, axis=1)


def unsteady(curves: np.ndarray) -> bool:
    """Whether the first frame is brighter than the next, as it is before the steady state."""
    return len(curves) >= _FRAMES_FOR_NOISE and bool(np.median(curves[1] / curves[0]) < 0.95)


def earliest_curve(curves: np.ndarray) -> np.ndarray:
    """The signal, over its first value, of the voxels that enhance strongly and soonest."""
    rise, noise = _rise(curves), _noise(curves)
    clear = np.flatnonzero(_enhances(curves, noise))
    if len(clear) > curves.shape[1] // 2000:
        strong = clear[rise[clear] >= np.quantile(rise[clear], 0.75)]
        if np.median(rise[strong] / noise[strong]) > _STRONG:
            shapes = (curves[:, strong] - curves[0, strong]) / rise[strong]
            lateness = (shapes < 0.5).sum(axis=0)
            first = lateness <= np.quantile(lateness, 0.05)
            return 1 + np.median(shapes[:, first], axis=1) * np.median((rise / curves[0])[strong[first]])
    # Weak curves are averaged, and chosen by a measure that favours no frame.
    for chosen in (curves.std(axis=0) > 1.5 * noise, np.ones(len(noise), bool)):
        if chosen.any():
            mean = curves.compress(chosen, axis=1).mean(axis=1, keepdims=True)
            if _enhances(mean, np.maximum(_noise(mean), np.median(noise) / np.sqrt(chosen.sum())))[0]:
                return mean[:, 0] / mean[0]
    raise InputError("No part of the exam enhances clearly. Give the bolus arrival time, in s.")


def _rise(curves: np.ndarray) -> np.ndarray:
    return curves[-max(len(curves) // 3, 1) :].mean(axis=0) - curves[0]


def _noise(curves: np.ndarray) -> np.ndarray:
    if len(curves) >= _FRAMES_FOR_NOISE:
        return own_noise(curves)
    return np.full(curves.shape[1], shared_noise(curves))


def _enhances(curves: np.ndarray, noise: np.ndarray) -> np.ndarray:
    return _rise(curves) > np.maximum(5 * noise, 0.02 * curves[0])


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
