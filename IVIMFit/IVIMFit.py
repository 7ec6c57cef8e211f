"""IVIMFit: D, f and D* on segments, by seven methods. docs/ivim.md is the manual."""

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

from oncomri import InputError, ivim, phantoms, preprocess
from oncomri.blocks import Progress, stage
from oncomri.ivim.options import preset_with, relaxation_from
from oncomri.ivim.side_by_side import COMPARED, fit_methods, methods_table
from oncomri.masks import Masks
from oncomri.regions import Regions
from oncomri.scene import exams, frames, results, tables, views, volumes
from oncomri.scene.cohort_logic import AnyTable, CohortLogic
from oncomri.scene.logic import DiffusionLogic
from oncomri.scene.maps_logic import REGIONAL, MapsLogic
from oncomri.scene.nodes import Node
from oncomri.scene.settings import Settings
from oncomri.scene.task import Task
from oncomri.tables import Columns
from oncomri.ui import forms, self_test, startup
from oncomri.ui.cohort_bar import CohortBar
from oncomri.ui.exam_picker import DiffusionPicker
from oncomri.ui.maps_panel import MapsPanel

# A view's title bar has room for five letters.
_VIEW_LABELS = {"adaptive": "adapt", "bayesian-log": "B-log", "bayesian-lin": "B-lin"}


class IVIMFit(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        usage = _(
            "Open an exam with several b-values to map D, f and D*. Draw or pick segments to measure them; "
            "point at a voxel to see its decay curve."
        )
        source = "Gurney-Champion et al., PLoS ONE 13:e0194590 (2018)."
        startup.announce(self, "IVIM Segment Fit", usage, source, "PancreasIVIM")


@parameterNodeWrapper
class IVIMFitParameters:
    """Saved with the scene. Empty bounds are the preset's, and a `noise` of 0 is taken from the data."""

    exam: slicer.vtkMRMLNode
    segmentation: slicer.vtkMRMLSegmentationNode
    cohort: slicer.vtkMRMLTableNode
    unusedSegments: list[str]
    unusedBValues: list[float]
    unusedMethods: list[str]
    dBounds: list[float]
    fBounds: list[float]
    dStarBounds: list[float]
    relaxation: list[float]
    wholeBody: bool = True
    method: str = "auto"
    preset: str = "default"
    fixedDStar: float = ivim.DEFAULT_D_STAR
    noise: float = 0.0
    modes: bool = False
    priorSegment: str = ""
    denoise: bool = False
    motion: str = "none"
    shownMap: str = "f"


class IVIMFitLogic(MapsLogic, CohortLogic, DiffusionLogic):
    """From the console:

    logic = slicer.util.getModuleLogic("IVIMFit")
    logic.fit(logic.load("path/to/exam"), "Segmentation", preset="pancreas")
    logic.getColumns()["Median f"]
    """

    parameterClass = IVIMFitParameters
    group, title = "IVIM", "IVIMFit"
    settingNames = (
        *("wholeBody", "method", "unusedBValues", "preset", "dBounds", "fBounds", "dStarBounds"),
        *("fixedDStar", "modes", "relaxation", "denoise", "motion"),
    )
    examSettingNames = ("noise",)
    helperSettingNames = ("priorSegment",)

    def loadPhantom(self) -> tuple[Node, Node]:
        """Add an abdomen with a pancreatic tumour. Returns the exam and its segmentation."""
        phantom = phantoms.pancreas()
        exam = self.addExam(phantom.dwi)
        return exam, self.addSegments(
            {name: phantom.region(name) for name in ("tumour", "pancreas", "liver")}
        )

    def showSample(self) -> None:
        self.fit(*self.loadPhantom(), wholeBody=True)

    def compareMethods(self, methods: Sequence[str] = ivim.METHODS, parameter: str = "f") -> Node:
        """Fit the exam on show by each method, and show one parameter side by side. Returns their table."""
        return self.compareTask(methods, parameter).run()

    def compareTask(self, methods: Sequence[str], parameter: str) -> Task[Node]:
        if parameter not in COMPARED:
            raise InputError(
                f"There is no parameter '{parameter}' to compare. Choose from {', '.join(COMPARED)}."
            )
        exam = self._exam(None)

        def finish(fits: dict[str, Regions]) -> Node:
            results.check_still_there(exam)
            for method in ivim.METHODS:
                maps = fits[method].maps() if method in fits else {}
                kept = {quantity: values for quantity, values in maps.items() if quantity.name in COMPARED}
                results.store_overlays(
                    exam, f"IVIM {method}", kept, volumes.ijk_to_ras(frames.reference(exam)), method
                )
            table = results.part_or_new(exam, self.group, "comparison", tables.CLASS_NAME, "comparison")
            tables.store(table, methods_table(fits))
            self.showComparison(parameter)
            return table

        return Task(self._fittingMethods(exam, methods, self.getParameterNode().wholeBody), finish)

    def showComparison(self, parameter: str) -> None:
        """Show this parameter of the methods last compared. It does nothing if there are none."""
        exam = self._exam(None)
        found = {method: results.named_maps(exam, f"IVIM {method}").get(parameter) for method in ivim.METHODS}
        if overlays := {_VIEW_LABELS.get(method, method): node for method, node in found.items() if node}:
            views.show_side_by_side(frames.shown_as(exam) or next(iter(overlays.values())), overlays)
            views.show_table(results.part(exam, self.group, "comparison"))

    def addToCohort(
        self,
        subject: str | int,
        visit: Any = 1,
        scan: Any = 1,
        methods: Sequence[str] = ivim.METHODS,
        replace: bool = False,
    ) -> Node:
        """Fit the segments on show by each method, and add their rows to the cohort table."""
        return self.addTask(subject, visit, scan, methods, replace).run()

    def addTask(
        self, subject: str | int, visit: Any, scan: Any, methods: Sequence[str], replace: bool
    ) -> Task[Node]:
        labels = {"Subject": subject, "Visit": visit, "Scan": scan}
        return Task(
            self._fittingMethods(self._exam(None), methods, False),
            lambda fits: self._addRows(labels, methods_table(fits), [*labels, "Method", "Segment"], replace),
        )

    def analyseCohort(
        self, table: AnyTable = None, tumour: str | None = None, normal: str | None = None
    ) -> Any:
        """The paper's comparison of the methods. `tumour` and `normal` name segments."""
        return self.cohortTask(table, tumour, normal).run()

    def cohortTask(self, table: AnyTable, tumour: str | None, normal: str | None) -> Task[Any]:
        rows = self._table(table)
        return self._findingsTask(
            "IVIM methods compared", lambda _: ivim.compare(rows, tumour or None, normal or None)
        )

    def _storeResult(self, exam: Node, chosen: Settings, inputs: Settings, *outcome: Any) -> Node:
        """A comparison of methods does not follow changes, so what no longer holds of it goes."""
        before, stale = self._record(exam).get("inputs", inputs), []
        changed = self._changedSettings(exam, chosen) - {"method"}
        if changed - REGIONAL or before["exam"] != inputs["exam"]:
            stale = [node for method in ivim.METHODS for node in results.maps_of(exam, f"IVIM {method}")]
        if changed or before != inputs:
            stale.append(results.part(exam, self.group, "comparison"))
        for node in filter(None, stale):
            slicer.mrmlScene.RemoveNode(node)
        return super()._storeResult(exam, chosen, inputs, *outcome)

    def _fittingMethods(
        self, exam: Node, methods: Sequence[str], wholeBody: bool
    ) -> Callable[[Progress | None], Any]:
        chosen = self._currentSettings()
        resume, masks, options = (
            self._resume(exam, chosen),
            self._masks(exam, chosen),
            self._options(exam, chosen),
        )

        def work(progress: Progress | None) -> dict[str, Regions]:
            series: Any = resume(stage(progress, 0, 0.1)).regions.series
            return fit_methods(series, methods, masks, wholeBody, progress=stage(progress, 0.1, 1), **options)

        return work

    def _options(self, exam: Node, chosen: Settings) -> dict[str, Any]:
        bounds = (chosen[name] for name in ("dBounds", "fBounds", "dStarBounds"))
        prior = chosen["priorSegment"]
        return {
            "bounds": preset_with(chosen["preset"], *bounds),
            "bvalues": self._usedBValues(exam, chosen["unusedBValues"]),
            "prior_mask": self._mask(exam, chosen, prior) if prior else None,
            "fixed_d_star": chosen["fixedDStar"],
            "noise": chosen["noise"] or None,
            "modes": chosen["modes"],
            "relaxation": relaxation_from(chosen["relaxation"]),
        }

    def _reader(self, exam: Node) -> Callable[[], Any]:
        return exams.dwi_reader(exam)

    def _learner(self, exam: Node, settings: Settings) -> Callable[[Any, Progress | None], ivim.Fitter]:
        options = self._options(exam, settings)
        return lambda dwi, _progress: ivim.Fitter(dwi, settings["method"], **options)

    def _tabulate(self, fit: Any, masks: Masks) -> Columns:
        return ivim.segment_table(fit, masks)


class IVIMFitWidget(MapsPanel):
    logic: IVIMFitLogic

    def setup(self) -> None:
        self.logic = IVIMFitLogic()
        super().setup()
        ui = self.ui
        self.picker = DiffusionPicker(self, self.fit, self.refit)
        self.cohortBar = CohortBar(
            self, lambda: self.logic.cohortTask(None, ui.tumourEdit.text, ui.normalEdit.text)
        )
        for combo, choices in (
            (ui.methodCombo, ivim.METHODS),
            (ui.presetCombo, ivim.PRESETS),
            (ui.motionCombo, preprocess.MOTION),
            (ui.comparedCombo, COMPARED),
        ):
            forms.offer(combo, list(choices), "f")
        for control, parameter in (
            (ui.methodCombo, "method"),
            (ui.presetCombo, "preset"),
            (ui.dEdit, "dBounds"),
            (ui.fEdit, "fBounds"),
            (ui.dStarEdit, "dStarBounds"),
            (ui.fixedSpin, "fixedDStar"),
            (ui.noiseSpin, "noise"),
            (ui.priorCombo, "priorSegment"),
            (ui.modesBox, "modes"),
            (ui.relaxationEdit, "relaxation"),
            (ui.motionCombo, "motion"),
            (ui.denoiseBox, "denoise"),
        ):
            self.bind(control, parameter, self.refit)
        self.on(ui.methodList, "itemChanged(QListWidgetItem*)", self.tickMethods)
        self.on(ui.compareButton, "clicked()", self.compare)
        self.on(
            ui.comparedCombo,
            "activated(int)",
            lambda: self.logic.showComparison(ui.comparedCombo.currentText),
        )
        self.on(ui.addButton, "clicked()", lambda: self.cohortBar.add(self.addTask))

    def refresh(self, parameters: Any) -> None:
        ui = self.ui
        self.picker.refresh(parameters)
        super().refresh(parameters)
        self.cohortBar.refresh(parameters)
        self.offerSegments(ui.priorCombo, parameters, parameters.priorSegment)
        unused = list(parameters.unusedMethods)
        forms.list_ticks(ui.methodList, [(method, method, method not in unused) for method in ivim.METHODS])
        preset = ivim.PRESETS[parameters.preset.lower()]
        for edit, bounds in ((ui.dEdit, preset.d), (ui.fEdit, preset.f), (ui.dStarEdit, preset.d_star)):
            edit.placeholderText = "{:g} {:g}".format(*bounds)
        noExam = forms.no_exam(parameters.exam)
        for control in (ui.compareButton, ui.comparedCombo):
            forms.enable(control, noExam)
        forms.enable(
            ui.addButton, noExam or ("" if parameters.segmentation else _("Pick or draw segments first."))
        )

    def tickMethods(self) -> None:
        self.logic.getParameterNode().unusedMethods = forms.ticked(self.ui.methodList, False)

    def compare(self) -> None:
        chosen = forms.ticked(self.ui.methodList), self.ui.comparedCombo.currentText
        self.job.start(_("Comparing"), lambda: self.logic.compareTask(*chosen))

    def addTask(self, replace: bool) -> Task[Node]:
        ui = self.ui
        labels = ui.subjectEdit.text, ui.visitEdit.text, ui.scanEdit.text or 1
        return self.logic.addTask(*labels, forms.ticked(ui.methodList), replace)


class IVIMFitTest(self_test.PhantomTest):
    def test_phantom(self) -> None:
        phantom, logic = phantoms.pancreas((8, 48, 64)), IVIMFitLogic()
        exam, tumour = logic.addExam(phantom.dwi), phantom.region("tumour")
        logic.fit(exam, logic.addSegments({"Tumour": tumour}))
        columns = logic.getColumns()
        self.assertAlmostEqual(columns["Median D (mm²/s)"][0], np.median(phantom.d[tumour]), delta=1e-4)
        self.assertAlmostEqual(columns["Median f"][0], np.median(phantom.f[tumour]), delta=0.03)
        np.testing.assert_array_equal(np.isfinite(volumes.array(logic.getMaps()["D"])), tumour)
