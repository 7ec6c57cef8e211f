"""What a table's headings mean: which columns name a row, and which hold its variables."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from oncomri.errors import InputError
from oncomri.repeatability.visits import STAGES, TREATMENT
from oncomri.tables import Table, key, split_unit
from oncomri.wording import listed


def _with_ids(*names: str) -> tuple[str, ...]:
    return tuple(name + end for name in names for end in ("", " ID", " name", " number", " no", " label"))


SUBJECT = (*_with_ids("Subject", "Patient", "Participant", "Case", "Animal", "Mouse", "Subj"), "PID", "ID")
SEGMENT = _with_ids("Segment", "Tumour", "Tumor", "Lesion", "Structure", "Metastasis", "ROI", "VOI", "Region")
VISIT = _with_ids("Visit", "Time point", "Session", "Occasion")
SCAN = _with_ids("Scan", "Repeat", "Acquisition", "Replicate")
DATE = ("Visit date", "Scan date", "Study date", "Exam date", "Date")
OTHER_VISIT = (*DATE, *SCAN, *_with_ids("Exam", "Measurement", "Time", "Day", "Week", "Study"))
METHOD = ("Method", "Algorithm")

_NAMING = set(map(key, (*SUBJECT, *SEGMENT, *VISIT, *OTHER_VISIT, *METHOD)))
_BOOKKEEPING = re.compile(
    r"\b(id|date|age|sex|interval|days|voxels|at a bound|unfitted|not fitted|unnamed|slices?)\b"
    r"|^(row|index|no|n|#|weight|height|bmi)$"
)
_SEGMENT_STATISTIC = re.compile(r"median|mean|sd|volume|nonenhancing")
_PAPER = ("medianktrans", "medianve", "medianvp", "nonenhancing")
# S0 has no unit that holds between visits, and the blood fraction only rescales f.
_NOT_BY_DEFAULT = ("medians0", "medianfblood")
_NEVER_NEGATIVE = re.compile(r"(median|mean)?(ktrans|ve|vp|kep|adc|d\*?|f|t1|t2|volume)")

_NAMED_MARK = (
    rf"(?:{'|'.join(STAGES)}){TREATMENT}(?:[ _]?\d)?"
    r"|(?:visit|scan|session|exam|time[ _]?point|time|tp|v|t|day|week|month)[ _-]?\d+"
)
_MARK = rf"(?:{_NAMED_MARK}|[0-3ab])"
_WIDE = tuple(
    re.compile(pattern, re.I)
    for pattern in (
        rf"(?P<name>.+?)\s*[(\[](?P<visit>{_MARK})[)\]]",
        rf"(?P<name>.+?)[\s_.,:-]+(?P<visit>{_MARK})",
        rf"(?P<visit>{_MARK})[\s_.,:-]+(?P<name>.+)",
        r"(?P<name>.*[a-z*]{2})(?P<visit>[0-3]|(?-i:Test|Retest|Pre|Post))",
    )
)

# A column of a wide table: its variable, its visit and its heading.
_Column = tuple[str, str, str]


def name_key(heading: str) -> str:
    return key(split_unit(heading)[0])


def unit_key(heading: str) -> str:
    """Equal for the usual spellings of one unit: 1/min and min⁻¹, or mm²/s and mm^2/s."""
    unit = re.sub(r"[\s^]", "", unicodedata.normalize("NFKC", split_unit(heading)[1])).replace("−", "-")
    return re.sub(r"^1?/([a-z]+)$", r"\1-1", unit.replace("L", "l"))


def is_often_zero(heading: str) -> bool:
    """Whether this is the paper's 100(1 − Efrac), whose zeros are measurements like any other."""
    return bool(re.search("nonenhanc|1efrac", key(heading)))


def is_never_negative(heading: str) -> bool:
    return is_often_zero(heading) or bool(_NEVER_NEGATIVE.fullmatch(name_key(heading)))


def is_measurement(heading: str) -> bool:
    words = re.sub(r"[_.]", " ", split_unit(heading)[0].casefold())
    return name_key(heading) not in _NAMING and not _BOOKKEEPING.search(words)


def wide_variables(table: Table) -> dict[str, dict[str, str]]:
    """For each variable that has a column per visit, those columns' headings by visit."""
    groups: dict[str, list[_Column]] = {}
    # Headings such as "Test" and "Retest", which name only their visit.
    unnamed: list[_Column] = []
    for heading in table:
        name, unit = split_unit(heading)
        # "x (ml, visit 1)" is read as "x (ml) (visit 1)".
        whole = re.sub(r"[,;]\s*(?=[^(),;]*\)$)", ") (", heading)
        for text, end in ((whole, ""), (name, f" ({unit})" if unit else "")):
            for found in filter(None, (pattern.fullmatch(text) for pattern in _WIDE)):
                variable = found["name"] + end
                if name_key(variable) and is_measurement(variable):
                    groups.setdefault(name_key(variable), []).append((variable, found["visit"], heading))
        if re.fullmatch(_NAMED_MARK, name, re.I) and key(name) not in _NAMING:
            unnamed.append((f"Value ({unit})" if unit else "Value", name, heading))
    return _by_visit(table, groups.values()) or _by_visit(table, [unnamed])


def _by_visit(table: Table, groups: Iterable[list[_Column]]) -> dict[str, dict[str, str]]:
    variables, taken = {}, set[str]()
    for group in groups:
        columns = {visit: heading for _, visit, heading in group if heading not in taken}
        # "Mean T1" and "Mean T2" are relaxation times. Only after a known quantity are T1 and T2 visits.
        if set(map(key, columns)) == {"t1", "t2"} and not is_never_negative(group[0][0]):
            continue
        if len(set(columns.values())) > 1:
            if len({unit_key(variable) for variable, _, _ in group}) > 1:
                raise InputError(
                    f"{table.name} has different units in {listed(columns.values())}. Give all in one unit."
                )
            variables[group[0][0]] = columns
            taken.update(columns.values())
    return variables


def as_list(names: str | Sequence[str]) -> list[str]:
    if isinstance(names, str | int):
        return [str(names)]
    if not len(names):
        raise InputError("An empty list of variables or segments leaves nothing to analyse. Name one.")
    return list(map(str, names))


def find_variables(names: str | Sequence[str], headings: Sequence[str], source: str) -> list[str]:
    """The headings that `names` stand for. "Ktrans" also finds "Median Ktrans (1/min)"."""
    found = []
    for name in as_list(names):
        matches = (
            [heading for heading in headings if heading == name]
            or [heading for heading in headings if key(name) in (key(heading), name_key(heading))]
            or [heading for heading in headings if name_key(heading) == "median" + key(name)]
        )
        if len(matches) != 1:
            problem = "several variables match" if matches else "there is no variable"
            raise InputError(f"{source}: {problem} '{name}'. Choose from {listed(matches or headings, 20)}.")
        found.append(matches[0])
    return list(dict.fromkeys(found))


def default_variables(numeric: Sequence[str]) -> list[str]:
    """The paper's four from a DCE table, the medians from other segment tables, else all that is measured."""
    measured = [heading for heading in numeric if is_measurement(heading)]
    keys = {heading: name_key(heading) for heading in measured}
    medians = [h for h in measured if keys[h].startswith("median") and keys[h] not in _NOT_BY_DEFAULT]
    ours = "voxels" in map(key, numeric) or all(map(_SEGMENT_STATISTIC.match, keys.values()))
    if ours and _PAPER[0] in keys.values():
        return [heading for heading in measured if keys[heading] in _PAPER]
    return medians if ours and medians else measured
