"""The fitted maps, their uncertainty, and how they were made."""

from dataclasses import dataclass, field, fields, is_dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oncomri.errors import InputError
from oncomri.ivim.model import Bounds, Relaxation
from oncomri.maps import Quantity
from oncomri.series import checked_mask

MAPS = ("d", "f", "d_star", "s0", "d_sd", "f_sd", "d_star_sd", "s0_sd", "residual")
# Each key is also the map's attribute in an IVIMFit.
QUANTITIES = {
    quantity.key: quantity
    for quantity in (
        Quantity("d", "D", "mm²/s", (0.0, 3e-3), "viridis"),
        Quantity("f", "f", "", (0.0, 0.5), "inferno"),
        Quantity("d_star", "D*", "mm²/s", (0.0, 0.2), "plasma"),
        Quantity("s0", "S0", ""),
        Quantity("f_blood", "Blood fraction", "", (0.0, 0.3), "inferno"),
        Quantity("d_sd", "D uncertainty", "mm²/s", (0.0, 6e-4), "magma"),
        Quantity("f_sd", "f uncertainty", "", (0.0, 0.15), "magma"),
        Quantity("d_star_sd", "D* uncertainty", "mm²/s", (0.0, 0.15), "magma"),
        Quantity("s0_sd", "S0 uncertainty", "", colours="magma"),
        Quantity("residual", "Residual", "", colours="magma"),
    )
}
PARAMETERS = ("d", "f", "d_star", "s0")


class State(IntEnum):
    FITTED = 0
    AT_BOUND = 1
    NO_SIGNAL = 2
    OUTSIDE = 3
    UNMEASURED = 4


_REASONS = {
    State.UNMEASURED: "not measured",
    State.OUTSIDE: "outside the mask",
    State.NO_SIGNAL: "signal at too few b-values",
}


@dataclass(frozen=True, eq=False)
class IVIMFit:
    """`d` and `d_star` in mm²/s, the signal fraction `f`, `s0`, and the SD of each: float32 (k, j, i).

    `residual` is the root mean square misfit of the images, in signal units. Maps are NaN where unfitted.
    `left_out` lists the b-values that were not used, and `noise` is the SD of one acquisition, if known.
    """

    d: np.ndarray = field(repr=False)
    f: np.ndarray = field(repr=False)
    d_star: np.ndarray = field(repr=False)
    s0: np.ndarray = field(repr=False)
    d_sd: np.ndarray = field(repr=False)
    f_sd: np.ndarray = field(repr=False)
    d_star_sd: np.ndarray = field(repr=False)
    s0_sd: np.ndarray = field(repr=False)
    residual: np.ndarray = field(repr=False)
    state: np.ndarray = field(repr=False)
    ijk_to_ras: np.ndarray = field(repr=False)
    method: str
    bounds: Bounds
    bvalues: tuple[float, ...]
    left_out: tuple[float, ...]
    averages: tuple[float, ...] | None
    fixed_d_star: float | None
    modes: bool
    noise: float | None
    noise_given: bool
    learnt_from: str | None
    relaxation: Relaxation | None

    @cached_property
    def f_blood(self) -> np.ndarray | None:
        """The blood volume fraction, if relaxation times were given."""
        return None if self.relaxation is None else self.relaxation.blood_fraction(self.f)

    @property
    def fitted(self) -> np.ndarray:
        return self.state <= State.AT_BOUND.value

    @property
    def at_bound(self) -> np.ndarray:
        """Where D, f or D* ended at a bound."""
        return self.state == State.AT_BOUND.value

    @property
    def unfitted(self) -> dict[str, int]:
        counts = {
            reason: int(np.count_nonzero(self.state == state.value)) for state, reason in _REASONS.items()
        }
        return {reason: count for reason, count in counts.items() if count}

    def maps(self) -> dict[Quantity, np.ndarray]:
        absent = ("d_star", "d_star_sd") if self.method == "fixed" else ()
        maps = {quantity: getattr(self, key) for key, quantity in QUANTITIES.items() if key not in absent}
        return {quantity: values for quantity, values in maps.items() if values is not None}

    def interval(self, parameter: str) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper maps of the 95% interval of "d", "f", "d_star" or "s0", within the bounds."""
        if parameter not in PARAMETERS:
            raise InputError(f"There is no parameter '{parameter}'. Choose from {', '.join(PARAMETERS)}.")
        value, sd = getattr(self, parameter), getattr(self, f"{parameter}_sd")
        if parameter == "d_star" and self.method == "fixed":
            return value, value
        reach = 1.96
        if self.noise is None and not self.method.startswith("bayesian"):
            from scipy.special import stdtrit

            reach = float(stdtrit(len(self.bvalues) - (3 if self.method == "fixed" else 4), 0.975))
        if parameter == "d_star":
            width = sd / value
            if self.method == "bayesian-lin":
                # The log-normal distribution with this mean and SD.
                width = np.sqrt(np.log1p(width * width))
                value = value if self.modes else value * np.exp(-0.5 * width * width)
            low, high = value * np.exp(-reach * width), value * np.exp(reach * width)
        else:
            low, high = value - reach * sd, value + reach * sd
        limits = getattr(self.bounds, parameter, (0, np.inf))
        return low.clip(*limits), high.clip(*limits)

    def updated(self, other: "IVIMFit", where: ArrayLike | None = None) -> "IVIMFit":
        """This fit with the voxels in `where` taken from `other`: by default, all that `other` was given."""
        if other.state.shape != self.state.shape or other._request() != self._request():
            raise InputError("Only fits of one exam with the same method and options can be merged.")
        chosen = (
            other.state <= State.NO_SIGNAL.value if where is None else checked_mask(where, self.state.shape)
        )
        voxels = np.flatnonzero(chosen)
        merged = {name: getattr(self, name).copy() for name in (*MAPS, "state")}
        for name, values in merged.items():
            values.put(voxels, getattr(other, name).take(voxels))
        return replace(self, **merged)

    def within(self, mask: ArrayLike) -> "IVIMFit":
        """This fit as if only `mask` had been given."""
        keep = checked_mask(mask, self.state.shape)
        maps: dict[str, Any] = {name: np.where(keep, getattr(self, name), np.nan) for name in MAPS}
        return replace(self, **maps, state=np.maximum(self.state, ~keep * np.uint8(State.OUTSIDE)))

    def summary(self) -> str:
        """The method in words."""
        name = self.method + (" (marginal modes)" if self.modes else "")
        parts = [
            f"{name} on {len(self.bvalues)} images, b = {min(self.bvalues):g} to {max(self.bvalues):g} s/mm²"
        ]
        if self.left_out:
            parts.append(f"b = {', '.join(f'{b:g}' for b in self.left_out)} left out")
        if self.fixed_d_star:
            parts.append(f"D* held at {self.fixed_d_star:g} mm²/s")
        elif min(self.bvalues) > 0:
            parts.append(f"D* up to {self.bounds.d_star[1]:.3g} mm²/s")
        if self.learnt_from and self.method != "mle":
            parts.append(f"prior from {self.learnt_from}")
        if self.noise:
            parts.append(f"noise {self.noise:.3g}, {'as given' if self.noise_given else 'from residuals'}")
        return "; ".join(parts)

    def settings(self) -> dict[str, Any]:
        """Everything but the maps and their grid, ready for JSON."""
        return self._request() | {"unfitted": self.unfitted}

    def _request(self) -> dict[str, Any]:
        values: dict[str, Any] = {
            entry.name: getattr(self, entry.name) for entry in fields(self) if entry.repr
        }
        return {name: vars(value).copy() if is_dataclass(value) else value for name, value in values.items()}
