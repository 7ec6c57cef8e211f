"""`oncomri lesion`, `oncomri lesion-cohort` and `oncomri lesion-readers`"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from oncomri import io, lesion
from oncomri.cli import inputs, shared
from oncomri.cli.analysis import Analysis, Outcome
from oncomri.cli.results import write_findings
from oncomri.lesion.several import Lesions, analyse_each, by_name, label_maps, remarks
from oncomri.report import lesion as content
from oncomri.tables import Columns

_CUT = click.FloatRange(*lesion.CUT_RANGE)


def _classifier(classifier: Path | None, **_: Any) -> lesion.Classifier | None:
    return lesion.Classifier.from_json(io.read_text(classifier)) if classifier else None


@click.command("lesion", Analysis, check=_classifier)
@shared.exam_argument
@click.option(
    "--segments", type=shared.PATH, required=True, help="The ROIs: a label map or .seg.nrrd, on any grid."
)
@shared.segment_option
@click.option("--cut", type=_CUT, default=lesion.DEFAULT_CUT, help="A lower ADC is cancer-like, in mm²/s.")
@click.option(
    "--rule",
    type=shared.choice(lesion.ROI_RULES),
    default="half",
    help="How a ROI from a finer grid comes to the exam's.",
)
@click.option("--classifier", type=shared.PATH, help="Score each lesion by this classifier.json.")
@click.option("--second-reader", type=shared.PATH, help="Another reader's ROIs of the same names, for Dice.")
@shared.diffusion_options
def analyse(
    path: Path,
    segments: Path,
    segment: Sequence[str],
    cut: float,
    rule: str,
    classifier: Path | None,
    second_reader: Path | None,
    exam: int | None,
    bvalues: np.ndarray | None,
    use_b: np.ndarray | None,
    averages: np.ndarray | None,
    threads: int | None,
) -> Outcome:
    """Find the core and the periphery of breast lesions, and their SDAC, ACMB and mean ADC.

    INPUT is a DICOM folder, a NIfTI file with its .bval and .bvec, or a NRRD file.
    """
    dwi = inputs.diffusion(path, exam, bvalues, averages)
    maps = lesion.Maps(dwi if use_b is None else dwi.select(use_b))

    def reading(file: Path) -> Lesions:
        drawn = io.read_drawings(file, dwi.ijk_to_ras, segment).items()
        rois = [
            (name, partial(lesion.roi_on_grid, *roi, dwi.ijk_to_ras, dwi.shape, rule)) for name, roi in drawn
        ]
        with shared.step("Searching") as progress:
            return analyse_each(maps, rois, cut, progress)

    found = reading(segments)
    dice = lesion.agreement_table(by_name(dict(found), dict(reading(second_reader)))) if second_reader else {}
    return outcome(maps, found, rule, _classifier(classifier), dice)


def outcome(
    maps: lesion.Maps, found: Lesions, rule: str, classifier: lesion.Classifier | None, more: Columns
) -> Outcome:
    """`more` are further columns of the table."""
    table = lesion.lesion_table(found, classifier) | dict(more)
    settings = {"method": "core and periphery", "rule": rule} | found[0][1].settings()
    notes = [f"{name}: {note}" for name, one in found for note in remarks(one, classifier)]
    written = maps.maps() | label_maps(found, maps)
    return Outcome(
        "lesion",
        maps.dwi,
        written,
        settings,
        table,
        lambda: content.report(maps, found, classifier, table),
        notes,
    )


@click.command("lesion-cohort")
@shared.table_argument
@shared.out_option
@click.option("--subgroup-by", multiple=True, metavar="COLUMN", help="Report these subgroups too.")
@click.option("--repeats", type=int, default=lesion.DEFAULT_REPEATS, help="Of the 5-fold cross-validation.")
@shared.seed_option
@click.option("--bvalues", type=shared.NUMBERS, help="The features' two b-values, if the table lacks them.")
@click.option("--cut", type=_CUT, help="The features' ADC cut in mm²/s, if the table lacks it.")
@click.option("--directions", type=int, help="The features' number of directions, if the table lacks it.")
@shared.report_option
def cohort(table: Path, out: Path, with_report: bool, **options: Any) -> None:
    """Train and cross-validate the lesion classifier.

    TABLE (.csv or .xlsx) has a row per lesion, with its pathology, SDAC and ACMB.
    """
    train(io.read_table(table), out, with_report, **options)


def train(rows: Columns, out: Path, with_report: bool = True, **options: Any) -> None:
    found = lesion.evaluate(rows, **options)
    models = {"classifier.json": found.classifier.to_json()} if found.classifier.usable else {}
    write_findings(out, "lesion-cohort", "Lesion classifier", found, found.settings(), with_report, models)


@click.command("lesion-readers")
@shared.table_argument
@shared.out_option
@shared.report_option
def readers(table: Path, out: Path, with_report: bool) -> None:
    """Test whether two readers agree better on the cores than on what they drew.

    TABLE (.csv or .xlsx) has the columns "ROI Dice" and "Core Dice", which `lesion --second-reader` gives.
    """
    write_findings(
        out, "lesion-readers", "Two readers", lesion.compare_readers(io.read_table(table)), {}, with_report
    )
