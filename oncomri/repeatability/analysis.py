"""The whole analysis of a cohort's repeat pairs, and its tables and plots."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from oncomri.blocks import Progress, stage
from oncomri.errors import InputError
from oncomri.plots import Curve, Lines
from oncomri.repeatability.agreement import pooled_wcv, wcv
from oncomri.repeatability.classification import Classification, classify
from oncomri.repeatability.distances import (
    KINDS,
    MIN_SUBJECTS,
    Cohort,
    Distances,
    GroupTest,
    distances,
    group_tests,
)
from oncomri.repeatability.figures import bland_altman, histogram
from oncomri.repeatability.model import NoiseModel, fit_noise
from oncomri.repeatability.pairs import Names, Pairs, as_pairs
from oncomri.repeatability.power import MIN_PAIRS
from oncomri.tables import Columns, from_rows, split_unit
from oncomri.wording import listed

MAX_DRAWS = 1_000_000


@dataclass(frozen=True, eq=False)
class Analysis:
    """`scaled` holds the transformed pairs in units of one measurement's noise: (visit, tumour, variable).

    `distances`, by kind, number their tumours among those of `pairs` that `complete` lists.
    """

    pairs: Pairs
    model: NoiseModel
    scaled: np.ndarray
    complete: np.ndarray
    distances: dict[str, Distances]
    tests: list[GroupTest]
    classification: Classification
    notes: tuple[str, ...]

    @property
    def theta(self) -> dict[str, float]:
        return {variable.name: variable.theta for variable in self.model.variables}

    @property
    def spread(self) -> np.ndarray:
        """Each variable's SD in units of its noise, which is 1 if it holds nothing but noise."""
        return np.nanstd(self.scaled, axis=(0, 1), ddof=1)

    def tables(self) -> dict[str, Columns]:
        accuracy = {f"{name} (%)": row.tolist() for name, row in self.classification.percentages().items()}
        tables: dict[str, Columns] = {
            "Transforms and repeatability": self._transforms(),
            "Repeatability by segment": self._by_segment(),
            "Within and between subjects": from_rows(list(map(_test_row, self.tests))),
            "Mean distances": self._mean_distances(),
            "Classification accuracy": {"Classes": self.classification.classes.tolist(), **accuracy},
            "Distances": self._all_distances(),
        }
        return {title: columns for title, columns in tables.items() if columns}

    def plots(self) -> list[Lines]:
        plots = []
        for index, heading in enumerate(self.pairs.variables):
            name, unit = split_unit(heading)
            known = np.isfinite(self.scaled[0, :, index])
            raw = self.pairs.first[known, index], self.pairs.second[known, index]
            stages = (
                (name, heading, unit, raw),
                (f"{name}, transformed", "Noise SDs", "noise SDs", self.scaled[:, known, index]),
            )
            for title, x_label, axis_unit, (first, second) in stages:
                plots.append(histogram(title, x_label, {"First visit": first, "Second visit": second}))
                plots.append(bland_altman(f"Bland-Altman: {title}", axis_unit, first, second))
        groups = {kind: found.d_tran for kind, found in self.distances.items()}
        result = self.classification
        curves = [Curve(name, result.classes, row) for name, row in result.percentages().items()]
        return [
            *plots,
            histogram("Distances between tumours", "D_tran", groups),
            Lines("Classification accuracy", "Classes", "Correct (%)", curves),
        ]

    def _transforms(self) -> Columns:
        variables, values = (
            self.model.variables,
            list(zip(self.pairs.first.T, self.pairs.second.T, strict=True)),
        )
        return {
            "Variable": list(self.pairs.variables),
            "Pairs": np.isfinite(self.scaled[0]).sum(axis=0).tolist(),
            "θ": [variable.theta for variable in variables],
            "θ low (95%)": [np.nan if variable.signed else variable.theta_low for variable in variables],
            "θ high (95%)": [np.nan if variable.signed else variable.theta_high for variable in variables],
            "SD / noise": self.spread.tolist(),
            "wCV (%)": [100 * wcv(*pair) for pair in values],
            "Pooled wCV (%)": [
                np.nan if variable.signed else 100 * pooled_wcv(*pair)
                for variable, pair in zip(variables, values, strict=True)
            ],
            "Pairs left out of θ": [variable.zeros for variable in variables],
        }

    def _by_segment(self) -> Columns:
        rows, segments = [], np.array(self.pairs.segments)
        for segment in _structures(self.pairs):
            first, second = self.pairs.first[segments == segment], self.pairs.second[segments == segment]
            for name, one, other in zip(self.pairs.variables, first.T, second.T, strict=True):
                count = int(np.isfinite(one + other).sum())
                rows.append(
                    {"Segment": segment, "Variable": name, "Pairs": count, "wCV (%)": 100 * wcv(one, other)}
                )
        return from_rows(rows)

    def _mean_distances(self) -> Columns:
        found = self.distances.values()
        return {
            "Kind": list(self.distances),
            "Distances": [len(group.tumours) for group in found],
            "D_stan": [float(group.d_stan.mean()) for group in found],
            "χ²": [float(group.chi_squared.mean()) for group in found],
            "D_tran": [float(group.d_tran.mean()) for group in found],
        }

    def _all_distances(self) -> Columns:
        def joined(field: str) -> np.ndarray:
            return np.concatenate([getattr(group, field) for group in self.distances.values()])

        tumours, partners = self.complete[joined("tumours")], self.complete[joined("partners")]
        return {
            "Kind": [kind for kind, group in self.distances.items() for _ in group.tumours],
            "Subject": [self.pairs.subjects[index] for index in tumours],
            "Segment": [self.pairs.segments[index] for index in tumours],
            "Other subject": [self.pairs.subjects[index] for index in partners],
            "Other segment": [self.pairs.segments[index] for index in partners],
            "D_stan": joined("d_stan").tolist(),
            "χ²": joined("chi_squared").tolist(),
            "D_tran": joined("d_tran").tolist(),
        }


def analyse(
    table: Columns | Pairs,
    variables: Names = None,
    *,
    segment: Names = None,
    method: str | None = None,
    visits: Sequence[object] | None = None,
    bootstraps: int = 1000,
    datasets: int = 2000,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Analysis:
    """Transforms, distances and the Monte Carlo of classification. The table is read by `read_pairs`."""
    _check_count("number of bootstraps", bootstraps, 20, MAX_DRAWS)
    _check_count("number of data sets", datasets, 1, MAX_DRAWS)
    _check_count("seed", seed, 0, 2**63)
    pairs = as_pairs(table, variables, segment=segment, method=method, visits=visits)
    model, notes = fit_noise(pairs)
    pairs = pairs.select([variable.name for variable in model.variables])
    raw = np.array([pairs.first, pairs.second])
    raw[:, np.isnan(raw).any(axis=0)] = np.nan
    transformed = np.stack([noise.transform(raw[..., i]) for i, noise in enumerate(model.variables)], axis=-1)
    subjects = np.unique(pairs.subjects, return_inverse=True)[1]
    complete = np.flatnonzero(np.isfinite(raw).all(axis=(0, 2)))
    complete = complete[np.argsort(subjects[complete], kind="stable")]
    cohort = Cohort(subjects[complete], raw[:, complete], transformed[:, complete])
    found = distances(cohort, seed)
    tests = group_tests(cohort, bootstraps, seed, threads, stage(progress, 0, 0.3))
    classification = classify(cohort, model.variables, datasets, seed, threads, stage(progress, 0.3, 1))
    noise = np.nanstd(transformed[0] - transformed[1], axis=0, ddof=1) / np.sqrt(2)
    scaled = (transformed - np.nanmean(transformed, axis=(0, 1))) / noise
    notes += _remarks(pairs, scaled, KINDS[1] in found, bool(tests))
    return Analysis(pairs, model, scaled, complete, found, tests, classification, (*pairs.notes, *notes))


def _check_count(name: str, value: int, least: int, most: int) -> None:
    if not isinstance(value, Integral) or not least <= value <= most:
        raise InputError(f"The {name} must be a whole number from {least} to {most:,}, not {value!r}.")


def _test_row(test: GroupTest) -> dict[str, object]:
    return {
        "Distance": test.measure,
        "Most tumours per subject": test.max_tumours,
        "N within": test.within_count,
        "N between": test.between_count,
        "μ within": test.within,
        "σ within": test.within_error,
        "μ between": test.between,
        "σ between": test.between_error,
        "D_stat": test.d_stat,
        "D_stat error": test.d_stat_error,
        "z": test.z,
        "p (one-sided)": test.p,
        "p (permutation)": test.permutation_p,
    }


def _structures(pairs: Pairs) -> list[str]:
    """Segment names that recur across subjects, if they differ by more than a number or a letter."""
    common = sorted(name for name, count in Counter(pairs.segments).items() if count >= MIN_PAIRS)
    kinds = {re.sub(r"[\W\d_]|(?<![a-z])[a-z]$", "", name.casefold()) for name in common}
    return common if len(kinds) > 1 else []


def _remarks(pairs: Pairs, scaled: np.ndarray, several: bool, tested: bool) -> list[str]:
    from scipy import special

    notes = []
    if structures := _structures(pairs):
        notes.append(
            f"The segments {listed(structures)} are pooled as tumours of one kind. If they are different "
            "structures, read 'Repeatability by segment', or choose one with `segment`."
        )
    if not tested:
        notes.append(
            f"Distances within and between subjects are not tested: that needs {MIN_SUBJECTS} or more "
            "subjects with several tumours."
        )
    if not several:
        notes.append("No subject has two tumours, so in the Monte Carlo a class varies by noise alone.")
    for name, differences in zip(pairs.variables, (scaled[1] - scaled[0]).T, strict=True):
        shift, count = np.nanmean(differences), np.isfinite(differences).sum()
        if 2 * special.stdtr(count - 1, -abs(shift) * np.sqrt(count / 2)) < 0.01:
            notes.append(
                f"'{name}' is {'higher' if shift > 0 else 'lower'} at the second visit (paired t test, "
                "p < 0.01). The visits should be repeats with no treatment between them."
            )
    return notes
