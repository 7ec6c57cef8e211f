"""Lists of numbers as people save and paste them."""

import itertools
import re
from pathlib import Path

import numpy as np

from oncomri.errors import InputError
from oncomri.io.limits import MAX_TEXT_BYTES

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
# A stand-in for a missing number counts as one, so that it is refused, not skipped as a label.
_STARTS_WITH_NUMBER = re.compile(
    r"[\s,;|]*([+-]?[.,]?\d[\d.,eE+-]*|nan|-?inf(inity)?|n/?a|null)([\s,;|]|$)", re.IGNORECASE
)
_LABEL = re.compile(r".*[:=]|\s*[^\d\s,;|][^,;|\t]*(?<! \d)[,;|\t]|\s*[^\d\s,;|]\S*\s")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_DECORATION = str.maketrans({"\ufeff": None, "−": "-"} | dict.fromkeys("\"'`[](){}", " "))


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path.name} is over {MAX_TEXT_BYTES:,} bytes. Is it the right file?")
        return path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def parse_numbers(text: str, what: str) -> np.ndarray:
    """One row or one column of numbers. `what` names them in errors, such as "b-values in dwi.bval"."""
    rows = parse_rows(text, what)
    widest = max(map(len, rows))
    if len(rows) > 1 and widest > 1:
        raise InputError(
            f"The {what} form a table of {len(rows)} rows and {widest} columns. Give one row or one column."
        )
    return np.concatenate(rows)


def parse_rows(text: str, what: str) -> list[list[float]]:
    """The numbers on each line, without titles, comments and empty lines."""
    if "\0" in text:
        raise InputError(f"The {what} are saved as UTF-16 or are not text. Save them as plain UTF-8 text.")
    title, lines = _without_title(text)
    if not lines:
        shown = f", only {title.strip()[:40]!r}" if title else ""
        raise InputError(f"No numbers were found for the {what}{shown}. Give one row or one column.")
    cells = {number: re.findall(r"[^\s;|]+", line) for number, line in lines.items()}
    every_cell = [cell.strip(",") for row in cells.values() for cell in row]
    if _commas_are_decimal(every_cell, list(lines.values()), title, what):
        cells = {n: [cell.rstrip(",").replace(",", ".") for cell in row] for n, row in cells.items()}
    else:
        cells = {n: re.findall(r"[^\s;|,]+", line) for n, line in lines.items()}
    for number, row in cells.items():
        for cell in row:
            if not _NUMBER.fullmatch(cell) or not np.isfinite(float(cell)):
                raise InputError(
                    f"The {what} hold {cell[:40]!r} on line {number}, which is not a number. "
                    "Give plain numbers, without units."
                )
        for first, second in itertools.pairwise(row):
            if re.fullmatch(r"[1-9]\d? 0\d\d", f"{first} {second}"):
                raise InputError(
                    f"The {what} hold {first} and {second} on line {number}, which may be one number. "
                    "Write it with no thousands separator."
                )
        if re.search(r"\d *([,;\t]) *\1[\s,;]*\d", lines[number]) and "\t\t" not in lines[number]:
            raise InputError(f"The {what} have an empty cell on line {number}. Fill it in or remove it.")
    _refuse_thousands_points([cell for row in cells.values() for cell in row], what)
    return [[float(cell) for cell in row] for row in cells.values()]


def _without_title(text: str) -> tuple[str, dict[int, str]]:
    """The last line above the numbers, and the lines from there on, by line number."""
    uncommented = (line.partition("#")[0] for line in text.translate(_DECORATION).splitlines())
    lines = {n: line for n, line in enumerate(uncommented, 1) if re.search(r"[^\s,;|]", line)}
    title = ""
    for number, line in list(lines.items()):
        if _STARTS_WITH_NUMBER.match(line):
            break
        label = _LABEL.match(line) if len(lines) == 1 else None
        if label and line.count("=") < 2 and _STARTS_WITH_NUMBER.match(line, label.end()):
            lines[number] = line[label.end() :]
        else:
            title = lines.pop(number)
    return title, lines


def _commas_are_decimal(cells: list[str], lines: list[str], title: str, what: str) -> bool:
    with_comma = [cell for cell in cells if "," in cell]
    if not with_comma or len(cells) == 1 or any(cell.count(",") > 1 for cell in with_comma):
        return False
    if any("." in cell for cell in cells):
        return False
    if all(_THOUSANDS.fullmatch(cell) for cell in with_comma):
        raise InputError(
            f"In the {what}, the comma in {with_comma[0]!r} may mark decimals or thousands. "
            "Use a decimal point and no thousands separator."
        )
    before = [cell.partition(",")[0] for cell in cells]
    counts_rows = any(before == [str(n + first) for n in range(len(cells))] for first in (0, 1))
    two_columns = len(with_comma) == len(cells) == len(lines) and (counts_rows or "," in title)
    mixed_list = len(lines) == 1 and ";" not in lines[0] and ", " in lines[0] and len(with_comma) < len(cells)
    if two_columns or mixed_list:
        raise InputError(
            f"In the {what}, the comma in {with_comma[0]!r} may mark decimals or separate two numbers. "
            "Give one row or one column, with decimal points."
        )
    return True


def _refuse_thousands_points(cells: list[str], what: str) -> None:
    """ "0 500 1.000" is how much of Europe writes a thousand."""
    pointed = [cell for cell in cells if "." in cell]
    whole = [float(cell) for cell in cells if "." not in cell]
    if not (pointed and whole and all(_THOUSANDS.fullmatch(cell) for cell in pointed)):
        return
    if all(cell.endswith("0") for cell in pointed) and max(whole) > max(map(float, pointed)):
        raise InputError(
            f"In the {what}, the point in {pointed[0]!r} may mark decimals or thousands. "
            "Write the number with no thousands separator, or with fewer decimals."
        )
