"""A batch's time and memory at 20 exams and at 200."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from support.command import write_labels

from benchmarks.measure import duration, row, table
from oncomri import io, phantoms


def timed(folder: Path, count: int, workers: int) -> tuple[float, float]:
    """Seconds, and the MB of the largest process."""
    command = [sys.executable, "-m", "oncomri.cli", "batch", folder / f"{count}.csv", "--analysis", "ivim"]
    command += ["--out", folder / f"out-{count}-{workers}", "--workers", str(workers)]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1000


def main() -> None:
    phantom = phantoms.pancreas()
    table(
        "Batch: IVIM in two organs, 18 × 96 × 128", "Exams", "Workers", "Time", "Largest process", "Run again"
    )
    with tempfile.TemporaryDirectory() as name:
        folder, masks = Path(name), [phantom.region("tumour"), phantom.region("pancreas")]
        io.write_dwi(folder / "exam.nii", phantom.dwi)
        write_labels(folder / "labels.nrrd", masks, phantom.dwi.ijk_to_ras)
        for count, workers in ((20, 1), (20, 2), (200, 2)):
            rows = {
                "Subject": range(count),
                "Exam": ["exam.nii"] * count,
                "Segments": ["labels.nrrd"] * count,
            }
            io.write_table(folder / f"{count}.csv", rows)
            (first, memory), (again, _) = timed(folder, count, workers), timed(folder, count, workers)
            row(count, workers, duration(first), f"{memory:.0f} MB", duration(again))


if __name__ == "__main__":
    main()
