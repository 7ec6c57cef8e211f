"""Real files from five vendors, against values taken from their raw tags."""

import re

import numpy as np
import pydicom
import pytest
from support.shared_data import scanner_case, shared_data

from oncomri import InputError, read_dce, read_dwi
from oncomri.io import survey
from oncomri.io.dicom.frames import Scan
from oncomri.io.dicom.pixels import stored_pixels

DWI_CASES = [
    "siemens_vd11_prostate",
    "siemens_vb17_series_per_b",
    "siemens_vb17_mosaic_no_csa",
    "siemens_xa30_icewater",
    "siemens_xa30_enhanced",
    "ge_mr29_dti",
    "philips_r5_isotropic",
    "philips_r2_private_b",
    "philips_enhanced",
    "canon_v60_oblique",
    "uih_grid",
    "slicer_dwi_nrrd",
]
DCE_CASES = ["siemens_vb17_prostate_dce", "siemens_e11_dynamic"]


def check_grid(series, first_image, expected):
    def ras(kji):
        return (series.ijk_to_ras @ [*kji[::-1], 1])[:3]

    centroid = [(index * first_image).sum() / first_image.sum() for index in np.indices(first_image.shape)]
    assert list(series.signal.shape) == expected["shape"]
    assert series.signal.flags.c_contiguous and series.signal.flags.owndata
    assert series.measured is None
    np.testing.assert_allclose(series.spacing[::-1], expected["spacing_ijk_mm"], atol=1e-3)
    np.testing.assert_allclose(ras((np.array(series.shape) - 1) / 2), expected["centre_ras_mm"], atol=5e-3)
    np.testing.assert_allclose(ras(centroid), expected["centroid_ras_mm"], atol=5e-3)


@pytest.mark.parametrize("case", DWI_CASES)
def test_diffusion_case(case):
    path, expected = scanner_case(case)
    dwi = read_dwi(path)
    check_grid(dwi, dwi.signal[dwi.bvalues == dwi.bvalues.min()].mean(axis=0, dtype=float), expected)
    np.testing.assert_allclose(np.sort(dwi.bvalues), expected["bvalues"], atol=1e-3)
    means = [dwi.signal[dwi.bvalues == b].mean(dtype=float) for b in np.unique(dwi.bvalues)]
    np.testing.assert_allclose(means, expected["mean_signal"], rtol=2e-6)
    assert (dwi.signal.dtype == np.float32) == case.startswith("philips")
    for excluded in expected["exclude"]:
        assert any(f"series {excluded['series']} " in note for note in dwi.source.notes)


@pytest.mark.parametrize("case", DCE_CASES)
def test_dynamic_case(case):
    path, expected = scanner_case(case)
    exam = read_dce(path)
    check_grid(exam, exam.signal[0].astype(float), expected)
    np.testing.assert_allclose(exam.times, expected["frame_times_s"], atol=1e-4)
    np.testing.assert_allclose(exam.signal.mean(axis=(1, 2, 3)), expected["mean_signal"], rtol=2e-6)
    assert (exam.flip_angle, exam.tr) == (expected["flip_angle_deg"], expected["tr_ms"])
    assert (exam.vfa is None) == (not expected["vfa"])
    if exam.vfa:
        assert exam.vfa.flip_angles.tolist() == [volume["flip_angle_deg"] for volume in expected["vfa"]]
        assert exam.vfa.tr == expected["vfa"][0]["tr_ms"]
        means = [volume["mean_signal"] for volume in expected["vfa"]]
        np.testing.assert_allclose(exam.vfa.signal.mean(axis=(1, 2, 3)), means, rtol=2e-6)


def test_all_cases_in_one_folder_stay_apart():
    found = survey(shared_data("scanner"))
    assert (len(found.choices("dwi")), len(found.choices("dce"))) == (len(DWI_CASES), len(DCE_CASES))
    assert not [exam.fault for exam in found.exams if exam.fault]


def test_averages_are_given_only_where_they_differ_by_b():
    assert read_dwi(scanner_case("siemens_vb17_series_per_b")[0]).averages.tolist() == [3, 6, 12]
    assert read_dwi(scanner_case("siemens_vd11_prostate")[0]).averages is None


def test_notes_hold_no_patient_detail():
    dwi = read_dwi(scanner_case("siemens_vd11_prostate")[0])
    header = pydicom.dcmread(dwi.source.dicom_files[0])
    notes = " ".join(dwi.source.notes)
    assert not re.search(rf"{header.PatientID}|{header.StudyDate}|ep2d|t2_tse|\d\.\d+\.\d|/", notes)


def test_the_wrong_kind_is_named():
    with pytest.raises(InputError, match=r"(?s)no diffusion series.*a dynamic exam"):
        read_dwi(scanner_case("siemens_e11_dynamic")[0])
    with pytest.raises(InputError, match=r"(?s)no dynamic series.*a diffusion exam"):
        read_dce(scanner_case("siemens_vd11_prostate")[0])


@pytest.mark.parametrize("codec", ["j2k", "jpeg", "jpegls", "rle"])
def test_compressed_pixels(codec, capfd):
    scan = Scan()
    for path in shared_data("scanner", "compressed", codec).rglob("*"):
        if path.is_file():
            scan.add(path)
    assert sum(int(stored_pixels(frame.file).sum()) for frame in scan.frames) == 33304746
    assert capfd.readouterr() == ("", "")
