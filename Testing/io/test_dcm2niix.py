"""dcm2niix as an oracle: its output, placed by nibabel, against the same DICOM read directly."""

import shutil
import subprocess

import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.dicom_writer import AXIAL, CORONAL, SAGITTAL, images, noise, write
from support.shared_data import scanner_case

from oncomri import read_dce, read_dwi

pytestmark = pytest.mark.skipif(not shutil.which("dcm2niix"), reason="dcm2niix is not installed")


def convert(folder, out, series):
    subprocess.run(["dcm2niix", "-o", out, "-f", "%s", folder], check=True, capture_output=True)
    return out / f"{series}.nii"


def upright(signal, ijk_to_ras):
    image = nibabel.as_closest_canonical(nibabel.Nifti1Image(signal.T.astype(np.float32), ijk_to_ras))
    return image.get_fdata().T, image.affine


def check_images(ours, converted, path, order=slice(None)):
    image = nibabel.load(path)
    np.testing.assert_allclose(converted.signal, image.get_fdata().T, rtol=1e-6)
    np.testing.assert_allclose(converted.ijk_to_ras, image.affine, atol=1e-4)
    mine, theirs = upright(ours.signal, ours.ijk_to_ras), upright(converted.signal[order], image.affine)
    np.testing.assert_allclose(mine[0], theirs[0], rtol=1e-5)
    np.testing.assert_allclose(mine[1], theirs[1], atol=5e-3)


def check_diffusion(folder, path):
    ours, converted = read_dwi(folder), read_dwi(path)
    order = np.argsort(converted.bvalues, kind="stable")
    check_images(ours, converted, path, order)
    np.testing.assert_allclose(ours.bvalues, converted.bvalues[order], atol=1e-2)
    assert (ours.directions is None) == (converted.directions is None)
    if ours.directions is not None:
        theirs = converted.directions[order]
        # A gradient and its opposite weight alike.
        signs = np.sign((ours.directions * theirs).sum(axis=1, keepdims=True))
        np.testing.assert_allclose(ours.directions, signs * theirs, atol=2e-3)


@pytest.mark.parametrize(
    "case",
    [
        *("siemens_vd11_prostate", "siemens_xa30_enhanced", "ge_mr29_dti", "canon_v60_oblique", "uih_grid"),
        *("philips_r5_isotropic", "philips_r2_private_b", "philips_enhanced"),
    ],
)
def test_real_diffusion(case, tmp_path):
    folder, expected = scanner_case(case)
    check_diffusion(folder, convert(folder, tmp_path, expected["series"][0]))


def test_real_dynamic(tmp_path):
    folder, expected = scanner_case("siemens_vb17_prostate_dce")
    path = convert(folder, tmp_path, expected["series"][0])
    ours, converted = read_dce(folder), read_dce(tmp_path)
    check_images(ours, converted, path)
    assert (converted.tr, converted.flip_angle) == (ours.tr, ours.flip_angle)
    assert converted.times[-1] == pytest.approx(ours.times[-1], abs=0.01)


@pytest.mark.parametrize("phase", ["COL", "ROW"])
@pytest.mark.parametrize("plane", [AXIAL, CORONAL, SAGITTAL], ids=["axial", "coronal", "sagittal"])
@pytest.mark.parametrize("vendor", ["siemens", "ge", "philips", "canon", "uih"])
def test_gradients_in_every_plane(vendor, plane, phase, tmp_path):
    gradients = [(0, 0, 0), *Rotation.from_rotvec([0.4, 0.7, -0.5]).as_matrix()]
    orientation = Rotation.from_rotvec([0.1, -0.2, 0.15]).apply(np.reshape(plane, (2, 3))).ravel()
    own = {"vendor": vendor, "gradients": gradients, "orientation": orientation}
    write(
        tmp_path / "in",
        images(noise(4, 3, 4, 6), [0, 800, 800, 800], InPlanePhaseEncodingDirection=phase, **own),
    )
    check_diffusion(tmp_path / "in", convert(tmp_path / "in", tmp_path, 1))
