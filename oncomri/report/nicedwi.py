"""The content of a NiceDWI report."""

from collections.abc import Mapping, Sequence

import numpy as np

from oncomri import adc
from oncomri.masks import largest_slice, union
from oncomri.report.document import Report, Section, grid_facts, mip_picture, slice_picture
from oncomri.series import describe


def report(
    fit: adc.ADCFit,
    a_c: float,
    b_c: float,
    segments: Sequence[tuple[str, np.ndarray]] = (),
    notes: Sequence[str] = (),
    more: Sequence[Section] = (),
) -> Report:
    """`notes` are the reader's, from `Source.notes`."""
    images = {kind: fit.image(kind, a_c, b_c) for kind in adc.IMAGE_KINDS}
    windows = {kind: (0.0, fit.white_level(kind, a_c, b_c)) for kind in images}
    outline = union(segments, fit.adc.shape)
    bright = images["niceDWI"] > windows["niceDWI"][1] / 2
    index = largest_slice(outline if outline.any() else bright)
    grid = fit.ijk_to_ras

    projections = [
        mip_picture("niceDWI", images["niceDWI"], grid, turn, windows["niceDWI"]) for turn in (0, 90)
    ]
    projections.append(mip_picture("cDWI", images["cDWI"], grid, 0, windows["cDWI"]))
    slices = [
        slice_picture(kind, images[kind], grid, index, windows[kind], "gray", outline) for kind in images
    ]
    for quantity, values in fit.maps().items():
        shown = np.where(fit.tissue, values, np.float32(np.nan))
        slices.append(slice_picture(quantity.label, shown, grid, index, quantity.window_for(shown)))

    sections = [
        Section(
            "Maximum intensity projections", [f"a_c = {a_c:g} and b_c = {b_c:g} s/mm²."], figures=projections
        ),
        Section(f"Slice {index + 1} of {len(fit.adc)}", ["Air is drawn black."], figures=slices),
    ]
    if segments:
        sections.append(Section("Segments", table=adc.burden_table(fit, segments)))
    return Report("NiceDWI", [*sections, *more, Section("Exam and fit", notes, _facts(fit))])


def cnr_section(surface: adc.CNRSurface, text: str) -> Section:
    a_c, b_c, cnr = surface.best
    facts = {"Best a_c (s/mm²)": a_c, "Best b_c (s/mm²)": b_c, "CNR there": cnr}
    return Section("Contrast-to-noise ratio", [text], facts, figures=surface.plots())


def _facts(fit: adc.ADCFit) -> Mapping[str, object]:
    return {
        "b-values (s/mm²)": describe(fit.bvalues),
        "Averages": "not given" if fit.averages is None else describe(fit.averages),
        "Method": fit.summary(),
    } | grid_facts(fit.adc.shape, fit.ijk_to_ras, fit.unfitted)
