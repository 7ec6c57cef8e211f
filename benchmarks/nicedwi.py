"""ADC fits and slider steps, beside the paper's matrix form, MRtrix3 and the plain formula."""

import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from support import paper_adc
from support.command import run

from benchmarks.measure import core_seconds, duration, peak_megabytes, ratio, row, seconds, table, versus
from oncomri import DWISeries, adc, io, phantoms
from oncomri.blocks import spans

WHOLE_BODY = (168, 208, 256)


def paper_fit(dwi: DWISeries, out: np.ndarray) -> None:
    """In blocks, which is quicker than the whole volume at once and fits in memory."""
    voxels = dwi.signal.reshape(len(dwi.signal), -1)
    for span in spans(voxels.shape[1], 16_384):
        out[span] = paper_adc.iwls(voxels[:, span].clip(1), dwi.bvalues)[0]


def plain_step(adc_map: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.exp(-20_000 * sigma) * np.exp(-900 * adc_map)


def files_to_maps(dwi: DWISeries, folder: Path) -> None:
    exam = folder / "exam.nii"
    io.write_dwi(exam, dwi)
    for threads in (1, 2):
        ours = ["nicedwi", exam, "--out", folder / "out", "--no-report", "--threads", str(threads)]
        peer = ["dwi2adc", exam, folder / "adc.nii", "-fslgrad", folder / "exam.bvec", folder / "exam.bval"]
        peer += ["-nthreads", str(threads), "-force", "-quiet"]
        theirs = seconds(partial(subprocess.run, peer, check=True), 3)
        name = "MRtrix3 `dwi2adc`, ADC only"
        versus(f"NIfTI to six maps, {threads} thread(s)", seconds(partial(run, *ours), 3), name, theirs)
        process = partial(subprocess.run, [sys.executable, "-m", "oncomri.cli", *ours], capture_output=True)
        versus("The same, whole process", seconds(process, 3), name, theirs)


def main() -> None:
    phantom = phantoms.whole_body(WHOLE_BODY)
    dwi, fit = phantom.dwi, adc.fit(phantom.dwi)
    table("NiceDWI, 27 × 168 × 208 × 256 int16")
    plain = np.empty(fit.adc.size)
    one_core = partial(adc.fit, dwi, "iwls", threads=1)
    paper = core_seconds(partial(paper_fit, dwi, plain), 1)
    versus("IWLS, one core", core_seconds(one_core), "the paper's einsum form", paper)
    versus("IWLS, two threads", seconds(partial(one_core, threads=2), 9), "one thread", seconds(one_core, 9))
    formula = seconds(partial(plain_step, fit.adc.astype(float), fit.sigma.astype(float)))
    out = fit.nice_dwi()
    step = seconds(partial(fit.nice_dwi, out=out, threads=1), 30)
    versus("Slider step, the volume, one thread", step, "the plain float64 formula", formula)
    if shutil.which("dwi2adc"):
        with tempfile.TemporaryDirectory() as folder:
            files_to_maps(dwi, Path(folder))
    difference = np.abs(plain - fit.adc.ravel())[(phantom.s0 > 0).ravel() & dwi.signal.all(axis=0).ravel()]
    print(f"\nIn the body, the ADCs of the two forms differ by at most {difference.max():.1g} mm²/s.")
    print(f"The fit's peak memory beyond the input is {peak_megabytes(lambda: adc.fit(dwi)):.0f} MB.")

    table("NiceDWI, other inputs, two threads", "Input", "Method", "Time", "Per voxel, against the above")
    usual = seconds(partial(adc.fit, dwi)) / fit.adc.size
    trace = adc.trace_average(dwi)
    for name, exam, method in (
        ("The same as float32", replace(dwi, signal=dwi.signal.astype(np.float32)), "iwls"),
        ("The same", dwi, "dwls"),
        ("Its three trace images", trace, "siwls"),
        ("Two of those", trace.select([50, 900]), "auto"),
        ("One slice", replace(dwi, signal=dwi.signal[:, 80:81].copy()), "iwls"),
        ("Ten times the slices", replace(dwi, signal=np.tile(dwi.signal, (1, 10, 1, 1))), "iwls"),
    ):
        time = seconds(partial(adc.fit, exam, method), 2)
        row(name, method, duration(time), ratio(time / exam.signal[0].size / usual))


if __name__ == "__main__":
    main()
