"""Compares fitting methods by uniqueness, precision and tumour contrast, as the paper does."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from oncomri.errors import InputError
from oncomri.plots import Curve, Lines
from oncomri.repeatability import headings
from oncomri.repeatability.agreement import pooled_wcv, relative_differences, wcv
from oncomri.repeatability.pairs import read_values
from oncomri.repeatability.rows import Rows, Tumour
from oncomri.tables import Columns, Table, from_rows, to_rows
from oncomri.wording import listed

PARAMETERS = {"D": ("D",), "f": ("f",), "D*": ("D*", "D star")}
# With fewer subjects the signed-rank test cannot reach p < 0.05.
MIN_FOR_TEST = 6
_MIN_FOR_RHO = 3
_TUMOUR = re.compile(r"(?<![a-z])(tumou?r|lesion|cancer|[a-z]*carcinoma|metasta|mass|gtv|pdac|hcc)", re.I)
_NORMAL = re.compile(r"(?<![a-z])(normal|healthy|parenchyma|non.?(tumou?r|cancer))", re.I)
_ORGAN = re.compile(r"pancreas|liver|kidney|spleen|prostate|breast|brain|muscle|organ|tissue", re.I)
_WCV, _POOLED, _CONTRAST = "wCV (%)", "Pooled wCV (%)", "Contrast (%)"
_NEEDS = {
    "correlation": f"two parameters in {_MIN_FOR_RHO} or more subjects",
    "wCV between visits": "a tumour at two visits",
    "wCV within a visit": "a tumour in two scans of one visit, numbered in a column 'Scan'",
    "tumour contrast": "the tumour and normal tissue at one visit",
}

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Comparison:
    """Each table has a row per method and parameter, and is empty where the data do not allow it."""

    means: Columns
    correlation: Columns
    between_visits: Columns
    within_visit: Columns
    contrast: Columns
    notes: tuple[str, ...]

    def tables(self) -> dict[str, Columns]:
        tables = {
            "Mean values": self.means,
            "Correlation between parameters": self.correlation,
            "Precision between visits": self.between_visits,
            "Precision within a visit": self.within_visit,
            "Tumour contrast": self.contrast,
        }
        return {title: columns for title, columns in tables.items() if columns}

    def plots(self) -> list[Lines]:
        """For each parameter, a point per method. The best lie low and to the right."""
        when = "between visits" if self.between_visits else "within a visit"
        contrasts = {(row["Parameter"], row["Method"]): abs(row[_CONTRAST]) for row in to_rows(self.contrast)}
        points: dict[str, list[Curve]] = {}
        for row in to_rows(self.between_visits or self.within_visit):
            if (contrast := contrasts.get((row["Parameter"], row["Method"]))) is not None:
                point = Curve(row["Method"], np.array([contrast]), np.array([row[_POOLED]]), points=True)
                points.setdefault(row["Parameter"], []).append(point)
        labels = "Size of tumour contrast (%)", f"Pooled wCV {when} (%)"
        return [Lines(f"{name}: wCV against contrast", *labels, curves) for name, curves in points.items()]


class _Tissue:
    """One segment's values, as arrays over the subjects with NaN for those that lack them."""

    def __init__(
        self, segments: Sequence[Tumour], subjects: Sequence[str], values: dict[str, np.ndarray]
    ) -> None:
        self._found = {(segment.method, segment.subject): segment for segment in segments}
        self._subjects = subjects
        self._values = {name: np.append(column, np.nan) for name, column in values.items()}

    def pair(
        self, method: str, parameter: str, pick: Callable[[Tumour], tuple[int, int] | None]
    ) -> np.ndarray:
        found = (self._found.get((method, subject)) for subject in self._subjects)
        return self._values[parameter][
            np.array([(segment and pick(segment)) or (-1, -1) for segment in found]).T
        ]

    def visits(self, method: str, parameter: str) -> np.ndarray:
        """The first scan at each of the first two visits."""
        return self.pair(method, parameter, _first_scans)

    def first(self, method: str, parameter: str) -> np.ndarray:
        """The subject's first scan that has this segment."""
        return self.pair(method, parameter, lambda segment: (next(filter(None, segment.visits))[0], -1))[0]


def compare(
    table: Columns,
    tumour: str | None = None,
    normal: str | None = None,
    *,
    visits: Sequence[object] | None = None,
) -> Comparison:
    """From a row per subject, visit, scan, segment and method. `tumour` and `normal` name segments."""
    table = Table.of(table)
    rows = Rows(table, table.find(*headings.VISIT, *headings.DATE))
    columns = _parameter_columns(table)
    tumours, normals = _find_segments(rows, tumour, normal)
    rows.keep(rows.segments, [*tumours, *normals])
    values = {name: read_values(rows, heading, name) for name, heading in columns.items()}
    segments = rows.tumours(np.column_stack(list(values.values())), visits)
    subjects, methods = rows.names(rows.subjects), rows.names(rows.methods)
    lesion, healthy = (
        _Tissue([segment for segment in segments if segment.segment in names], subjects, values)
        for names in (tumours, normals)
    )
    fitted = {name: [m for m in methods if np.isfinite(lesion.first(m, name)).any()] for name in columns}
    if not any(fitted.values()):
        raise InputError(f"{table.name} has no values for the tumour, {listed(tumours)}. Fill them in.")
    tables = (
        [_means(lesion, healthy, method, name) for name in fitted for method in fitted[name]],
        _correlations(lesion, methods, list(columns)),
        *(_precision(lesion, fitted, pick) for pick in (Tumour.between_visits, Tumour.within_visit)),
        _contrast(lesion, healthy, fitted),
    )
    means, correlation, between, within, contrast = map(from_rows, tables)
    notes = [f"The values are {listed(columns.values())}.", *rows.notes]
    for name, having in fitted.items():
        if lacking := [method for method in methods if method not in having]:
            notes.append(f"There is no {name}" + (f" from {listed(lacking)}." if any(lacking) else "."))
    if any(len(segment.visits) > 2 for segment in segments):
        notes.append("Between visits, only each subject's first two count. Choose others with `visits`.")
    notes += _missing([correlation, between, within, contrast], len(subjects), len(methods))
    return Comparison(means, correlation, between, within, contrast, tuple(notes))


def _missing(results: Sequence[Columns], subjects: int, methods: int) -> list[str]:
    notes = []
    for result, (name, need) in zip(results, _NEEDS.items(), strict=True):
        if not result:
            notes.append(f"There is no {name}: it needs {need}.")
        elif (fewest := min(result["Subjects"])) < subjects:
            notes.append(f"The {name} rests on as few as {fewest} of {subjects} subjects: it needs {need}.")
    if methods == 1:
        notes.append("There is one method, so none is tested against another.")
    elif any(min(result["Subjects"]) < MIN_FOR_TEST for result in results[1:] if result):
        notes.append(f"Wilcoxon's test cannot reach p < 0.05 with fewer than {MIN_FOR_TEST} subjects.")
    return notes


def _parameter_columns(table: Table) -> dict[str, str]:
    columns = {}
    for parameter, names in PARAMETERS.items():
        forms = ("Mean {}", "{} mean", "{}", "Median {}", "{} median")
        if heading := table.find(*(form.format(name) for form in forms for name in names)):
            columns[parameter] = heading
    if not columns:
        raise InputError(
            f"{table.name} has no column 'Mean D', 'Mean f' or 'Mean D*'. It has {listed(table, 20)}."
        )
    return columns


def _find_segments(rows: Rows, tumour: str | None, normal: str | None) -> tuple[list[str], list[str]]:
    """The names of the tumour and of normal tissue. Subjects may use different ones, but only one each."""

    def unambiguous(names: list[str]) -> bool:
        held = {(rows.subjects[row], rows.segments[row]) for row in rows.kept if rows.segments[row] in names}
        return 0 < len(held) == len({subject for subject, _ in held})

    names = rows.names(rows.segments)
    tumours, normals = (
        [rows.match(rows.segments, name, "segment")] if name else [] for name in (tumour, normal)
    )
    if tumours and tumours == normals:
        raise InputError(f"'{tumour}' cannot be both the tumour and the normal tissue. Name two segments.")
    if not tumours:
        others = [name for name in names if name not in normals and not _NORMAL.search(name)]
        tumours = list(filter(_TUMOUR.search, others)) or (others if len(others) == 1 else [])
        if not unambiguous(tumours):
            raise InputError(
                f"{rows.table.name} has the segments {listed(names)}. Say which is the tumour, with `tumour`."
            )
    others = [name for name in names if name not in tumours]
    organs = [name for name in others if _ORGAN.search(name) and not _TUMOUR.search(name)]
    normals = normals or list(filter(_NORMAL.search, others)) or (organs if len(organs) == 1 else [])
    if not unambiguous(normals):
        normals = []
    if any(tumours):
        rows.notes.append(
            f"The tumour is {listed(tumours)}"
            + (f", and normal tissue is {listed(normals)}." if normals else ".")
        )
    if unused := [name for name in others if name not in normals]:
        advice = "" if normals else " Say which is normal tissue, with `normal`."
        rows.notes.append(f"Segments that are left out: {listed(unused)}.{advice}")
    return tumours, normals


def _first_scans(segment: Tumour) -> tuple[int, int]:
    one, other = (scans[0] if scans else -1 for scans in [*segment.visits, []][:2])
    return one, other


def _mean(values: np.ndarray) -> np.ndarray:
    """Along the first axis, over the values that are known."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0)


def _means(lesion: _Tissue, healthy: _Tissue, method: str, parameter: str) -> Row:
    tumour, normal = lesion.first(method, parameter), healthy.first(method, parameter)
    row = {"Parameter": parameter, "Method": method, "Subjects": int(np.isfinite(tumour).sum())}
    return row | {"Tumour": float(_mean(tumour)), "Normal tissue": float(_mean(normal))}


def _correlations(lesion: _Tissue, methods: Sequence[str], parameters: Sequence[str]) -> list[Row]:
    from scipy import stats

    rows = []
    for names in combinations(parameters, 2):
        for method in methods:
            values = np.array([lesion.first(method, name) for name in names])
            values = values[:, np.isfinite(values).all(axis=0)]
            if values.shape[1] >= _MIN_FOR_RHO and np.ptp(values, axis=1).all():
                rho, p = map(float, stats.spearmanr(*values))
                # The t approximation gives 0 for a perfect order, which one in n!/2 shuffles has.
                p = max(p, 2 / np.arange(1.0, min(values.shape[1], 100) + 1).prod())
                row = {"Parameters": " and ".join(names), "Method": method, "Subjects": values.shape[1]}
                rows.append(row | {"Spearman's ρ": rho, "p": float(p)})
    return rows


def _precision(
    lesion: _Tissue, fitted: dict[str, list[str]], pick: Callable[[Tumour], tuple[int, int] | None]
) -> list[Row]:
    rows = []
    for parameter, methods in fitted.items():
        pairs = {method: lesion.pair(method, parameter, pick) for method in methods}
        figures = {m: {_POOLED: 100 * pooled_wcv(*pair), _WCV: 100 * wcv(*pair)} for m, pair in pairs.items()}
        rows += _against_best(
            parameter, figures, {m: relative_differences(*pair) ** 2 for m, pair in pairs.items()}
        )
    return rows


def _contrast(lesion: _Tissue, healthy: _Tissue, fitted: dict[str, list[str]]) -> list[Row]:
    rows = []
    for parameter, methods in fitted.items():
        figures, losses = {}, {}
        for method in methods:
            tumour, normal = lesion.visits(method, parameter), healthy.visits(method, parameter)
            with np.errstate(invalid="ignore"):
                contrasts = _mean(200 * (tumour - normal) / (tumour + normal))
            mean = float(_mean(contrasts))
            figures[method], losses[method] = {_CONTRAST: mean}, contrasts if mean < 0 else -contrasts
        rows += _against_best(parameter, figures, losses)
    return rows


def _against_best(parameter: str, figures: dict[str, Row], losses: dict[str, np.ndarray]) -> list[Row]:
    """Rows that test each method's loss per subject against that of the method with the least mean loss."""
    from scipy import stats

    losses = {method: loss for method, loss in losses.items() if np.isfinite(loss).any()}
    best = min(losses, key=lambda method: float(_mean(losses[method])), default="")
    rows = []
    for method, loss in losses.items():
        differences = loss - losses[best]
        differences, p = differences[np.isfinite(differences)], np.nan
        if method != best and len(differences) > 1:
            unequal = differences[abs(differences) > 1e-12]
            p = float(stats.wilcoxon(unequal).pvalue) if len(unequal) else 1.0
        row = {"Parameter": parameter, "Method": method, "Subjects": int(np.isfinite(loss).sum())}
        rows.append(row | figures[method] | {"Best method": best, "p against the best": p})
    return rows
