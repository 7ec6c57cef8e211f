"""Drives panels and scenes as a user would, in the host or in Slicer."""

import re
import time
import types

import numpy as np
import qt
import slicer
from support.slicer_process import IN_SLICER

from oncomri.scene import volumes

# What Slicer and Qt log without the extension too.
NOT_OURS = re.compile(
    r"propagateSizeHints|[Ff]onts?\b"
    r"|updateAllSegmentsFromMRML"  # Closing a scene with several segmentations.
    r"|invalid orientation preset name: Reformat"  # Opening a scene with an oblique view.
    r"|Patient ID is empty|Unable to locate the patient|Could not read DICOM file"  # Indexing.
)


def problems_logged(first):
    log = slicer.app.errorLogModel()
    rows = [
        row
        for row in range(first, log.logEntryCount())
        if log.data(log.index(row, 2)) not in ("Debug", "Info")
    ]
    return [text for text in map(log.logEntryDescription, rows) if not NOT_OURS.search(text)]


def settle(panel=None):
    """Handle events until the panel's job, and any that it starts, has ended."""
    deadline, quiet = time.monotonic() + 300, 0
    while quiet < 4:
        slicer.app.processEvents()
        quiet = 0 if panel and panel.job.busy else quiet + 1
        assert time.monotonic() < deadline


def open_panel(name):
    if IN_SLICER:
        slicer.util.selectModule(name)
    panel = slicer.util.getModuleWidget(name)
    settle(panel)
    return panel


def click(panel, button):
    assert button.enabled, button.toolTip
    button.click()
    settle(panel)


def message(panel):
    return panel.job.ui.message.text


def answer_file_dialogs(monkeypatch, path):
    names = ("getExistingDirectory", "getOpenFileName", "getSaveFileName")
    monkeypatch.setattr(
        qt, "QFileDialog", types.SimpleNamespace(**dict.fromkeys(names, lambda *_: str(path)))
    )


def save_and_reopen(folder):
    path = str(folder / "scene.mrb")
    if IN_SLICER:
        assert slicer.util.saveScene(path)
    else:
        assert slicer.mrmlScene.WriteToMRB(path)
    slicer.mrmlScene.Clear()
    settle()
    if IN_SLICER:
        slicer.util.loadScene(path)
    else:
        assert slicer.mrmlScene.ReadFromMRB(path)
    settle()


def node_names():
    """The data that a user would see in the scene."""
    nodes = slicer.util.getNodesByClass("vtkMRMLStorableNode")
    kinds = ("vtkMRMLVolumeNode", "vtkMRMLSequenceNode", "vtkMRMLSegmentationNode", "vtkMRMLTableNode")
    return sorted(node.GetName() for node in nodes if any(map(node.IsA, kinds)))


def add_volume(values, grid, name="Volume", class_name="vtkMRMLScalarVolumeNode"):
    node = slicer.mrmlScene.AddNewNodeByClass(class_name, name)
    slicer.util.updateVolumeFromArray(node, np.ascontiguousarray(values))
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(grid))
    return node


def add_transform(matrix, *nodes):
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    transform.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(matrix))
    for node in nodes:
        node.SetAndObserveTransformNodeID(transform.GetID())
    return transform


def add_segmentation(masks, grid):
    """Named masks as a user would have drawn them, on a volume that is then deleted."""
    segmentation = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Drawn")
    segmentation.CreateDefaultDisplayNodes()
    for name, mask in masks.items():
        segmentation.GetSegmentation().AddEmptySegment(name, name)
        paint(segmentation, name, mask, grid)
    return segmentation


def paint(segmentation, segment_id, mask, grid):
    image = slicer.vtkOrientedImageData()
    image.ShallowCopy(volumes.new_image(mask.shape, np.dtype(np.uint8)))
    volumes.image_array(image)[...] = mask
    image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(grid))
    segmentation.GetSegmentation().SeparateSegmentLabelmap(segment_id)
    slicer.vtkSlicerSegmentationsModuleLogic.SetBinaryLabelmapToSegment(image, segmentation, segment_id)


def table_columns(node):
    table = node.GetTable()
    columns = map(table.GetColumn, range(table.GetNumberOfColumns()))
    return {c.GetName(): [c.GetValue(row) for row in range(table.GetNumberOfRows())] for c in columns}


def choose(panel, combo, text):
    """Pick an item as a click does."""
    combo.currentText = text
    assert combo.enabled and combo.currentText == text
    combo.activated(combo.currentIndex)
    settle(panel)


def untick(panel, listing, text):
    (item,) = (listing.item(row) for row in range(listing.count) if listing.item(row).text() == text)
    item.setCheckState(qt.Qt.Unchecked)
    settle(panel)
