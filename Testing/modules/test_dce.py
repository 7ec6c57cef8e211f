from dataclasses import replace

import numpy as np
import pytest
import slicer
from support import panels
from support.panels import choose, click, message, settle
from support.shared_data import scanner_case

from oncomri import DCESeries, InputError, dce, io, phantoms, repeatability
from oncomri.scene import tables, volumes

FIRST, SECOND = (phantoms.liver((8, 48, 48), visit) for visit in (1, 2))
EXAM, GRID, NAMES = FIRST.exam, FIRST.exam.ijk_to_ras, list(FIRST.tumours)
INSIDE = np.any(list(FIRST.tumours.values()), axis=0)


@pytest.fixture
def panel():
    return panels.open_panel("DCEHeterogeneity")


@pytest.fixture
def fitted(panel):
    panel.logic.fit(panel.logic.addExam(EXAM, "First"), panels.add_segmentation(FIRST.tumours, GRID))
    settle(panel)
    return panel


@pytest.fixture
def visits(fitted):
    renamed = dict(zip([NAMES[0].upper(), "Renamed", *NAMES[2:]], SECOND.tumours.values(), strict=True))
    second = fitted.logic.addExam(SECOND.exam, "Second")
    fitted.logic.fit(second, panels.add_segmentation(renamed, SECOND.exam.ijk_to_ras))
    settle(fitted)
    fitted.ui.firstSelector.setCurrentNode(slicer.util.getNode("First"))
    fitted.ui.secondSelector.setCurrentNode(second)
    settle(fitted)
    return fitted


def assert_ktrans(panel, mask=INSIDE, **options):
    expected = dce.fit(EXAM, mask, **options).ktrans
    np.testing.assert_allclose(volumes.array(panel.logic.getMaps()["Ktrans"]), expected, rtol=1e-4, atol=1e-5)


def test_the_console_gives_the_library_s_numbers(fitted):
    assert_ktrans(fitted)
    np.testing.assert_equal(
        fitted.logic.getColumns(), dce.segment_table(dce.fit(EXAM, INSIDE), FIRST.tumours.items())
    )
    assert "haematocrit 0.42" in fitted.ui.fitSummary.text


def test_an_opened_exam_asks_for_t1_and_shows_its_input_before_the_fit(panel, tmp_path, monkeypatch):
    io.write_dce(tmp_path / "liver.nii", EXAM)
    panels.answer_file_dialogs(monkeypatch, tmp_path / "liver.nii")
    click(panel, panel.picker.ui.fileButton)
    assert "T1" in message(panel) and panel.ui.flipSpin.value == EXAM.flip_angle
    panel.ui.t1Spin.value = 900
    settle(panel)
    assert "Parker" in slicer.util.getNode("liver DCE plot").GetNthPlotSeriesNode(0).GetName()
    assert not panel.logic.hasResult()
    click(panel, panel.ui.fitButton)
    assert_ktrans(panel, None, t1=900)


def test_the_real_prostate_runs_from_its_folder(panel):
    panel.logic.fit(panel.logic.load(scanner_case("siemens_vb17_prostate_dce")[0]))
    assert 0.01 < panel.logic.getColumns()["Median Ktrans (1/min)"][0] < 1


def test_the_controls_reach_the_fit(fitted):
    ui = fitted.ui
    ui.haematocritSpin.value, ui.relaxivitySpin.value, ui.delayBox.checked = 0.35, 5, False
    choose(fitted, ui.modelCombo, "plain")
    assert_ktrans(fitted, haematocrit=0.35, relaxivity=5, fit_delay=False, model="plain")
    assert "vp" not in fitted.logic.getMaps()


def test_each_source_of_the_input(fitted, tmp_path, monkeypatch):
    ui, aorta = fitted.ui, FIRST.region("aorta")
    choose(fitted, ui.aifCombo, "auto")
    assert_ktrans(fitted, aif="auto")
    assert slicer.util.getNode("First DCE artery")
    choose(fitted, ui.aifCombo, "segment")
    assert "Pick the segment" in message(fitted)
    fitted.logic.addSegments({"Aorta": aorta})
    settle(fitted)
    choose(fitted, ui.arteryCombo, "Aorta")
    assert_ktrans(fitted, aif=aorta)
    assert fitted.logic.getColumns()["Segment"] == NAMES
    times = np.arange(0, EXAM.times[-1] + 1)
    table = {"Time (s)": times, "Blood (mM)": 2 * dce.parker(times - FIRST.arrival)}
    io.write_table(tmp_path / "aif.csv", table)
    panels.answer_file_dialogs(monkeypatch, tmp_path / "aif.csv")
    choose(fitted, ui.aifCombo, "table")
    click(fitted, ui.aifFileButton)
    assert_ktrans(fitted, aif=table)
    row = int(np.argmax(table["Blood (mM)"]))
    table["Blood (mM)"][row] = 9
    fitted.logic.getParameterNode().aifTable.SetCellText(row, 1, "9")
    settle(fitted)
    assert_ktrans(fitted, aif=table)


def test_a_t1_map_under_a_transform_lands_on_the_right_voxels(fitted):
    shift = np.eye(4, k=3) * 30
    node = panels.add_volume(FIRST.t1, GRID - shift, "T1 map")
    panels.add_transform(np.eye(4) + shift, node)
    fitted.logic.fit(None, fitted.logic.getSegmentation(), t1="T1 map")
    assert_ktrans(fitted, t1=FIRST.t1)


def test_what_a_node_does_not_say_can_be_given(panel):
    logic, vfa = panel.logic, EXAM.vfa
    angles = logic.joinVolumes([panels.add_volume(image, GRID) for image in vfa.signal])
    exam = logic.addExam(DCESeries(EXAM.signal, EXAM.times, ijk_to_ras=GRID))
    with pytest.raises(InputError, match="flip angle"):
        logic.fit(exam)
    settle(panel)
    panel.ui.flipSpin.value, panel.ui.trSpin.value = EXAM.flip_angle, EXAM.tr
    with pytest.raises(InputError, match="flip angles for"):
        logic.setFlipAngleVolumes(exam, angles, [2])
    panel.ui.anglesEdit.text = " ".join(map(str, vfa.flip_angles))
    panel.ui.vfaSelector.setCurrentNode(angles)
    settle(panel)
    click(panel, panel.ui.fitButton)
    assert_ktrans(panel, None)


def test_one_exam_s_t1_is_not_carried_to_the_next(fitted):
    fitted.ui.t1Spin.value = 500
    settle(fitted)
    fitted.logic.addExam(replace(EXAM))
    settle(fitted)
    assert fitted.ui.t1Spin.value == 0
    fitted.logic.selectExam("First")
    settle(fitted)
    assert fitted.ui.t1Spin.value == 500


def test_tumours_pair_by_name_and_the_user_can_correct_that(visits):
    ui, logic = visits.ui, visits.logic
    assert list(logic.getPairs().values()) == [NAMES[0].upper(), "", *NAMES[2:]]
    assert "Renamed" in ui.differences.text and "differ" not in ui.differences.text
    choose(visits, ui.pairsTable.cellWidget(1, 0), "Renamed")
    ui.subjectEdit.text = "S1"
    click(visits, ui.addButton)
    cohort = tables.read(logic.getParameterNode().cohort)
    assert cohort.texts("Segment") == [name for name in NAMES for _ in "12"]
    heading = "Median Ktrans (1/min)"
    assert cohort.numbers(heading)[3] == pytest.approx(logic.getColumns("Second")[heading][1], rel=1e-12)
    logic.pair(NAMES[0], "Renamed")
    with pytest.raises(InputError, match="two pairs"):
        logic.addToCohort("S2")


def test_a_difference_in_the_visits_settings_is_pointed_out(visits):
    visits.ui.haematocritSpin.value = 0.3
    settle(visits)
    assert "haematocrit: 0.42, then 0.3" in visits.ui.differences.text


def test_a_cohort_s_noise_model_judges_the_visits_also_after_reopening(visits, tmp_path):
    ui, logic = visits.ui, visits.logic
    assert not ui.changeButton.enabled and "model" in ui.changeButton.toolTip
    logic.pair(NAMES[1], "Renamed")
    logic.loadCohort(phantoms.dce_cohort().table)
    settle(visits)
    click(visits, visits.pairsBar.cohort.ui.analyseButton)
    model = repeatability.fit_noise(repeatability.read_pairs(phantoms.dce_cohort().table))[0]
    assert [v.theta for v in logic.getNoiseModel().variables] == pytest.approx(
        [v.theta for v in model.variables]
    )
    expected = logic.assessChange().joint_p
    panels.save_and_reopen(tmp_path)
    settle(visits)
    click(visits, ui.changeButton)
    assert len(expected) == len(NAMES)
    np.testing.assert_array_equal(logic.getFindings().joint_p, expected)


def test_only_the_outlines_of_the_visit_on_show_are_visible(visits):
    drawings = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    assert [node.GetDisplayNode().GetVisibility() for node in drawings] == [False, True]
    visits.logic.selectExam("First")
    assert [node.GetDisplayNode().GetVisibility() for node in drawings] == [True, False]
