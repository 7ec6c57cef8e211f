"""Drawing inside a panel: Slicer's Segment Editor cut down to a few tools, and closed curves."""

from typing import Any

import slicer

from oncomri.scene import frames
from oncomri.scene.nodes import Node
from oncomri.ui import forms
from oncomri.ui.panel import Panel

_TOOLS = ["Draw", "Paint", "Erase"]


class RoiEditor:
    """Hidden until the user asks to draw. It edits the panel's `segmentation`, on its `exam`."""

    def __init__(self, panel: Panel, editor: forms.Widget) -> None:
        self._panel, self._editor = panel, editor
        self._edited: tuple[Node, Node] | None = None
        editor.hide()

    def draw_new(self) -> None:
        """Start a further lesion, with the pencil in hand."""
        segmentation = self._panel.logic.getSegmentation()
        held = segmentation.GetSegmentation()
        segment_id = held.AddEmptySegment("", f"Lesion {held.GetNumberOfSegments() + 1}")
        segmentation.GetDisplayNode().SetSegmentOpacity2DFill(segment_id, 0)
        self._edited = self._panel.logic.getParameterNode().exam, segmentation
        self._editor.setMRMLSegmentEditorNode(_settings())
        self._editor.setMRMLScene(slicer.mrmlScene)
        self._editor.setEffectNameOrder(_TOOLS)
        self._editor.unorderedEffectsVisible = self._editor.maskingSectionVisible = False
        self._editor.setSegmentationNode(segmentation)
        self._editor.setSourceVolumeNode(frames.shown_as(self._edited[0]))
        self._editor.setCurrentSegmentID(segment_id)
        self._editor.show()
        self._editor.setActiveEffectByName(_TOOLS[0])

    def place(self, curve: Node) -> None:
        """Let clicks in the views add points to a curve."""
        self.stop()
        logic = slicer.app.applicationLogic()
        logic.GetSelectionNode().SetReferenceActivePlaceNodeClassName(curve.GetClassName())
        logic.GetSelectionNode().SetActivePlaceNodeID(curve.GetID())
        logic.GetInteractionNode().SwitchToPersistentPlaceMode()

    def refresh(self, parameters: Any) -> None:
        if self._edited != (parameters.exam, parameters.segmentation):
            self.stop()

    def stop(self) -> None:
        if self._edited:
            self._edited = None
            self._editor.setActiveEffectByName("")
            self._editor.removeViewObservations()
            self._editor.hide()


def _settings() -> Node:
    """Apart from the Segment Editor module's, whose masking would surprise. No ROI erases another."""
    node = slicer.mrmlScene.GetSingletonNode("OncoMRI", "vtkMRMLSegmentEditorNode")
    if node is None:
        node = slicer.vtkMRMLSegmentEditorNode()
        node.SetSingletonTag("OncoMRI")
        node = slicer.mrmlScene.AddNode(node)
    node.SetOverwriteMode(node.OverwriteNone)
    return node
