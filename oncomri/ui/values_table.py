"""A table with a row per image, for typing or pasting what the files do not say."""

from collections.abc import Mapping, Sequence

import numpy as np
import qt
from slicer.i18n import tr as _

from oncomri import io
from oncomri.errors import InputError
from oncomri.ui import forms


class ValuesTable:
    def __init__(self, table: forms.Widget) -> None:
        self._table = table
        self._headings: list[str] = []

    def fill(self, columns: Mapping[str, Sequence[float] | None], row_names: Sequence[str]) -> None:
        self._headings = list(columns)
        self._table.clear()
        self._table.rowCount, self._table.columnCount = len(row_names), len(columns)
        self._table.setHorizontalHeaderLabels(self._headings)
        self._table.setVerticalHeaderLabels(list(row_names))
        self._table.horizontalHeader().stretchLastSection = True
        for column, values in enumerate(columns.values()):
            self._write(column, values or ())

    def paste(self, text: str) -> None:
        """Fill the current column from a row or a column of numbers."""
        column = max(self._table.currentColumn(), 0)
        self._write(column, self._whole_column(text, column))

    def column(self, column: int) -> np.ndarray | None:
        """The column's numbers, or None if it is empty. One cell may hold them all."""
        items = [self._table.item(row, column) for row in range(self._table.rowCount)]
        cells = [item.text().strip() if item else "" for item in items]
        filled = [cell for cell in cells if cell]
        if not filled:
            return None
        if len(filled) == 1:
            return self._whole_column(filled[0], column)
        if len(filled) < len(cells):
            raise InputError(
                _("Row {row} of '{heading}' is empty.").format(
                    row=cells.index("") + 1, heading=self._headings[column]
                )
            )
        return self._whole_column("\n".join(cells), column)

    def _whole_column(self, text: str, column: int) -> np.ndarray:
        values = io.parse_numbers(text, self._headings[column])
        if len(values) != self._table.rowCount:
            raise InputError(
                _(
                    "There are {given} values of '{heading}' for {count} images. Give one for each image."
                ).format(given=len(values), heading=self._headings[column], count=self._table.rowCount)
            )
        return values

    def _write(self, column: int, values: Sequence[float] | np.ndarray) -> None:
        for row, value in enumerate(values):
            self._table.setItem(row, column, qt.QTableWidgetItem(f"{value:.10g}"))
