"""`oncomri demo`"""

from pathlib import Path
from typing import Any

import click
import numpy as np

from oncomri import adc, io, phantoms
from oncomri.blocks import stage
from oncomri.cli import nicedwi, shared
from oncomri.report.document import Section
from oncomri.report.nicedwi import cnr_section


@click.command()
@shared.out_option
def demo(out: Path) -> None:
    """Build synthetic exams with known truth, analyse them, and write the maps and reports."""
    _nicedwi(out / "nicedwi")


def _nicedwi(out: Path) -> None:
    with shared.step("Phantom") as progress:
        phantom = phantoms.whole_body(progress=stage(progress, 0, 0.5))
        rescan = phantoms.whole_body(seed=1, progress=stage(progress, 0.5, 1))
        with io.staged_folder(out) as staging:
            io.write_dwi(staging / "phantom.nii", phantom.dwi)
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
    nicedwi.write(out, phantom.dwi, fit, adc.DEFAULT_A_C, adc.DEFAULT_B_C, masks, more=more)
