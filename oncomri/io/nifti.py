"""NIfTI-1 and NIfTI-2 headers.

SimpleITK would copy the voxels twice, turn NaN into 0 and refuse a sheared grid.
"""

import contextlib
import gzip
import json
import struct
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from oncomri.errors import InputError
from oncomri.io.image import Image, damage_named, write_voxels
from oncomri.io.limits import check_size
from oncomri.io.staging import staged_file


def _layout(size: int, /, **fields: tuple[int, str]) -> np.dtype:
    offsets, formats = zip(*fields.values(), strict=True)
    return np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": size})


_NIFTI_1 = _layout(
    348,
    size=(0, "<i4"),
    dim=(40, "<8i2"),
    datatype=(70, "<i2"),
    bitpix=(72, "<i2"),
    pixdim=(76, "<8f4"),
    offset=(108, "<f4"),
    scale=(112, "<2f4"),
    units=(123, "u1"),
    description=(148, "S80"),
    qform_code=(252, "<i2"),
    sform_code=(254, "<i2"),
    quaternion=(256, "<3f4"),
    origin=(268, "<3f4"),
    sform=(280, "<12f4"),
    magic=(344, "S4"),
)
_NIFTI_2 = _layout(
    540,
    size=(0, "<i4"),
    magic=(4, "S4"),
    datatype=(12, "<i2"),
    dim=(16, "<8i8"),
    pixdim=(104, "<8f8"),
    offset=(168, "<i8"),
    scale=(176, "<2f8"),
    qform_code=(344, "<i4"),
    sform_code=(348, "<i4"),
    quaternion=(352, "<3f8"),
    origin=(376, "<3f8"),
    sform=(400, "<12f8"),
    units=(500, "<i4"),
)
_TYPES = {
    2: "u1",
    4: "i2",
    8: "i4",
    16: "f4",
    64: "f8",
    256: "i1",
    512: "u2",
    768: "u4",
    1024: "i8",
    1280: "u8",
}
_MILLIMETRES = {1: 1000.0, 3: 0.001}
_SECONDS = {8: 1.0, 16: 1e-3, 24: 1e-6}
_COMMENT_EXTENSION = 6


def open_nifti(path: Path) -> Image:
    with damage_named(path):
        with path.open("rb") as file:
            compressed = file.read(2) == b"\x1f\x8b"
        with gzip.open(path) if compressed else path.open("rb") as stream:
            header, byte_order = _header(stream.read(_NIFTI_2.itemsize))
        if header["datatype"] not in _TYPES:
            raise InputError(f"{path.name} holds complex or colour voxels. Give magnitude images.")
        sizes = [*map(int, header["dim"][1 : header["dim"][0] + 1]), 1, 1, 1]
        check_size(sizes[:-3] or [0], path.name)
        if sum(size > 1 for size in sizes[3:]) > 1:
            raise InputError(f"{path.name} has more than four dimensions. Save one echo or part per file.")
        slope, intercept = map(float, header["scale"])
        scaled = slope != 0 and np.isfinite(slope)
        unit = _SECONDS.get(header["units"] & 56)
        placed = header["sform_code"] > 0 or header["qform_code"] > 0
        return Image(
            path,
            shape=(max(sizes[3:]), *sizes[2::-1]),
            dtype=np.dtype(byte_order + _TYPES[header["datatype"]]),
            ijk_to_ras=_geometry(header),
            data_path=path,
            encoding="gzip" if compressed else "raw",
            decoded_offset=max(int(header["offset"]), int(header["size"]) + 4),
            scale=(slope, intercept if np.isfinite(intercept) else 0.0) if scaled else (1.0, 0.0),
            frame_interval=float(header["pixdim"][4]) * unit if unit else None,
            notes=() if placed else ("The file gives no orientation, so its axes are taken as R, A and S.",),
        )


def _header(start: bytes) -> tuple[np.void, str]:
    for layout in (_NIFTI_1, _NIFTI_2):
        for byte_order in "<>":
            if len(start) >= layout.itemsize:
                header = np.frombuffer(start, layout.newbyteorder(byte_order), 1)[0]  # type: ignore[arg-type]
                if header["size"] == layout.itemsize and header["magic"] in (b"n+1", b"n+2"):
                    return header, byte_order
    raise ValueError("it does not start with a NIfTI header")


def _geometry(header: np.void) -> np.ndarray:
    matrix = np.eye(4)
    spacing = np.abs(header["pixdim"][1:4]).astype(float)
    spacing[spacing == 0] = 1
    if header["sform_code"] > 0:
        matrix[:3] = header["sform"].reshape(3, 4)
    elif header["qform_code"] > 0:
        vector = header["quaternion"].astype(float)
        cross = np.cross(np.eye(3), vector)
        rotation = np.eye(3) + 2 * np.sqrt(max(1 - vector @ vector, 0)) * cross + 2 * cross @ cross
        matrix[:3, :3] = rotation * spacing * [1, 1, -1 if header["pixdim"][0] < 0 else 1]
        matrix[:3, 3] = header["origin"]
    else:
        matrix[:3, :3] = np.diag(spacing)
    matrix[:3] *= _MILLIMETRES.get(header["units"] & 7, 1.0)
    return matrix


def write_nifti(path: Path, values: np.ndarray, ijk_to_ras: np.ndarray, fields: Mapping[str, str]) -> None:
    """Write (k, j, i) or (n, k, j, i) values. `fields` go, as JSON, into a comment extension."""
    if max(values.shape) > np.iinfo(np.int16).max:
        raise InputError(f"NIfTI cannot hold an image of shape {values.shape}. Write it as .nrrd.")
    extension = b""
    if fields:
        comment = json.dumps(dict(fields)).encode()
        comment += b"\0" * (-(len(comment) + 8) % 16)
        extension = struct.pack("<ii", len(comment) + 8, _COMMENT_EXTENSION) + comment
    header = np.zeros((), _NIFTI_1)
    header["size"], header["magic"], header["scale"] = _NIFTI_1.itemsize, b"n+1", (1, 0)
    header["dim"] = (values.ndim, *values.shape[::-1], *[1] * (7 - values.ndim))
    header["datatype"] = next(code for code, name in _TYPES.items() if name == values.dtype.str[1:])
    header["bitpix"] = 8 * values.itemsize
    header["offset"] = _NIFTI_1.itemsize + 4 + len(extension)
    header["units"] = 2
    description = "; ".join(f"{key}={value}" for key, value in fields.items())
    header["description"] = description.encode()[:79].decode(errors="ignore").encode()
    _set_geometry(header, ijk_to_ras)
    with staged_file(path) as file:
        zipped = path.suffix.lower() == ".gz"
        with gzip.GzipFile("", "wb", 1, file, mtime=0) if zipped else contextlib.nullcontext(file) as stream:
            stream.write(header.tobytes() + bytes([bool(extension), 0, 0, 0]) + extension)
            write_voxels(stream, values)


def _set_geometry(header: np.ndarray, ijk_to_ras: np.ndarray) -> None:
    spacing = np.linalg.norm(ijk_to_ras[:3, :3], axis=0)
    handedness = np.sign(np.linalg.det(ijk_to_ras[:3, :3]))
    rotation = ijk_to_ras[:3, :3] / spacing * [1, 1, handedness]
    header["pixdim"] = (handedness, *spacing, 1, 1, 1, 1)
    header["sform_code"], header["sform"] = 1, ijk_to_ras[:3].ravel()
    if np.allclose(rotation.T @ rotation, np.eye(3), atol=1e-4):
        # The quaternion is the leading eigenvector of this matrix, also at half turns.
        products = np.empty((4, 4))
        products[0, 0] = np.trace(rotation)
        products[0, 1:] = products[1:, 0] = (rotation - rotation.T)[[2, 0, 1], [1, 2, 0]]
        products[1:, 1:] = rotation + rotation.T - np.trace(rotation) * np.eye(3)
        quaternion = np.linalg.eigh(products)[1][:, -1]
        header["qform_code"], header["origin"] = 1, ijk_to_ras[:3, 3]
        header["quaternion"] = quaternion[1:] * (1 if quaternion[0] >= 0 else -1)
