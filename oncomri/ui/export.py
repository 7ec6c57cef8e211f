"""The foot of a panel: save the report, or export a map as DICOM."""

import functools
from collections.abc import Callable
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from oncomri import report
from oncomri.scene import results
from oncomri.scene.nodes import Node
from oncomri.scene.task import Task
from oncomri.ui import forms
from oncomri.ui.panel import Panel


def save_report(panel: Panel, make_task: Callable[[str], Task[Path]]) -> None:
    if missing := report.missing_packages():
        question = _("Reports need the Python packages {names}. Install them into Slicer now?")
        if not slicer.util.confirmOkCancelDisplay(question.format(names=", ".join(missing))):
            return
        slicer.util.pip_install(missing)
    if path := forms.ask_to_save(panel.parent, _("Save report"), "report.html"):
        panel.job.start(_("Reporting"), lambda: make_task(path), panel.job.wrote)


class ExportBar:
    def __init__(self, panel: Panel) -> None:
        self.ui = forms.load("ExportBar.ui", panel.ui.exportSlot)
        self._panel = panel
        self._map_ids: list[str] = []
        panel.on(self.ui.reportButton, "clicked()", lambda: save_report(panel, panel.logic.reportTask))
        panel.on(self.ui.dicomButton, "clicked()", self._export_dicom)

    def refresh(self, exam: Node | None, waiting_for: str) -> None:
        maps, prefix = results.maps_of(exam), f"{exam and exam.GetName()} "
        self._map_ids = [node.GetID() for node in maps]
        forms.offer(self.ui.mapCombo, [node.GetName().removeprefix(prefix) for node in maps])
        forms.enable(self.ui.reportButton, waiting_for)
        for control in (self.ui.mapCombo, self.ui.dicomButton):
            forms.enable(control, waiting_for or ("" if maps else _("Pick the exam first.")))

    def _export_dicom(self) -> None:
        node_id, job = self._map_ids[self.ui.mapCombo.currentIndex], self._panel.job
        if folder := qt.QFileDialog.getExistingDirectory(
            self.ui.dicomButton, _("Folder for the DICOM series")
        ):
            task = functools.partial(results.export_dicom_task, node_id, folder)
            job.start(_("Exporting"), task, lambda files: job.wrote(files[0].parent))
