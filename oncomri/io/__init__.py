"""Files <-> series and results. pydicom and SimpleITK are loaded only when DICOM is met."""

from oncomri.io.exams import Exam, LeftOut, Survey
from oncomri.io.formats import export_dicom, write_map
from oncomri.io.frame_labels import (
    FrameValues,
    gradient_bvalues,
    label_values,
    multivolume_values,
    rounded_bvalues,
)
from oncomri.io.overlays import read_drawings, read_map, read_segments, read_volumes
from oncomri.io.reading import read_dce, read_dwi, survey
from oncomri.io.sidecars import write_dce, write_dwi
from oncomri.io.staging import staged_folder, write_text
from oncomri.io.tables import read_table, write_table
from oncomri.io.text import parse_numbers, read_text

__all__ = [
    "Exam",
    "FrameValues",
    "LeftOut",
    "Survey",
    "export_dicom",
    "gradient_bvalues",
    "label_values",
    "multivolume_values",
    "parse_numbers",
    "read_dce",
    "read_drawings",
    "read_dwi",
    "read_map",
    "read_segments",
    "read_table",
    "read_text",
    "read_volumes",
    "rounded_bvalues",
    "staged_folder",
    "survey",
    "write_dce",
    "write_dwi",
    "write_map",
    "write_table",
    "write_text",
]
