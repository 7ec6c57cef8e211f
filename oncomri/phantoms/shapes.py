"""Paints solid shapes into a label volume."""

from collections.abc import Sequence

import numpy as np


class Canvas:
    """An axial volume of labels around the origin, stored as scanners do: i to the left, j to the back."""

    def __init__(self, shape: Sequence[int], extent_mm: Sequence[float]) -> None:
        """`shape` is (k, j, i); `extent_mm` is along (R, A, S)."""
        self.labels = np.zeros(shape, np.uint8)
        counts = np.array(shape[::-1])
        steps = np.array(extent_mm) / counts * [-1, -1, 1]
        self.ijk_to_ras = np.diag([*steps, 1.0])
        self.ijk_to_ras[:3, 3] = -steps * (counts - 1) / 2
        self._axes = [step * (np.arange(n) - (n - 1) / 2) for step, n in zip(steps, counts, strict=True)]
        self.r, self.a, self.s = self._axes[0], self._axes[1][:, None], self._axes[2][:, None, None]

    def paint(
        self, label: int, centre: Sequence[float], radii: Sequence[float], length_power: int = 2
    ) -> None:
        """An ellipsoid, in RAS mm. A higher `length_power` squares off its ends along S."""
        offsets = [(axis - at) / radius for axis, at, radius in zip(self._axes, centre, radii, strict=True)]
        near = [np.flatnonzero(np.abs(offset) <= 1) for offset in offsets]
        r, a, s = (offset[indices] for offset, indices in zip(offsets, near, strict=True))
        inside = r**2 + a[:, None] ** 2 + np.abs(s[:, None, None]) ** length_power <= 1
        box = np.ix_(*near[::-1])
        self.labels[box] = np.where(inside, label, self.labels[box])
