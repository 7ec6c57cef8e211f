import numpy as np
import pytest
import slicer
from support import panels
from support.panels import choose, click, message, settle

from oncomri import InputError, io, ivim, phantoms
from oncomri.scene import nodes, tables, volumes

PHANTOM = phantoms.pancreas((6, 40, 48))
GRID = PHANTOM.dwi.ijk_to_ras
MASKS = {name: PHANTOM.region(name) for name in ("tumour", "pancreas")}
BOTH = MASKS["tumour"] | MASKS["pancreas"]


@pytest.fixture
def panel():
    return panels.open_panel("IVIMFit")


@pytest.fixture
def fitted(panel):
    panel.logic.fit(panel.logic.addExam(PHANTOM.dwi, "Abdomen"), panels.add_segmentation(MASKS, GRID))
    settle(panel)
    return panel


def shown(panel, name="f"):
    return volumes.array(panel.logic.getMaps()[name])


def test_the_console_gives_the_library_s_numbers(fitted):
    expected = ivim.fit(PHANTOM.dwi, mask=BOTH)
    np.testing.assert_array_equal(shown(fitted), expected.f)
    assert fitted.logic.getColumns() == ivim.segment_table(expected, MASKS.items())
    assert panels.table_columns(fitted.logic.getTable())["Segment"] == list(MASKS)
    assert fitted.logic.getMaps()["D"].GetVoxelValueUnits().GetCodeValue() == "mm2/s"


def test_opening_a_file_maps_the_body_without_the_air(panel, tmp_path, monkeypatch):
    assert not panel.ui.fitButton.enabled and "first" in panel.ui.fitButton.toolTip
    io.write_dwi(tmp_path / "abdomen.nii", PHANTOM.dwi)
    panels.answer_file_dialogs(monkeypatch, tmp_path / "abdomen.nii")
    click(panel, panel.picker.ui.fileButton)
    assert np.isfinite(shown(panel)[BOTH]).all() and np.isnan(shown(panel)[:, 0, 0]).all()


def test_painting_updates_the_maps_and_the_table_and_moves_no_value(fitted):
    before, grown = shown(fitted).copy(), MASKS["tumour"] | PHANTOM.region("liver")
    panels.paint(fitted.logic.getSegmentation(), "tumour", grown, GRID)
    settle(fitted)
    np.testing.assert_array_equal(shown(fitted)[BOTH], before[BOTH])
    assert np.isfinite(shown(fitted)[grown]).all() and fitted.logic.getColumns()["Voxels"][0] == grown.sum()
    panels.untick(fitted, fitted.segmentPicker.ui.segmentList, "tumour")
    np.testing.assert_array_equal(np.isfinite(shown(fitted)), MASKS["pancreas"])


def test_editing_the_prior_s_own_segment_learns_it_again(fitted):
    logic, liver = fitted.logic, PHANTOM.region("liver")
    logic.fit(None, logic.getSegmentation(), priorSegment="pancreas")
    settle(fitted)
    panels.paint(logic.getSegmentation(), "pancreas", liver, GRID)
    settle(fitted)
    np.testing.assert_array_equal(
        shown(fitted), ivim.fit(PHANTOM.dwi, mask=MASKS["tumour"], prior_mask=liver).f
    )


def test_the_controls_reach_the_fit(fitted):
    ui, names = fitted.ui, panels.node_names()
    choose(fitted, ui.methodCombo, "fixed")
    choose(fitted, ui.presetCombo, "pancreas")
    ui.fixedSpin.value = 0.05
    settle(fitted)
    expected = ivim.fit(PHANTOM.dwi, "fixed", BOTH, bounds="pancreas", fixed_d_star=0.05)
    np.testing.assert_array_equal(shown(fitted), expected.f)
    assert set(panels.node_names()) <= set(names)


def test_the_curve_of_a_voxel_and_of_a_segment(fitted):
    index = tuple(np.argwhere(MASKS["tumour"])[0])
    chart = fitted.logic.plotAt(volumes.world_position(fitted.logic.getMaps()["f"], index))
    assert chart.GetNumberOfPlotSeriesNodes() == 4
    assert fitted.logic.plotAt([1e4, 0, 0]) is None
    choose(fitted, fitted.ui.curveCombo, "pancreas")
    assert chart.GetTitle().startswith("pancreas")
    choose(fitted, fitted.ui.curveCombo, "Under the mouse")


def test_methods_side_by_side(fitted):
    for method in ivim.METHODS[3:]:
        panels.untick(fitted, fitted.ui.methodList, method)
    click(fitted, fitted.ui.compareButton)
    table = panels.table_columns(slicer.util.getNode("Abdomen IVIM comparison"))
    assert table["Method"] == [method for method in ivim.METHODS[:3] for _ in MASKS]
    free = volumes.array(slicer.util.getNode("Abdomen IVIM free f"))
    np.testing.assert_array_equal(free, ivim.fit(PHANTOM.dwi, "free", BOTH).f)


def test_a_cohort_grows_exam_by_exam_and_is_compared(fitted):
    logic = fitted.logic
    cohort = logic.addToCohort("A", 1, methods=["free", "fixed"])
    with pytest.raises(InputError, match="already has"):
        logic.addToCohort("a", 1, methods=["free"])
    logic.addToCohort("A", 2, methods=["free"])
    assert tables.read(cohort).texts("Visit") == list("111122")
    logic.loadCohort(phantoms.ivim_cohort())
    settle(fitted)
    click(fitted, fitted.cohortBar.ui.analyseButton)
    assert len(logic.getFindingTables()) == len(ivim.compare(phantoms.ivim_cohort()).tables())


def test_bad_input_is_named_and_leaves_the_scene(fitted):
    names, before = panels.node_names(), shown(fitted).copy()
    for options, cause in (
        ({"method": "best"}, "best"),
        ({"bValues": [0, 600]}, "b-values"),
        ({"speed": 2}, "speed"),
    ):
        with pytest.raises(InputError, match=cause):
            fitted.logic.fit(**options)
    fitted.ui.dEdit.text = "0.003 0.001"
    fitted.ui.dEdit.editingFinished()
    settle(fitted)
    assert "bounds" in message(fitted) and panels.node_names() == names
    np.testing.assert_array_equal(shown(fitted), before)


def test_a_reopened_scene_goes_on_where_it_was(fitted, tmp_path):
    choose(fitted, fitted.ui.methodCombo, "free")
    before, columns = shown(fitted).copy(), fitted.logic.getColumns()
    panels.save_and_reopen(tmp_path)
    settle(fitted)
    np.testing.assert_array_equal(shown(fitted), before)
    assert fitted.logic.getColumns() == columns and fitted.ui.methodCombo.currentText == "free"
    names = panels.node_names()
    panels.paint(fitted.logic.getSegmentation(), "tumour", PHANTOM.region("liver"), GRID)
    settle(fitted)
    assert fitted.logic.getColumns()["Voxels"][0] == PHANTOM.region("liver").sum()
    assert panels.node_names() == names


def test_deleting_the_exam_does_no_harm(fitted):
    exam = fitted.logic.getParameterNode().exam
    fitted.ui.fitButton.click()
    slicer.mrmlScene.RemoveNode(exam)
    settle(fitted)
    assert not nodes.is_in_scene(exam) and "deleted" in message(fitted) and not fitted.ui.fitButton.enabled


def test_an_exam_picked_in_mid_fit_stays_picked(fitted):
    first = fitted.logic.getParameterNode().exam
    second = fitted.logic.addExam(PHANTOM.dwi, "Second")
    settle(fitted)
    fitted.ui.fitButton.click()
    fitted.picker.ui.examSelector.setCurrentNode(first)
    settle(fitted)
    assert fitted.logic.getParameterNode().exam is first and not fitted.logic.getMaps(second)
