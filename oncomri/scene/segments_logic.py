"""The Logic of an analysis that gives a row for each segment of an exam."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from oncomri.errors import InputError
from oncomri.io.tables import write_table
from oncomri.masks import Masks, distinct_names
from oncomri.scene import exams, frames, nodes, results, segments, settings, tables, volumes
from oncomri.scene.logic import ModuleLogic
from oncomri.scene.nodes import Node
from oncomri.scene.settings import Settings
from oncomri.series import checked_mask
from oncomri.tables import Columns


class SegmentsLogic(ModuleLogic):
    """A subclass's parameters have `segmentation` and `unusedSegments`, and each of its `settingNames`."""

    group: str
    settingNames: tuple[str, ...]
    # Settings that speak of one exam, and would be wrong for the next.
    examSettingNames: tuple[str, ...] = ()
    # Settings that name a segment which serves the analysis, and is not measured itself.
    helperSettingNames: tuple[str, ...] = ()
    # The parts of a result that are segmentations.
    drawingKeys: tuple[str, ...] = ()

    def selectExam(self, exam: Node | str | None) -> None:
        """Switch to this exam, and to its result and that result's settings if it has one."""
        parameters = self.getParameterNode()
        old, before = parameters.exam, self._drawings()
        super().selectExam(exam)
        if parameters.exam is not old:
            own = ("segmentation", "unusedSegments", *self.examSettingNames, *self.helperSettingNames)
            # What was picked before any exam is meant for this one. What a deleted exam left is not.
            fresh = settings.completed(self.parameterClass, own if old or self._served() else (), {})
            self._noteExam(parameters.exam)
            settings.write(parameters, fresh | settings.recall(parameters.exam, f"{self.group}.Settings"))
            self._swapDrawings(before)
            if self.hasResult():
                self.showResult()

    def hasResult(self) -> bool:
        return bool(self._record(self.getParameterNode().exam))

    def isOutOfDate(self, exam: Node | str | None = None) -> bool:
        """Whether the settings, the segments, or the b-values or times have changed since the result."""
        node = self._fittedExam(exam)
        chosen = settings.recall(node, f"{self.group}.Settings")
        if node is self.getParameterNode().exam and self._changedSettings(node, self._currentSettings()):
            return True
        now = self._inputs(node, chosen)
        return bool(self._record(node).get("inputs", now) != now)

    def getTable(self, exam: Node | str | None = None) -> Node | None:
        """The table node with a row for each segment."""
        return results.part(self._exam(exam), self.group, "table")

    def getColumns(self, exam: Node | str | None = None) -> dict[str, list[Any]]:
        """The same as lists by heading, with every digit."""
        return dict(self._record(self._fittedExam(exam))["columns"])

    def getSummary(self) -> str:
        """The result on show in words, or "" if there is none."""
        return str(self._record(self.getParameterNode().exam).get("summary", ""))

    def getApplied(self, exam: Node | None = None) -> dict[str, Any]:
        """The library's account of the settings behind an exam's result. Empty if there is none."""
        return dict(self._record(exam or self.getParameterNode().exam).get("settings", {}))

    def saveSegmentTable(self, path: str | Path) -> None:
        write_table(path, self.getColumns())

    def getSegmentation(self) -> Node:
        """The segmentation in use. If there is none, a new one on the exam's grid."""
        exam, parameters = self._exam(None), self.getParameterNode()
        if parameters.segmentation is None:
            created = nodes.add("vtkMRMLSegmentationNode", f"{exam.GetName()} segments")
            nodes.file_beside(created, frames.shown_as(exam) or exam)
            segments.prepare(created, frames.reference(exam))
            # A fill would tint the maps under it.
            created.GetDisplayNode().SetOpacity2DFill(0.1)
            parameters.segmentation = created
        return parameters.segmentation

    def addSegments(self, masks: Mapping[str, np.ndarray]) -> Node:
        """Add named masks on the exam's grid to the segmentation in use, and return it."""
        volume = frames.reference(self._exam(None))
        checked = {name: checked_mask(mask, volumes.array(volume).shape[:3]) for name, mask in masks.items()}
        segmentation = self.getSegmentation()
        for name, mask in checked.items():
            segments.add(segmentation, name, None, mask, volume)
        return segmentation

    def showResult(self) -> None:
        raise NotImplementedError

    def _served(self) -> bool:
        """Whether the settings belong to an exam, even to one that has been deleted."""
        return bool(nodes.read_record(self.getParameterNode().parameterNode, "Served").get("exam"))

    def _noteExam(self, exam: Node | None) -> None:
        nodes.write_record(self.getParameterNode().parameterNode, "Served", {"exam": exam is not None})

    def _drawings(self) -> list[Node]:
        """The segmentations that belong to the exam on show."""
        parameters = self.getParameterNode()
        parts = (results.part(parameters.exam, self.group, key) for key in self.drawingKeys)
        return [
            node for node in (parameters.segmentation, *parts) if node and (parameters.exam or self._served())
        ]

    def _swapDrawings(self, before: Sequence[Node]) -> None:
        """Another visit's outlines would pass for this one's."""
        now = self._drawings()
        for node in {*before, *now}:
            if node.GetDisplayNode():
                node.GetDisplayNode().SetVisibility(node in now)

    def _names(self) -> tuple[str, ...]:
        return (
            "segmentation",
            "unusedSegments",
            *self.settingNames,
            *self.examSettingNames,
            *self.helperSettingNames,
        )

    def _currentSettings(self) -> Settings:
        return settings.read(self.getParameterNode(), self._names())

    def _changedSettings(self, exam: Node, chosen: Settings) -> set[str]:
        """The names of those that the exam's result was not made with."""
        used = settings.recall(exam, f"{self.group}.Settings")
        return {name for name in chosen if used.get(name, chosen[name]) != chosen[name]}

    def _inputs(self, exam: Node, chosen: Settings) -> dict[str, Any]:
        """What a result depends on beside its settings, in a form that a saved scene keeps."""
        holder, volume = chosen["segmentation"], frames.reference(exam)
        names = segments.names(holder) if holder else {}
        helpers = [chosen[name] for name in self.helperSettingNames]
        used = [found for found in names if found not in chosen["unusedSegments"] or names[found] in helpers]
        drawn = [[names[found], segments.fingerprint(holder, found, volume)] for found in used]
        return {"exam": exams.checksum(exam), "drawn": drawn}

    def _giveUp(self, exam: Node, segmentation: Node | None) -> None:
        """A result's segmentation that the user picks becomes theirs, and is not drawn over."""
        for key in self.drawingKeys:
            if segmentation and results.part(exam, self.group, key) is segmentation:
                results.release(exam, self.group, key)

    def _request(
        self,
        exam: Node | str | None,
        segmentation: Node | str | None,
        chosen: Sequence[str] | None,
        given: Settings,
    ) -> tuple[Node, Settings]:
        node = self._exam(exam)
        given = self._translated(node, given) | {"segmentation": segmentation}
        if chosen is not None:
            holder = segments.find_segmentation(segmentation)
            names = [chosen] if isinstance(chosen, str) else chosen
            used = {segments.find_segment(holder, name) for name in names}
            given["unusedSegments"] = [found for found in segments.names(holder) if found not in used]
        return node, settings.completed(self.parameterClass, self._names(), given)

    def _segmentIds(self, chosen: Settings) -> dict[str, str]:
        """The names of the segments to measure, by their IDs."""
        holder = chosen["segmentation"]
        if holder is None:
            return {}
        helpers = [
            segments.find_segment(holder, chosen[name]) for name in self.helperSettingNames if chosen[name]
        ]
        left_out = {*chosen["unusedSegments"], *helpers}
        return {found: name for found, name in segments.names(holder).items() if found not in left_out}

    def _masks(self, exam: Node, chosen: Settings) -> Masks:
        return distinct_names(
            (name, self._mask(exam, chosen, found)) for found, name in self._segmentIds(chosen).items()
        )

    def _mask(self, exam: Node, chosen: Settings, segment: str) -> np.ndarray:
        if chosen["segmentation"] is None:
            raise InputError(f"Pick the segmentation that holds '{segment}'.")
        return segments.mask(chosen["segmentation"], segment, frames.reference(exam))

    def _storeResult(
        self,
        exam: Node,
        chosen: Settings,
        inputs: Settings,
        columns: Columns,
        summary: str,
        applied: Settings,
    ) -> Node:
        """`chosen` are the module's settings, and `applied` the library's account of them."""
        switched, before = exam is not self.getParameterNode().exam, self._drawings()
        self._giveUp(exam, chosen["segmentation"])
        table = results.part_or_new(exam, self.group, "table", tables.CLASS_NAME, "table")
        tables.store(table, columns)
        plain = {heading: np.asarray(cells).tolist() for heading, cells in columns.items()}
        # Told of a change, a sequence would copy its image into the views again.
        with nodes.unannounced(exam):
            record = {"columns": plain, "summary": summary, "settings": applied, "inputs": inputs}
            nodes.write_record(exam, f"{self.group}.Result", record)
            settings.remember(exam, f"{self.group}.Settings", chosen)
        self._noteExam(exam)
        self.getParameterNode().parameterNode.Modified()
        settings.write(
            self.getParameterNode(), {"exam": exam} | settings.recall(exam, f"{self.group}.Settings")
        )
        if switched:
            self._swapDrawings(before)
        return table

    def _record(self, exam: Node | None) -> dict[str, Any]:
        return nodes.read_record(exam, f"{self.group}.Result")

    def _fittedExam(self, exam: Node | str | None = None) -> Node:
        node = self._exam(exam)
        if not self._record(node):
            raise InputError(f"'{node.GetName()}' has no {self.group} result yet. Analyse it first.")
        return node
