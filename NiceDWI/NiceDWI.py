"""NiceDWI: live a_c/b_c contrast from ADC and its uncertainty. docs/nicedwi.md is the manual."""

import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _
from slicer.parameterNodeWrapper import parameterNodeWrapper
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

# Built, the library lies beside this file. In a clone it lies one folder up.
_CLONE = Path(__file__).resolve().parents[1]
if (_CLONE / "oncomri").is_dir() and str(_CLONE) not in sys.path:
    sys.path.insert(0, str(_CLONE))

from oncomri import InputError, adc, io, phantoms
from oncomri.blocks import Progress
from oncomri.report import nicedwi as content
from oncomri.report.document import Report
from oncomri.scene import exams, mip, nicedwi, nodes, results, segments, settings, views, volumes
from oncomri.scene.logic import DiffusionLogic
from oncomri.scene.nodes import Node
from oncomri.scene.task import Task
from oncomri.ui import forms, self_test, startup
from oncomri.ui.exam_picker import DiffusionPicker
from oncomri.ui.export import ExportBar
from oncomri.ui.mip_view import MipView
from oncomri.ui.panel import Panel
from oncomri.ui.segment_picker import open_segment_editor


class NiceDWI(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        usage = _(
            "Open a diffusion exam, then drag a_c to darken uncertain voxels and b_c to darken free water. "
            "Click the MIP to jump to a hot spot, and drag it to turn it."
        )
        source = "Blackledge et al., Front. Oncol. 10:704 (2020). Patent WO2017178227A1 relates to it."
        startup.announce(self, "NiceDWI", usage, source, "WholeBodyDWI")


@parameterNodeWrapper
class NiceDWIParameters:
    """Saved with the scene. `adc` is the result on show, and stays if its exam is deleted."""

    exam: slicer.vtkMRMLNode
    adc: slicer.vtkMRMLScalarVolumeNode
    unusedBValues: list[float]
    lastWindow: list[float]
    method: str = "auto"
    trace: bool = False
    boxMm: float = 33.6
    box3D: bool = False
    kind: str = "niceDWI"
    ac: float = 20_000.0
    bc: float = 900.0
    mipAngle: float = 0.0
    fixedWindow: bool = False
    thresholdPercent: float = 50.0


class NiceDWILogic(DiffusionLogic):
    """From the console:

    logic = slicer.util.getModuleLogic("NiceDWI")
    logic.fit(logic.load("path/to/exam"))
    logic.setContrast(ac=30_000, bc=1400)
    """

    parameterClass = NiceDWIParameters
    _result: nicedwi.Result | None = None

    def loadPhantom(self) -> Node:
        """Add a whole-body exam with stations, a bias field and bone lesions."""
        return self.addExam(phantoms.whole_body().dwi)

    def showSample(self) -> None:
        self.fit(self.loadPhantom())

    def selectExam(self, exam: Node | str | None) -> None:
        """Switch to this exam, and to its result if it has one."""
        super().selectExam(exam)
        parameters, window = self.getParameterNode(), self._fixedWindow()
        if exam:
            self._switchTo(nicedwi.adc_node_of(parameters.exam))
            if self.hasResult():
                self._show(window=window)

    def fit(self, exam: Node | str | None = None, method: str = "auto", **options: Any) -> Node:
        """Fit the exam, in place of its earlier maps, and show it. Returns the computed image's volume.

        The options are those of `fitTask`.
        """
        return self.fitTask(exam, method, **options).run()

    def fitTask(
        self,
        exam: Node | str | None = None,
        method: str = "auto",
        bValues: Iterable[float] | None = None,
        trace: bool = False,
        boxMm: float = adc.DEFAULT_BOX_MM,
        box3D: bool = False,
    ) -> Task[Node]:
        """`bValues` picks the b-values to use; the rest is as in `oncomri.adc.fit`."""
        node = self._exam(exam)
        read = exams.dwi_reader(node)

        def work(progress: Progress | None) -> adc.ADCFit:
            fit = adc.fit(
                read(), method, bvalues=bValues, trace=trace, box_mm=boxMm, box_3d=box3D, progress=progress
            )
            fit.prepare_images()
            return fit

        def finish(fit: adc.ADCFit) -> Node:
            results.check_still_there(node)
            window, parameters = self._fixedWindow(), self.getParameterNode()
            self._result = nicedwi.Result(nicedwi.store(node, fit), fit)
            with slicer.util.NodeModify(parameters.parameterNode):
                parameters.exam = node
                self._switchTo(self._result.adc_node)
                parameters.method, parameters.trace = method, bool(trace)
                parameters.boxMm, parameters.box3D = float(boxMm), bool(box3D)
                parameters.unusedBValues = sorted(set(exams.acquisition(node)["bvalues"]) - set(fit.bvalues))
            nodes.write_record(parameters.adc, "Inputs", self._inputs())
            self._show(anew=True, window=window)
            return self._result.image_node

        return Task(work, finish)

    def hasResult(self) -> bool:
        return nicedwi.is_complete(self.getParameterNode().adc)

    def isOutOfDate(self) -> bool:
        """Whether the fit's settings or the b-values have changed since the result on show."""
        parameters = self.getParameterNode()
        used = nodes.read_record(parameters.adc, "Inputs")
        return bool(parameters.exam and used and used != self._inputs())

    def getResult(self) -> nicedwi.Result:
        """The result on show: arrays in `.fit`, volumes in `.adc_node`, `.image_node` and `.mip_node`."""
        node = self.getParameterNode().adc
        if not nicedwi.is_complete(node):
            raise InputError("There are no NiceDWI maps, or one was deleted. Fit an exam first.")
        if self._result is None or not self._result.is_for(node):
            self._result = nicedwi.Result(node)
        return self._result

    def forgetResult(self) -> None:
        """Free the memory that makes slider steps quick."""
        self._result = None

    def setContrast(self, ac: float | None = None, bc: float | None = None, kind: str | None = None) -> Node:
        """Redraw the image and its MIP. `kind` is "niceDWI", "cDWI" or "eDWI". Returns the image's volume."""
        parameters = self.getParameterNode()
        kind = kind or parameters.kind
        ac, bc = float(parameters.ac if ac is None else ac), float(parameters.bc if bc is None else bc)
        adc.check_contrast(kind, ac, bc)
        self.getResult()
        with slicer.util.NodeModify(parameters.parameterNode):
            parameters.fixedWindow &= kind == parameters.kind
            parameters.kind, parameters.ac, parameters.bc = kind, ac, bc
        return self._draw().image_node

    def setMipAngle(self, degrees: float) -> Node:
        """0° looks from the front and 90° from the patient's left. Returns the MIP's volume."""
        if not np.isfinite(degrees):
            raise InputError(f"The MIP's angle must be a number of degrees, not {degrees}.")
        self.getParameterNode().mipAngle = (float(degrees) + 180) % 360 - 180
        return self._draw().mip_node

    def fixWindow(self, white: float | None = None) -> None:
        """Keep the window as it is, or from 0 to `white`, through changes of contrast and of exam."""
        if white is not None:
            if not 0 < white < np.inf:
                raise InputError(f"White must be a value above 0, not {white:g}.")
            self._draw().set_window(0, float(white))
        self.getParameterNode().fixedWindow = True

    def showViews(self) -> None:
        """Switch to the layout with the slices beside the MIP."""
        self._draw().show()

    def jumpToHotSpot(self, ras: Iterable[float]) -> tuple[float, ...] | None:
        """Move the slices to the brightest voxel on the MIP's ray through `ras`, and return where that is."""
        found = self._draw().hot_spot(np.array(list(ras)))
        if found:
            views.jump_to(found)
        return found

    def optimiseContrast(
        self,
        segmentation: Node | str,
        target: str,
        reference: str,
        referenceSegmentation: Node | str | None = None,
    ) -> adc.CNRSurface:
        """Set the a_c and b_c with the best CNR between two segments. The surface's `.best` holds them."""
        result = self.getResult()
        masks = (
            segments.mask(segments.find_segmentation(node), segment, result.adc_node)
            for node, segment in ((segmentation, target), (referenceSegmentation or segmentation, reference))
        )
        surface = adc.cnr_from_one_scan(result.fit, *masks)
        self.setContrast(*surface.best[:2], "niceDWI")
        return surface

    def segmentDisease(self, threshold: float | None = None) -> Node:
        """Segment the image's voxels at or above `threshold`, and measure them. Returns the segmentation.

        The default is the panel's: half of the window's white.
        """
        result = self._draw()
        result.add_threshold_segment(self.getThreshold() if threshold is None else threshold)
        self.measure()
        return result.segmentation

    def getThreshold(self) -> float:
        parameters = self.getParameterNode()
        white = volumes.window(self.getResult().image_node or self._draw().image_node)[1]
        return float(f"{white * parameters.thresholdPercent / 100:.3g}")

    def measure(self, segmentation: Node | str | None = None) -> Node:
        """Fill the table of total diffusion volume and global ADC, and return it."""
        result = self.getResult()
        return result.measure(
            segments.find_segmentation(segmentation) if segmentation else result.segmentation
        )

    def _inputs(self) -> dict[str, Any]:
        parameters = self.getParameterNode()
        chosen = settings.read(parameters, ("method", "trace", "boxMm", "box3D"))
        return chosen | {"bValues": self.getUsedBValues(), "exam": exams.checksum(parameters.exam)}

    def _switchTo(self, adcNode: Node | None) -> None:
        """Another visit's disease would pass for this one's."""
        parameters = self.getParameterNode()
        if adcNode is not parameters.adc:
            for owner in (parameters.adc, adcNode):
                if (drawn := nodes.owned(owner, "segmentation")) and drawn.GetDisplayNode():
                    drawn.GetDisplayNode().SetVisibility(owner is adcNode)
            parameters.adc = adcNode

    def _show(self, anew: bool = False, window: Sequence[float] = ()) -> None:
        result = self._draw(anew, window)
        result.show()
        if result.segmentation:
            self.measure()

    def _fixedWindow(self) -> list[float]:
        """The window to carry over to another result."""
        parameters = self.getParameterNode()
        if image := nodes.owned(parameters.adc, "image"):
            parameters.lastWindow = list(volumes.window(image))
        return list(parameters.lastWindow) if parameters.fixedWindow else []

    def _draw(self, anew: bool = False, window: Sequence[float] = ()) -> nicedwi.Result:
        result, shown = self.getResult(), self.getParameterNode()
        result.draw(shown.kind, shown.ac, shown.bc, shown.mipAngle, shown.fixedWindow, anew)
        if window:
            result.set_window(*window)
        return result

    def _reportContent(self) -> Callable[[], Report]:
        result, parameters = self.getResult(), self.getParameterNode()
        exam = nodes.owned(result.adc_node, "exam")
        notes = exams.acquisition(exam).get("notes", ()) if exam else ()
        arguments = (result.fit, parameters.ac, parameters.bc, result.masks(result.segmentation), notes)
        return lambda: content.report(*arguments)


class NiceDWIWidget(Panel):
    logic: NiceDWILogic

    def setup(self) -> None:
        self.logic = NiceDWILogic()
        super().setup()
        ui = self.ui
        self.picker = DiffusionPicker(self, self.fit, self.refit)
        self.export = ExportBar(self)
        self.mipView = MipView(self.jumpTo, self.turnBy)
        self.kindButtons = dict(
            zip(adc.IMAGE_KINDS, (ui.niceButton, ui.computedButton, ui.exponentialButton), strict=True)
        )
        ui.methodCombo.addItems(list(adc.METHODS))

        for control, parameter in ((ui.acSlider, "ac"), (ui.bcSlider, "bc"), (ui.angleSlider, "mipAngle")):
            self.bind(control, parameter, self.logic.setContrast)
        for control, parameter in (
            (ui.methodCombo, "method"),
            (ui.traceBox, "trace"),
            (ui.boxSpin, "boxMm"),
            (ui.box3DBox, "box3D"),
        ):
            self.bind(control, parameter, self.refit)
        self.bind(ui.fixWindowBox, "fixedWindow")
        self.bind(ui.thresholdSlider, "thresholdPercent")
        for button in self.kindButtons.values():
            self.on(button, "clicked()", self.switchKind)
        self.on(ui.fitButton, "clicked()", self.fit)
        self.on(ui.viewsButton, "clicked()", self.logic.showViews)
        self.on(ui.whiteEdit, "editingFinished()", self.typeWhite)
        self.on(ui.segmentButton, "clicked()", self.logic.segmentDisease)
        self.on(ui.editSegmentButton, "clicked()", self.editSegments)
        self.on(ui.bestButton, "clicked()", self.optimise)
        for selector in (ui.targetSelector, ui.referenceSelector):
            selector.setMRMLScene(slicer.mrmlScene)
            self.on(selector, "currentSegmentChanged(QString)", self.schedule)

    def cleanup(self) -> None:
        self.mipView.detach()
        super().cleanup()

    def enter(self) -> None:
        # The Segment Editor puts its source volume into every view, this one too.
        projection = nodes.owned(self.logic.getParameterNode().adc, "mip")
        if volumes.has_voxels(projection):
            mip.show(projection)
        self.schedule()

    def refresh(self, parameters: Any) -> None:
        ui = self.ui
        self.picker.refresh(parameters)
        self.mipView.attach()
        fitted = nicedwi.is_complete(parameters.adc)
        if not fitted:
            self.logic.forgetResult()
        noFit = "" if fitted else _("Fit an exam first.")
        image, segmentation, table = (
            nodes.owned(parameters.adc, role) for role in ("image", "segmentation", "table")
        )
        self.watch("window", image and image.GetDisplayNode())
        self.watch("segments", segmentation if fitted else None, segments.CONTENT_EVENTS, self.logic.measure)

        forms.enable(ui.fitButton, forms.no_exam(parameters.exam))
        self.summarise(nicedwi.summary(parameters.adc) if fitted else "")
        self.kindButtons[parameters.kind].checked = True
        for control in (
            *self.kindButtons.values(),
            ui.bcSlider,
            ui.angleSlider,
            ui.viewsButton,
            ui.whiteEdit,
            ui.fixWindowBox,
            ui.thresholdSlider,
            ui.segmentButton,
        ):
            forms.enable(control, noFit)
        forms.enable(
            ui.acSlider, noFit or ("" if parameters.kind == "niceDWI" else _("Only niceDWI uses a_c."))
        )
        if not ui.whiteEdit.modified:
            ui.whiteEdit.text = f"{volumes.window(image)[1]:.4g}" if image else ""
        ui.thresholdValue.text = f"≥ {self.logic.getThreshold():g}" if fitted and image else ""
        forms.enable(ui.editSegmentButton, "" if segmentation and image else _("Make a segment first."))
        if ui.burdenTable.mrmlTableNode() is not table:
            ui.burdenTable.setMRMLTableNode(table)
        ui.burdenTable.visible = table is not None
        picked = ui.targetSelector.currentSegmentID() and ui.referenceSelector.currentSegmentID()
        forms.enable(ui.bestButton, noFit or ("" if picked else _("Pick two segments first.")))
        self.export.refresh(parameters.exam, noFit)

    def fit(self) -> None:
        chosen = self.logic.getParameterNode()
        options = (chosen.method, self.logic.getUsedBValues(), chosen.trace, chosen.boxMm, chosen.box3D)
        self.job.start(_("Fitting"), lambda: self.logic.fitTask(chosen.exam, *options))

    def refit(self) -> None:
        """A result on show, or on its way, follows its settings."""
        if (self.logic.hasResult() or self.job.label == _("Fitting")) and self.logic.getParameterNode().exam:
            self.fit()

    def switchKind(self) -> None:
        self.logic.setContrast(kind=next(kind for kind, button in self.kindButtons.items() if button.checked))

    def typeWhite(self) -> None:
        if self.ui.whiteEdit.modified:
            self.ui.whiteEdit.modified = False
            values = io.parse_numbers(self.ui.whiteEdit.text, _("white level"))
            if len(values) != 1:
                raise InputError(_("White is one number, such as 0.25."))
            self.logic.fixWindow(values[0])

    def jumpTo(self, ras: np.ndarray) -> None:
        with self.job.showing_errors():
            self.logic.jumpToHotSpot(ras)

    def turnBy(self, degrees: float) -> None:
        if self.ui.angleSlider.enabled:
            self.ui.angleSlider.value = (self.ui.angleSlider.value + degrees + 180) % 360 - 180

    def editSegments(self) -> None:
        result = self.logic.getResult()
        open_segment_editor(result.segmentation, result.image_node)

    def optimise(self) -> None:
        target, reference = self.ui.targetSelector, self.ui.referenceSelector
        surface = self.logic.optimiseContrast(
            target.currentNode(),
            target.currentSegmentID(),
            reference.currentSegmentID(),
            reference.currentNode(),
        )
        self.job.say(
            _("The CNR is best, {2:.3g}, at a_c = {0:g} and b_c = {1:g} s/mm².").format(*surface.best)
        )


class NiceDWITest(self_test.PhantomTest):
    def test_phantom(self) -> None:
        phantom, logic = phantoms.whole_body((60, 52, 64)), NiceDWILogic()
        image = logic.fit(logic.addExam(phantom.dwi))
        lesion, result = phantom.region("lesion"), logic.getResult()
        self.assertAlmostEqual(np.median(volumes.array(result.adc_node)[lesion]), 0.75e-3, delta=1e-5)
        logic.setContrast(ac=0, bc=2000)
        self.assertAlmostEqual(np.median(volumes.array(image)[lesion]), np.exp(-1.5), delta=0.005)
        self.assertEqual(volumes.array(result.mip_node).max(), volumes.array(image).max())
        logic.setContrast(ac=20_000)
        ((_name, disease),) = result.masks(logic.segmentDisease())
        self.assertTrue(disease[lesion].all())
