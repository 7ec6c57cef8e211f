"""The IVIM fits beside scipy, osipy and ivim-mri, and their error on known parameters and real abdomens.

osipy needs Python 3.12. ivim-mri asks for numpy 1 but runs on 2: install it with `--no-deps`, and nibabel.
"""

import contextlib
import io
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from support.shared_data import SHARED_DATA

from benchmarks.measure import core_seconds, duration, peak_megabytes, ratio, row, table
from oncomri import ivim, phantoms

# Not as `ivim.reference`, since ivim-mri's package has that name.
from Testing.ivim import reference
from Testing.ivim.reference import B, coverage, parameters, rmse, workload

VOXELS, PEER_VOXELS, SCIPY_VOXELS = 100_000, 20_000, 300
# For each method, the peers that it is held to and by what factor.
TARGETS = {
    "auto": {"curve_fit": 300},
    "free": {"curve_fit": 1200, "osipy full": 10},
    "fixed": {"curve_fit, D* held": 1200, "osipy full": 10},
    "adaptive": {"ivim-mri seg": 20, "osipy segmented": 20},
    "mle": {"curve_fit": 300},
    "bayesian-log": {"curve_fit": 300},
    "bayesian-lin": {"curve_fit": 300},
}


def scipy_loop(signal: np.ndarray, bounds: ivim.Bounds, held: float | None) -> list[np.ndarray]:
    return [reference.scipy_fit(B, y, bounds, held) for y in signal]


def peer_rates(signal: np.ndarray, bounds: ivim.Bounds) -> dict[str, float]:
    """Voxels a second, for the peers that are installed. `signal` is (voxels, b)."""
    rates = {
        name: SCIPY_VOXELS / core_seconds(partial(scipy_loop, signal[:SCIPY_VOXELS], bounds, held))
        for name, held in (("curve_fit", None), ("curve_fit, D* held", ivim.DEFAULT_D_STAR))
    }
    if find_spec("osipy"):
        from osipy.ivim.fitting.estimators import FittingMethod, fit_ivim

        for name in ("full", "segmented"):
            work = partial(fit_ivim, signal, B, method=FittingMethod(name))
            rates[f"osipy {name}"] = len(signal) / core_seconds(work)
    if find_spec("ivim.fit"):
        rates["ivim-mri seg"] = len(signal) / ivim_mri_seconds(signal)
    return rates


def ivim_mri_seconds(signal: np.ndarray) -> float:
    """It only works from files to files, which are small."""
    import nibabel
    from ivim.fit import seg

    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        image, bvalues, output = (str(Path(folder, name)) for name in ("dwi.nii", "dwi.bval", "fit"))
        nibabel.save(nibabel.Nifti1Image(signal.reshape(100, -1, 1, len(B)), np.eye(4)), image)
        np.savetxt(bvalues, B[None], "%g")
        return core_seconds(partial(seg, image, bvalues, "diffusive", outbase=output))


def speed() -> None:
    headings = "SNR", "Method", "Voxels/s", "Beside", "Its voxels/s", "Ratio", "Target"
    table(f"IVIM, {VOXELS:,} voxels of 12 b-values, the paper's bounds, one core, with learning", *headings)
    bounds = ivim.PRESETS["pancreas"]
    for snr in (20, 50):
        dwi, _ = workload(VOXELS, snr)
        rates = peer_rates(dwi.signal[:, 0, 0, :PEER_VOXELS].T.astype(float), bounds)
        for method, targets in TARGETS.items():
            ours = VOXELS / core_seconds(partial(ivim.fit, dwi, method, bounds=bounds, threads=1))
            for peer, target in targets.items():
                theirs = rates.get(peer)
                cells = (f"{theirs:,.0f}", ratio(ours / theirs)) if theirs else ("not installed", "")
                row(snr, method, f"{ours:,.0f}", peer, *cells, ratio(target))


def size() -> None:
    table("IVIM, a million voxels, one core", "Method", "Time", "Peak memory beyond the input", "Target")
    dwi, _ = workload(10 * VOXELS, 20)
    for method in ivim.METHODS:
        work = partial(ivim.fit, dwi, method, threads=1)
        row(method, duration(core_seconds(work, 1)), f"{peak_megabytes(work):.0f} MB", "500 MB")

    table("IVIM `auto` on the pancreas phantom, 26 images of 18 × 96 × 128, one core", "Task", "Time")
    phantom = phantoms.pancreas()
    fitter, body = ivim.Fitter(phantom.dwi), ivim.find_body(phantom.dwi)
    for name, task in (
        ("Finding the body", partial(ivim.find_body, phantom.dwi, threads=1)),
        ("Learning the noise and the prior", partial(ivim.Fitter, phantom.dwi)),
        (f"The body, {body.sum():,} voxels", partial(fitter.fit, body, threads=1)),
        ("The tumour", partial(fitter.fit, phantom.region("tumour"), threads=1)),
        ("One voxel's decay curve", partial(fitter.decay_plot, (9, 48, 64))),
    ):
        row(name, duration(core_seconds(task)))


def errors(fit: ivim.IVIMFit, truth: np.ndarray) -> tuple[str, str]:
    d, f, d_star = rmse(fit, truth)
    covered = [f"{100 * share:.1f}" for share in coverage(fit, truth)[: 2 if fit.fixed_d_star else 3]]
    return f"{1e4 * d:.2f} / {f:.3f} / {d_star:.3f}", " / ".join(covered)


def accuracy() -> None:
    headings = "RMSE of D (10⁻⁴ mm²/s) / f / D* (mm²/s)", "95% intervals cover (%)"
    table(f"IVIM error on {PEER_VOXELS:,} known voxels, with no options", "SNR", "Method", *headings)
    for snr, target in ((20, "2.60 / 0.060 / 0.028"), (50, "1.20 / 0.029 / 0.021")):
        dwi, truth = workload(PEER_VOXELS, snr)
        row(snr, "the target of auto", target, "90 to 98")
        for method in ivim.METHODS:
            row(snr, method, *errors(ivim.fit(dwi, method), truth))

    table("A lesion of 100 voxels in an organ of 50,000: mean D (10⁻³ mm²/s) / f", "SNR", *ivim.METHODS)
    for snr in (20, 50):
        dwi, lesion = reference.organ_with_lesion(50_000, snr)
        means = (np.nanmean(parameters(ivim.fit(dwi, method, lesion)), axis=1) for method in ivim.METHODS)
        row(snr, *(f"{1e3 * d:.2f} / {f:.3f}" for d, f, _ in means))


def abdomens() -> None:
    headings = "Volunteer", "Liver's median D (10⁻³ mm²/s) / f / D* by auto", *ivim.METHODS
    table("Real abdomens: RMS error in predicting half of the images from the rest", *headings)
    paths = sorted((SHARED_DATA / "ivim" / "abdomen_invivo").glob("volunteer*.mat"))
    for number, path in enumerate(paths, 1):
        dwi, mask, organs = reference.abdomen(path)
        d, f, d_star = np.nanmedian(parameters(ivim.fit(dwi, mask=organs == 2)), axis=1)
        held_out = (f"{reference.held_out_error(dwi, mask, method):.3f}" for method in ivim.METHODS)
        row(number, f"{1e3 * d:.2f} / {f:.2f} / {d_star:.2f}", *held_out)
    if not paths:
        row("../shared/data is not on this machine")


if __name__ == "__main__":
    speed()
    size()
    accuracy()
    abdomens()
