"""The foot of a panel: save the report, or export a map as DICOM."""

from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from oncomri import report
from oncomri.scene import results
from oncomri.scene.nodes import Node
from oncomri.ui import forms
from oncomri.ui.panel import Panel


class ExportBar:
    def __init__(self, panel: Panel) -> None:
        self.ui = forms.load("ExportBar.ui", panel.ui.exportSlot)
        self._panel = panel
        self._maps: list[tuple[str, str]] = []
        panel.on(self.ui.reportButton, "clicked()", self._save_report)
        panel.on(self.ui.dicomButton, "clicked()", self._export_dicom)

    def refresh(self, exam: Node | None, waiting_for: str) -> None:
        maps = [(node.GetID(), node.GetName()) for node in results.maps_of(exam)]
        if maps != self._maps:
            self._maps = maps
            self.ui.mapCombo.clear()
            self.ui.mapCombo.addItems(
                [name.removeprefix(f"{exam and exam.GetName()} ") for _id, name in maps]
            )
        forms.enable(self.ui.reportButton, waiting_for)
        for control in (self.ui.mapCombo, self.ui.dicomButton):
            forms.enable(control, waiting_for or ("" if maps else _("Pick the exam first.")))

    def _save_report(self) -> None:
        if missing := report.missing_packages():
            question = _("Reports need the Python packages {names}. Install them into Slicer now?")
            if not slicer.util.confirmOkCancelDisplay(question.format(names=", ".join(missing))):
                return
            slicer.util.pip_install(missing)
        path = qt.QFileDialog.getSaveFileName(
            self.ui.reportButton, _("Save report"), "report.html", "HTML (*.html)"
        )
        if path:
            self._panel.job.start(_("Reporting"), lambda: self._panel.logic.reportTask(path), self._wrote)

    def _export_dicom(self) -> None:
        node_id = self._maps[self.ui.mapCombo.currentIndex][0]
        if folder := qt.QFileDialog.getExistingDirectory(
            self.ui.dicomButton, _("Folder for the DICOM series")
        ):
            self._panel.job.start(
                _("Exporting"),
                lambda: results.export_dicom_task(node_id, folder),
                lambda files: self._wrote(files[0].parent),
            )

    def _wrote(self, path: Any) -> None:
        self._panel.job.say(_("Wrote {path}").format(path=path))
