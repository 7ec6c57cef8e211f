"""The 3D component whose cross-section best matches a ROI, over every threshold.

The search starts in a box around the ROI. A component that stays inside it is known exactly. Those that leave
it can at best join each other outside, which limits their Jaccard index. The box grows, for only the
thresholds at which that limit could still win, until there are none.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from oncomri.grids import Box, bounding_box
from oncomri.lesion.sections import Sections, find_sections

_CURVE_POINTS = 200


@dataclass(frozen=True, eq=False)
class VOI:
    """A face-connected component of the voxels at or above `threshold`: `mask` is its part of `box`."""

    box: Box
    mask: np.ndarray = field(repr=False)
    threshold: float
    jaccard: float
    _roi_size: int = field(repr=False)
    _floor: float = field(repr=False)
    _searched: list[Sections] = field(repr=False)

    def on_grid(self, shape: tuple[int, ...]) -> np.ndarray:
        whole = np.zeros(shape, bool)
        whole[self.box] = self.mask
        return whole

    def curve(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rising thresholds, the best Jaccard index at each, and whether that index is exact.

        Where a component that could not win has left the searched box, the index is only an upper limit.
        """
        births = np.unique(np.concatenate([sections.birth for sections in self._searched]))
        births = births[births > self._floor]
        at = int(np.searchsorted(births, self.threshold))
        bottom = min(max(births[0], 0), births[max(at - 1, 0)])
        even = np.linspace(bottom, births[-1], _CURVE_POINTS, dtype=np.float32)
        thresholds = np.union1d(even, births[max(at - 3, 0) : at + 4])
        limits = np.zeros((2, len(thresholds)))
        for sections in self._searched:
            covered = (thresholds > sections.low) & (thresholds <= sections.high)
            limits[:, covered] = _jaccard_limits(sections, thresholds[covered], self._roi_size)
        return thresholds.astype(float), limits[1], limits[0] == limits[1]


def best_voi(
    values_in: Callable[[Box], np.ndarray], slices: int, plane: int, roi: np.ndarray, spacing: np.ndarray
) -> VOI:
    """`values_in` gives a box of a float32 volume, NaN where no component may go.

    `roi` (j, i) lies on slice `plane` and holds a value. Of equal matches the higher threshold wins.
    """
    shape, size = (slices, *roi.shape), int(np.count_nonzero(roi))
    drawn = (slice(plane, plane + 1), *bounding_box(roi))
    radius = np.sqrt(size * spacing[1] * spacing[2] / np.pi)
    margins = np.ceil(radius / spacing * [1.0, 0.1, 0.1]).astype(int) + np.array([2, 4, 4])
    band: tuple[float, float] | None = (-np.inf, np.inf)
    # The Jaccard index, the threshold, and the index as a fraction.
    best = (0.0, -np.inf, 0, 1)
    searched, floor = [], -np.inf
    while band:
        box = tuple(
            slice(max(span.start - margin, 0), min(span.stop + margin, length))
            for span, margin, length in zip(drawn, margins.tolist(), shape, strict=True)
        )
        values = values_in(box)
        sections = find_sections(values, plane - box[0].start, roi[box[1:]], _open_faces(box, shape), *band)
        searched.append(sections)
        found = _best_enclosed(sections, size)
        if found and found[:2] >= best[:2]:
            best, winner = found, (box, values)
        band = _undecided(sections, size, *best[1:])
        if band:
            # Once a section holds all of the ROI that it can, a lower threshold only adds to what is outside.
            whole = sections.inside == np.isfinite(values[plane - box[0].start][roi[box[1:]]]).sum()
            useless = float(np.nextafter(sections.birth[whole].max(initial=-np.inf), np.float32(-np.inf)))
            if useless > band[0]:
                floor, band = useless, (useless, band[1]) if useless < band[1] else None
        margins *= 2
    box, values = winner
    mask = _component(values >= best[1], plane - box[0].start, roi[box[1:]])
    tight = bounding_box(mask)
    box = tuple(slice(a.start + b.start, a.start + b.stop) for a, b in zip(box, tight, strict=True))
    return VOI(box, mask[tight].copy(), best[1], best[0], size, floor, searched)


def _open_faces(box: Box, shape: tuple[int, ...]) -> list[Box]:
    return [
        (slice(None),) * axis + (face,)
        for axis, (span, length) in enumerate(zip(box, shape, strict=True))
        for face, is_open in ((np.s_[:1], span.start > 0), (np.s_[-1:], span.stop < length))
        if is_open
    ]


def _best_enclosed(sections: Sections, size: int) -> tuple[float, float, int, int] | None:
    union = size + sections.outside
    jaccard = np.where(sections.escape < sections.birth, sections.inside / union, 0)
    if not jaccard.any():
        return None
    at = np.where(jaccard == jaccard.max(), sections.birth, -np.inf).argmax()
    return float(jaccard[at]), float(sections.birth[at]), int(sections.inside[at]), int(union[at])


def _undecided(
    sections: Sections, size: int, threshold: float, shared: int, union: int
) -> tuple[float, float] | None:
    """The range of thresholds at which components that leave the box could beat `shared` / `union`."""
    # A set of sections wins if the sum of its gains exceeds shared × size. Whole numbers keep ties exact.
    gain = union * sections.inside - shared * sections.outside
    start = np.minimum(sections.birth, sections.escape)
    counts = (gain > 0) & (start > sections.death)
    steps, step = np.unique(np.concatenate([start[counts], sections.death[counts]]), return_inverse=True)
    change = np.zeros(len(steps), np.int64)
    np.add.at(change, step, np.concatenate([-gain[counts], gain[counts]]))
    # total[n] holds for thresholds in (steps[n], steps[n + 1]].
    total = np.cumsum(change)[:-1]
    could_win = np.flatnonzero((total > 0) & (total + (steps[1:] >= threshold) > shared * size))
    return (float(steps[could_win[0]]), float(steps[could_win[-1] + 1])) if len(could_win) else None


def _component(above: np.ndarray, plane: int, roi: np.ndarray) -> np.ndarray:
    """The best match at one threshold; of equals, the one that the ROI's pixels meet first."""
    from scipy import ndimage

    labels, count = ndimage.label(above)
    met = labels[plane][roi]
    inside, outside = (np.bincount(part, minlength=count + 1) for part in (met, labels[plane][~roi]))
    inside[0] = 0
    return labels == met[(inside / (len(met) + outside))[met].argmax()]


def _jaccard_limits(sections: Sections, thresholds: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """At each threshold, the best index of the components inside the box, and the most that any can have."""
    # Each section is paired with the thresholds during which it lasts.
    first, stop = np.searchsorted(thresholds, [sections.death, sections.birth], "right")
    section = np.repeat(np.arange(len(first)), stop - first)
    at = np.arange(len(section)) - (np.cumsum(stop - first) - stop)[section]
    inside, outside = sections.inside[section], sections.outside[section]
    leaves = sections.escape[section] >= thresholds[at]
    enclosed = np.zeros(len(thresholds))
    np.maximum.at(enclosed, at, ~leaves * inside / (size + outside))
    jaccard = enclosed
    while True:
        # Dinkelbach's iteration finds the set of leaving sections that would match best if they joined.
        helps = leaves & (inside > jaccard[at] * outside)
        shared, extra = (np.bincount(at, part * helps, len(thresholds)) for part in (inside, outside))
        joined = shared / (size + extra)
        if not (joined > jaccard).any():
            return enclosed, jaccard
        jaccard = np.maximum(jaccard, joined)
