"""The liver phantom against its truth, and two real exams, with no options."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.dce_data import frames, madym, moved
from support.shared_data import scanner_case

import oncomri
from oncomri import dce
from oncomri.phantoms.liver import liver

SHAPE = (8, 64, 64)


@pytest.fixture(scope="module")
def abdomen():
    return madym()


@pytest.fixture(scope="module")
def prostate():
    return oncomri.read_dce(scanner_case("siemens_vb17_prostate_dce")[0])


@pytest.mark.parametrize(("visit", "aif"), [(1, "parker"), (2, "parker"), (1, "auto"), (2, "auto")])
def test_the_phantom_gives_its_truth(visit, aif):
    phantom = liver(SHAPE, visit)
    fitter = dce.Fitter(phantom.exam, aif=aif)
    fit = fitter.fit()
    assert fitter.arrival == pytest.approx(phantom.arrival, abs=0.2)
    assert fit.fitted[phantom.labels > 0].mean() > 0.999 and fit.fitted[phantom.labels == 0].mean() < 0.01
    assert aif == "parker" or phantom.region("aorta")[fitter.artery].all()
    for tissue in ("rim", "liver", "muscle"):
        inside = phantom.region(tissue)
        for name in ("ktrans", "ve", "t1"):
            gain = np.median((getattr(fit, name) / getattr(phantom, name).clip(1e-9))[inside])
            assert gain == pytest.approx(1, abs=0.05), (tissue, name)
        assert abs(np.median((fit.delay - phantom.delay)[inside])) < 0.6

    table = dce.segment_table(fit, phantom.tumours.items())
    rims = [mask & phantom.region("rim") for mask in phantom.tumours.values()]
    assert_allclose(table["Median Ktrans (1/min)"], [np.median(phantom.ktrans[rim]) for rim in rims], 0.08)
    cores = [100 * phantom.region("core")[mask].mean() for mask in phantom.tumours.values()]
    assert_allclose(table["Non-enhancing (%)"], cores, atol=2)


def test_the_phantom_is_seeded():
    first, again, other = (liver((4, 24, 24), seed=seed).exam.signal for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert (first != other).mean() > 0.5
    with pytest.raises(oncomri.InputError, match="visits 1 and 2"):
        liver(visit=3)


def test_the_abdominal_tumour(abdomen):
    series, tumour = abdomen
    fit = dce.fit(series, tumour)
    assert 28 < fit.found["arrival"] < 35 and fit.fitted[tumour].all() and not fit.notes
    assert np.median(fit.t1[tumour]) == pytest.approx(926, rel=0.01)
    table = dce.segment_table(fit, [("Tumour", tumour)])
    # The data's README has these for a relaxivity of 3.4.
    found = [table[f"Median {name}"][0] * 4.5 / 3.4 for name in ("Ktrans (1/min)", "ve", "vp")]
    assert_allclose(found, (0.23, 0.59, 0.04), atol=0.025)


def test_the_aorta_is_found(abdomen):
    series, tumour = abdomen
    fitter = dce.Fitter(series, aif="auto")
    assert np.abs(np.argwhere(fitter.artery)[:, 1:] - (34, 50)).max() <= 3
    assert "poor quality" not in " ".join(fitter.notes)
    assert 0.15 < np.median(fitter.fit(tumour).ktrans[tumour]) < 0.3


def test_the_prostate(prostate):
    fit = dce.fit(prostate)
    gland, muscle = np.s_[1:4, 70:90, 70:90], np.s_[1:4, 120:140, 110:140]
    assert prostate.times[6] < fit.found["arrival"] < prostate.times[8] and not fit.notes
    assert fit.fitted[gland].all() and fit.enhancing[gland].mean() > 0.95
    assert 0.05 < np.median(fit.ktrans[gland]) < 0.4 and 0.15 < np.median(fit.ve[gland]) < 0.5
    assert np.median(fit.r_squared[gland]) > 0.85
    assert np.nanmedian(fit.ktrans[muscle]) < np.median(fit.ktrans[gland]) / 5


def test_the_femoral_artery_is_found_and_judged_poor(prostate):
    fitter = dce.Fitter(prostate, aif="auto")
    assert fitter.artery[3, 41, 123] and "poor quality" in fitter.notes[-1]


@pytest.mark.parametrize(
    ("change", "tolerance"),
    [
        (lambda series: moved(series, 1), 1),
        (lambda series: moved(series, 3), 1),
        (lambda series: frames(series, np.s_[:20]), 1),
        (lambda series: frames(series, np.s_[3:]), 1),
        (lambda series: frames(series, np.s_[::3]), 4),
        (lambda series: frames(series, np.s_[::6]), 2),
    ],
    ids=["moved at once", "moved later", "cut short", "short baseline", "sparse", "slow"],
)
def test_arrival_in_altered_real_exams(abdomen, prostate, change, tolerance):
    for series in (abdomen[0], prostate):
        assert dce.Fitter(change(series)).arrival == pytest.approx(31.1, abs=tolerance)


@pytest.mark.parametrize("kept", [np.s_[7:], np.s_[8:], np.s_[12:], np.s_[25:]], ids=str)
def test_real_exams_without_their_bolus_are_refused(abdomen, prostate, kept):
    for series in (abdomen[0], prostate):
        with pytest.raises(oncomri.InputError, match=r"no baseline|before and after the injection"):
            dce.Fitter(frames(series, kept))
