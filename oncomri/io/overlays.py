"""Segments and maps from files, brought onto an exam's grid."""

import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from oncomri import grids
from oncomri.errors import InputError
from oncomri.io.formats import open_placed
from oncomri.io.image import Image, damage_named
from oncomri.io.limits import MAX_SEGMENTS
from oncomri.io.staging import user_path
from oncomri.masks import distinct_names, find_name
from oncomri.series import checked_geometry

Drawing = tuple[np.ndarray, np.ndarray]
"""A segment's own voxels, and their grid."""


def read_segments(
    path: str | os.PathLike[str], ijk_to_ras: ArrayLike, shape: Sequence[int], names: Sequence[str] = ()
) -> dict[str, np.ndarray]:
    """The segments of a .seg.nrrd, or the labels of a label map, as masks on the given grid.

    Labels are named "Label 1" and so on. A segment with nothing drawn in it is left out, and with `names`
    all others are.
    """
    grid, file, masks = checked_geometry(ijk_to_ras), Path(path).name, {}
    for name, drawing in read_drawings(path, grid, names).items():
        masks[name] = grids.resample_mask(*drawing, grid, shape)
        if not masks[name].any():
            raise InputError(
                f"'{name}' in {file} is too small to fill half of any of the exam's voxels. "
                "Enlarge it or remove it."
                if grids.coverage(*drawing, grid, shape)[1].any()
                else f"'{name}' in {file} lies outside the exam. Check that it was drawn on this "
                "study, or remove it."
            )
    return masks


def read_drawings(
    path: str | os.PathLike[str], ijk_to_ras: np.ndarray, names: Sequence[str] = ()
) -> dict[str, Drawing]:
    """The same segments as they were drawn. `ijk_to_ras` is the exam's."""
    image = _open(path, ijk_to_ras)
    found = _segments(image) if "Segment0_ID" in image.fields else _labels(image)
    drawings = dict(
        distinct_names(
            (name, (drawn, grids.cropped_grid(image.ijk_to_ras, box))) for name, box, drawn in found
        )
    )
    if not drawings:
        raise InputError(f"{image.path.name} is empty. Draw a segment, and save it again.")
    return {name: drawings[name] for name in [find_name(name, drawings) for name in names] or drawings}


def read_map(path: str | os.PathLike[str], ijk_to_ras: ArrayLike, shape: Sequence[int]) -> np.ndarray:
    """A 3-D map as float32 on the given grid: linearly interpolated, and NaN where it does not reach."""
    grid = checked_geometry(ijk_to_ras)
    image = _open(path, grid)
    return _on_grid(_only_volume(image, "map"), image, grid, shape)


def read_volumes(
    path: str | os.PathLike[str], ijk_to_ras: ArrayLike, shape: Sequence[int]
) -> list[np.ndarray]:
    """As `read_map`, for each volume of a file."""
    grid = checked_geometry(ijk_to_ras)
    image = _open(path, grid)
    return [_on_grid(volume, image, grid, shape) for volume in image.read()]


def _on_grid(volume: np.ndarray, image: Image, grid: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    values = grids.resample_map(volume, image.ijk_to_ras, grid, shape)
    if np.isnan(values).all():
        raise InputError(f"{image.path.name} has no value inside the exam. Check that it is from this study.")
    return values


def _open(path: str | os.PathLike[str], grid: np.ndarray) -> Image:
    image = open_placed(user_path(path))
    if image.notes and not np.allclose(image.ijk_to_ras, grid, atol=1e-3):
        raise InputError(
            f"{image.path.name} does not say where it lies in the patient. Save it again with its geometry."
        )
    return image


def _only_volume(image: Image, what: str) -> np.ndarray:
    if image.shape[0] > 1:
        raise InputError(f"{image.path.name} holds {image.shape[0]} volumes. Give a 3-D {what}.")
    return image.read()[0]


def _labels(image: Image) -> Iterator[tuple[str, grids.Box, np.ndarray]]:
    from scipy import ndimage

    voxels = _only_volume(image, "label map or a .seg.nrrd")
    drawn = np.abs(voxels) > 0
    labels, ranks = np.unique(voxels[drawn], return_inverse=True)
    if len(labels) > MAX_SEGMENTS or not (np.abs(labels - labels.round()) < 1e-3).all():
        raise InputError(
            f"{image.path.name} looks like an image, not a label map, whose voxels are whole numbers of at "
            f"most {MAX_SEGMENTS:,} values. Give the segmentation."
        )
    ranked = np.zeros(voxels.shape, np.uint16)
    ranked[drawn] = ranks + 1
    for rank, box in enumerate(ndimage.find_objects(ranked)):
        yield f"Label {labels[rank]:.0f}", box, ranked[box] == rank + 1


def _segments(image: Image) -> Iterator[tuple[str, grids.Box, np.ndarray]]:
    fields, layers = image.fields, image.read()
    if f"Segment{MAX_SEGMENTS}_ID" in fields:
        raise InputError(f"{image.path.name} holds over {MAX_SEGMENTS:,} segments. Save only those you need.")
    for number in itertools.takewhile(lambda n: f"Segment{n}_ID" in fields, itertools.count()):
        key = f"Segment{number}_"
        with damage_named(image.path):
            # Before Slicer 4.11, each segment had a layer to itself and no label value.
            layer = layers[int(fields.get(key + "Layer", number if len(layers) > 1 else 0))]
            drawn = layer == int(fields[key + "LabelValue"]) if key + "LabelValue" in fields else layer > 0
        if drawn.any():
            box = grids.bounding_box(drawn)
            yield fields.get(key + "Name") or fields[key + "ID"], box, drawn[box]
