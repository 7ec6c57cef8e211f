"""The summary of each tumour."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oncomri.dce.result import QUANTITIES, DCEFit, State
from oncomri.errors import InputError
from oncomri.series import checked_mask, voxel_ml

_MEDIANS = ("ktrans", "ve", "vp", "peak_enhancement", "early_enhancement", "washout")


def segment_table(fit: DCEFit, segments: Iterable[tuple[str, ArrayLike]]) -> dict[str, list[Any]]:
    """Columns with a row for each named mask.

    Medians are over the fitted voxels that enhance, and "At a bound" counts among those.
    "Non-enhancing (%)" is 100·(1 − Efrac) over the voxels with signal. An absent map has no column.
    """
    maps = {f"Median {QUANTITIES[key].label}": getattr(fit, key) for key in _MEDIANS}
    maps = {heading: values for heading, values in maps.items() if values is not None}
    headings = ["Segment", *maps, "Non-enhancing (%)", "Volume (ml)", "Voxels", "At a bound"]
    each_ml = voxel_ml(fit.ijk_to_ras)
    rows = []
    for name, mask in segments:
        voxels = np.flatnonzero(checked_mask(mask, fit.state.shape, f"segment '{name}'"))
        state, enhancing = fit.state.take(voxels), fit.enhancing.take(voxels)
        if (state == State.OUTSIDE.value).any():
            raise InputError(f"Part of the segment '{name}' was not fitted. Fit with a mask that covers it.")
        judged = np.count_nonzero(state <= State.AIR.value)
        used = voxels[enhancing & (state == State.FITTED.value)]
        medians = [float(np.median(values.take(used))) if len(used) else np.nan for values in maps.values()]
        lacking = float(100 * (judged - enhancing.sum()) / judged) if judged else np.nan
        rows.append(
            [name, *medians, lacking, len(voxels) * each_ml, len(voxels), int(fit.at_bound.take(used).sum())]
        )
    return {heading: [row[column] for row in rows] for column, heading in enumerate(headings)}
