"""LesionCoreROI: core and periphery of a breast lesion as it is drawn. docs/lesion.md is the manual."""

import sys
from pathlib import Path

# Built, the library lies beside this file. In a clone it lies one folder up.
_CLONE = Path(__file__).resolve().parents[1]
if (_CLONE / "oncomri").is_dir() and str(_CLONE) not in sys.path:
    sys.path.insert(0, str(_CLONE))

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _
from slicer.parameterNodeWrapper import parameterNodeWrapper
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

from oncomri import InputError, lesion, phantoms
from oncomri.blocks import Progress
from oncomri.io import read_text, write_text
from oncomri.lesion.several import Lesions, analyse_each, by_name, remarks
from oncomri.report import lesion as content
from oncomri.report.document import Report
from oncomri.scene import charts, exams, frames, layouts, lesions, nodes, results, segments, views
from oncomri.scene.cohort_logic import AnyTable, CohortLogic
from oncomri.scene.logic import DiffusionLogic
from oncomri.scene.nodes import Node
from oncomri.scene.segments_logic import SegmentsLogic
from oncomri.scene.settings import Settings
from oncomri.scene.task import Task
from oncomri.tables import from_rows, to_rows
from oncomri.ui import forms, self_test, startup
from oncomri.ui.cohort_bar import CohortBar
from oncomri.ui.exam_picker import DiffusionPicker
from oncomri.ui.export import ExportBar
from oncomri.ui.panel import Panel
from oncomri.ui.roi_editor import RoiEditor
from oncomri.ui.segment_picker import SegmentPicker

IMAGES = ("ADC", "auADC", "Exam")


class LesionCoreROI(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        usage = _(
            "Open a breast diffusion exam and draw loosely around a lesion on one slice. Its core, periphery "
            "and features follow each stroke."
        )
        source = (
            "'Discrimination of benign from malignant breast lesions in dense breasts with model-based "
            "analysis of regions-of-interest using directional diffusion-weighted images'."
        )
        startup.announce(self, "Lesion Core ROI", usage, source, "BreastDWI")


@parameterNodeWrapper
class LesionCoreROIParameters:
    """Saved with the scene. `direction` counts from 1, and `classifier` is its JSON."""

    exam: slicer.vtkMRMLNode
    segmentation: slicer.vtkMRMLSegmentationNode
    secondReader: slicer.vtkMRMLSegmentationNode
    cohort: slicer.vtkMRMLTableNode
    readers: slicer.vtkMRMLTableNode
    unusedSegments: list[str]
    unusedBValues: list[float]
    cut: float = lesion.DEFAULT_CUT
    rule: str = "half"
    direction: int = 1
    shownImage: str = "ADC"
    shownLesion: str = ""
    classifier: str = ""


class LesionCoreROILogic(SegmentsLogic, CohortLogic, DiffusionLogic):
    """From the console:

    logic = slicer.util.getModuleLogic("LesionCoreROI")
    logic.analyse(logic.load("path/to/exam"), "Segmentation")
    logic.getColumns()["SDAC (mm²)"]
    """

    parameterClass = LesionCoreROIParameters
    group = lesions.GROUP
    settingNames = ("unusedBValues", "cut", "rule")
    drawingKeys = ("parts", "voi")
    # Each with what it was computed from.
    _maps: tuple[Any, lesion.Maps] | None = None
    _lesions: tuple[Any, Lesions] | None = None
    _drawnMaps: Any = None

    def loadPhantom(self) -> tuple[Node, Node]:
        """Add a breast exam with a cancer and a benign lesion. Returns the exam and its ROIs."""
        phantom = phantoms.breast()
        return self.addExam(phantom.dwi), self.addSegments(phantom.rois)

    def showSample(self) -> None:
        self.analyse(*self.loadPhantom())

    def addOutline(self, curve: Node | str | None = None) -> Node:
        """Take a closed curve, or a new one, as a further ROI of the exam on show."""
        exam, kind = self._exam(None), "vtkMRMLMarkupsClosedCurveNode"
        node = nodes.find("closed curve", curve) if curve else nodes.add(kind, "Outline")
        if not node.IsA(kind):
            raise InputError(f"'{node.GetName()}' is not a closed curve.")
        node.CreateDefaultDisplayNodes()
        lesions.add_outline(exam, node)
        return node

    def analyse(
        self,
        exam: Node | str | None = None,
        segmentation: Node | str | None = None,
        segments: Sequence[str] | None = None,
        **settings: Any,
    ) -> Node:
        """Analyse the named segments, or all of them, and the exam's outlines. Returns the table.

        The settings are `cut` (mm²/s), `rule` and `bValues`.
        """
        return self._task(*self._request(exam, segmentation, segments, settings), live=False).run()

    def updateTask(self) -> Task[Node]:
        """Analyse as the parameter node says. With nothing drawn yet, that shows the maps to draw on."""
        return self._task(self._exam(None), self._currentSettings(), live=True)

    def getLesions(self) -> Lesions:
        """The library's result for each named ROI, as it is drawn now."""
        return self._finding(self._fittedExam(), self._currentSettings())(None)[1]

    def forgetResult(self) -> None:
        self._maps = self._lesions = self._drawnMaps = None

    def showDirection(self, direction: int | None = None, image: str | None = None) -> None:
        """Show the lesions and the image ("ADC", "auADC" or "Exam") of a direction, counted from 1."""
        exam, parameters = self._fittedExam(), self.getParameterNode()
        maps, found = self._lastFound()
        direction = min(parameters.direction, len(maps)) if direction is None else direction
        if direction not in range(1, len(maps) + 1) or (image and image not in IMAGES):
            raise InputError(f"Choose a direction from 1 to {len(maps)}, and one of {', '.join(IMAGES)}.")
        parameters.direction, parameters.shownImage = int(direction), image or parameters.shownImage
        self._draw(exam, maps, found)
        shown = results.named_maps(exam, self.group)
        views.show_volume(shown.get(parameters.shownImage) or frames.shown_as(exam) or shown["ADC"])

    def showLesion(self, name: str | None = None, go: bool = True) -> None:
        """Plot a lesion's Jaccard index against the threshold, and with `go` bring it into view."""
        exam, found, parameters = self._fittedExam(), dict(self._lastFound()[1]), self.getParameterNode()
        if name and name not in found:
            raise InputError(f"There is no lesion '{name}'. The exam has: {', '.join(found) or 'none'}.")
        name = name or (parameters.shownLesion if parameters.shownLesion in found else next(iter(found), ""))
        parameters.shownLesion, chart = name, None
        if name:
            chart = results.part_or_new(exam, self.group, "chart", charts.CLASS_NAME, "plot")
            charts.store(chart, found[name].plot())
        if go:
            layouts.use(layouts.LESION)
            if name:
                lesions.bring_into_view(exam, found[name])
        if layouts.in_use(layouts.LESION):
            views.show_chart(chart)
            views.show_table(self.getTable())

    def describeLesion(self) -> str:
        """What a reader should know of the lesion on show."""
        return str(self.getApplied().get("notes", {}).get(self.getParameterNode().shownLesion, ""))

    def getClassifier(self) -> lesion.Classifier | None:
        text = self.getParameterNode().classifier
        return lesion.Classifier.from_json(text) if text else None

    def setClassifier(self, classifier: lesion.Classifier | str | Path | None) -> None:
        """Score lesions with this classifier, or the one in this file. With None, no probability is shown."""
        if isinstance(classifier, str | Path):
            classifier = lesion.Classifier.from_json(read_text(Path(classifier)))
        self.getParameterNode().classifier = classifier.to_json() if classifier else ""
        if self.hasResult():
            self.updateTask().run()

    def saveClassifier(self, path: str | Path) -> None:
        if not self.getParameterNode().classifier:
            raise InputError("There is no classifier. Analyse a cohort, or load one.")
        write_text(path, self.getParameterNode().classifier)

    def addToCohort(self, subject: str | int, pathology: dict[str, str], replace: bool = False) -> Node:
        """Add lesions of the exam on show to the cohort table: {"Lesion 1": "malignant"}."""
        rows = to_rows(lesion.lesion_table(self.getLesions()))
        if missing := pathology.keys() - {row["Segment"] for row in rows}:
            raise InputError(f"The exam has no lesion '{missing.pop()}'.")
        if not (pathology and all(pathology.values())):
            raise InputError("Choose the lesion's pathology.")
        chosen = [
            {"Pathology": pathology[row["Segment"]]} | row for row in rows if row["Segment"] in pathology
        ]
        return self._addRows({"Subject": subject}, from_rows(chosen), ("Subject", "Segment"), replace)

    def analyseCohort(self, table: AnyTable = None, **options: Any) -> lesion.Evaluation:
        """Train and evaluate a classifier, and load it. Options are as in `oncomri.lesion.evaluate`."""
        return self.cohortTask(table, **options).run()

    def cohortTask(self, table: AnyTable = None, **options: Any) -> Task[lesion.Evaluation]:
        rows = self._table(table)

        def keep(evaluation: lesion.Evaluation) -> None:
            self.setClassifier(evaluation.classifier if evaluation.classifier.usable else None)

        return self._findingsTask("Lesion classifier", lambda _: lesion.evaluate(rows, **options), keep)

    def addReaders(self, subject: str | int, second: Node | str, replace: bool = False) -> Node:
        """Add the Dice scores between the lesions on show and another reader's segments of the same names."""
        exam, chosen = self._fittedExam(), self._currentSettings()
        other: Settings = chosen | {"segmentation": segments.find_segmentation(second), "unusedSegments": []}
        theirs = dict(self._finding(exam, other, outlines=False)(None)[1])
        columns = lesion.agreement_table(by_name(dict(self.getLesions()), theirs))
        return self._addRows({"Subject": subject}, columns, ("Subject", "Segment"), replace, "readers")

    def compareReaders(self, table: AnyTable = None) -> lesion.Agreement:
        return self.readersTask(table).run()

    def readersTask(self, table: AnyTable = None) -> Task[lesion.Agreement]:
        rows = self._table(table, "readers")
        return self._findingsTask("Two readers", lambda _: lesion.compare_readers(rows))

    def showResult(self) -> None:
        self.showDirection()
        self.showLesion()

    def _draw(self, exam: Node, maps: lesion.Maps, found: Lesions) -> None:
        direction = min(self.getParameterNode().direction, len(maps))
        if self._drawnMaps != (maps, direction) or len(results.maps_of(exam, self.group)) < 2:
            lesions.store_maps(exam, maps, direction - 1)
            self._drawnMaps = maps, direction
        self._giveUp(exam, self.getParameterNode().segmentation)
        lesions.store(exam, found, direction - 1)

    def _drawings(self) -> list[Node]:
        return [*super()._drawings(), *lesions.outlines(self.getParameterNode().exam)]

    def _inputs(self, exam: Node, chosen: Settings) -> dict[str, Any]:
        outlines = [
            [curve.GetName(), segments.rounded(slicer.util.arrayFromMarkupsControlPoints(curve, world=True))]
            for curve in lesions.outlines(exam)
            if lesions.is_closed(curve)
        ]
        return super()._inputs(exam, chosen) | {
            "outlines": outlines,
            "classifier": self.getParameterNode().classifier,
        }

    def _lastFound(self) -> tuple[lesion.Maps, Lesions]:
        exam, chosen = self._fittedExam(), self._currentSettings()
        key = exams.version(exam), chosen, self._inputs(exam, chosen)
        if not (self._maps and self._lesions and self._lesions[0] == key):
            return self._finding(exam, chosen)(None)
        return self._maps[1], self._lesions[1]

    def _finding(
        self, exam: Node, chosen: Settings, outlines: bool = True
    ) -> Callable[[Progress | None], tuple[lesion.Maps, Lesions]]:
        read, used = exams.dwi_reader(exam), self._usedBValues(exam, chosen["unusedBValues"])
        known = self._maps[1] if self._maps and self._maps[0] == (exams.version(exam), used) else None
        drawn = self._segmentIds(chosen).items()
        rois = [
            (name, lesions.segment_roi(chosen["segmentation"], found, exam, chosen["rule"]))
            for found, name in drawn
        ]
        rois += [
            (c.GetName(), lesions.outline_roi(c, exam, chosen["rule"]))
            for c in lesions.outlines(exam)
            if outlines
        ]

        def work(progress: Progress | None) -> tuple[lesion.Maps, Lesions]:
            maps = known or lesion.Maps(read().select(used) if used is not None else read())
            return maps, analyse_each(maps, [(n, roi) for n, roi in rois if roi], chosen["cut"], progress)

        return work

    def _task(self, exam: Node, chosen: Settings, live: bool) -> Task[Node]:
        version, first = exams.version(exam), not self._record(exam).get("columns", {}).get("Segment")
        inputs = self._inputs(exam, chosen)

        def finish(outcome: tuple[lesion.Maps, Lesions]) -> Node:
            results.check_still_there(exam)
            (maps, found), classifier = outcome, self.getClassifier()
            if not (found or live):
                raise InputError(
                    "No ROI is drawn. Give a segmentation with a segment around a lesion, or an outline."
                )
            notes = {name: " ".join(remarks(one, classifier)) for name, one in found}
            summary = "ADC from b = {:g} and {:g} s/mm², in {} direction(s)".format(*maps.bvalues, len(maps))
            applied = {"directions": len(maps), "notes": notes}
            is_new = not self._record(exam)
            table = self._storeResult(
                exam, chosen, inputs, lesion.lesion_table(found, classifier), summary, applied
            )
            self._maps = (version, self._usedBValues(exam, chosen["unusedBValues"])), maps
            self._lesions = (version, self._currentSettings(), inputs), found
            # While the user draws, the views stay as they are. They may be another module's.
            go = is_new or not live
            if go or layouts.in_use(layouts.LESION):
                self.showDirection()
            else:
                self._draw(exam, maps, found)
            if is_new:
                self._swapDrawings(())
            self.showLesion(go=go)
            if found and first:
                lesions.aim_3d(exam, found[0][1])
            return table

        return Task(self._finding(exam, chosen), finish)

    def _reportContent(self) -> Callable[[], Report]:
        find, classifier = self._finding(self._fittedExam(), self._currentSettings()), self.getClassifier()
        return lambda: content.report(*find(None), classifier)


class LesionCoreROIWidget(Panel):
    logic: LesionCoreROILogic
    _drawings: Sequence[Node] = ()

    def setup(self) -> None:
        self.logic = logic = LesionCoreROILogic()
        super().setup()
        ui = self.ui
        self.picker = DiffusionPicker(self, self.analyse, self.follow)
        self.editor = RoiEditor(self, ui.editor)
        self.segmentPicker = SegmentPicker(self, self.follow, self.editor.draw_new)
        self.cohortBar = CohortBar(
            self, lambda: logic.cohortTask(subgroup_by=ui.subgroupEdit.text.strip() or ())
        )
        self.export = ExportBar(self)
        forms.offer(ui.mapCombo, IMAGES)
        forms.offer(ui.ruleCombo, lesion.ROI_RULES)
        forms.offer(ui.pathologyCombo, ["", "malignant", "benign"])
        self.bind(ui.cutSpin, "cut", self.follow, scale=1000)
        self.bind(ui.ruleCombo, "rule", self.follow)
        self.bind(ui.directionSlider, "direction", logic.showDirection)
        self.bind(ui.mapCombo, "shownImage", logic.showDirection)
        self.bind(ui.readerSelector, "secondReader")
        self.on(ui.lesionCombo, "activated(int)", lambda: logic.showLesion(ui.lesionCombo.currentText))
        for button, handler in (
            (ui.fitButton, self.analyse),
            (ui.outlineButton, lambda: self.editor.place(logic.addOutline())),
            (ui.addButton, lambda: self.cohortBar.add(self.addTask)),
            (ui.addReadersButton, lambda: self.cohortBar.add(self.addReadersTask)),
            (ui.readersButton, lambda: self.cohortBar.run(logic.readersTask)),
            (
                ui.loadModelButton,
                lambda: self.openFile(_("Load a classifier"), "*.json", logic.setClassifier),
            ),
            (
                ui.saveModelButton,
                lambda: self.saveFile(_("Save the classifier"), "classifier.json", logic.saveClassifier),
            ),
            (ui.dropModelButton, lambda: logic.setClassifier(None)),
        ):
            self.on(button, "clicked()", handler)

    def exit(self) -> None:
        self.editor.stop()

    def cleanup(self) -> None:
        self.editor.stop()
        super().cleanup()

    def refresh(self, parameters: Any) -> None:
        ui, logic, exam = self.ui, self.logic, parameters.exam
        if exam is None:
            logic.forgetResult()
        for part in (self.picker, self.segmentPicker, self.editor, self.cohortBar):
            part.refresh(parameters)
        self.watch("outlines", lesions.outlines(exam), lesions.OUTLINE_EVENTS, self.follow)
        self.watch("names", lesions.outlines(exam), then=self.segmentPicker.catch_up)
        drawings = [*lesions.outlines(exam), *filter(None, [parameters.segmentation])]
        if not all(map(nodes.is_in_scene, self._drawings)):
            self.segmentPicker.catch_up()
        self._drawings = drawings
        noExam = forms.no_exam(exam)
        noMaps = noExam or ("" if logic.hasResult() else _("Press Analyse first."))
        names = [] if noMaps else logic.getColumns()["Segment"]
        noLesion = noMaps or ("" if names else _("Draw around a lesion first."))
        self.summarise(logic.getSummary())
        forms.say(ui.lesionSummary, logic.describeLesion())
        forms.offer(ui.lesionCombo, names, parameters.shownLesion)
        ui.directionSlider.maximum = max(logic.getApplied().get("directions", 3), 2)
        noModel = "" if parameters.classifier else _("Analyse a cohort, or load a classifier, first.")
        for controls, waiting in (
            ((ui.fitButton, ui.outlineButton), noExam),
            ((ui.directionSlider, ui.mapCombo), noMaps),
            ((ui.lesionCombo, ui.addButton), noLesion),
            (
                (ui.addReadersButton,),
                noLesion or ("" if parameters.secondReader else _("Pick the other reader first.")),
            ),
            ((ui.readersButton,), "" if parameters.readers else _("Add pairs first.")),
            ((ui.saveModelButton, ui.dropModelButton), noModel),
        ):
            for control in controls:
                forms.enable(control, waiting)
        self.export.refresh(exam, noMaps)

    def analyse(self) -> None:
        self.job.start(_("Analysing"), self.logic.updateTask, lambda _table: self.logic.showResult())

    def follow(self) -> None:
        if self.logic.getParameterNode().exam:
            self.job.start(_("Analysing"), self.logic.updateTask)

    def addTask(self, replace: bool) -> Task[Node]:
        pathology = {self.ui.lesionCombo.currentText: self.ui.pathologyCombo.currentText}
        return Task.at_once(lambda: self.logic.addToCohort(self.ui.subjectEdit.text, pathology, replace))

    def addReadersTask(self, replace: bool) -> Task[Node]:
        second = self.logic.getParameterNode().secondReader
        return Task.at_once(lambda: self.logic.addReaders(self.ui.subjectEdit.text, second, replace))


class LesionCoreROITest(self_test.PhantomTest):
    def test_phantom(self) -> None:
        logic = LesionCoreROILogic()
        exam, rois = logic.loadPhantom()
        logic.analyse(exam, rois)
        (_name, cancer), (_name, benign) = logic.getLesions()
        self.assertGreater(cancer.sdac, benign.sdac)
        self.assertLess(cancer.mean_adc, benign.mean_adc)
        parts = results.part(exam, logic.group, "parts")
        drawn = segments.mask(parts, "Core, cancer-like", frames.reference(exam))[cancer.index_slice]
        np.testing.assert_array_equal(drawn & cancer.roi, cancer.core[0] & cancer.cancer_like[0])
