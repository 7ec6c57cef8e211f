"""Arranges and reads one diffusion exam."""

from collections import Counter
from collections.abc import Hashable

import numpy as np
from numpy.typing import ArrayLike

from oncomri.blocks import Progress
from oncomri.errors import InputError
from oncomri.io.dicom import vendors
from oncomri.io.dicom.candidate import Candidate
from oncomri.io.dicom.model import NO_DIRECTION, Frame, acquisition_order, series_names
from oncomri.io.dicom.series import Snap
from oncomri.io.dicom.stacks import Label, Stack, stacks_of
from oncomri.io.dicom.stations import Grid
from oncomri.io.exams import Given, settled_bvalues
from oncomri.io.image import LPS_TO_RAS
from oncomri.series import DWISeries, describe


class DiffusionExam(Candidate):
    """Its parts are its stations, or hold several each."""

    kind = "dwi"

    def arrange(self) -> tuple[tuple[int, ...], ArrayLike | None]:
        same_b, same_direction = Snap(absolute=0.01, relative=1e-3), Snap(absolute=0.02)

        def label(frame: Frame) -> Hashable:
            return same_b(self._b(frame)), same_direction(*frame.direction or NO_DIRECTION)

        self._axes = self.parts[0].setting[0].axes
        stacks = [stack for part in self.parts for stack in stacks_of(part.frames, self._axes, label)]
        reference = sorted(
            min(stacks, key=lambda s: acquisition_order(s.slices[0][0])).slices[0], key=acquisition_order
        )
        if all(self._b(frame) is not None for frame in reference):
            reference.sort(key=lambda frame: self._b(frame) or 0)
        self._volumes = reference
        self._grid = Grid([self._matched(stack, label) for stack in stacks], self._axes)
        found = [self._b(frame) for frame in reference]
        self._found = None if None in found else np.array(found)
        return self._grid.shape, self._found

    def _b(self, frame: Frame) -> float | None:
        omitted = frame.b is None and frame.protocol.vendor in vendors.OMIT_ZERO_B
        return 0.0 if omitted and any(self.parts[0].bvalues) else frame.b

    def _matched(self, stack: Stack, label: Label) -> Stack:
        """The stack with its volumes in the exam's order."""
        mine, wanted = ([label(frame) for frame in frames] for frames in (stack.slices[0], self._volumes))
        if Counter(mine) != Counter(wanted):
            held = [
                describe([self._b(f) or 0 for f in frames]) for frames in (stack.slices[0], self._volumes)
            ]
            difference = (
                f"b = {held[0]} and another b = {held[1]}" if held[0] != held[1] else "other directions"
            )
            raise InputError(
                f"The stations of {series_names(self.frames)} differ: one has {difference}. Images may be "
                "missing: copy or export the whole exam again, or open one station by itself."
            )
        waiting: dict[Hashable, list[int]] = {}
        for n, key in reversed(list(enumerate(mine))):
            waiting.setdefault(key, []).append(n)
        return stack.reordered([waiting[key].pop() for key in wanted])

    def read(self, given: Given, progress: Progress | None) -> DWISeries:
        bvalues = settled_bvalues(given.bvalues, self._found, len(self._volumes), self.name)
        order = np.argsort(bvalues, kind="stable").tolist()
        grid = Grid([stack.reordered(order) for stack in self._grid.stacks], self._axes)
        volumes = [self._volumes[n] for n in order]
        directions = np.array([frame.direction or NO_DIRECTION for frame in volumes]) @ LPS_TO_RAS[:3, :3]
        directions[bvalues[order] == 0] = 0
        signal, measured = grid.read(progress)
        return DWISeries(
            signal,
            bvalues[order],
            directions + 0.0 if directions.any() else None,
            grid.ijk_to_ras,
            _averages(grid.stacks),
            measured,
            self.source(given),
        )

    def own_notes(self, given: Given) -> list[str]:
        notes = []
        if len({frame.protocol.series for frame in self._volumes}) > 1:
            notes.append(f"{self.name} hold one b-value each and were joined.")
        if given.bvalues is not None:
            notes.append("The b-values were given by the user.")
        elif self._found is not None and any(frame.b is None for frame in self._volumes):
            notes.append("Images with no b-value are taken as b = 0, which is how this vendor writes them.")
        return notes + self._grid.notes()


def _averages(stacks: list[Stack]) -> np.ndarray | None:
    """One value at every b is the protocol's highest as often as it is true, and changes no fit."""
    counts = {tuple(frame.averages for frame in volumes) for stack in stacks for volumes in stack.slices}
    first = next(iter(counts))
    known = len(counts) == 1 and all(count and count > 0 for count in first)
    return np.array(first) if known and len(set(first)) > 1 else None
