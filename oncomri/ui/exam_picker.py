"""The top of a panel: pick an exam or open one, and see and correct its b-values or frame times."""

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


def list_exams(selector: forms.Widget) -> None:
    """Make a node selector offer every form of exam that this Slicer has."""
    selector.nodeTypes = list(filter(slicer.mrmlScene.IsNodeClassRegistered, frames.EXAM_CLASSES))


class ExamPicker:
    """Calls `on_ready` when an exam has been opened or its values given."""

    def __init__(self, panel: Panel, on_ready: Callable[[], object]) -> None:
        self.ui = ui = forms.load("ExamPicker.ui", panel.ui.examSlot)
        self._panel, self._on_ready = panel, on_ready
        self._table = ValuesTable(ui.valuesTable)
        # The arguments of an `open` that waits for the user's answer.
        self._request: dict[str, Any] = {}
        self._exam: Node | None = None
        list_exams(ui.examSelector)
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
        load = self._panel.logic.loadTask
        self._panel.job.start(
            _("Reading"), lambda: load(**self._request), self._opened, self._ask_what_is_missing
        )

    def refresh(self, parameters: Any) -> bool:
        """Returns whether the exam is another than before."""
        exam = parameters.exam
        self.ui.examSelector.setCurrentNode(exam)
        self._panel.watch("exam", exam)
        known = exams.acquisition(exam) if exam else {}
        self._show_values(known, parameters)
        forms.enable(self.ui.editButton, forms.no_exam(exam))
        switched = exam is not self._exam
        if switched:
            self._exam = exam
            self._ask(None)
            if exam and next(iter(self._columns())).lower() not in known:
                self._edit()
        return switched

    def _columns(self) -> dict[str, str]:
        """The table's headings, by the argument of `loadTask` that each gives. Only the first is needed."""
        raise NotImplementedError

    def _show_values(self, known: dict[str, Any], parameters: Any) -> None:
        raise NotImplementedError

    def _set_values(self, exam: Node, **values: Any) -> None:
        raise NotImplementedError

    def _select(self) -> None:
        # A fit that ended now would switch back to its own exam.
        self._panel.job.cancel()
        self._panel.logic.selectExam(self.ui.examSelector.currentNode())

    def _browse_folder(self) -> None:
        if path := qt.QFileDialog.getExistingDirectory(self.ui.folderButton, _("Open an exam's folder")):
            self.open(path)

    def _browse_file(self) -> None:
        kinds = _("Exams") + " (*.nii *.nii.gz *.nrrd *.nhdr *.dcm)"
        if path := forms.ask_to_open(self.ui.fileButton, _("Open an exam"), kinds):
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
        columns = {heading: known.get(name.lower()) for name, heading in self._columns().items()}
        self._table.fill(columns, known.get("image_names") or [str(n + 1) for n in range(count)])
        self._ask(self.ui.valuesPage)

    def _paste(self) -> None:
        self._table.paste(qt.QApplication.clipboard().text())

    def _apply(self) -> None:
        values = {name: self._table.column(number) for number, name in enumerate(self._columns())}
        if next(iter(values.values())) is None:
            raise InputError(_("Type or paste a value for each image."))
        if self._request:
            self.open(**{**self._request, **values})
            return
        self._set_values(self._panel.logic.getParameterNode().exam, **values)
        self._ask(None)
        self._on_ready()

    def _ask_volumes(self) -> None:
        self.ui.volumeList.clear()
        forms.list_ticks(
            self.ui.volumeList, [(v.GetName(), v.GetID(), False) for v in exams.single_volumes()]
        )
        self.ui.volumeList.setFixedHeight(150)
        self._ask(self.ui.joinPage)

    def _join(self) -> None:
        self._panel.logic.joinVolumes(forms.ticked(self.ui.volumeList))


class DiffusionPicker(ExamPicker):
    """Lists the b-values, and calls `on_ticked` when the parameter `unusedBValues` changes."""

    def __init__(self, panel: Panel, on_ready: Callable[[], object], on_ticked: Callable[[], object]) -> None:
        super().__init__(panel, on_ready)
        self.ui.timesLabel.hide()

        def tick() -> None:
            panel.logic.getParameterNode().unusedBValues = forms.ticked(self.ui.bValueList, False)
            panel.schedule(on_ticked)

        panel.on(self.ui.bValueList, "itemChanged(QListWidgetItem*)", tick)

    def _columns(self) -> dict[str, str]:
        return {"bValues": _("b (s/mm²)"), "averages": _("Averages (optional)")}

    def _show_values(self, known: dict[str, Any], parameters: Any) -> None:
        distinct, counts = np.unique(known.get("bvalues", []), return_counts=True)
        unused = list(parameters.unusedBValues)
        shells = zip(distinct.tolist(), counts, strict=True)
        forms.list_ticks(
            self.ui.bValueList, [(f"{b:g}" + f" ×{n}" * int(n > 1), b, b not in unused) for b, n in shells]
        )
        self.ui.bValueList.toolTip = "\n".join(
            [_("Untick a b-value (s/mm²) to leave it out."), *known.get("notes", ())]
        )

    def _set_values(self, exam: Node, **values: Any) -> None:
        self._panel.logic.setBValues(exam, **values)


class DynamicPicker(ExamPicker):
    def __init__(self, panel: Panel, on_ready: Callable[[], object]) -> None:
        super().__init__(panel, on_ready)
        self.ui.bValueList.hide()
        self.ui.valuesLabel.text = _("Frames:")

    def _columns(self) -> dict[str, str]:
        return {"times": _("Time (s)")}

    def _show_values(self, known: dict[str, Any], parameters: Any) -> None:
        times, angles = known.get("times"), known.get("vfa_flip_angles")
        text = _("{count} over {span:.0f} s").format(count=len(times), span=np.ptp(times)) if times else ""
        if angles:
            text += _("; T1 from {angles}°").format(angles=", ".join(f"{angle:g}" for angle in angles))
        self.ui.timesLabel.text = text
        self.ui.timesLabel.toolTip = "\n".join(known.get("notes", ()))

    def _set_values(self, exam: Node, **values: Any) -> None:
        self._panel.logic.setTimes(exam, **values)
