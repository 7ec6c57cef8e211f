"""What only the application has: layouts, the mouse, the Segment Editor, Sample Data and reloading."""

import sys

import numpy as np
import pytest
import slicer
from support import panels, screen
from support.panels import click, settle
from support.screen import rendered
from support.slicer_process import MODULE_FOLDERS, ROOT

from oncomri import phantoms
from oncomri.scene import layouts, mip, views, volumes

pytestmark = pytest.mark.application


@pytest.fixture
def panel():
    panel = panels.open_panel("NiceDWI")
    panel.logic.fit(panel.logic.addExam(phantoms.whole_body((40, 40, 48)).dwi))
    settle()
    return panel


def mouse(event, x, y):
    screen.mouse(mip.VIEW, event, x, y)


def assert_views_show(result):
    assert slicer.app.layoutManager().layout == layouts.MIP
    assert views.layers("Red").GetBackgroundVolumeID() == result.image_node.GetID()
    assert views.layers(mip.VIEW).GetBackgroundVolumeID() == result.mip_node.GetID()
    grey, alpha = rendered(mip.VIEW)[..., 0], rendered(mip.VIEW)[..., 3] > 0
    assert grey[alpha].min() == 0 and grey[alpha].max() == 255


def test_slices_and_mip_follow_a_slider(panel):
    assert_views_show(panel.logic.getResult())
    before = [rendered(view) for view in ("Red", mip.VIEW)]
    panel.ui.bcSlider.value = 3000
    settle()
    for view, old in zip(("Red", mip.VIEW), before, strict=True):
        assert rendered(view)[..., 0].mean() != pytest.approx(old[..., 0].mean(), abs=1)


@pytest.mark.parametrize("degrees", [0, 55, 180])
def test_a_click_on_the_mip_jumps_the_slices_to_the_hot_spot(panel, degrees):
    panel.ui.angleSlider.value = degrees
    settle()
    node = panel.logic.getResult().image_node
    image = volumes.array(node)
    hottest = (volumes.ijk_to_ras(node) @ [*np.unravel_index(image.argmax(), image.shape)[::-1], 1])[:3]
    x, y = screen.position(mip.VIEW, hottest)
    assert rendered(mip.VIEW)[round(y), round(x), 0] < 100
    mouse("LeftButtonPressEvent", x, y)
    mouse("LeftButtonReleaseEvent", x, y)
    for name, axis in (("Red", 2), ("Green", 1), ("Yellow", 0)):
        assert views.slice_node(name).GetSliceToRAS().GetElement(axis, 3) == pytest.approx(hottest[axis])
    assert_views_show(panel.logic.getResult())


def test_a_drag_and_the_wheel_turn_the_mip(panel):
    red = views.slice_node("Red").GetSliceOffset()
    mouse("LeftButtonPressEvent", 100, 100)
    mouse("MouseMoveEvent", 40, 100)
    mouse("LeftButtonReleaseEvent", 40, 100)
    mouse("MouseWheelForwardEvent", 40, 100)
    assert panel.logic.getParameterNode().mipAngle == 40
    assert views.slice_node("Red").GetSliceOffset() == red
    assert_views_show(panel.logic.getResult())


def test_the_segment_editor_edits_the_segment_and_the_table_follows(panel):
    click(panel, panel.ui.segmentButton)
    table = panel.ui.burdenTable.mrmlTableNode()
    (before,) = panels.table_columns(table)["Voxels"]
    click(panel, panel.ui.editSegmentButton)
    editor = slicer.util.getModuleWidget("SegmentEditor").editor
    editor.setActiveEffectByName("Islands")
    editor.activeEffect().setParameter("Operation", "KEEP_LARGEST_ISLAND")
    editor.activeEffect().setParameter("MinimumSize", 1)
    editor.activeEffect().self().onApply()
    editor.setActiveEffect(None)
    settle()
    (after,) = panels.table_columns(table)["Voxels"]
    assert 0 < after < before
    assert_views_show(panel.logic.getResult())


def test_a_reopened_scene_comes_back_in_its_layout(panel, tmp_path):
    panel.logic.setMipAngle(30)
    panels.save_and_reopen(tmp_path)
    assert_views_show(panel.logic.getResult())
    mouse("MouseWheelBackwardEvent", 40, 100)
    assert panel.logic.getParameterNode().mipAngle == 20
    assert_views_show(panel.logic.getResult())


def test_reloading_the_module_in_mid_fit_leaves_one_working_panel(panel, monkeypatch):
    monkeypatch.setitem(sys.modules, "NiceDWI", sys.modules["NiceDWI"])
    panel.ui.fitButton.click()
    slicer.util.reloadScriptedModule("NiceDWI")
    reloaded = slicer.modules.NiceDWIWidget
    settle(reloaded)
    assert reloaded is not panel
    reloaded.ui.bcSlider.value = 2000
    mouse("MouseWheelForwardEvent", 40, 100)
    result = reloaded.logic.getResult()
    np.testing.assert_array_equal(volumes.array(result.image_node), result.fit.nice_dwi(b_c=2000))
    assert reloaded.logic.getParameterNode().mipAngle == 10


def test_a_clone_dropped_on_the_window_offers_just_the_modules():
    ModuleInfo = pytest.importorskip("ExtensionWizardLib").ModuleInfo
    assert sorted(module.key for module in ModuleInfo.findModules(str(ROOT), 1)) == [
        f.name for f in MODULE_FOLDERS
    ]
