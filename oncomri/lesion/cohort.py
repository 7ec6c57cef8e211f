"""The table with a row for each lesion: how it is made, and how a cohort is read from it."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oncomri.errors import InputError
from oncomri.lesion.analysis import CUT_RANGE, Lesion, checked_cut, is_oversized
from oncomri.lesion.classifier import Classifier, features_for, same_bvalues, same_cut
from oncomri.tables import Table, key, split_unit

_PATIENT = ("Subject", "Subject ID", "Patient ID", "Patient", "Patient no", "Patient number", "Patient name")
_PATIENT_OTHERWISE = ("Participant", "Participant ID", "MRN", "Case", "Case ID", "ID")
_PATHOLOGY = ("Pathology", "Label", "Malignant", "Cancer", "Diagnosis", "Histology")
_MALIGNANT = dict.fromkeys(("malignant", "cancer", "yes", "true", "1"), True)
_MALIGNANT |= dict.fromkeys(("benign", "no", "false", "0"), False)
_MM2_PER_UNIT = {"mm2": 1.0, "sqmm": 1.0, "cm2": 100.0, "sqcm": 100.0}
_LISTED_ROWS = 10


def lesion_table(
    lesions: Iterable[tuple[str, Lesion]], classifier: Classifier | None = None
) -> dict[str, list[Any]]:
    """A row for each named lesion. The probability is NaN where the classifier does not apply."""
    named = list(lesions)
    cells: dict[str, Callable[[Lesion], Any]] = {
        "SDAC (mm²)": lambda lesion: lesion.sdac,
        "ACMB (mm²)": lambda lesion: lesion.acmb,
        "Mean ADC (mm²/s)": lambda lesion: lesion.mean_adc,
    }
    if classifier:
        cells["Probability of malignancy"] = lambda lesion: (
            np.nan if classifier.mismatch(lesion) else classifier.probability(lesion)
        )
    cells |= {
        "Area (mm²)": lambda lesion: lesion.area,
        "Over 7.5 cm²": lambda lesion: "yes" if lesion.oversized else "no",
        "Index slice": lambda lesion: lesion.index_slice,
        "Lowest Jaccard": lambda lesion: float(lesion.jaccard.min()),
        "Low b (s/mm²)": lambda lesion: lesion.bvalues[0],
        "High b (s/mm²)": lambda lesion: lesion.bvalues[1],
        "Cut (mm²/s)": lambda lesion: lesion.cut,
        "Directions": lambda lesion: len(lesion.vois),
    }
    columns = {heading: [cell(lesion) for _, lesion in named] for heading, cell in cells.items()}
    return {"Segment": [name for name, _ in named], **columns}


@dataclass(frozen=True, eq=False)
class Cohort:
    """The table's usable `rows`, counted from 0. `area` is in `area_unit`: "mm²", or "" if unstated."""

    rows: np.ndarray
    malignant: np.ndarray
    patient: np.ndarray
    features: dict[str, np.ndarray]
    mean_adc: np.ndarray | None
    area: np.ndarray | None
    area_unit: str
    bvalues: tuple[float, float] | None
    cut: float | None
    directions: int | None
    notes: list[str]


def read_cohort(
    table: Table, bvalues: Sequence[float] | None, cut: float | None, directions: int | None
) -> Cohort:
    malignant = _pathology(table)
    pair, cut, directions = _bvalues(table, bvalues), _cut(table, cut), _directions(table, directions)
    features, notes = _features(table, directions), []
    if "SDAC" not in features:
        notes.append("There is no SDAC, as on trace-only exams, so the classifier uses ACMB alone.")
    usable = np.isfinite(np.sum(list(features.values()), axis=0))
    if not usable.all():
        notes.append(f"Left out for want of {' or '.join(features)}: {listed_rows(table, ~usable)}.")
    patient = patients(table)
    if patient is None:
        notes.append("There is no 'Subject' or 'Patient' column, so each row counts as another patient.")
    refuse_repeats(table, patient)
    area, unit = _area(table, "Area", "ROI area", "Lesion area", "Size", "Lesion size") or (None, "")
    if area is not None and not unit:
        notes.append("The size has no unit, so there is no subgroup under 1 cm². Head it 'Area (mm²)'.")
    elif area is not None and (large := usable & [is_oversized(value) for value in area]).any():
        notes.append(
            f"Included, though over the 7.5 cm² that the paper studied: {listed_rows(table, large)}."
        )
    mean_adc = _mean_adc(table)
    return Cohort(
        rows=np.flatnonzero(usable),
        malignant=malignant[usable],
        patient=np.unique(np.array(patient or table.rows)[usable], return_inverse=True)[1],
        features={name: values[usable] for name, values in features.items()},
        mean_adc=None if mean_adc is None else mean_adc[usable],
        area=None if area is None else area[usable],
        area_unit=unit,
        bvalues=pair,
        cut=cut,
        directions=directions,
        notes=notes,
    )


def patients(table: Table) -> list[str] | None:
    heading = table.find(*_PATIENT, *_PATIENT_OTHERWISE)
    return [label.casefold() for label in table.labels(heading)] if heading else None


def refuse_repeats(table: Table, patient: list[str] | None) -> None:
    """A lesion is known by its patient and name. With only one of those, the whole row must repeat."""
    name = table.find("Segment", "Lesion", "Lesion ID")
    if patient and name:
        identities: Iterable[Any] = zip(patient, map(str.casefold, table.texts(name)), strict=True)
    elif patient or name:
        identities = zip(*(map(str.casefold, table.texts(heading)) for heading in table), strict=True)
    else:
        return
    first: dict[Any, int] = {}
    for row, identity in zip(table.rows, identities, strict=True):
        if first.setdefault(identity, row) != row:
            raise InputError(
                f"{table.name}, rows {first[identity]} and {row}: the same lesion is listed twice. "
                "Keep one row, or give each lesion its own name in a 'Segment' column."
            )


def listed_rows(table: Table, chosen: np.ndarray) -> str:
    rows = np.array(table.rows)[chosen]
    more = f" and {len(rows) - _LISTED_ROWS} more" if len(rows) > _LISTED_ROWS else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:_LISTED_ROWS]))}{more}"


def refuse_cells(table: Table, heading: str, wrong: np.ndarray, problem: str) -> None:
    if wrong.any():
        index = int(wrong.argmax())
        raise table.error(index, heading, f"{table.texts(heading)[index][:40]!r} {problem}")


def _pathology(table: Table) -> np.ndarray:
    heading = table.need(*_PATHOLOGY)
    found = [_MALIGNANT.get(re.sub(r"(?<=\d)[.,]0+$", "", text.casefold())) for text in table.texts(heading)]
    unknown = np.array([value is None for value in found])
    refuse_cells(table, heading, unknown, "is not a pathology. Write malignant or benign, 1 or 0, yes or no.")
    return np.array(found, bool)


def _features(table: Table, directions: int | None) -> dict[str, np.ndarray]:
    if directions != 1 and not _area(table, "SDAC"):
        table.need("SDAC")
    acmb = _area(table, "ACMB")
    found = {"ACMB": acmb[0] if acmb else table.numbers(table.need("ACMB"))}
    sdac = _area(table, "SDAC")
    if sdac and np.isfinite(sdac[0]).any():
        found = {"SDAC": sdac[0]} | found
    if directions and tuple(found) != features_for(directions):
        raise InputError(
            f"{table.name} has {'values' if 'SDAC' in found else 'no value'} of SDAC, but {directions} "
            "direction(s). SDAC exists with two or more: correct the number of directions, or the column."
        )
    return found


def _area(table: Table, *names: str) -> tuple[np.ndarray, str] | None:
    """A column of areas and its unit: "mm²" if the heading gives one, else ""."""
    heading = table.find(*names, *(f"{name} {unit}" for name in names for unit in _MM2_PER_UNIT))
    if heading is None:
        return None
    unit = key(split_unit(heading)[1]) or next((u for u in _MM2_PER_UNIT if key(heading).endswith(u)), "")
    if unit and unit not in _MM2_PER_UNIT:
        if key(split_unit(heading)[0]).endswith("size"):
            return None
        raise InputError(f"{table.name}, column '{heading}': give an area in mm² or cm².")
    values = table.numbers(heading)
    if "ACMB" not in names:
        refuse_cells(table, heading, values < 0, "cannot be negative. Leave a missing value empty.")
    return values * _MM2_PER_UNIT.get(unit, 1), unit and "mm²"


def _mean_adc(table: Table) -> np.ndarray | None:
    """Only the order of its values is used, so any unit will do if all rows share it."""
    longer = (heading for heading in table if re.match(r"meanadc(x?1[0e]|mm2|[uμ]m2)", key(heading)))
    heading = table.find("Mean ADC", "ADC mean", "ADC") or next(longer, None)
    if heading is None:
        return None
    values = table.numbers(heading)
    if (values > 0).any():
        wrong = np.abs(np.log10(np.where(values > 0, values, np.nan) / np.median(values[values > 0]))) > 2
        refuse_cells(table, heading, wrong, "looks like another unit than the other rows'. Use one unit.")
    return values


def _shared(table: Table, heading: str, same: Callable[[float, float], bool]) -> float:
    """The one value of a setting's column."""
    values = table.numbers(heading)
    refuse_cells(table, heading, np.isnan(values), "is no setting. Fill it in, or remove the row.")
    usual = float(np.sort(values)[(len(values) - 1) // 2])
    differs = np.array([not same(value, usual) for value in values.tolist()])
    problem = f"differs from the other rows' {usual:g}. One classifier needs one setting: split the table."
    refuse_cells(table, heading, differs, problem)
    return usual


def _settled(table: Table, name: str, given: Any, stated: Any, same: Callable[[Any, Any], bool]) -> Any:
    if given is not None and stated is not None and not same(given, stated):
        raise InputError(f"{table.name} states {stated} as the {name}, but {given} was given. Drop one.")
    return given if stated is None else stated


def _bvalues(table: Table, given: Sequence[float] | None) -> tuple[float, float] | None:
    headings = table.find("Low b", "b low"), table.find("High b", "b high")
    stated = [_shared(table, h, lambda a, b: same_bvalues((0, a), (0, b))) for h in headings if h]
    pairs = [None if pair is None else tuple(map(float, pair)) for pair in (given, stated or None)]
    for pair in pairs:
        if pair is not None and not (len(pair) == 2 and 0 <= pair[0] < pair[1] - 10 < np.inf):
            raise InputError(f"Give a low and a high b-value in s/mm², such as 0 and 800, not {pair}.")
    return _settled(table, "b-values", pairs[0], pairs[1], same_bvalues)


def _cut(table: Table, given: float | None) -> float | None:
    stated = None
    if heading := table.find("Cut", "ADC cut", "Cutoff", "ADC cutoff"):
        unit = unicodedata.normalize("NFKC", split_unit(heading)[1]).replace("−", "-").casefold()
        power = re.search(r"(?:10\^?|1e)-0?(\d)", unit)
        scale = 10.0 ** -int(power[1]) if power else {"μm2ms": 1e-3, "um2ms": 1e-3}.get(key(unit), 1.0)
        stated = float(f"{_shared(table, heading, same_cut) * scale:.12g}")
        if not CUT_RANGE[0] <= stated <= CUT_RANGE[1]:
            raise table.error(
                0, heading, "give the cut in mm²/s, such as 0.00137, or its unit in the heading."
            )
    return _settled(table, "cut", None if given is None else checked_cut(given), stated, same_cut)


def _directions(table: Table, given: int | None) -> int | None:
    heading = table.find("Directions", "Number of directions")
    stated = _shared(table, heading, np.equal) if heading else None
    count = _settled(table, "number of directions", given, stated, np.equal)
    if count is not None and not (count >= 1 and float(count).is_integer()):
        raise InputError(f"The number of directions must be a whole number from 1 up, not {count:g}.")
    return None if count is None else int(count)
