"""Several named lesions of one exam."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from oncomri.blocks import Progress, stage
from oncomri.errors import InputError
from oncomri.lesion.analysis import Lesion, analyse, checked_cut
from oncomri.lesion.classifier import Classifier
from oncomri.lesion.directional import Maps
from oncomri.maps import Quantity
from oncomri.masks import distinct_names

Lesions = Sequence[tuple[str, Lesion]]
PARTS = ("Core, cancer-like", "Core, benign-like", "Periphery, cancer-like", "Periphery, benign-like")


def analyse_each(
    maps: Maps,
    rois: Sequence[tuple[str, Callable[[], np.ndarray]]],
    cut: float,
    progress: Progress | None = None,
) -> list[tuple[str, Lesion]]:
    """Each ROI comes as what brings it to the exam's grid, so that every error names its lesion."""
    checked_cut(cut)
    found = []
    for number, (name, roi) in enumerate(distinct_names(rois)):
        try:
            part = stage(progress, number / len(rois), (number + 1) / len(rois))
            found.append((name, analyse(maps, roi(), cut=cut, progress=part)))
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    return found


def part_masks(lesions: Lesions, direction: int, shape: Sequence[int]) -> np.ndarray:
    """The four PARTS of all lesions in one direction: (4, k, j, i)."""
    masks = np.zeros((len(PARTS), *shape), bool)
    for _, one in lesions:
        parts = (one.core[direction], one.periphery[direction])
        kinds = (one.cancer_like[direction], one.benign_like[direction])
        masks[:, one.index_slice] |= np.array([part & kind for part in parts for kind in kinds])
    return masks


def label_maps(lesions: Lesions, maps: Maps) -> dict[Quantity, np.ndarray]:
    """For each direction, the PARTS numbered from 1, and the VOIs numbered by their lesions."""
    found: dict[Quantity, np.ndarray] = {}
    for direction, name in enumerate(maps.names):
        parts, vois = np.zeros(maps.dwi.shape, np.uint8), np.zeros(maps.dwi.shape, np.uint16)
        for label, mask in enumerate(part_masks(lesions, direction, maps.dwi.shape), 1):
            parts[mask] = label
        for label, (_, one) in enumerate(lesions, 1):
            vois[one.vois[direction].box][one.vois[direction].mask] = label
        found[Quantity(f"parts_{direction + 1}", f"Core and periphery, {name.lower()}", "")] = parts
        found[Quantity(f"voi_{direction + 1}", f"VOI, {name.lower()}", "")] = vois
    return found


def remarks(lesion: Lesion, classifier: Classifier | None) -> list[str]:
    """What a reader should know of a lesion's numbers."""
    problem = classifier.mismatch(lesion) if classifier else ""
    return [*lesion.notes, problem] if problem else list(lesion.notes)


def by_name(first: Mapping[str, Lesion], second: Mapping[str, Lesion]) -> list[tuple[str, Lesion, Lesion]]:
    """Two readers' lesions, for `agreement_table`."""
    if first.keys() != second.keys() or not first:
        raise InputError(
            f"The first reader drew {', '.join(first) or 'nothing'}, and the second "
            f"{', '.join(second) or 'nothing'}. Give each lesion the same name for both."
        )
    return [(name, lesion, second[name]) for name, lesion in first.items()]
