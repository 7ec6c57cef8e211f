"""The content of a report on a voxel model's maps."""

from collections.abc import Mapping, Sequence

import numpy as np

from oncomri import dce
from oncomri.maps import Quantity
from oncomri.plots import Plot
from oncomri.regions import Regions
from oncomri.report.document import Picture, Report, Section, grid_facts, slice_picture
from oncomri.tables import Columns

# Further segments are in the table only.
_CURVES = 6


def report(title: str, regions: Regions, table: Columns, more: Sequence[Section] = ()) -> Report:
    fit, series = regions.fit, regions.series
    outline, index = regions.outline
    pictures = [_picture(q.label, q, values, regions) for q, values in regions.maps().items()]
    first = series.signal[0]
    window = (0, float(np.nanpercentile(first[index], 99.5)) or 1)
    pictures.append(slice_picture("First image", first, fit.ijk_to_ras, index, window, "gray", outline))
    curves: list[Plot] = [
        regions.segment_plot(name, mask) for name, mask in regions.masks[:_CURVES] if mask.any()
    ]
    facts = grid_facts(series.shape, fit.ijk_to_ras, fit.unfitted) | {"Method": fit.summary()}
    sections = [
        Section("Segments", table=table, figures=curves),
        Section(f"Slice {index + 1} of {series.shape[0]}", ["Unfitted voxels are black."], figures=pictures),
        *more,
        Section("Exam and fit", series.source.notes, facts),
    ]
    return Report(title, sections)


def input_sections(fitter: dce.Fitter) -> list[Section]:
    return [Section("Arterial input", fitter.notes, figures=[] if fitter.slow else [fitter.input_plot()])]


def side_by_side(fits: Mapping[str, Regions], name: str) -> Section:
    """The quantity of this name by each method that gives it."""
    pictures = [
        _picture(f"{quantity.label}: {method}", quantity, values, regions)
        for method, regions in fits.items()
        for quantity, values in regions.maps().items()
        if quantity.name == name
    ]
    return Section(f"{name} by each method", figures=pictures)


def _picture(title: str, quantity: Quantity, values: np.ndarray, regions: Regions) -> Picture:
    (outline, index), window = regions.outline, quantity.window_for(values)
    return slice_picture(title, values, regions.series.ijk_to_ras, index, window, quantity.colours, outline)
