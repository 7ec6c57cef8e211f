"""From a path to an exam: find what is there, choose, and read."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import cast

from numpy.typing import ArrayLike

from oncomri.blocks import Progress, stage
from oncomri.errors import InputError, SeveralExams
from oncomri.io.exams import Exam, Kind, Survey
from oncomri.io.file_exams import survey_file
from oncomri.io.formats import is_image_file, stem
from oncomri.io.limits import MAX_FILES
from oncomri.io.staging import user_path
from oncomri.series import DCESeries, DWISeries

Location = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_NOUNS = {"dwi": "diffusion", "dce": "dynamic"}
_SIDECARS = (".bval", ".bvals", ".bvec", ".bvecs", ".json", ".raw", ".raw.gz")
# The share of the time that DICOM headers take.
_SURVEY_SHARE = 0.7
_REASONS_SHOWN = 8


def read_dwi(
    path: Location,
    *,
    exam: int | None = None,
    bvalues: ArrayLike | None = None,
    progress: Progress | None = None,
) -> DWISeries:
    """Read the diffusion exam in a folder, a file or a list of DICOM files.

    `exam` chooses among several, from 1. DICOM volumes come in ascending b, others in file order.
    `bvalues`, in s/mm², replace those found, in that order; where none are found, in the order acquired.
    """
    chosen, rest = _choose(path, "dwi", exam, progress)
    return cast(DWISeries, chosen.read(rest, bvalues=bvalues))


def read_dce(
    path: Location,
    *,
    exam: int | None = None,
    times: ArrayLike | None = None,
    flip_angle: float | None = None,
    tr: float | None = None,
    progress: Progress | None = None,
) -> DCESeries:
    """Read the dynamic exam in a folder, a file or a list of DICOM files.

    `exam` chooses among several, from 1. `times` (s), `flip_angle` (°) and `tr` (ms) replace those found.
    """
    chosen, rest = _choose(path, "dce", exam, progress)
    return cast(DCESeries, chosen.read(rest, times=times, flip_angle=flip_angle, tr=tr))


def survey(path: Location, progress: Progress | None = None) -> Survey:
    """List the exams at `path`, and what belongs to none of them, from the headers."""
    paths = _paths(path)
    if len(paths) != 1 or paths[0].is_dir():
        return _survey_files(_files(paths), paths[0] if len(paths) == 1 else None, progress)
    file = _image_of_sidecar(paths[0])
    if is_image_file(file):
        return survey_file(file, file.name)
    from oncomri.io.dicom.survey import survey_around

    return survey_around(file, lambda: _files([file.parent], recursive=False), progress)


def _choose(
    path: Location, kind: Kind, number: int | None, progress: Progress | None
) -> tuple[Exam, Progress | None]:
    paths = _paths(path)
    share = 0.0 if len(paths) == 1 and is_image_file(paths[0]) else _SURVEY_SHARE
    found = survey(paths, stage(progress, 0, share))
    place = str(paths[0]) if len(paths) == 1 else "The list of files"
    choices = found.choices(kind)
    if not choices:
        raise InputError(_nothing_found(found, kind, place))
    labels = [choice.label for choice in choices]
    listing = "".join(f"\n  {n}. {label}" for n, label in enumerate(labels, 1))
    if number is None and len(choices) > 1:
        raise SeveralExams(f"{place} holds {len(choices)} {_NOUNS[kind]} exams. Choose one:{listing}", labels)
    if number is not None and number not in range(1, len(choices) + 1):
        raise InputError(f"{place} has no {_NOUNS[kind]} exam {number}. Choose from:{listing}")
    return choices[int(number or 1) - 1], stage(progress, share, 1)


def _nothing_found(found: Survey, kind: Kind, place: str) -> str:
    reasons = [f"{exam.label}: a {_NOUNS[exam.kind]} exam" for exam in found.exams]
    reasons += map(str, found.left_out)
    if len(reasons) > _REASONS_SHOWN:
        reasons[_REASONS_SHOWN:] = [f"and {len(reasons) - _REASONS_SHOWN} more, which `oncomri info` lists"]
    return (
        f"{place} holds no {_NOUNS[kind]} series. Choose the exam's DICOM folder, or a 4-D NIfTI or NRRD."
        + (" Found:" if reasons else "")
        + "".join(f"\n  {reason}" for reason in reasons)
    )


def _paths(path: Location) -> list[Path]:
    names = [path] if isinstance(path, str | os.PathLike) else list(path)
    if not names or "" in names:
        raise InputError("No file was given. Choose an exam's folder or file.")
    paths = list(map(user_path, names))
    for entry in paths:
        if not os.path.exists(entry):  # noqa: PTH110  Path.exists raises on a name that is too long.
            raise InputError(f"{entry} does not exist. Check the path.")
    return paths


def _image_of_sidecar(file: Path) -> Path:
    if not file.name.lower().endswith(_SIDECARS):
        return file
    images = (other for other in _files([file.parent], recursive=False) if is_image_file(other))
    return next((image for image in images if stem(image) == file.stem), file)


def _files(paths: list[Path], recursive: bool = True) -> list[Path]:
    """Every regular file, in a fixed order, without hidden ones and without going round a loop of links."""
    folders = [path for path in paths if path.is_dir()]
    files = list(dict.fromkeys(path for path in paths if path.is_file()))
    seen = set()
    for folder in folders:
        if (real := folder.resolve()) in seen:
            continue
        seen.add(real)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            if folder in paths:
                raise InputError(f"{folder} cannot be opened: {error.strerror}.") from None
            continue
        for entry in entries:
            if entry.name.startswith("."):
                continue
            if entry.is_file():
                files.append(folder / entry.name)
            elif recursive and entry.is_dir():
                folders.append(folder / entry.name)
        if len(files) + len(folders) > MAX_FILES:
            raise InputError(f"{paths[0]} holds over {MAX_FILES:,} files. Choose the folder of one exam.")
    return files


def _survey_files(files: list[Path], root: Path | None, progress: Progress | None) -> Survey:
    found, others = Survey(), []
    for file in files:
        if is_image_file(file):
            found += survey_file(file, str(file.relative_to(root)) if root else file.name)
            if progress:
                progress(0.0)
        elif not file.name.lower().endswith(_SIDECARS):
            others.append(file)
    if not others:
        return found
    from oncomri.io.dicom.survey import survey_dicom

    return survey_dicom(others, progress) + found
