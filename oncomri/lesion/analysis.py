"""One lesion: its core and periphery in each direction, and the features made from them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oncomri.blocks import Progress, for_each
from oncomri.errors import InputError
from oncomri.grids import bounding_box
from oncomri.lesion.directional import Maps
from oncomri.lesion.search import VOI, best_voi
from oncomri.plots import Curve, Lines
from oncomri.series import DWISeries, checked_mask

# mm²/s
DEFAULT_CUT = 1.37e-3
CUT_RANGE = (1e-4, 5e-3)
# mm². The paper left out larger lesions.
LARGEST_STUDIED_AREA = 750.0
# mm². A smaller mean cancer-like area in the core is taken as spurious.
_LEAST_CANCER_LIKE_AREA = 6.67


@dataclass(frozen=True, eq=False)
class Lesion:
    """`roi` (j, i) is the drawing on the index slice; the other masks are (d, j, i), one for each direction.

    `sdac`, `acmb` and `area` are in mm², and `mean_adc` and `cut` in mm²/s. `sdac` is NaN with one direction.
    A pixel without an ADC is in the periphery, and neither cancer-like nor benign-like.
    """

    index_slice: int
    sdac: float
    acmb: float
    mean_adc: float
    area: float
    bvalues: tuple[float, float]
    cut: float
    direction_names: tuple[str, ...]
    notes: tuple[str, ...]
    roi: np.ndarray = field(repr=False)
    core: np.ndarray = field(repr=False)
    cancer_like: np.ndarray = field(repr=False)
    benign_like: np.ndarray = field(repr=False)
    vois: tuple[VOI, ...] = field(repr=False)
    directions: np.ndarray = field(repr=False)
    ijk_to_ras: np.ndarray = field(repr=False)

    @property
    def periphery(self) -> np.ndarray:
        return self.roi & ~self.core

    @property
    def jaccard(self) -> np.ndarray:
        return np.array([voi.jaccard for voi in self.vois])

    @property
    def thresholds(self) -> np.ndarray:
        return np.array([voi.threshold for voi in self.vois])

    @property
    def oversized(self) -> bool:
        """Whether the ROI is over 7.5 cm², outside the paper's evidence."""
        return is_oversized(self.area)

    def plot(self) -> Lines:
        """A line for each direction, and points where the search needed only an upper limit."""
        curves, limits = [], []
        for name, voi in zip(self.direction_names, self.vois, strict=True):
            thresholds, jaccard, exact = voi.curve()
            curves.append(Curve(name, thresholds[exact], jaccard[exact]))
            limits.append((thresholds[~exact], jaccard[~exact]))
        thresholds, jaccard = np.concatenate(limits, axis=1)
        if len(thresholds):
            curves.append(Curve("Upper limit", thresholds, jaccard, points=True))
        return Lines("Match of the VOI to the ROI", "auADC threshold", "Jaccard index", curves)

    def settings(self) -> dict[str, Any]:
        """What the features depend on, ready for JSON."""
        return {"bvalues": list(self.bvalues), "cut": self.cut, "directions": len(self.vois)}


def analyse(
    dwi: DWISeries | Maps, roi: ArrayLike, *, cut: float = DEFAULT_CUT, progress: Progress | None = None
) -> Lesion:
    """Split `roi` (k, j, i), on the slice where it is largest, into core and periphery for each direction.

    Pixels with an ADC under `cut` are cancer-like. SDAC is the SD over directions of the core's cancer-like
    area. ACMB is the periphery's cancer-like minus benign-like area, as a sum over three directions.
    """
    maps = dwi if isinstance(dwi, Maps) else Maps(dwi)
    exam, cut = maps.dwi, checked_cut(cut)
    drawn = checked_mask(roi, exam.shape, "ROI")
    sizes = [np.count_nonzero(image) for image in drawn]
    if not any(sizes):
        raise InputError("The ROI is empty. Draw around the lesion on one slice.")
    plane = int(np.argmax(sizes))
    outline = drawn[plane].copy()
    box = (slice(plane, plane + 1), *bounding_box(outline))
    adc = np.array([maps.within(direction, box)[0][0][outline[box[1:]]] for direction in range(len(maps))])
    known = np.isfinite(adc)
    if not known.any(axis=1).all():
        where = f" in {maps.names[known.any(axis=1).argmin()].lower()}" if known.any() else ""
        raise InputError(
            f"The ROI holds no signal{where}: it lies in empty or unmeasured space. Draw it on the lesion."
        )

    vois: list[VOI] = []
    core, cancer_like, benign_like = np.zeros((3, len(maps), *outline.shape), bool)

    def search(direction: int) -> None:
        voi = best_voi(lambda box: maps.within(direction, box)[1], len(drawn), plane, outline, exam.spacing)
        vois.append(voi)
        core[direction][voi.box[1:]] = voi.mask[plane - voi.box[0].start] & outline[voi.box[1:]]

    # The steps are too short for threads to gain anything.
    for_each(search, range(len(maps)), 1, progress)
    pixels = (slice(None), *np.nonzero(outline))
    in_core, below, above = core[pixels], adc < cut, adc >= cut
    cancer_like[pixels], benign_like[pixels] = below, above
    pixel_area = float(np.linalg.norm(np.cross(exam.ijk_to_ras[:3, 0], exam.ijk_to_ras[:3, 1])))
    balance = np.count_nonzero(below & ~in_core) - np.count_nonzero(above & ~in_core)
    area = float(sizes[plane] * pixel_area)
    notes = maps.notes
    if is_oversized(area):
        notes.append(f"The ROI is {area / 100:.1f} cm². The method was studied only up to 7.5 cm².")
    if missing := np.count_nonzero(~known.all(axis=0)):
        notes.append(f"{missing} of the ROI's {sizes[plane]} pixels lack an ADC in one or more directions.")
    return Lesion(
        index_slice=plane,
        sdac=_sdac((below & in_core).sum(axis=1), pixel_area),
        acmb=float(3 * balance / len(maps) * pixel_area),
        mean_adc=float(np.nanmean(adc[:, known.any(axis=0)], axis=0, dtype=float).mean()),
        area=area,
        bvalues=maps.bvalues,
        cut=cut,
        direction_names=tuple(maps.names),
        notes=tuple(notes),
        roi=outline,
        core=core,
        cancer_like=cancer_like,
        benign_like=benign_like,
        vois=tuple(vois),
        directions=maps.directions,
        ijk_to_ras=exam.ijk_to_ras,
    )


def checked_cut(cut: float) -> float:
    if not CUT_RANGE[0] <= cut <= CUT_RANGE[1]:
        raise InputError(
            f"The ADC cut is {cut:g}. Give it in mm²/s, from {CUT_RANGE[0]:g} to {CUT_RANGE[1]:g}; "
            f"the published one is {DEFAULT_CUT:g}."
        )
    return float(cut)


def is_oversized(area: float) -> bool:
    # Spacings in files are rounded.
    return round(area, 3) > LARGEST_STUDIED_AREA


def _sdac(pixels: np.ndarray, pixel_area: float) -> float:
    if len(pixels) < 2:
        return np.nan
    spurious = pixels.mean() * pixel_area < _LEAST_CANCER_LIKE_AREA
    return 0.0 if spurious else float(pixels.std(ddof=1) * pixel_area)
