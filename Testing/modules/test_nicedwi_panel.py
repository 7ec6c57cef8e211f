import threading

import numpy as np
import pytest
import qt
import slicer
from support import panels
from support.panels import click, message, settle

from oncomri import adc, io, phantoms
from oncomri.grids import bounding_box
from oncomri.projection import Projection
from oncomri.scene import nodes, volumes

PHANTOM = phantoms.whole_body((40, 40, 48))
FIT = adc.fit(PHANTOM.dwi)


@pytest.fixture
def panel():
    return panels.open_panel("NiceDWI")


@pytest.fixture
def fitted(panel):
    panel.logic.addExam(PHANTOM.dwi, "Body")
    settle(panel)
    click(panel, panel.ui.fitButton)
    return panel


@pytest.fixture
def held_fit(panel, monkeypatch):
    """A fit that is under way until the test lets it go."""
    release, fit = threading.Event(), adc.fit

    def slow_fit(*arguments, progress, **options):
        while not release.wait(0.002):
            progress(0.4)
        return fit(*arguments, progress=progress, **options)

    monkeypatch.setattr(adc, "fit", slow_fit)
    panel.logic.addExam(PHANTOM.dwi, "Body")
    settle(panel)
    panel.ui.fitButton.click()
    while panel.job.ui.progressBar.value != 40:
        slicer.app.processEvents()
    yield release
    release.set()


def shown(panel):
    return volumes.array(panel.logic.getResult().image_node)


def listed(panel):
    listing = panel.picker.ui.bValueList
    return [listing.item(row).text() for row in range(listing.count)]


def test_an_empty_panel_says_what_it_waits_for(panel):
    ui = panel.ui
    assert (ui.acSlider.value, ui.acSlider.maximum, ui.bcSlider.value, ui.bcSlider.maximum) == (
        adc.DEFAULT_A_C, adc.MAX_A_C, adc.DEFAULT_B_C, adc.MAX_B_C,
    )  # fmt: skip
    assert ui.boxSpin.value == adc.DEFAULT_BOX_MM
    for control in (ui.fitButton, ui.acSlider, ui.segmentButton, ui.bestButton, panel.export.ui.reportButton):
        assert not control.enabled and "first" in control.toolTip


def test_opening_a_file_goes_straight_to_live_sliders(panel, tmp_path, monkeypatch):
    io.write_dwi(tmp_path / "body.nii", PHANTOM.dwi)
    panels.answer_file_dialogs(monkeypatch, tmp_path / "body.nii")
    click(panel, panel.picker.ui.fileButton)
    assert listed(panel) == ["50 ×9", "600 ×9", "900 ×9"]
    assert "IWLS on 27 images" in panel.ui.fitSummary.text
    assert "s/mm²" in panel.ui.acSlider.toolTip
    panel.ui.acSlider.value, panel.ui.bcSlider.value = 3000, 2500
    settle()
    np.testing.assert_array_equal(shown(panel), FIT.nice_dwi(3000, 2500))


def test_a_drag_draws_only_its_last_position(fitted, monkeypatch):
    drawn, draw = [], adc.ADCFit.image
    monkeypatch.setattr(adc.ADCFit, "image", lambda fit, *given: drawn.append(given[:3]) or draw(fit, *given))
    for value in range(1000, 2001, 50):
        fitted.ui.bcSlider.value = value
    settle()
    assert drawn == [("niceDWI", 20_000, 2000)]


def test_the_kind_buttons_switch_the_image(fitted):
    click(fitted, fitted.ui.computedButton)
    np.testing.assert_array_equal(shown(fitted), FIT.computed_dwi())
    assert not fitted.ui.acSlider.enabled
    click(fitted, fitted.ui.exponentialButton)
    np.testing.assert_array_equal(shown(fitted), FIT.exponential_dwi())


def test_the_angle_slider_turns_the_mip(fitted):
    fitted.ui.angleSlider.value = 90
    settle()
    turned = volumes.array(fitted.logic.getResult().mip_node)[0]
    np.testing.assert_array_equal(
        turned, Projection(bounding_box(FIT.tissue), FIT.ijk_to_ras, 90).project(FIT.nice_dwi())
    )


def test_the_panel_follows_the_console(fitted):
    console = type(fitted.logic)()
    console.fit(method="ols", bValues=[50, 900])
    console.setContrast(1000, 300, "eDWI")
    settle()
    ui = fitted.ui
    assert (ui.bcSlider.value, ui.exponentialButton.checked, ui.methodCombo.currentText) == (300, True, "ols")
    assert fitted.logic.getUsedBValues() == [50, 900]
    ui.bcSlider.value = 400
    settle()
    np.testing.assert_array_equal(shown(fitted), console.getResult().fit.exponential_dwi(400))


def test_a_contrast_beyond_the_sliders_survives_the_panel(fitted):
    fitted.logic.setContrast(ac=80_000)
    settle()
    assert fitted.logic.getParameterNode().ac == 80_000


def test_a_typed_white_level_fixes_the_window(fitted):
    edit = fitted.ui.whiteEdit
    edit.selectAll()
    edit.insert("0.25")
    edit.editingFinished()
    fitted.ui.bcSlider.value = 3000
    settle()
    assert fitted.ui.fixWindowBox.checked
    assert volumes.window(fitted.logic.getResult().mip_node) == (0, 0.25)


def test_each_fit_setting_refits(fitted):
    ui = fitted.ui
    fitted.picker.ui.bValueList.item(1).setCheckState(qt.Qt.Unchecked)
    settle(fitted)
    np.testing.assert_array_equal(shown(fitted), adc.fit(PHANTOM.dwi, bvalues=[50, 900]).nice_dwi())
    fitted.picker.ui.bValueList.item(1).setCheckState(qt.Qt.Checked)
    ui.methodCombo.currentText, ui.boxSpin.value = "siwls", 60
    ui.traceBox.checked = ui.box3DBox.checked = True
    settle(fitted)
    expected = adc.fit(PHANTOM.dwi, "siwls", trace=True, box_mm=60, box_3d=True)
    np.testing.assert_array_equal(shown(fitted), expected.nice_dwi())


def test_a_fit_that_fails_says_why_and_keeps_the_last_result(fitted):
    for row in (0, 1):
        fitted.picker.ui.bValueList.item(row).setCheckState(qt.Qt.Unchecked)
    settle(fitted)
    assert "two distinct b-values" in message(fitted)
    np.testing.assert_array_equal(shown(fitted), FIT.nice_dwi())


def test_corrected_bvalues_are_refitted(fitted):
    picker = fitted.picker.ui
    click(fitted, picker.editButton)
    assert picker.valuesTable.item(9, 0).text() == "600"
    qt.QApplication.clipboard().setText("0 800")
    click(fitted, picker.pasteButton)
    assert "2 values" in message(fitted)
    qt.QApplication.clipboard().setText("\r\n".join(f"{2 * b:g}" for b in PHANTOM.dwi.bvalues))
    click(fitted, picker.pasteButton)
    click(fitted, picker.applyButton)
    assert listed(fitted) == ["100 ×9", "1200 ×9", "1800 ×9"]
    np.testing.assert_allclose(fitted.logic.getResult().fit.adc, FIT.adc / 2, atol=1e-9)


def test_a_file_without_bvalues_asks_for_them(panel, tmp_path):
    io.write_dwi(tmp_path / "body.nii", PHANTOM.dwi)
    (tmp_path / "body.bval").unlink()
    panel.picker.open(str(tmp_path / "body.nii"))
    settle(panel)
    picker = panel.picker.ui
    assert picker.valuesPage.visible and picker.valuesTable.rowCount == 27 and panels.node_names() == []
    picker.valuesTable.setItem(0, 0, qt.QTableWidgetItem(", ".join(f"{b:g}" for b in PHANTOM.dwi.bvalues)))
    click(panel, picker.applyButton)
    np.testing.assert_array_equal(shown(panel), FIT.nice_dwi())


def test_a_folder_with_two_exams_asks_which(panel, tmp_path, monkeypatch):
    io.write_dwi(tmp_path / "a.nii", PHANTOM.dwi)
    io.write_dwi(tmp_path / "b.nii", PHANTOM.dwi.select([50, 900]))
    panels.answer_file_dialogs(monkeypatch, tmp_path)
    click(panel, panel.picker.ui.folderButton)
    choices = panel.picker.ui.examChoices
    assert choices.visible and choices.count == 2
    choices.currentRow = 1
    choices.itemClicked(choices.item(1))
    settle(panel)
    assert listed(panel) == ["50 ×9", "900 ×9"] and not choices.visible


def test_single_volumes_are_joined_and_asked_for_their_bvalues(panel):
    for n in (0, 9, 18):
        panels.add_volume(PHANTOM.dwi.signal[n], FIT.ijk_to_ras, f"image {n}")
    picker = panel.picker.ui
    click(panel, picker.joinButton)
    for row in (0, 2):
        picker.volumeList.item(row).setCheckState(qt.Qt.Checked)
    click(panel, picker.joinTickedButton)
    assert picker.valuesPage.visible and picker.valuesTable.verticalHeaderItem(1).text() == "image 18"
    qt.QApplication.clipboard().setText("50;900")
    click(panel, picker.pasteButton)
    click(panel, picker.applyButton)
    assert np.median(panel.logic.getResult().fit.adc[PHANTOM.region("lesion")]) == pytest.approx(
        7.5e-4, rel=0.03
    )


def test_picking_another_exam_shows_its_own_result(fitted):
    first = fitted.logic.getParameterNode().exam
    fitted.logic.fit(fitted.logic.addExam(PHANTOM.dwi.select([50, 600]), "Other"))
    fitted.ui.bcSlider.value = 1100
    settle()
    fitted.picker.ui.examSelector.setCurrentNode(first)
    settle()
    np.testing.assert_array_equal(shown(fitted), FIT.nice_dwi(b_c=1100))


def test_the_table_follows_the_segment(fitted):
    fitted.ui.thresholdSlider.value = 80
    click(fitted, fitted.ui.segmentButton)
    table, segmentation = fitted.ui.burdenTable.mrmlTableNode(), fitted.logic.getResult().segmentation
    threshold = float(fitted.ui.thresholdValue.text.split()[-1])
    assert threshold == pytest.approx(0.8 * float(fitted.ui.whiteEdit.text), rel=0.01)
    assert panels.table_columns(table)["Voxels"] == [(FIT.nice_dwi() >= threshold).sum()]
    panels.paint(
        segmentation,
        segmentation.GetSegmentation().GetNthSegmentID(0),
        PHANTOM.region("lesion"),
        FIT.ijk_to_ras,
    )
    settle()
    assert panels.table_columns(table)["Voxels"] == [PHANTOM.region("lesion").sum()]


def test_the_best_contrast_button_moves_the_sliders(fitted):
    masks = {name: PHANTOM.region(name) for name in ("lesion", "liver")}
    segmentation, ui = panels.add_segmentation(masks, FIT.ijk_to_ras), fitted.ui
    ui.bestSection.collapsed = False
    for selector, name in zip((ui.targetSelector, ui.referenceSelector), masks, strict=True):
        selector.setCurrentNode(segmentation)
        selector.setCurrentSegmentID(name)
    settle()
    click(fitted, ui.bestButton)
    assert (ui.acSlider.value, ui.bcSlider.value) == adc.cnr_from_one_scan(FIT, *masks.values()).best[:2]
    ui.bestSection.collapsed = True


def test_a_reopened_scene_has_working_sliders(fitted, tmp_path):
    fitted.ui.acSlider.value = 7000
    settle()
    panels.save_and_reopen(tmp_path)
    assert (fitted.ui.acSlider.value, fitted.ui.acSlider.enabled) == (7000, True)
    assert fitted.picker.ui.examSelector.currentNode().GetName() == "Body"
    fitted.ui.bcSlider.value = 1800
    settle()
    np.testing.assert_array_equal(shown(fitted), FIT.nice_dwi(7000, 1800))


def test_a_deleted_image_stays_deleted_until_a_slider_moves(fitted):
    adc_node = fitted.logic.getResult().adc_node
    slicer.mrmlScene.RemoveNode(nodes.owned(adc_node, "image"))
    settle()
    assert nodes.owned(adc_node, "image") is None
    fitted.ui.bcSlider.value = 500
    settle()
    np.testing.assert_array_equal(shown(fitted), FIT.nice_dwi(b_c=500))


def test_cancel_leaves_the_scene_as_it_was(panel, held_fit):
    before = panels.node_names()
    click(panel, panel.job.ui.cancelButton)
    assert panels.node_names() == before and "Cancelled" in message(panel)
    assert not panel.job.ui.running.visible


def test_closing_the_scene_in_mid_fit_does_no_harm(panel, held_fit):
    slicer.mrmlScene.Clear()
    held_fit.set()
    settle(panel)
    assert panels.node_names() == [] and not panel.ui.fitButton.enabled


def test_deleting_the_exam_in_mid_fit_does_no_harm(panel, held_fit):
    slicer.mrmlScene.RemoveNode(panel.logic.getParameterNode().exam)
    before = panels.node_names()
    held_fit.set()
    settle(panel)
    assert panels.node_names() == before and "deleted during the fit" in message(panel)


def test_save_report(fitted, tmp_path, monkeypatch):
    pytest.importorskip("matplotlib", reason="this Slicer has not installed what reports need")
    panels.answer_file_dialogs(monkeypatch, tmp_path / "r.html")
    click(fitted, fitted.export.ui.reportButton)
    assert "data:image/png" in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("agreed", [False, True])
def test_the_first_report_installs_only_with_consent(fitted, monkeypatch, agreed):
    installed = []
    monkeypatch.setattr("oncomri.report.missing_packages", lambda: ["matplotlib"])
    monkeypatch.setattr(slicer.util, "confirmOkCancelDisplay", lambda _text: agreed)
    monkeypatch.setattr(slicer.util, "pip_install", installed.extend)
    panels.answer_file_dialogs(monkeypatch, "")
    click(fitted, fitted.export.ui.reportButton)
    assert installed == ["matplotlib"] * agreed
