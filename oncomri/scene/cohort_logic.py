"""The Logic of a cohort: a table that grows exam by exam, and the statistics on it."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import slicer

from oncomri.blocks import Progress
from oncomri.errors import InputError
from oncomri.findings import Findings
from oncomri.io.tables import write_table
from oncomri.plots import Lines
from oncomri.report import findings as content
from oncomri.scene import charts, layouts, nodes, tables, views
from oncomri.scene.logic import ModuleLogic
from oncomri.scene.nodes import Node
from oncomri.scene.task import Task
from oncomri.tables import Columns, Table, cell_text, from_rows, to_rows

AnyTable = Node | str | Path | Columns | None
"""A table node or its name, a CSV file, or lists by heading. None stands for the module's cohort table."""


class AlreadyListed(InputError):
    """Rows would take the place of others. `replace=True` lets them."""


class CohortLogic(ModuleLogic):
    """A subclass's parameters have `cohort`, a table node."""

    group: str
    _findings: tuple[str, Findings] | None = None
    _plots: Sequence[Lines] = ()

    def loadCohort(self, table: AnyTable, name: str = "") -> Node:
        """Make this the cohort. A file, or lists by heading, are copied into a new table node."""
        node = tables.as_node(table, name or f"{self.group} cohort")
        self.getParameterNode().cohort = node
        views.show_table(node)
        return node

    def saveCohort(self, path: str | Path) -> None:
        write_table(path, self._table(None))

    def showCohort(self) -> None:
        layouts.use(layouts.FINDINGS)
        views.show_table(self.getParameterNode().cohort)

    def getFindings(self) -> Findings | None:
        """The last statistics, if they ran since the scene was opened."""
        return self._findings[1] if self._findings and self.getFindingTables() else None

    def getFindingTables(self) -> list[Node]:
        """The tables of the last statistics."""
        return nodes.all_owned(self.getParameterNode().parameterNode, "findings")

    def getPlotTitles(self) -> list[str]:
        return [plot.title for plot in self._plots] if self.getFindings() else []

    def showFindings(self, table: int = 0, plot: int = 0) -> None:
        """Show one of `getFindingTables` below one of `getPlotTitles`."""
        owner, found = self.getParameterNode().parameterNode, self.getFindingTables()
        if not found:
            raise InputError("There are no statistics to show. Analyse a cohort first.")
        if table >= len(found) or plot >= max(len(self._plots), 1):
            raise InputError(f"There are {len(found)} tables and {len(self._plots)} plots, counted from 0.")
        chart = nodes.owned_or_new(owner, "chart", charts.CLASS_NAME, f"{self.group} cohort plot")
        if self._plots:
            charts.store(chart, self._plots[plot])
        layouts.use(layouts.FINDINGS)
        views.show_table(found[table])
        views.show_chart(None if self._findings and not self._plots else chart)

    def saveCohortReport(self, path: str | Path) -> Path:
        """Write the last statistics as one HTML file."""
        return self.cohortReportTask(path).run()

    def cohortReportTask(self, path: str | Path) -> Task[Path]:
        last = self._findings
        if last is None or not self.getFindings():
            raise InputError("There are no statistics to report. Analyse a cohort first.")
        return self._writingTask(lambda: content.report(*last), path)

    def _table(self, table: AnyTable, parameter: str = "cohort") -> Table:
        chosen = getattr(self.getParameterNode(), parameter) if table is None else table
        if chosen is None:
            raise InputError("There is no table to analyse. Add an exam's segments to one, or load one.")
        return tables.find(chosen)

    def _addRows(
        self,
        labels: Mapping[str, Any],
        columns: Columns,
        identity: Sequence[str],
        replace: bool,
        parameter: str = "cohort",
    ) -> Node:
        """Add rows that start with `labels`. The cells under `identity` tell one row from another."""
        for heading, label in labels.items():
            if not cell_text(label):
                raise InputError(f"Give the {heading.lower()}.")
        node = getattr(self.getParameterNode(), parameter)
        old: list[dict[str, Any]] = []
        if node and node.GetNumberOfRows():
            table = tables.read(node)
            if missing := [heading for heading in identity if heading not in table]:
                raise InputError(f"{table.name} has no column '{missing[0]}'. Pick another table, or none.")
            old = to_rows(table)

        def identify(row: Mapping[str, Any]) -> str:
            return ", ".join(f"{heading} {cell_text(row[heading])}" for heading in identity).casefold()

        new = [{**labels, **row} for row in to_rows(columns)]
        added = set(map(identify, new))
        if not replace and (clash := added.intersection(map(identify, old))):
            raise AlreadyListed(f"The table already has a row for {min(clash)}.")
        rows = from_rows([row for row in old if identify(row) not in added] + new)
        return self._fill(node or nodes.add(tables.CLASS_NAME, f"{self.group} {parameter}"), rows, parameter)

    def _fill(self, node: Node, columns: Columns, parameter: str = "cohort") -> Node:
        tables.store(node, columns, editable=True)
        setattr(self.getParameterNode(), parameter, node)
        views.show_table(node)
        return node

    def _findingsTask(
        self,
        title: str,
        analyse: Callable[[Progress | None], Any],
        keep: Callable[[Any], object] | None = None,
    ) -> Task[Any]:
        """`keep` stores whatever else the findings hold, such as a model."""

        def finish(findings: Findings) -> Findings:
            for node in self.getFindingTables():
                slicer.mrmlScene.RemoveNode(node)
            for name, columns in findings.tables().items():
                node = nodes.add(tables.CLASS_NAME, name)
                tables.store(node, columns)
                nodes.own_also(self.getParameterNode().parameterNode, "findings", node)
            self._findings, self._plots = (title, findings), findings.plots()
            if keep:
                keep(findings)
            self.showFindings()
            return findings

        return Task(analyse, finish)
