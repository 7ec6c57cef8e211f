"""Reduces the repeats at each b-value to a mean and a sum of squares, which is all that the fits need."""

from dataclasses import dataclass

import numpy as np

# b-values closer than this share of the exam's range are one nominal value, too close to give a slope.
MIN_SEPARATION = 0.009
# Of a block's voxels. Past this share, gathering those that lack an image costs more than masks do.
_FEW = 0.12
_SINGLE = np.finfo(np.float32)


@dataclass
class LogSignal:
    """Per shell and voxel, over the images with a positive signal. Counts broadcast where none is missing."""

    count: np.ndarray
    mean: np.ndarray
    scatter: np.ndarray
    skipped: np.ndarray | bool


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

    def summarise(self, block: np.ndarray, hurry: bool = False) -> LogSignal:
        """In a `hurry`, a few voxels that lack an image are skipped, so that the rest need no masks."""
        shape = (len(self.rows), block.shape[1])
        mean, scatter = np.empty(shape, np.float32), np.zeros(shape, np.float32)
        gaps = _with_gaps(block)
        masked = np.count_nonzero(gaps) > hurry * _FEW * shape[1]
        count = np.empty(shape, np.float32) if masked else self.sizes
        for shell, rows in enumerate(self.rows):
            images, valid = _filled(block[rows]) if masked else (block[rows], None)
            logs = np.log(images, dtype=np.float32)
            if valid is not None:
                count[shell] = valid.view(np.uint8).sum(axis=0, dtype=np.min_scalar_type(len(valid)))
            np.divide(logs.sum(axis=0), count[shell].clip(1, np.inf), out=mean[shell])
            if len(logs) > 1:
                logs -= mean[shell]
                if valid is not None:
                    logs *= valid
                np.einsum("iv,iv->v", logs, logs, out=scatter[shell])
        return LogSignal(count, mean, scatter, False if masked else gaps)

    def spans_two_bvalues(self, present: np.ndarray) -> np.ndarray:
        """Whether the shells marked `present` (shell, voxel) can give a slope."""
        highest = (present * self.x).max(axis=0)
        lowest = 1 - (present * (1 - self.x)).max(axis=0)
        return highest - lowest > MIN_SEPARATION


def _with_gaps(images: np.ndarray) -> np.ndarray:
    """The voxels with a value that has no logarithm."""
    if images.dtype.kind != "f":
        return images.min(axis=0) <= 0
    return ~((images.min(axis=0) >= _SINGLE.tiny) & (images.max(axis=0) <= _SINGLE.max))


def _filled(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With 1 for each such value, since ln 1 = 0 drops it from the sums; and which values are valid."""
    if images.dtype.kind != "f":
        # numpy's maximum is five times quicker against an array than against a scalar.
        return np.maximum(images, np.ones(images.shape[1], images.dtype)), images > 0
    valid = (images >= _SINGLE.tiny) & (images <= _SINGLE.max)
    return np.where(valid, images, 1), valid


def _as_slice(rows: np.ndarray) -> slice | np.ndarray:
    """Evenly spaced rows as a slice, which indexes without a copy."""
    steps = np.unique(np.diff(rows))
    return rows if len(steps) > 1 else slice(rows[0], rows[-1] + 1, steps[0] if len(steps) else 1)
