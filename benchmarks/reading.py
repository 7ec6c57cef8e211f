"""Opening a whole-body DICOM folder, beside a plain pydicom loop and dcm2niix.

The folder is made of a real exam's files, copied to new positions and times, so headers are the scanner's.
"""

import io
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pydicom
from support.dicom_writer import axes, clock
from support.shared_data import SHARED_DATA

from benchmarks.measure import core_seconds, duration, ratio, row, table
from oncomri import read_dwi

CASES = ("siemens_vd11_prostate", "siemens_xa30_icewater", "ge_mr29_dti", "philips_r5_isotropic")
STATIONS, SLICES, VOLUMES, OVERLAP, STEP = 5, 50, 18, 4, 5.0
# Values of a fixed width, which are replaced in a file's bytes: pydicom would take minutes to write them.
MARKS = {
    "ImagePositionPatient": "\\".join(["1234.567891"] * 3),
    "AcquisitionTime": "012345.678912",
    "InstanceNumber": "87654321",
    "SeriesNumber": "76543210",
    "SeriesInstanceUID": "1.2.345678901234",
    "SOPInstanceUID": "1.2.456789012345",
}


def templates(exam: Path) -> tuple[list[list[bytes]], np.ndarray]:
    """The exam's files by slice and volume, and the normal to its slices."""
    slices: dict[int, list[bytes]] = {}
    for path in read_dwi(exam).source.dicom_files:
        dataset = pydicom.dcmread(path)
        normal = axes(list(dataset.ImageOrientationPatient))[:, 2]
        height = round(normal @ np.array(dataset.ImagePositionPatient, float))
        dataset.update(MARKS)
        dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
        dataset.save_as(stream := io.BytesIO())
        slices.setdefault(height, []).append(stream.getvalue())
    return list(slices.values()), normal


def write_folder(folder: Path, exam: Path, volumes: int) -> None:
    slices, normal = templates(exam)
    for number, (station, n, k) in enumerate(np.ndindex(STATIONS, volumes, SLICES)):
        position = normal * STEP * (k + station * (SLICES - OVERLAP))
        values = (
            "\\".join(f"{x:011.5f}" for x in position),
            clock(36_000 + 4 * (station * volumes + n) + k / 20),
            f"{n * SLICES + k + 1:8d}",
            f"{station + 1:8d}",
            f"1.2.{10**11 + station}",
            f"1.3.{10**11 + number}",
        )
        files = slices[k % len(slices)]
        content = files[n % len(files)]
        for mark, value in zip(MARKS.values(), values, strict=True):
            content = content.replace(mark.encode(), value.encode())
        (folder / f"{number:06d}.dcm").write_bytes(content)


def plain_loop(folder: Path) -> np.ndarray:
    return np.stack([pydicom.dcmread(path).pixel_array for path in sorted(folder.iterdir())])


def dcm2niix_seconds(folder: Path) -> float:
    with tempfile.TemporaryDirectory() as out:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(["dcm2niix", "-z", "n", "-o", out, folder], check=True, capture_output=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def measure(exam: Path, volumes: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, count = Path(name), STATIONS * SLICES * volumes
        write_folder(folder, exam, volumes)
        assert read_dwi(folder).signal.shape[:2] == (volumes, STATIONS * (SLICES - OVERLAP) + OVERLAP)
        ours, peers = core_seconds(lambda: read_dwi(folder), 1), ["", "", ""]
        if volumes == VOLUMES:
            plain = core_seconds(lambda: plain_loop(folder), 1)
            converter = duration(dcm2niix_seconds(folder)) if shutil.which("dcm2niix") else "not installed"
            peers = [duration(plain), ratio(plain / ours), converter]
        row(exam.name, f"{count:,}", duration(ours), *peers)


def main() -> None:
    """Arguments, if any, are folders of diffusion exams with one slice in each file."""
    exams = [Path(name) for name in sys.argv[1:]] or [SHARED_DATA / "scanner" / case for case in CASES]
    table("Opening DICOM, CPU time", "Headers", "Slices", "OncoMRI", "pydicom loop", "Ratio", "dcm2niix")
    for exam in exams:
        measure(exam, VOLUMES)
    measure(exams[0], 10 * VOLUMES)


if __name__ == "__main__":
    main()
