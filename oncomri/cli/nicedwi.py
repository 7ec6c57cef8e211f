"""`oncomri nicedwi`"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from oncomri import adc
from oncomri.cli import inputs, shared
from oncomri.cli.analysis import Analysis, Outcome
from oncomri.masks import find_name
from oncomri.report import nicedwi as content
from oncomri.report.document import Section
from oncomri.series import DWISeries


def _check(a_c: float, b_c: float, **_: Any) -> None:
    adc.check_contrast("niceDWI", a_c, b_c)


@click.command("nicedwi", Analysis, check=_check)
@shared.exam_argument
@click.option("--a-c", type=float, default=adc.DEFAULT_A_C, help="Weight of the ADC's uncertainty, in s/mm².")
@click.option("--b-c", type=float, default=adc.DEFAULT_B_C, help="Computed b-value, in s/mm².")
@click.option("--method", type=shared.choice(adc.METHODS), default="auto")
@shared.diffusion_options
@click.option("--trace", is_flag=True, help="Average to one trace image per b-value first.")
@click.option(
    "--box-mm",
    type=shared.POSITIVE,
    default=adc.DEFAULT_BOX_MM,
    help="Width over which SIWLS pools the noise.",
)
@click.option("--box-3d", is_flag=True, help="Pool across slices too.")
@shared.segments_option
@shared.segment_option
@click.option(
    "--best-contrast",
    nargs=2,
    metavar="NAME NAME",
    help="Take the a_c and b_c that best tell two segments apart.",
)
@click.option("--threshold", type=shared.POSITIVE, help="Segment the voxels whose niceDWI is at least this.")
def analyse(
    path: Path,
    a_c: float,
    b_c: float,
    exam: int | None,
    bvalues: np.ndarray | None,
    use_b: np.ndarray | None,
    averages: np.ndarray | None,
    segments: Path | None,
    segment: Sequence[str],
    best_contrast: tuple[str, str] | None,
    threshold: float | None,
    threads: int | None,
    **options: Any,
) -> Outcome:
    """Fit ADC and its uncertainty to a diffusion exam, and compute niceDWI, cDWI and eDWI.

    INPUT is a DICOM folder, a NIfTI file with its .bval, or a NRRD file.
    """
    dwi = inputs.diffusion(path, exam, bvalues, averages)
    masks = inputs.masks(segments, segment, dwi)
    contrasted = [find_name(name, masks) for name in best_contrast or ()]
    with shared.step("Fitting") as progress:
        fit = adc.fit(dwi, bvalues=use_b, threads=threads, progress=progress, **options)
    more = []
    if contrasted:
        surface = adc.cnr_from_one_scan(fit, masks[contrasted[0]], masks[contrasted[1]])
        a_c, b_c, _ = surface.best
        more.append(content.cnr_section(surface, "Between '{}' and '{}'.".format(*contrasted)))
    return outcome(dwi, fit, a_c, b_c, masks, threshold, more, threads)


def outcome(
    dwi: DWISeries,
    fit: adc.ADCFit,
    a_c: float,
    b_c: float,
    masks: dict[str, np.ndarray],
    threshold: float | None = None,
    more: Sequence[Section] = (),
    threads: int | None = None,
) -> Outcome:
    maps = fit.maps() | {
        adc.IMAGES[kind]: fit.image(kind, a_c, b_c, threads=threads) for kind in adc.IMAGE_KINDS
    }
    segments = list(masks.items())
    if threshold is not None:
        disease = adc.above_threshold(maps[adc.IMAGES["niceDWI"]], threshold)
        maps[adc.DISEASE] = disease.view(np.uint8)
        segments.append((f"niceDWI ≥ {threshold:.4g}", disease))
    settings = fit.settings() | {"a_c": a_c, "b_c": b_c, "threshold": threshold}
    table = adc.burden_table(fit, segments) if segments else {}
    return Outcome(
        "nicedwi",
        dwi,
        maps,
        settings,
        table,
        lambda: content.report(fit, a_c, b_c, segments, dwi.source.notes, more),
    )
