"""The fitted maps, and how they were made."""

from copy import deepcopy
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oncomri.dce.kinetics import blank
from oncomri.errors import InputError
from oncomri.maps import Quantity
from oncomri.series import checked_mask

# Each key is also the map's attribute in a DCEFit.
QUANTITIES = {
    quantity.key: quantity
    for quantity in (
        Quantity("ktrans", "Ktrans", "1/min", (0.0, 0.6), "inferno"),
        Quantity("ve", "ve", "", (0.0, 1.0), "viridis"),
        Quantity("vp", "vp", "", (0.0, 0.2), "magma"),
        Quantity("delay", "Delay", "s", (-5.0, 20.0), "plasma"),
        Quantity("iauc60", "IAUC60", "mM·s", (0.0, 40.0), "inferno"),
        Quantity("r_squared", "R²", "", (0.0, 1.0), "viridis"),
        Quantity("rmse", "Residual", "mM", (0.0, 0.1), "magma"),
        Quantity("t1", "T1", "ms", (0.0, 2500.0)),
        Quantity("ktrans_se", "Ktrans uncertainty", "1/min", (0.0, 0.15), "magma"),
        Quantity("ve_se", "ve uncertainty", "", (0.0, 0.2), "magma"),
        Quantity("vp_se", "vp uncertainty", "", (0.0, 0.05), "magma"),
        Quantity("delay_se", "Delay uncertainty", "s", (0.0, 10.0), "magma"),
        Quantity("peak_enhancement", "Peak enhancement", "%", (0.0, 300.0), "inferno"),
        Quantity("early_enhancement", "Early enhancement", "%", (0.0, 300.0), "inferno"),
        Quantity("time_to_peak", "Time to peak", "s", colours="plasma"),
        Quantity("washout", "Washout", "%", (0.0, 60.0), "magma"),
    )
}


class State(IntEnum):
    FITTED = 0
    NO_SOLUTION = 1
    NO_T1 = 2
    AIR = 3
    NO_SIGNAL = 4
    OUTSIDE = 5
    UNMEASURED = 6


REASONS = {
    State.UNMEASURED: "not measured",
    State.OUTSIDE: "outside the mask",
    State.AIR: "air",
    State.NO_SIGNAL: "signal missing in a frame",
    State.NO_T1: "no usable T1 or B1",
    State.NO_SOLUTION: "signal with no solution for the concentration",
}


@dataclass(frozen=True, eq=False, repr=False)
class DCEFit:
    """Maps (k, j, i), float32 and NaN where unfitted, in the units of QUANTITIES.

    A map that the method does not give is None: vp for plain Tofts, the delay if it is not fitted, and all
    but the enhancement maps for slow frames. `chosen` holds the options, and `found` what the data gave.
    """

    state: np.ndarray
    enhancing: np.ndarray
    at_bound: np.ndarray
    ijk_to_ras: np.ndarray
    chosen: dict[str, Any]
    found: dict[str, Any]
    notes: tuple[str, ...] = ()
    ktrans: np.ndarray | None = None
    ve: np.ndarray | None = None
    vp: np.ndarray | None = None
    delay: np.ndarray | None = None
    iauc60: np.ndarray | None = None
    r_squared: np.ndarray | None = None
    rmse: np.ndarray | None = None
    t1: np.ndarray | None = None
    ktrans_se: np.ndarray | None = None
    ve_se: np.ndarray | None = None
    vp_se: np.ndarray | None = None
    delay_se: np.ndarray | None = None
    peak_enhancement: np.ndarray | None = None
    early_enhancement: np.ndarray | None = None
    time_to_peak: np.ndarray | None = None
    washout: np.ndarray | None = None

    def __repr__(self) -> str:
        return f"DCEFit({self.summary()})"

    @property
    def method(self) -> str:
        """One of MODELS, or "enhancement" for slow frames."""
        return self.chosen["method"]

    @property
    def fitted(self) -> np.ndarray:
        return self.state == State.FITTED.value

    @property
    def unfitted(self) -> dict[str, int]:
        counts = {
            reason: int(np.count_nonzero(self.state == state.value)) for state, reason in REASONS.items()
        }
        return {reason: count for reason, count in counts.items() if count}

    def maps(self) -> dict[Quantity, np.ndarray]:
        maps = {quantity: getattr(self, key) for key, quantity in QUANTITIES.items()}
        return {quantity: values for quantity, values in maps.items() if values is not None}

    def updated(self, other: "DCEFit", where: ArrayLike | None = None) -> "DCEFit":
        """This fit with the voxels in `where` taken from `other`: by default, all that `other` was given."""
        if (other.state.shape, other.chosen, other.found) != (self.state.shape, self.chosen, self.found):
            raise InputError("Only fits of one exam with the same options can be merged.")
        taken = other.state < State.OUTSIDE.value if where is None else checked_mask(where, self.state.shape)
        voxels = np.flatnonzero(taken)
        merged = {name: getattr(self, name).copy() for name in (*self._arrays(), "state")}
        for name, values in merged.items():
            values.put(voxels, getattr(other, name).take(voxels))
        return replace(self, **merged)

    def within(self, mask: ArrayLike) -> "DCEFit":
        """This fit as if only `mask` had been given."""
        keep = checked_mask(mask, self.state.shape)
        maps: dict[str, Any] = {n: np.where(keep, getattr(self, n), blank(n, ())) for n in self._arrays()}
        return replace(self, **maps, state=np.maximum(self.state, ~keep * np.uint8(State.OUTSIDE)))

    def summary(self) -> str:
        """The method in words."""
        chosen, found = self.chosen, self.found
        if self.method == "enhancement":
            return (
                f"Enhancement maps only, from {found['frames']} frames {found['frame_interval']:.0f} s apart"
            )
        return (
            f"{self.method.capitalize()} Tofts{' with delay' * chosen['fit_delay']} "
            f"on {found['frames']} frames; "
            f"input from {chosen['aif']}; bolus at {found['arrival']:.1f} s; T1 from {chosen['t1']}; "
            f"haematocrit {chosen['haematocrit']:g}; relaxivity {chosen['relaxivity']:g} /mM/s"
        )

    def settings(self) -> dict[str, Any]:
        """Ready for JSON: the user's choices, which two visits should share, and under "found" all else."""
        return deepcopy(self.chosen | {"found": self.found | {"unfitted": self.unfitted}})

    def _arrays(self) -> list[str]:
        return [*(quantity.key for quantity in self.maps()), "enhancing", "at_bound"]
