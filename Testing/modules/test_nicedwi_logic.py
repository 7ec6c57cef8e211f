import numpy as np
import pytest
import slicer
from support import panels

import NiceDWI
from oncomri import InputError, adc, phantoms
from oncomri.scene import frames, nodes, volumes

PHANTOM = phantoms.whole_body((40, 40, 48))
FIT = adc.fit(PHANTOM.dwi)


@pytest.fixture
def logic():
    logic = NiceDWI.NiceDWILogic()
    logic.fit(logic.addExam(PHANTOM.dwi, "Body"))
    return logic


def image_of(logic):
    return volumes.array(logic.getResult().image_node)


def test_the_modules_self_test():
    NiceDWI.NiceDWITest().runTest()


def test_a_fit_gives_named_maps_with_units_and_windows_beside_the_exam(logic):
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    folder = hierarchy.GetItemParent(
        hierarchy.GetItemByDataNode(frames.shown_as(logic.getParameterNode().exam))
    )
    assert hierarchy.GetItemName(folder) == "Body"
    expected = {"ADC": FIT.adc, "ADC uncertainty": FIT.sigma, "S0": FIT.s0, "niceDWI": FIT.nice_dwi()}
    for name, values in expected.items():
        node = slicer.util.getNode(f"Body {name}")
        np.testing.assert_array_equal(volumes.array(node), values)
        np.testing.assert_allclose(volumes.ijk_to_ras(node), PHANTOM.dwi.ijk_to_ras)
        assert hierarchy.GetItemParent(hierarchy.GetItemByDataNode(node)) == folder
        assert not node.GetDisplayNode().GetAutoWindowLevel()
        assert 0.01 < np.median(values[PHANTOM.region("lesion")]) / volumes.window(node)[1] < 1.2
    assert slicer.util.getNode("Body ADC").GetVoxelValueUnits().GetCodeValue() == "mm2/s"


def test_a_second_fit_replaces_the_first_and_keeps_the_segments(logic):
    logic.segmentDisease()
    before = panels.node_names()
    logic.fit(method="ols", bValues=[50, 900])
    assert panels.node_names() == before
    expected = adc.fit(PHANTOM.dwi, "ols", bvalues=[50, 900])
    np.testing.assert_array_equal(image_of(logic), expected.nice_dwi())
    assert logic.getParameterNode().method == "ols"


def test_each_kind_and_its_mip_follow_the_contrast(logic):
    for kind in adc.IMAGE_KINDS:
        node = logic.setContrast(np.float32(5000), 1400, kind)
        expected = FIT.image(kind, 5000, 1400)
        np.testing.assert_array_equal(volumes.array(node), expected)
        assert node.GetName() == f"Body {kind}"
        projected = volumes.array(logic.getResult().mip_node)[0]
        np.testing.assert_array_equal(projected[projected > 0], (m := expected.max(axis=1))[m > 0])
        assert volumes.window(node) == pytest.approx((0, FIT.white_level(kind, 5000, 1400)))


def test_the_window_keeps_the_readers_adjustment_or_stays_fixed_across_exams(logic):
    node = logic.getResult().image_node
    volumes.set_window(node, 0, volumes.window(node)[1] / 2)
    logic.setContrast(bc=2000)
    assert volumes.window(node)[1] == pytest.approx(FIT.white_level("niceDWI", 20_000, 2000) / 2)
    logic.fixWindow(0.125)
    logic.setContrast(ac=100)
    other = logic.fit(logic.addExam(PHANTOM.dwi, "Visit 2"))
    assert other is not node
    assert volumes.window(node) == volumes.window(other) == (0, 0.125)
    assert volumes.window(logic.setContrast(kind="cDWI"))[1] > 10


@pytest.mark.parametrize("degrees", [0, 37, 90, -140])
def test_a_point_of_the_mip_leads_to_its_hot_spot_under_a_transform(degrees):
    logic = NiceDWI.NiceDWILogic()
    exam = logic.addExam(PHANTOM.dwi)
    to_world = np.array([[0, -1, 0, 30], [1, 0, 0, -20], [0, 0, 1, 100], [0, 0, 0, 1.0]])
    panels.add_transform(to_world, frames.shown_as(exam))
    logic.fit(exam)
    projection = logic.setMipAngle(degrees)
    pixel = np.unravel_index(volumes.array(projection).argmax(), volumes.array(projection).shape)
    voxel = np.unravel_index(image_of(logic).argmax(), FIT.adc.shape)
    found = logic.jumpToHotSpot((volumes.ijk_to_ras(projection) @ [*pixel[::-1], 1])[:3])
    np.testing.assert_allclose(found, (to_world @ PHANTOM.dwi.ijk_to_ras @ [*voxel[::-1], 1])[:3], atol=1e-3)


def test_a_threshold_becomes_a_segment_and_a_table(logic):
    segmentation = logic.segmentDisease(0.3)
    expected = FIT.nice_dwi() >= 0.3
    ((_, mask),) = logic.getResult().masks(segmentation)
    np.testing.assert_array_equal(mask, expected)
    columns = panels.table_columns(logic.measure())
    assert columns["Volume (ml)"] == [pytest.approx(expected.sum() * PHANTOM.dwi.spacing.prod() / 1000)]
    assert columns["Median ADC (mm²/s)"] == [pytest.approx(np.median(FIT.adc[expected]))]


def test_a_new_threshold_replaces_the_last_unless_that_was_edited(logic):
    logic.segmentDisease(0.3)
    held = logic.segmentDisease(0.2).GetSegmentation()
    assert held.GetNumberOfSegments() == 1
    panels.paint(
        logic.getResult().segmentation, held.GetNthSegmentID(0), PHANTOM.region("lesion"), FIT.ijk_to_ras
    )
    logic.segmentDisease(0.1)
    voxels = panels.table_columns(logic.measure())["Voxels"]
    assert voxels == [PHANTOM.region("lesion").sum(), *[(FIT.nice_dwi() >= 0.1).sum()] * 2]


def test_best_contrast_between_two_segments(logic):
    masks = {name: PHANTOM.region(name) for name in ("lesion", "spleen")}
    best = logic.optimiseContrast(panels.add_segmentation(masks, FIT.ijk_to_ras), "lesion", "spleen").best
    assert best == adc.cnr_from_one_scan(FIT, *masks.values()).best
    np.testing.assert_array_equal(image_of(logic), FIT.nice_dwi(*best[:2]))


def test_a_saved_scene_reopens_with_everything_even_without_its_exam(logic, tmp_path):
    logic.setContrast(12_000, 1500)
    logic.segmentDisease()
    names = panels.node_names()
    panels.save_and_reopen(tmp_path)
    logic = NiceDWI.NiceDWILogic()
    assert panels.node_names() == names
    series = logic.getSeries()
    for name in ("signal", "bvalues", "directions"):
        np.testing.assert_array_equal(getattr(series, name), getattr(PHANTOM.dwi, name))
    slicer.mrmlScene.RemoveNode(logic.getParameterNode().exam)
    np.testing.assert_array_equal(volumes.array(logic.setContrast(bc=700)), FIT.nice_dwi(12_000, 700))
    assert logic.segmentDisease().GetSegmentation().GetNumberOfSegments() == 1
    assert logic.getResult().fit.summary() == FIT.summary()


def test_a_record_from_a_newer_release_is_refused(logic):
    exam = logic.getParameterNode().exam
    saved = exam.GetAttribute("OncoMRI.Exam")
    nodes.write_record(exam, "Exam", {"format": nodes.RECORD_FORMAT + 1})
    with pytest.raises(InputError, match="newer OncoMRI"):
        logic.fit()
    exam.SetAttribute("OncoMRI.Exam", saved)


def test_deleted_outputs_are_redrawn_or_named(logic):
    result = logic.getResult()
    for node in (result.image_node, result.mip_node):
        slicer.mrmlScene.RemoveNode(node)
    np.testing.assert_array_equal(volumes.array(logic.setContrast()), FIT.nice_dwi())
    assert volumes.array(result.mip_node).max() == FIT.nice_dwi().max()
    slicer.mrmlScene.RemoveNode(slicer.util.getNode("Body S0"))
    with pytest.raises(InputError, match="was deleted"):
        logic.setContrast(bc=100)
    np.testing.assert_array_equal(volumes.array(logic.fit()), FIT.nice_dwi())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda logic: logic.fit(method="dwls", trace=True), "DWLS needs"),
        (lambda logic: logic.fit(bValues=[600]), "two distinct"),
        (lambda logic: logic.fit("Body ADC"), "not an exam"),
        (lambda logic: logic.fit("Nobody"), "no exam named"),
        (lambda logic: logic.load("no/such/folder"), "does not exist"),
        (lambda logic: logic.setBValues("Body", [0, 800]), "2 b-values for 27 images"),
        (lambda logic: logic.setContrast(ac=-1), "a_c"),
        (lambda logic: logic.setContrast(kind="T2"), "no image 'T2'"),
        (lambda logic: logic.setMipAngle(np.nan), "angle"),
        (lambda logic: logic.segmentDisease(2), "No voxel reaches"),
        (lambda logic: logic.optimiseContrast("Body ADC", "a", "b"), "not a segmentation"),
        (lambda logic: logic.exportDICOM("Body ADC", "."), "did not come from DICOM"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(logic, call, message):
    before = panels.node_names()
    with pytest.raises(InputError, match=message):
        call(logic)
    assert panels.node_names() == before
    np.testing.assert_array_equal(volumes.array(logic.setContrast()), FIT.nice_dwi())
    np.testing.assert_array_equal(logic.getSeries().bvalues, PHANTOM.dwi.bvalues)


def test_the_report_is_saved_without_the_exams_name(logic, tmp_path):
    pytest.importorskip("matplotlib", reason="this Slicer has not installed what reports need")
    logic.getParameterNode().exam.SetName("Jane Roe")
    logic.segmentDisease()
    text = logic.saveReport(tmp_path / "out.html").read_text(encoding="utf-8")
    assert text.count("data:image/png") == 9
    assert "Volume (ml)" in text and "Jane" not in text
