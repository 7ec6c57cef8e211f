"""Several named lesions of one exam."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from oncomri.blocks import Progress, stage
from oncomri.errors import InputError
from oncomri.lesion.analysis import Lesion, analyse, checked_cut
from oncomri.lesion.directional import Maps
from oncomri.regions import distinct_names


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


def by_name(first: Mapping[str, Lesion], second: Mapping[str, Lesion]) -> list[tuple[str, Lesion, Lesion]]:
    """Two readers' lesions, for `agreement_table`."""
    if first.keys() != second.keys() or not first:
        raise InputError(
            f"The first reader drew {', '.join(first) or 'nothing'}, and the second {', '.join(second) or 'nothing'}. "
            "Give each lesion the same name for both."
        )
    return [(name, lesion, second[name]) for name, lesion in first.items()]
