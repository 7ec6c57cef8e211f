"""What is kept of the headers: one `Frame` for each 2-D image, however its file packs it."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

Vector = tuple[float, ...]
NO_DIRECTION = (0.0, 0.0, 0.0)


class Layout(NamedTuple):
    """How a file stores its pixels."""

    syntax: str
    frames: int
    rows: int
    columns: int
    dtype: np.dtype
    bits_stored: int


@dataclass(slots=True, eq=False)
class File:
    """`offset` is that of the pixels if they can be copied as they are. `fault` says why there are none."""

    path: Path
    uid: str
    layout: Layout
    offset: int | None
    fault: str | None


class Series(NamedTuple):
    patient: tuple[str, str]
    study: str
    uid: str
    number: int | None

    @property
    def name(self) -> str:
        return "an unnumbered series" if self.number is None else f"series {self.number}"


class Plane(NamedTuple):
    """`orientation` is in LPS. `spacing` is between rows, then between columns."""

    orientation: Vector
    spacing: Vector
    rows: int
    columns: int

    @property
    def axes(self) -> np.ndarray:
        """Unit vectors along i, j and k, as columns."""
        along_i, along_j = self.orientation[:3], self.orientation[3:]
        axes = np.column_stack([along_i, along_j, np.cross(along_i, along_j)])
        return axes / np.linalg.norm(axes, axis=0)


@dataclass(frozen=True, slots=True, eq=False)
class Protocol:
    """What many frames share. `unusable` says why they are no measurement, if they are none."""

    series: Series
    vendor: str
    study_date: str
    frame_of_reference: str
    description: str
    name: str
    sequence: str
    image_type: frozenset[str]
    scanning: frozenset[str]
    plane: Plane
    slice_spacing: float | None
    te: float | None
    tr: float | None
    flip_angle: float | None
    unusable: str | None


class Weighting(NamedTuple):
    """`direction` is in LPS: zero for a trace image, None if unsaid."""

    b: float | None = None
    direction: Vector | None = None


@dataclass(slots=True, eq=False)
class Frame:
    """`corner` is the first row and column of a tile within frame `index` of its file.

    `time` is the time of day and `elapsed` a clock that starts with the series, both in s. `counters` are
    the temporal position, acquisition, vendor's volume and instance numbers, 0 where absent.
    """

    file: File
    index: int
    corner: tuple[int, int]
    protocol: Protocol
    position: Vector
    b: float | None
    direction: Vector | None
    averages: float | None
    time: float | None
    elapsed: float | None
    counters: tuple[float, ...]
    scale: tuple[float, float]
    note: str | None = None


def acquisition_order(frame: Frame) -> tuple:
    return (
        frame.time or 0,
        frame.protocol.series.number or 0,
        frame.elapsed or 0,
        frame.counters,
        frame.index,
    )


def series_names(frames: list[Frame]) -> str:
    """Such as "series 3, 5 to 9"."""
    numbers = sorted({frame.protocol.series.number for frame in frames} - {None})  # type: ignore[type-var]
    if not numbers:
        return frames[0].protocol.series.name
    runs = np.split(np.array(numbers), np.flatnonzero(np.diff(np.array(numbers)) != 1) + 1)
    words = [f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs]
    return "series " + ", ".join(words if len(words) < 8 else [*words[:3], "…", words[-1]])


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]
