"""The cohort analysis beside scipy's fit of 2,000 voxels. The argument `rates` simulates error rates."""

import sys
from collections.abc import Sequence
from functools import partial

import numpy as np
from support import tofts_oracle

from benchmarks.measure import core_seconds, duration, peak_megabytes, row, table, versus
from oncomri import phantoms, repeatability
from oncomri.phantoms.cohorts import LIVER_TUMOURS

VOXELS, TIMED_VOXELS = 2000, 100
GROUP_TESTS = ("D_stan, equation 5", "D_tran, equation 5", "D_stan, permutation", "D_tran, permutation")


def speed() -> None:
    times = tofts_oracle.PAPER_TIMES
    curves, _ = tofts_oracle.simulate(TIMED_VOXELS, 0.05)
    # The frame times are the coarsest grid, and so the quickest, that scipy could be given.
    plasma = tofts_oracle.population(times)
    fits = core_seconds(lambda: [tofts_oracle.scipy_fit(curve, times, times, plasma) for curve in curves.T])
    table("Repeat pairs, one core")
    analyse = partial(repeatability.analyse, threads=1)

    def whole(cohort: dict) -> None:
        result = analyse(cohort)
        result.tables(), result.plots()

    peer = f"scipy, {VOXELS:,} voxels (from {TIMED_VOXELS})"
    ours = core_seconds(partial(whole, phantoms.dce_cohort().table))
    versus("102 tumours, 1,000 bootstraps, 2,000 data sets", ours, peer, fits * VOXELS / TIMED_VOXELS)
    table("Larger cohorts, one core", "Tumours", "Time", "Peak memory")
    for copies in (1, 10, 100):
        work = partial(whole, phantoms.dce_cohort(LIVER_TUMOURS * copies).table)
        row(f"{102 * copies:,}", duration(core_seconds(work, 1)), f"{peak_megabytes(work):.0f} MB")


def theta_errors(cohorts: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each variable of the phantom, the bias and SD of θ, and how often its interval holds the truth."""
    errors, covered = [], []
    for seed in range(cohorts):
        cohort = phantoms.dce_cohort(seed=seed)
        variables = repeatability.fit_noise(repeatability.read_pairs(cohort.table))[0].variables
        errors.append([found.theta - cohort.theta[found.name] for found in variables])
        covered.append(
            [found.theta_low <= cohort.theta[found.name] <= found.theta_high for found in variables]
        )
    return np.mean(errors, axis=0), np.std(errors, axis=0), np.mean(covered, axis=0)


def false_changes(pairs: int, correlation: float, cohorts: int) -> np.ndarray:
    """How often an unchanged tumour is called changed: by each variable, then by all together."""
    rates = []
    for seed in range(cohorts):
        cohort = phantoms.dce_cohort([1] * (pairs + 100), correlation=correlation, seed=seed).table
        every = repeatability.read_pairs(cohort)
        training, others = (
            repeatability.Pairs(
                every.variables,
                every.subjects[part],
                every.segments[part],
                every.first[part],
                every.second[part],
            )
            for part in (slice(pairs), slice(pairs, None))
        )
        change = repeatability.assess_change(repeatability.fit_noise(training)[0], others)
        rates.append([*change.changed.mean(axis=0), change.jointly_changed.mean()])
    return np.mean(rates, axis=0)


def group_findings(tumours: Sequence[int], subject_share: float, cohorts: int) -> np.ndarray:
    """How often p < 0.05 in Table 1, by each of `GROUP_TESTS` and by the most tumours per subject."""
    found = []
    for seed in range(cohorts):
        cohort = phantoms.dce_cohort(tumours, subject_share=subject_share, seed=seed).table
        result = repeatability.analyse(cohort, bootstraps=200, datasets=1, seed=seed, threads=1)
        found.append([(test.p < 0.05, test.permutation_p < 0.05) for test in result.tests])
    return np.mean(found, axis=0).T.reshape(4, -1)


def rates(cohorts: int = 300) -> None:
    def percent(values: np.ndarray) -> list[str]:
        return [f"{100 * value:.1f}%" for value in values]

    names = ("Ktrans", "ve", "vp", "Non-enhancing")
    bias, sd, covered = theta_errors(cohorts)
    table("θ from 102 tumours", "", *names)
    row("Bias", *(f"{value:.3f}" for value in bias))
    row("SD", *(f"{value:.2f}" for value in sd))
    row("Interval holds the truth", *percent(covered))
    table("False changes", "Pairs in the model", "Correlation of errors", *names, "Joint")
    for pairs, correlation in ((10, 0.6), (20, 0), (20, 0.6), (20, 0.9), (102, 0.6)):
        row(pairs, correlation, *percent(false_changes(pairs, correlation, cohorts)))
    table("Table 1 gives p < 0.05", "Variance between subjects", "Test", *map(str, range(2, 7)))
    for name, share in (("None", 0), ("A quarter", 0.25)):
        for measure, found in zip(GROUP_TESTS, group_findings(LIVER_TUMOURS, share, cohorts), strict=True):
            row(name, measure, *percent(found))


if __name__ == "__main__":
    rates() if sys.argv[1:] == ["rates"] else speed()
