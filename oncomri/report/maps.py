"""The content of a report on a voxel model's maps."""

from collections.abc import Sequence

import numpy as np

from oncomri.plots import Plot
from oncomri.regions import Regions, union
from oncomri.report.document import Report, Section, grid_facts, slice_picture
from oncomri.tables import Columns

# Further segments are in the table only.
_CURVES = 6


def report(title: str, regions: Regions, table: Columns, more: Sequence[Section] = ()) -> Report:
    fit, series = regions.fit, regions.series
    outline = union(regions.masks, series.shape)
    index = int(np.count_nonzero(outline, axis=(1, 2)).argmax())
    pictures = []
    for quantity, values in regions.maps().items():
        window = quantity.window_for(values)
        pictures.append(slice_picture(quantity.label, values, fit.ijk_to_ras, index, window, quantity.colours, outline))
    first = series.signal[0]
    window = (0, float(np.nanpercentile(first[index], 99.5)) or 1)
    pictures.append(slice_picture("First image", first, fit.ijk_to_ras, index, window, "gray", outline))
    curves: list[Plot] = [regions.segment_plot(name, mask) for name, mask in regions.masks[:_CURVES] if mask.any()]
    facts = grid_facts(series.shape, fit.ijk_to_ras, fit.unfitted) | {"Method": fit.summary()}
    sections = [
        Section(f"Slice {index + 1} of {series.shape[0]}", ["Unfitted voxels are black."], figures=pictures),
        Section("Segments", table=table, figures=curves),
        *more,
        Section("Exam and fit", series.source.notes, facts),
    ]
    return Report(title, sections)
