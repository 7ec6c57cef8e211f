"""One row of a manifest as work: its folder, whether it is done, and doing it."""

import glob
import hashlib
import itertools
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from oncomri import __version__, io
from oncomri.cli import dce, ivim, lesion, nicedwi
from oncomri.cli.analysis import input_paths
from oncomri.cli.results import RECORD, json_text, read_json, slug
from oncomri.errors import InputError
from oncomri.io.formats import is_image_file, stem
from oncomri.io.staging import remove_leftovers
from oncomri.masks import TOTAL
from oncomri.tables import to_rows

ANALYSES = {str(module.analyse.name): module.analyse for module in (nicedwi, ivim, lesion, dce)}
DONE, DONE_FORMAT, THUMBNAIL = "done.json", 1, "thumbnail.png"
_THUMBNAIL_DPI = 70


@dataclass(frozen=True, eq=False)
class Job:
    """`labels` start each of its rows. `identity` tells it from every other job, whatever its place."""

    row: int
    analysis: str
    options: Mapping[str, Any]
    labels: Mapping[str, Any]
    identity: tuple[str, ...]

    @property
    def title(self) -> str:
        return ", ".join(filter(None, self.identity))

    @property
    def folder(self) -> str:
        # Names that differ may have one slug.
        return f"exams/{slug(self.title)}-{_digest([part.casefold() for part in self.identity])[:8]}"


@dataclass(frozen=True)
class Output:
    out: Path
    file_format: str
    with_report: bool


def fingerprint(job: Job, output: Output) -> str:
    """Changes with the program, a setting, or the size or dates of any file that the job may read."""
    files = [
        (str(file), *_stamp(file))
        for name, path in input_paths(job.options)
        for file in sorted(_files(name, path))
    ]
    options = {
        name: v.tolist() if isinstance(v, np.ndarray) else v for name, v in sorted(job.options.items())
    }
    return _digest([__version__, job.analysis, options, output.file_format, output.with_report, files])


def finished(job: Job, output: Output, wanted: str) -> dict[str, Any]:
    """The job's marker if its results are whole and have this fingerprint, else an empty one."""
    folder = output.out / job.folder
    marker = read_json(folder / DONE)
    if (marker.get("format"), marker.get("fingerprint")) != (DONE_FORMAT, wanted):
        return {}
    whole = all(_stamp(folder / name)[:1] == (size,) for name, size in marker["sizes"].items())
    return marker if whole else {}


def rows(job: Job, marker: Mapping[str, Any]) -> list[dict[str, Any]]:
    kept = (row for row in to_rows(marker["segments"]) if row["Segment"] != TOTAL)
    # A column that is kept from the manifest may have the name of a result.
    labels = {f"Given {h}" if h in marker["segments"] else h: cell for h, cell in job.labels.items()}
    return [{**labels, **{h: math.nan if v is None else v for h, v in row.items()}} for row in kept]


def work(job: Job, output: Output, wanted: str, threads: int | None) -> str:
    """Runs in a worker. Returns why the job failed, or "". The marker is written last."""
    from oncomri.report import figures

    folder = output.out / job.folder
    try:
        outcome = ANALYSES[job.analysis].run(job.options, threads)
        report = outcome.report()
        folder.mkdir(parents=True, exist_ok=True)
        (folder / DONE).unlink(missing_ok=True)
        remove_leftovers(folder)
        replace(outcome, report=lambda: report).write(
            folder, output.file_format, output.with_report, threads, own=True
        )
        if picture := report.key_picture():
            (folder / THUMBNAIL).write_bytes(figures.png(picture, _THUMBNAIL_DPI))
        record = read_json(folder / RECORD)
        names = [name for name in (*record["files"], RECORD, THUMBNAIL) if (folder / name).exists()]
        marker = {
            "format": DONE_FORMAT,
            "fingerprint": wanted,
            "sizes": {name: (folder / name).stat().st_size for name in names},
            "notes": record["notes"],
            "segments": outcome.table,
        }
        io.write_text(folder / DONE, json_text(marker))
    except (InputError, OSError) as error:
        return str(error)
    except Exception as error:
        return f"Unexpected error: {error!r}"
    return ""


def _files(name: str, path: Path) -> Iterator[Path]:
    """An image may have sidecars or a data file, and one DICOM file stands for those beside it."""
    if path.is_dir():
        return (Path(folder, file) for folder, _, files in os.walk(path, followlinks=True) for file in files)
    if is_image_file(path):
        own = path.parent.glob(f"{glob.escape(stem(path))}.*")
        return itertools.chain(own, path.parent.glob("bv??s") if stem(path) == "data" else ())
    return filter(Path.is_file, path.parent.glob("*")) if name == "path" else iter([path])


def _stamp(file: Path) -> tuple[int, ...]:
    try:
        status = file.stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()
