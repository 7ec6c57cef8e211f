"""Maximum intensity projections that turn about the body's long axis, on the CPU."""

import itertools
import math

import numpy as np

from oncomri.blocks import for_each, slabs
from oncomri.grids import Box, cropped_grid

# Threads gain only if each numpy call covers at least this many voxels.
_VOXELS_PER_CALL = 65_536
_MIN_SLAB_VOXELS = 1 << 20


class Projection:
    """The view of a grid from the front at 0°, from the patient's left at 90°, and from behind at 180°.

    It turns about the grid axis nearest to head–foot, so nothing is interpolated: each row of voxels is
    shifted by a whole number of pixels (a shear), and every voxel reaches exactly one pixel. Images are
    (rows, columns), from the feet up and from the viewer's left, for volumes with no negative value or NaN.
    """

    def __init__(self, box: Box, ijk_to_ras: np.ndarray, degrees: float = 0.0) -> None:
        """`box` is the part of the (k, j, i) grid to project, as from `bounding_box`."""
        self._box = box
        shape = [span.stop - span.start for span in box]
        ijk_to_ras = cropped_grid(ijk_to_ras, box)
        steps = ijk_to_ras[:3, 2::-1].T
        units = steps / np.linalg.norm(steps, axis=1, keepdims=True)
        up, front, side = max(
            itertools.permutations(range(3)), key=lambda axes: np.abs(units[axes, (2, 1, 0)]).sum()
        )
        toward_left = -units[side] * np.sign(units[side, 0])
        toward_front = units[front] * np.sign(units[front, 1])
        angle = math.radians(degrees)
        right = math.cos(angle) * toward_left - math.sin(angle) * toward_front
        right /= np.linalg.norm(right)

        # Rows are taken along the axis that is contiguous in memory, whatever the angle.
        depth, along = sorted((front, side))
        self._axes = (up, depth, along)
        self._ijk_to_ras = ijk_to_ras
        self._upside_down = units[up, 2] < 0
        rows, depth_count, length = (shape[axis] for axis in self._axes)
        depth_mm, along_mm = float(steps[depth] @ right), float(steps[along] @ right)
        # Seen end-on, the rows lie side by side instead of infinitely far apart.
        if abs(along_mm) * length < abs(depth_mm):
            along_mm = math.copysign(abs(depth_mm) / length, along_mm)
        shifts = np.rint(np.arange(depth_count) * depth_mm / along_mm).astype(int)
        self._shifts = shifts - shifts.min()
        starts = np.flatnonzero(np.diff(self._shifts, prepend=-1)).tolist()
        self._layers = list(itertools.pairwise([*starts, depth_count]))
        sheared_length = length + int(self._shifts.max())

        # One size at every angle, so that the picture does not jump as it turns.
        sizes = np.linalg.norm(steps[[depth, along]], axis=1)
        pixel = float(sizes.max())
        half = math.ceil(np.hypot(*(sizes * (depth_count, length))) / pixel / 2) + 1
        width = 2 * half + length % 2
        offsets_mm = (np.arange(sheared_length) - (sheared_length - 1) / 2) * along_mm
        self._columns = np.floor(offsets_mm / pixel + width / 2).astype(int).clip(0, width - 1)
        self._runs = np.flatnonzero(np.diff(self._columns, prepend=-1))
        self.shape = (rows, width)

        upward = -steps[up] if self._upside_down else steps[up]
        normal = np.cross(right, upward)
        centre = ijk_to_ras[:3] @ [*((np.array(shape[::-1]) - 1) / 2), 1]
        self.pixel_to_ras = np.eye(4)
        self.pixel_to_ras[:3, :3] = np.column_stack([right * pixel, upward, normal / np.linalg.norm(normal)])
        self.pixel_to_ras[:3, 3] = centre - self.pixel_to_ras[:3, :2] @ [(width - 1) / 2, (rows - 1) / 2]

    def project(
        self, volume: np.ndarray, out: np.ndarray | None = None, threads: int | None = None
    ) -> np.ndarray:
        image = np.empty(self.shape, volume.dtype) if out is None else out
        oriented = self._oriented(volume)

        def project_slab(slab: slice) -> None:
            sheared = self._sheared(oriented[slab])
            if len(self._runs) < len(self._columns):
                sheared = np.maximum.reduceat(sheared, self._runs, axis=1)
            image[slab] = 0
            image[slab, self._columns[self._runs]] = sheared

        slab_voxels = max(_VOXELS_PER_CALL * len(self._layers), _MIN_SLAB_VOXELS)
        for_each(project_slab, slabs(oriented.shape, slab_voxels), threads)
        return image

    def hot_spot(self, volume: np.ndarray, ras: np.ndarray, reach: int = 1) -> np.ndarray | None:
        """The RAS position of the brightest voxel behind a point of the image, within `reach` pixels."""
        column, row = np.rint(np.linalg.solve(self.pixel_to_ras, [*ras, 1])[:2]).astype(int)
        if not 0 <= row < self.shape[0]:
            return None
        plane = self._oriented(volume)[row]
        columns = self._columns[self._shifts[:, None] + np.arange(plane.shape[1])]
        values = plane * (np.abs(columns - column) <= reach)
        if not values.max() > 0:
            return None
        index = np.empty(3)
        height = self.shape[0] - 1 - row if self._upside_down else row
        index[list(self._axes)] = height, *np.unravel_index(values.argmax(), values.shape)
        return self._ijk_to_ras[:3] @ [*index[::-1], 1]

    def _oriented(self, volume: np.ndarray) -> np.ndarray:
        oriented = volume[self._box].transpose(self._axes)
        return oriented[::-1] if self._upside_down else oriented

    def _sheared(self, slab: np.ndarray) -> np.ndarray:
        rows, _, length = slab.shape
        sheared = np.zeros((rows, len(self._columns)), slab.dtype)
        for start, stop in self._layers:
            target = sheared[:, self._shifts[start] : self._shifts[start] + length]
            layer = slab[:, start] if stop - start == 1 else slab[:, start:stop].max(axis=1)
            np.maximum(target, layer, out=target)
        return sheared
