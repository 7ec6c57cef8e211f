"""The content of a LesionCoreROI report."""

import numpy as np

from oncomri import lesion
from oncomri.grids import bounding_box
from oncomri.lesion.several import Lesions, remarks
from oncomri.report.document import Picture, Report, Section, grid_facts, slice_picture
from oncomri.tables import Columns

# Pixels shown around a ROI.
_MARGIN = 10


def report(
    maps: lesion.Maps, lesions: Lesions, classifier: lesion.Classifier | None, table: Columns | None = None
) -> Report:
    """`table` stands in for that of the lesions."""
    sections = [Section("Lesions", table=table or lesion.lesion_table(lesions, classifier))]
    for name, found in lesions:
        text = ["Each direction's ADC on the index slice. The ROI is outlined in red, and its core in blue."]
        text += remarks(found, classifier)
        pictures = [_picture(maps, found, direction) for direction in range(len(maps))]
        sections.append(Section(name, text, figures=[*pictures, found.plot()]))
    dwi = maps.dwi
    return Report(
        "LesionCoreROI", [*sections, Section("Exam", dwi.source.notes, grid_facts(dwi.shape, dwi.ijk_to_ras))]
    )


def _picture(maps: lesion.Maps, found: lesion.Lesion, direction: int) -> Picture:
    around = tuple(
        slice(max(span.start - _MARGIN, 0), span.stop + _MARGIN) for span in bounding_box(found.roi)
    )
    adc, _ = maps.within(direction, (slice(found.index_slice, found.index_slice + 1), *around))
    title = f"{maps.names[direction]}: Jaccard {found.jaccard[direction]:.2f}"
    outlines = (mask[around][np.newaxis] for mask in (found.roi, found.core[direction]))
    return slice_picture(title, adc, found.ijk_to_ras, 0, (0, 3e-3), "gray", *outlines)
