"""The images of an exam, in any of the forms that Slicer holds several volumes in."""

from collections.abc import Sequence

import numpy as np
import slicer

from oncomri.errors import InputError
from oncomri.scene import nodes, volumes
from oncomri.scene.nodes import Node

EXAM_CLASSES = (
    "vtkMRMLSequenceNode",
    "vtkMRMLMultiVolumeNode",
    "vtkMRMLDiffusionWeightedVolumeNode",
    "vtkMRMLVectorVolumeNode",
)
# mm, on any entry of the matrix.
_SAME_GRID = 0.01


def find_exam(node_or_name: Node | str) -> Node:
    """The node that holds the images. The volume that shows a sequence stands for that sequence."""
    node = nodes.find("exam", node_or_name)
    if any(map(node.IsA, EXAM_CLASSES)):
        return node
    for browser in slicer.util.getNodesByClass("vtkMRMLSequenceBrowserNode"):
        if sequence := browser.GetSequenceNode(node):
            return sequence
    raise InputError(
        f"'{node.GetName()}' is not an exam of several images. Choose a sequence, a MultiVolume, "
        "a diffusion-weighted or vector volume, or join single volumes."
    )


def count(exam: Node) -> int:
    if exam.IsA("vtkMRMLSequenceNode"):
        return int(exam.GetNumberOfDataNodes())
    return int(exam.GetImageData().GetNumberOfScalarComponents()) if volumes.has_voxels(exam) else 0


def members(exam: Node) -> list[Node]:
    """The volume nodes that hold the exam's voxels."""
    return [exam.GetNthDataNode(n) for n in range(count(exam))] if exam.IsA("vtkMRMLSequenceNode") else [exam]


def read(exam: Node) -> tuple[list[np.ndarray], np.ndarray]:
    """Views of the images, which stay valid if the node is deleted, and their grid."""
    if exam.IsA("vtkMRMLSequenceNode"):
        return read_volumes(members(exam), f"The sequence '{exam.GetName()}'")
    values = volumes.array(exam)
    return list(np.moveaxis(values, 3, 0)) if values.ndim == 4 else [values], volumes.ijk_to_ras(exam)


def read_volumes(members: Sequence[Node], whole: str) -> tuple[list[np.ndarray], np.ndarray]:
    if not members or not all(member.IsA("vtkMRMLScalarVolumeNode") for member in members):
        raise InputError(f"{whole} must hold scalar volumes.")
    images = [volumes.array(member) for member in members]
    grid = volumes.ijk_to_ras(members[0])
    for number, (member, image) in enumerate(zip(members, images, strict=True), 1):
        if image.ndim != 3:
            raise InputError(f"{whole} must hold scalar volumes, but image {number} has several components.")
        to_first = volumes.linear_transform(member, members[0])
        same_place = to_first is not None and np.allclose(
            to_first @ volumes.ijk_to_ras(member), grid, atol=_SAME_GRID
        )
        if image.shape != images[0].shape or not same_place:
            raise InputError(
                f"{whole} is not on one grid: image {number} differs from the first. Resample it."
            )
    return images, grid


def shown_as(exam: Node) -> Node | None:
    """The volume that stands for the exam in views, under transforms and in the subject hierarchy."""
    if not exam.IsA("vtkMRMLSequenceNode"):
        return exam
    browsers = slicer.util.getNodesByClass("vtkMRMLSequenceBrowserNode")
    return next(filter(None, (browser.GetProxyNode(exam) for browser in browsers)), None)


def reference(exam: Node) -> Node:
    """A volume on the exam's grid and in its place, even for a sequence that nothing shows."""
    return shown_as(exam) or exam.GetNthDataNode(0)


def add_sequence(
    name: str, images: Sequence[np.ndarray] | np.ndarray, grid: np.ndarray, hidden: bool = False
) -> Node:
    """A sequence indexed by image number: equal b-values as the index would overwrite each other."""
    sequence = slicer.vtkMRMLSequenceNode()
    sequence.SetName(slicer.mrmlScene.GenerateUniqueName(name))
    sequence.SetHideFromEditors(hidden)
    sequence.SetIndexName("image")
    sequence.SetIndexUnit("")
    for number, image in enumerate(images, 1):
        # The sequence copies the node that it is given, so the voxels go into its copy.
        member = sequence.SetDataNodeAtValue(slicer.vtkMRMLScalarVolumeNode(), str(number))
        volumes.store(member, image, grid)
    return slicer.mrmlScene.AddNode(sequence)


def add_browser(sequence: Node) -> Node:
    """Let the user step through a sequence. Returns the volume that shows it."""
    proxy = nodes.add("vtkMRMLScalarVolumeNode", f"{sequence.GetName()} images")
    first = sequence.GetNthDataNode(0)
    volumes.store(proxy, volumes.array(first), volumes.ijk_to_ras(first))
    volumes.display(proxy).SetAutoWindowLevel(True)
    browser = nodes.add("vtkMRMLSequenceBrowserNode", f"{sequence.GetName()} browser")
    with slicer.util.NodeModify(browser):
        browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
        browser.AddProxyNode(proxy, sequence, False)
    return proxy
