"""Motion correction across b-values or frames.

Images are taken in order of contrast, and each is aligned to a running mean of those before it. That template
looks much like the image, has little noise, and lies where the first image does.
"""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from oncomri.blocks import Progress, for_each, stage
from oncomri.errors import InputError
from oncomri.preprocess.alignment import Alignment, align
from oncomri.preprocess.matching import Level, Template
from oncomri.preprocess.sampling import Grid, Motion, Warp
from oncomri.series import DCESeries, DWISeries

Series = TypeVar("Series", DWISeries, DCESeries)

KINDS = ("rigid", "deformable")
# Voxels along each side of a slice. A smaller one has too few windows.
MIN_SIDE = 16
# The finest level has at most about this many voxels, and the coarsest at least this many along a side.
_WORKING_VOXELS, _COARSEST_SIDE = 120_000, 20
_NODE_MM = 14.0
# Images that share a template, and so can be aligned at once. It must not depend on the threads.
_BATCH = 4
# The least share of the newest image in the template.
_RENEWAL = 0.2
# Evidence for motion. Contrast alone stays below _CLEAR, and seldom passes _SUSPECT for a rigid motion.
_CLEAR, _SUSPECT, _LIKELY = 0.25, 0.1, 0.05
_ALIGNING_SHARE = 0.6


def register(
    series: Series,
    kind: str,
    *,
    guide: Series | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Series:
    """The exam in float32, aligned to its first image at the lowest b-value, or to its first frame.

    `kind` is "rigid" or "deformable". An image that shows no motion keeps its values exactly.
    The motion is measured in `guide`, the same exam before filtering, if that is given.
    """
    if kind not in KINDS:
        raise InputError(f"There is no registration {kind!r}. Choose from {', '.join(KINDS)}.")
    if min(series.shape[1:]) < MIN_SIDE:
        raise InputError(
            f"Slices of {series.shape[1]} × {series.shape[2]} voxels are too small to show motion; they need "
            f"{MIN_SIDE} along each side. Use the uncropped exam, or turn motion correction off."
        )
    if guide is not None and guide.signal.shape != series.signal.shape:
        raise InputError("The guide must be the same exam, with the same images on the same grid.")
    copies: dict[str, Any] = {"signal": series.signal.astype(np.float32)}
    if vfa := getattr(series, "vfa", None):
        copies["vfa"] = replace(vfa, signal=vfa.signal.astype(np.float32))
    result = replace(series, **copies)
    measured = series if guide is None else guide
    chains, field = _chains(measured), _Field(measured)
    count = sum(len(chain) - 1 for chain in chains)
    alignments: list[Alignment] = []
    done = 0.0
    for chain in chains:
        share = _ALIGNING_SHARE * (len(chain) - 1) / max(count, 1)
        alignments += _follow(
            chain, field, kind == "deformable", threads, stage(progress, done, done + share)
        )
        done += share
    # A patient who moves in a quarter of the images is likely to have moved in the doubtful ones too.
    suspects = sum(found.evidence[0] > _SUSPECT or max(found.evidence) > _CLEAR for found in alignments)
    restless = suspects >= max(count / 4, 3)
    volumes = [volume for chain in _chains(result) for volume in chain[1:]]
    motions = [found.supported(_LIKELY if restless else _CLEAR) for found in alignments]
    moved = [(volume, motion) for volume, motion in zip(volumes, motions, strict=True) if motion]
    for_each(lambda item: field.undo(*item), moved, threads, stage(progress, done, 1))
    note = f"{kind.capitalize()} motion correction moved {len(moved)} of {count + 1} images."
    return replace(result, source=replace(series.source, notes=(*series.source.notes, note)))


def _chains(series: DWISeries | DCESeries) -> list[list[np.ndarray]]:
    """Runs of volumes in order of contrast, each starting at the reference."""
    if isinstance(series, DWISeries):
        return [[series.signal[n] for n in np.argsort(series.bvalues, kind="stable")]]
    if series.vfa is None:
        return [list(series.signal)]
    angles = series.vfa.flip_angles
    order = np.argsort(np.abs(angles - (series.flip_angle or angles.max())), kind="stable")
    return [list(series.signal), [series.signal[0], *(series.vfa.signal[n] for n in order)]]


class _Field:
    """The part of the grid that was measured, at each resolution."""

    def __init__(self, series: DWISeries | DCESeries) -> None:
        self.grid = Grid(series.shape, series.spacing)
        self.nodes = self.grid.coarser(_NODE_MM)
        self._measured = ~_blanked(series.signal)
        if series.measured is not None:
            self._measured &= series.measured
        self._nearest = self._nearest_in(self._measured)
        spacing = float(series.spacing[1:].min())
        while np.prod(self.grid.coarser(spacing).shape) > _WORKING_VOXELS:
            spacing *= 1.1
        self.levels = [Level(self.grid, spacing, self._measured)]
        while min(self.levels[0].grid.shape[1:]) >= 1.5 * _COARSEST_SIDE:
            spacing *= 2
            self.levels.insert(0, Level(self.grid, spacing, self._measured))

    def _nearest_in(self, known: np.ndarray) -> np.ndarray | None:
        from scipy.ndimage import distance_transform_edt

        if known.all() or not known.any():
            return None
        nearest = distance_transform_edt(~known, self.grid.spacing, False, True)
        return np.ravel_multi_index(tuple(nearest), known.shape)

    def _filled(self, volume: np.ndarray) -> np.ndarray:
        """With the nearest known value in each gap, so that a gap is neither an edge nor a loss of signal."""
        known = np.isfinite(volume) & self._measured
        if not known.any():
            return np.zeros_like(volume)
        nearest = self._nearest if np.array_equal(known, self._measured) else self._nearest_in(known)
        return volume if nearest is None else volume.take(nearest)

    def pyramid(self, volume: np.ndarray) -> list[np.ndarray]:
        """The volume at each level, scaled to a typical signal of 1."""
        filled = self._filled(np.asarray(volume, np.float32))
        images = [level.shrink(filled) for level in self.levels]
        size = np.abs(images[-1])
        typical = float(size[size >= size.mean()].mean()) if np.ptp(size) else 0
        return [image / typical if typical else np.zeros_like(image) for image in images]

    def undo(self, volume: np.ndarray, motion: Motion) -> None:
        warp, filled = Warp(self.grid, motion.displacement(self.grid)), self._filled(volume)
        linear = warp(filled)
        # Cubic interpolation keeps images as sharp as those left alone, but rings beside bright edges.
        limit = np.abs(linear) / 2
        restored = np.clip(warp(filled, cubic=True), linear - limit, linear + limit)
        np.copyto(volume, restored, where=np.isfinite(volume) & self._measured)


def _blanked(signal: np.ndarray) -> np.ndarray:
    """Zeros that a fixed mask has put in every image. Zeros whose border moves with the body are air."""
    from scipy.ndimage import binary_dilation

    blank = np.ones(signal.shape[1:], bool)
    for volume in signal:
        blank &= volume == 0
    if not blank.any():
        return blank
    border = signal[:, binary_dilation(blank, np.ones((1, 3, 3), bool)) & ~blank]
    return blank & (np.count_nonzero(border == 0) <= 0.05 * border.size)


def _follow(
    chain: list[np.ndarray], field: _Field, deformable: bool, threads: int | None, progress: Progress | None
) -> list[Alignment]:
    """How each volume after the first has moved."""
    means = field.pyramid(chain[0])
    templates: list[Template] = []
    found: dict[int, tuple[Alignment, list[tuple[np.ndarray, np.ndarray]]]] = {}

    def run(n: int) -> None:
        images = field.pyramid(chain[n])
        alignment = align(images, templates, field.nodes, deformable)
        # The template takes even the smallest rigid motion out, or it would follow a slow drift. It leaves
        # doubtful deformations in: those that a changing contrast feigns would add up from image to image.
        motion = alignment.supported(_SUSPECT) or alignment.steps[0]
        warps = [Warp(level.grid, motion.displacement(level.grid)) for level in field.levels]
        found[n] = alignment, [(warp(image), warp.inside) for warp, image in zip(warps, images, strict=True)]

    alignments, start = [], 1
    while start < len(chain):
        batch = range(start, min(start + min(start // 4 + 1, _BATCH), len(chain)))
        templates[:] = [Template(level, mean) for level, mean in zip(field.levels, means, strict=True)]
        for_each(run, batch, threads, stage(progress, start / len(chain), batch.stop / len(chain)))
        for n in batch:
            alignment, aligned = found.pop(n)
            alignments.append(alignment)
            for mean, (image, inside) in zip(means, aligned, strict=True):
                mean += max(1 / (n + 1), _RENEWAL) * inside * (image - mean)
        start = batch.stop
    return alignments
