"""Exams between files, nodes and series. What OncoMRI knows of an exam is a record on its node."""

import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from numpy.typing import ArrayLike

from oncomri import series
from oncomri.blocks import for_each
from oncomri.errors import InputError, MissingValues
from oncomri.scene import frames, labels, nodes, views, volumes
from oncomri.scene.nodes import Node
from oncomri.series import DCESeries, DWISeries, FlipAngleSeries, Source

_RECORD = "Exam"
_INSTANCE_UIDS = "DICOM.instanceUIDs"
# Paths often hold the patient's name, so they stay out of the scene and last only as long as the session.
_dicom_files: dict[str, tuple[Path, ...]] = {}


def add(exam: DWISeries | DCESeries, name: str = "", in_folder: bool = True) -> Node:
    """Put a series into the scene and show it. A folder of its own keeps its results together."""
    sequence = frames.add_sequence(name or exam.source.description or "Exam", exam.signal, exam.ijk_to_ras)
    record: dict[str, Any] = {"notes": exam.source.notes}
    if isinstance(exam, DWISeries):
        record |= {"bvalues": exam.bvalues, "directions": exam.directions, "averages": exam.averages}
    else:
        record |= {"times": exam.times, "flip_angle": exam.flip_angle, "tr": exam.tr}
        if exam.vfa:
            set_flip_angle_series(sequence, exam.vfa, exam.ijk_to_ras)
    _update(sequence, record)
    if exam.measured is not None:
        coverage = nodes.owned_or_new(sequence, "measured", "vtkMRMLLabelMapVolumeNode", "Measured voxels")
        volumes.store(coverage, exam.measured.astype(np.uint8), exam.ijk_to_ras)
    if exam.source.instance_uids:
        uids = " ".join(exam.source.instance_uids)
        sequence.SetAttribute(_INSTANCE_UIDS, uids)
        _dicom_files[uids] = exam.source.dicom_files

    proxy = frames.add_browser(sequence)
    if in_folder:
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        nodes.file_under(proxy, hierarchy.CreateFolderItem(hierarchy.GetSceneItemID(), sequence.GetName()))
    views.show_volume(proxy)
    return sequence


def join(members: Sequence[Node | str], name: str = "Joined volumes") -> Node:
    """A new exam from single volumes on one grid, in the order given. They stay as they are."""
    found = [nodes.find("volume", member) for member in members]
    if len(found) < 2:
        raise InputError("Choose two or more volumes to join.")
    images, grid = frames.read_volumes(found, "The selection")
    dtype = np.result_type(*images)
    sequence = frames.add_sequence(name, [image.astype(dtype, copy=False) for image in images], grid)
    _update(sequence, {"image_names": [member.GetName() for member in found]})
    proxy = frames.add_browser(sequence)
    volumes.follow(proxy, found[0])
    nodes.file_beside(proxy, found[0])
    return sequence


def single_volumes() -> list[Node]:
    """The volumes that could be joined: plain ones, and not results."""
    candidates = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
    plain = [node for node in candidates if node.GetClassName() == "vtkMRMLScalarVolumeNode"]
    return [node for node in plain if not node.GetHideFromEditors() and not nodes.owned(node, "exam")]


def acquisition(exam: Node) -> dict[str, Any]:
    """What is known of the exam: OncoMRI's record, over what its node says by itself."""
    known = labels.read(exam) | nodes.read_record(exam, _RECORD)
    count = frames.count(exam)
    # Images may have been added or removed since, and then no list is known to be in step with them.
    per_image = ("bvalues", "directions", "averages", "times", "image_names")
    return {k: v for k, v in known.items() if v is not None and (k not in per_image or len(v) == count)}


def version(exam: Node) -> Any:
    """Changes whenever the series that the exam reads as does."""
    held = [exam, *filter(None, [nodes.owned(exam, "vfa")])]
    members = [member for node in held for member in frames.members(node) if volumes.has_voxels(member)]
    images = [(m.GetImageData().GetMTime(), volumes.ijk_to_ras(m).tolist()) for m in members]
    return exam.GetID(), acquisition(exam), images


def checksum(exam: Node) -> int:
    """Changes when the b-values, the times or the pulse do. Unlike `version`, it outlasts the session."""
    return zlib.crc32(repr(sorted(acquisition(exam).items())).encode())


def set_bvalues(exam: Node, bvalues: ArrayLike, averages: ArrayLike | None = None) -> None:
    """Give or correct the b-values. The averages stay as they were unless given."""
    count = frames.count(exam)
    changes = {"bvalues": series.checked_bvalues(bvalues, count)}
    if averages is not None:
        changes["averages"] = series.checked_averages(averages, count)
    _update(exam, changes)


def set_times(exam: Node, times: ArrayLike) -> None:
    _update(exam, {"times": series.checked_times(times, frames.count(exam))})


def set_pulse(exam: Node, flip_angle: float | None, tr: float | None) -> None:
    """Give or correct the flip angle or TR of the dynamic frames. None leaves one as it was."""
    changes = {} if flip_angle is None else {"flip_angle": series.checked_flip_angle(flip_angle)}
    _update(exam, changes if tr is None else changes | {"tr": series.checked_tr(tr)})


def set_flip_angle_series(exam: Node, vfa: FlipAngleSeries, grid: np.ndarray) -> None:
    if old := nodes.owned(exam, "vfa"):
        slicer.mrmlScene.RemoveNode(old)
    nodes.own(
        exam, "vfa", frames.add_sequence(f"{exam.GetName()} flip angles", vfa.signal, grid, hidden=True)
    )
    _update(exam, {"vfa_flip_angles": vfa.flip_angles, "vfa_tr": vfa.tr})


def dwi_reader(exam: Node) -> Callable[[], DWISeries]:
    """Reads the node now, and leaves the copying of its voxels to a function that any thread may call."""
    known = acquisition(exam)
    signal, common = _images(exam, known, "bvalues", "b-values")
    return lambda: DWISeries(
        signal(), known["bvalues"], known.get("directions"), averages=known.get("averages"), **common
    )


def dce_reader(exam: Node) -> Callable[[], DCESeries]:
    """As `dwi_reader`, for a dynamic exam."""
    known = acquisition(exam)
    signal, common = _images(exam, known, "times", "frame times")
    vfa = None
    if vfa_node := nodes.owned(exam, "vfa"):
        vfa = FlipAngleSeries(
            np.stack(frames.read(vfa_node)[0]), np.array(known["vfa_flip_angles"]), known["vfa_tr"]
        )
    return lambda: DCESeries(
        signal(), known["times"], known.get("flip_angle"), known.get("tr"), vfa=vfa, **common
    )


def dicom_files(exam: Node) -> tuple[Path, ...]:
    """The exam's source files, from this session or from Slicer's DICOM database."""
    holders = filter(None, (exam, frames.shown_as(exam)))
    uids = next(filter(None, (node.GetAttribute(_INSTANCE_UIDS) for node in holders)), "")
    if not uids:
        raise InputError(f"'{exam.GetName()}' did not come from DICOM, so it has no study to export to.")
    if uids in _dicom_files:
        return _dicom_files[uids]
    database = slicer.dicomDatabase
    files = [database.fileForInstance(uid) for uid in uids.split()] if database and database.isOpen else []
    if not any(files):
        raise InputError(
            f"The DICOM files of '{exam.GetName()}' are not known. Open its folder again, or import it into "
            "Slicer's DICOM database."
        )
    return tuple(map(Path, filter(None, files)))


def _images(
    exam: Node, known: dict[str, Any], key: str, name: str
) -> tuple[Callable[[], np.ndarray], dict[str, Any]]:
    images, grid = frames.read(exam)
    if key not in known:
        raise MissingValues(
            f"'{exam.GetName()}' does not say its {name}. Give one for each of its {len(images)} images.",
            len(images),
        )
    coverage = nodes.owned(exam, "measured")
    measured = volumes.array(coverage) > 0 if coverage else None

    def signal() -> np.ndarray:
        stacked = np.empty(
            (len(images), *images[0].shape), np.result_type(*{image.dtype for image in images})
        )
        for_each(lambda n: np.copyto(stacked[n], images[n]), range(len(images)))
        return stacked

    source = Source(exam.GetName(), notes=tuple(known.get("notes", ())))
    return signal, {"ijk_to_ras": grid, "measured": measured, "source": source}


def _update(exam: Node, changes: dict[str, Any]) -> None:
    plain = {key: np.asarray(value).tolist() for key, value in changes.items()}
    nodes.write_record(exam, _RECORD, nodes.read_record(exam, _RECORD) | plain)
