"""Gives each frame its volume and its slice, and finds the stations within a series."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

from oncomri.errors import InputError
from oncomri.io.dicom.model import Frame, Plane, acquisition_order, sentence, series_names

# mm. Positions are often written with one or two decimals.
POSITION_TOLERANCE = 0.11
# Of the slice spacing.
_STEP_TOLERANCE = 0.04
_MAX_STEPS_TRIED = 12

Label = Callable[[Frame], Hashable]


@dataclass(frozen=True, eq=False)
class Stack:
    """Evenly spaced slices, `slices[k][n]`, with the same volumes at each.

    `origin` is in mm along the plane's axes. `step` is None for a single slice.
    """

    slices: list[list[Frame]]
    plane: Plane
    origin: np.ndarray
    step: float | None

    @property
    def frames(self) -> list[Frame]:
        return [frame for volumes in self.slices for frame in volumes]

    def reordered(self, order: list[int]) -> "Stack":
        return Stack(
            [[volumes[n] for n in order] for volumes in self.slices], self.plane, self.origin, self.step
        )


def cluster(values: np.ndarray, tolerance: float) -> np.ndarray:
    """For each value, the rank of its group of nearly equal values."""
    order = np.argsort(values, kind="stable")
    ranks = np.empty(len(values), int)
    ranks[order] = np.concatenate([[0], np.cumsum(np.diff(values[order]) > tolerance)])
    return ranks


def stacks_of(frames: list[Frame], axes: np.ndarray, label: Label) -> list[Stack]:
    """One stack for each station. Every slice lists its frames by `label`, repeats in the order acquired."""
    frames = sorted(frames, key=acquisition_order)
    ranks: dict[Hashable, int] = {}
    labels = {frame: ranks.setdefault(label(frame), len(ranks)) for frame in frames}
    places = np.array([frame.position for frame in frames]) @ axes
    tolerance = max(POSITION_TOLERANCE, 0.1 * min(frames[0].protocol.plane.spacing))
    across = zip(
        cluster(places[:, 0], tolerance).tolist(), cluster(places[:, 1], tolerance).tolist(), strict=True
    )
    columns: dict[tuple, list[int]] = {}
    for number, (frame, place) in enumerate(zip(frames, across, strict=True)):
        columns.setdefault((place, frame.protocol.plane[2:]), []).append(number)
    stacks = []
    for members in columns.values():
        stacks += _Column([frames[n] for n in members], places[members], labels).stacks()
    if len(stacks) > 1 and any(stack.step is None for stack in stacks):
        raise InputError(
            f"The slices of {series_names(frames)} do not line up: some are shifted within their plane, or "
            "have another size. Export the series again, without motion correction or reformatting."
        )
    return sorted(stacks, key=lambda stack: stack.origin[2])


class _Column:
    """Frames that lie straight above each other."""

    def __init__(self, frames: list[Frame], places: np.ndarray, labels: dict[Frame, int]) -> None:
        self._name, self._labels = series_names(frames), labels
        self._plane, self._across = frames[0].protocol.plane, places[0, :2]
        ranks = cluster(places[:, 2], POSITION_TOLERANCE)
        self._heights = np.bincount(ranks, places[:, 2]) / np.bincount(ranks)
        self._slices: list[list[Frame]] = [[] for _ in self._heights]
        for frame, rank in zip(frames, ranks.tolist(), strict=True):
            self._slices[rank].append(frame)

    def stacks(self) -> list[Stack]:
        return [stack for run in self._runs() for stack in self._split_overlaps(run)]

    def _runs(self) -> list[list[int]]:
        """Slices chained at the one step that links most of them. Runs may interleave or leave gaps."""
        heights = self._heights
        if _is_even(heights):
            return [list(range(len(heights)))]
        gaps = np.diff(heights)
        steps = [step for step, _ in Counter(gaps.round(2).tolist()).most_common(_MAX_STEPS_TRIED)]
        following = max(map(self._following, steps), key=len)
        runs = [[start] for start in sorted(set(range(len(heights))) - set(following.values()))]
        for run in runs:
            while run[-1] in following:
                run.append(following[run[-1]])
        if not all(len(run) > 1 and _is_even(heights[run]) for run in runs):
            raise InputError(
                f"{sentence(self._name)} has unequal slice spacing, from {gaps.min():.3g} to "
                f"{gaps.max():.3g} mm. Slices may be missing: copy or export the whole series again."
            )
        return runs

    def _following(self, step: float) -> dict[int, int]:
        heights, tolerance = self._heights, _tolerance(step)
        nearest = np.searchsorted(heights, heights + step - tolerance).clip(max=len(heights) - 1)
        linked = (np.abs(heights[nearest] - heights - step) <= tolerance) & (
            nearest > np.arange(len(heights))
        )
        return dict(zip(np.flatnonzero(linked).tolist(), nearest[linked].tolist(), strict=True))

    def _split_overlaps(self, run: list[int]) -> list[Stack]:
        """Where two stations share positions, each slice holds every volume twice."""
        contents = [Counter(map(self._labels.__getitem__, self._slices[k])) for k in run]
        single = contents[0]
        shared = [content != single for content in contents]
        if shared[-1] or any(content not in (single, single + single) for content in contents):
            raise self._incomplete(run, contents)
        stations: list[list[tuple[int, list[Frame]]]] = [[]]
        upper: list[tuple[int, list[Frame]]] = []
        for n, k in enumerate(run):
            if shared[n]:
                below, above = stations[-1][0][1], self._slices[run[shared.index(False, n)]]
                first, second = self._halves(self._slices[k], single)
                if acquisition_order(below[0]) > acquisition_order(above[0]):
                    first, second = second, first
                stations[-1].append((k, first))
                upper.append((k, second))
                continue
            if upper:
                stations.append(upper)
                upper = []
            stations[-1].append((k, self._slices[k]))
        return [self._stack(station) for station in stations]

    def _halves(self, frames: list[Frame], single: Counter[int]) -> tuple[list[Frame], list[Frame]]:
        room = single.copy()
        first: list[Frame] = []
        second: list[Frame] = []
        for frame in frames:
            room[self._labels[frame]] -= 1
            (first if room[self._labels[frame]] >= 0 else second).append(frame)
        return first, second

    def _stack(self, slices: list[tuple[int, list[Frame]]]) -> Stack:
        low, high = self._heights[slices[0][0]], self._heights[slices[-1][0]]
        return Stack(
            [sorted(frames, key=self._labels.__getitem__) for _, frames in slices],
            self._plane,
            np.array([*self._across, low]),
            float(high - low) / (len(slices) - 1) if len(slices) > 1 else None,
        )

    def _incomplete(self, run: list[int], contents: list[Counter[int]]) -> InputError:
        tally = Counter(frozenset(content.items()) for content in contents)
        usual = Counter(dict(max(tally, key=lambda items: (tally[items], sum(n for _, n in items)))))
        odd = next((n for n, content in enumerate(contents) if content != usual), 0)
        lacking, extra = usual - contents[odd], contents[odd] - usual
        example = next((frame for frame, rank in self._labels.items() if rank in (lacking or extra)), None)
        at_b = f" at b = {example.b:g}" if example and example.b is not None and len(usual) > 1 else ""
        return InputError(
            f"{sentence(self._name)} has {'a missing' if lacking else 'an extra or duplicated'} image{at_b}: "
            f"slice {odd + 1} of {len(run)} has {contents[odd].total()} where others have {usual.total()}. "
            "Copy or export the whole series again."
        )


def _tolerance(step: float) -> float:
    return max(_STEP_TOLERANCE * step, POSITION_TOLERANCE)


def _is_even(heights: np.ndarray) -> bool:
    even, step = np.linspace(heights[0], heights[-1], len(heights), retstep=True)
    return len(heights) < 3 or bool(np.abs(heights - even).max() <= _tolerance(float(step)))
