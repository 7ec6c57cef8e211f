import nibabel
import numpy as np
import pydicom
import pytest
from support.command import read_map, read_record, run
from support.shared_data import scanner_case

from oncomri import adc, io, phantoms

PHANTOM = phantoms.whole_body((40, 40, 48))
FIT = adc.fit(PHANTOM.dwi)


@pytest.fixture
def exam(tmp_path):
    io.write_dwi(tmp_path / "Jane Roe.nii", PHANTOM.dwi)
    return tmp_path / "Jane Roe.nii"


def test_no_options_give_maps_a_record_and_a_report_without_the_files_name(exam, tmp_path):
    out = tmp_path / "out"
    assert "100%" in run("nicedwi", exam, "--out", out)
    expected = {"adc": FIT.adc, "sigma_adc": FIT.sigma, "s0": FIT.s0, "nicedwi": FIT.nice_dwi()}
    for name, values in expected.items():
        np.testing.assert_array_equal(read_map(out / f"{name}.nrrd"), values)
    record = read_record(out)
    assert (record["format"], record["settings"]["method"], record["settings"]["a_c"]) == (1, "iwls", 20_000)
    assert record["maps"]["adc.nrrd"]["unit"] == "mm²/s"
    report = (out / "report.html").read_text("utf-8")
    assert report.count("data:image/png") == 9 and "http" not in report.replace("base64", "")[:2000]
    assert not any(b"Jane Roe" in file.read_bytes() for file in out.iterdir())


def test_options_reach_the_fit_and_nifti_keeps_the_grid(exam, tmp_path):
    options = "--method OLS --use-b 50,900 --a-c 100 --b-c 1400 --format nii.gz --no-report"
    run("nicedwi", exam, "--out", tmp_path / "out", *options.split())
    image = nibabel.load(tmp_path / "out" / "nicedwi.nii.gz")
    expected = adc.fit(PHANTOM.dwi, "ols", bvalues=[50, 900]).nice_dwi(100, 1400)
    np.testing.assert_array_equal(image.get_fdata().T, expected)
    np.testing.assert_allclose(image.affine, PHANTOM.dwi.ijk_to_ras, atol=1e-4)
    assert not (tmp_path / "out" / "report.html").exists()


def test_segments_give_the_best_contrast_and_a_table(exam, tmp_path):
    lesion, spleen = PHANTOM.region("lesion"), PHANTOM.region("spleen")
    io.write_map(tmp_path / "labels.nrrd", (lesion + 2 * spleen).astype(np.uint8), FIT.ijk_to_ras)
    names = list(io.read_segments(tmp_path / "labels.nrrd", FIT.ijk_to_ras, lesion.shape))
    options = ["--segments", tmp_path / "labels.nrrd", "--best-contrast", *names, "--threshold", 0.01]
    run("nicedwi", exam, "--out", tmp_path / "out", *options, "--no-report")
    record, best = read_record(tmp_path / "out"), adc.cnr_from_one_scan(FIT, lesion, spleen).best
    assert (record["settings"]["a_c"], record["settings"]["b_c"]) == best[:2]
    disease = FIT.nice_dwi(*best[:2]) >= 0.01
    np.testing.assert_array_equal(read_map(tmp_path / "out" / "disease.nrrd"), disease)
    assert record["segments"]["Voxels"][:3] == [lesion.sum(), spleen.sum(), disease.sum()]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--bvalues 0,800", "2 b-values for 27 images"),
        ("--bvalues " + ",".join(["800"] * 27), "one distinct b-value"),
        ("--use-b 700", "no image at b = 700"),
        ("--a-c -1", "a_c"),
        ("--threshold 5", "No voxel reaches"),
        ("--best-contrast a b", "needs --segments"),
        ("--format dicom", "need a DICOM exam"),
        ("--exam 2", "no diffusion exam 2"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(exam, tmp_path, options, message):
    assert message in run("nicedwi", exam, "--out", tmp_path / "out", *options.split(), status=1)
    assert not (tmp_path / "out").exists()


def test_a_damaged_file_and_a_folder_without_diffusion_are_named(exam, tmp_path):
    exam.write_bytes(exam.read_bytes()[:-5000])
    assert exam.name in run("nicedwi", exam, "--out", tmp_path / "out", status=1)
    (tmp_path / "empty").mkdir()
    assert "no diffusion series" in run("nicedwi", tmp_path / "empty", "--out", tmp_path / "out", status=1)


def test_a_failure_while_writing_leaves_the_earlier_results(exam, tmp_path, monkeypatch):
    out = tmp_path / "out"
    run("nicedwi", exam, "--out", out, "--no-report")
    before = {file: file.read_bytes() for file in out.iterdir()}

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("oncomri.report.html.write", full_disk)
    assert "No space left" in run("nicedwi", exam, "--out", out, "--b-c", 5, status=1)
    assert {file: file.read_bytes() for file in out.iterdir()} == before


@pytest.mark.parametrize(
    ("case", "method", "lowest", "highest"),
    [("siemens_xa30_icewater", "auto", 0.98, 1.02), ("siemens_vd11_prostate", "ols", 1.0, 1.05)],
)
def test_a_real_folder_gives_about_the_scanners_adc_and_no_patient_detail(
    case, method, lowest, highest, tmp_path
):
    folder, expected = scanner_case(case)
    run("nicedwi", folder, "--out", tmp_path, "--method", method)
    scanner = expected["scanner_adc"]
    median = np.median(read_map(tmp_path / "adc.nrrd")[tuple(slice(*span) for span in scanner["box_kji"])])
    assert lowest < 1e6 * median / scanner["median"] < highest
    assert read_record(tmp_path)["settings"]["bvalues"] == expected["bvalues"]
    header = pydicom.dcmread(io.read_dwi(folder).source.dicom_files[0])
    for detail in (header.PatientName, header.PatientID, header.StudyInstanceUID):
        assert not any(str(detail).encode() in file.read_bytes() for file in tmp_path.iterdir())
