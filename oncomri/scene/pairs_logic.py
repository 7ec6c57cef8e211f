"""The Logic of repeat pairs: two visits in the scene, a cohort of them, and a model of their noise."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from oncomri import io, repeatability
from oncomri.errors import InputError
from oncomri.repeatability import NoiseModel, pairing
from oncomri.scene import frames, nodes
from oncomri.scene.cohort_logic import AnyTable, CohortLogic
from oncomri.scene.nodes import Node
from oncomri.scene.segments_logic import SegmentsLogic
from oncomri.scene.task import Task
from oncomri.tables import Columns

_EDITS = "Pairs"


class PairsLogic(SegmentsLogic, CohortLogic):
    """A subclass's parameters have the exams `firstVisit` and `secondVisit`, and `noiseModel`, its JSON."""

    def selectVisits(
        self, first: Node | str | None, second: Node | str | None, pairs: Mapping[str, str] | None = None
    ) -> None:
        """Choose two exams of one subject. Segments pair by name, but for those in `pairs`; "" unpairs."""
        visits = [exam and frames.find_exam(exam) for exam in (first, second)]
        if pairs and (wrong := pairs.keys() - self._possible(pairs, visits).keys()):
            raise InputError(
                f"The visits have no segments to pair as '{min(wrong)}' and '{pairs[min(wrong)]}'."
            )
        parameters = self.getParameterNode()
        parameters.firstVisit, parameters.secondVisit = visits
        nodes.write_record(parameters.parameterNode, _EDITS, {"edits": dict(pairs or {})})

    def pair(self, name: str, partner: str) -> None:
        """Give a segment of the first visit another partner in the second, or with "" none."""
        parameters = self.getParameterNode()
        self.selectVisits(parameters.firstVisit, parameters.secondVisit, self._edits() | {name: partner})

    def getPairs(self) -> dict[str, str]:
        """The partner of each segment of the first visit, or "" if it has none."""
        first, second = self.getVisitSegments()
        return pairing.match_names(first, second) | self._edits()

    def getVisitSegments(self) -> list[list[str]]:
        return [self.getColumns(exam)["Segment"] for exam in self._visits()]

    def getDifferences(self) -> list[str]:
        """How the two visits' analyses differ."""
        return pairing.differences(*map(self.getApplied, self._visits()))

    def addToCohort(self, subject: str | int, replace: bool = False) -> Node:
        """Add the visits' pairs to the cohort table."""
        return self._addRows({"Subject": subject}, self._paired(), ("Subject", "Segment", "Visit"), replace)

    def analyseCohort(self, table: AnyTable = None, **options: Any) -> repeatability.Analysis:
        """Transforms, distances and classification. The options are those of `repeatability.analyse`.

        The fitted noise model becomes the one that `assessChange` uses.
        """
        return self.cohortTask(table, **options).run()

    def cohortTask(self, table: AnyTable = None, **options: Any) -> Task[repeatability.Analysis]:
        rows = self._table(table)
        return self._findingsTask(
            "Repeatability",
            lambda progress: repeatability.analyse(rows, progress=progress, **options),
            lambda analysis: self.setNoiseModel(analysis.model),
        )

    def getNoiseModel(self) -> NoiseModel:
        if not (text := self.getParameterNode().noiseModel):
            raise InputError("There is no noise model. Analyse a cohort, or load a model.")
        return NoiseModel.from_json(text)

    def setNoiseModel(self, model: NoiseModel | str | Path) -> None:
        """Judge change by this model, or by the one in this file."""
        if isinstance(model, str | Path):
            model = NoiseModel.from_json(io.read_text(Path(model)))
        self.getParameterNode().noiseModel = model.to_json()

    def saveNoiseModel(self, path: str | Path) -> None:
        io.write_text(path, self.getNoiseModel().to_json())

    def assessChange(self, table: AnyTable = None, **options: Any) -> repeatability.Change:
        """Whether each pair of the two visits, or of a table, changed by more than noise."""
        return self.changeTask(table, **options).run()

    def changeTask(self, table: AnyTable = None, **options: Any) -> Task[repeatability.Change]:
        model, rows = self.getNoiseModel(), self._paired() if table is None else self._table(table)
        return self._findingsTask("Change", lambda _: repeatability.assess_change(model, rows, **options))

    def _edits(self) -> dict[str, str]:
        """The user's corrections, but for those of segments that have been renamed or deleted since."""
        edits = nodes.read_record(self.getParameterNode().parameterNode, _EDITS).get("edits", {})
        return self._possible(edits, self._visits())

    def _possible(self, pairs: Mapping[str, str], visits: list[Node]) -> dict[str, str]:
        first, second = (self.getColumns(exam)["Segment"] for exam in visits)
        return {name: other for name, other in pairs.items() if name in first and other in ("", *second)}

    def _visits(self) -> list[Node]:
        parameters = self.getParameterNode()
        visits = [parameters.firstVisit, parameters.secondVisit]
        if None in visits or visits[0] is visits[1]:
            raise InputError("Pick two different exams as the visits first.")
        return [self._fittedExam(exam) for exam in visits]

    def _paired(self) -> Columns:
        for exam in filter(self.isOutOfDate, self._visits()):
            raise InputError(f"The result of '{exam.GetName()}' is out of date. Pick it, and fit it again.")
        first, second = map(self.getColumns, self._visits())
        return pairing.paired_table(first, second, self.getPairs())
