"""Sorts a study's frames into parts: frames of one series that could be stacked."""

import functools
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from oncomri.errors import InputError
from oncomri.io.dicom.model import Frame, Protocol, acquisition_order, series_names
from oncomri.io.dicom.pixels import stored_pixels
from oncomri.io.dicom.stacks import POSITION_TOLERANCE, cluster
from oncomri.io.exams import LeftOut
from oncomri.wording import counted

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

_DAY = 86_400.0
_DIXON = frozenset(
    ("W", "F", "IP", "OP", "WATER", "FAT", "IN_PHASE", "OPP_PHASE", "OUT_PHASE", "OUT_OF_PHASE")
)
# Image types that differ between the b-values of one scan.
_PER_B_TYPES = frozenset(("ORIGINAL", "DERIVED", "PRIMARY", "SECONDARY", "NONE", "TRACEW", "ISOTROPIC"))


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


class Snap:
    """Replaces values by the first ones seen that lie within a tolerance, which rounding cannot do."""

    def __init__(self, absolute: float = 0.0, relative: float = 0.0) -> None:
        self._absolute, self._relative = absolute, relative
        self._first: list[tuple[float, ...]] = []
        self._known: dict[tuple, tuple] = {}

    def __call__(self, *values: float | None) -> tuple:
        if values not in self._known:
            self._known[values] = values if None in values else self._nearest(values)
        return self._known[values]

    def _nearest(self, values: tuple) -> tuple:
        for first in self._first:
            pairs = zip(first, values, strict=True)
            if all(abs(a - b) <= self._absolute + self._relative * abs(a) for a, b in pairs):
                return first
        self._first.append(values)
        return values


@dataclass(eq=False)
class Part:
    """Frames in the order acquired. Parts with equal `setting` share their orientation, spacing and TE."""

    frames: list[Frame]
    setting: tuple

    @property
    def protocol(self) -> Protocol:
        return self.frames[0].protocol

    @property
    def name(self) -> str:
        return series_names(self.frames)

    @property
    def processing(self) -> frozenset[str]:
        return self.protocol.image_type - _PER_B_TYPES

    @functools.cached_property
    def bvalues(self) -> frozenset[float | None]:
        return frozenset(frame.b for frame in self.frames)

    @functools.cached_property
    def times(self) -> tuple[float, float] | None:
        times = [frame.time for frame in self.frames if frame.time is not None]
        return (min(times), max(times)) if times else None

    @functools.cached_property
    def places(self) -> np.ndarray:
        """The distinct positions, in mm along i, j and k, in rising k."""
        places = np.array(list({frame.position for frame in self.frames})) @ self.setting[0].axes
        return places[np.unique(cluster(places[:, 2], POSITION_TOLERANCE), return_index=True)[1]]

    @functools.cached_property
    def extent(self) -> np.ndarray:
        """The lowest and highest voxel centres, in mm along i, j and k."""
        plane = self.protocol.plane
        across = [(plane.columns - 1) * plane.spacing[1], (plane.rows - 1) * plane.spacing[0], 0]
        return np.array([self.places.min(axis=0), self.places.max(axis=0) + across])

    @property
    def volume_count(self) -> int:
        return round(len(self.frames) / len(self.places))

    def lies_with(self, other: "Part") -> bool:
        """Whether both are the same slices, but for a few that may be missing from either."""
        if self.setting[0] != other.setting[0] or self.protocol.plane[2:] != other.protocol.plane[2:]:
            return False
        fewer, more = sorted((self.places, other.places), key=len)
        nearest = np.searchsorted(more[:, 2], fewer[:, 2] - POSITION_TOLERANCE).clip(max=len(more) - 1)
        return bool((np.abs(more[nearest] - fewer).max(axis=1) <= POSITION_TOLERANCE).mean() > 0.75)

    def left_out(self, why: str) -> LeftOut:
        return left_out(self.frames, why)


def joined(parts: list[Part]) -> Part:
    return Part([frame for part in parts for frame in part.frames], parts[0].setting)


def left_out(frames: list[Frame], why: str) -> LeftOut:
    """`what` is safe for a report."""
    files = tuple(dict.fromkeys(frame.file.path for frame in frames))
    return LeftOut(f"{series_names(frames)} ({counted(len(frames), 'image')})", why, files)


def without_numbers(name: str) -> str:
    return re.sub(r"[\d\W_]+", " ", name).strip().lower()


def parts_of(frames: list[Frame]) -> tuple[list[Part], list[LeftOut]]:
    """The usable frames of one study as parts, in the order acquired, and the frames that are not."""
    _unwrap_midnight(frames)
    orientation, spacing, te = Snap(absolute=2e-3), Snap(relative=1e-3), Snap(absolute=0.06, relative=2e-3)
    planes: dict[tuple, object] = {}

    @functools.cache
    def key(protocol: Protocol) -> tuple:
        if protocol.unusable:
            return protocol.series, protocol.unusable, ()
        plane = protocol.plane
        first = planes.setdefault((orientation(*plane.orientation), spacing(*plane.spacing)), plane)
        return protocol.series, None, (first, te(protocol.te), protocol.image_type & _DIXON)

    parts, unused = [], []
    for (_, why, setting), members in grouped(frames, lambda frame: key(frame.protocol)).items():
        if why:
            unused.append(left_out(members, why))
            continue
        kept, copies = _without_copies(members)
        kept.sort(key=acquisition_order)
        parts.append(Part(kept, (*setting, kept[0].protocol.frame_of_reference)))
        if copies:
            unused.append(left_out(copies, "copies of other images"))
    return sorted(parts, key=lambda part: acquisition_order(part.frames[0])), unused


def _unwrap_midnight(frames: list[Frame]) -> None:
    """A study begins after the longest pause on the 24-hour clock."""
    times = np.unique([frame.time for frame in frames if frame.time is not None])
    if len(times) and times[-1] - times[0] > _DAY / 2:
        start = times[(np.argmax(np.diff(times, append=times[0] + _DAY)) + 1) % len(times)]
        for frame in frames:
            if frame.time is not None and frame.time < start:
                frame.time += _DAY


def _without_copies(frames: list[Frame]) -> tuple[list[Frame], list[Frame]]:
    """A copy has its original's header. If it was given a new UID, its pixels must match as well."""

    @functools.cache
    def checksum(file: object) -> object:
        try:
            return zlib.crc32(stored_pixels(file).astype(np.int64))  # type: ignore[arg-type]
        except InputError:
            return file

    kept, copies = [], []
    for alike in grouped(
        frames, lambda f: (f.position, f.index, f.counters, f.time, f.elapsed, f.b, f.direction)
    ).values():
        if len(alike) == 1:
            kept += alike
            continue
        alike.sort(key=lambda frame: frame.file.fault is not None)
        by_uid = grouped(alike, lambda frame: frame.file.uid or frame.file)
        copies += [frame for same in by_uid.values() for frame in same[1:]]
        firsts = [same[0] for same in by_uid.values()]
        if len(firsts) == 1 or not alike[0].counters[-1]:
            kept += firsts
            continue
        for same in grouped(firsts, lambda frame: checksum(frame.file)).values():
            kept.append(same[0])
            copies += same[1:]
    return kept, copies
