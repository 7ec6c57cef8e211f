"""The fitted values of segments, as a table."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oncomri.ivim.result import PARAMETERS, IVIMFit, State
from oncomri.series import checked_mask


def segment_table(fit: IVIMFit, segments: Iterable[tuple[str, ArrayLike]]) -> dict[str, list[Any]]:
    """A row for each (name, mask), over its fitted voxels, those at a bound among them."""
    maps = {
        quantity: values
        for quantity, values in fit.maps().items()
        if quantity.key in (*PARAMETERS, "f_blood")
    }
    headings = [
        f"{statistic} {quantity.label}" for quantity in maps for statistic in ("Mean", "Median", "SD")
    ]
    table: dict[str, list[Any]] = {heading: [] for heading in ("Segment", *headings, "Voxels", "At a bound")}
    for name, mask in segments:
        voxels = np.flatnonzero(checked_mask(mask, fit.state.shape, f"segment '{name}'"))
        state = fit.state.take(voxels)
        voxels = voxels[state <= State.AT_BOUND.value]
        cells = [cell for values in maps.values() for cell in _statistics(values.take(voxels))]
        row = name, *cells, len(voxels), int(np.count_nonzero(state == State.AT_BOUND.value))
        for column, cell in zip(table.values(), row, strict=True):
            column.append(cell)
    return table


def _statistics(values: np.ndarray) -> tuple[float, float, float]:
    if not len(values):
        return np.nan, np.nan, np.nan
    sd = values.std(ddof=1, dtype=float) if len(values) > 1 else np.nan
    return float(values.mean(dtype=float)), float(np.median(values)), float(sd)
