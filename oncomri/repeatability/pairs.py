"""Repeat pairs, from a long or a wide table."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oncomri.errors import InputError
from oncomri.repeatability import headings
from oncomri.repeatability.rows import Rows, Tumour, two_visits
from oncomri.repeatability.visits import VisitOrder
from oncomri.tables import Columns, Table, key
from oncomri.wording import counted, listed

MAX_VARIABLES = 200
_WITH_UNIT = re.compile(r"[+−-]?\d[\d.,]*\s*(%|[^\W\d_]|1?/[a-z])")

Names = str | Sequence[str] | None


@dataclass(frozen=True, eq=False)
class Pairs:
    """`first` and `second` have the axes (tumour, variable), and NaN for an empty cell."""

    variables: tuple[str, ...]
    subjects: tuple[str, ...]
    segments: tuple[str, ...]
    first: np.ndarray
    second: np.ndarray
    method: str = ""
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.subjects)

    def names(self, chosen: np.ndarray) -> list[str]:
        return [
            " / ".join(filter(None, (self.subjects[i], self.segments[i]))) for i in np.flatnonzero(chosen)
        ]

    def select(self, variables: str | Sequence[str]) -> "Pairs":
        names = headings.find_variables(variables, self.variables, "The pairs")
        columns = [self.variables.index(name) for name in names]
        values = self.first[:, columns], self.second[:, columns]
        return Pairs(tuple(names), self.subjects, self.segments, *values, self.method, self.notes)


def read_pairs(
    table: Columns,
    variables: Names = None,
    *,
    segment: Names = None,
    method: str | None = None,
    visits: Sequence[object] | None = None,
) -> Pairs:
    """Pair each tumour's two visits, from a row per visit (long) or a column per visit (wide).

    `segment` and `method` keep only the rows so named. `visits` names the first and the second visit, where
    there are more than two or their names do not give their order.
    """
    table = Table.of(table)
    visit, columns = layout(table)
    rows = Rows(table, visit)
    _restrict(rows, segment, method)
    names = _choose(rows, columns, variables)
    if visit:
        values = np.column_stack([read_values(rows, name, name) for name in names])
        tumours, first, second = _pair_rows(rows, values, visits)
    else:
        sources = [_two_columns(table, columns[name], visits) for name in names]
        both = np.array(
            [[read_values(rows, h, n) for h in two] for n, two in zip(names, sources, strict=True)]
        ).T
        if not any(rows.subjects):
            rows.subjects = [f"Row {row}" for row in table.rows]
            rows.notes.append("There is no column 'Subject', so each row is taken as another subject.")
        tumours = rows.tumours(both)
        first, second = both[[tumour.visits[0][0] for tumour in tumours]].transpose(1, 0, 2)
    paired = np.isfinite(first + second).any(axis=1)
    if not paired.any():
        raise InputError(
            f"{table.name} has no tumour with values at two visits. Add the second visit, with the same "
            "names for the subject and the segment."
        )
    if lone := [tumour.name for tumour, kept in zip(tumours, paired, strict=True) if not kept]:
        rows.notes.append(f"Left out for lack of a visit: {counted(len(lone), 'tumour')}, {listed(lone)}.")
    subjects, segments = zip(
        *((tumours[i].subject, tumours[i].segment) for i in np.flatnonzero(paired)), strict=True
    )
    return Pairs(
        tuple(names), subjects, segments, first[paired], second[paired], tumours[0].method, tuple(rows.notes)
    )


def as_pairs(table: Columns | Pairs, variables: Names = None, **choices: Any) -> Pairs:
    """`read_pairs`, for a caller that may have been given pairs already."""
    if not isinstance(table, Pairs):
        return read_pairs(table, variables, **choices)
    if given := [name for name, choice in choices.items() if choice is not None]:
        raise InputError(f"These pairs are already made. Give `{given[0]}` to `read_pairs` instead.")
    return table if variables is None else table.select(variables)


def layout(table: Table) -> tuple[str | None, dict[str, dict[str, str]]]:
    """The column of visits, None in a wide table, and each possible variable's headings by visit."""
    visit = table.find(*headings.VISIT)
    if not visit and (wide := headings.wide_variables(table)):
        return None, wide
    visit = visit or table.find(*headings.OTHER_VISIT)
    if not visit:
        raise InputError(
            f"{table.name} does not say which visit a value belongs to. Add a column 'Visit', or name "
            f"columns in pairs such as 'ADC_test' and 'ADC_retest'. Its columns are {listed(table, 20)}."
        )
    return visit, {heading: {"": heading} for heading in table}


def read_values(rows: Rows, heading: str, variable: str) -> np.ndarray:
    values = rows.table.numbers(heading)
    if headings.is_never_negative(variable):
        for row in rows.kept:
            if values[row] < 0:
                problem = f"{values[row]:g} is negative, which this quantity cannot be. Correct or empty it."
                raise rows.table.error(row, heading, problem)
    return values


def _restrict(rows: Rows, segment: Names, method: str | None) -> None:
    if segment is not None:
        rows.keep(
            rows.segments, [rows.match(rows.segments, name, "segment") for name in headings.as_list(segment)]
        )
    if method is not None:
        rows.keep(rows.methods, [rows.match(rows.methods, method, "method")])
    if len(methods := rows.names(rows.methods)) > 1:
        raise InputError(
            f"{rows.table.name} holds the methods {listed(methods)}, whose noise differs. "
            "Choose one with `method`."
        )


def _choose(rows: Rows, columns: dict[str, dict[str, str]], variables: Names) -> list[str]:
    table = rows.table
    if variables is not None:
        names = headings.find_variables(variables, list(columns), table.name)
    else:
        numeric = [name for name in columns if any(_holds_numbers(table, h) for h in columns[name].values())]
        names = headings.default_variables(numeric)
        used = {heading for name in names for heading in columns[name].values()}
        if others := [
            heading for heading in table if heading not in used and headings.is_measurement(heading)
        ]:
            rows.notes.append(f"Columns that are not analysed: {listed(others, 20)}.")
    if not names:
        raise InputError(f"{table.name} has no column of measured numbers. It has {listed(table, 20)}.")
    if len(names) > MAX_VARIABLES:
        raise InputError(f"{table.name} has {len(names)} variables. Choose at most {MAX_VARIABLES}.")
    return names


def _holds_numbers(table: Table, heading: str) -> bool:
    """Measurements typed with their unit count, so that they are refused and not passed over."""
    with_unit = set(filter(_WITH_UNIT.match, table.texts(heading)))
    return table.is_numeric(heading) or 2 * len(with_unit) > len(table.rows) > 3


def _pair_rows(
    rows: Rows, values: np.ndarray, visits: Sequence[object] | None
) -> tuple[list[Tumour], np.ndarray, np.ndarray]:
    tumours = rows.tumours(values, visits)
    for tumour in tumours:
        if len(tumour.visits) > 2:
            raise _too_many(f"{rows.table.name}, subject '{tumour.subject}'", tumour.visit_names)
    orders = {tuple(tumour.visit_names) for tumour in tumours if tumour.between_visits()}
    # Dates are left unsaid: they are many, and can identify a patient.
    if named := sorted(order for order in orders if sum(map(str.isdigit, order[0])) < 4):
        rows.notes.append(
            f"The visits are taken in the order {listed(' → '.join(order) for order in named)}."
        )
    if any(tumour.within_visit() for tumour in tumours):
        rows.notes.append("Where a visit has several scans, only the first is used.")
    padded = np.vstack([values, np.full(values.shape[1], np.nan)])
    first, second = padded[np.array([tumour.between_visits() or (-1, -1) for tumour in tumours]).T]
    return tumours, first, second


def _two_columns(table: Table, columns: dict[str, str], visits: Sequence[object] | None) -> list[str]:
    if visits is None:
        if len(columns) > 2:
            raise _too_many(table.name, list(columns))
        order = VisitOrder(columns, table.name, ", or give `visits`")
        return [columns[visit] for visit in order.sorted(columns)]
    spellings: tuple[Callable[[str], str], ...] = (key, lambda name: "".join(filter(str.isdigit, name)))
    for spelling in spellings:
        by_name = {spelling(visit): heading for visit, heading in columns.items()}
        if len(by_name) == len(columns) and all(key(visit) in by_name for visit in two_visits(visits)):
            return [by_name[key(visit)] for visit in two_visits(visits)]
    raise InputError(f"{table.name} has the visits {listed(columns)}, not {listed(two_visits(visits))}.")


def _too_many(source: str, visits: Sequence[str]) -> InputError:
    return InputError(
        f"{source}: there are {len(visits)} visits, {listed(visits)}. Name the two to compare with "
        "`visits`, or remove the others."
    )
