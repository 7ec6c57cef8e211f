"""Finds the body in an exam: everything that has signal and is not air."""

import numpy as np

from oncomri.adc.air import find_air
from oncomri.blocks import for_each, slabs
from oncomri.series import DCESeries, DWISeries

# Slices smaller than this hold too little air to be judged alone.
_SMALL_SLICE = 1024
# In air a voxel's mean is 1.7 times its step from frame to frame, and 6 times with a 12-channel sum.
_CLEAR_OF_NOISE = 8.0
# Not even many averages of many channels make air as steady as this. Fat and test objects can be.
_NEVER_AIR = 30.0


def find_body(exam: DWISeries | DCESeries, threads: int | None = None) -> np.ndarray:
    """The measured voxels (k, j, i) that have signal and are not air. An image without air loses nothing.

    Tissue loses signal with b and gains it with contrast agent. Air is the dark part that does neither.
    """
    if isinstance(exam, DWISeries):
        order = np.argsort(exam.bvalues, kind="stable")
        bright, dark = np.array_split(order, 2)
    else:
        dark, bright = np.split(np.arange(len(exam.times)), [len(exam.times) // 4 or 1])
    body = np.empty(exam.shape, bool)
    small = body[0].size < _SMALL_SLICE

    def find(slab: slice) -> None:
        images = exam.signal[:, slab]
        with np.errstate(all="ignore"):
            high, low = _mean(images, bright), _mean(images, dark)
            level = (high + low) / 2
            change = (high - low) / level
            if isinstance(exam, DCESeries):
                # Fat and fluid do not enhance either, but they stand clear of the noise.
                change[level > _CLEAR_OF_NOISE * _mean_step(images)] = 1
            has_signal = level > 0
            level[~has_signal] = np.nan
            grid = (1, 1, -1) if small else level.shape
            air = find_air(change.reshape(grid), level.reshape(grid), 0).reshape(level.shape)
            air &= level.sum(where=air) < _NEVER_AIR * _mean_step(images[:2]).sum(where=air)
        body[slab] = has_signal & ~air

    for_each(find, [slice(None)] if small else slabs(exam.shape), threads)
    return body if exam.measured is None else body & exam.measured


def _mean(images: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The mean of these images' finite values, and 0 where there is none."""
    total, count = np.zeros((2, *images.shape[1:]), np.float32)
    for row in rows:
        known = np.isfinite(images[row])
        total += images[row] if known.all() else np.where(known, images[row], 0)
        count += known
    return total / count.clip(1)


def _mean_step(images: np.ndarray) -> np.ndarray:
    steps = np.abs(np.subtract(images[1:], images[:-1], dtype=np.float32))
    return _mean(steps, np.arange(len(steps)))
