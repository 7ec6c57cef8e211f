"""A ROI from another grid, or a closed curve, as a mask on the exam's grid."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from oncomri.errors import InputError
from oncomri.grids import Box, bounding_box, coverage, cropped_grid
from oncomri.series import checked_geometry

ROI_RULES = ("half", "closest-area")

# Shares of a voxel closer than this differ by the rounding of positions.
_SAME_SHARE = 2e-3
_LINES_PER_PIXEL = 32
_EMPTY = "The ROI is empty. Draw around the lesion on one slice."
_OUTSIDE = "The ROI lies outside the exam. Check that it was drawn on this exam, or register the two."
_ACROSS = "The ROI was drawn across the exam's slices. Draw it in the plane in which they were acquired."


def roi_on_grid(
    mask: ArrayLike,
    mask_ijk_to_ras: ArrayLike,
    ijk_to_ras: ArrayLike,
    shape: Sequence[int],
    rule: str = "half",
) -> np.ndarray:
    """The voxels (k, j, i) that `mask` covers by half, or by the share that best keeps each slice's area.

    A drawing on one slice, or too thin to fill a voxel, is projected whole onto the nearest slice.
    """
    _check_rule(rule)
    drawn, target = np.asarray(mask) > 0, checked_geometry(ijk_to_ras)
    if drawn.ndim != 3:
        raise InputError(f"The ROI must have the axes (k, j, i), but its shape is {drawn.shape}.")
    if not drawn.any():
        raise InputError(_EMPTY)
    box = bounding_box(drawn)
    drawn, grid = drawn[box], cropped_grid(checked_geometry(mask_ijk_to_ras), box)
    to_exam = np.linalg.solve(target, grid)
    # Put first the axis that best follows the exam's slice normal.
    normal = int((np.abs(to_exam[2, :3]) / np.linalg.norm(grid[:3, :3], axis=0)).argmax())
    columns = [*(axis for axis in range(3) if axis != normal), normal]
    drawn, to_exam = drawn.transpose([2 - axis for axis in columns[::-1]]), to_exam[:, [*columns, 3]]
    if min(drawn.shape[1:]) == 1 and min(len(drawn), max(drawn.shape[1:])) > 2:
        raise InputError(_ACROSS)
    if len(drawn) > 1:
        box, covered = coverage(drawn, to_exam, np.eye(4), shape)
        if covered.max(initial=0) >= 1 - _SAME_SHARE:
            return _select(covered, box, shape, rule)
    planes: dict[int, np.ndarray] = {}
    for sheet, sheet_to_exam in _sheets(drawn, to_exam):
        plane = _nearest(sheet_to_exam[2] @ [*np.argwhere(sheet).mean(axis=0)[::-1], 1])
        if 0 <= plane < shape[0]:
            planes[plane] = np.maximum(planes.get(plane, 0), _projected(sheet, sheet_to_exam, shape))
    return _select_on_planes(planes, shape, rule)


def roi_from_outline(
    points_ras: ArrayLike, ijk_to_ras: ArrayLike, shape: Sequence[int], rule: str = "half"
) -> np.ndarray:
    """The inside of the closed curve through `points_ras` (n, 3), on the nearest slice."""
    _check_rule(rule)
    points, grid = np.asarray(points_ras, float), checked_geometry(ijk_to_ras)
    if points.ndim != 2 or points.shape[1] != 3 or len(points) < 3 or not np.isfinite(points).all():
        raise InputError("A closed curve needs three or more points, each with R, A and S. Add points.")
    _, extents, axes = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    if extents[1] <= 1e-9 * extents[0]:
        raise InputError("The curve encloses nothing: its points lie on a line. Draw around the lesion.")
    to_ijk = np.linalg.inv(grid)
    if abs(axes[2] @ to_ijk[2, :3]) < np.sqrt(0.5) * np.linalg.norm(to_ijk[2, :3]):
        raise InputError(_ACROSS)
    i, j, k = to_ijk[:3, :3] @ points.T + to_ijk[:3, 3:]
    plane = _nearest((k.min() + k.max()) / 2)
    planes = {plane: _enclosed(i + 0.5, j + 0.5, shape)} if 0 <= plane < shape[0] else {}
    return _select_on_planes(planes, shape, rule)


def _check_rule(rule: str) -> None:
    if rule not in ROI_RULES:
        raise InputError(f"There is no ROI rule '{rule}'. Choose from {', '.join(ROI_RULES)}.")


def _nearest(k: float) -> int:
    """Midway between two slices the first wins, whatever the rounding."""
    return int(np.floor(k + 0.5 - 1e-6))


def _sheets(drawn: np.ndarray, to_exam: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The separate drawings, each with its grid. All that lies on one lone slice is one drawing."""
    from scipy import ndimage

    for (run,) in ndimage.find_objects(ndimage.label(drawn.any(axis=(1, 2)))[0]):
        slab, grid = drawn[run], cropped_grid(to_exam, (run, slice(0, 0), slice(0, 0)))
        labels = ndimage.label(slab, np.ones((3, 3, 3)))[0] if len(slab) > 1 else slab.view(np.uint8)
        for label, box in enumerate(ndimage.find_objects(labels), 1):
            yield labels[box] == label, cropped_grid(grid, box)


def _projected(sheet: np.ndarray, to_exam: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The share of each pixel (j, i) that lies in the sheet's shadow."""
    layers = np.zeros((1, *shape[1:]))
    for number, layer in enumerate(sheet):
        flat = np.eye(4)
        flat[:2, :2], flat[:2, 3] = to_exam[:2, :2], to_exam[:2, 3] + number * to_exam[:2, 2]
        box, covered = coverage(layer[None], flat, np.eye(4), layers.shape)
        layers[box] += covered
    depths = layers[layers > 0]
    # Most of the sheet is this many layers deep; its rim covers pixels only in part.
    usual = np.quantile(depths, 0.5, weights=depths, method="inverted_cdf") if len(depths) else 1
    return np.minimum(layers[0] / max(usual, 1), 1)


def _enclosed(x: np.ndarray, y: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The share of each pixel (j, i) inside a polygon: exact along each of many lines through the pixel."""
    rows, columns = shape[1:]
    x_next, y_next = np.roll(x, -1), np.roll(y, -1)
    ends = np.ceil(np.sort([y, y_next], axis=0).clip(0, rows) * _LINES_PER_PIXEL - 0.5).astype(int)
    edge = np.repeat(np.arange(len(x)), ends[1] - ends[0])
    line = np.arange(len(edge)) - (np.cumsum(ends[1] - ends[0]) - ends[1])[edge]
    along = ((line + 0.5) / _LINES_PER_PIXEL - y[edge]) / (y_next - y)[edge]
    crossing = (x[edge] + along * (x_next - x)[edge]).clip(0, columns)
    order = np.lexsort((crossing, line))
    row, (part, column) = line[order] // _LINES_PER_PIXEL, np.modf(crossing[order])
    # Along a line, crossings enter and leave by turns.
    sign = np.resize([1, -1], len(order)) / _LINES_PER_PIXEL
    change = np.zeros((rows, columns + 2))
    np.add.at(change, (row, column.astype(int)), sign * (1 - part))
    np.add.at(change, (row, column.astype(int) + 1), sign * part)
    return change.cumsum(axis=1)[:, :columns].round(9)


def _select_on_planes(planes: dict[int, np.ndarray], shape: Sequence[int], rule: str) -> np.ndarray:
    if not any(shares.any() for shares in planes.values()):
        raise InputError(_OUTSIDE)
    span = slice(min(planes), max(planes) + 1)
    empty = np.zeros(shape[1:])
    return _select(
        np.array([planes.get(k, empty) for k in range(span.start, span.stop)]), (span,), shape, rule
    )


def _select(covered: np.ndarray, box: Box, shape: Sequence[int], rule: str) -> np.ndarray:
    roi = np.zeros(shape, bool)
    roi[box] = covered >= 0.5 - _SAME_SHARE if rule == "half" else list(map(_closest_area, covered))
    if not roi[box].any():
        raise InputError("The ROI is too small to cover half of a pixel of the exam. Draw a larger one.")
    return roi


def _closest_area(covered: np.ndarray) -> np.ndarray:
    """Pixels covered alike are taken or left together, since the rule is a threshold on the share."""
    rounded = covered.astype(float).round(4)
    shares, counts = np.unique(rounded[rounded > 0], return_counts=True)
    areas = np.append(0, np.cumsum(counts[::-1]))
    return rounded >= np.append(np.inf, shares[::-1])[np.abs(areas - covered.sum(dtype=float)).argmin()]
