"""What a report holds. Nothing here names a patient, a path or a date."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from oncomri.grids import bounding_box
from oncomri.plots import Plot
from oncomri.projection import Projection
from oncomri.series import voxel_spacing


@dataclass(frozen=True, eq=False)
class Picture:
    """`pixels` run from the bottom up and from the viewer's left. `sides` label the left and right edges."""

    title: str
    pixels: np.ndarray
    aspect: float
    window: tuple[float, float]
    colours: str = "gray"
    sides: tuple[str, str] = ("", "")
    outlines: Sequence[np.ndarray] = ()


@dataclass(frozen=True)
class StoredPicture:
    """A PNG file, which is read only as the report is written."""

    title: str
    path: Path


@dataclass(frozen=True, eq=False)
class Section:
    """`links` are addresses, relative to the report, by their text."""

    heading: str
    text: Sequence[str] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)
    table: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    figures: Sequence[Picture | StoredPicture | Plot] = ()
    links: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Report:
    title: str
    sections: Sequence[Section]

    def key_picture(self) -> Picture | None:
        """The first picture with an outline in it, or else the first."""
        pictures = [item for part in self.sections for item in part.figures if isinstance(item, Picture)]
        return max(pictures, key=lambda item: any(mask.any() for mask in item.outlines), default=None)


def grid_facts(
    shape: Sequence[int], ijk_to_ras: np.ndarray, unfitted: Mapping[str, int] | None = None
) -> dict[str, Any]:
    spacing = " × ".join(f"{step:.3g}" for step in voxel_spacing(ijk_to_ras)[::-1])
    grid = " × ".join(map(str, shape[::-1])) + f" voxels of {spacing} mm"
    return {"Grid": grid} | {f"Voxels: {reason}": count for reason, count in (unfitted or {}).items()}


def slice_picture(
    title: str,
    values: np.ndarray,
    ijk_to_ras: np.ndarray,
    index: int,
    window: tuple[float, float],
    colours: str = "gray",
    *outlines: np.ndarray,
) -> Picture:
    """Acquired slice `index`, turned and mirrored as radiologists read it."""
    steps = [ijk_to_ras[:3, 1], ijk_to_ras[:3, 0]]
    normal_axis = np.abs(np.cross(steps[0], steps[1])).argmax()
    # RAS directions of the viewer's up and right, for sagittal, coronal and axial slices.
    up, right = np.array([[[0, 0, 1], [0, -1, 0]], [[0, 0, 1], [-1, 0, 0]], [[0, 1, 0], [-1, 0, 0]]])[
        normal_axis
    ]
    upness = [abs(step @ up) / np.linalg.norm(step) for step in steps]
    order = (0, 1) if upness[0] >= upness[1] else (1, 0)
    rows, columns = steps[order[0]], steps[order[1]]

    def turned(volume: np.ndarray) -> np.ndarray:
        return volume[index].transpose(order)[
            :: 1 if rows @ up > 0 else -1, :: 1 if columns @ right > 0 else -1
        ]

    aspect = float(np.linalg.norm(rows) / np.linalg.norm(columns))
    return Picture(title, turned(values), aspect, window, colours, _sides(right), list(map(turned, outlines)))


def mip_picture(
    title: str, values: np.ndarray, ijk_to_ras: np.ndarray, degrees: float, window: tuple[float, float]
) -> Picture:
    projection = Projection(bounding_box(values > 0), ijk_to_ras, degrees)
    pixels = projection.project(values)
    right, up = projection.pixel_to_ras[:3, :2].T
    aspect = float(np.linalg.norm(up) / np.linalg.norm(right))
    return Picture(title, pixels[bounding_box(pixels > 0)], aspect, window, "gray_r", _sides(right))


def _sides(right: np.ndarray) -> tuple[str, str]:
    axis = int(np.abs(right).argmax())
    low, high = "LPI"[axis], "RAS"[axis]
    return (low, high) if right[axis] > 0 else (high, low)
