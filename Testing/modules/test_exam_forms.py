"""An exam in each form that Slicer holds one in, and real exams through the scene."""

import numpy as np
import pydicom
import pytest
import slicer
import vtk
from support import panels
from support.exams import noisy_exam, random_grid
from support.shared_data import SHARED_DATA, scanner_case
from vtk.util import numpy_support

import NiceDWI
from oncomri import DCESeries, InputError, adc, io, read_dce, read_dwi
from oncomri.errors import MissingValues
from oncomri.scene import exams, frames, segments, volumes

GRID = random_grid(np.random.default_rng(3))
B = [0.0, 400.0, 400.0, 800.0, 800.0]
EXAM = noisy_exam(B, shape=(6, 12, 14), dtype=np.int16, ijk_to_ras=GRID)
TURN = np.array([[0, -1, 0, 30], [1, 0, 0, -20], [0, 0, 1, 100], [0, 0, 0, 1.0]])
CASES = sorted(path.parent.name for path in SHARED_DATA.glob("scanner/*/expected.json")) or ["any"]


@pytest.fixture
def logic():
    return NiceDWI.NiceDWILogic()


def components(class_name):
    node = slicer.mrmlScene.AddNewNodeByClass(class_name, "Exam")
    image = vtk.vtkImageData()
    image.SetDimensions(*EXAM.shape[::-1])
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(EXAM.signal.reshape(len(B), -1).T, deep=True))
    node.SetAndObserveImageData(image)
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(GRID))
    return node


def labelled(node, tag, unit, labels):
    node.SetAttribute("MultiVolume.FrameIdentifyingDICOMTagName", tag)
    node.SetAttribute("MultiVolume.FrameIdentifyingDICOMTagUnits", unit)
    node.SetAttribute("MultiVolume.FrameLabels", ",".join(map(str, labels)))
    return node


def sequence():
    node = frames.add_sequence("Exam", EXAM.signal, GRID)
    frames.add_browser(node)
    return node


def diffusion_weighted():
    node = components("vtkMRMLDiffusionWeightedVolumeNode")
    node.SetNumberOfGradients(len(B))
    for n, b in enumerate(B):
        node.SetBValue(n, b)
        node.SetDiffusionGradient(n, [float(b > 0), 0, 0])
    node.SetMeasurementFrameMatrix(slicer.util.vtkMatrixFromArray(TURN))
    return node


def joined():
    return exams.join([panels.add_volume(image, GRID) for image in EXAM.signal])


def labelled_sequence():
    return labelled(sequence(), "Siemens.B-value", "sec/mm2", B)


def multivolume():
    return labelled(components("vtkMRMLMultiVolumeNode"), "GE.B-value", "sec/mm2", B)


def vector():
    return components("vtkMRMLVectorVolumeNode")


def sequence_by_time():
    return labelled(sequence(), "AcquisitionTime", "ms", [0, 400, 800, 1200, 1700])


@pytest.mark.parametrize(
    ("form", "says_b"),
    [
        (diffusion_weighted, True),
        (labelled_sequence, True),
        pytest.param(multivolume, True, marks=pytest.mark.application),
        (vector, False),
        (sequence, False),
        (sequence_by_time, False),
        (joined, False),
    ],
)
def test_each_form_fits_in_place_under_a_transform(logic, form, says_b):
    exam = form()
    transform = panels.add_transform(TURN, frames.shown_as(exam))
    if not says_b:
        with pytest.raises(MissingValues, match="does not say its b-values"):
            logic.fit(exam)
        logic.setBValues(exam, B)
    image = logic.fit(frames.shown_as(exam))
    np.testing.assert_array_equal(logic.getResult().fit.adc, adc.fit(EXAM).adc)
    np.testing.assert_allclose(volumes.ijk_to_ras(image), GRID, atol=1e-9)
    assert image.GetParentTransformNode() is logic.getResult().adc_node.GetParentTransformNode() is transform


def test_gradients_come_through_the_measurement_frame(logic):
    np.testing.assert_allclose(logic.getSeries(diffusion_weighted()).directions[:2], [[0, 0, 0], [0, 1, 0]])


def test_volumes_on_different_grids_are_not_joined():
    members = [panels.add_volume(EXAM.signal[0], grid) for grid in (GRID, TURN @ GRID)]
    with pytest.raises(InputError, match="not on one grid"):
        exams.join(members)


def test_real_times_are_taken_and_frame_numbers_are_not():
    np.testing.assert_allclose(exams.dce_reader(sequence_by_time())().times, [0, 0.4, 0.8, 1.2, 1.7])
    with pytest.raises(MissingValues, match="frame times"):
        exams.dce_reader(sequence())


def test_a_segment_on_a_finer_grid_under_another_transform_lands_on_the_right_voxels():
    expected = np.zeros(EXAM.shape, bool)
    expected[1:4, 2:9, 5:8] = True
    finer = np.diag([1 / 3, 1 / 3, 1, 1])
    finer[:2, 3] = -1 / 3
    volume = panels.add_volume(EXAM.signal[0], GRID)
    segmentation = panels.add_segmentation({"A": expected.repeat(3, 1).repeat(3, 2)}, TURN @ GRID @ finer)
    panels.add_transform(TURN @ TURN, volume)
    panels.add_transform(TURN, segmentation)
    np.testing.assert_array_equal(segments.mask(segmentation, "A", volume), expected)


def test_a_segment_follows_a_bending_transform():
    drawn = np.zeros((12, 12, 12), bool)
    drawn[3:7, 3:7, 3:7] = True
    volume, segmentation = (
        panels.add_volume(drawn * 1.0, np.eye(4)),
        panels.add_segmentation({"A": drawn}, np.eye(4)),
    )
    source, target, spline = vtk.vtkPoints(), vtk.vtkPoints(), vtk.vtkThinPlateSplineTransform()
    for corner in np.ndindex(2, 2, 2):
        source.InsertNextPoint(*np.multiply(corner, 11.0))
        target.InsertNextPoint(*np.multiply(corner, 11.0) + np.array([2, 0, 0]))
    spline.SetSourceLandmarks(source)
    spline.SetTargetLandmarks(target)
    spline.SetBasisToR()
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    transform.SetAndObserveTransformToParent(spline)
    segmentation.SetAndObserveTransformNodeID(transform.GetID())
    np.testing.assert_array_equal(segments.mask(segmentation, "A", volume), np.roll(drawn, 2, axis=2))


def assert_same_exam(found, expected):
    names = ("times", "flip_angle", "tr") if isinstance(expected, DCESeries) else ("bvalues", "averages")
    for name in ("signal", "measured", *names):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
    np.testing.assert_allclose(found.ijk_to_ras, expected.ijk_to_ras, atol=1e-4)
    if getattr(expected, "directions", None) is not None:
        np.testing.assert_allclose(found.directions, expected.directions, atol=1e-12)
    if getattr(expected, "vfa", None):
        np.testing.assert_array_equal(found.vfa.signal, expected.vfa.signal)
        np.testing.assert_array_equal(found.vfa.flip_angles, expected.vfa.flip_angles)


def read_case(case):
    path, expected = scanner_case(case)
    if expected["kind"] == "dwi":
        return path, read_dwi(path), exams.dwi_reader
    return path, read_dce(path), exams.dce_reader


@pytest.mark.parametrize("case", CASES)
def test_each_scanners_exam_survives_saving_and_reopening(case, tmp_path):
    _, exam, reader = read_case(case)
    exams.add(exam, "Exam")
    panels.save_and_reopen(tmp_path)
    assert_same_exam(reader(frames.find_exam("Exam"))(), exam)


def test_unmeasured_space_survives_saving_and_reopening(tmp_path):
    exam = noisy_exam(B, shape=(4, 5, 6), measured=np.indices((4, 5, 6)).sum(axis=0) > 3)
    exams.add(exam, "Exam")
    panels.save_and_reopen(tmp_path)
    assert_same_exam(exams.dwi_reader(frames.find_exam("Exam"))(), exam)


@pytest.mark.parametrize("case", ["siemens_vd11_prostate", "siemens_xa30_icewater"])
def test_a_real_folder_goes_through_the_panel_and_back_to_dicom(case, tmp_path, monkeypatch):
    folder, exam, _ = read_case(case)
    panel, fit = panels.open_panel("NiceDWI"), adc.fit(exam)
    panels.answer_file_dialogs(monkeypatch, folder)
    panels.click(panel, panel.picker.ui.folderButton)
    np.testing.assert_array_equal(volumes.array(panel.logic.getResult().image_node), fit.nice_dwi())
    panels.answer_file_dialogs(monkeypatch, tmp_path)
    panel.export.ui.mapCombo.currentText = "ADC"
    panels.click(panel, panel.export.ui.dicomButton)
    written = [pydicom.dcmread(file) for file in tmp_path.rglob("*.dcm")]
    assert len(written) == len(fit.adc)
    assert written[0].StudyInstanceUID == pydicom.dcmread(exam.source.dicom_files[0]).StudyInstanceUID
    stored = [(s, s.pixel_array[s.pixel_array != s.PixelPaddingValue]) for s in written]
    total = sum((values * s.RescaleSlope + s.RescaleIntercept).sum() for s, values in stored)
    assert total == pytest.approx(np.nansum(fit.adc), rel=1e-3)


@pytest.mark.application
@pytest.mark.parametrize("case", [case for case in CASES if "nrrd" not in case])
def test_the_dicom_browser_loads_each_scanners_exam(case, tmp_path):
    from DICOMLib import DICOMUtils

    folder, exam, reader = read_case(case)
    with DICOMUtils.TemporaryDICOMDatabase(str(tmp_path)) as database:
        DICOMUtils.importDicom(str(folder), database)
        studies = [study for patient in database.patients() for study in database.studiesForPatient(patient)]
        files = [database.filesForSeries(uid) for study in studies for uid in database.seriesForStudy(study)]
        offers, _ = DICOMUtils.getLoadablesFromFileLists(files, ["OncoMRIDICOMPlugin"])
        (ours,) = offers.values()
        claimed = {database.fileValue(offer.files[0], "0020,000E") for offer in ours if offer.selected}
        assert claimed >= {database.fileValue(str(file), "0020,000E") for file in exam.source.dicom_files}
        DICOMUtils.selectHighestConfidenceLoadables(offers)
        DICOMUtils.loadLoadables(offers)
        (node,) = (
            n for n in slicer.util.getNodesByClass("vtkMRMLSequenceNode") if not n.GetHideFromEditors()
        )
        assert_same_exam(reader(node)(), exam)
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        study = hierarchy.GetItemParent(hierarchy.GetItemByDataNode(frames.shown_as(node)))
        assert hierarchy.GetItemUID(study, "DICOM") in studies


@pytest.mark.application
def test_a_dwi_file_that_slicer_loaded_gives_the_same_exam():
    path, exam, reader = read_case("slicer_dwi_nrrd")
    found = reader(slicer.util.loadVolume(str(path)))()
    np.testing.assert_array_equal(found.signal, exam.signal)
    np.testing.assert_array_equal(found.bvalues, io.rounded_bvalues(exam.bvalues))
    np.testing.assert_allclose(found.directions, exam.directions, atol=1e-5)
