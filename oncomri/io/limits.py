"""Sizes past which input is refused before any memory is set aside. Each is far above real exams."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from oncomri.errors import InputError

MAX_FILES = 250_000
# A Siemens mosaic of 10 × 10 tiles of 512 pixels is 5,120 across.
MAX_IMAGE_SIDE = 8_192
MAX_FRAMES_PER_FILE = 250_000
MAX_VOXELS = 4_000_000_000
# mm, between the first and last station.
MAX_STATION_SPREAD = 5_000
MAX_SEGMENTS = 1_000
MAX_TEXT_BYTES = 16_000_000


def check_size(shape: Sequence[int], name: str) -> None:
    if min(shape) < 1 or math.prod(shape) > MAX_VOXELS:
        raise InputError(
            f"{name} declares {' × '.join(map(str, shape))} voxels; the limit is {MAX_VOXELS:,} in all, "
            "with no empty axis. If the header is damaged, export it again; otherwise crop it."
        )


def allocate(shape: Sequence[int], dtype: DTypeLike, name: str) -> np.ndarray:
    """A zeroed array, whose pages cost nothing until they are written."""
    check_size(shape, name)
    try:
        return np.zeros(shape, dtype)
    except MemoryError:
        size = math.prod(shape) * np.dtype(dtype).itemsize / 1e9
        raise InputError(f"{name} needs {size:.1f} GB of memory. Close other data, or crop it.") from None
