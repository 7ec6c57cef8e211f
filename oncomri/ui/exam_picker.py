"""The top of a panel: pick an exam or open one, and see and correct its b-values."""

from collections.abc import Callable
from typing import Any

import numpy as np
import qt
import slicer
from slicer.i18n import tr as _

from oncomri.errors import InputError, MissingValues, SeveralExams
from oncomri.scene import exams, frames
from oncomri.scene.nodes import Node
from oncomri.ui import forms
from oncomri.ui.panel import Panel
from oncomri.ui.values_table import ValuesTable


class ExamPicker:
    """Calls `on_ready` when an exam has been opened or its values given, and `on_ticked` when the choice of
    b-values changes. The panel's parameters have `exam` and `unusedBValues`."""

    def __init__(self, panel: Panel, on_ready: Callable[[], object], on_ticked: Callable[[], object]) -> None:
        self.ui = ui = forms.load("ExamPicker.ui", panel.ui.examSlot)
        self._panel, self._on_ready, self._on_ticked = panel, on_ready, on_ticked
        self._table = ValuesTable(ui.valuesTable)
        # The arguments of an `open` that waits for the user's answer.
        self._request: dict[str, Any] = {}
        self._shown: Any = None
        self._volume_ids: list[str] = []
        ui.examSelector.nodeTypes = [
            name for name in frames.EXAM_CLASSES if slicer.mrmlScene.IsNodeClassRegistered(name)
        ]
        ui.examSelector.setMRMLScene(slicer.mrmlScene)
        self._ask(None)

        paste = qt.QShortcut(qt.QKeySequence("Ctrl+V"), ui.valuesTable)
        paste.context = qt.Qt.WidgetShortcut
        for control, signal, handler in (
            (ui.examSelector, "currentNodeChanged(vtkMRMLNode*)", self._select),
            (ui.folderButton, "clicked()", self._browse_folder),
            (ui.fileButton, "clicked()", self._browse_file),
            (ui.joinButton, "clicked()", self._ask_volumes),
            (ui.joinTickedButton, "clicked()", self._join),
            (ui.examChoices, "itemClicked(QListWidgetItem*)", self._open_choice),
            (ui.bValueList, "itemChanged(QListWidgetItem*)", self._tick),
            (ui.editButton, "clicked()", self._edit),
            (ui.pasteButton, "clicked()", self._paste),
            (paste, "activated()", self._paste),
            (ui.applyButton, "clicked()", self._apply),
            (ui.closeButton, "clicked()", lambda: self._ask(None)),
        ):
            panel.on(control, signal, handler)

    def open(self, path: str, **answers: Any) -> None:
        self._ask(None)
        self._request = {"path": path, **answers}
        self._panel.job.start(
            _("Reading"),
            lambda: self._panel.logic.loadTask(**self._request),
            self._opened,
            self._ask_what_is_missing,
        )

    def refresh(self, parameters: Any) -> None:
        exam = parameters.exam
        self.ui.examSelector.setCurrentNode(exam)
        self._panel.watch("exam", exam)
        state = (exam, exam and exam.GetMTime(), list(parameters.unusedBValues))
        if state == self._shown:
            return
        other_exam = self._shown is None or exam is not self._shown[0]
        self._shown = state
        known = exams.acquisition(exam) if exam else {}
        self._list_bvalues(known.get("bvalues", []), parameters.unusedBValues)
        self.ui.bValueList.toolTip = "\n".join(
            [_("Untick a b-value (s/mm²) to leave it out."), *known.get("notes", ())]
        )
        forms.enable(self.ui.editButton, "" if exam else _("Open or pick an exam first."))
        if other_exam:
            self._ask(None)
            if exam and "bvalues" not in known:
                self._edit()

    def chosen_bvalues(self) -> list[float] | None:
        """The ticked b-values, or None if all are."""
        parameters = self._panel.logic.getParameterNode()
        distinct = set(exams.acquisition(parameters.exam).get("bvalues", ()))
        chosen = distinct - set(parameters.unusedBValues)
        return None if chosen == distinct else sorted(chosen)

    def _list_bvalues(self, bvalues: list[float], unused: list[float]) -> None:
        listing = self.ui.bValueList
        distinct, counts = np.unique(bvalues, return_counts=True)
        # Items are reused, because the one that was just clicked must outlive its signal.
        while listing.count > len(distinct):
            listing.takeItem(listing.count - 1)
        for row, (b, count) in enumerate(zip(distinct.tolist(), counts, strict=True)):
            if row == listing.count:
                listing.addItem("")
            item = listing.item(row)
            item.setText(f"{b:g} ×{count}" if count > 1 else f"{b:g}")
            item.setData(qt.Qt.UserRole, b)
            item.setCheckState(qt.Qt.Unchecked if b in unused else qt.Qt.Checked)
        listing.setFixedHeight((listing.fontMetrics().height() + 6) * min(len(distinct) // 5 + 1, 3) + 4)

    def _tick(self) -> None:
        unticked = [item for item in _items(self.ui.bValueList) if item.checkState() != qt.Qt.Checked]
        self._panel.logic.getParameterNode().unusedBValues = [item.data(qt.Qt.UserRole) for item in unticked]
        self._on_ticked()

    def _select(self) -> None:
        # The selector also signals when its node leaves the scene; that is no request to switch.
        exam = self.ui.examSelector.currentNode()
        if not slicer.mrmlScene.IsBatchProcessing():
            self._panel.logic.selectExam(exam)

    def _browse_folder(self) -> None:
        if path := qt.QFileDialog.getExistingDirectory(self.ui.folderButton, _("Open an exam's folder")):
            self.open(path)

    def _browse_file(self) -> None:
        kinds = _("Exams") + " (*.nii *.nii.gz *.nrrd *.nhdr *.dcm);;" + _("All files") + " (*)"
        if path := qt.QFileDialog.getOpenFileName(self.ui.fileButton, _("Open an exam"), "", kinds):
            self.open(path)

    def _opened(self, _exam: Node) -> None:
        self._request = {}
        self._on_ready()

    def _ask(self, question: forms.Widget | None) -> None:
        for page in (self.ui.examChoices, self.ui.valuesPage, self.ui.joinPage):
            page.visible = page is question
        self.ui.closeButton.visible = question is not None

    def _ask_what_is_missing(self, error: InputError) -> None:
        if isinstance(error, SeveralExams):
            self._panel.job.say(_("This folder holds several exams. Click the one to open."))
            self.ui.examChoices.clear()
            self.ui.examChoices.addItems(list(error.choices))
            self._ask(self.ui.examChoices)
        elif isinstance(error, MissingValues):
            self._show_table({}, error.count)

    def _open_choice(self) -> None:
        self.open(self._request["path"], exam=self.ui.examChoices.currentRow + 1)

    def _edit(self) -> None:
        exam = self._panel.logic.getParameterNode().exam
        self._request = {}
        self._show_table(exams.acquisition(exam), frames.count(exam))

    def _show_table(self, known: dict[str, Any], count: int) -> None:
        columns = {_("b (s/mm²)"): known.get("bvalues"), _("Averages (optional)"): known.get("averages")}
        self._table.fill(columns, known.get("image_names") or [str(n + 1) for n in range(count)])
        self._ask(self.ui.valuesPage)

    def _paste(self) -> None:
        self._table.paste(qt.QApplication.clipboard().text())

    def _apply(self) -> None:
        bvalues, averages = self._table.column(0), self._table.column(1)
        if bvalues is None:
            raise InputError(_("Type or paste a b-value for each image."))
        if self._request:
            self.open(**{**self._request, "bValues": bvalues, "averages": averages})
            return
        self._panel.logic.setBValues(self._panel.logic.getParameterNode().exam, bvalues, averages)
        self._ask(None)
        self._on_ready()

    def _ask_volumes(self) -> None:
        volumes = exams.single_volumes()
        self._volume_ids = [volume.GetID() for volume in volumes]
        self.ui.volumeList.clear()
        self.ui.volumeList.addItems([volume.GetName() for volume in volumes])
        for item in _items(self.ui.volumeList):
            item.setCheckState(qt.Qt.Unchecked)
        self._ask(self.ui.joinPage)

    def _join(self) -> None:
        items = zip(self._volume_ids, _items(self.ui.volumeList), strict=True)
        self._panel.logic.joinVolumes(
            [node_id for node_id, item in items if item.checkState() == qt.Qt.Checked]
        )


def _items(listing: forms.Widget) -> list[Any]:
    return [listing.item(row) for row in range(listing.count)]
