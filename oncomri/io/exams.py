"""What a path was found to hold, before any voxel is read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from oncomri.blocks import Progress
from oncomri.errors import InputError, MissingValues
from oncomri.series import DCESeries, DWISeries, checked_bvalues, checked_times, describe

Kind = Literal["dwi", "dce"]


@dataclass(frozen=True, eq=False)
class Given:
    """Values from the user, which override those in the files."""

    bvalues: ArrayLike | None = None
    times: ArrayLike | None = None
    flip_angle: float | None = None
    tr: float | None = None


@dataclass(frozen=True, eq=False)
class Exam:
    """One diffusion or dynamic exam. `label` and `description` may hold patient detail.

    `fault` is the reason, if the headers show one, why `read` will fail. `notes` say how it is put together.
    """

    kind: Kind
    label: str
    description: str
    files: tuple[Path, ...] = field(repr=False)
    load: Callable[[Given, Progress | None], DWISeries | DCESeries] = field(repr=False)
    fault: str | None = None
    series_uids: frozenset[str] = field(default=frozenset(), repr=False)
    notes: tuple[str, ...] = ()

    def read(
        self,
        progress: Progress | None = None,
        *,
        bvalues: ArrayLike | None = None,
        times: ArrayLike | None = None,
        flip_angle: float | None = None,
        tr: float | None = None,
    ) -> DWISeries | DCESeries:
        series = self.load(Given(bvalues, times, flip_angle, tr), progress)
        if progress:
            progress(1.0)
        return series


@dataclass(frozen=True)
class LeftOut:
    what: str
    why: str
    files: tuple[Path, ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        return f"{self.what}: {self.why}"


@dataclass(frozen=True)
class Survey:
    """`doubtful` holds what could be read as an exam given values, and is tried when there is no other."""

    exams: tuple[Exam, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    doubtful: tuple[Exam, ...] = ()

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(
            self.exams + other.exams, self.left_out + other.left_out, self.doubtful + other.doubtful
        )

    def choices(self, kind: Kind) -> list[Exam]:
        """The exams that `exam=1, 2, ...` choose from."""
        certain = [exam for exam in self.exams if exam.kind == kind]
        return certain or [exam for exam in self.doubtful if exam.kind == kind]


def settled_bvalues(given: ArrayLike | None, found: ArrayLike | None, count: int, name: str) -> np.ndarray:
    values = _settled(given, found, count, name, "b-values", checked_bvalues)
    if np.ptp(values) == 0:
        raise InputError(
            f"{name} has only one distinct b-value, {values[0]:g} s/mm², and a fit needs at least two. "
            "Open a folder that holds all of the exam's b-values, or correct them."
        )
    return values


def settled_times(given: ArrayLike | None, found: ArrayLike | None, count: int, name: str) -> np.ndarray:
    if count < 2:
        raise InputError(f"{name} holds one volume, not a dynamic series. Open all of the exam's frames.")
    return _settled(given, found, count, name, "frame times", checked_times)


def _settled(
    given: ArrayLike | None,
    found: ArrayLike | None,
    count: int,
    name: str,
    what: str,
    check: Callable[[ArrayLike, int], np.ndarray],
) -> np.ndarray:
    if given is not None:
        return check(given, count)
    if found is None:
        raise MissingValues(
            f"{name} does not say its {what}. Give one for each of its {count} images.", count
        )
    try:
        return check(found, count)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def summary(kind: Kind, shape: tuple[int, ...], values: ArrayLike | None) -> str:
    """Such as "b = 50, 800; 84 × 128 × 19 voxels"."""
    if values is None:
        measured = f"{shape[0]} images with no {'b-values' if kind == 'dwi' else 'times'}"
    elif kind == "dwi":
        measured = f"b = {describe(values)}"
    else:
        measured = f"{shape[0]} frames over {np.ptp(values):.0f} s"
    return f"{measured}; {' × '.join(map(str, shape[:0:-1]))} voxels"
