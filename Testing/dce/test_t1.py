"""T1 from flip angles, and concentration from signal."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import least_squares
from support.tofts_oracle import signal_of

from oncomri import InputError, dce
from oncomri.dce import t1 as t1_module

PROTOCOLS = [((2, 10, 20), 4), ((3, 15), 5), ((20, 2, 5, 10, 2), 3.85), ((5, 20, 45, 70), 50)]


def images(t1, angles, tr, b1=1):
    return np.array([signal_of(0, t1, angle * b1, tr) for angle in angles])


@pytest.mark.parametrize(("angles", "tr"), PROTOCOLS)
def test_known_t1_comes_back(angles, tr):
    t1 = np.geomspace(50, 6000, 60)
    fit = dce.fit_t1(images(t1, angles, tr), angles, tr)
    assert_allclose(fit.t1, t1, rtol=1e-4)
    assert_allclose(fit.m0, 10_000, rtol=1e-4)
    assert_allclose(dce.spgr_signal(10_000, t1, angles[0], tr), images(t1, angles, tr)[0])


@pytest.mark.parametrize(("angles", "tr"), PROTOCOLS)
def test_it_finds_scipys_minimum(angles, tr):
    random = np.random.default_rng(0)
    clean = images(random.uniform(200, 2500, 60), angles, tr)
    noisy = random.normal(clean, clean.max(axis=0) / 12)

    def solve(values):
        def misfit(p):
            return signal_of(0, p[0], np.array(angles), tr, p[1]) - values

        return least_squares(misfit, (1000, 1e4), bounds=((10, 0), (1e4, np.inf)), ftol=1e-12).x[0]

    apart = np.abs(dce.fit_t1(noisy, angles, tr).t1 / [solve(values) for values in noisy.T] - 1)
    # At this noise T1 itself scatters by 25%.
    assert np.median(apart) < 1e-4 and apart.max() < 0.02


@pytest.mark.parametrize("scale", [1, 100])
def test_b1_as_a_fraction_or_in_percent(scale):
    b1 = np.linspace(0.7, 1.3, 13)
    signal = images(900, (2, 10, 20), 4, b1)
    assert_allclose(dce.fit_t1(signal, (2, 10, 20), 4, b1 * scale).t1, 900, rtol=1e-4)
    assert_allclose(dce.fit_t1(signal, (2, 10, 20), 4).t1, 900 * b1**2, rtol=0.03)


def test_no_signal_is_nan_and_a_bound_is_flagged():
    fit = dce.fit_t1(np.array([[0, 0, 0], [100, np.nan, 90], [300, 10, 1], [1, 60, 200]]).T, (2, 10, 20), 4)
    assert_allclose(fit.t1, [np.nan, np.nan, 10_000, 10], rtol=1e-5)
    assert fit.at_bound.tolist() == [False, False, True, True]


def test_threads_and_blocks_change_nothing(monkeypatch):
    signal = np.random.default_rng(0).integers(1, 400, (3, 10, 101), np.int16)
    whole = dce.fit_t1(signal, (2, 10, 20), 4, threads=1)
    monkeypatch.setattr(t1_module, "_BLOCK_VOXELS", 37)
    assert_array_equal(dce.fit_t1(signal, (2, 10, 20), 4, threads=3).t1, whole.t1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"flip_angles": np.radians([2, 10, 20])}, "degrees"),
        ({"flip_angles": (2, np.nan, 20)}, "degrees"),
        ({"flip_angles": (10, 10, 10)}, "distinct"),
        ({"flip_angles": (2, 10)}, "2 flip angles for 3"),
        ({"flip_angles": None}, "flip angles"),
        ({"tr": 0.004}, "seconds"),
        ({"tr": (4, 4, 5)}, "one TR"),
        ({"tr": None}, "TR"),
        ({"b1": np.ones(5)}, "shape"),
        ({"b1": np.full(4, 900)}, "percentage"),
    ],
)
def test_bad_input_for_t1(change, message):
    with pytest.raises(InputError, match=message):
        dce.fit_t1(**{"signal": np.ones((3, 4)), "flip_angles": (2, 10, 20), "tr": 4} | change)


def test_concentration_inverts_the_signal():
    agent, t1, b1 = np.linspace(-0.05, 10, 40)[:, None], np.array([300, 1000, 2000]), np.array([0.8, 1, 1.2])
    signal, baseline = (signal_of(values, t1, 20 * b1) for values in (agent, 0))
    assert_allclose(dce.concentration(signal, baseline, t1, 20, 4, b1=b1), agent.repeat(3, 1), atol=1e-9)
    assert_allclose(dce.concentration(signal, baseline, t1, 20, 4, 9, b1), agent.repeat(3, 1) / 2, atol=1e-9)


def test_a_signal_without_a_solution_is_nan():
    brightest = 10_000 * np.sin(np.radians(20))
    signal = [0.999 * brightest, 1.001 * brightest, 50 * brightest, 0, -5]
    found = dce.concentration(signal, signal_of(0), 1000, 20, 4)
    assert np.isnan(found).tolist() == [False, True, True, True, True]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"t1": 1.2}, "not in ms"),
        ({"t1": 0}, "above 0"),
        ({"t1": None}, "T1 must be a number"),
        ({"flip_angle": 0.35}, "radians"),
        ({"flip_angle": None}, "flip angle"),
        ({"tr": 0.004}, "seconds"),
        ({"tr": None}, "TR"),
        ({"relaxivity": 0.0045}, "relaxivity"),
        ({"baseline": np.ones(9)}, "shape"),
    ],
)
def test_bad_input_for_concentration(change, message):
    arguments = {"signal": np.ones((9, 4)), "baseline": 1, "t1": 1000, "flip_angle": 20, "tr": 4}
    with pytest.raises(InputError, match=message):
        dce.concentration(**arguments | change)
