"""Turns a manifest into jobs. Every row is checked, and every fault named, before any work starts."""

import difflib
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from oncomri import io
from oncomri.cli import shared
from oncomri.cli.analysis import input_paths
from oncomri.cli.batch.jobs import ANALYSES, Job
from oncomri.errors import InputError
from oncomri.io.staging import user_path
from oncomri.repeatability import headings
from oncomri.repeatability.visits import VisitOrder
from oncomri.tables import Table, cell_text, key, readings, split_unit

MAX_JOBS = 100_000
_FAULTS_SHOWN = 20
_CODES = tuple(name for name in headings.SUBJECT if not name.endswith(" name"))
_DATE = re.compile(
    r"(?<!\d)(19|20)\d{6}(?!\d)|\d+([-/.])\d+\2\d+"
    r"|(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*(\d\d?\W+)?\d\d",
    re.IGNORECASE,
)
_LABELS = {"Subject": _CODES, "Visit": headings.VISIT, "Scan": headings.SCAN}
_ALIASES = {
    "path": ("Exam", "Input", "Path", "Image", "Folder", "File", "Exam path"),
    "segments": ("Segments", "Segmentation", "Segmentations", "Mask", "Label map"),
    "exam": ("Exam number",),
    "haematocrit": ("Haematocrit", "Hematocrit", "Hct"),
}
# The spellings of each option's unit. A heading that states another is refused.
_UNITS = {
    ("s/mm²",): ("a_c", "b_c", "bvalues", "use_b"),
    ("mm²/s",): ("cut", "fixed_d_star", "d_bounds", "d_star_bounds"),
    ("ms", "msec"): ("t1", "tr", "vfa_tr", "relaxation"),
    ("s", "sec", "seconds"): ("times", "arrival"),
    ("mm",): ("box_mm",),
    ("mmol/kg",): ("dose",),
    ("1/(mM·s)", "/mM/s", "1/mM/s", "l/mmol/s"): ("relaxivity",),
    ("degrees", "deg", "°"): ("flip_angle", "vfa_angles"),
    ("fraction", "l/l"): ("haematocrit", "f_bounds"),
}
_YES, _NO = {"yes", "y", "true", "1", "x"}, {"no", "n", "false", "0"}


class Manifest:
    """`common` are options for every row. `ignored` lists the unused columns, `dated` those of dates."""

    def __init__(self, path: Path, analysis: str | None, common: Sequence[str], keep: Sequence[str]) -> None:
        self._table = table = io.read_table(path)
        if len(table.rows) > MAX_JOBS:
            raise InputError(f"{table.name} has over {MAX_JOBS:,} rows. Split it.")
        self._home, self._analysis, self._common = user_path(path).absolute().parent, analysis, list(common)
        self._analysis_column = table.find("Analysis", "Module")
        _check_subject(table)
        table.need(*_ALIASES["path"])
        found = {label: table.find(*names) for label, names in _LABELS.items()}
        self._labels = {
            label: table.labels(h)
            for label, h in found.items()
            if h and (label == "Subject" or any(table.texts(h)))
        }
        subjects = self._labels["Subject"]
        self.dated = [h for h in ("Visit", "Scan") if any(map(_DATE.search, self._labels.get(h, ())))]
        self._labels |= {h: _numbered(self._labels[h], subjects, table.name) for h in self.dated}
        self._kept = list(dict.fromkeys([*filter(None, [table.find("Pathology")]), *map(table.need, keep)]))
        self._options = _option_columns(table)
        used = {*found.values(), self._analysis_column, *self._kept, *self._options.values()}
        self.ignored = [heading for heading in table if heading not in used]
        _refuse_misspelt(table, self.ignored)

    def jobs(self) -> list[Job]:
        jobs: dict[str, Job] = {}
        faults = []
        for index, row in enumerate(self._table.rows):
            try:
                job = self._job(index)
                if (twin := jobs.setdefault(job.folder, job)) is not job:
                    raise InputError(f"it repeats row {twin.row}. Tell them apart by 'Visit' or 'Scan'.")
            except (InputError, OSError, click.UsageError) as error:
                text = error.format_message() if isinstance(error, click.UsageError) else str(error)
                faults.append(
                    text if text.startswith(self._table.name) else f"{self._table.name}, row {row}: {text}"
                )
        if faults:
            more = [f"and {len(faults) - _FAULTS_SHOWN} more."] * (len(faults) > _FAULTS_SHOWN)
            raise InputError("\n  ".join(["Nothing was analysed.", *faults[:_FAULTS_SHOWN], *more]))
        return list(jobs.values())

    def _job(self, index: int) -> Job:
        name = self._cell(index, self._analysis_column) or self._analysis or ""
        name = next((known for known in ANALYSES if key(name).startswith(known)), "")
        if not name:
            raise InputError(f"give the analysis, in a column or as --analysis: {', '.join(ANALYSES)}.")
        command, arguments, given = ANALYSES[name], [], []
        parameters = {parameter.name: parameter for parameter in command.params}
        for option, heading in self._options.items():
            if self._cell(index, heading):
                if option not in parameters:
                    raise self._table.error(index, heading, f"{name} has no such option. Empty the cell.")
                arguments += self._arguments(parameters[option], index, heading)
                given.append(option)
        options = command.make_context(name, self._common + arguments, help_option_names=[]).params
        # A cell replaces the common option. Parsed together, "no" would not undo a switch, and lists add up.
        alone = command.make_context(name, arguments, resilient_parsing=True).params
        options |= {option: alone[option] for option in given}
        options = {option: _absolute(value) for option, value in options.items()}
        labels: dict[str, Any] = {label: names[index] for label, names in self._labels.items()}
        own = (self._cell(index, self._options.get(option)) for option in ("method", "model", "segment"))
        identity = (*labels.values(), name, *own)
        if name != "ivim" and (
            method := self._cell(index, self._options.get("method") or self._options.get("model"))
        ):
            labels["Method"] = method.lower()
        labels |= {heading: self._kept_cell(index, heading) for heading in self._kept}
        job = Job(self._table.rows[index], name, options, labels, identity)
        for _, path in input_paths(options):
            if not path.exists():
                raise InputError(f"{path} does not exist.")
        command.check(options)
        return job

    def _cell(self, index: int, heading: str | None) -> str:
        return cell_text(self._table[heading][index]) if heading else ""

    def _kept_cell(self, index: int, heading: str) -> Any:
        """A decimal comma would not suit the table that the cell goes into."""
        text = self._cell(index, heading)
        return self._table.number(index, heading) if "," in text and readings(text) else text

    def _arguments(self, parameter: click.Parameter, index: int, heading: str) -> list[str]:
        text, flag = self._cell(index, heading), parameter.opts[0]
        if getattr(parameter, "is_flag", False):
            if text.casefold() not in _YES | _NO:
                raise self._table.error(index, heading, f"{text[:40]!r} is neither yes nor no.")
            return [flag] if text.casefold() in _YES else parameter.secondary_opts
        several = parameter.multiple or parameter.nargs > 1
        values = [part.strip() for part in text.split(";")] if several else [text]
        takes_a_number = isinstance(parameter.type, click.types.FloatParamType | click.types.IntParamType)
        if takes_a_number or (parameter.name == "t1" and readings(text)):
            if math.isnan(number := self._table.number(index, heading)):
                raise self._table.error(index, heading, "give a number, or empty the cell for the default.")
            values = [f"{number:.15g}"]
        values = [str(self._path(v)) if shared.names_a_file(parameter.type, v) else v for v in values]
        if isinstance(parameter, click.Argument):
            return values
        return [flag, *values] if parameter.nargs > 1 else [f"{flag}={value}" for value in values]

    def _path(self, text: str) -> Path:
        """Relative to the manifest, which may have been written on Windows."""
        path = self._home / user_path(text)
        # Windows's "Copy as path" adds quotes.
        return path if path.exists() else self._home / user_path(text.strip('"').replace("\\", "/"))


def _check_subject(table: Table) -> None:
    """Of two columns that may be the subject's, one is often the hospital's name or number for them."""
    first, found = table.need(*_CODES), dict.fromkeys(filter(None, map(table.find, _CODES)))
    if len(found) > 1 and not key(first).startswith("subject"):
        raise InputError(
            f"{table.name} has several columns that may hold the subject's code: {', '.join(found)}. "
            "Rename the one that may appear in the results to 'Subject'."
        )


def _numbered(dates: Sequence[str], subjects: Sequence[str], source: str) -> list[str]:
    """Each date's place in time among its subject's."""
    order, own = VisitOrder(dates, source, ""), defaultdict(list)
    for subject, date in zip(subjects, dates, strict=True):
        own[subject].append(date)
    places = {(s, date): str(n) for s in own for n, date in enumerate(order.sorted(own[s]), 1)}
    return [places[pair] for pair in zip(subjects, dates, strict=True)]


def _spellings() -> dict[str, Sequence[str]]:
    """The headings that may stand for each option of any analysis."""
    found = {
        str(p.name): [p.opts[0].lstrip("-"), str(p.name)]
        for command in ANALYSES.values()
        for p in command.params
    }
    return {**found, **_ALIASES}


def _option_columns(table: Table) -> dict[str, str]:
    columns = {option: heading for option, names in _spellings().items() if (heading := table.find(*names))}
    for option, heading in columns.items():
        stated = split_unit(heading)[1]
        units = next((units for units, options in _UNITS.items() if option in options), None)
        if stated and units and key(stated) not in map(key, units):
            raise InputError(f"{table.name}: the column '{heading}' is in {stated}. Give it in {units[0]}.")
    return columns


def _refuse_misspelt(table: Table, ignored: Sequence[str]) -> None:
    known = {key(name): name for names in (*_spellings().values(), _LABELS, ["Analysis"]) for name in names}
    for heading in ignored:
        typed = key(split_unit(heading)[0])
        # "Race" is no misspelt "trace".
        if close := difflib.get_close_matches(typed, [k for k in known if k[:1] == typed[:1]], 1, 0.8):
            raise InputError(
                f"{table.name}: the column '{heading}' would be ignored. Is it '{known[close[0]]}'? "
                "Rename it, remove it, or copy it into the results with --keep."
            )


def _absolute(value: Any) -> Any:
    """A worker elsewhere has another current folder."""
    if isinstance(value, tuple):
        return tuple(map(_absolute, value))
    return user_path(value).absolute() if isinstance(value, Path) else value
