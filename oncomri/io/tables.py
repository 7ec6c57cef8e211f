"""Tables in CSV and .xlsx files, as people really save them."""

import csv
import io
import itertools
import math
import os
import re
import zipfile
from collections import Counter
from collections.abc import Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from oncomri.errors import InputError
from oncomri.io.limits import MAX_TEXT_BYTES
from oncomri.io.staging import staged_file, user_path
from oncomri.tables import Columns, Table, cell_text, key, readings

MAX_CELLS = 5_000_000
# A workbook's XML is this much longer than the same table as CSV.
_XML_PER_TEXT = 20
# Commas come last because they are also decimal marks.
_SEPARATORS = "\t;|,"
_SUMMARY = re.compile(r"(grand|sub)?(total|sum|mean|average|median|sd)s?")
# A spreadsheet would run such a cell as a formula. The apostrophe before it keeps it text.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")

Rows = dict[int, list[Any]]


def read_table(path: str | os.PathLike[str]) -> Table:
    """Read CSV with any usual separator, or .xlsx, without titles, empty rows, notes and totals."""
    file = user_path(path)
    try:
        if file.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{file.name} is over {MAX_TEXT_BYTES:,} bytes. Is it the right file?")
        workbook = file.suffix.lower() in (".xlsx", ".xlsm")
        rows = _workbook_rows(file) if workbook else _text_rows(file.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from None
    except (UnicodeError, csv.Error):
        raise InputError(f"{file.name} is not UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx.") from None
    return _table(rows, file.name)


def write_table(path: str | os.PathLike[str], columns: Columns) -> None:
    """Write CSV with every digit, in the UTF-8 that Excel recognises."""
    text = io.StringIO()
    rows = (columns, *zip(*columns.values(), strict=True))
    csv.writer(text).writerows(map(_written, row) for row in rows)
    with staged_file(Path(path)) as stream:
        stream.write(text.getvalue().encode("utf-8-sig"))


def _written(cell: Any) -> str:
    if isinstance(cell, Real) and not isinstance(cell, Integral):
        return "" if math.isnan(cell) else repr(float(cell))
    return "'" + cell if isinstance(cell, str) and _FORMULA.match(cell) else "" if cell is None else str(cell)


def _filled(row: Sequence[Any]) -> list[str]:
    return list(filter(None, map(cell_text, row)))


def _text_rows(text: str) -> Rows:
    def split(separator: str) -> Rows:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        return {number: row for number, row in enumerate(reader, 1) if any(map(str.strip, row))}

    def regularity(rows: Rows) -> int:
        return max(Counter(len(row) for row in rows.values() if len(row) > 1).values(), default=0)

    rows = max((split(separator) for separator in _SEPARATORS if separator in text + ","), key=regularity)
    return {
        number: [cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell for cell in row]
        for number, row in rows.items()
    }


def _workbook_rows(file: Path) -> Rows:
    try:
        import openpyxl
    except ImportError:
        raise InputError(f"This Python cannot read {file.name}. Save it as 'CSV UTF-8'.") from None
    sheets: dict[str, Rows] = {}
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(part.file_size for part in archive.infolist()) > _XML_PER_TEXT * MAX_TEXT_BYTES:
                raise InputError(f"{file.name} is too large once unpacked. Is it the right file?")
        book = openpyxl.load_workbook(io.BytesIO(file.read_bytes()), read_only=True, data_only=True)
        cells = 0
        for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
            sheet.reset_dimensions()
            rows = sheets[sheet.title] = {}
            for number, row in enumerate(sheet.iter_rows(), 1):
                if (cells := cells + len(row) + 1) > MAX_CELLS:
                    raise InputError(f"{file.name} has over {MAX_CELLS:,} cells. Is it the right file?")
                if _filled(values := list(map(_shown, row))):
                    rows[number] = values
    except (zipfile.BadZipFile, KeyError, SyntaxError):
        raise InputError(
            f"{file.name} is damaged, locked or not a workbook. Save it again as .xlsx."
        ) from None
    tables = {
        name: rows for name, rows in sheets.items() if sum(len(_filled(r)) > 1 for r in rows.values()) > 1
    }
    if len(tables) > 1:
        raise InputError(
            f"{file.name} has tables on several sheets: {', '.join(tables)}. Save the one you mean."
        )
    return next(iter(tables.values()), {})


def _shown(cell: Any) -> Any:
    """The code 007 may be the number 7 in the format 000."""
    padded = type(cell.value) is int and re.fullmatch("00+", cell.number_format or "")
    return str(cell.value).zfill(len(cell.number_format)) if padded else cell.value


def _table(rows: Rows, name: str) -> Table:
    rows = {number: row for number, row in rows.items() if not _is_note(row)}
    start = _header_number(rows)
    if start is None:
        raise InputError(
            f"{name} has no row of column names above its values. "
            "Add one, with commas, semicolons or tabs between the cells."
        )
    header = [" ".join(cell_text(cell).split()) for cell in rows[start]]
    named = {heading: column for column, heading in enumerate(header) if heading}
    if repeated := [heading for heading, count in Counter(header).items() if heading and count > 1]:
        raise InputError(f"{name} has two columns named '{repeated[0]}'. Rename or remove one.")
    body = {n: row for n, row in rows.items() if n > start and _filled(row) != _filled(rows[start])}
    if body and _is_units_row(body[first := next(iter(body))]):
        raise InputError(f"{name}, row {first} holds units. Move each into its heading, as in 'Time (s)'.")
    for number in _summary_rows(body):
        del body[number]
    for number, row in body.items():
        if any(map(readings, _filled(row[max(named.values()) + 1 :]))):
            raise InputError(
                f"{name}, row {number}: there are more values than column names. Name every column; "
                "if commas separate the cells, use decimal points."
            )
    columns = {h: [row[c] if c < len(row) else "" for row in body.values()] for h, c in named.items()}
    return Table(columns, name, body)


def _summary_rows(body: Rows) -> list[int]:
    """The totals that end a table. "SD" with no mean above it is a subject's initials."""
    ending = list(itertools.takewhile(lambda n: _SUMMARY.fullmatch(key(_filled(body[n])[0])), reversed(body)))
    return list(itertools.dropwhile(lambda n: key(_filled(body[n])[0]) in ("sd", "sds"), reversed(ending)))


def _header_number(rows: Rows) -> int | None:
    """The first row above the numbers that is about as wide as the table. Titles are narrower."""
    widths = {number: len(_filled(row)) for number, row in rows.items()}
    usual = sorted(widths.values())[len(widths) * 3 // 4] if widths else 0
    candidates = []
    for number, row in rows.items():
        if not _has_number(row):
            candidates += [number] * (widths[number] > 1)
        elif candidates and 2 * widths[number] > usual:
            break
    return max(candidates, key=lambda number: min(widths[number], usual), default=None)


def _has_number(row: Sequence[Any]) -> bool:
    return any(map(readings, _filled(row)))


def _is_units_row(row: Sequence[Any]) -> bool:
    return all(
        re.fullmatch(r"[(\[].*[)\]]|%|m?s|min|m[ml]|mM|\S*/(s|min)|mm[²³]", cell) for cell in _filled(row)
    )


def _is_note(row: Sequence[Any]) -> bool:
    """A comment, or a sentence on a row of its own."""
    filled = _filled(row)
    return filled[0].startswith(("# ", "```")) or (len(filled) == 1 and len(filled[0].split()) > 2)
