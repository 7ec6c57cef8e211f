"""The controls of repeat pairs: the two visits, their pairing, the cohort and the noise model."""

from typing import Any

import qt
from slicer.i18n import tr as _

from oncomri.errors import InputError
from oncomri.scene.task import Task
from oncomri.ui import forms
from oncomri.ui.cohort_bar import CohortBar
from oncomri.ui.exam_picker import list_exams
from oncomri.ui.panel import Panel


class PairsBar:
    """Its controls are in the panel's own form, and the panel's Logic is a PairsLogic."""

    def __init__(self, panel: Panel) -> None:
        self._panel, ui, logic = panel, panel.ui, panel.logic
        self._listed: list[list[str]] | None = None
        self.cohort = CohortBar(panel, self._analysis)
        for selector in (ui.firstSelector, ui.secondSelector):
            list_exams(selector)
            panel.on(selector, "currentNodeChanged(vtkMRMLNode*)", self._select)
        for button, handler in (
            (ui.addButton, lambda: self.cohort.add(self._adding)),
            (ui.changeButton, lambda: self.cohort.run(logic.changeTask)),
            (
                ui.loadModelButton,
                lambda: panel.openFile(_("Load a noise model"), "*.json", logic.setNoiseModel),
            ),
            (
                ui.saveModelButton,
                lambda: panel.saveFile(_("Save the noise model"), "noise-model.json", logic.saveNoiseModel),
            ),
        ):
            panel.on(button, "clicked()", handler)
        ui.pairsTable.columnCount = 1
        ui.pairsTable.horizontalHeader().stretchLastSection = True
        ui.pairsTable.horizontalHeader().hide()

    def refresh(self, parameters: Any) -> None:
        ui, logic = self._panel.ui, self._panel.logic
        self.cohort.refresh(parameters)
        ui.firstSelector.setCurrentNode(parameters.firstVisit)
        ui.secondSelector.setCurrentNode(parameters.secondVisit)
        try:
            first, second = logic.getVisitSegments()
            self._show_pairs(first, second, logic.getPairs())
            no_pairs = ""
        except InputError as error:
            no_pairs = str(error)
            forms.say(ui.differences, no_pairs if parameters.firstVisit and parameters.secondVisit else "")
        ui.pairsTable.visible = not no_pairs
        no_model = "" if parameters.noiseModel else _("Analyse a cohort, or load a noise model, first.")
        forms.enable(ui.addButton, no_pairs)
        forms.enable(ui.saveModelButton, no_model)
        forms.enable(ui.changeButton, no_model or no_pairs)

    def _show_pairs(self, first: list[str], second: list[str], pairs: dict[str, str]) -> None:
        table = self._panel.ui.pairsTable
        if self._listed != [first, second]:
            self._listed = [first, second]
            table.rowCount = len(first)
            table.setVerticalHeaderLabels(first)
            for row, name in enumerate(first):
                table.setCellWidget(row, 0, self._partner_combo(name, second))
        for row, name in enumerate(first):
            table.cellWidget(row, 0).currentText = pairs[name] if pairs[name] in second else ""
        alone = [name for name in first if not pairs[name]] + [n for n in second if n not in pairs.values()]
        differences = self._panel.logic.getDifferences()
        lines = [_("The visits' analyses differ. {list}.").format(list="; ".join(differences))] * bool(
            differences
        )
        lines += [_("Unpaired, and left out: {names}.").format(names=", ".join(alone))] * bool(alone)
        forms.say(self._panel.ui.differences, "\n".join(lines))

    def _partner_combo(self, name: str, partners: list[str]) -> forms.Widget:
        combo = qt.QComboBox()
        combo.toolTip = _("The same tumour at the second visit.")
        forms.offer(combo, ["", *partners])
        self._panel.on(combo, "activated(int)", lambda: self._panel.logic.pair(name, combo.currentText))
        return combo

    def _select(self) -> None:
        ui = self._panel.ui
        self._panel.logic.selectVisits(ui.firstSelector.currentNode(), ui.secondSelector.currentNode())

    def _adding(self, replace: bool) -> Task[Any]:
        return Task.at_once(lambda: self._panel.logic.addToCohort(self._panel.ui.subjectEdit.text, replace))

    def _analysis(self) -> Task[Any]:
        names = [name.strip() for name in self._panel.ui.variablesEdit.text.split(";") if name.strip()]
        return self._panel.logic.cohortTask(variables=names or None)
