"""Trains a classifier on a cohort, and measures it against each feature and mean ADC."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oncomri.errors import InputError
from oncomri.lesion import logistic
from oncomri.lesion.classifier import Classifier
from oncomri.lesion.cohort import Cohort, read_cohort
from oncomri.lesion.roc import ROC, held_out, roc
from oncomri.plots import Curve, Lines
from oncomri.tables import Columns, Table, from_rows

FOLDS = 5
DEFAULT_REPEATS, MAX_REPEATS = 20, 1000
# mm²
_SMALL_AREA = 100.0
# A column of numbers with more distinct values is split at its median; one of text is refused.
_MAX_NUMERIC_LEVELS, _MAX_LEVELS = 6, 30


@dataclass(frozen=True, eq=False)
class Evaluation:
    """`classifier` is fitted to all lesions. `results` and each of `subgroups` hold a ROC for each measure.

    `scores` (repeats, n) are the held-out logits of the table's `rows`, counted from 0, in `folds`.
    """

    classifier: Classifier
    results: dict[str, ROC]
    subgroups: dict[str, dict[str, ROC]]
    sizes: Columns | None
    notes: tuple[str, ...]
    seed: int
    rows: np.ndarray = field(repr=False)
    folds: np.ndarray = field(repr=False)
    scores: np.ndarray = field(repr=False)

    def tables(self) -> dict[str, Columns]:
        tables: dict[str, Columns] = {"ROC analysis": from_rows(_roc_rows(self.results))}
        if self.subgroups:
            rows = [{"Subgroup": name} | row for name, of in self.subgroups.items() for row in _roc_rows(of)]
            tables["Subgroups"] = from_rows(rows)
        if self.sizes:
            tables["Lesion size"] = self.sizes
        return tables

    def plots(self) -> list[Lines]:
        results = self.results.items()
        kinds = {
            "Empirical ROC curves": [Curve(name, *result.curve) for name, result in results],
            "Binormal ROC curves": [
                Curve(name, *r.binormal_curve) for name, r in results if r.binormal_curve
            ],
        }
        return [Lines(title, "1 − specificity", "Sensitivity", kind) for title, kind in kinds.items() if kind]

    def settings(self) -> dict[str, Any]:
        return {"folds": int(self.folds.max()) + 1, "repeats": len(self.folds), "seed": self.seed}


def evaluate(
    table: Columns,
    *,
    subgroup_by: str | Sequence[str] = (),
    repeats: int = DEFAULT_REPEATS,
    seed: int = 0,
    bvalues: Sequence[float] | None = None,
    cut: float | None = None,
    directions: int | None = None,
) -> Evaluation:
    """Logistic regression on SDAC and ACMB, with repeated stratified 5-fold cross-validation by patient.

    `bvalues`, `cut` and `directions` say how the features were made, for a table that does not.
    """
    if not 1 <= repeats <= MAX_REPEATS or seed < 0:
        raise InputError(
            f"Give 1 to {MAX_REPEATS} repeats and a seed of 0 or more, not {repeats} and {seed}."
        )
    table = Table.of(table)
    cohort = read_cohort(table, bvalues, cut, directions)
    notes = list(cohort.notes)
    classifier, folds, scores = _train(cohort, table.name, repeats, seed, notes)
    measures = {"Classifier": scores} | cohort.features
    if cohort.mean_adc is not None:
        measures["Mean ADC"] = -cohort.mean_adc
    if lacking := len(cohort.rows) if cohort.mean_adc is None else np.isnan(cohort.mean_adc).sum():
        notes.append(f"{lacking} lesion(s) have no mean ADC, and are left out of its ROC curve.")

    def results_in(group: np.ndarray) -> dict[str, ROC]:
        results = {}
        for name, values in measures.items():
            used = group if values is scores else group & np.isfinite(values)
            if 0 < cohort.malignant[used].sum() < used.sum():
                dealt = folds[:, used] if values is scores else None
                results[name] = roc(values[..., used], cohort.malignant[used], cohort.patient[used], dealt)
        return results

    results = results_in(np.ones(len(cohort.rows), bool))
    if unfitted := [name for name, result in results.items() if not result.binormal_curve]:
        notes.append(f"The classes overlap too little for a binormal curve of: {', '.join(unfitted)}.")
    headings = [subgroup_by] if isinstance(subgroup_by, str) else subgroup_by
    subgroups = {name: results_in(group) for name, group in _subgroups(table, cohort, headings, notes)}
    if one_class := [name for name, found in subgroups.items() if not found]:
        notes.append(f"These subgroups lack benign or malignant lesions: {'; '.join(one_class)}.")
    return Evaluation(
        classifier=classifier,
        results=results,
        subgroups={name: found for name, found in subgroups.items() if found},
        sizes=_compare_sizes(cohort, notes),
        notes=tuple(notes),
        seed=seed,
        rows=cohort.rows,
        folds=folds,
        scores=held_out(scores, folds),
    )


def _train(
    cohort: Cohort, name: str, repeats: int, seed: int, notes: list[str]
) -> tuple[Classifier, np.ndarray, np.ndarray]:
    malignant = cohort.malignant
    patients = [len(np.unique(cohort.patient[kind])) for kind in (malignant, ~malignant)]
    count = min(FOLDS, *patients)
    if count < 2:
        raise InputError(
            f"{name} has usable malignant lesions from {patients[0]} patient(s) and benign ones from "
            f"{patients[1]}. Cross-validation needs two or more of each: add patients."
        )
    if count < FOLDS:
        notes.append(f"One class has only {count} patients, so there are {count} folds, not {FOLDS}.")
    features = np.column_stack(list(cohort.features.values()))
    folds = logistic.deal_folds(malignant, cohort.patient, count, repeats, seed)
    scores, penalised = np.empty((repeats, count, len(features))), 0
    for repeat, fold in enumerate(folds):
        weights, separable = logistic.fit(features, malignant, fold != np.arange(count)[:, None])
        scores[repeat] = weights[:, :1] + (weights[:, None, 1:] * features).sum(axis=2)
        penalised += int(separable.sum())
    (weights,), (separable,) = logistic.fit(features, malignant, np.ones((1, len(features)), bool))
    if separable:
        notes.append(
            "The features separate the classes, wholly or in part, so the classifier is fitted with a ridge "
            "penalty. Its probabilities are rough until the cohort is larger."
        )
    elif penalised:
        notes.append(
            f"{penalised} of {repeats * count} training sets were separable and took a ridge penalty."
        )
    classifier = Classifier(
        intercept=float(weights[0]),
        coefficients=dict(zip(cohort.features, weights[1:].tolist(), strict=True)),
        bvalues=cohort.bvalues,
        cut=cohort.cut,
        directions=cohort.directions,
        malignant=int(malignant.sum()),
        benign=int((~malignant).sum()),
    )
    return classifier, folds, scores


def _subgroups(
    table: Table, cohort: Cohort, headings: Sequence[str], notes: list[str]
) -> Iterator[tuple[str, np.ndarray]]:
    if cohort.area is not None and cohort.area_unit:
        yield "Under 1 cm²", cohort.area.round(3) < _SMALL_AREA
    for heading in map(table.need, headings):
        groups = _numeric_groups(table, heading) or _text_groups(table, heading)
        if unplaced := len(cohort.rows) - sum(group[cohort.rows].sum() for group in groups.values()):
            notes.append(f"{unplaced} lesion(s) have no '{heading}', and are in none of its subgroups.")
        yield from ((f"{heading}: {name}", group[cohort.rows]) for name, group in groups.items())


def _numeric_groups(table: Table, heading: str) -> dict[str, np.ndarray]:
    try:
        values = table.numbers(heading)
    except InputError:
        # Categories such as 3, 4a and 5 are text.
        return {}
    levels = np.unique(values[np.isfinite(values)])
    if len(levels) <= _MAX_NUMERIC_LEVELS:
        return {f"{level:.15g}": values == level for level in levels}
    median = np.nanmedian(values)
    return {f"up to {median:g}": values <= median, f"over {median:g}": values > median}


def _text_groups(table: Table, heading: str) -> dict[str, np.ndarray]:
    texts = [" ".join(text.split()) for text in table.texts(heading)]
    # Not `key`, which would take ER+ and ER− for one group.
    keys = np.array([unicodedata.normalize("NFKC", text).casefold().removesuffix(".") for text in texts])
    levels, first = np.unique(keys, return_index=True)
    if len(levels) > _MAX_LEVELS:
        raise InputError(
            f"{table.name}, column '{heading}': {len(levels)} different values are too many for subgroups. "
            f"Choose a column with up to {_MAX_LEVELS}."
        )
    return {texts[index]: keys == level for level, index in zip(levels, first, strict=True) if level}


def _compare_sizes(cohort: Cohort, notes: list[str]) -> Columns | None:
    from scipy import stats

    area = np.full(len(cohort.rows), np.nan) if cohort.area is None else cohort.area
    groups = [area[kind & np.isfinite(area)] for kind in (cohort.malignant, ~cohort.malignant)]
    if min(map(len, groups)) < 2 or not any(map(np.ptp, groups)):
        notes.append(
            "There is no t-test on sizes: it needs an 'Area' column, with varied values in each class."
        )
        return None
    if lacking := np.isnan(area).sum():
        notes.append(f"{lacking} lesion(s) have no size, and are left out where it is needed.")
    unit = f" ({cohort.area_unit})" if cohort.area_unit else ""
    summaries = [(float(group.mean()), float(group.std(ddof=1)), len(group)) for group in groups]
    described = {
        f"{kind} {name}{unit}": value
        for kind, summary in zip(("Malignant", "Benign"), summaries, strict=True)
        for name, value in zip(("mean", "SD"), summary[:2], strict=True)
    }
    rows = []
    for name, pooled in (("Welch's t-test", False), ("Student's t-test", True)):
        t, p = stats.ttest_ind_from_stats(*summaries[0], *summaries[1], equal_var=pooled)
        rows.append({"Test": name, **described, "t": float(t), "p": float(p)})
    return from_rows(rows)


def _roc_rows(results: dict[str, ROC]) -> list[dict[str, Any]]:
    return [
        {
            "Measure": name,
            "Malignant": result.malignant,
            "Benign": result.benign,
            "AUC": result.auc,
            "95% low": result.interval[0],
            "95% high": result.interval[1],
            "Sensitivity at 90% specificity": result.sensitivity,
            "Binormal AUC": result.binormal_auc,
            "Binormal sensitivity": result.binormal_sensitivity,
        }
        for name, result in results.items()
    ]
