"""Small DICOM exams as each vendor writes them. Positions and gradients are in LPS."""

import copy
import itertools
import math
import struct

import numpy as np
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import EnhancedMRImageStorage, ExplicitVRLittleEndian, MRImageStorage, generate_uid

from oncomri.io.dicom.pixels import save

AXIAL, CORONAL, SAGITTAL = (1, 0, 0, 0, 1, 0), (1, 0, 0, 0, 0, -1), (0, 1, 0, 0, 0, -1)
MAKERS = {
    "siemens": "SIEMENS",
    "ge": "GE MEDICAL SYSTEMS",
    "philips": "Philips Medical Systems",
    "canon": "CANON_MEC",
    "uih": "UIH",
    "standard": "Another maker",
}
_DIFFUSION = {"ScanningSequence": ["EP", "SE"], "EchoTime": 70, "RepetitionTime": 5000, "FlipAngle": 90}
_DYNAMIC = {"ScanningSequence": "GR", "EchoTime": 1.5, "RepetitionTime": 4, "FlipAngle": 12}
_file_numbers = itertools.count()


def noise(*shape, seed=0):
    """Voxels that all differ, so that any mix-up shows."""
    return np.random.default_rng(seed).integers(1, 4000, shape).astype(np.uint16)


def axes(orientation):
    return np.column_stack([orientation[:3], orientation[3:], np.cross(orientation[:3], orientation[3:])])


def geometry(origin=(0, 0, 0), orientation=AXIAL, spacing=(2, 3, 5)):
    """The ijk_to_ras of `images`."""
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([axes(orientation) * spacing, origin])
    return np.diag([-1, -1, 1, 1]) @ matrix


def clock(seconds):
    seconds %= 86_400
    return f"{seconds // 3600:02.0f}{seconds % 3600 // 60:02.0f}{seconds % 60:09.6f}"


def images(
    signal,
    bvalues=None,
    *,
    vendor="siemens",
    gradients=None,
    series=1,
    start=None,
    times=None,
    origin=(0, 0, 0),
    orientation=AXIAL,
    spacing=(2, 3, 5),
    **elements,
):
    """A classic image for each slice of each volume of `signal`, (n, k, j, i). `spacing` is (i, j, k).

    `gradients` are written as they are, in the vendor's own axes. An element given as None is left out.
    """
    start = 36_000 + 100 * series if start is None else start
    study = elements.get("StudyInstanceUID", "1.2.3")
    datasets = []
    for number, (n, k) in enumerate(np.ndindex(signal.shape[:2]), 1):
        position = origin + axes(orientation)[:, 2] * spacing[2] * k
        values = {
            "SOPClassUID": MRImageStorage,
            "SOPInstanceUID": generate_uid(),
            "Modality": "MR",
            "Manufacturer": MAKERS[vendor],
            "ImageType": ["ORIGINAL", "PRIMARY", "M"],
            "PatientName": "Roe^Jane",
            "PatientID": "P-4711",
            "PatientPosition": "HFS",
            "StudyDate": "20240229",
            "StudyInstanceUID": study,
            "FrameOfReferenceUID": f"{study}.0",
            "SeriesInstanceUID": f"{study}.{series}",
            "SeriesNumber": series,
            "ProtocolName": "body",
            "SeriesDescription": "body",
            "InstanceNumber": number,
            "AcquisitionTime": clock(start + (5 * n if times is None else times[n])),
            "ImagePositionPatient": [f"{x:.5f}" for x in position],
            "ImageOrientationPatient": [f"{x:.8f}" for x in orientation],
            "PixelSpacing": [spacing[1], spacing[0]],
            "SliceThickness": spacing[2],
            "SpacingBetweenSlices": spacing[2],
            "InPlanePhaseEncodingDirection": "COL",
            "SamplesPerPixel": 1,
            "PhotometricInterpretation": "MONOCHROME2",
            "BitsAllocated": 16,
            "BitsStored": 16,
            "HighBit": 15,
            "PixelRepresentation": int(signal.dtype.kind == "i"),
        }
        dataset = _dataset(values | (_DYNAMIC if bvalues is None else _DIFFUSION) | elements)
        _set_pixels(dataset, signal[n, k])
        if bvalues is not None:
            _weight(
                dataset, vendor, bvalues[n], None if gradients is None else list(map(float, gradients[n]))
            )
        datasets.append(dataset)
    return datasets


def private(dataset, tag, creator, vr, value):
    dataset.add_new(tag & 0xFFFF0000 | tag >> 8 & 0xFF, "LO", creator)
    dataset.add_new(tag, vr, value)


def csa_header(**entries):
    blob = b"SV10\4\3\2\1" + struct.pack("<2I", len(entries), 77)
    for name, numbers in entries.items():
        blob += struct.pack("<64si4siii", name.encode(), len(numbers), b"FD", 4, len(numbers), 77)
        for number in numbers:
            blob += struct.pack("<4i16s", 16, 16, 77, 16, f"{number:.8f}".encode())
    return blob


def mosaics(datasets, slices):
    """One Siemens mosaic for every `slices` images, tiled in the order given."""
    across, result = math.ceil(math.sqrt(slices)), []
    for first in range(0, len(datasets), slices):
        volume = datasets[first : first + slices]
        whole = copy.deepcopy(volume[0])
        rows, columns = whole.Rows, whole.Columns
        tiles = np.zeros((across**2, rows, columns), np.uint16)
        tiles[:slices] = [np.frombuffer(one.PixelData, "<u2").reshape(rows, columns) for one in volume]
        _set_pixels(whole, np.block([list(row) for row in tiles.reshape(across, across, rows, columns)]))
        margin = (across - 1) / 2 * np.array([columns, rows]) * list(whole.PixelSpacing)[::-1]
        positions = np.array([list(one.ImagePositionPatient) for one in volume], float)
        corner = positions[0] - axes(list(whole.ImageOrientationPatient))[:, :2] @ margin
        whole.ImagePositionPatient = [f"{x:.5f}" for x in corner]
        whole.ImageType = [*whole.ImageType, "MOSAIC"]
        normal = (positions[1] - positions[0]) / whole.SpacingBetweenSlices
        blob = csa_header(NumberOfImagesInMosaic=[slices], SliceNormalVector=normal)
        private(whole, 0x00291010, "SIEMENS CSA HEADER", "OB", blob)
        result.append(whole)
    return result


def enhanced(datasets):
    """The images, with their weighting in standard elements, as one multi-frame file."""
    groups = {
        "PlanePositionSequence": ["ImagePositionPatient"],
        "PlaneOrientationSequence": ["ImageOrientationPatient"],
        "PixelMeasuresSequence": ["PixelSpacing", "SliceThickness", "SpacingBetweenSlices"],
        "MRTimingAndRelatedParametersSequence": ["RepetitionTime", "FlipAngle"],
        "MRDiffusionSequence": ["DiffusionBValue", "DiffusionDirectionality"],
        "PixelValueTransformationSequence": ["RescaleSlope", "RescaleIntercept"],
        "MRAveragesSequence": ["NumberOfAverages"],
    }
    frames = []
    for image in datasets:
        frame = _dataset({group: [_dataset({k: image.get(k) for k in own})] for group, own in groups.items()})
        frame.MREchoSequence = [_dataset({"EffectiveEchoTime": float(image.EchoTime)})]
        frame.MRImageFrameTypeSequence = [_dataset({"FrameType": image.ImageType})]
        stamp = image.StudyDate + image.AcquisitionTime
        frame.FrameContentSequence = [_dataset({"FrameAcquisitionDateTime": stamp})]
        if gradient := image.get("DiffusionGradientOrientation"):
            inner = _dataset({"DiffusionGradientOrientation": gradient})
            frame.MRDiffusionSequence[0].DiffusionGradientDirectionSequence = [inner]
        frames.append(frame)
    moved = {"AcquisitionTime", "EchoTime", "DiffusionGradientOrientation", "ScanningSequence"}
    moved.update(*groups.values())
    whole = _dataset({e.keyword: e.value for e in datasets[0] if e.keyword and e.keyword not in moved})
    whole.SOPClassUID, whole.NumberOfFrames = EnhancedMRImageStorage, len(frames)
    whole.PerFrameFunctionalGroupsSequence = frames
    whole.add_new("PixelData", "OW", b"".join(image.PixelData for image in datasets))
    return [whole]


def write(folder, datasets, syntax=ExplicitVRLittleEndian):
    """Returns the paths, whose names are in no helpful order."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"IM{next(_file_numbers) * 7919 % 1_000_003}" for _ in datasets]
    for dataset, path in zip(datasets, paths, strict=True):
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = syntax
        save(dataset, path)
    return paths


def _dataset(values):
    dataset = Dataset()
    for keyword, value in values.items():
        if value is not None:
            setattr(dataset, keyword, value)
    return dataset


def _set_pixels(dataset, pixels):
    dataset.Rows, dataset.Columns = pixels.shape
    dataset.add_new("PixelData", "OW", pixels.tobytes())


def _weight(dataset, vendor, b, gradient):
    directional = bool(b and gradient and any(gradient))
    if vendor == "siemens":
        private(dataset, 0x0019100C, "SIEMENS MR HEADER", "IS", b)
        if directional:
            private(dataset, 0x0019100E, "SIEMENS MR HEADER", "FD", gradient)
    elif vendor == "ge":
        private(dataset, 0x00431039, "GEMS_PARM_01", "IS", [b, 8, 0, 0])
        for axis, component in enumerate(gradient or ()):
            private(dataset, 0x001910BB + axis, "GEMS_ACQU_01", "DS", f"{component:.6f}")
    elif vendor == "philips":
        private(dataset, 0x20011003, "Philips Imaging DD 001", "FL", b)
        private(dataset, 0x20011004, "Philips Imaging DD 001", "CS", "O" if directional else "I")
        for axis, component in enumerate(gradient or ()):
            private(dataset, 0x200510B0 + axis, "Philips MR Imaging DD 001", "FL", component)
    elif vendor == "canon":
        if b:
            dataset.DiffusionBValue = float(b)
        if directional:
            dataset.ImageComments = "b={}({:.3f},{:.3f},{:.3f})".format(b, *gradient)
    elif vendor == "uih":
        private(dataset, 0x00651009, "Image Private Header", "FD", float(b))
        if gradient:
            private(dataset, 0x00651037, "Image Private Header", "FD", gradient)
    else:
        dataset.DiffusionBValue = float(b)
        dataset.DiffusionDirectionality = "DIRECTIONAL" if directional else "ISOTROPIC" if b else "NONE"
        if directional:
            dataset.DiffusionGradientOrientation = gradient
