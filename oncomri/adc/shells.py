"""Reduces the repeats at each b-value to a mean and a sum of squares, which is all that the fits need."""

from dataclasses import dataclass

import numpy as np

# b-values closer than this share of the exam's range are one nominal value, too close to give a slope.
MIN_SEPARATION = 0.009


@dataclass
class LogSignal:
    """Per shell and voxel, over the images with a positive signal. Counts broadcast where none is missing."""

    count: np.ndarray
    mean: np.ndarray
    scatter: np.ndarray


class Shells:
    """The groups of images that share a b-value and a number of averages, by rising b.

    `x` is b scaled to [0, 1], so that float32 sums of its powers stay well conditioned.
    """

    def __init__(self, bvalues: np.ndarray, averages: np.ndarray | None) -> None:
        keys = np.column_stack([bvalues, np.ones(len(bvalues)) if averages is None else averages])
        distinct, shell_of_image = np.unique(keys, axis=0, return_inverse=True)
        self.rows = [_as_slice(np.flatnonzero(shell_of_image == shell)) for shell in range(len(distinct))]
        self.sizes = np.bincount(shell_of_image.ravel()).astype(np.float32)[:, None]
        self.bvalues = distinct[:, 0]
        self.lowest_b = float(self.bvalues[0])
        self.b_range = float(np.ptp(self.bvalues))
        self.x = ((distinct[:, :1] - self.lowest_b) / self.b_range).astype(np.float32)
        self.averages = distinct[:, 1:].astype(np.float32)

    def summarise(self, block: np.ndarray) -> LogSignal:
        shape = (len(self.rows), block.shape[1])
        count, mean, scatter = self.sizes, np.empty(shape, np.float32), np.zeros(shape, np.float32)
        # numpy's maximum is five times quicker against an array than against a scalar.
        ones = np.ones(shape[1], block.dtype)
        for shell, rows in enumerate(self.rows):
            images = block[rows]
            valid = _valid(images)
            if valid is None:
                logs = np.log(images, dtype=np.float32)
                size = self.sizes[shell]
            else:
                # ln 1 = 0 drops a missing image from the sums.
                filled = np.where(valid, images, 1) if images.dtype.kind == "f" else np.maximum(images, ones)
                logs = np.log(filled, dtype=np.float32)
                if count is self.sizes:
                    count = np.repeat(self.sizes, shape[1], axis=1)
                count[shell] = valid.view(np.uint8).sum(axis=0, dtype=np.min_scalar_type(len(valid)))
                size = count[shell].clip(1, np.inf)
            np.divide(logs.sum(axis=0), size, out=mean[shell])
            if len(logs) > 1:
                logs -= mean[shell]
                if valid is not None:
                    logs *= valid
                np.square(logs, out=logs).sum(axis=0, out=scatter[shell])
        return LogSignal(count, mean, scatter)

    def spans_two_bvalues(self, present: np.ndarray) -> np.ndarray:
        """Whether the shells marked `present` (shell, voxel) can give a slope."""
        highest = (present * self.x).max(axis=0)
        lowest = 1 - (present * (1 - self.x)).max(axis=0)
        return highest - lowest > MIN_SEPARATION


def _valid(images: np.ndarray) -> np.ndarray | None:
    """Which values have a logarithm, or None if all do."""
    if images.dtype.kind != "f":
        return None if images.min() > 0 else images > 0
    single = np.finfo(np.float32)
    if images.min() >= single.tiny and images.max() <= single.max:
        return None
    return (images >= single.tiny) & (images <= single.max)


def _as_slice(rows: np.ndarray) -> slice | np.ndarray:
    """Evenly spaced rows as a slice, which indexes without a copy."""
    steps = np.unique(np.diff(rows))
    return rows if len(steps) > 1 else slice(rows[0], rows[-1] + 1, steps[0] if len(steps) else 1)
