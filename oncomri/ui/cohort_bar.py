"""A cohort's table, the button that analyses it, and the choice of what to show of the outcome."""

from collections.abc import Callable
from typing import Any

import slicer
from slicer.i18n import tr as _

from oncomri.errors import InputError
from oncomri.findings import Findings
from oncomri.scene.cohort_logic import AlreadyListed
from oncomri.scene.nodes import Node
from oncomri.scene.task import Task
from oncomri.ui import forms
from oncomri.ui.export import save_report
from oncomri.ui.panel import Panel


class CohortBar:
    def __init__(self, panel: Panel, analysis: Callable[[], Task[Any]]) -> None:
        self.ui = ui = forms.load("CohortBar.ui", panel.ui.cohortSlot)
        self._panel = panel
        panel.bind(ui.cohortSelector, "cohort")
        panel.on(
            ui.loadButton,
            "clicked()",
            lambda: panel.openFile(_("Load a table"), "*.csv *.tsv *.txt", panel.logic.loadCohort),
        )
        panel.on(
            ui.saveButton,
            "clicked()",
            lambda: panel.saveFile(_("Save the table"), "cohort.csv", panel.logic.saveCohort),
        )
        panel.on(ui.tableButton, "clicked()", panel.logic.showCohort)
        panel.on(ui.analyseButton, "clicked()", lambda: self.run(analysis))
        panel.on(ui.reportButton, "clicked()", lambda: save_report(panel, panel.logic.cohortReportTask))
        for combo in (ui.tableCombo, ui.plotCombo):
            panel.on(combo, "activated(int)", self._show)

    def run(self, analysis: Callable[[], Task[Any]]) -> None:
        self._panel.job.start(_("Analysing"), analysis, self._analysed)

    def add(self, make_task: Callable[[bool], Task[Any]], replace: bool = False) -> None:
        """Add rows by a task that is told whether it may replace others. That needs the user's consent."""

        def ask(error: InputError) -> None:
            if isinstance(error, AlreadyListed) and slicer.util.confirmOkCancelDisplay(
                f"{error} {_('Replace it?')}"
            ):
                self.add(make_task, True)

        def added(table: Node) -> None:
            self._panel.job.say(
                _("'{name}' now has {count} rows.").format(
                    name=table.GetName(), count=table.GetNumberOfRows()
                )
            )

        self._panel.job.start(_("Adding"), lambda: make_task(replace), added, ask)

    def refresh(self, parameters: Any) -> None:
        ui, logic = self.ui, self._panel.logic
        for control in (ui.saveButton, ui.tableButton, ui.analyseButton):
            forms.enable(control, "" if parameters.cohort else _("Add to a table, or load one, first."))
        titles = [node.GetName() for node in logic.getFindingTables()]
        for combo, choices in ((ui.tableCombo, titles), (ui.plotCombo, logic.getPlotTitles())):
            forms.offer(combo, choices)
            forms.enable(combo, "" if choices else _("Analyse the table first."))
        forms.enable(ui.reportButton, "" if logic.getFindings() else _("Analyse the table first."))

    def _analysed(self, findings: Findings) -> None:
        for combo in (self.ui.tableCombo, self.ui.plotCombo):
            combo.clear()
        self._panel.job.say(" ".join(findings.notes))

    def _show(self) -> None:
        self._panel.logic.showFindings(self.ui.tableCombo.currentIndex, self.ui.plotCombo.currentIndex)
