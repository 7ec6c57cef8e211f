"""Results while the scene changes around them: deletions, edits out of sight, and other modules."""

import time

import numpy as np
import pytest
import slicer
from support import panels
from support.panels import click, settle
from support.slicer_process import IN_SLICER

from oncomri import InputError, adc, phantoms
from oncomri.scene import results, segments, views, volumes

ABDOMEN, BREAST = phantoms.pancreas((6, 40, 48)), phantoms.breast((18, 96, 96))
LIVERS = [phantoms.liver((8, 48, 48), visit) for visit in (1, 2)]
GRID = ABDOMEN.dwi.ijk_to_ras
MASKS = {name: ABDOMEN.region(name) for name in ("tumour", "pancreas")}


def analysed(module, series=ABDOMEN.dwi, masks=MASKS):
    panel = panels.open_panel(module)
    exam, drawn = panel.logic.addExam(series), panels.add_segmentation(masks, series.ijk_to_ras)
    (panel.logic.analyse if module == "LesionCoreROI" else panel.logic.fit)(exam, drawn)
    settle(panel)
    return panel, exam, drawn


def visit(number):
    return analysed("DCEHeterogeneity", LIVERS[number].exam, LIVERS[number].tumours)


def delete(panel, node):
    slicer.mrmlScene.RemoveNode(node)
    settle(panel)


def is_flagged(panel):
    settle(panel)
    return "Out of date" in panel.ui.fitSummary.text


def test_no_neighbour_takes_the_place_of_a_deleted_node():
    _, first, _ = visit(0)
    panel, second, drawn = visit(1)
    logic, grid = panel.logic, LIVERS[1].exam.ijk_to_ras
    t1, _ = (panels.add_volume(np.full((8, 48, 48), value), grid) for value in (800.0, 80.0))
    logic.fit(second, drawn, t1=t1)
    logic.selectVisits(first, second)
    cohort, before = logic.addToCohort("S01"), logic.getColumns()
    settle(panel)
    for name, node in {"t1Map": t1, "cohort": cohort, "segmentation": drawn, "firstVisit": first}.items():
        delete(panel, node)
        assert getattr(logic.getParameterNode(), name) is None
        np.testing.assert_equal(logic.getColumns(), before)
    assert panel.ui.t1Selector.currentNode() is None


def test_edits_made_while_another_exam_was_on_show_are_caught_up():
    panel, exam, drawn = analysed("IVIMFit")
    analysed("IVIMFit")
    panels.paint(drawn, "tumour", ABDOMEN.region("liver"), GRID)
    panel.picker.ui.examSelector.setCurrentNode(exam)
    assert not is_flagged(panel)
    assert panel.logic.getColumns()["Voxels"][0] == ABDOMEN.region("liver").sum()


def test_a_visit_that_has_changed_since_its_fit_is_not_paired():
    _, first, drawn = visit(0)
    panel, second, _ = visit(1)
    panel.logic.selectVisits(first, second)
    drawn.GetSegmentation().RemoveSegment(next(iter(LIVERS[0].tumours)))
    with pytest.raises(InputError, match="out of date"):
        panel.logic.addToCohort("S01")
    panel.logic.selectExam(first)
    settle(panel)
    assert panel.logic.addToCohort("S01").GetNumberOfRows() == 2 * (len(LIVERS[0].tumours) - 1)


@pytest.mark.parametrize("module", ["NiceDWI", "IVIMFit", "LesionCoreROI"])
def test_b_values_corrected_elsewhere_mark_the_result_and_reopening_does_not(module, tmp_path):
    if module == "NiceDWI":
        panel = panels.open_panel(module)
        panel.logic.fit(panel.logic.addExam(ABDOMEN.dwi))
    else:
        panel, *_ = analysed(module)
    panels.save_and_reopen(tmp_path)
    assert not panel.logic.isOutOfDate() and not is_flagged(panel)
    panel.logic.setBValues(panel.logic.getParameterNode().exam, ABDOMEN.dwi.bvalues * 2)
    assert is_flagged(panel)
    click(panel, panel.ui.fitButton)
    assert not is_flagged(panel)


def test_a_setting_that_failed_marks_the_result_until_one_works():
    panel, *_ = analysed("IVIMFit")
    for bounds, flagged in (([0.5, 0.1], True), ([0.0, 0.5], False)):
        panel.logic.getParameterNode().fBounds = bounds
        click(panel, panel.ui.fitButton)
        assert is_flagged(panel) == flagged


def test_the_table_follows_an_outline_s_renaming_and_deletion():
    panel, _, drawn = analysed("LesionCoreROI", BREAST.dwi, BREAST.rois)
    curve, centre = panel.logic.addOutline(), np.argwhere(next(iter(BREAST.rois.values()))).mean(axis=0)
    assert not is_flagged(panel)
    for j, i in ((4, 0), (0, 4), (-4, 0), (0, -4)):
        curve.AddControlPoint(*(BREAST.dwi.ijk_to_ras @ [centre[2] + i, centre[1] + j, centre[0], 1])[:3])
    settle(panel)
    curve.SetName("Mine")
    settle(panel)
    assert panel.logic.getColumns()["Segment"] == [*BREAST.rois, "Mine"]
    delete(panel, curve)
    assert panel.logic.getColumns()["Segment"] == list(BREAST.rois)
    delete(panel, drawn)
    assert panel.logic.getColumns()["Segment"] == []


def test_a_result_s_segmentation_that_the_user_picks_is_kept():
    panel, exam, _ = visit(0)
    panel.logic.fit(exam, aif="auto", wholeBody=True)
    found = results.part(exam, "DCE", "artery")
    panel.logic.fit(exam, found, artery="Artery", wholeBody=True)
    assert panel.logic.getParameterNode().segmentation is found and found.GetScene()


def test_a_chosen_artery_can_be_seen_and_cleared_under_any_input():
    panel, *_ = visit(0)
    panel.logic.getParameterNode().artery = "Gone"
    settle(panel)
    assert not panel.ui.arteryCombo.isHidden()


def test_nicedwi_shows_and_measures_the_disease_of_the_exam_on_show():
    logic = panels.open_panel("NiceDWI").logic
    first = logic.addExam(ABDOMEN.dwi)
    logic.fit(first)
    disease, table = logic.segmentDisease(), logic.measure()
    logic.fit(logic.addExam(ABDOMEN.dwi))
    settle()
    assert not disease.GetDisplayNode().GetVisibility()
    disease.GetSegmentation().GetSegment(next(iter(segments.names(disease)))).SetName("Spine")
    logic.selectExam(first)
    assert disease.GetDisplayNode().GetVisibility() and panels.table_columns(table)["Segment"] == ["Spine"]


def test_the_first_stroke_in_a_reopened_scene_keeps_the_window_and_the_slice(tmp_path):
    panel, *_ = analysed("IVIMFit")
    panels.save_and_reopen(tmp_path)
    settle(panel)
    panel.logic.forgetResult()
    volumes.set_window(panel.logic.getMaps()["f"], 0, 0.75)
    views.move_to(GRID[:3, 3])
    offset = IN_SLICER and views.slice_node("Red").GetSliceOffset()
    panels.paint(panel.logic.getSegmentation(), "pancreas", ABDOMEN.region("liver"), GRID)
    settle(panel)
    assert panel.logic.getColumns()["Voxels"][1] == ABDOMEN.region("liver").sum()
    assert volumes.window(panel.logic.getMaps()["f"]) == (0, 0.75)
    assert offset == (IN_SLICER and views.slice_node("Red").GetSliceOffset())


@pytest.mark.application
def test_a_module_that_follows_a_stroke_leaves_another_module_s_views():
    lesion_panel, exam, drawn = analysed("LesionCoreROI")
    panel = panels.open_panel("IVIMFit")
    panel.logic.fit(exam, drawn)
    drawn.GetSegmentation().GetSegment("tumour").SetName("Mass")
    for each in (panel, lesion_panel):
        settle(each)
        assert each.logic.getColumns()["Segment"][0] == "Mass"
    assert views.layers("Red").GetForegroundVolumeID() == panel.logic.getMaps()["f"].GetID()


def test_saving_does_not_make_segments_look_edited(tmp_path):
    panel = panels.open_panel("DCEHeterogeneity")
    for liver in LIVERS:
        panel.logic.fit(panel.logic.addExam(liver.exam, "Visit"), panel.logic.addSegments(liver.tumours))
    panels.save_and_reopen(tmp_path)
    assert not any(map(panel.logic.isOutOfDate, ("Visit", "Visit_1")))


def test_a_deleted_exam_leaves_its_segments_and_t1_to_no_other():
    panel, exam, drawn = visit(0)
    panel.logic.fit(exam, drawn, t1=900)
    delete(panel, exam)
    panel.logic.addExam(LIVERS[1].exam)
    parameters = panel.logic.getParameterNode()
    assert (parameters.segmentation, parameters.t1) == (None, 0)
    assert not drawn.GetDisplayNode().GetVisibility()


def test_a_corrected_pair_ends_with_its_segment_s_name():
    _, first, _ = visit(0)
    panel, second, drawn = visit(1)
    name, other, *_ = LIVERS[0].tumours
    with pytest.raises(InputError, match="no segments to pair"):
        panel.logic.selectVisits(first, second, {name: "Nothing"})
    panel.logic.selectVisits(first, second, {name: other, other: name})
    for each in (name, other):
        drawn.GetSegmentation().GetSegment(each).SetName(f"New {each}")
    settle(panel)
    assert panel.logic.addToCohort("S01").GetNumberOfRows() == 2 * (len(LIVERS[0].tumours) - 2)


def test_a_comparison_of_methods_does_not_outlast_what_it_was_made_from():
    panel, exam, drawn = analysed("IVIMFit")
    table = panel.logic.compareMethods(["free"])
    panel.logic.fit(exam, drawn, method="fixed")
    assert results.part(exam, "IVIM", "comparison") is table
    panels.paint(drawn, "tumour", ABDOMEN.region("liver"), GRID)
    settle(panel)
    assert results.part(exam, "IVIM", "comparison") is None and results.maps_of(exam, "IVIM free")
    panel.logic.fit(exam, drawn, preset="pancreas")
    assert not results.maps_of(exam, "IVIM free")


def test_no_exam_keeps_the_probabilities_of_a_classifier_that_was_dropped():
    panel, exam, _ = analysed("LesionCoreROI", BREAST.dwi, BREAST.rois)
    panel.logic.analyseCohort(phantoms.breast_cohort(), repeats=2)
    assert "Probability of malignancy" in panel.logic.getColumns()
    analysed("LesionCoreROI", BREAST.dwi, BREAST.rois)
    panel.logic.setClassifier(None)
    panel.logic.selectExam(exam)
    settle(panel)
    assert "Probability of malignancy" not in panel.logic.getColumns()


def test_a_setting_changed_during_the_first_fit_is_kept(monkeypatch):
    fit = adc.fit
    monkeypatch.setattr(adc, "fit", lambda *args, **options: time.sleep(0.3) or fit(*args, **options))
    panel = panels.open_panel("NiceDWI")
    panel.logic.addExam(ABDOMEN.dwi)
    settle(panel)
    panel.ui.fitButton.click()
    panel.ui.methodCombo.currentText = "ols"
    settle(panel)
    assert panel.logic.getResult().fit.method == "ols"
