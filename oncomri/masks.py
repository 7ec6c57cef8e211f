"""Named masks, as segments are outside Slicer."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from oncomri.errors import InputError
from oncomri.tables import key

Masks = Sequence[tuple[str, np.ndarray]]
Item = TypeVar("Item")
# The name of a table's row for the union of its segments.
TOTAL = "All segments"


def union(masks: Masks, shape: Sequence[int]) -> np.ndarray:
    covered = np.zeros(shape, bool)
    for _, mask in masks:
        covered |= mask
    return covered


def largest_slice(mask: np.ndarray) -> int:
    return int(np.count_nonzero(mask, axis=(1, 2)).argmax())


def distinct_names(named: Iterable[tuple[str, Item]]) -> list[tuple[str, Item]]:
    """With "(2)", "(3)" after a name that has come before, or that is kept for the total."""
    found: dict[str, Item] = {}
    for name, item in named:
        numbered = (f"{name} ({number})" if number > 1 else name for number in itertools.count(1))
        found[
            next(
                candidate for candidate in numbered if candidate not in found and key(candidate) != key(TOTAL)
            )
        ] = item
    return list(found.items())


def find_name(name: str, held: Mapping[str, object]) -> str:
    """The segment that the user means: letter case is free, and "2" stands for "Label 2"."""
    alike = [known for known in held if known.casefold() in (name.casefold(), f"label {name}")]
    if name not in held and len(alike) != 1:
        raise InputError(f"There is no segment '{name}'. The segments are: {', '.join(held) or 'none'}.")
    return name if name in held else alike[0]
