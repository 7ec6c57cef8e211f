"""Arranges and reads one dynamic exam."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from oncomri.blocks import Progress, stage
from oncomri.errors import InputError
from oncomri.io.dicom.candidate import Candidate
from oncomri.io.dicom.model import Frame, series_names
from oncomri.io.dicom.pixels import unreadable
from oncomri.io.dicom.series import Part, grouped, joined
from oncomri.io.dicom.stacks import Stack, stacks_of
from oncomri.io.dicom.stations import Grid
from oncomri.io.exams import Given, settled_times
from oncomri.series import PLAUSIBLE_TR, DCESeries, FlipAngleSeries


class DynamicExam(Candidate):
    kind = "dce"
    flip_angle_parts: Sequence[Part] = ()

    def arrange(self) -> tuple[tuple[int, ...], ArrayLike | None]:
        part = self.parts[0]
        stacks = stacks_of(part.frames, part.setting[0].axes, lambda frame: None)
        if len({len(stack.slices[0]) for stack in stacks}) > 1:
            raise self._incomplete()
        self._grid = Grid(stacks, part.setting[0].axes)
        self._slices = [volumes for stack in stacks for volumes in stack.slices]
        self._times, self._clock = self._frame_times()
        return self._grid.shape, self._times

    def _frame_times(self) -> tuple[np.ndarray | None, str]:
        """When each volume began, by the acquisition time or else by the trigger time."""
        positions = np.array([[frame.counters[0] for frame in volumes] for volumes in self._slices])
        if (np.diff(positions) > 0).all() and np.ptp(positions, axis=0).any():
            raise self._incomplete()
        acquired = self._starts([[frame.time for frame in volumes] for volumes in self._slices])
        triggered = self._starts([[frame.elapsed for frame in volumes] for volumes in self._slices])
        if acquired is None and triggered is None:
            return self._starts(list(map(_on_both_clocks, self._slices))), "acquisition and trigger"
        if triggered is None:
            return acquired, "acquisition"
        # GE writes acquisition times in whole seconds.
        if acquired is None or (not (acquired % 1).any() and np.abs(acquired - triggered).max() <= 1):
            return triggered, "trigger"
        return acquired, "acquisition"

    def _starts(self, clock: list[list[float | None]]) -> np.ndarray | None:
        times = np.array(clock, float)
        if not (np.diff(times) > 0).all() or np.isnan(times).any():
            return None
        # With one image gone from every slice the counts agree, but a volume would mix two time points.
        if (times.max(axis=0)[:-1] >= times.min(axis=0)[1:]).any():
            raise self._incomplete()
        return (times.min(axis=0) - times.min()).round(6)

    def _incomplete(self) -> InputError:
        return InputError(
            f"{self.name} has missing images: its slices do not all have the same time points. "
            "Copy or export the whole series again."
        )

    def read(self, given: Given, progress: Progress | None) -> DCESeries:
        times = settled_times(given.times, self._times, self._grid.shape[0], self.name)
        protocol = self.parts[0].protocol
        stated_tr = protocol.tr if protocol.tr and PLAUSIBLE_TR[0] <= protocol.tr <= PLAUSIBLE_TR[1] else None
        signal, measured = self._grid.read(stage(progress, 0, 0.95))
        vfa = None
        if self.flip_angle_parts:
            part = joined(list(self.flip_angle_parts))
            try:
                vfa = self._flip_angle_volumes(part, stage(progress, 0.95, 1))
            except InputError as error:
                raise InputError(
                    f"The flip-angle volumes beside the dynamic series are faulty. {error}"
                ) from None
        return DCESeries(
            signal,
            times,
            protocol.flip_angle if given.flip_angle is None else given.flip_angle,
            stated_tr if given.tr is None else given.tr,
            self._grid.ijk_to_ras,
            vfa,
            measured,
            self.source(given),
        )

    def own_notes(self, given: Given) -> list[str]:
        notes = self._grid.notes()
        if self.flip_angle_parts:
            notes.append(f"The flip-angle volumes are {joined(list(self.flip_angle_parts)).name}.")
        if len({frame.protocol.series for frame in self._slices[0]}) > 1:
            notes.append(f"{self.name} hold successive time points and were joined.")
        if given.times is not None:
            return [*notes, "The times were given by the user."]
        if self._times is None:
            return notes
        notes.append(f"Frame times come from the {self._clock} time.")
        steps = np.diff([frame.counters[0] for frame in self._slices[0]])
        if steps.min() == 1 and steps.max() > 1:
            notes.append(
                f"Time points missing from the files: {(steps - 1).sum():.0f}. The rest keep their times."
            )
        return notes

    def _flip_angle_volumes(self, part: Part, progress: Progress | None) -> FlipAngleSeries:
        def angle(frame: Frame) -> float:
            return frame.protocol.flip_angle or 0.0

        if damaged := next((frame.file for frame in part.frames if frame.file.fault), None):
            raise unreadable(damaged.path, str(damaged.fault))
        axes = part.setting[0].axes
        stacks: list[Stack] = stacks_of(part.frames, axes, angle)
        angles = np.array([angle(frame) for frame in stacks[0].slices[0]])
        order = np.argsort(angles, kind="stable").tolist()
        alike = all([angle(frame) for frame in stack.slices[0]] == angles.tolist() for stack in stacks)
        grid = Grid([stack.reordered(order) for stack in stacks], axes) if alike else None
        if (
            grid is None
            or grid.shape[1:] != self._grid.shape[1:]
            or not np.allclose(grid.ijk_to_ras, self._grid.ijk_to_ras, atol=0.2)
        ):
            raise InputError(
                f"The slices of {series_names(part.frames)} are not those of the dynamic series. "
                "Export them again, or move them out of the folder."
            )
        return FlipAngleSeries(grid.read(progress)[0], angles[order], part.protocol.tr or 0.0)


def _on_both_clocks(volumes: list[Frame]) -> list[float | None]:
    """For series whose phases share one acquisition time, and whose trigger times each start anew."""
    times: list[float | None] = []
    for own in grouped(volumes, lambda frame: frame.protocol.series).values():
        start, first = own[0].time, own[0].elapsed or 0
        if start is None or any(frame.time != start for frame in own):
            return [None] * len(volumes)
        times += [start + (frame.elapsed or 0) - first for frame in own]
    return times
