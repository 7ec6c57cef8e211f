"""What NIfTI and NRRD have in common: a header, and a run of voxels that is copied once."""

import bz2
import contextlib
import gzip
import io
import math
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

from oncomri.blocks import Progress, spans
from oncomri.errors import InputError
from oncomri.io.limits import allocate

# Its own inverse.
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])

_CHUNK_BYTES = 1 << 22
_DECOMPRESSORS = {"gzip": gzip.open, "bzip2": bz2.open}


@dataclass(frozen=True, eq=False)
class Image:
    """The header of an image file. `shape` is (n, k, j, i); `volume_axis` is where n lies in the file."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    ijk_to_ras: np.ndarray
    data_path: Path
    encoding: str = "raw"
    offset: int = 0
    decoded_offset: int = 0
    volume_axis: int = 0
    scale: tuple[float, float] = (1.0, 0.0)
    frame_interval: float | None = None
    fields: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def read(self, progress: Progress | None = None) -> np.ndarray:
        """The voxels, (n, k, j, i) and C-contiguous, in the stored type unless the file scales them."""
        with damage_named(self.data_path), self.data_path.open("rb") as file:
            needed = self.offset + self.decoded_offset + math.prod(self.shape) * self.dtype.itemsize
            if self.encoding == "raw" and self.data_path.stat().st_size < needed:
                raise EOFError("it is shorter than its header says")
            dtype = self.dtype.newbyteorder("=") if self.scale == (1, 0) else np.dtype(np.float32)
            voxels = allocate(self.shape, dtype, self.path.name)
            file.seek(self.offset)
            if self.encoding == "text":
                in_file_order = np.moveaxis(voxels, 0, self.volume_axis)
                in_file_order[...] = np.array(file.read().split(), float).reshape(in_file_order.shape)
                return voxels
            with _DECOMPRESSORS.get(self.encoding, contextlib.nullcontext)(file) as stream:  # type: ignore[operator]
                stream.seek(self.decoded_offset, io.SEEK_CUR)
                self._fill(voxels, stream, progress)
                stream.read(1)  # A compressed stream checks its sum on reaching its end.
        return voxels

    def _fill(self, voxels: np.ndarray, stream: io.BufferedIOBase, progress: Progress | None) -> None:
        rows = np.moveaxis(voxels, 0, self.volume_axis) if self.volume_axis else voxels.reshape(-1)
        direct = rows.flags.c_contiguous and voxels.dtype == self.dtype
        for span in spans(len(rows), max(_CHUNK_BYTES // rows[:1].nbytes, 1)):
            part = rows[span]
            buffer = part if direct else np.empty(part.shape, self.dtype)
            if stream.readinto(buffer.reshape(-1).view(np.uint8).data) != buffer.nbytes:
                raise EOFError("it is shorter than its header says")
            if not direct:
                part[...] = buffer
            if self.scale != (1, 0):
                part *= self.scale[0]
                part += self.scale[1]
            if progress:
                progress(span.stop / len(rows))


@contextlib.contextmanager
def damage_named(path: Path) -> Iterator[None]:
    """Turn what goes wrong while decoding `path` into an InputError."""
    try:
        yield
    except InputError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}.") from None
    except (OSError, EOFError, ValueError, IndexError, OverflowError, zlib.error) as error:
        raise InputError(f"{path.name} is damaged: {error}. Copy or export it again.") from None


def write_voxels(stream: BinaryIO | gzip.GzipFile, values: np.ndarray) -> None:
    """Write little-endian voxels in C order, with no copy if that is how they lie in memory."""
    little = values.dtype.newbyteorder("<")
    for span in spans(len(values), max(_CHUNK_BYTES // values[:1].nbytes, 1)):
        stream.write(np.ascontiguousarray(values[span], little).data.cast("B"))
