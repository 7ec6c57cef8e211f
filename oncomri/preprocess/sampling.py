"""Grids in mm about the middle of an exam, a motion on them, and resampling with SimpleITK."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oncomri.blocks import product

Matrices = Sequence[np.ndarray | None]


class Grid:
    """Evenly spaced points along (k, j, i)."""

    def __init__(self, shape: Sequence[int], spacing: Sequence[float] | np.ndarray) -> None:
        self.shape, self.spacing = tuple(int(n) for n in shape), np.array(spacing, float)
        self.axes = [
            ((np.arange(n) - (n - 1) / 2) * step).astype(np.float32)
            for n, step in zip(self.shape, self.spacing, strict=True)
        ]
        self.points = np.ix_(*self.axes)

    def coarser(self, spacing: float | np.ndarray) -> "Grid":
        """The same field with about this spacing, along the axes where that is coarser."""
        extent = self.spacing * self.shape
        shape = np.clip(np.rint(extent / spacing), 1, self.shape)
        return Grid(shape.tolist(), extent / shape)

    def blur_to(self, other: "Grid", sd: Sequence[float] | np.ndarray) -> Matrices:
        """Gaussian means at the points of `other`, with this SD in mm. An SD of 0 leaves an axis alone."""
        return [
            _normalised(np.exp(-0.5 * np.minimum(((to[:, None] - at) / width) ** 2, 36))) if width else None
            for at, to, width in zip(self.axes, other.axes, map(float, sd), strict=True)
        ]


def _normalised(weights: np.ndarray) -> np.ndarray:
    weights = weights * (weights > 1e-7)
    return weights / weights.sum(axis=1, keepdims=True)


def transformed(values: np.ndarray, matrices: Matrices) -> np.ndarray:
    """`values` (..., k, j, i) with a matrix applied along each of the three axes."""
    for axis, matrix in zip((-1, -2, -3), matrices[::-1], strict=True):
        if matrix is not None:
            lines = values.swapaxes(axis, -1)
            result = product(lines.reshape(-1, lines.shape[-1]), matrix.T)
            values = result.reshape(*lines.shape[:-1], -1).swapaxes(axis, -1)
    return np.ascontiguousarray(values)


@dataclass(frozen=True)
class Motion:
    """Where an image shows each point of the reference.

    `rigid` is a shift in mm and a rotation vector. `field` (3, k, j, i) adds mm at the points of `nodes`.
    """

    rigid: np.ndarray
    nodes: Grid
    field: np.ndarray | None = None

    def displacement(self, grid: Grid) -> np.ndarray:
        from scipy.spatial.transform import Rotation

        turn = (Rotation.from_rotvec(self.rigid[3:]).as_matrix() - np.eye(3)).astype(np.float32)
        k, j, i = grid.points
        shift = self.rigid[:3].astype(np.float32)
        moved = np.stack([(t + a * k + b * j) + c * i for t, (a, b, c) in zip(shift, turn, strict=True)])
        return moved if self.field is None else moved + self.deformation(grid)

    def deformation(self, grid: Grid) -> np.ndarray:
        if self.field is None:
            return np.zeros((3, *grid.shape), np.float32)
        return transformed(self.field, self.nodes.blur_to(grid, 0.6 * self.nodes.spacing))


def as_image(values: np.ndarray, grid: Grid) -> Any:
    import SimpleITK as sitk

    image = sitk.GetImageFromArray(values, isVector=values.ndim == 4)
    image.SetSpacing(grid.spacing[::-1].tolist())
    return image


class Warp:
    """Reads volumes at displaced points. A point past the edge reads the edge, and is not `inside`."""

    def __init__(self, grid: Grid, displacement: np.ndarray) -> None:
        self._grid = grid
        self.inside = np.ones(grid.shape, bool)
        vectors = np.empty((*grid.shape, 3))
        for axis, (at, moved) in enumerate(zip(grid.points, displacement, strict=True)):
            within = np.minimum(np.maximum(moved, at.min() - at), at.max() - at)
            self.inside &= np.abs(moved - within) <= grid.spacing[axis] / 2
            vectors[..., 2 - axis] = within
        self._field = as_image(vectors, grid)

    def __call__(self, volume: np.ndarray, cubic: bool = False) -> np.ndarray:
        import SimpleITK as sitk

        image = as_image(volume, self._grid)
        warp = sitk.WarpImageFilter()
        warp.SetNumberOfThreads(1)
        warp.SetNumberOfWorkUnits(1)
        warp.SetInterpolator(sitk.sitkBSpline if cubic else sitk.sitkLinear)
        warp.SetOutputParameteresFromImage(image)
        return sitk.GetArrayFromImage(warp.Execute(image, self._field))
