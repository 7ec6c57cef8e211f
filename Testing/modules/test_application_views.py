"""IVIMFit, LesionCoreROI and DCEHeterogeneity in what only the application has, and every module's sample."""

import numpy as np
import pytest
import slicer
from support import panels, screen
from support.panels import click, settle

from oncomri import phantoms
from oncomri.scene import frames, layouts, views, volumes

pytestmark = pytest.mark.application
SAMPLES = {
    "NiceDWI": "WholeBodyDWI",
    "IVIMFit": "PancreasIVIM",
    "LesionCoreROI": "BreastDWI",
    "DCEHeterogeneity": "LiverDCE",
}
# px, of the panel on a laptop's screen.
PANEL_WIDTH, PANEL_HEIGHT = 520, 560


def centre(panel, mask):
    index = int(mask.sum(axis=(1, 2)).argmax())
    exam = panel.logic.getParameterNode().exam
    return volumes.world_position(
        frames.reference(exam), [index, *np.argwhere(mask[index]).mean(axis=0).round()]
    )


@pytest.mark.parametrize("module", SAMPLES)
def test_the_sample_opens_its_module_whose_panel_needs_no_scrolling(module):
    slicer.util.selectModule("SampleData")
    slicer.util.findChild(
        slicer.util.getModuleWidget("SampleData").parent, f"{SAMPLES[module]}PushButton"
    ).click()
    assert slicer.util.selectedModule() == module
    panel = panels.open_panel(module)
    assert panel.logic.hasResult() and screen.rendered("Red")[..., :3].std() > 10
    size = panel.ui.examSlot.parent().minimumSizeHint
    assert size.width() < PANEL_WIDTH and size.height() < PANEL_HEIGHT


@pytest.mark.parametrize("module", ["IVIMFit", "DCEHeterogeneity"])
def test_the_plot_follows_the_mouse_also_in_a_reopened_scene(module, tmp_path):
    panel = panels.open_panel(module)
    phantom = phantoms.pancreas((6, 40, 48)) if module == "IVIMFit" else phantoms.liver((8, 48, 48))
    panel.logic.fit(panel.logic.addExam(phantom.dwi if module == "IVIMFit" else phantom.exam))
    panels.save_and_reopen(tmp_path)
    point = centre(panel, phantom.region("liver"))
    views.move_to(point)
    for _ in range(2):
        screen.mouse("Red", "MouseMoveEvent", *screen.position("Red", point))
        settle(panel)
    plot = slicer.mrmlScene.GetSingletonNode(layouts.PLOT_VIEW, "vtkMRMLPlotViewNode").GetPlotChartNode()
    assert slicer.app.layoutManager().layout == layouts.MAPS
    shown = plot.GetTitle()
    assert shown == panel.logic.plotAt(point).GetTitle() and "Whole body" not in shown


def test_a_map_lets_the_exam_show_where_it_is_unfitted():
    panel, phantom = panels.open_panel("IVIMFit"), phantoms.pancreas((6, 40, 48))
    panel.logic.fit(
        panel.logic.addExam(phantom.dwi), panel.logic.addSegments({"Liver": phantom.region("liver")})
    )
    pixels = screen.rendered("Red")[..., :3].astype(int)
    coloured = np.ptp(pixels, axis=2) > 20
    assert 0.01 < coloured.mean() < 0.4 and pixels[~coloured].max() > 100


def test_compared_methods_move_together():
    panel = panels.open_panel("IVIMFit")
    panel.logic.fit(panel.logic.addExam(phantoms.pancreas((6, 40, 48)).dwi))
    panel.logic.compareMethods(["auto", "free", "adaptive"])
    settle(panel)
    first, *others = layouts.COMPARISON_VIEWS[:3]
    before = views.slice_node(first).GetSliceOffset()
    screen.mouse(first, "MouseWheelForwardEvent", 50, 50)
    assert views.slice_node(first).GetSliceOffset() != before
    assert {views.slice_node(name).GetSliceOffset() for name in others} == {
        views.slice_node(first).GetSliceOffset()
    }
    assert len({views.layers(name).GetForegroundVolumeID() for name in (first, *others)}) == 3


def test_a_stroke_in_the_embedded_editor_gives_a_lesion():
    panel, phantom = panels.open_panel("LesionCoreROI"), phantoms.breast((18, 96, 96))
    panel.logic.addExam(phantom.dwi)
    settle(panel)
    click(panel, panel.ui.fitButton)
    point = centre(panel, next(iter(phantom.rois.values())))
    views.move_to(point)
    click(panel, panel.segmentPicker.ui.drawButton)
    angles = np.linspace(0, 2 * np.pi, 20)
    stroke = [screen.position("Red", np.add(point, [13 * np.cos(a), 13 * np.sin(a), 0])) for a in angles]
    screen.mouse("Red", "LeftButtonPressEvent", *stroke[0])
    for x, y in stroke:
        screen.mouse("Red", "MouseMoveEvent", x, y)
    for event in ("LeftButtonReleaseEvent", "RightButtonPressEvent", "RightButtonReleaseEvent"):
        screen.mouse("Red", event, *stroke[-1])
    settle(panel)
    columns = panel.logic.getColumns()
    assert columns["Segment"] == ["Lesion 1"] and 400 < columns["Area (mm²)"][0] < 750
    assert views.layers("Red").GetBackgroundVolumeID() == slicer.util.getNode("* Lesion ADC").GetID()


def test_only_the_map_on_show_has_a_legend():
    panel = panels.open_panel("IVIMFit")
    panel.logic.fit(panel.logic.addExam(phantoms.pancreas((6, 40, 48)).dwi))
    renderers = slicer.app.layoutManager().sliceWidget("Red").sliceView().renderWindow().GetRenderers()
    for name, title in (("f", "f"), ("D", "D (mm²/s)")):
        panel.logic.showMap(name)
        settle(panel)
        bars = [
            a for r in renderers for a in r.GetActors2D() if a.IsA("vtkScalarBarActor") and a.GetVisibility()
        ]
        assert [bar.GetTitle() for bar in bars] == [title]
