"""`oncomri nicedwi`"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from oncomri import adc, io
from oncomri.cli import shared
from oncomri.cli.results import write_results
from oncomri.errors import InputError
from oncomri.report import nicedwi as content
from oncomri.report.document import Section
from oncomri.series import DWISeries


@click.command()
@shared.exam_argument
@shared.out_option
@click.option("--a-c", type=float, default=adc.DEFAULT_A_C, help="Weight of the ADC's uncertainty, in s/mm².")
@click.option("--b-c", type=float, default=adc.DEFAULT_B_C, help="Computed b-value, in s/mm².")
@click.option("--method", type=click.Choice(adc.METHODS, case_sensitive=False), default="auto")
@shared.exam_option
@shared.bvalues_option
@click.option("--use-b", type=shared.NUMBERS, help="Fit only these b-values: 400,800.")
@click.option("--averages", type=shared.NUMBERS, help="The number of averages of each image.")
@click.option("--trace", is_flag=True, help="Average to one trace image per b-value first.")
@click.option(
    "--box-mm", type=float, default=adc.DEFAULT_BOX_MM, help="Width over which SIWLS pools the noise."
)
@click.option("--box-3d", is_flag=True, help="Pool across slices too.")
@shared.segments_option
@click.option(
    "--best-contrast",
    nargs=2,
    metavar="NAME NAME",
    help="Take the a_c and b_c that best tell two segments apart.",
)
@click.option("--threshold", type=float, help="Segment the voxels whose niceDWI is at least this.")
@shared.format_option
@shared.report_option
@shared.threads_option
def nicedwi(
    path: Path,
    out: Path,
    a_c: float,
    b_c: float,
    method: str,
    exam: int | None,
    bvalues: np.ndarray | None,
    use_b: np.ndarray | None,
    averages: np.ndarray | None,
    trace: bool,
    box_mm: float,
    box_3d: bool,
    segments: Path | None,
    best_contrast: tuple[str, str] | None,
    threshold: float | None,
    file_format: str,
    with_report: bool,
    threads: int | None,
) -> None:
    """Fit ADC and its uncertainty to a diffusion exam, and compute niceDWI, cDWI and eDWI.

    INPUT is a DICOM folder, a NIfTI file with its .bval, or a NRRD file.
    """
    adc.check_contrast("niceDWI", a_c, b_c)
    with shared.step("Reading") as progress:
        dwi = io.read_dwi(path, exam=exam, bvalues=bvalues, progress=progress)
        masks = io.read_segments(segments, dwi.ijk_to_ras, dwi.shape) if segments else {}
    if averages is not None:
        dwi = replace(dwi, averages=averages)
    for name in best_contrast or ():
        if name not in masks:
            raise InputError(f"There is no segment '{name}'. --segments holds: {', '.join(masks) or 'none'}.")
    with shared.step("Fitting") as progress:
        fit = adc.fit(
            dwi,
            method,
            bvalues=use_b,
            trace=trace,
            box_mm=box_mm,
            box_3d=box_3d,
            threads=threads,
            progress=progress,
        )
    more = []
    if best_contrast:
        surface = adc.cnr_from_one_scan(fit, masks[best_contrast[0]], masks[best_contrast[1]])
        a_c, b_c, _ = surface.best
        more.append(content.cnr_section(surface, "Between '{}' and '{}'.".format(*best_contrast)))
    write(out, dwi, fit, a_c, b_c, masks, threshold, more, file_format, with_report, threads)


def write(
    out: Path,
    dwi: DWISeries,
    fit: adc.ADCFit,
    a_c: float,
    b_c: float,
    masks: dict[str, np.ndarray],
    threshold: float | None = None,
    more: Sequence[Section] = (),
    file_format: str = "nrrd",
    with_report: bool = True,
    threads: int | None = None,
) -> None:
    maps = fit.maps() | {
        adc.IMAGES[kind]: fit.image(kind, a_c, b_c, threads=threads) for kind in adc.IMAGE_KINDS
    }
    segments = list(masks.items())
    if threshold is not None:
        disease = adc.above_threshold(maps[adc.IMAGES["niceDWI"]], threshold)
        maps[adc.DISEASE] = disease.view(np.uint8)
        segments.append((f"niceDWI ≥ {threshold:.4g}", disease))
    settings = fit.settings() | {"a_c": a_c, "b_c": b_c, "threshold": threshold}
    table = adc.burden_table(fit, segments) if segments else None
    report = content.report(fit, a_c, b_c, segments, dwi.source.notes, more) if with_report else None
    write_results(out, "nicedwi", dwi, maps, settings, table, report, file_format, threads)
