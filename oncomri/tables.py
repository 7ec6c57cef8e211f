"""A user's table, from a file, a table node or Python. Cells are read as people type them."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from oncomri.errors import InputError
from oncomri.wording import listed

Columns = Mapping[str, Sequence[Any]]
"""Cells by heading: the form in which results are tabulated."""

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—", "."}
_SPELLING = str.maketrans({"−": "-"} | dict.fromkeys("'’\u00a0\u202f\u2009 "))
_GROUPED = r"[1-9]\d{0,2}(?:[%s]\d{3})+"
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|{_GROUPED % group})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?", re.I | re.A
    )
    for mark, group in (".,", ",.")
}
_UNIT = re.compile(r"\s*[(（\[]([^()（）\[\]]*)[)）\]]\s*$")


def key(text: str) -> str:
    """What is left of a name without its case, spaces and punctuation."""
    return re.sub(r"[^\w*]|_", "", unicodedata.normalize("NFKC", text).casefold())


def split_unit(heading: str) -> tuple[str, str]:
    """("Median D", "mm²/s") from "Median D (mm²/s)"."""
    found = _UNIT.search(heading)
    return (heading[: found.start()], found[1].strip()) if found else (heading, "")


def cell_text(cell: Any) -> str:
    if isinstance(cell, Real) and not isinstance(cell, bool):
        return "" if math.isnan(cell) else f"{float(cell):.15g}"
    return "" if cell is None else str(cell).strip()


def readings(text: str) -> dict[str, float]:
    """The number that `text` spells, for each decimal mark with which it spells one."""
    # A space groups digits only by threes: "12 5" is two numbers.
    if re.search(r"\d\s+(?!\d{3}(\D|$))\d", text):
        return {}
    text = text.translate(_SPELLING)
    return {
        mark: float(text.replace(group, "").replace(mark, "."))
        for mark, group in (".,", ",.")
        if _NUMBER[mark].fullmatch(text)
    }


class Table(Mapping[str, Sequence[Any]]):
    """Columns, with the `name` and the row numbers by which errors point to a cell."""

    def __init__(self, columns: Columns, name: str = "The table", rows: Iterable[int] | None = None) -> None:
        self._columns = {str(heading).strip(): list(cells) for heading, cells in columns.items()}
        lengths = set(map(len, self._columns.values()))
        if len(lengths) != 1 or 0 in lengths:
            raise InputError(f"{name} needs one or more rows, and columns of equal length.")
        self.name = name
        self.rows = list(range(1, lengths.pop() + 1) if rows is None else rows)

    @classmethod
    def of(cls, columns: Columns) -> "Table":
        return columns if isinstance(columns, cls) else cls(columns)

    def __getitem__(self, heading: str) -> Sequence[Any]:
        return self._columns[heading]

    def __iter__(self) -> Any:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def find(self, *names: str) -> str | None:
        """The heading that the first of `names` to match stands for, whatever its case, spacing and unit."""
        for name in names:
            matches = [
                heading for heading in self if key(name) in (key(heading), key(split_unit(heading)[0]))
            ]
            if name in matches or len(matches) == 1:
                return name if name in matches else matches[0]
            if matches:
                alike = listed(matches, len(matches))
                raise InputError(f"{self.name} has several columns for '{name}': {alike}. Keep one.")
        return None

    def need(self, *names: str) -> str:
        heading = self.find(*names)
        if heading is None:
            raise InputError(
                f"{self.name} has no column '{names[0]}'. Its columns are {listed(self, len(self))}."
            )
        return heading

    def error(self, index: int, heading: str, problem: str) -> InputError:
        return InputError(f"{self.name}, row {self.rows[index]}, column '{heading}': {problem}")

    def texts(self, heading: str) -> list[str]:
        return list(map(cell_text, self[heading]))

    def labels(self, heading: str) -> list[str]:
        """Names that identify rows. One that is typed in several ways takes its first spelling."""
        # Some programs write the whole number 1 as 1.0.
        texts = [re.sub(r"^(\d+)[.,]0$", r"\1", " ".join(text.split())) for text in self.texts(heading)]
        if "" in texts:
            raise self.error(texts.index(""), heading, "the cell is empty. Fill it in, or remove the row.")
        first: dict[str, str] = {}
        keys = (unicodedata.normalize("NFKC", text).casefold().removesuffix(".") for text in texts)
        return list(map(first.setdefault, keys, texts))

    def is_numeric(self, heading: str) -> bool:
        """Whether the column is meant to hold numbers, even if some cell does not."""
        filled = [text for text in self.texts(heading) if text.casefold() not in _MISSING]
        return 2 * sum(bool(readings(text)) for text in filled) >= len(filled) > 0

    def numbers(self, heading: str) -> np.ndarray:
        """The column as floats, NaN where a cell is empty or says "NA"."""
        return np.array([self.number(index, heading) for index in range(len(self.rows))], float)

    def number(self, index: int, heading: str) -> float:
        cell = self[heading][index]
        text = cell_text(cell)
        if text.casefold() in _MISSING:
            return math.nan
        found = {".": float(cell)} if isinstance(cell, Real) else readings(text)
        if not found or not all(map(math.isfinite, found.values())):
            raise self.error(
                index, heading, f"{text[:40]!r} is not a number. Give a plain one, with no unit."
            )
        if len(set(found.values())) == 1:
            return found.popitem()[1]
        # "1,234" or "1.234": its mark is decimal if the table's other numbers, or else custom, say so.
        mark = "," if "," in text else "."
        if (self._decimal_marks or {"."}) != {mark}:
            raise self.error(
                index,
                heading,
                f"in {text!r} the '{mark}' may mark decimals or thousands. "
                "Use decimal points and no thousands separators.",
            )
        return found[mark]

    @cached_property
    def _decimal_marks(self) -> set[str]:
        texts = (cell for cells in self.values() for cell in cells if isinstance(cell, str))
        spelt = (readings(text.strip()) for text in texts)
        return {mark for found in spelt if len(found) == 1 for mark in found}


def from_rows(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Columns from rows. A row that lacks a heading gets NaN there, or "" in a column of text."""
    headings = dict.fromkeys(heading for row in rows for heading in row)
    blanks = {h: "" if any(isinstance(row.get(h), str) for row in rows) else math.nan for h in headings}
    return {heading: [row.get(heading, blank) for row in rows] for heading, blank in blanks.items()}


def to_rows(columns: Columns) -> list[dict[str, Any]]:
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
