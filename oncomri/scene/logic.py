"""What every module's Logic does. Its names are in Slicer's camelCase, as console users expect."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from oncomri import io, report
from oncomri.blocks import Progress
from oncomri.errors import InputError
from oncomri.report.document import Report
from oncomri.scene import exams, frames, results, settings
from oncomri.scene.arguments import CheckedArguments
from oncomri.scene.nodes import Node
from oncomri.scene.task import Task
from oncomri.series import DCESeries, DWISeries, matching_bvalues


class ModuleLogic(ScriptedLoadableModuleLogic, CheckedArguments):
    """Each `…Task` method is its namesake split for a panel to run in the background."""

    parameterClass: Any

    def getParameterNode(self) -> Any:
        return self.parameterClass(super().getParameterNode())

    def selectExam(self, exam: Node | str | None) -> None:
        """Make this the exam that other methods work on."""
        self.getParameterNode().exam = exam and frames.find_exam(exam)

    def addExam(self, series: DWISeries | DCESeries, name: str = "") -> Node:
        """Put a series, such as a phantom's, into the scene."""
        return self._selected(exams.add(series, name))

    def joinVolumes(self, volumes: Sequence[Node | str]) -> Node:
        """A new exam from single volumes on one grid, in the order given."""
        return self._selected(exams.join(volumes))

    def saveReport(self, path: str | Path) -> Path:
        """Write the current result as one HTML file."""
        return self.reportTask(path).run()

    def reportTask(self, path: str | Path) -> Task[Path]:
        return self._writingTask(self._reportContent(), path)

    def exportDICOM(self, volume: Node | str, folder: str | Path) -> list[Path]:
        """Write a result map as a derived series in its exam's study."""
        return results.export_dicom_task(volume, folder).run()

    def _reportContent(self) -> Callable[[], Report]:
        """Read the scene now, and return what builds the report on any thread."""
        raise NotImplementedError

    def _writingTask(self, content: Callable[[], Report], path: str | Path) -> Task[Path]:
        if missing := report.missing_packages():
            raise InputError(
                f"Reports need more packages. Run slicer.util.pip_install('{' '.join(missing)}')."
            )
        from oncomri.report import html

        return Task(lambda _: html.write(content(), Path(path)), lambda _: Path(path))

    def _translated(self, exam: Node, given: dict[str, Any]) -> dict[str, Any]:
        """Settings as the console gives them, in the form in which the parameter node keeps them."""
        return given

    def _exam(self, exam: Node | str | None) -> Node:
        chosen = exam or self.getParameterNode().exam
        if chosen is None:
            raise InputError("Open or pick an exam first.")
        return frames.find_exam(chosen)

    def _selected(self, exam: Node) -> Node:
        self.selectExam(exam)
        return exam


class DiffusionLogic(ModuleLogic):
    def load(
        self,
        path: str | Path,
        exam: int | None = None,
        bValues: ArrayLike | None = None,
        averages: ArrayLike | None = None,
    ) -> Node:
        """Read a DICOM folder, NIfTI or NRRD file into the scene. `exam` picks one of several, from 1."""
        return self.loadTask(path, exam, bValues, averages).run()

    def loadTask(
        self,
        path: str | Path,
        exam: int | None = None,
        bValues: ArrayLike | None = None,
        averages: ArrayLike | None = None,
    ) -> Task[Node]:
        def read(progress: Progress | None) -> DWISeries:
            dwi = io.read_dwi(path, exam=exam, bvalues=bValues, progress=progress)
            return dwi if averages is None else replace(dwi, averages=np.asarray(averages))

        return Task(read, self.addExam)

    def setBValues(self, exam: Node | str, bValues: ArrayLike, averages: ArrayLike | None = None) -> None:
        """Give or correct an exam's b-values, in s/mm²: one for each image."""
        exams.set_bvalues(frames.find_exam(exam), bValues, averages)

    def getUsedBValues(self) -> list[float] | None:
        """The b-values that are ticked in the panel, or None if all are."""
        return self._usedBValues(self._exam(None), self.getParameterNode().unusedBValues)

    def getSeries(self, exam: Node | str | None = None) -> DWISeries:
        """The exam as arrays, for the `oncomri` library."""
        return exams.dwi_reader(self._exam(exam))()

    def _translated(self, exam: Node, given: dict[str, Any]) -> dict[str, Any]:
        given = dict(given)
        wanted, acquired = given.pop("bValues", None), exams.acquisition(exam).get("bvalues")
        if wanted is not None and acquired:
            unused = ~matching_bvalues(np.array(acquired), settings.numbers("bValues", wanted))
            given["unusedBValues"] = np.unique(np.array(acquired)[unused])
        return given

    def _usedBValues(self, exam: Node, unused: Sequence[float]) -> list[float] | None:
        """The exam's other b-values, or None if it has none of the unused ones."""
        distinct = set(exams.acquisition(exam).get("bvalues", ()))
        return sorted(distinct - set(unused)) if distinct & set(unused) else None
