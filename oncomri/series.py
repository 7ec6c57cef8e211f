"""Exams as arrays, geometry and acquisition values, checked once.

Arrays are in Slicer's order, (k, j, i), with the measurement axis first. Positions are RAS, in mm.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oncomri.errors import InputError

# s/mm². A highest b outside this range is a wrong unit, not a protocol.
PLAUSIBLE_HIGHEST_B = (15.0, 100_000.0)
# s, between frames: first-pass perfusion at one end, delayed phases at the other.
PLAUSIBLE_FRAME_INTERVAL = (0.25, 600.0)
# ms
PLAUSIBLE_TR = (0.5, 1000.0)


@dataclass(frozen=True)
class Source:
    """Where a series was read from. Only `notes` is free of patient detail and may go into a report."""

    description: str = ""
    dicom_files: tuple[Path, ...] = field(default=(), repr=False)
    instance_uids: tuple[str, ...] = field(default=(), repr=False)
    notes: tuple[str, ...] = ()


class _Series:
    signal: np.ndarray
    ijk_to_ras: np.ndarray
    measured: np.ndarray | None

    def _store(self, **values: Any) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def _store_images(
        self, signal: ArrayLike, ijk_to_ras: ArrayLike | None, measured: ArrayLike | None
    ) -> None:
        self._store(signal=_checked_signal(signal), ijk_to_ras=checked_geometry(ijk_to_ras))
        self._store(measured=None if measured is None else checked_mask(measured, self.shape, "measured"))

    @property
    def shape(self) -> tuple[int, ...]:
        """The grid, (k, j, i)."""
        return self.signal.shape[1:]

    @property
    def spacing(self) -> np.ndarray:
        """Voxel spacing in mm, in array order (k, j, i)."""
        return voxel_spacing(self.ijk_to_ras)

    def usable(self, mask: ArrayLike | None) -> np.ndarray | None:
        """The measured voxels inside `mask`, or None if that is no restriction."""
        if mask is None:
            return self.measured
        inside = checked_mask(mask, self.shape)
        return inside if self.measured is None else inside & self.measured


@dataclass(frozen=True, eq=False, init=False)
class DWISeries(_Series):
    """A diffusion exam: `signal` (n, k, j, i) in its input's dtype, and `bvalues` (n,) in s/mm².

    `directions` (n, 3) are unit gradients in RAS, zero for a b = 0 or a trace image. `averages` (n,) counts
    the acquisitions behind each image. `measured` (k, j, i) is False in space that no station covers.
    Without `ijk_to_ras`, voxels are 1 mm cubes.
    """

    signal: np.ndarray = field(repr=False)
    bvalues: np.ndarray
    directions: np.ndarray | None = field(repr=False)
    ijk_to_ras: np.ndarray
    averages: np.ndarray | None
    measured: np.ndarray | None = field(repr=False)
    source: Source

    def __init__(
        self,
        signal: ArrayLike,
        bvalues: ArrayLike,
        directions: ArrayLike | None = None,
        ijk_to_ras: ArrayLike | None = None,
        averages: ArrayLike | None = None,
        measured: ArrayLike | None = None,
        source: Source | None = None,
    ) -> None:
        self._store_images(signal, ijk_to_ras, measured)
        count = len(self.signal)
        self._store(
            bvalues=checked_bvalues(bvalues, count),
            directions=None if directions is None else _checked_directions(directions, count),
            averages=None if averages is None else checked_averages(averages, count),
            source=source or Source(),
        )

    def select(self, bvalues: Iterable[float]) -> "DWISeries":
        """The images at these b-values. A value matches within 1%, or 2 s/mm², of what was acquired."""
        keep = matching_bvalues(self.bvalues, bvalues)
        if keep.all():
            return self
        return replace(
            self,
            signal=self.signal[keep],
            bvalues=self.bvalues[keep],
            directions=None if self.directions is None else self.directions[keep],
            averages=None if self.averages is None else self.averages[keep],
        )


@dataclass(frozen=True, eq=False)
class FlipAngleSeries:
    """Pre-contrast volumes for T1 mapping, on the grid of their dynamic series."""

    signal: np.ndarray = field(repr=False)
    flip_angles: np.ndarray
    tr: float


@dataclass(frozen=True, eq=False, init=False)
class DCESeries(_Series):
    """A dynamic exam: `signal` (n, k, j, i), `times` (n,) in s, `flip_angle` in degrees and `tr` in ms.

    `flip_angle` and `tr` are None where the input does not say.
    """

    signal: np.ndarray = field(repr=False)
    times: np.ndarray
    flip_angle: float | None
    tr: float | None
    ijk_to_ras: np.ndarray
    vfa: FlipAngleSeries | None
    measured: np.ndarray | None = field(repr=False)
    source: Source

    def __init__(
        self,
        signal: ArrayLike,
        times: ArrayLike,
        flip_angle: float | None = None,
        tr: float | None = None,
        ijk_to_ras: ArrayLike | None = None,
        vfa: FlipAngleSeries | None = None,
        measured: ArrayLike | None = None,
        source: Source | None = None,
    ) -> None:
        self._store_images(signal, ijk_to_ras, measured)
        if vfa is not None and vfa.signal.shape != (len(vfa.flip_angles), *self.shape):
            raise InputError(
                f"The flip-angle volumes have shape {vfa.signal.shape}; they need one volume of "
                f"{self.shape} for each of their {len(vfa.flip_angles)} angles."
            )
        self._store(
            times=checked_times(times, len(self.signal)),
            flip_angle=None if flip_angle is None else checked_flip_angle(flip_angle),
            tr=None if tr is None else checked_tr(tr),
            vfa=vfa,
            source=source or Source(),
        )


def flip_angle_series(
    images: Sequence[np.ndarray], flip_angles: ArrayLike, tr: float | None
) -> FlipAngleSeries:
    """From volumes and values that the user gives."""
    angles = _one_per_image(flip_angles, len(images), "flip angles")
    if tr is None:
        raise InputError(
            "The flip-angle volumes need their TR, which the exam does not state. Give it in ms."
        )
    return FlipAngleSeries(np.stack(images), np.array(list(map(checked_flip_angle, angles))), checked_tr(tr))


def matching_bvalues(acquired: np.ndarray, chosen: Iterable[float]) -> np.ndarray:
    """Which images are at the chosen b-values."""
    keep = np.zeros(len(acquired), bool)
    for wanted in chosen:
        distance = np.abs(acquired - wanted)
        if not distance.min() <= max(0.01 * wanted, 2.0):
            raise InputError(
                f"The exam has no image at b = {wanted:g} s/mm². Choose from {describe(acquired)}."
            )
        # Low b-values such as 0, 1 and 2 are distinct, so only the nearest of them counts.
        keep |= distance <= max(0.01 * wanted, distance.min())
    if not keep.any():
        raise InputError(f"No b-value was chosen. Choose from {describe(acquired)}.")
    return keep


def voxel_spacing(ijk_to_ras: np.ndarray) -> np.ndarray:
    """Spacing in mm, in array order (k, j, i)."""
    return np.linalg.norm(ijk_to_ras[:3, :3], axis=0)[::-1]


def voxel_ml(ijk_to_ras: np.ndarray) -> float:
    return abs(float(np.linalg.det(ijk_to_ras[:3, :3]))) / 1000


def describe(values: ArrayLike) -> str:
    """Distinct values with their repeats, such as "50 ×3, 800"."""
    distinct, counts = np.unique(np.asarray(values), return_counts=True)
    return ", ".join(f"{v:g} ×{n}" if n > 1 else f"{v:g}" for v, n in zip(distinct, counts, strict=True))


def checked_mask(mask: ArrayLike, shape: tuple[int, ...], name: str = "mask") -> np.ndarray:
    array = np.asarray(mask)
    if array.shape != shape:
        raise InputError(
            f"The {name} has shape {array.shape}, but the exam's grid is {shape}. "
            "Resample it to that grid, in (k, j, i) order."
        )
    return array if array.dtype == bool else array > 0


def checked_bvalues(bvalues: ArrayLike, count: int) -> np.ndarray:
    values = _one_per_image(bvalues, count, "b-values")
    if values.min() < 0:
        raise InputError(f"A b-value cannot be negative, but one is {values.min():g}.")
    highest = values.max()
    if highest > PLAUSIBLE_HIGHEST_B[1]:
        raise InputError(
            f"The highest b-value is {highest:g}, which looks like s/m². Divide by 1,000,000 to get s/mm²."
        )
    if 0 < highest < PLAUSIBLE_HIGHEST_B[0]:
        raise InputError(
            f"The highest b-value is {highest:g}, which looks like ms/µm² or an image number. "
            "Give b-values in s/mm² (1 ms/µm² is 1000 s/mm²)."
        )
    return values


def checked_averages(averages: ArrayLike, count: int) -> np.ndarray:
    values = _one_per_image(averages, count, "numbers of averages")
    if values.min() <= 0:
        raise InputError(f"The number of averages must be positive, but one is {values.min():g}.")
    return values


def checked_times(times: ArrayLike, count: int) -> np.ndarray:
    values = _one_per_image(times, count, "frame times")
    intervals = np.diff(values)
    if not len(intervals):
        return values
    if intervals.min() <= 0:
        frame = int(np.argmax(intervals <= 0))
        raise InputError(
            f"Frame times must rise, but frame {frame + 2} is at {values[frame + 1]:g} s "
            f"and frame {frame + 1} at {values[frame]:g} s."
        )
    usual = float(np.median(intervals))
    if not PLAUSIBLE_FRAME_INTERVAL[0] <= usual <= PLAUSIBLE_FRAME_INTERVAL[1]:
        unit = "minutes" if usual < PLAUSIBLE_FRAME_INTERVAL[0] else "milliseconds"
        raise InputError(f"Frames are {usual:g} apart, which looks like {unit}. Give the times in seconds.")
    return values


def _numbers(values: ArrayLike, name: str) -> np.ndarray:
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {name} must be numbers: {error}.") from None
    if not np.isfinite(array).all():
        raise InputError(f"The {name} must all be given and finite.")
    array.flags.writeable = False
    return array


def _one_per_image(values: ArrayLike, count: int, name: str) -> np.ndarray:
    array = _numbers(values, name)
    if array.size != count or np.squeeze(array).ndim > 1:
        raise InputError(f"There are {array.size} {name} for {count} images. Give one for each image.")
    return array.reshape(count)


def _checked_signal(signal: ArrayLike) -> np.ndarray:
    array = np.asarray(signal)
    if array.ndim != 4 or not array.size:
        raise InputError(
            f"The signal must have shape (images, k, j, i) with no empty axis, not {array.shape}."
        )
    if array.dtype.kind not in "iuf":
        raise InputError(f"The signal must hold real numbers, not {array.dtype}. Give magnitude images.")
    return array


def checked_geometry(ijk_to_ras: ArrayLike | None) -> np.ndarray:
    matrix = _numbers(np.eye(4) if ijk_to_ras is None else ijk_to_ras, "entries of ijk_to_ras")
    if matrix.shape != (4, 4) or not np.allclose(matrix[3], [0, 0, 0, 1]):
        raise InputError("ijk_to_ras must be a 4 × 4 matrix whose last row is 0, 0, 0, 1.")
    if np.linalg.matrix_rank(matrix[:3, :3]) < 3:
        raise InputError("ijk_to_ras is singular: a voxel spacing is zero, or two axes are parallel.")
    return matrix


def _checked_directions(directions: ArrayLike, count: int) -> np.ndarray:
    vectors = _numbers(directions, "gradient directions")
    if vectors.shape != (count, 3):
        raise InputError(f"The gradient directions have shape {vectors.shape}; they need ({count}, 3).")
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.divide(vectors, lengths, out=np.zeros_like(vectors), where=lengths > 1e-6)


def checked_flip_angle(flip_angle: float) -> float:
    if not 1 <= flip_angle <= 180:
        raise InputError(f"The flip angle is {flip_angle:g}. Give it in degrees, from 1 to 180, not radians.")
    return float(flip_angle)


def checked_tr(tr: float) -> float:
    if not PLAUSIBLE_TR[0] <= tr <= PLAUSIBLE_TR[1]:
        cause = "seconds" if tr < PLAUSIBLE_TR[0] else "the time between frames"
        raise InputError(f"TR is {tr:g}, which looks like {cause}. Give the time between pulses, in ms.")
    return float(tr)
