import numpy as np
import pytest
import slicer
from support import panels
from support.panels import choose, click, message, settle

from oncomri import InputError, lesion, phantoms
from oncomri.scene import frames, results, segments, volumes

PHANTOM = phantoms.breast((18, 96, 96))
GRID, NAMES = PHANTOM.dwi.ijk_to_ras, list(PHANTOM.rois)
FOUND = [(name, lesion.analyse(PHANTOM.dwi, roi)) for name, roi in PHANTOM.rois.items()]


@pytest.fixture
def panel():
    return panels.open_panel("LesionCoreROI")


@pytest.fixture
def drawn(panel):
    panel.logic.analyse(
        panel.logic.addExam(PHANTOM.dwi, "Breast"), panels.add_segmentation(PHANTOM.rois, GRID)
    )
    settle(panel)
    return panel


def part(panel, name, key="parts"):
    exam = panel.logic.getParameterNode().exam
    return segments.mask(results.part(exam, panel.logic.group, key), name, frames.reference(exam))


def test_the_console_gives_the_library_s_numbers_and_leaves_the_drawing(drawn):
    assert drawn.logic.getColumns() == lesion.lesion_table(FOUND)
    segmentation, exam = drawn.logic.getSegmentation(), drawn.logic.getParameterNode().exam
    assert list(segments.names(segmentation)) == NAMES
    for name, roi in PHANTOM.rois.items():
        np.testing.assert_array_equal(segments.mask(segmentation, name, frames.reference(exam)), roi)


def test_the_switch_steps_through_the_directions(drawn):
    name, found = FOUND[0]
    for direction in (2, 1, 0):
        drawn.ui.directionSlider.value = direction + 1
        settle(drawn)
        core = part(drawn, "Core, cancer-like") | part(drawn, "Core, benign-like")
        np.testing.assert_array_equal(core[found.index_slice] & found.roi, found.core[direction])
        assert part(drawn, name, "voi").sum() == found.vois[direction].mask.sum()
        adc = next(iter(lesion.Maps(PHANTOM.dwi).of_direction(direction).values()))
        np.testing.assert_array_equal(volumes.array(slicer.util.getNode("Breast Lesion ADC")), adc)


def test_a_stroke_and_the_cut_update_the_features(drawn):
    roi = np.roll(PHANTOM.rois[NAMES[0]], 2, axis=2) | PHANTOM.rois[NAMES[0]]
    panels.paint(drawn.logic.getSegmentation(), NAMES[0], roi, GRID)
    drawn.ui.cutSpin.value = 1.1
    settle(drawn)
    assert drawn.logic.getColumns()["ACMB (mm²)"][0] == lesion.analyse(PHANTOM.dwi, roi, cut=1.1e-3).acmb


def test_a_closed_curve_is_a_roi(panel):
    exam = panel.logic.addExam(PHANTOM.dwi)
    settle(panel)
    click(panel, panel.ui.fitButton)
    assert panel.logic.getColumns()["Segment"] == [] and not panel.ui.addButton.enabled
    curve = panel.logic.addOutline()
    settle(panel)
    centre = volumes.world_position(frames.reference(exam), np.argwhere(PHANTOM.rois[NAMES[0]]).mean(axis=0))
    for angle in np.linspace(0, 2 * np.pi, 12, endpoint=False):
        curve.AddControlPoint(np.add(centre, [13 * np.cos(angle), 13 * np.sin(angle), 0]).tolist())
    settle(panel)
    assert panel.logic.getColumns()["Area (mm²)"] == [pytest.approx(np.pi * 13**2, rel=0.12)]


def test_drawing_starts_with_an_empty_segment_that_is_no_error(drawn):
    click(drawn, drawn.segmentPicker.ui.drawButton)
    assert drawn.ui.editor.visible and message(drawn) == ""
    assert drawn.logic.getColumns()["Segment"] == NAMES


def test_a_roi_outside_the_exam_and_none_at_all_are_named(panel):
    exam, far = panel.logic.addExam(PHANTOM.dwi), GRID + np.eye(4, k=3) * 2000
    with pytest.raises(InputError, match="No ROI"):
        panel.logic.analyse(exam)
    with pytest.raises(InputError, match=r"Far: .*outside"):
        panel.logic.analyse(exam, panels.add_segmentation({"Far": PHANTOM.rois[NAMES[0]]}, far))
    assert not panel.logic.hasResult()


def test_a_probability_is_shown_only_with_a_classifier_that_matches(drawn, tmp_path, monkeypatch):
    logic, heading = drawn.logic, "Probability of malignancy"
    assert heading not in logic.getColumns()
    logic.loadCohort(phantoms.breast_cohort())
    settle(drawn)
    click(drawn, drawn.cohortBar.ui.analyseButton)
    expected = lesion.evaluate(phantoms.breast_cohort()).classifier.probability(FOUND[0][1])
    assert logic.getColumns()[heading][0] == pytest.approx(expected)
    panels.answer_file_dialogs(monkeypatch, tmp_path / "classifier.json")
    click(drawn, drawn.ui.saveModelButton)
    click(drawn, drawn.ui.dropModelButton)
    assert heading not in logic.getColumns()
    click(drawn, drawn.ui.loadModelButton)
    drawn.ui.cutSpin.value = 1.2
    settle(drawn)
    assert np.isnan(logic.getColumns()[heading]).all() and "cut" in drawn.ui.lesionSummary.text


def test_lesions_and_readers_are_added_to_their_tables(drawn):
    ui = drawn.ui
    ui.subjectEdit.text = "S1"
    click(drawn, ui.addButton)
    assert "pathology" in message(drawn)
    choose(drawn, ui.pathologyCombo, "malignant")
    click(drawn, ui.addButton)
    assert panels.table_columns(drawn.logic.getParameterNode().cohort)["Pathology"] == ["malignant"]
    shifted = {name: np.roll(roi, 1, axis=2) for name, roi in PHANTOM.rois.items()}
    ui.readerSelector.setCurrentNode(panels.add_segmentation(shifted, GRID))
    settle(drawn)
    click(drawn, ui.addReadersButton)
    click(drawn, ui.readersButton)
    roi = PHANTOM.rois[NAMES[0]]
    assert drawn.logic.getFindings().roi_dice[0] == pytest.approx((roi & shifted[NAMES[0]]).sum() / roi.sum())


def test_a_reopened_scene_goes_on_where_it_was(drawn, tmp_path):
    drawn.logic.analyseCohort(phantoms.breast_cohort())
    columns, names = drawn.logic.getColumns(), panels.node_names()
    panels.save_and_reopen(tmp_path)
    settle(drawn)
    drawn.ui.directionSlider.value = 2
    click(drawn, drawn.ui.fitButton)
    assert drawn.logic.getColumns() == {heading: pytest.approx(cells) for heading, cells in columns.items()}
    assert panels.node_names() == names
