"""Result maps as nodes that belong to their exam, and their export to DICOM.

A `group` keeps one analysis's nodes apart from another's on the same exam, and goes into their names.
"""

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


def part(exam: Node | None, group: str, key: str) -> Node | None:
    return nodes.owned(exam, _role(group, key))


def part_or_new(exam: Node, group: str, key: str, class_name: str, title: str) -> Node:
    """A node that is named after the exam and filed with it."""
    name = " ".join(filter(None, (exam.GetName(), group, title)))
    return nodes.owned_or_new(exam, _role(group, key), class_name, name, beside=frames.shown_as(exam) or exam)


def release(exam: Node, group: str, key: str) -> None:
    nodes.own(exam, _role(group, key), None)


def describe(node: Node, quantity: Quantity, description: str, group: str = "") -> None:
    """Record what a map holds, in words that may go into a DICOM series description."""
    record = {"group": group, "name": quantity.name, "description": description, "unit": quantity.unit}
    nodes.write_record(node, _RECORD, record)


def store_maps(
    exam: Node,
    maps: Mapping[Quantity, np.ndarray],
    grid: np.ndarray,
    method: str,
    tissue: np.ndarray | None = None,
    group: str = "",
    keep_windows: bool = False,
) -> list[Node]:
    """Store maps in place of those that the exam had, under the exam's transform."""
    shown = frames.shown_as(exam)
    stored = []
    for quantity, values in maps.items():
        node = part_or_new(exam, group, quantity.key, "vtkMRMLScalarVolumeNode", quantity.name)
        nodes.own(node, "exam", exam)
        if shown:
            volumes.follow(node, shown)
        if keep_windows and volumes.has_voxels(node):
            volumes.canvas(node, values.shape, grid)[...] = values
            volumes.changed(node)
        else:
            volumes.store_map(node, quantity, values, grid, tissue)
        describe(node, quantity, f"{quantity.name} ({method})", group)
        stored.append(node)
    return stored


def store_overlays(
    exam: Node,
    group: str,
    maps: Mapping[Quantity, np.ndarray],
    grid: np.ndarray,
    method: str,
    anew: bool = True,
) -> None:
    """As `store_maps`, for maps that lie over the exam. Those of the group that are not among them go."""
    stored = store_maps(exam, maps, grid, method, group=group, keep_windows=not anew)
    for quantity, node in zip(maps, stored, strict=True):
        volumes.make_overlay(node, quantity.label)
    for node in maps_of(exam, group):
        if node not in stored:
            slicer.mrmlScene.RemoveNode(node)


def maps_of(exam: Node | None, group: str | None = None) -> list[Node]:
    candidates = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode") if exam else []
    maps = (node for node in candidates if nodes.owned(node, "exam") is exam)
    return [node for node in maps if group in (None, nodes.read_record(node, _RECORD).get("group"))]


def named_maps(exam: Node | None, group: str) -> dict[str, Node]:
    """The group's maps by the names of their quantities, whatever the user has renamed the nodes to."""
    return {nodes.read_record(node, _RECORD)["name"]: node for node in maps_of(exam, group)}


def export_dicom_task(volume: Node | str, folder: str | Path) -> Task[list[Path]]:
    """Write a result map as a derived series in its exam's study. Parent transforms are not applied."""
    node = nodes.find("map", volume)
    record, exam = nodes.read_record(node, _RECORD), nodes.owned(node, "exam")
    if not record or exam is None:
        raise InputError(f"'{node.GetName()}' is not an OncoMRI map of an exam in the scene.")
    arguments = (volumes.array(node).copy(), volumes.ijk_to_ras(node), exams.dicom_files(exam), Path(folder))
    return Task(
        lambda _: io.export_dicom(*arguments, description=record["description"], unit=record["unit"]), list
    )


def _role(group: str, key: str) -> str:
    return ".".join([*group.split(), key])
