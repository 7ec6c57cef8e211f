"""Copies frames from their files into place."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import pydicom

from oncomri.errors import InputError
from oncomri.io.dicom.model import File, Frame
from oncomri.io.dicom.quiet import quiet

_PIXEL_DESCRIPTION = (
    "SamplesPerPixel",
    "NumberOfFrames",
    "Rows",
    "Columns",
    "BitsAllocated",
    "BitsStored",
    "HighBit",
    "PixelRepresentation",
    "PixelData",
)


def signal_dtype(frames: Sequence[Frame]) -> np.dtype:
    """The stored type, unless an image is rescaled."""
    if any(frame.scale != (1, 0) for frame in frames):
        return np.dtype(np.float32)
    return np.result_type(*{frame.file.layout.dtype.newbyteorder("=") for frame in frames})


def fill(places: Iterable[tuple[Frame, np.ndarray]], on_frames: Callable[[int], None]) -> None:
    """Write each frame, rescaled, into its C-contiguous 2-D array. Each file is opened once."""
    by_file = defaultdict(list)
    for frame, target in places:
        by_file[frame.file].append((frame, target))
    with quiet():
        for file, wanted in by_file.items():
            if file.offset is not None and wanted[0][1].shape == (file.layout.rows, file.layout.columns):
                _copy(file, wanted)
            else:
                images = stored_pixels(file)
                for frame, target in wanted:
                    (row, column), (rows, columns) = frame.corner, target.shape
                    target[...] = images[frame.index, row : row + rows, column : column + columns]
            for frame, target in wanted:
                if frame.scale != (1, 0):
                    target *= frame.scale[0]
                    target += frame.scale[1]
            on_frames(len(wanted))


def stored_pixels(file: File) -> np.ndarray:
    """All of a file's stored values, (frames, rows, columns)."""
    layout = file.layout
    shape = (layout.frames, layout.rows, layout.columns)
    if file.offset is None:
        return _decoded(file).reshape(shape)
    images = np.empty(shape, layout.dtype)
    _read(file, [(0, images)])
    return images


def unreadable(path: Path, why: str) -> InputError:
    return InputError(f"{path} cannot be read: {why}. Copy or export the series again.")


def _copy(file: File, wanted: list[tuple[Frame, np.ndarray]]) -> None:
    dtype = file.layout.dtype
    if wanted[0][1].dtype == dtype:
        _read(file, [(frame.index, target) for frame, target in wanted])
        return
    buffers = np.empty((len(wanted), *wanted[0][1].shape), dtype)
    _read(file, [(frame.index, buffer) for (frame, _), buffer in zip(wanted, buffers, strict=True)])
    for (_, target), buffer in zip(wanted, buffers, strict=True):
        target[...] = buffer


def _read(file: File, targets: list[tuple[int, np.ndarray]]) -> None:
    assert file.offset is not None
    spare_bits = 8 * file.layout.dtype.itemsize - file.layout.bits_stored
    try:
        with file.path.open("rb") as stream:
            for index, target in targets:
                stream.seek(file.offset + index * target.nbytes)
                if stream.readinto(target.data) != target.nbytes:
                    raise unreadable(file.path, "it is cut short")
                # Spare bits may hold an overlay.
                if spare_bits and target.dtype.kind == "u":
                    target &= (1 << file.layout.bits_stored) - 1
                elif spare_bits:
                    target <<= spare_bits
                    target >>= spare_bits
    except OSError as error:
        raise unreadable(file.path, str(error.strerror)) from None


def _decoded(file: File) -> np.ndarray:
    layout = file.layout
    try:
        dataset = pydicom.dcmread(file.path, force=True)
        try:
            images = dataset.pixel_array
        except (RuntimeError, NotImplementedError):  # pydicom has no codec for it.
            images = _decoded_by_itk(dataset)
        if images.size == layout.frames * layout.rows * layout.columns:
            return images.astype(layout.dtype, copy=False)
    except Exception:  # Codecs raise anything on damaged data.
        pass
    raise unreadable(file.path, f"its pixels ({pydicom.uid.UID(layout.syntax).name}) cannot be decoded")


def _decoded_by_itk(dataset: pydicom.Dataset) -> np.ndarray:
    """ITK gets the pixels alone, so it cannot rescale or invert them, and no patient detail is copied."""
    import SimpleITK

    bare = pydicom.Dataset()
    for keyword in _PIXEL_DESCRIPTION:
        if keyword in dataset:
            bare[keyword] = dataset[keyword]
    bare.PhotometricInterpretation = "MONOCHROME2"
    bare.SOPClassUID, bare.SOPInstanceUID = (
        pydicom.uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
        "1.2",
    )
    bare.file_meta = pydicom.dataset.FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    warns = SimpleITK.ProcessObject.GetGlobalWarningDisplay()
    SimpleITK.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        with tempfile.TemporaryDirectory() as folder:
            save(bare, Path(folder, "pixels.dcm"))
            return SimpleITK.GetArrayFromImage(
                SimpleITK.ReadImage(f"{folder}/pixels.dcm", imageIO="GDCMImageIO")
            )
    finally:
        SimpleITK.ProcessObject.SetGlobalWarningDisplay(warns)


def save(dataset: pydicom.Dataset, path: Path) -> None:
    """Write a standard file in the dataset's transfer syntax, with pydicom 2 or 3."""
    dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
    dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
    if pydicom.__version__.startswith("2."):
        syntax = dataset.file_meta.TransferSyntaxUID
        dataset.is_little_endian, dataset.is_implicit_VR = syntax.is_little_endian, syntax.is_implicit_VR
        pydicom.dcmwrite(path, dataset, write_like_original=False)
    else:
        pydicom.dcmwrite(path, dataset, enforce_file_format=True)
