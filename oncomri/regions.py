"""A voxel model fitted inside segments. When they grow, only the new voxels are fitted."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from oncomri.blocks import Progress
from oncomri.body import find_body
from oncomri.errors import InputError
from oncomri.maps import Quantity
from oncomri.masks import Masks, largest_slice, union
from oncomri.plots import Lines
from oncomri.series import DCESeries, DWISeries


@dataclass(frozen=True, eq=False)
class Regions:
    """`fitter` is an IVIM or DCE Fitter. `fit` holds the voxels of `done`; those of `shown` are wanted."""

    series: DWISeries | DCESeries
    fitter: Any
    fit: Any = None
    masks: Masks = ()
    body: Any = None
    done: Any = None
    shown: Any = None

    def covering(
        self, masks: Masks, whole_body: bool, threads: int | None = None, progress: Progress | None = None
    ) -> "Regions":
        """With these segments fitted, and the body too if asked. With none, the body is the one segment."""
        body = find_body(self.series) if whole_body and self.body is None else self.body
        shown = union([*masks, ("", body)] if whole_body else masks, self.series.shape)
        if not shown.any() and self.fit is None:
            raise InputError("No segment covers a voxel of the exam. Draw one on it, or fit the whole body.")
        new = shown if self.fit is None else shown & ~self.done
        fit, done = self.fit, self.done
        if new.any():
            part = self.fitter.fit(new, threads=threads, progress=progress)
            fit, done = (part, new) if fit is None else (fit.updated(part, new), done | new)
        named = masks or [("Whole body" if whole_body else "No segment", shown)]
        return replace(self, fit=fit, masks=named, body=body, done=done, shown=shown)

    @cached_property
    def outline(self) -> tuple[np.ndarray, int]:
        """All segments, and the slice on which they are largest."""
        covered = union(self.masks, self.series.shape)
        return covered, largest_slice(covered)

    def plot(self, voxels: tuple[int, ...] | np.ndarray) -> Lines:
        """The curve of a voxel (k, j, i), or the mean curve of a mask, with its fit."""
        is_diffusion = isinstance(self.series, DWISeries)
        return cast(Lines, (self.fitter.decay_plot if is_diffusion else self.fitter.curve_plot)(voxels))

    def segment_plot(self, name: str, mask: np.ndarray) -> Lines:
        plot = self.plot(mask)
        return replace(plot, title=f"{name}: {plot.title}")

    def maps(self) -> dict[Quantity, np.ndarray]:
        maps: dict[Quantity, np.ndarray] = self.fit.maps()
        if np.array_equal(self.shown, self.done):
            return maps
        return {
            quantity: np.where(self.shown, values, np.float32(np.nan)) for quantity, values in maps.items()
        }
