"""Arterial input functions: read from a table, and judged against the population curve."""

import re
import unicodedata
from collections.abc import Mapping

import numpy as np

from oncomri.dce.enhancement import own_noise
from oncomri.dce.model import Plasma
from oncomri.errors import InputError
from oncomri.tables import Columns, Table

_SECONDS = (
    dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0)
    | dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0)
    | dict.fromkeys(("ms", "msec"), 1e-3)
)
_MILLIMOLAR = dict.fromkeys(("mm", "mmol/l"), 1.0) | dict.fromkeys(("μm", "um", "μmol/l", "umol/l"), 1e-3)
_TIME, _BLOOD, _PLASMA = {"time", "times", "t"}, {"blood", "cb"}, {"plasma", "cp"}
_EXAMPLE = "Head the columns 'Time (s)' and either 'Blood (mM)' or 'Plasma (mM)'."
_LEAST_ROWS = 6
_LEAST_VOXELS = 5


def read_input(columns: Columns, haematocrit: float) -> tuple[np.ndarray, np.ndarray, bool]:
    """Times in s, the plasma concentration in mM, and whether the table held blood."""
    table = Table.of(columns)
    clock = _column(table, _TIME, "time")
    # Plasma needs no haematocrit, so it is taken where a table has both.
    is_plasma = any(_words(heading) & _PLASMA for heading in table)
    agent = _column(table, _PLASMA if is_plasma else _BLOOD, "blood or plasma concentration")
    times = table.numbers(clock) * _unit(table, clock, _SECONDS)
    values = table.numbers(agent) * _unit(table, agent, _MILLIMOLAR)
    rows = np.flatnonzero(~(np.isnan(times) & np.isnan(values)))
    for heading, numbers in ((clock, times), (agent, values)):
        for index in rows[np.isnan(numbers[rows])]:
            raise table.error(index, heading, "the cell is empty. Fill it in, or remove the row.")
    for index in rows[1:][np.diff(times[rows]) <= 0]:
        raise table.error(index, clock, "the time is not later than the one above. Sort the rows by time.")
    if len(rows) < _LEAST_ROWS:
        raise InputError(f"{table.name} has {len(rows)} rows. An input function needs {_LEAST_ROWS} or more.")
    peak = values[rows].max()
    if not 0.01 <= peak <= 200:
        raise InputError(
            f"{table.name} peaks at {peak:.3g} mM, as no artery does. Check the unit in '{agent}'."
        )
    return times[rows], values[rows] / (1 if is_plasma else 1 - haematocrit), not is_plasma


def _words(heading: str) -> set[str]:
    text = re.sub(r"\b(?:c_(?=[bp]\b))", "c", unicodedata.normalize("NFKC", heading).casefold())
    return set(re.findall(r"(?:[^\W_]|/l\b)+", text.replace("(t)", "")))


def _column(table: Table, names: set[str], meaning: str) -> str:
    found = [heading for heading in table if _words(heading) & names]
    if len(found) != 1:
        problem = "several columns" if found else "no column"
        listed = ", ".join(f"'{heading}'" for heading in found or table)
        raise InputError(f"{table.name} has {problem} of {meaning} among {listed}. {_EXAMPLE}")
    return found[0]


def _unit(table: Table, heading: str, units: Mapping[str, float]) -> float:
    factors = {units[word] for word in _words(heading) if word in units}
    if len(factors) != 1:
        raise InputError(f"{table.name}: the heading '{heading}' names no known unit. {_EXAMPLE}")
    return factors.pop()


def faults(
    times: np.ndarray, plasma: np.ndarray, population: Plasma, arrival: float, voxels: int | None
) -> list[str]:
    """Why a measured curve is of poor quality. `population` is Parker's, at the same dose and arrival."""
    found = []
    late = times >= min(arrival + 60, times[-3])
    tail, expected = plasma[late].mean(), population(times[late]).mean()
    if voxels is not None and voxels < _LEAST_VOXELS:
        found.append(f"it comes from only {voxels} voxel{'s' * (voxels > 1)}")
    if not expected / 2 <= tail <= 2 * expected:
        cause = "partial volume or inflow" if tail < expected else "a wrong T1, flip angle or dose"
        found.append(f"its tail is {tail / expected:.0%} of the population's, which suggests {cause}")
    if tail > 0:
        ratio, usual = plasma.max() / tail, population(np.array([arrival + 10.4]))[0] / expected
        if ratio < usual / 2.5:
            found.append(f"its peak is {ratio:.1f} times its tail, not {usual:.0f}: the first pass is lost")
        noise = float(own_noise(plasma[late, None])[0]) / tail
        if noise > 0.15:
            found.append(f"its noise is {noise:.0%} of its tail")
    if (lag := times[plasma.argmax()] - arrival) > 30:
        found.append(f"it peaks {lag:.0f} s after the bolus arrives, as veins and tissue do")
    return found
