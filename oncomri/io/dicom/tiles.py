"""Volumes stored as one tiled image: Siemens mosaics and United Imaging grids."""

import math
from typing import NamedTuple

import numpy as np

from oncomri.errors import InputError
from oncomri.io.dicom import fields, vendors
from oncomri.io.dicom.model import File, Protocol, Vector
from oncomri.io.dicom.pixels import stored_pixels
from oncomri.io.dicom.siemens_csa import csa_numbers
from oncomri.io.dicom.tags import Tags


class Tiling(NamedTuple):
    slices: int
    across: int
    rows: int
    columns: int
    note: str | None = None

    def corner(self, tile: int) -> tuple[int, int]:
        return tile // self.across * self.rows, tile % self.across * self.columns


def tiling_of(tags: Tags, file: File, image_type: frozenset[str]) -> Tiling | None:
    """Raises InputError for a tiled image that cannot be cut up."""
    rows, columns = file.layout.rows, file.layout.columns
    if "VFRAME" in image_type:
        count = len(tags.items(vendors.UIH_TILES))
        across = _side(count)
        down = -(-count // across)
    elif "MOSAIC" in image_type:
        stated = tags.numbers(vendors.SIEMENS_MOSAIC_COUNT) or csa_numbers(
            tags.raw(vendors.SIEMENS_IMAGE_HEADER), b"NumberOfImagesInMosaic"
        )
        if not stated or stated[0] < 1:
            return _tiling_from_pixels(tags, file)
        count = int(stated[0])
        across = down = _side(count)
    else:
        return None
    if not count or rows % down or columns % across:
        raise InputError(f"its {columns} × {rows} pixels cannot be cut into {count} tiles")
    return Tiling(count, across, rows // down, columns // across)


def mosaic_positions(tags: Tags, file: File, protocol: Protocol, tiling: Tiling) -> list[Vector]:
    """A mosaic's position is the corner of an image as large as the whole, centred on the first slice."""
    position, plane = tags.numbers(fields.POSITION), protocol.plane
    if len(position) != 3 or not protocol.slice_spacing:
        raise InputError("it is a mosaic that gives no position or no slice spacing")
    axes = plane.axes
    margin = np.array([file.layout.columns - plane.columns, file.layout.rows - plane.rows]) / 2
    first = position + axes[:, :2] @ (margin * plane.spacing[::-1])
    stated = csa_numbers(tags.raw(vendors.SIEMENS_IMAGE_HEADER), b"SliceNormalVector")
    step = axes[:, 2] * protocol.slice_spacing * (-1 if len(stated) == 3 and stated @ axes[:, 2] < 0 else 1)
    return list(map(tuple, (first + np.outer(np.arange(tiling.slices), step)).tolist()))


def _side(count: int) -> int:
    return math.isqrt(max(count, 1) - 1) + 1


def _tiling_from_pixels(tags: Tags, file: File) -> Tiling:
    """With the private header gone, the matrix gives the size of a tile, and the unused tiles are blank."""
    matrix = tags.numbers(fields.ACQUISITION_MATRIX)
    if file.fault:
        raise InputError(file.fault)
    rows, columns = file.layout.rows, file.layout.columns
    image = stored_pixels(file)[0]
    along_readout = (
        (columns / matrix[0] if matrix[0] else rows / (matrix[1] or math.inf)) if len(matrix) == 4 else 0
    )
    # The scanner may have interpolated each tile to twice the matrix.
    for across in (int(n) for n in (along_readout, along_readout / 2) if n >= 1 and n == int(n)):
        if rows % across or columns % across:
            continue
        tiles = image.reshape(across, rows // across, across, -1).swapaxes(1, 2).reshape(across**2, -1)
        used = np.flatnonzero(tiles.any(axis=1))
        if len(used) and _side(count := int(used[-1]) + 1) == across and not _are_quarters(tiles[:count]):
            note = (
                f"The mosaic does not say its slices. Its {count} tiles that are not blank are taken as "
                "slices, in rising order along the normal."
            )
            return Tiling(count, across, rows // across, columns // across, note)
    raise InputError("it is a mosaic whose number of slices has been removed from the header")


def _are_quarters(tiles: np.ndarray) -> bool:
    """A slice resembles the next one most. A quarter of a slice resembles the next but one."""
    if len(tiles) < 4 or _side(len(tiles)) % 2:
        return False
    next_one, next_but_one = (np.abs(tiles[n:].astype(np.float32) - tiles[:-n]).mean() for n in (1, 2))
    return bool(next_one > 1.2 * next_but_one)
