"""The IVIM signal, the bounds on its parameters, and the correction of f for relaxation."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from oncomri.errors import InputError

# mm²/s. Beyond these a value is in another unit: free water has D = 0.003.
_HIGHEST_D, HIGHEST_D_STAR = 0.05, 5.0


def signal(b: ArrayLike, d: ArrayLike, f: ArrayLike, d_star: ArrayLike, s0: ArrayLike = 1.0) -> np.ndarray:
    """S = S0·(f·exp(−b·D*) + (1 − f)·exp(−b·D)), with b in s/mm² and D and D* in mm²/s.

    The parameters broadcast together, and the axis of `b` comes first, as in an exam.
    """
    d, f, d_star, s0 = np.broadcast_arrays(d, f, d_star, s0)
    rate = -np.asarray(b, float)
    fast, slow = np.exp(np.multiply.outer(rate, d_star)), np.exp(np.multiply.outer(rate, d))
    return s0 * (f * fast + (1 - f) * slow)


@dataclass(frozen=True)
class Bounds:
    """(lowest, highest) of D and D* in mm²/s, and of f as a fraction. D* starts where D ends, or above."""

    d: tuple[float, float] = (0.0, 4e-3)
    f: tuple[float, float] = (0.0, 1.0)
    d_star: tuple[float, float] = (5e-3, 0.5)

    def __post_init__(self) -> None:
        for field, name, top, unit in (
            ("d", "D", _HIGHEST_D, "in mm²/s, such as 0.003"),
            ("f", "f", 1.0, "as a fraction, not a percentage"),
            ("d_star", "D*", HIGHEST_D_STAR, "in mm²/s, such as 0.2"),
        ):
            try:
                low, high = map(float, getattr(self, field))
            except (TypeError, ValueError):
                raise InputError(f"The bounds of {name} must be two numbers: lowest, highest.") from None
            if not 0 <= low < high:
                raise InputError(
                    f"The bounds of {name} must rise from 0 or more, not be {low:g} to {high:g}."
                )
            if high > top:
                raise InputError(f"The upper bound of {name} is {high:g}. Give it {unit}.")
            object.__setattr__(self, field, (low, high))
        if self.d_star[0] < self.d[1]:
            raise InputError(
                f"D reaches {self.d[1]:g} mm²/s and D* starts at {self.d_star[0]:g}, so the two could swap. "
                "Lower the upper bound of D, or raise the lower bound of D*."
            )


PRESETS = {
    "default": Bounds(),
    "pancreas": Bounds((0.5e-3, 6e-3), (0.001, 0.99), (6e-3, 0.2)),
    "liver": Bounds((0.0, 3e-3), (0.0, 0.7), (0.01, 0.5)),
    "kidney": Bounds((0.0, 4e-3), (0.0, 0.7), (6e-3, 0.3)),
    "prostate": Bounds((0.0, 3e-3), (0.0, 0.5), (4e-3, 0.1)),
    "breast": Bounds((0.0, 3e-3), (0.0, 0.5), (4e-3, 0.1)),
    "brain": Bounds((0.0, 3.5e-3), (0.0, 0.4), (4e-3, 0.1)),
}


@dataclass(frozen=True)
class Relaxation:
    """The times, in ms, that turn the signal fraction f into a blood volume fraction (Lemke et al. 2010)."""

    te: float
    tr: float
    t1_tissue: float
    t2_tissue: float
    t1_blood: float = 1932.0
    t2_blood: float = 275.0

    def __post_init__(self) -> None:
        for field, name, least in (
            ("te", "TE", 5),
            ("tr", "TR", 100),
            ("t1_tissue", "The tissue's T1", 50),
            ("t2_tissue", "The tissue's T2", 5),
            ("t1_blood", "Blood's T1", 50),
            ("t2_blood", "Blood's T2", 5),
        ):
            value = float(getattr(self, field))
            if not least <= value <= 100_000:
                raise InputError(f"{name} is {value:g}. Give it in ms, from {least} to 100,000.")
            object.__setattr__(self, field, value)
        if self.te >= min(self.tr, 20 * self.t2_tissue, 20 * self.t2_blood):
            raise InputError(f"A TE of {self.te:g} ms leaves no signal with this TR and T2. Check the times.")

    def blood_fraction(self, f: np.ndarray) -> np.ndarray:
        tissue = -math.expm1(-self.tr / self.t1_tissue) * math.exp(-self.te / self.t2_tissue)
        blood = -math.expm1(-self.tr / self.t1_blood) * math.exp(-self.te / self.t2_blood)
        return f * tissue / (f * tissue + (1 - f) * blood)


RELAXATIONS = {"pancreas": Relaxation(te=45, tr=5000, t1_tissue=725, t2_tissue=43)}
