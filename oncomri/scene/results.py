"""Result maps as nodes that belong to their exam, and their export to DICOM."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import slicer

from oncomri import io
from oncomri.errors import InputError
from oncomri.maps import Quantity
from oncomri.scene import exams, frames, nodes, volumes
from oncomri.scene.nodes import Node
from oncomri.scene.task import Task

_RECORD = "Map"


def check_still_there(exam: Node) -> None:
    if not nodes.is_in_scene(exam):
        raise InputError(f"'{exam.GetName()}' was deleted during the fit, so the result was discarded.")


def describe(node: Node, quantity: Quantity, description: str) -> None:
    """Record what a map holds, in words that may go into a DICOM series description."""
    nodes.write_record(node, _RECORD, {"description": description, "unit": quantity.unit})


def store_maps(
    exam: Node, maps: Mapping[Quantity, np.ndarray], grid: np.ndarray, method: str, tissue: np.ndarray | None
) -> list[Node]:
    """Store maps in place of those that the exam had: named after it, and filed and placed with it."""
    shown = frames.shown_as(exam)
    stored = []
    for quantity, values in maps.items():
        name = f"{exam.GetName()} {quantity.name}"
        node = nodes.owned_or_new(exam, quantity.key, "vtkMRMLScalarVolumeNode", name, beside=shown or exam)
        nodes.own(node, "exam", exam)
        if shown:
            volumes.follow(node, shown)
        volumes.store_map(node, quantity, values, grid, tissue)
        describe(node, quantity, f"{quantity.name} ({method})")
        stored.append(node)
    return stored


def export_dicom_task(volume: Node | str, folder: str | Path) -> Task[list[Path]]:
    """Write a result map as a derived series in its exam's study. Parent transforms are not applied."""
    node = nodes.find("map", volume)
    record, exam = nodes.read_record(node, _RECORD), nodes.owned(node, "exam")
    if not record or exam is None:
        raise InputError(f"'{node.GetName()}' is not an OncoMRI map of an exam in the scene.")
    values, grid, files = volumes.array(node).copy(), volumes.ijk_to_ras(node), exams.dicom_files(exam)
    return Task(lambda _: io.export_dicom(values, grid, files, Path(folder), **record), list)


def maps_of(exam: Node | None) -> list[Node]:
    candidates = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode") if exam else []
    return [node for node in candidates if nodes.owned(node, "exam") is exam]
