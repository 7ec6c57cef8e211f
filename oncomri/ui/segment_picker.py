"""Picks a segmentation and some of its segments, and follows their editing."""

from collections.abc import Callable
from typing import Any

import slicer

from oncomri.scene import frames, segments
from oncomri.scene.nodes import Node
from oncomri.ui import forms
from oncomri.ui.panel import Panel


def open_segment_editor(segmentation: Node, source: Node) -> None:
    """Switch to Slicer's Segment Editor. The views go on showing what they did."""
    editor = slicer.util.getModuleWidget("SegmentEditor").editor
    usual, editor.autoShowSourceVolumeNode = editor.autoShowSourceVolumeNode, False
    try:
        editor.setSegmentationNode(segmentation)
        editor.setSourceVolumeNode(source)
        slicer.util.selectModule("SegmentEditor")
    finally:
        editor.autoShowSourceVolumeNode = usual


class SegmentPicker:
    """Schedules `on_change` when the choice or a segment changes. `on_draw` replaces the Segment Editor."""

    def __init__(
        self, panel: Panel, on_change: Callable[[], object], on_draw: Callable[[], object] | None = None
    ) -> None:
        self.ui = forms.load("SegmentPicker.ui", panel.ui.segmentsSlot)
        self._panel, self._on_change = panel, on_change
        self._exam: Node | None = None
        panel.bind(self.ui.segmentationSelector, "segmentation", self._switched)
        panel.on(self.ui.segmentList, "itemChanged(QListWidgetItem*)", self._tick)
        panel.on(self.ui.drawButton, "clicked()", on_draw or self._draw)

    def refresh(self, parameters: Any) -> None:
        segmentation, unused = parameters.segmentation, list(parameters.unusedSegments)
        self._panel.watch("segments", segmentation, segments.CONTENT_EVENTS, self._on_change)
        exam = parameters.exam
        self._panel.watch("placement", exam and frames.shown_as(exam), (segments.MOVED_EVENT,))
        if exam is not self._exam:
            # Its segments may have been edited while another exam was on show.
            self._exam = exam
            self.catch_up()
        names = segments.names(segmentation) if segmentation else {}
        forms.list_ticks(
            self.ui.segmentList, [(name, found, found not in unused) for found, name in names.items()]
        )
        self.ui.segmentList.visible = len(names) > 1 or bool(names.keys() & unused)
        forms.enable(self.ui.drawButton, forms.no_exam(parameters.exam))

    def catch_up(self) -> None:
        logic = self._panel.logic
        if logic.hasResult() and not self._panel.job.busy and logic.isOutOfDate():
            self._panel.schedule(self._on_change)

    def _switched(self) -> None:
        self._panel.logic.getParameterNode().unusedSegments = []
        self._on_change()

    def _tick(self) -> None:
        self._panel.logic.getParameterNode().unusedSegments = forms.ticked(self.ui.segmentList, False)
        self._panel.schedule(self._on_change)

    def _draw(self) -> None:
        logic = self._panel.logic
        open_segment_editor(logic.getSegmentation(), frames.shown_as(logic.getParameterNode().exam))
