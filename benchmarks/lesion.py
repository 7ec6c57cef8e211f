"""The exact search for a lesion's core, beside labelling the whole volume at 100 thresholds.

The argument `rates` simulates cohorts instead.
"""

import sys
import time
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage, stats

from benchmarks.measure import core_seconds, duration, peak_megabytes, ratio, row, table
from oncomri import DWISeries, lesion, phantoms

EXAM = (50, 288, 288)
THRESHOLDS = 100


def sweep(dwi: DWISeries, roi: np.ndarray) -> tuple[float, np.ndarray]:
    """Its CPU time, without making the maps, and each direction's best index over the ROI's range."""
    plane = int(roi.sum(axis=(1, 2)).argmax())
    maps, drawn, best = lesion.Maps(dwi), roi[plane], np.zeros(3)
    volumes = [maps.within(direction, np.s_[:, :, :])[1] for direction in range(3)]
    start = time.process_time()
    for direction, values in enumerate(volumes):
        for threshold in np.linspace(np.nanmin(values[roi]), np.nanmax(values[roi]), THRESHOLDS):
            labels, count = ndimage.label(values >= threshold)
            inside, outside = (np.bincount(labels[plane][part], None, count + 1) for part in (drawn, ~drawn))
            best[direction] = (inside / (drawn.sum() + outside))[1:].max(initial=best[direction])
    return time.process_time() - start, best


def disc(j: int, i: int, radius: int = 8) -> np.ndarray:
    roi = np.zeros(EXAM, bool)
    rows, columns = np.ogrid[: EXAM[1], : EXAM[2]]
    roi[EXAM[0] // 2] = np.hypot(rows - j, columns - i) <= radius
    return roi


def speed() -> None:
    usual, large = phantoms.breast(EXAM), phantoms.breast(EXAM, lesion_scale=3)
    headings = "ROI", "Area", "OncoMRI", "The sweep", "Ratio", "Jaccard", "The sweep's Jaccard"
    table("Lesion core, three directions of 50 × 288 × 288, one core, from the signal", *headings)
    for name, dwi, roi in (
        ("A cancer", usual.dwi, usual.rois["Cancer"]),
        ("A large cancer", large.dwi, large.rois["Cancer"]),
        ("Plain glandular tissue", usual.dwi, disc(125, 205)),
        ("Plain muscle", usual.dwi, disc(228, 144)),
    ):
        found, ours = lesion.analyse(dwi, roi), core_seconds(partial(lesion.analyse, dwi, roi))
        theirs, swept = sweep(dwi, roi)
        assert (found.jaccard >= swept).all()
        indices = (", ".join(f"{value:.3f}" for value in each) for each in (found.jaccard, swept))
        row(
            name,
            f"{found.area / 100:.1f} cm²",
            duration(ours),
            duration(theirs),
            ratio(theirs / ours),
            *indices,
        )

    table("Lesion core, other tasks, one core", "Task", "Time", "Peak memory")
    cancer = usual.rois["Cancer"]
    longer = replace(usual.dwi, signal=np.tile(usual.dwi.signal, (1, 10, 1, 1)))
    flat = replace(usual.dwi, signal=np.ones_like(usual.dwi.signal))
    for name, work in (
        (
            "The cancer, with ten times the slices",
            partial(lesion.analyse, longer, np.tile(cancer, (10, 1, 1))),
        ),
        ("A ROI in noisy air", partial(lesion.analyse, usual.dwi, disc(25, 144))),
        ("A ROI of 27 cm² on plain muscle", partial(lesion.analyse, usual.dwi, disc(228, 144, 25))),
        ("A flat image, where the VOI is the whole volume", partial(lesion.analyse, flat, cancer)),
        ("The plot of Jaccard against threshold", lesion.analyse(usual.dwi, cancer).plot),
        ("All six maps", lesion.Maps(usual.dwi).maps),
        ("A cohort of 62 lesions", partial(lesion.evaluate, phantoms.breast_cohort(50))),
        ("A cohort of 625 lesions", partial(lesion.evaluate, phantoms.breast_cohort(500))),
    ):
        row(name, duration(core_seconds(work, 2)), f"{peak_megabytes(work):.0f} MB")


def rates(cohorts: int = 500) -> None:
    """34 cancers and 29 benign lesions, as in the paper, whose two features are normal with a known AUC."""
    random, malignant = np.random.default_rng(0), np.arange(63) < 34
    table("Simulated cohorts of 63 lesions", "Measure", "True AUC", "Mean AUC", "Interval holds the truth")
    for shift in (0, 0.4, 1):
        found: dict[str, list[tuple[float, float, bool]]] = {"SDAC": [], "Classifier": []}
        for seed in range(cohorts):
            sdac, acmb = 10 + random.normal(size=(2, len(malignant))) + shift * malignant
            cohort = {"Pathology": malignant.astype(int), "SDAC": sdac, "ACMB": acmb}
            trained = lesion.evaluate(cohort, seed=seed)
            for name, weights in zip(
                found, ([1, 0], [*trained.classifier.coefficients.values()]), strict=True
            ):
                truth = stats.norm.cdf(shift * sum(weights) / np.linalg.norm(weights) / 2**0.5)
                curve = trained.results[name]
                found[name].append((truth, curve.auc, curve.interval[0] <= truth <= curve.interval[1]))
        for name, results in found.items():
            truth, auc, held = np.mean(results, axis=0)
            row(name, f"{truth:.3f}", f"{auc:.3f}", f"{held:.1%}")


if __name__ == "__main__":
    rates() if sys.argv[1:] == ["rates"] else speed()
