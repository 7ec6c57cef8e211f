"""Lays one or more stations on a single grid, and reads them into it."""

from dataclasses import dataclass

import numpy as np

from oncomri.blocks import Progress
from oncomri.errors import InputError
from oncomri.io.dicom.model import Frame, sentence, series_names
from oncomri.io.dicom.pixels import fill, signal_dtype
from oncomri.io.dicom.stacks import Stack
from oncomri.io.image import LPS_TO_RAS
from oncomri.io.limits import MAX_STATION_SPREAD, allocate, check_size
from oncomri.wording import counted

# Of a voxel. A station this close to the grid is copied, not interpolated.
_ON_GRID = 0.05


@dataclass(frozen=True, eq=False)
class Placed:
    """A station's first voxel lies `fraction` of a voxel past the start of `box`, along k, j and i."""

    stack: Stack
    box: tuple[slice, ...]
    fraction: np.ndarray


class Grid:
    """The smallest grid that holds the stations, on the lattice that most of their slices share."""

    def __init__(self, stacks: list[Stack], axes: np.ndarray) -> None:
        self.stacks = stacks
        self.frames = [frame for stack in stacks for frame in stack.frames]
        self.name = sentence(series_names(self.frames))
        spacing = np.array([self._step(), *stacks[0].plane.spacing])
        sizes = np.array([(len(stack.slices), *stack.plane[2:]) for stack in stacks])
        offsets = np.array([stack.origin[::-1] for stack in stacks]) / spacing
        apart = offsets[:, None] - offsets
        anchor = np.argmax((np.abs(apart - apart.round()) <= _ON_GRID).all(axis=2) @ sizes[:, 0])
        offsets = apart[:, anchor]
        # Not round(), which sends halves now up and now down, and would open gaps between stations.
        starts = np.floor(offsets + 0.5 + _ON_GRID / 10)
        fractions = np.where(np.abs(offsets - starts) <= _ON_GRID, 0.0, offsets - starts)
        low = starts.min(axis=0)
        self.shape = (len(stacks[0].slices[0]), *map(int, (starts + sizes).max(axis=0) - low))
        check_size(self.shape, self.name)
        spread = np.ptp(starts, axis=0) * spacing
        if spread.max() > MAX_STATION_SPREAD:
            raise InputError(
                f"{self.name} has parts {spread.max():,.0f} mm apart; the limit is {MAX_STATION_SPREAD:,}. "
                "A position may be damaged: export the series again."
            )
        # Axial stations follow each other along k, and coronal ones along j.
        self._along = int(np.argmax(spread))
        self._placed = [
            Placed(
                stack,
                tuple(slice(int(a), int(a + n)) for a, n in zip(start - low, size, strict=True)),
                fraction,
            )
            for stack, start, size, fraction in zip(stacks, starts, sizes, fractions, strict=True)
        ]
        ijk_to_lps = np.eye(4)
        ijk_to_lps[:3, :3] = axes * spacing[::-1]
        ijk_to_lps[:3, 3] = axes @ (stacks[anchor].origin + (low * spacing)[::-1])
        self.ijk_to_ras = LPS_TO_RAS @ ijk_to_lps + 0.0

    def _step(self) -> float:
        longest = max(self.stacks, key=lambda stack: len(stack.slices))
        step = longest.step or self.frames[0].protocol.slice_spacing or 1.0
        for stack in self.stacks:
            if stack.step and abs(stack.step - step) * (len(stack.slices) - 1) > 0.1 * step:
                raise InputError(
                    f"{self.name} has unequal slice spacing: {step:.3g} mm in one part and "
                    f"{stack.step:.3g} mm in another. Slices may be missing; if not, open each part alone."
                )
        return step

    def notes(self) -> list[str]:
        notes = list(dict.fromkeys(frame.note for frame in self.frames if frame.note))
        if len(self._placed) == 1:
            return notes
        cover = np.zeros(self.shape[1 + self._along], int)
        for placed in self._placed:
            cover[placed.box[self._along]] += 1
        notes.append(f"{len(self._placed)} stations were joined into one volume.")
        if cover.max() > 1:
            notes.append("Where stations overlap, each voxel comes from the one whose end is farther away.")
        if missing := int((cover == 0).sum()):
            noun = ("slice", "row", "column")[self._along]
            notes.append(f"No image covers {counted(missing, noun)}, in a gap or missing; left unmeasured.")
        if shifted := sum(bool(placed.fraction.any()) for placed in self._placed):
            notes.append(f"Linear interpolation moved {counted(shifted, 'station')} onto the common grid.")
        return notes

    def read(self, progress: Progress | None) -> tuple[np.ndarray, np.ndarray | None]:
        """The signal, and the mask of what was measured if that is not everything."""
        signal = allocate(self.shape, signal_dtype(self.frames), self.name)
        done = 0

        def on_frames(count: int) -> None:
            nonlocal done
            done += count
            if progress:
                progress(done / len(self.frames))

        if len(self._placed) == 1:
            fill(_places(self.stacks[0], signal), on_frames)
            return signal, None
        owner = self._owners()
        for number, placed in enumerate(self._placed):
            owned = owner[placed.box] == number
            station = allocate((len(signal), *owned.shape), signal.dtype, self.name)
            fill(_places(placed.stack, station), on_frames)
            for target, volume in zip(signal, station, strict=True):
                np.copyto(target[placed.box], _shifted(volume, placed.fraction), "unsafe", owned)
        measured = owner >= 0
        return signal, None if measured.all() else measured

    def _owners(self) -> np.ndarray:
        """The station for each voxel, or -1. Averaging overlaps would blur motion and change the noise."""
        claims = [
            (min(n - span.start, span.stop - 1 - n), number, n)
            for number, span in enumerate(placed.box[self._along] for placed in self._placed)
            for n in range(span.start, span.stop)
        ]
        owner = np.full(self.shape[1:], -1, np.int32)
        for _, number, n in sorted(claims):
            box = list(self._placed[number].box)
            box[self._along] = slice(n, n + 1)
            owner[tuple(box)] = number
        return owner


def _places(stack: Stack, signal: np.ndarray) -> list[tuple[Frame, np.ndarray]]:
    return [(frame, signal[n, k]) for k, frames in enumerate(stack.slices) for n, frame in enumerate(frames)]


def _shifted(volume: np.ndarray, fraction: np.ndarray) -> np.ndarray:
    """The volume moved by at most half a voxel along each axis. Its edges hold their value."""
    if not fraction.any():
        return volume
    moved = volume.astype(np.float32)
    for axis in np.flatnonzero(fraction):
        neighbours = np.arange(moved.shape[axis]) - int(np.sign(fraction[axis]))
        moved += np.float32(abs(fraction[axis])) * (moved.take(neighbours, axis, mode="clip") - moved)
    return moved if volume.dtype.kind == "f" else np.rint(moved)
