"""OSIPI's simulated curves, six real abdomens and a spinal cord."""

import json

import nibabel
import numpy as np
import pytest
from ivim.reference import abdomen, held_out_error, parameters
from support.shared_data import shared_data

from oncomri import DWISeries, ivim

# D, f and D* of a fit to each volunteer's mean liver signal, from the data's README.
LIVERS = {
    1: (0.97e-3, 0.28, 0.08),
    2: (1.01e-3, 0.33, 0.13),
    3: (1.11e-3, 0.36, 0.14),
    4: (1.35e-3, 0.33, 0.22),
    5: (1.11e-3, 0.24, 0.12),
    6: (1.30e-3, 0.34, 0.24),
}


def volunteer(number):
    return abdomen(shared_data("ivim", "abdomen_invivo", f"volunteer{number}.mat"))


@pytest.mark.parametrize("method", ivim.METHODS)
@pytest.mark.parametrize("name", ["generic", "generic_brain"])
@pytest.mark.parametrize("alone", [False, True])
def test_osipi(method, name, alone):
    tissues = json.loads(shared_data("ivim", "osipi", f"{name}.json").read_text("utf-8"))
    b = tissues.pop("config")["bvalues"]
    signal = np.array([tissue["data"] for tissue in tissues.values()]).T[:, None, None]
    truth = np.array([[tissue[key] for tissue in tissues.values()] for key in ("D", "f", "Dp")])
    exams = np.split(signal, signal.shape[3] if alone else 1, axis=3)
    found = np.hstack([parameters(ivim.fit(DWISeries(exam, b), method)) for exam in exams])
    if method == "fixed":
        # It assumes a D* near its own.
        found, truth = (values[:2, np.abs(np.log(truth[2] / 0.07)) < 0.4] for values in (found, truth))
    else:
        assert (np.abs(found - truth) <= np.array([[5e-4], [0.2], [0.1]]) + 0.1 * truth).all()
        # Where D* is near D, even this SNR does not part the two.
        found, truth = (values[:, truth[2] > 5 * truth[0]] for values in (found, truth))
    assert found == pytest.approx(truth, rel=0.06)


@pytest.mark.parametrize("number", LIVERS)
def test_liver_values(number):
    dwi, _, organs = volunteer(number)
    liver, (d, f, d_star) = organs == 2, LIVERS[number]
    for method in ivim.METHODS:
        fit = ivim.fit(dwi, method, liver, fixed_d_star=d_star)
        assert np.median(fit.d[liver]) == pytest.approx(d, rel=0.2), method
        assert np.median(fit.f[liver]) == pytest.approx(f, abs=0.06), method
        if method == "auto":
            assert np.median(fit.d_star[liver]) == pytest.approx(d_star, rel=0.3)
    mean = ivim.fit(DWISeries(dwi.signal[:, liver].mean(axis=1).reshape(-1, 1, 1, 1), dwi.bvalues), "free")
    assert parameters(mean)[:, 0] == pytest.approx(LIVERS[number], rel=0.06)


@pytest.mark.parametrize("number", LIVERS)
def test_auto_predicts_unseen_images_at_least_as_well_as_any_other_method(number):
    dwi, mask, _ = volunteer(number)
    errors = {method: held_out_error(dwi, mask, method) for method in ivim.METHODS}
    assert errors.pop("auto") <= min(errors.values())


def test_auto_also_beats_free_on_a_random_half():
    dwi, mask, _ = volunteer(5)
    order = np.random.default_rng(1).permutation(len(dwi.bvalues))
    shuffled = DWISeries(dwi.signal[order], dwi.bvalues[order])
    assert held_out_error(shuffled, mask, "auto") <= held_out_error(shuffled, mask, "free")


def test_a_voxel_of_uneven_scatter_does_not_move_with_the_mask():
    dwi, mask, _ = volunteer(1)
    fitter, random = ivim.Fitter(dwi), np.random.default_rng(0)
    whole = fitter.fit(mask, threads=1)
    for count in (1, 2, 17, 500):
        part = np.zeros_like(mask)
        part.flat[random.choice(np.flatnonzero(mask), count, replace=False)] = True
        for quantity, values in fitter.fit(part, threads=2).maps().items():
            assert np.array_equal(values[part], whole.maps()[quantity][part])


def test_a_spinal_cord_without_b_0():
    def volume(name):
        return nibabel.load(shared_data("ivim", "spinal_cord_invivo", f"{name}.nii.gz")).get_fdata().T

    dwi = DWISeries(volume("dwi_rl"), np.loadtxt(shared_data("ivim", "spinal_cord_invivo", "bval_rl.txt")))
    # The authors' mask holds fluid too, where their bounds decide the values.
    cord = (volume("cord_seg_dilated") > 0) & (dwi.signal[-1] > 0.5 * dwi.signal[0])
    fit = ivim.fit(dwi, mask=cord)
    assert fit.fitted[cord].all()
    assert np.median(fit.d[cord]) == pytest.approx(np.median(volume("D_map")[cord]), abs=1e-4)
    assert np.median(fit.f[cord]) == pytest.approx(np.median(volume("Fivim_map")[cord]), abs=0.06)
    assert np.median(fit.s0[cord]) == pytest.approx(np.median(volume("S0_map")[cord]), rel=0.05)
