"""DCEHeterogeneity: Tofts maps, and the statistics of repeat pairs. docs/dce.md is the manual."""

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
from numpy.typing import ArrayLike
from slicer.i18n import tr as _
from slicer.parameterNodeWrapper import parameterNodeWrapper
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

from oncomri import DCESeries, InputError, dce, io, phantoms, preprocess
from oncomri.blocks import Progress
from oncomri.masks import Masks
from oncomri.regions import Regions
from oncomri.report.document import Section
from oncomri.report.maps import input_sections
from oncomri.scene import exams, frames, layouts, nodes, results, segments, tables, volumes
from oncomri.scene.maps_logic import MapsLogic
from oncomri.scene.nodes import Node
from oncomri.scene.pairs_logic import PairsLogic
from oncomri.scene.settings import Settings
from oncomri.scene.task import Task
from oncomri.series import flip_angle_series
from oncomri.tables import Columns
from oncomri.ui import forms, self_test, startup
from oncomri.ui.exam_picker import DynamicPicker, list_exams
from oncomri.ui.maps_panel import MapsPanel
from oncomri.ui.pairs_bar import PairsBar

INPUTS = (*dce.INPUTS, "segment", "table")


class DCEHeterogeneity(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        usage = _(
            "Open a dynamic exam, check its arterial input, and fit Ktrans, ve and vp. Pair the tumours of "
            "two visits to learn their noise, and to test whether a change is real."
        )
        source = (
            "Notley et al., 'Reliability of Tumour Classification from Multi-Dimensional DCE-MRI Variables "
            "using Data Transformations'."
        )
        startup.announce(self, "DCE Heterogeneity", usage, source, "LiverDCE")


@parameterNodeWrapper
class DCEHeterogeneityParameters:
    """Saved with the scene. A `t1` or an `arrival` of 0 is taken from the data."""

    exam: slicer.vtkMRMLNode
    firstVisit: slicer.vtkMRMLNode
    secondVisit: slicer.vtkMRMLNode
    segmentation: slicer.vtkMRMLSegmentationNode
    t1Map: slicer.vtkMRMLScalarVolumeNode
    b1Map: slicer.vtkMRMLScalarVolumeNode
    aifTable: slicer.vtkMRMLTableNode
    cohort: slicer.vtkMRMLTableNode
    unusedSegments: list[str]
    wholeBody: bool = True
    aif: str = "parker"
    artery: str = ""
    t1: float = 0.0
    haematocrit: float = dce.DEFAULT_HAEMATOCRIT
    relaxivity: float = dce.DEFAULT_RELAXIVITY
    dose: float = dce.DEFAULT_DOSE
    model: str = "extended"
    fitDelay: bool = True
    arrival: float = 0.0
    enhancing: str = "noise"
    motion: str = "none"
    shownMap: str = "Ktrans"
    noiseModel: str = ""


class DCEHeterogeneityLogic(MapsLogic, PairsLogic):
    """From the console:

    logic = slicer.util.getModuleLogic("DCEHeterogeneity")
    logic.fit(logic.load("path/to/exam"), "Segmentation", haematocrit=0.4)
    logic.getColumns()["Median Ktrans (1/min)"]
    """

    parameterClass = DCEHeterogeneityParameters
    group, title = "DCE", "DCEHeterogeneity"
    settingNames = (
        *("wholeBody", "aif", "haematocrit", "relaxivity", "dose"),
        *("model", "fitDelay", "enhancing", "motion"),
    )
    examSettingNames = ("t1", "t1Map", "b1Map", "aifTable", "arrival")
    helperSettingNames = drawingKeys = ("artery",)

    def load(self, path: str | Path, exam: int | None = None, times: ArrayLike | None = None) -> Node:
        """Read a DICOM folder, NIfTI or NRRD file into the scene. `exam` picks one of several, from 1."""
        return self.loadTask(path, exam, times).run()

    def loadTask(
        self, path: str | Path, exam: int | None = None, times: ArrayLike | None = None
    ) -> Task[Node]:
        return Task(
            lambda progress: io.read_dce(path, exam=exam, times=times, progress=progress), self.addExam
        )

    def loadPhantom(self, visit: int = 1) -> tuple[Node, Node]:
        """Add visit 1 or 2 of a liver with metastases. Returns the exam and its segmentation."""
        phantom = phantoms.liver(visit=visit)
        return self.addExam(phantom.exam, f"Liver visit {visit}"), self.addSegments(phantom.tumours)

    def showSample(self) -> None:
        self.loadCohort(phantoms.dce_cohort().table, "Simulated liver cohort")
        visits = []
        for visit in (2, 1):
            exam, tumours = self.loadPhantom(visit)
            self.fit(exam, tumours)
            visits.append(exam)
        self.selectVisits(visits[1], visits[0])

    def setTimes(self, exam: Node | str, times: ArrayLike) -> None:
        """Give or correct an exam's frame times, in s."""
        exams.set_times(frames.find_exam(exam), times)

    def setPulse(self, exam: Node | str, flipAngle: float | None = None, tr: float | None = None) -> None:
        """Give or correct the flip angle (degrees) or TR (ms) of an exam's frames."""
        exams.set_pulse(frames.find_exam(exam), flipAngle, tr)

    def setFlipAngleVolumes(
        self, exam: Node | str, images: Node | str, flipAngles: ArrayLike, tr: float | None = None
    ) -> None:
        """Map T1 from this series, on any grid. Without `tr` (ms), it has that of the exam's frames."""
        node, series = frames.find_exam(exam), frames.find_exam(images)
        (found, grid), reference = frames.read(series), frames.reference(node)
        moved = [volumes.resampled(image, grid, frames.reference(series), reference) for image in found]
        vfa = flip_angle_series(moved, flipAngles, tr or exams.acquisition(node).get("tr"))
        exams.set_flip_angle_series(node, vfa, volumes.ijk_to_ras(reference))

    def getSeries(self, exam: Node | str | None = None) -> DCESeries:
        """The exam as arrays, for the `oncomri` library."""
        return exams.dce_reader(self._exam(exam))()

    def plotInput(self) -> tuple[str, ...]:
        """Plot the arterial input that a fit would use. Returns what should be known of it."""
        fitter, exam = self._prepared().fitter, self._exam(None)
        layouts.use(layouts.MAPS)
        self._showPlot(fitter.input_plot())
        self._markArtery(exam, fitter)
        return tuple(fitter.notes)

    def _markArtery(self, exam: Node, fitter: dce.Fitter) -> None:
        """Show the voxels that were found to be an artery, so that the user can check them."""
        self._giveUp(exam, self.getParameterNode().segmentation)
        if old := results.part(exam, self.group, "artery"):
            slicer.mrmlScene.RemoveNode(old)
        if self.getParameterNode().aif == "auto" and fitter.artery is not None:
            node = results.part_or_new(exam, self.group, "artery", "vtkMRMLSegmentationNode", "artery")
            segments.prepare(node, frames.reference(exam))
            segments.add(node, "Artery", (0.2, 0.9, 1.0), fitter.artery, frames.reference(exam))

    def _translated(self, exam: Node, given: Settings) -> Settings:
        given = dict(given)
        if isinstance(given.get("t1"), str) or nodes.is_node(given.get("t1")):
            given["t1Map"] = given.pop("t1")
        for name, source in (("artery", "segment"), ("aifTable", "table")):
            if given.get(name):
                given.setdefault("aif", source)
        return given

    def _input(self, exam: Node, chosen: Settings) -> Any:
        source = chosen["aif"]
        if source not in INPUTS:
            raise InputError(f"There is no arterial input '{source}'. Choose from {', '.join(INPUTS)}.")
        if source in dce.INPUTS:
            return source
        if not chosen["artery" if source == "segment" else "aifTable"]:
            raise InputError(f"Pick the {source} that gives the arterial input.")
        return (
            tables.read(chosen["aifTable"])
            if source == "table"
            else self._mask(exam, chosen, chosen["artery"])
        )

    def _reader(self, exam: Node) -> Callable[[], Any]:
        return exams.dce_reader(exam)

    def _learner(self, exam: Node, settings: Settings) -> Callable[[Any, Progress | None], dce.Fitter]:
        t1, b1 = (
            node and volumes.on_grid_of(node, frames.reference(exam))
            for node in (settings["t1Map"], settings["b1Map"])
        )
        options = {
            name: settings[name] for name in ("model", "haematocrit", "relaxivity", "dose", "enhancing")
        }
        options |= {
            "t1": (settings["t1"] or None) if t1 is None else t1,
            "b1": b1,
            "aif": self._input(exam, settings),
            "fit_delay": settings["fitDelay"],
            "arrival": settings["arrival"] or None,
        }
        return lambda series, progress: dce.Fitter(series, progress=progress, **options)

    def _tabulate(self, fit: Any, masks: Masks) -> Columns:
        return dce.segment_table(fit, masks)

    def _summary(self, fit: Any) -> str:
        return " ".join([f"{fit.summary()}.", *fit.notes])

    def _moreSections(self, regions: Regions) -> Sequence[Section]:
        return input_sections(regions.fitter)

    def _showFirst(self, exam: Node, regions: Regions, go: bool) -> None:
        super()._showFirst(exam, regions, go)
        self._markArtery(exam, regions.fitter)


class DCEHeterogeneityWidget(MapsPanel):
    logic: DCEHeterogeneityLogic

    def setup(self) -> None:
        self.logic = DCEHeterogeneityLogic()
        super().setup()
        ui = self.ui
        self.picker = DynamicPicker(self, self.follow)
        self.pairsBar = PairsBar(self)
        list_exams(ui.vfaSelector)
        for combo, choices in (
            (ui.aifCombo, INPUTS),
            (ui.modelCombo, dce.MODELS),
            (ui.enhancingCombo, dce.ENHANCING_RULES),
            (ui.motionCombo, preprocess.MOTION),
        ):
            forms.offer(combo, list(choices))
        for control, parameter in (
            (ui.aifCombo, "aif"),
            (ui.arteryCombo, "artery"),
            (ui.aifSelector, "aifTable"),
            (ui.t1Spin, "t1"),
            (ui.t1Selector, "t1Map"),
            (ui.haematocritSpin, "haematocrit"),
            (ui.relaxivitySpin, "relaxivity"),
            (ui.modelCombo, "model"),
            (ui.delayBox, "fitDelay"),
            (ui.doseSpin, "dose"),
            (ui.arrivalSpin, "arrival"),
            (ui.enhancingCombo, "enhancing"),
            (ui.b1Selector, "b1Map"),
            (ui.motionCombo, "motion"),
        ):
            self.bind(control, parameter, self.follow)
        self.on(ui.flipSpin, "valueChanged(double)", lambda: self.setPulse(ui.flipSpin.value, 0))
        self.on(ui.trSpin, "valueChanged(double)", lambda: self.setPulse(0, ui.trSpin.value))
        self.on(ui.vfaSelector, "currentNodeChanged(vtkMRMLNode*)", self.setFlipAngleVolumes)
        self.on(ui.anglesEdit, "editingFinished()", self.setFlipAngleVolumes)
        self.on(ui.inputButton, "clicked()", self.plotInput)
        self.on(
            ui.aifFileButton,
            "clicked()",
            lambda: self.openFile(_("Load an arterial input"), "*.csv *.tsv *.txt", self.loadInput),
        )

    def refresh(self, parameters: Any) -> None:
        ui, exam = self.ui, parameters.exam
        if self.picker.refresh(parameters):
            ui.vfaSelector.setCurrentNode(None)
        super().refresh(parameters)
        self.pairsBar.refresh(parameters)
        self.offerSegments(ui.arteryCombo, parameters, parameters.artery)
        ui.arteryCombo.visible = parameters.aif == "segment" or bool(parameters.artery)
        ui.aifSelector.visible = ui.aifFileButton.visible = parameters.aif == "table"
        self.watch("input", parameters.aifTable if parameters.aif == "table" else None, then=self.follow)
        forms.enable(ui.t1Spin, _("The T1 map is used.") if parameters.t1Map else "")
        known = exams.acquisition(exam) if exam else {}
        for spin, value in ((ui.flipSpin, known.get("flip_angle", 0)), (ui.trSpin, known.get("tr", 0))):
            if spin.value != round(value, spin.decimals):
                spin.value = value
        for control in (ui.inputButton, ui.flipSpin, ui.trSpin, ui.vfaSelector, ui.anglesEdit):
            forms.enable(control, forms.no_exam(exam))

    def follow(self) -> None:
        """Before a fit, it is the input's plot that follows the settings."""
        if self.logic.hasResult() or self.job.label == _("Fitting"):
            self.refit()
        elif self.logic.getParameterNode().exam:
            self.plotInput()

    def plotInput(self) -> None:
        self.job.start(
            _("Preparing"), self.logic.prepareTask, lambda _: self.job.say(" ".join(self.logic.plotInput()))
        )

    def loadInput(self, path: str) -> None:
        self.logic.getParameterNode().aifTable = tables.as_node(Path(path), "")
        self.schedule(self.follow)

    def setPulse(self, flipAngle: float, tr: float) -> None:
        self.logic.setPulse(self.logic.getParameterNode().exam, flipAngle or None, tr or None)
        self.schedule(self.follow)

    def setFlipAngleVolumes(self) -> None:
        images, typed = self.ui.vfaSelector.currentNode(), self.ui.anglesEdit.text
        if images and typed.strip():
            angles = io.parse_numbers(typed, _("flip angles"))
            self.logic.setFlipAngleVolumes(self.logic.getParameterNode().exam, images, angles)
            self.schedule(self.follow)


class DCEHeterogeneityTest(self_test.PhantomTest):
    def test_phantom(self) -> None:
        phantom, logic = phantoms.liver((10, 64, 64)), DCEHeterogeneityLogic()
        exam, rim = logic.addExam(phantom.exam), phantom.region("rim")
        logic.fit(exam, logic.addSegments({"Rims": rim}))
        median = logic.getColumns()["Median Ktrans (1/min)"][0]
        self.assertAlmostEqual(median / np.median(phantom.ktrans[rim]), 1, delta=0.1)
        self.assertTrue(np.isnan(volumes.array(logic.getMaps()["Ktrans"])[~rim]).all())
