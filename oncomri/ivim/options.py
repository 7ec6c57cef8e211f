"""A Fitter's options from lists of numbers, as a panel or a command gets them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oncomri.errors import InputError
from oncomri.ivim.model import PRESETS, Bounds, Relaxation

Numbers = Sequence[float] | None


def preset_with(name: str, d: Numbers, f: Numbers, d_star: Numbers) -> Bounds:
    """The preset, with those of its bounds replaced that are not empty."""
    if name.lower() not in PRESETS:
        raise InputError(f"There is no preset '{name}'. Choose from {', '.join(PRESETS)}.")
    given: dict[str, Any] = {"d": d, "f": f, "d_star": d_star}
    return replace(
        PRESETS[name.lower()],
        **{key: bounds for key, bounds in given.items() if np.size(bounds) and bounds is not None},
    )


def relaxation_from(times: Numbers) -> Relaxation | None:
    if times is None:
        return None
    if len(times) not in (0, 4, 6):
        raise InputError(
            f"Give TE, TR, tissue T1 and T2 and, if you wish, blood T1 and T2, not {len(times)} times."
        )
    return Relaxation(*times) if len(times) else None
