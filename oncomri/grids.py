"""Masks and maps from one voxel grid to another. Grids are `ijk_to_ras` matrices; arrays are (k, j, i)."""

import itertools
from collections.abc import Sequence

import numpy as np

from oncomri.blocks import spans

Box = tuple[slice, ...]

# In voxels. Less than this is the rounding of positions in files.
_SAME_PLACE = 2e-3
# Sample points along each axis of an oblique voxel: at least, per source voxel that it spans, and at most.
_MIN_SAMPLES, _SAMPLES_PER_VOXEL, _MAX_SAMPLES = 5, 2, 15
_SAMPLES_PER_CALL = 1 << 18
_ARRAY_ORDER = np.ix_([2, 1, 0, 3], [2, 1, 0, 3])


def bounding_box(mask: np.ndarray) -> Box:
    """The slices that hold all of `mask`, or the whole grid if it is empty."""
    box: list[slice] = []
    for axis in range(mask.ndim):
        # Each axis looks only inside what the ones before it have left.
        line = np.asarray(mask[tuple(box)].any(axis=tuple(set(range(mask.ndim)) - {axis})))
        box.append(slice(int(line.argmax()), len(line) - int(line[::-1].argmax())))
    return tuple(box)


def cropped_grid(ijk_to_ras: np.ndarray, box: Box) -> np.ndarray:
    grid = np.array(ijk_to_ras, float)
    grid[:3, 3] += grid[:3, :3] @ [span.start for span in box[::-1]]
    return grid


def resample_mask(
    mask: np.ndarray, from_ijk_to_ras: np.ndarray, to_ijk_to_ras: np.ndarray, to_shape: Sequence[int]
) -> np.ndarray:
    """The voxels of the other grid that `mask` covers by half or more."""
    box, covered = coverage(mask, from_ijk_to_ras, to_ijk_to_ras, to_shape)
    result = np.zeros(to_shape, bool)
    result[box] = covered if covered.dtype == bool else covered >= 0.5 - _SAME_PLACE
    return result


def resample_map(
    values: np.ndarray, from_ijk_to_ras: np.ndarray, to_ijk_to_ras: np.ndarray, to_shape: Sequence[int]
) -> np.ndarray:
    """The map as float32 on the other grid: linearly interpolated, and NaN where it does not reach."""
    from scipy import ndimage

    backward = np.linalg.solve(from_ijk_to_ras, to_ijk_to_ras)[_ARRAY_ORDER]
    aligned = bool((np.abs(backward - backward.round()) @ [*to_shape, 1] < _SAME_PLACE).all())

    def moved(volume: np.ndarray, order: int, mode: str) -> np.ndarray:
        return ndimage.affine_transform(
            volume, backward, output_shape=tuple(to_shape), order=order, mode=mode
        )

    known = np.isfinite(values)
    result = moved(np.where(known, values, 0).astype(np.float32), 0 if aligned else 1, "nearest")
    # Each of the map's voxels speaks for its own space, so holes and edges neither grow nor shrink.
    reached = moved(known.view(np.uint8), 0, "grid-constant").view(bool)
    if not (aligned or known.all()):
        np.divide(result, moved(known.astype(np.float32), 1, "nearest"), out=result, where=reached)
    result[~reached] = np.nan
    return result


def coverage(
    mask: np.ndarray, from_ijk_to_ras: np.ndarray, to_ijk_to_ras: np.ndarray, to_shape: Sequence[int]
) -> tuple[Box, np.ndarray]:
    """A box of the other grid, which may be empty, and the share of each voxel in it that `mask` covers.

    It is exact where the grids' axes are parallel, and sampled where they are oblique.
    """
    source_box = bounding_box(mask)
    mask = mask[source_box]
    # From (k, j, i) in the mask to (k, j, i) in the other grid.
    forward = np.linalg.solve(to_ijk_to_ras, cropped_grid(from_ijk_to_ras, source_box))[_ARRAY_ORDER]
    corners = np.array(list(itertools.product(*((-0.5, n - 0.5) for n in mask.shape))))
    reached = corners @ forward[:3, :3].T + forward[:3, 3] + 0.5
    starts = np.floor(reached.min(axis=0) + _SAME_PLACE).clip(0, to_shape).astype(int)
    stops = np.ceil(reached.max(axis=0) - _SAME_PLACE).clip(starts, to_shape).astype(int)
    box = tuple(map(slice, starts.tolist(), stops.tolist()))
    shape = tuple((stops - starts).tolist())
    if not (all(shape) and mask.any()):
        return box, np.zeros(shape, bool)
    forward[:3, 3] -= starts
    drift = np.abs(forward[:3, :3]) * mask.shape
    if (np.sort(drift, axis=1)[:, 1] < _SAME_PLACE).all():
        return box, _parallel_coverage(mask, forward, shape)
    return box, _oblique_coverage(mask, np.linalg.inv(forward), shape)


def _parallel_coverage(mask: np.ndarray, forward: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    source_axes = np.abs(forward[:3, :3]).argmax(axis=1)
    values = mask.transpose(source_axes)
    for axis, length in enumerate(shape):
        step, first = forward[axis, source_axes[axis]], forward[axis, 3]
        centres = first + step * np.arange(values.shape[axis])
        if step < 0:
            values, centres = np.flip(values, axis), centres[::-1]
        offset = round(centres[0])
        matching = np.abs(centres - offset - np.arange(len(centres))).max() < _SAME_PLACE
        if matching and abs(abs(step) - 1) < _SAME_PLACE:
            values = values[(slice(None),) * axis + (slice(-offset, length - offset),)]
        else:
            apart = np.abs(np.arange(length)[:, None] - centres)
            overlap = ((1 + abs(step)) / 2 - apart).clip(0, min(abs(step), 1)).astype(np.float32)
            values = np.moveaxis(np.tensordot(overlap, values, (1, axis)), 0, axis)
    return values


def _oblique_coverage(mask: np.ndarray, backward: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    from scipy import ndimage

    # Only a voxel that the mask's surface may cross needs more than its centre looked at.
    reach = np.ceil(np.abs(backward[:3, :3]).sum(axis=1) / 2).astype(int)
    padded = np.pad(mask, [(n + 1, n + 1) for n in reach]).view(np.uint8)
    matrix, offset = backward[:3, :3], backward[:3, 3] + reach + 1
    nearby = ndimage.maximum_filter(padded, 2 * reach + 1) + ndimage.minimum_filter(padded, 2 * reach + 1)
    covered = ndimage.affine_transform(nearby, matrix, offset, shape, np.float32, order=0) / 2
    crossed = np.nonzero(covered == 0.5)

    spanned = np.linalg.norm(matrix, axis=0)
    counts = np.ceil(_SAMPLES_PER_VOXEL * spanned).clip(_MIN_SAMPLES, _MAX_SAMPLES).astype(int)
    within = np.array(list(itertools.product(*((np.arange(n) + 0.5) / n - 0.5 for n in counts))))
    samples = (matrix @ within.T).astype(np.float32)
    centres = (matrix @ crossed + offset[:, None] + 0.5).astype(np.float32)
    for span in spans(centres.shape[1], _SAMPLES_PER_CALL // len(within)):
        indices = (centres[:, span, None] + samples[:, None]).astype(np.intp)
        hits = padded.take(np.ravel_multi_index(tuple(indices), padded.shape, "clip"))
        covered[tuple(index[span] for index in crossed)] = hits.mean(axis=1)
    return covered
