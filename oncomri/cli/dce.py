"""`oncomri dce`"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

from oncomri import dce, io, preprocess
from oncomri.blocks import stage
from oncomri.cli import inputs, shared
from oncomri.cli.analysis import Analysis, Outcome
from oncomri.dce.inputs import read_input
from oncomri.dce.spgr import check_relaxivity, checked_t1
from oncomri.errors import InputError
from oncomri.regions import Regions
from oncomri.report import maps as content
from oncomri.report.document import Report, Section
from oncomri.series import checked_flip_angle, checked_tr, flip_angle_series


def _check(aif: Any, artery: Any, vfa: Any, vfa_angles: Any, vfa_tr: Any, **options: Any) -> None:
    if aif and artery:
        raise InputError("--aif and --artery each give the arterial input. Keep one.")
    if bool(vfa) != (vfa_angles is not None) or (vfa_tr and not vfa):
        raise InputError("Flip-angle volumes need both --vfa and --vfa-angles.")
    if isinstance(aif, Path):
        read_input(io.read_table(aif), options["haematocrit"])
    checks: dict[str, Callable[[float], object]] = {
        "t1": checked_t1,
        "relaxivity": check_relaxivity,
        "flip_angle": checked_flip_angle,
        "tr": checked_tr,
    }
    for name, check in checks.items():
        if isinstance(options[name], float):
            check(options[name])


@click.command("dce", Analysis, check=_check)
@shared.exam_argument
@shared.segments_option
@shared.segment_option
@shared.whole_body_option
@click.option(
    "--aif",
    type=shared.word_or_file(dce.INPUTS),
    help="The arterial input: Parker's, found in the image, or a table.  [default: parker]",
)
@click.option("--artery", metavar="NAME", help="Take the arterial input from this segment.")
@click.option(
    "--t1", type=shared.number_or_file("ms|map"), help="T1 before contrast.  [default: from flip angles]"
)
@click.option(
    "--vfa", type=shared.PATH, multiple=True, help="A file of flip-angle volumes. Repeat it for more."
)
@click.option("--vfa-angles", type=shared.NUMBERS, help="Their flip angles, in degrees: 2,10,20.")
@click.option("--vfa-tr", type=float, help="Their TR, in ms.  [default: that of the frames]")
@click.option("--b1", type=shared.PATH, help="A map of the actual flip angle over the nominal one.")
@click.option("--haematocrit", type=click.FloatRange(0, 0.8), default=dce.DEFAULT_HAEMATOCRIT)
@click.option("--relaxivity", type=float, default=dce.DEFAULT_RELAXIVITY, help="r1, in 1/(mM·s).")
@click.option(
    "--dose",
    type=click.FloatRange(0.001, 1),
    default=dce.DEFAULT_DOSE,
    help="In mmol/kg. It scales Parker's curve.",
)
@click.option("--model", type=shared.choice(dce.MODELS), default="extended", help="Plain Tofts has no vp.")
@click.option("--delay/--no-delay", "fit_delay", default=True, help="Fit each voxel's bolus delay.")
@click.option("--arrival", type=float, help="The bolus's arrival, in s.  [default: from the data]")
@click.option(
    "--enhancing",
    type=shared.choice(dce.ENHANCING_RULES),
    default="noise",
    help="Whether IAUC60 must exceed its noise, or 0.",
)
@shared.motion_option
@shared.exam_option
@click.option("--times", type=shared.NUMBERS, help="One time per frame, in s, in place of the file's.")
@click.option("--flip-angle", type=float, help="Of the frames, in degrees, in place of the file's.")
@click.option("--tr", type=float, help="Of the frames, in ms, in place of the file's.")
def analyse(
    path: Path,
    segments: Path | None,
    segment: Sequence[str],
    whole_body: bool,
    aif: str | Path | None,
    artery: str | None,
    vfa: Sequence[Path],
    vfa_angles: np.ndarray | None,
    vfa_tr: float | None,
    motion: str,
    exam: int | None,
    times: np.ndarray | None,
    flip_angle: float | None,
    tr: float | None,
    threads: int | None,
    **options: Any,
) -> Outcome:
    """Map Ktrans, ve and vp in the segments or, with none, in the body.

    INPUT is a DICOM folder, a NIfTI file with its .json, or a NRRD file.
    """
    curve = io.read_table(aif) if isinstance(aif, Path) else aif or "parker"
    with shared.step("Reading") as progress:
        series = io.read_dce(path, exam=exam, times=times, flip_angle=flip_angle, tr=tr, progress=progress)
    grid = series.ijk_to_ras, series.shape
    if vfa_angles is not None:
        images = [image for file in vfa for image in io.read_volumes(file, *grid)]
        series = replace(series, vfa=flip_angle_series(images, vfa_angles, vfa_tr or series.tr))
    options |= {
        name: io.read_map(options[name], *grid) for name in ("t1", "b1") if isinstance(options[name], Path)
    }
    masks, vessel = inputs.masks_and_helper(segments, segment, artery, series)
    if motion != "none":
        with shared.step("Aligning") as progress:
            series = preprocess.prepare(series, motion=motion, threads=threads, progress=progress)
    with shared.step("Fitting") as progress:
        fitter = dce.Fitter(series, aif=curve if vessel is None else vessel, threads=threads, **options)
        regions = Regions(series, fitter).covering(
            list(masks.items()), whole_body or not masks, threads, stage(progress, 0.1, 1)
        )
    return outcome(regions, {"motion": motion})


def outcome(regions: Regions, steps: Mapping[str, Any], more: Sequence[Section] = ()) -> Outcome:
    table, fit = dce.segment_table(regions.fit, regions.masks), regions.fit

    def report() -> Report:
        return content.report(
            "DCEHeterogeneity", regions, table, [*content.input_sections(regions.fitter), *more]
        )

    return Outcome("dce", regions.series, regions.maps(), fit.settings() | steps, table, report, fit.notes)
