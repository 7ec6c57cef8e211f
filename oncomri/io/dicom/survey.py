"""From a list of files to exams."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from oncomri.blocks import Progress
from oncomri.errors import InputError
from oncomri.io.dicom.candidate import Candidate
from oncomri.io.dicom.diffusion import diffusion_exams
from oncomri.io.dicom.diffusion_exam import DiffusionExam
from oncomri.io.dicom.dynamic import dynamic_exams
from oncomri.io.dicom.frames import Damaged, Scan
from oncomri.io.dicom.model import Frame
from oncomri.io.dicom.pixels import unreadable
from oncomri.io.dicom.quiet import quiet
from oncomri.io.dicom.series import grouped, parts_of
from oncomri.io.exams import Exam, LeftOut, Survey
from oncomri.wording import counted

_FILES_PER_REPORT = 32


def survey_dicom(files: list[Path], progress: Progress | None) -> Survey:
    scan = Scan()
    with quiet():
        for number, path in enumerate(files):
            if progress and number % _FILES_PER_REPORT == 0:
                progress(number / len(files))
            scan.add(path)
        return _survey(scan)


def survey_around(file: Path, neighbours: Callable[[], list[Path]], progress: Progress | None) -> Survey:
    """The exam that one file is part of."""
    scan = Scan()
    with quiet():
        scan.add(file)
    if scan.damaged:
        raise unreadable(file, scan.damaged[0].why)
    if not scan.frames:
        raise InputError(f"{file} is not a DICOM MR image, NIfTI or NRRD. Choose one, or the exam's folder.")
    found = survey_dicom(list(dict.fromkeys([file, *neighbours()])), progress)

    def holding(exams: tuple[Exam, ...]) -> tuple[Exam, ...]:
        return tuple(exam for exam in exams if file in exam.files)

    # A trace image inside a series stands for the series, although it is left out of it.
    series = scan.frames[0].protocol.series.uid
    exams = holding(found.exams) or tuple(exam for exam in found.exams if series in exam.series_uids)
    return Survey(
        exams, tuple(entry for entry in found.left_out if file in entry.files), holding(found.doubtful)
    )


def _survey(scan: Scan) -> Survey:
    studies = grouped(scan.frames, lambda frame: frame.protocol.series[:2])
    intact = {frame.file.uid for frame in scan.frames if not frame.file.fault} - {""}
    damaged = [entry for entry in scan.damaged if entry.is_measurement and entry.uid not in intact]
    suspects = _Suspects(damaged, scan.frames)
    found = Survey()
    for _, frames in sorted(
        studies.items(), key=lambda item: (item[0][0], item[1][0].protocol.study_date, item[0])
    ):
        candidates, unused = _study(frames)
        notes = [f"Left out {entry}." for entry in unused]
        if damaged:
            notes.append(f"Left out {counted(len(damaged), 'damaged file')} that seemed to belong elsewhere.")
        whose = _whose(frames[0]) if len(studies) > 1 else ""
        for candidate in candidates:
            candidate.notes, candidate.fault = notes, suspects.fault_of(candidate)
        found += Survey(
            tuple(candidate.exam(whose) for candidate in candidates if not candidate.doubtful),
            tuple(replace(entry, what=whose + entry.what) for entry in unused),
            tuple(candidate.exam(whose) for candidate in candidates if candidate.doubtful),
        )
    strays = [LeftOut(entry.path.name, f"damaged: {entry.why}", (entry.path,)) for entry in scan.damaged]
    strays += [LeftOut(counted(len(paths), "file"), why, tuple(paths)) for why, paths in scan.ignored.items()]
    return found + Survey(left_out=tuple(strays))


def _study(frames: list[Frame]) -> tuple[list[Candidate], list[LeftOut]]:
    parts, unusable = parts_of(frames)
    diffusion, not_acquired, others = diffusion_exams(parts)
    dynamic, anatomy = dynamic_exams(others)
    # Repeated volumes that do not look like a T1-weighted scan may be diffusion with its tags removed.
    unlabelled = [
        DiffusionExam(exam.parts, doubtful=True)
        for exam in dynamic
        if exam.doubtful and exam.parts[0].protocol.scanning != {"GR"}
    ]
    return [*diffusion, *unlabelled, *dynamic], unusable + not_acquired + anatomy


def _whose(frame: Frame) -> str:
    protocol = frame.protocol
    identifier, name = protocol.series.patient
    words = (name.replace("^", " "), identifier if identifier != name else "", protocol.study_date)
    return " ".join(word for word in words if word and word.isprintable()) + ", " if any(words) else ""


class _Suspects:
    """Damaged files, and the exams that they may be missing from."""

    def __init__(self, damaged: list[Damaged], frames: list[Frame]) -> None:
        self._damaged = damaged
        homes = {(frame.file, frame.protocol.series.uid) for frame in frames} if damaged else set()
        self._series_in = {
            folder: {uid for _, uid in pairs}
            for folder, pairs in grouped(homes, lambda h: h[0].path.parent).items()
        }
        self._known = {uid for _, uid in homes}

    def fault_of(self, candidate: Candidate) -> InputError | None:
        if not self._damaged:
            return None
        protocols = {frame.protocol for frame in candidate.frames}
        series, names = {p.series.uid for p in protocols}, {p.name for p in protocols} - {""}
        for entry in self._damaged:
            if entry.series_uid and entry.series_uid in self._known:
                belongs = entry.series_uid in series
            elif entry.protocol_name:
                belongs = entry.protocol_name in names
            else:
                belongs = self._series_in.get(entry.path.parent, {None}) <= series
            if belongs:
                return unreadable(entry.path, entry.why)
        return None
