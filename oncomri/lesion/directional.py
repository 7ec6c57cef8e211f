"""ADC and augmented ADC for each gradient direction, from two b-values."""

from collections.abc import Sequence

import numpy as np

from oncomri.blocks import slabs
from oncomri.errors import InputError
from oncomri.grids import Box
from oncomri.maps import Quantity
from oncomri.series import DWISeries, describe

PAPER_BVALUES = (0.0, 800.0)
# s/mm². Up to this, a b-value is a scanner's way to write 0, and its gradient has no effect.
UNWEIGHTED_B = 10.0
# The cosine of 2.6°.
_SAME_DIRECTION = 0.999


def same_b(first: float | np.ndarray, second: float) -> np.ndarray:
    """Whether these are one nominal b-value. Scanners write each direction's own, a little off."""
    return np.abs(first - second) <= max(0.03 * second, 2.0)


class Maps:
    """ADC = ln(S_low / S_high) / (b_high − b_low), in mm²/s, and auADC = S_low · ADC.

    `bvalues` are the lowest b and the b nearest 800 unless a pair is given. `directions` (d, 3) is one row of
    zeros if the exam names none. Voxels are computed when asked for, so making this costs nothing.
    """

    def __init__(self, dwi: DWISeries, bvalues: Sequence[float] | None = None) -> None:
        self.dwi = dwi
        low, high = _shells(dwi.bvalues, bvalues)
        b_low, b_high = (float(np.median(dwi.bvalues[rows])) for rows in (low, high))
        self.bvalues = (b_low, b_high)
        vectors = np.zeros((len(dwi.bvalues), 3)) if dwi.directions is None else dwi.directions
        self._high = _by_direction(high, vectors) or [high]
        self.directions = vectors[[rows[0] for rows in self._high]]
        along = np.abs(self.directions @ vectors[low].T) > _SAME_DIRECTION
        self._low = [low[own] if own.any() and b_low > UNWEIGHTED_B else low for own in along]
        self._weights = np.ones(len(dwi.bvalues)) if dwi.averages is None else dwi.averages

    def __len__(self) -> int:
        return len(self.directions)

    @property
    def names(self) -> list[str]:
        if not self.directions.any():
            return ["Trace"]
        return [f"Direction {number + 1}" for number in range(len(self))]

    @property
    def notes(self) -> list[str]:
        """How the exam falls short of the method's."""
        notes = []
        low, high = self.bvalues
        if len(self._high[0]) > 1 and not self.directions.any():
            notes.append(
                f"The {len(self._high[0])} images at b = {high:g} s/mm² name no gradient direction, so they "
                "are averaged and SDAC is missing. Load the exam from DICOM, or with its .bvec file."
            )
        elif len(self) == 1:
            notes.append(
                f"The exam has only a trace image or one direction at b = {high:g}: SDAC is missing."
            )
        elif len(self) != 3:
            notes.append(f"The exam has {len(self)} directions, not the method's 3. ACMB is 3 × their mean.")
        if low > UNWEIGHTED_B or not same_b(high, PAPER_BVALUES[1]):
            notes.append(
                f"The ADC is from b = {low:g} and {high:g}; the published cut is for 0 and 800 s/mm²."
            )
        return notes

    def within(self, direction: int, box: Box) -> tuple[np.ndarray, np.ndarray]:
        """ADC and auADC in `box`: float32, NaN where unmeasured or where a signal is not above 0."""
        shells = self._low[direction], self._high[direction]
        low, high = (self._mean(rows, box) for rows in shells)
        b_low, b_high = (np.average(self.dwi.bvalues[rows], weights=self._weights[rows]) for rows in shells)
        with np.errstate(all="ignore"):
            # Rounding to float32 comes last, so that it cannot change the order of two voxels.
            adc = np.log(np.divide(low, high, dtype=float)) / (b_high - b_low)
            augmented = (low * adc).astype(np.float32)
        known = np.isfinite(augmented) & (low > 0)
        if self.dwi.measured is not None:
            known &= self.dwi.measured[box]
        return np.where(known, adc.astype(np.float32), np.nan), np.where(known, augmented, np.nan)

    def of_direction(self, direction: int) -> dict[Quantity, np.ndarray]:
        """The ADC and the auADC (k, j, i) of one direction, counted from 0."""
        adc, augmented = np.empty((2, *self.dwi.shape), np.float32)
        for slab in slabs(self.dwi.shape):
            adc[slab], augmented[slab] = self.within(direction, (slab,))
        number, name = range(1, len(self) + 1)[direction], self.names[direction].lower()
        return {
            Quantity(f"adc_{number}", f"ADC, {name}", "mm²/s", window=(0.0, 3e-3)): adc,
            Quantity(f"auadc_{number}", f"auADC, {name}", ""): augmented,
        }

    def maps(self) -> dict[Quantity, np.ndarray]:
        return {key: value for n in range(len(self)) for key, value in self.of_direction(n).items()}

    def _mean(self, rows: np.ndarray, box: Box) -> np.ndarray:
        """The mean of repeats, by their numbers of averages. A signal of 0 or less is left out."""
        if len(rows) == 1:
            return self.dwi.signal[rows[0]][box]
        total = weight = np.zeros(())
        for row in rows:
            image = self.dwi.signal[row][box]
            valid = (image > 0) & (image < np.inf)
            total = total + self._weights[row] * np.where(valid, image, 0)
            weight = weight + self._weights[row] * valid
        return np.divide(total, weight, out=np.zeros_like(total), where=weight > 0)


def _shells(acquired: np.ndarray, wanted: Sequence[float] | None) -> tuple[np.ndarray, np.ndarray]:
    """The images at the low b-value and at the high one."""
    listed = f"b = {describe(acquired)} s/mm²"
    if wanted is None:
        low = acquired.min()
        higher = np.sort(acquired[acquired > max(1.1 * low, low + UNWEIGHTED_B)])
        if not len(higher):
            raise InputError(
                f"An ADC needs two distinct b-values, but the exam has {listed}. "
                "Add images at another b-value, or correct the b-values."
            )
        wanted = low, higher[np.abs(higher - PAPER_BVALUES[1]).argmin()]
    if len(wanted) != 2:
        raise InputError(
            f"Give two b-values, a low and a high one, not {len(wanted)}. The exam has {listed}."
        )
    shells = []
    for b in sorted(wanted):
        nearest = acquired[np.abs(acquired - b).argmin()]
        if not same_b(b, nearest):
            raise InputError(f"The exam has no image at b = {b:g} s/mm². It has {listed}.")
        shells.append(np.flatnonzero(same_b(acquired, nearest)))
    if set(shells[0]) & set(shells[1]):
        raise InputError(f"The two b-values must differ. The exam has {listed}.")
    return shells[0], shells[1]


def _by_direction(rows: np.ndarray, vectors: np.ndarray) -> list[np.ndarray]:
    """The images along each axis, in order of first appearance. Trace images belong to none."""
    groups = []
    rows = rows[vectors[rows].any(axis=1)]
    while len(rows):
        along = np.abs(vectors[rows] @ vectors[rows[0]]) > _SAME_DIRECTION
        groups.append(rows[along])
        rows = rows[~along]
    return groups
