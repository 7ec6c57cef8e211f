"""Joins the segment tables of one subject's two visits."""

from collections.abc import Mapping, Sequence
from typing import Any

from oncomri.errors import InputError
from oncomri.tables import Columns, cell_text, from_rows, to_rows
from oncomri.wording import listed

# What an exam's own protocol adds to the user's choices.
_PROTOCOL = ("flip_angle", "tr")


def match_names(first: Sequence[str], second: Sequence[str]) -> dict[str, str]:
    """Each first name's partner, whatever its letter case and spacing, or "" if it has none or several."""

    def alike(name: str, names: Sequence[str]) -> list[str]:
        return [other for other in names if other.casefold().split() == name.casefold().split()]

    def partner(name: str) -> str:
        found = alike(name, second)
        return found[0] if len(found) == len(alike(name, first)) == 1 else ""

    return {name: name if name in second else partner(name) for name in first}


def paired_table(first: Columns, second: Columns, pairs: Mapping[str, str]) -> dict[str, list[Any]]:
    """A row for each visit of each pair, under the first visit's name. A partner of "" is no pair."""
    pairs = {name: partner for name, partner in pairs.items() if partner}
    visits = [{row["Segment"]: row for row in to_rows(table)} for table in (first, second)]
    for which, rows, names in zip(
        ("first", "second"), visits, (list(pairs), list(pairs.values())), strict=True
    ):
        for name in names:
            if name not in rows:
                raise InputError(f"The {which} visit has no segment '{name}'. It has {listed(rows)}.")
            if names.count(name) > 1:
                raise InputError(f"'{name}' of the second visit is in two pairs. Keep it in one.")
    if not pairs:
        raise InputError(
            "No segment has a partner. Give a tumour the same name at both visits, or pair them."
        )
    return from_rows(
        [
            {"Visit": number} | rows[name] | {"Segment": pair[0]}
            for pair in pairs.items()
            for number, (rows, name) in enumerate(zip(visits, pair, strict=True), 1)
        ]
    )


def differences(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
    """In words, how two fits' `settings()` differ. What the data gave, such as the bolus's time, may."""
    one, other = (
        {name: value for name, value in settings.items() if name != "found"}
        | {name: settings.get("found", {}).get(name) for name in _PROTOCOL}
        for settings in (first, second)
    )
    changed = {
        name: (one.get(name), other.get(name)) for name in one | other if one.get(name) != other.get(name)
    }
    return [
        f"{name.replace('_', ' ')}: " + ", then ".join(cell_text(value) or "none" for value in values)
        for name, values in changed.items()
    ]
