"""The panel of a voxel model: its segments, the map on show, and the curve under the mouse."""

import contextlib
from typing import Any

import qt
from slicer.i18n import tr as _

from oncomri import InputError
from oncomri.scene import segments, views
from oncomri.ui import forms
from oncomri.ui.export import ExportBar
from oncomri.ui.panel import Panel
from oncomri.ui.segment_picker import SegmentPicker


class MapsPanel(Panel):
    """The form has `fitButton`, `wholeBodyBox`, `fitSummary`, `mapCombo` and `curveCombo`."""

    def setup(self) -> None:
        super().setup()
        ui = self.ui
        self.segmentPicker = SegmentPicker(self, self.refit)
        self.export = ExportBar(self)
        self.bind(ui.wholeBodyBox, "wholeBody", self.refit)
        self.on(ui.fitButton, "clicked()", self.fit)
        self.on(ui.mapCombo, "activated(int)", lambda: self.logic.showMap(ui.mapCombo.currentText))
        self.on(ui.curveCombo, "activated(int)", self.plot)
        # Apart from `schedule`, so that moving the mouse costs no refresh and clears no message.
        self._mouseTimer = qt.QTimer(self.parent)
        self._mouseTimer.setSingleShot(True)
        self._mouseTimer.connect("timeout()", self._follow_mouse)

    def enter(self) -> None:
        self.exit()
        if mark := views.crosshair():
            self.addObserver(mark, mark.CursorPositionModifiedEvent, self._on_mouse)

    def exit(self) -> None:
        self.removeObservers(self._on_mouse)

    def refresh(self, parameters: Any) -> None:
        ui, fitted = self.ui, self.logic.hasResult()
        if parameters.exam is None:
            self.logic.forgetResult()
        noFit = "" if fitted else _("Fit an exam first.")
        self.segmentPicker.refresh(parameters)
        self.export.refresh(parameters.exam, noFit)
        forms.enable(ui.fitButton, forms.no_exam(parameters.exam))
        self.summarise(self.logic.getSummary())
        forms.offer(ui.mapCombo, list(self.logic.getMaps()) if fitted else [], parameters.shownMap)
        forms.offer(ui.curveCombo, [_("Under the mouse"), *self.segmentNames(parameters)])
        for combo in (ui.mapCombo, ui.curveCombo):
            forms.enable(combo, noFit)

    def segmentNames(self, parameters: Any) -> list[str]:
        return list(segments.names(parameters.segmentation).values()) if parameters.segmentation else []

    def offerSegments(self, combo: forms.Widget, parameters: Any, chosen: str) -> None:
        """A chosen segment that is gone stays listed, so that the user can see it and choose another."""
        forms.offer(combo, list(dict.fromkeys(["", *self.segmentNames(parameters), chosen])))

    def fit(self) -> None:
        self.job.start(_("Fitting"), lambda: self.logic.updateTask(anew=True))

    def refit(self) -> None:
        """A result on show, or on its way, follows its settings and its segments."""
        if self.logic.hasResult() or self.job.label == _("Fitting"):
            self.job.start(_("Fitting"), self.logic.updateTask, lambda _table: self.plot())

    def plot(self) -> None:
        if self.ui.curveCombo.currentIndex > 0:
            self.job.start(
                _("Preparing"),
                self.logic.prepareTask,
                lambda _: self.logic.plotSegment(self.ui.curveCombo.currentText),
            )

    def _on_mouse(self, *_: object) -> None:
        if not self._mouseTimer.active:
            self._mouseTimer.start(0)

    def _follow_mouse(self) -> None:
        position = views.mouse_position()
        if (
            position is None
            or self.ui.curveCombo.currentIndex > 0
            or self.job.busy
            or not self.logic.hasResult()
        ):
            return
        if self.logic.isPrepared():
            with contextlib.suppress(InputError):
                self.logic.plotAt(position)
        elif not self.job.ui.message.text:
            # A reopened scene has the maps, but not yet the model. A message means that it could not be made.
            self.job.start(_("Preparing"), self.logic.prepareTask)
