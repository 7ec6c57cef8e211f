"""`oncomri demo`"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from oncomri import adc, io, phantoms
from oncomri.blocks import stage
from oncomri.cli import dce, ivim, lesion, nicedwi, repeatability, shared
from oncomri.cli.results import check_folder, results_folder, write_findings
from oncomri.dce import Fitter
from oncomri.ivim import compare
from oncomri.ivim.side_by_side import fit_methods
from oncomri.lesion import Maps, analyse
from oncomri.masks import Masks
from oncomri.regions import Regions
from oncomri.report.document import Report, Section
from oncomri.report.nicedwi import cnr_section
from oncomri.tables import from_rows

_REPORTS = {
    "nicedwi": "NiceDWI: a whole body with bone lesions",
    "ivim": "IVIMFit: a pancreatic tumour",
    "ivim-compare": "IVIMFit: methods compared in a cohort",
    "lesion": "LesionCoreROI: two breast lesions",
    "lesion-cohort": "LesionCoreROI: a classifier from a cohort",
    "dce": "DCEHeterogeneity: liver metastases",
    "repeatability": "DCEHeterogeneity: repeat pairs",
}


@click.command()
@shared.out_option
def demo(out: Path) -> None:
    """Build synthetic exams with known truth, analyse them, and write the maps and reports."""
    check_folder(out, "demo")
    for title, show in (
        ("NiceDWI", _nicedwi),
        ("IVIMFit", _ivim),
        ("LesionCoreROI", _lesion),
        ("DCEHeterogeneity", _dce),
    ):
        click.echo(title)
        show(out)
    links = {text: f"{folder}/report.html" for folder, text in _REPORTS.items()}
    about = "Every exam and cohort here is synthetic. Each folder holds its input, to try the commands on."
    with results_folder(
        out, "demo", {}, lambda: Report("OncoMRI demo", [Section("Reports", [about], links=links)])
    ):
        pass


def _nicedwi(out: Path) -> None:
    with shared.step("Phantom") as progress:
        phantom = phantoms.whole_body(progress=stage(progress, 0, 0.5))
        rescan = phantoms.whole_body(seed=1, progress=stage(progress, 0.5, 1))
        io.write_dwi(out / "nicedwi" / "phantom.nii", phantom.dwi)
    with shared.step("Fitting") as progress:
        fit = adc.fit(phantom.dwi, progress=progress)
    masks = {name: phantom.region(name) for name in ("lesion", "spleen", "liver", "muscle", "marrow")}
    with shared.step("Experiments") as progress:
        surface = adc.cnr_from_two_scans(fit, adc.fit(rescan.dwi), masks["lesion"], masks["muscle"])
        boxes = np.array([1, 2, 3, 5, 7, 10, 15, 25]) * phantom.dwi.spacing[-1]
        sweep = adc.box_sweep(phantom.dwi, boxes, masks["lesion"], progress=stage(progress, 0, 0.6))
        simulation = adc.monte_carlo(samples=4000, progress=stage(progress, 0.6, 1))
    truth: dict[str, list[Any]] = {
        "Tissue": list(masks),
        "True ADC (mm²/s)": [float(phantom.adc[mask].mean()) for mask in masks.values()],
        "Median ADC (mm²/s)": [float(np.nanmedian(fit.adc[mask])) for mask in masks.values()],
        "SD of error / σ_ADC": [
            float(np.nanstd(((fit.adc - phantom.adc) / fit.sigma)[m])) for m in masks.values()
        ],
    }
    more = [
        Section(
            "Against the truth", ["With 25 degrees of freedom, the last column should be 1.03."], table=truth
        ),
        cnr_section(surface, "Between the lesions and muscle, with the noise from two scans."),
        Section("Width of the SIWLS box", figures=sweep.plots()),
        Section("Monte Carlo of bias and variance", figures=simulation.plots()),
    ]
    nicedwi.outcome(phantom.dwi, fit, adc.DEFAULT_A_C, adc.DEFAULT_B_C, masks, more=more).write(
        out / "nicedwi"
    )


def _ivim(out: Path) -> None:
    phantom = phantoms.pancreas()
    masks = [(name, phantom.region(name)) for name in ("tumour", "pancreas", "liver")]
    io.write_dwi(out / "ivim" / "phantom.nii", phantom.dwi)
    _write_labels(out / "ivim", masks, phantom.dwi.ijk_to_ras)
    with shared.step("Fitting") as progress:
        fits = fit_methods(phantom.dwi, ["auto", "free", "bayesian-lin"], masks, True, progress=progress)
    truth = _truth(phantom, fits["auto"], ("d", "f", "d_star"))
    ivim.outcome(fits, {}, [truth]).write(out / "ivim")
    table = phantoms.ivim_cohort()
    write_findings(out / "ivim-compare", "ivim-compare", "IVIM methods compared", compare(table), {})
    io.write_table(out / "ivim-compare" / "cohort.csv", table)


def _lesion(out: Path) -> None:
    phantom, table = phantoms.breast(), phantoms.breast_cohort()
    io.write_dwi(out / "lesion" / "phantom.nii", phantom.dwi)
    _write_labels(out / "lesion", list(phantom.rois.items()), phantom.dwi.ijk_to_ras)
    maps = Maps(phantom.dwi)
    found = [(name, analyse(maps, roi)) for name, roi in phantom.rois.items()]
    lesion.outcome(maps, found, "half", None, {}).write(out / "lesion")
    lesion.train(table, out / "lesion-cohort")
    io.write_table(out / "lesion-cohort" / "cohort.csv", table)


def _dce(out: Path) -> None:
    with shared.step("Phantom") as progress:
        phantom, table = phantoms.liver(progress=progress), phantoms.dce_cohort().table
    exam, masks = phantom.exam, list(phantom.tumours.items())
    io.write_dce(out / "dce" / "phantom.nii", exam)
    _write_labels(out / "dce", masks, exam.ijk_to_ras)
    with shared.step("Fitting") as progress:
        regions = Regions(exam, Fitter(exam)).covering(masks, True, progress=progress)
    dce.outcome(regions, {}, [_truth(phantom, regions, ("ktrans", "ve", "vp"), regions.fit.enhancing)]).write(
        out / "dce"
    )
    repeatability.analyse(table, out / "repeatability")
    io.write_table(out / "repeatability" / "cohort.csv", table)


def _write_labels(folder: Path, masks: Masks, grid: np.ndarray) -> None:
    labels = np.zeros(masks[0][1].shape, np.uint8)
    for label, (_, mask) in enumerate(masks, 1):
        labels[mask] = label
    io.write_map(folder / "labels.nii.gz", labels, grid)


def _truth(phantom: Any, regions: Regions, keys: Sequence[str], counted: Any = True) -> Section:
    """The phantom has a true map under each of the fit's `keys`."""
    rows = []
    for name, mask in regions.masks:
        for quantity, values in regions.maps().items():
            if quantity.key in keys:
                used = mask & counted & np.isfinite(values)
                true, fitted = (float(np.median(v[used])) for v in (getattr(phantom, quantity.key), values))
                rows.append({"Segment": name, "Median of": quantity.label, "True": true, "Fitted": fitted})
    return Section("Against the truth", table=from_rows(rows))
