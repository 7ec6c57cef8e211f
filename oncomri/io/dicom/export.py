"""A map as a derived MR series, one file for each slice, which is the form that every PACS takes."""

import datetime
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pydicom
from pydicom.datadict import dictionary_VR
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid

from oncomri import __version__
from oncomri.errors import InputError
from oncomri.io.dicom.pixels import save
from oncomri.io.dicom.purpose import EXPORT_MARK
from oncomri.io.dicom.quiet import quiet
from oncomri.io.image import LPS_TO_RAS
from oncomri.io.staging import staged_folder
from oncomri.series import voxel_spacing

# Stored 0 is kept for voxels with no value.
_NO_VALUE, _HIGHEST = 0, 65_535
# Copied from the source, and written empty if it lacks them.
_REQUIRED = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "PatientPosition", "StudyInstanceUID"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
    *("FrameOfReferenceUID", "PositionReferenceIndicator"),
)
_OPTIONAL = (
    *("IssuerOfPatientID", "PatientAge", "PatientSize", "PatientWeight", "StudyDescription"),
    *("PatientIdentityRemoved", "DeidentificationMethod", "DeidentificationMethodCodeSequence"),
    *("BodyPartExamined", "Laterality", "InstitutionName", "MagneticFieldStrength"),
)
_FORMS = {
    "DA": r"\d{8}",
    "TM": r"[\d.]+",
    "AS": r"\d{3}[DWMY]",
    "CS": r"[A-Z\d_ ]{1,16}",
    "DS": r"[\d.]{1,16}",
}
# An MR image must have these, but a map has no value for them.
_EMPTY = ("ScanOptions", "MRAcquisitionType", "RepetitionTime", "EchoTime", "EchoTrainLength")


def export_series(
    values: np.ndarray, ijk_to_ras: np.ndarray, sources: Sequence[Path], out: Path, title: str, unit: str
) -> list[Path]:
    ijk_to_lps = LPS_TO_RAS @ ijk_to_ras
    with quiet():
        dataset = _study_of(sources)
        _describe_series(dataset, title)
        _describe_plane(dataset, ijk_to_lps, values.shape)
        stored = _stored(dataset, values, unit)
        if not all(str(element.value).isascii() for element in dataset.iterall()):
            dataset.SpecificCharacterSet = "ISO_IR 192"
        # Only an export of the very same map replaces another in `out`.
        identity = zlib.crc32(stored.data, zlib.crc32(f"{dataset.StudyInstanceUID}{ijk_to_lps}".encode()))
        identity = zlib.crc32(f"{title}{dataset.RescaleSlope}{dataset.RescaleIntercept}".encode(), identity)
        stem = "-".join([*re.findall(r"[A-Za-z0-9]+", title[:40]), f"{identity:08x}"])
        names = [f"{stem}-{k + 1:04d}.dcm" for k in range(len(stored))]
        with staged_folder(out) as folder:
            for k, name in enumerate(names):
                dataset.SOPInstanceUID, dataset.InstanceNumber = generate_uid(None), k + 1
                dataset.ImagePositionPatient = [_decimal(x) for x in ijk_to_lps[:3] @ [0, 0, k, 1]]
                dataset.add_new("PixelData", "OW", stored[k].tobytes())
                save(dataset, folder / name)
    return [out / name for name in names]


def _study_of(sources: Sequence[Path]) -> Dataset:
    path = next((path for path in sources if path.is_file()), None)
    if path is None:
        raise InputError(
            "A DICOM map joins the study of its exam, whose DICOM files were not found. "
            "Open the exam from DICOM, or save the map as NRRD or NIfTI."
        )
    dataset = Dataset()
    try:
        source = pydicom.dcmread(
            path, stop_before_pixels=True, force=True, specific_tags=[*_REQUIRED, *_OPTIONAL]
        )
        source.decode()
        for keyword in _REQUIRED + _OPTIONAL:
            value = source.get(keyword)
            # Anonymisers leave such dates as "***", for which a PACS refuses the series.
            if not re.fullmatch(_FORMS.get(dictionary_VR(keyword), "(?s).*"), str(value)):
                value = None
            if keyword in _REQUIRED or value:
                setattr(dataset, keyword, value)
    except Exception:  # pydicom can raise anything on a damaged file.
        dataset.clear()
    if not dataset.get("StudyInstanceUID"):
        raise InputError(f"{path} names no DICOM study for the map to join. Copy or export the exam again.")
    # The name would otherwise keep the bytes of the source's character set.
    for keyword in ("PatientName", "ReferringPhysicianName"):
        setattr(dataset, keyword, str(dataset.get(keyword) or ""))
    dataset.FrameOfReferenceUID = dataset.FrameOfReferenceUID or generate_uid(None)
    if "BodyPartExamined" not in dataset:
        dataset.setdefault("Laterality", None)
    return dataset


def _describe_series(dataset: Dataset, title: str) -> None:
    now = datetime.datetime.now()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.Modality = MRImageStorage, "MR"
    dataset.ImageType = ["DERIVED", "SECONDARY", "OTHER", EXPORT_MARK]
    dataset.SeriesInstanceUID = generate_uid(None)
    # After the scanner's own series, and the same for a quantity in every study.
    dataset.SeriesNumber = 90_000 + zlib.crc32(title.encode()) % 10_000
    dataset.SeriesDescription = _text(title, 64)
    dataset.SeriesDate = dataset.ContentDate = f"{now:%Y%m%d}"
    dataset.SeriesTime = dataset.ContentTime = f"{now:%H%M%S}"
    dataset.Manufacturer, dataset.SoftwareVersions = "OncoMRI", __version__
    dataset.DerivationDescription = _text(f"Computed by OncoMRI, for research use only: {title}", 1024)
    dataset.ScanningSequence, dataset.SequenceVariant = "RM", "NONE"
    for keyword in _EMPTY:
        setattr(dataset, keyword, None)


def _describe_plane(dataset: Dataset, ijk_to_lps: np.ndarray, shape: tuple[int, ...]) -> None:
    spacing = voxel_spacing(ijk_to_lps)
    along_i, along_j = (ijk_to_lps[:3, :2] / spacing[:0:-1]).T
    if abs(along_i @ along_j) > 1e-3 or max(shape[1:]) > _HIGHEST:
        raise InputError("DICOM cannot hold slices that are sheared or this large. Save the map as NRRD.")
    dataset.Rows, dataset.Columns = shape[1:]
    dataset.ImageOrientationPatient = [_decimal(x) for x in (*along_i, *along_j)]
    dataset.PixelSpacing = [_decimal(x) for x in spacing[1:]]
    step = abs(np.cross(along_i, along_j) @ ijk_to_lps[:3, 2])
    dataset.SliceThickness = dataset.SpacingBetweenSlices = _decimal(step)


def _stored(dataset: Dataset, values: np.ndarray, unit: str) -> np.ndarray:
    """The values in 16 bits, with the rescaling that restores them written into `dataset`."""
    known = np.isfinite(values)
    numbers = values[known].astype(float)
    low, high = numbers.min(initial=0), numbers.max(initial=0)
    exact = high - low < _HIGHEST and (numbers == numbers.round()).all()
    # Three digits leave room, in a Decimal String, for an intercept of whole steps, which keeps 0 exact.
    slope = 1.0 if exact else float(f"{1.01 * (high - low) / _HIGHEST:.3g}")
    zero = round(-low / slope) + (not known.all())
    stored = np.full(values.shape, _NO_VALUE, "<u2")
    stored[known] = np.rint(numbers / slope) + zero

    dataset.SamplesPerPixel, dataset.PhotometricInterpretation = 1, "MONOCHROME2"
    dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation = 16, 16, 15, 0
    if not known.all():
        dataset.add_new("PixelPaddingValue", "US", _NO_VALUE)
    code = _text(unit.replace("²", "2").replace("µ", "u").replace("mM", "mmol/l"), 16) or "1"
    dataset.RescaleSlope, dataset.RescaleIntercept = _decimal(slope), _decimal(-zero * slope)
    dataset.RescaleType = code if unit else "US"
    dataset.RealWorldValueMappingSequence = [_mapping(dataset, code, int(not known.all()))]
    shown = numbers[numbers != 0]
    bottom, top = np.percentile(shown, [1, 99]) if len(shown) else (0, 1)
    bottom = min(bottom, 0)
    width = max(top - bottom, slope)
    dataset.WindowCenter, dataset.WindowWidth = _decimal(bottom + width / 2), _decimal(width)
    # The default function assumes whole numbers, and forbids a width below 1.
    dataset.VOILUTFunction = "LINEAR_EXACT"
    return stored


def _mapping(dataset: Dataset, code: str, first: int) -> Dataset:
    unit, mapping = Dataset(), Dataset()
    unit.CodeValue, unit.CodingSchemeDesignator = code, "UCUM"
    unit.CodeMeaning = "no units" if code == "1" else code
    mapping.MeasurementUnitsCodeSequence = [unit]
    mapping.LUTLabel, mapping.LUTExplanation = EXPORT_MARK, dataset.SeriesDescription
    mapping.add_new("RealWorldValueFirstValueMapped", "US", first)
    mapping.add_new("RealWorldValueLastValueMapped", "US", _HIGHEST)
    mapping.RealWorldValueSlope = float(dataset.RescaleSlope)
    mapping.RealWorldValueIntercept = float(dataset.RescaleIntercept)
    return mapping


def _decimal(value: float) -> str:
    """At most 16 characters, as a Decimal String must be."""
    return f"{value + 0.0:.9g}"


def _text(text: str, most_bytes: int) -> str:
    return re.sub(r"[\x00-\x1f\x7f\\]", " ", text).encode()[:most_bytes].decode(errors="ignore").strip()
