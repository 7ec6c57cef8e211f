"""Maps written as DICOM, read back by pydicom, ITK and dciodvfy."""

import shutil
import subprocess

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from support.dicom_writer import enhanced, images, mosaics, noise, write
from support.shared_data import scanner_case

from oncomri import InputError, io, read_dwi
from oncomri.io.dicom import export

SIGNAL, B = noise(2, 3, 4, 6), [50, 800]
OBLIQUE = (0.8, 0.6, 0, -0.48, 0.64, 0.6)


def exported(dwi, values, out, description="σ_ADC (IWLS)"):
    return io.export_dicom(
        values, dwi.ijk_to_ras, dwi.source.dicom_files, out, description=description, unit="mm²/s"
    )


def restored(paths):
    slices = [pydicom.dcmread(path) for path in paths]
    stored, first = np.stack([one.pixel_array for one in slices]), slices[0]
    values = stored * float(first.RescaleSlope) + float(first.RescaleIntercept)
    return np.where(stored == first.get("PixelPaddingValue", -1), np.nan, values)


@pytest.fixture
def dwi(tmp_path):
    write(tmp_path / "in", images(SIGNAL, B, PatientName="Müller^Zoë", SpecificCharacterSet="ISO_IR 100"))
    return read_dwi(tmp_path / "in")


@pytest.mark.parametrize("scale", [1e-30, -1.234567e-7, 3e-3, 1, 7e4, 1e30])
@pytest.mark.parametrize("offset", [0, 0.4])
def test_values_survive_rescaling(scale, offset, dwi, tmp_path):
    values = ((np.random.default_rng(0).random(dwi.shape) - offset) * scale).astype(np.float32)
    values[0, 0, :2] = np.nan, 0
    paths = exported(dwi, values, tmp_path / "out")
    np.testing.assert_allclose(restored(paths), values, rtol=0, atol=abs(scale) / 125_000)
    assert abs(restored(paths)[0, 0, 1]) <= abs(scale) * 1e-15
    decimals = [e for e in pydicom.dcmread(paths[-1]) if e.VR == "DS" and e.VM]
    assert max(len(str(x)) for e in decimals for x in (e.value if e.VM > 1 else [e.value])) <= 16


@pytest.mark.parametrize(
    "values", [SIGNAL[0], SIGNAL[0] > 2000, SIGNAL[0] * 0.0, SIGNAL[0] * np.nan, -1.0 * SIGNAL[0]]
)
def test_whole_numbers_and_empty_maps_are_exact(values, dwi, tmp_path):
    np.testing.assert_array_equal(restored(exported(dwi, values, tmp_path / "out")), values)


@pytest.mark.parametrize("form", ["classic", "enhanced", "mosaic", "stations"])
def test_the_series_joins_the_study_and_is_not_read_as_an_image(form, tmp_path):
    datasets = images(SIGNAL, B, vendor="standard", orientation=OBLIQUE, origin=(-100.123456, 7, 8))
    if form == "stations":
        datasets = images(SIGNAL, B) + images(SIGNAL, B, series=2, origin=(2, 0, 25))
    write(tmp_path, {"enhanced": enhanced, "mosaic": lambda d: mosaics(d, 3)}.get(form, list)(datasets))
    dwi = read_dwi(tmp_path)
    paths = exported(dwi, dwi.signal[0] * 1e-6, tmp_path / "out")
    header = pydicom.dcmread(paths[0])
    for keyword in ("PatientID", "PatientName", "StudyInstanceUID", "FrameOfReferenceUID", "StudyDate"):
        assert header[keyword].value == datasets[0][keyword].value
    assert header.ImageType[0] == "DERIVED" and header.SeriesInstanceUID != datasets[0].SeriesInstanceUID
    assert len({pydicom.dcmread(path).SOPInstanceUID for path in paths}) == dwi.shape[0]
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path / "out")))
    np.testing.assert_allclose(sitk.GetArrayFromImage(image), dwi.signal[0] * 1e-6, atol=4e-8)
    corner = np.multiply(image.TransformIndexToPhysicalPoint((5, 3, 2)), [-1, -1, 1])
    np.testing.assert_allclose(corner, dwi.ijk_to_ras[:3] @ [5, 3, 2, 1], atol=1e-3)
    np.testing.assert_array_equal(read_dwi(tmp_path).signal, dwi.signal)
    assert "exported by OncoMRI" in str(*io.survey(tmp_path).left_out)


def test_text_keeps_its_letters_and_its_limits(dwi, tmp_path):
    paths = exported(dwi, SIGNAL[0], tmp_path / "out", "../σ\\" + "é" * 80)
    header = pydicom.dcmread(paths[0])
    assert header.PatientName == "Müller^Zoë" and paths[0].parent == tmp_path / "out"
    assert header.SeriesDescription == "../σ " + "é" * 29


def test_only_the_same_map_replaces_an_earlier_export(dwi, tmp_path):
    for values in (SIGNAL[0], SIGNAL[1], SIGNAL[0]):
        exported(dwi, values, tmp_path / "out")
    assert len(list((tmp_path / "out").iterdir())) == 6


def test_a_failure_writes_nothing(dwi, tmp_path, monkeypatch):
    def full_disk(dataset, path):
        path.touch()
        if dataset.InstanceNumber == 3:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(export, "save", full_disk)
    with pytest.raises(InputError, match="No space"):
        exported(dwi, SIGNAL[0], tmp_path / "out")
    dwi.source.dicom_files[0].write_text("no longer DICOM")
    with pytest.raises(InputError, match="names no DICOM study"):
        exported(dwi, SIGNAL[0], tmp_path / "out")
    shutil.rmtree(tmp_path / "in")
    with pytest.raises(InputError, match="not found"):
        exported(dwi, SIGNAL[0], tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dicom3tools is not installed")
@pytest.mark.parametrize(
    "case",
    [
        "siemens_vb17_mosaic_no_csa",
        "siemens_xa30_enhanced",
        "philips_enhanced",
        "ge_mr29_dti",
        "canon_v60_oblique",
        "uih_grid",
    ],
)
def test_dciodvfy_finds_no_error(case, tmp_path):
    dwi = read_dwi(scanner_case(case)[0])
    values = np.where(dwi.signal[0, :1] > 50, dwi.signal[0, :1] * 1e-6 - 1e-4, np.nan)
    result = subprocess.run(["dciodvfy", *exported(dwi, values, tmp_path)], capture_output=True, text=True)
    assert "MRImage" in result.stderr
    assert not [line for line in result.stderr.splitlines() if line.startswith("Error")]
