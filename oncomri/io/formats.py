"""Opens and writes single images: NIfTI or NRRD by a file's name, and DICOM on request."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from oncomri.errors import InputError
from oncomri.io.image import Image
from oncomri.io.nifti import open_nifti, write_nifti
from oncomri.io.nrrd import open_nrrd, write_nrrd
from oncomri.io.staging import user_path
from oncomri.series import checked_geometry

_SUFFIX = re.compile(r"\.(nii|nii\.gz|nrrd|nhdr)$", re.IGNORECASE)


def is_image_file(path: Path) -> bool:
    return bool(_SUFFIX.search(path.name))


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def stem(path: Path) -> str:
    return _SUFFIX.sub("", path.name)


def open_image(path: Path) -> Image:
    if not is_image_file(path):
        raise InputError(f"{path.name} is not named as NIfTI or NRRD. Give a .nii, .nii.gz, .nrrd or .nhdr.")
    return open_nifti(path) if is_nifti(path) else open_nrrd(path)


def open_placed(path: Path) -> Image:
    """The image, if its geometry can be used."""
    image = open_image(path)
    try:
        checked_geometry(image.ijk_to_ras)
    except InputError as error:
        raise InputError(f"{path.name} has no usable geometry. {error}") from None
    return image


def write_map(
    path: str | os.PathLike[str],
    values: ArrayLike,
    ijk_to_ras: ArrayLike,
    *,
    fields: Mapping[str, str] | None = None,
) -> None:
    """Write one (k, j, i) map as .nrrd, .nii or .nii.gz, in its own type and with its NaNs.

    `fields`, such as the method and the unit, go into the header.
    """
    path = Path(path)
    if not is_nifti(path) and path.suffix.lower() != ".nrrd":
        raise InputError(f"{path.name} cannot be written. End the name in .nrrd, .nii or .nii.gz.")
    write = write_nifti if is_nifti(path) else write_nrrd
    write(path, checked_map(values), checked_geometry(ijk_to_ras), fields or {})


def export_dicom(
    values: ArrayLike,
    ijk_to_ras: ArrayLike,
    source_files: Iterable[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    *,
    description: str,
    unit: str,
) -> list[Path]:
    """Write a (k, j, i) map into the folder `out` as a derived series in the study of `source_files`.

    Rescaling restores each value to within 1/125,000 of the map's range. NaN becomes the padding value.
    """
    from oncomri.io.dicom.export import export_series

    sources, folder = [Path(file) for file in source_files], user_path(out)
    return export_series(
        checked_map(values), checked_geometry(ijk_to_ras), sources, folder, description, unit
    )


def checked_map(values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim != 3 or not array.size or array.dtype.kind not in "biuf":
        raise InputError(f"A map must be real numbers of shape (k, j, i), not {array.dtype} {array.shape}.")
    return storable(array)


def storable(array: np.ndarray) -> np.ndarray:
    """The array in a type that files can hold."""
    if array.dtype == bool:
        return array.view(np.uint8)
    return array.astype(np.float32) if array.dtype == np.float16 else array
