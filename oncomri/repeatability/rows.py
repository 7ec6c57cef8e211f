"""Sorts a table's rows by tumour, visit and scan."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from oncomri.errors import InputError
from oncomri.masks import TOTAL
from oncomri.repeatability import headings
from oncomri.repeatability.visits import VisitOrder
from oncomri.tables import Table, cell_text, key
from oncomri.wording import counted, listed


@dataclass(frozen=True, eq=False)
class Tumour:
    """`visits[v][s]` is the row of scan s at the subject's visit v. A visit that missed it has no rows."""

    subject: str
    segment: str
    method: str
    visits: list[list[int]]
    visit_names: list[str]

    @property
    def name(self) -> str:
        return " / ".join(filter(None, (self.subject, self.segment)))

    def between_visits(self) -> tuple[int, int] | None:
        """The rows of the first scans at the first two visits."""
        paired = len(self.visits) > 1 and all(self.visits[:2])
        return (self.visits[0][0], self.visits[1][0]) if paired else None

    def within_visit(self) -> tuple[int, int] | None:
        """The rows of the first two scans at the first visit that has two."""
        return next(((scans[0], scans[1]) for scans in self.visits if len(scans) > 1), None)


class Rows:
    """The names of each row. `kept` lists the rows still in use, and `notes` says why others are not."""

    def __init__(self, table: Table, visit: str | None) -> None:
        self.table = table
        self.notes: list[str] = []
        self._visit = visit
        self._scan = table.find(*headings.SCAN) if visit else None
        self.subjects = self._labels(table.find(*headings.SUBJECT))
        self.segments = self._labels(table.find(*headings.SEGMENT))
        self.methods = self._labels(table.find(*headings.METHOD))
        self.visits = self._labels(visit)
        scans = table.texts(self._scan) if self._scan and self._scan != visit else self._labels(None)
        self.scans = [scan.casefold() or "1" for scan in scans]
        self.kept = [row for row, segment in enumerate(self.segments) if key(segment) != key(TOTAL)]
        if not self.kept:
            raise InputError(f"{table.name} holds only 'All segments', a total. Give a row per segment.")
        if len(self.kept) < len(table.rows):
            self.notes.append("Rows named 'All segments' are totals, and are left out.")

    def _labels(self, heading: str | None) -> list[str]:
        filled = heading is not None and any(self.table.texts(heading))
        return self.table.labels(heading) if heading and filled else [""] * len(self.table.rows)

    def names(self, labels: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(labels[row] for row in self.kept))

    def match(self, labels: Sequence[str], wanted: object, kind: str) -> str:
        """The label that the user means by `wanted`."""
        names, text = self.names(labels), cell_text(wanted)
        for same in (str.casefold, key):
            if len(found := [name for name in names if same(name) == same(text)]) == 1:
                return found[0]
        held = f"It has {listed(names)}." if any(names) else f"It names no {kind}s."
        raise InputError(f"{self.table.name} has no {kind} '{text}'. {held}")

    def keep(self, labels: Sequence[str], names: Iterable[str]) -> None:
        wanted = set(names)
        self.kept = [row for row in self.kept if labels[row] in wanted]

    def tumours(self, values: np.ndarray, visits: Sequence[object] | None = None) -> list[Tumour]:
        """The kept rows, grouped and sorted by name. Rows with equal names must have equal `values`."""
        chosen = [self.match(self.visits, visit, "visit") for visit in two_visits(visits)]
        if chosen:
            self.keep(self.visits, chosen)
        seen: dict[str, list[str]] = {}
        groups: dict[tuple[str, str, str], dict[str, dict[str, int]]] = {}
        copies = []
        for row in self.kept:
            seen.setdefault(self.subjects[row], []).append(self.visits[row])
            group = groups.setdefault((self.subjects[row], self.segments[row], self.methods[row]), {})
            earlier = group.setdefault(self.visits[row], {}).setdefault(self.scans[row], row)
            if earlier != row:
                self._check_copy(earlier, row, values)
                copies.append(str(self.table.rows[row]))
        if copies:
            self.notes.append(
                f"Left out as copies of earlier rows: {counted(len(copies), 'row')}, {listed(copies)}."
            )
        source = f"{self.table.name}, column"
        by_visit = VisitOrder(self.names(self.visits), f"{source} '{self._visit}'", ", or give `visits`")
        by_scan = VisitOrder(self.names(self.scans), f"{source} '{self._scan}'", "")
        order = {subject: chosen or by_visit.sorted(names) for subject, names in seen.items()}
        tumours = []
        for names in sorted(groups, key=lambda names: list(map(_natural, names))):
            found = [groups[names].get(visit, {}) for visit in order[names[0]]]
            rows = [[scans[scan] for scan in by_scan.sorted(scans)] for scans in found]
            tumours.append(Tumour(*names, rows, order[names[0]]))
        return tumours

    def _check_copy(self, earlier: int, row: int, values: np.ndarray) -> None:
        if not np.array_equal(values[earlier], values[row], equal_nan=True):
            names = filter(None, (self.subjects[row], self.segments[row], self.visits[row]))
            raise InputError(
                f"{self.table.name}, rows {self.table.rows[earlier]} and {self.table.rows[row]}: the same "
                f"measurement ({listed(names) or 'unnamed'}) has different values. Remove one, or tell them "
                "apart in a column 'Subject', 'Segment', 'Visit' or 'Scan'. Give each variable its own "
                "column."
            )


def two_visits(visits: Sequence[object] | None) -> list[str]:
    if visits is None:
        return []
    names = [cell_text(visit) for visit in visits]
    if isinstance(visits, str) or len(names) != 2 or names[0].casefold() == names[1].casefold():
        raise InputError(f"`visits` must name two different visits, the earlier first, not {visits!r}.")
    return names


def _natural(name: str) -> list[str]:
    """Sorts "Tumour 2" before "Tumour 10"."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name.casefold())]
