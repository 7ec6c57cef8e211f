"""`oncomri ivim` and `oncomri ivim-compare`"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

from oncomri import io, ivim, preprocess
from oncomri.cli import inputs, shared
from oncomri.cli.analysis import Analysis, Outcome
from oncomri.cli.results import write_findings
from oncomri.ivim.options import preset_with, relaxation_from
from oncomri.ivim.side_by_side import COMPARED, fit_methods, methods_table
from oncomri.regions import Regions
from oncomri.report import maps as content
from oncomri.report.document import Report, Section


def _check(preset: str, d_bounds: Any, f_bounds: Any, d_star_bounds: Any, relaxation: Any, **_: Any) -> None:
    preset_with(preset, d_bounds, f_bounds, d_star_bounds)
    relaxation_from(relaxation)


@click.command("ivim", Analysis, check=_check)
@shared.exam_argument
@shared.segments_option
@shared.segment_option
@shared.whole_body_option
@click.option("--method", type=shared.choice(ivim.METHODS), default="auto")
@click.option(
    "--compare",
    multiple=True,
    type=shared.choice([*ivim.METHODS, "all"]),
    help="Fit by this method too. Repeat it for more.",
)
@click.option("--preset", type=shared.choice(ivim.PRESETS), default="default", help="The organ's bounds.")
@click.option("--d-bounds", type=shared.NUMBERS, help="In place of the preset's, in mm²/s: '0.0005 0.006'.")
@click.option("--f-bounds", type=shared.NUMBERS, help="In place of the preset's: '0 0.5'.")
@click.option("--d-star-bounds", type=shared.NUMBERS, help="In place of the preset's, in mm²/s.")
@click.option(
    "--fixed-d-star", type=shared.POSITIVE, default=ivim.DEFAULT_D_STAR, help="For 'fixed', in mm²/s."
)
@click.option(
    "--noise", type=shared.POSITIVE, help="SD of one acquisition, in signal units.  [default: from the data]"
)
@click.option("--modes", is_flag=True, help="Make 'bayesian-lin' give modes in place of means.")
@click.option("--prior-segment", metavar="NAME", help="Learn the prior here, and not from the whole body.")
@click.option("--relaxation", type=shared.NUMBERS, help="Correct f for TE, TR, tissue T1 and T2 (ms).")
@click.option("--denoise", is_flag=True, help="Rician non-local means before the fit.")
@shared.motion_option
@shared.diffusion_options
def analyse(
    path: Path,
    segments: Path | None,
    segment: Sequence[str],
    whole_body: bool,
    method: str,
    compare: Sequence[str],
    preset: str,
    d_bounds: Any,
    f_bounds: Any,
    d_star_bounds: Any,
    prior_segment: str | None,
    relaxation: Any,
    denoise: bool,
    motion: str,
    exam: int | None,
    bvalues: np.ndarray | None,
    use_b: np.ndarray | None,
    averages: np.ndarray | None,
    threads: int | None,
    **options: Any,
) -> Outcome:
    """Map D, f and D* in the segments or, with none, in the body.

    INPUT is a DICOM folder, a NIfTI file with its .bval, or a NRRD file.
    """
    options["bounds"] = preset_with(preset, d_bounds, f_bounds, d_star_bounds)
    options["relaxation"] = relaxation_from(relaxation)
    dwi = inputs.diffusion(path, exam, bvalues, averages)
    masks, options["prior_mask"] = inputs.masks_and_helper(segments, segment, prior_segment, dwi)
    if denoise or motion != "none":
        with shared.step("Preparing") as progress:
            dwi = preprocess.prepare(dwi, denoise=denoise, motion=motion, threads=threads, progress=progress)
    methods = list(dict.fromkeys([method, *(ivim.METHODS if "all" in compare else compare)]))
    with shared.step("Fitting") as progress:
        fits = fit_methods(
            dwi,
            methods,
            list(masks.items()),
            whole_body or not masks,
            threads,
            progress,
            bvalues=use_b,
            **options,
        )
    return outcome(fits, {"denoise": denoise, "motion": motion})


def outcome(fits: Mapping[str, Regions], steps: Mapping[str, Any], more: Sequence[Section] = ()) -> Outcome:
    """The first method gives every map, and each other its D, f and D*."""
    (_, first), *others = fits.items()
    maps, table = first.maps(), methods_table(fits)
    for method, regions in others:
        for quantity, values in regions.maps().items():
            if quantity.name in COMPARED:
                maps[replace(quantity, key=f"{quantity.key}_{method}", name=f"{quantity.name}, {method}")] = (
                    values
                )

    def report() -> Report:
        compared = [content.side_by_side(fits, name) for name in COMPARED] if others else []
        return content.report("IVIMFit", first, table, [*compared, *more])

    return Outcome("ivim", first.series, maps, first.fit.settings() | steps, table, report)


@click.command("ivim-compare")
@shared.table_argument
@shared.out_option
@click.option("--tumour", metavar="NAME", help="The tumour's segment.  [default: by its name]")
@click.option("--normal", metavar="NAME", help="The normal tissue's segment.  [default: by its name]")
@shared.visits_option
@shared.report_option
def compare_methods(table: Path, out: Path, with_report: bool, **options: Any) -> None:
    """Compare IVIM methods by their correlations, repeatability and tumour contrast.

    TABLE (.csv or .xlsx) has a row per subject, visit, scan, segment and method, as a batch writes it.
    """
    findings = ivim.compare(io.read_table(table), **options)
    write_findings(out, "ivim-compare", "IVIM methods compared", findings, options, with_report)
