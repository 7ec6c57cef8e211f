"""The Tofts fit, T1 mapping and a whole exam, beside scipy, p-brain and osipy.

A peer that cannot be imported is left out. osipy needs Python 3.12.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import numpy as np
from support.tofts_oracle import PAPER_TIMES, fine, population, scipy_fit, signal_of, simulate

from benchmarks.measure import core_seconds, duration, peak_megabytes, ratio, row, table
from oncomri import dce
from oncomri.phantoms.liver import liver

NOISE = 0.05
# Errors are taken on this many curves, p-brain's best batch. OncoMRI is timed on copies of them.
CURVES, COPIES = 4000, 25
PLASMA = population(PAPER_TIMES)
SLOW_PEERS = ("scipy", "osipy with delay")
ANGLES, TR = np.array([2.0, 10, 20]), 4.0

Fit = Callable[[np.ndarray], np.ndarray]


def ours(curves: np.ndarray, plasma: object = PLASMA, fit_delay: bool = True) -> np.ndarray:
    fit = dce.fit_tofts(curves, PAPER_TIMES, plasma, fit_delay=fit_delay, threads=1)
    return np.array([fit.ktrans, fit.ve, fit.vp])


def by_scipy(curves: np.ndarray, grid: np.ndarray = PAPER_TIMES, plasma: np.ndarray = PLASMA) -> np.ndarray:
    return np.array([scipy_fit(values, PAPER_TIMES, grid, plasma).x[:3] for values in curves.T]).T


def by_pbrain(curves: np.ndarray) -> np.ndarray:
    from pbrain.models.base import CurveInputs
    from pbrain.models.extended_tofts import PLUGIN

    maps = PLUGIN.fit(CurveInputs(c_tissue=curves, c_input=PLASMA, t_s=PAPER_TIMES)).maps
    return np.array([maps["ktrans"] / 100, maps["ve"], maps["vp"]])


def by_osipy(curves: np.ndarray) -> np.ndarray:
    from osipy.dce.fitting import fit_model

    images = curves.T.reshape(-1, 1, 1, len(curves))
    maps = fit_model("extended_tofts", images, PLASMA, PAPER_TIMES, fit_delay=True).parameter_maps
    return np.array([maps[name].values.ravel() for name in ("Ktrans", "ve", "vp")])


def compare(own: Fit, peers: dict[str, Fit], inputs: np.ndarray, errors: Callable[[np.ndarray], str]) -> None:
    many = np.tile(inputs, COPIES)
    rate = many.shape[1] / core_seconds(partial(own, many))
    row("OncoMRI", f"{rate:,.0f}", "", errors(own(inputs)))
    for name, peer in peers.items():
        results: list[np.ndarray] = []
        repeats = 1 if name in SLOW_PEERS else 3
        taken = core_seconds(lambda peer=peer, results=results: results.append(peer(inputs)), repeats)
        row(
            name, f"{inputs.shape[1] / taken:,.0f}", ratio(rate * taken / inputs.shape[1]), errors(results[0])
        )


def installed(module: str, peers: dict[str, Fit]) -> dict[str, Fit]:
    if find_spec(module):
        return peers
    print(f"\n{', '.join(peers)}: not installed, so left out.")
    return {}


def tofts() -> None:
    pbrain = installed("pbrain", {"p-brain, which has no delay": by_pbrain})
    sampled = {"scipy": by_scipy, **pbrain, **installed("osipy", {"osipy with delay": by_osipy})}
    grid, samples = fine(PAPER_TIMES, population, 0.25)
    exact = partial(by_scipy, grid=grid, plasma=samples)
    for title, longest, own, peers in (
        ("delays of 0–10 s, the input sampled at the frames", 10, ours, sampled),
        ("delays of 0–10 s, the input known exactly", 10, partial(ours, plasma=population), {"scipy": exact}),
        ("no delay, though OncoMRI fits one", 0, ours, pbrain),
        ("no delay, and none fitted", 0, partial(ours, fit_delay=False), pbrain),
    ):
        curves, truth = simulate(CURVES, NOISE, high=(0.6, 0.6, 0.1, longest))

        def errors(found: np.ndarray, truth: np.ndarray = truth) -> str:
            return " / ".join(f"{value:.4f}" for value in np.sqrt(np.mean((found - truth[:3]) ** 2, axis=1)))

        headings = "Program", "Voxels/s", "Ratio", "RMSE of Ktrans (1/min) / ve / vp"
        table(f"Extended Tofts, 75 frames, noise {NOISE} mM, one core: {title}", *headings)
        compare(own, peers, curves, errors)


def t1_mapping() -> None:
    def nonlinear(images: np.ndarray) -> np.ndarray:
        from osipy.dce.t1_mapping.vfa import compute_t1_vfa

        signal = images.T.reshape(-1, 1, 1, len(ANGLES))
        fit = compute_t1_vfa(signal=signal, flip_angles=ANGLES, tr=TR, method="nonlinear")
        return fit.t1_map.values.ravel()

    peers = installed("osipy", {"osipy, nonlinear": nonlinear})
    random = np.random.default_rng(0)
    t1 = random.uniform(300, 2000, 100_000)
    images = random.normal(signal_of(0, t1, ANGLES[:, None], TR), 8)
    table("T1 from 2°, 10° and 20°, SNR about 40, one core", "Program", "Voxels/s", "Ratio", "RMSE (ms)")
    compare(
        lambda signal: dce.fit_t1(signal, ANGLES, TR, threads=1).t1,
        peers,
        images,
        lambda found: f"{np.sqrt(np.nanmean((found - t1) ** 2)):.2f}",
    )


def exams() -> None:
    usual = liver().exam
    # The phantom's middle, which has no air, so that every voxel is fitted.
    middle = np.s_[..., 40:88, 24:104]
    solid, vfa = (
        np.tile(series.signal[middle], (3, 2))[..., :128, :128].copy() for series in (usual, usual.vfa)
    )
    full = replace(usual, signal=solid, vfa=replace(usual.vfa, signal=vfa))
    longer = replace(
        full, signal=np.tile(solid, (10, 1, 1)), vfa=replace(usual.vfa, signal=np.tile(vfa, (10, 1, 1)))
    )
    headings = "Exam", "Voxels fitted", "Time, one core", "Memory beyond the input", "With 8 threads"
    table("From signal to all maps, 75 frames", *headings)
    for name, exam, repeats in (
        ("The liver phantom, 25 × 128 × 128", usual, 2),
        ("The same size without air", full, 2),
        ("Ten times the slices", longer, 1),
    ):
        fitted = int(dce.fit(exam).fitted.sum())
        peaks = (f"{peak_megabytes(partial(dce.fit, exam, threads=n)):.0f} MB" for n in (1, 8))
        row(name, f"{fitted:,}", duration(core_seconds(partial(dce.fit, exam, threads=1), repeats)), *peaks)

    table("Other DCE tasks, one core", "Task", "Time")
    fitter, curves = dce.Fitter(usual), simulate(CURVES, NOISE)[0]
    for name, work in (
        ("Finding the body and the bolus", partial(dce.Fitter, usual, threads=1)),
        ("The same, and the artery", partial(dce.Fitter, usual, aif="auto", threads=1)),
        ("The plot of the voxel under the mouse", partial(fitter.curve_plot, (12, 60, 40))),
        (f"`fit_tofts` on only {CURVES:,} curves", partial(ours, curves)),
    ):
        row(name, duration(core_seconds(work)))


if __name__ == "__main__":
    tofts()
    t1_mapping()
    exams()
