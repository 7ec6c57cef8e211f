"""The Tofts fit against known parameters and against scipy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.tofts_oracle import PAPER_TIMES, curve, fine, population, scipy_fit, simulate

from oncomri import InputError, dce
from oncomri.dce import kinetics

PARAMETERS = ("ktrans", "ve", "vp", "delay")
CLOCKS = {
    "even": PAPER_TIMES,
    "fast then slow": np.r_[np.arange(0, 90, 2.0), np.arange(90, 500, 15.0)],
    "jittered": np.cumsum(np.random.default_rng(0).uniform(1, 6, 90)),
    "with a pause": np.r_[np.arange(0, 120, 3.0), np.arange(260, 400, 3.0)],
}


def parameters(fit, suffix=""):
    return np.array([getattr(fit, name + suffix) for name in PARAMETERS], float)


def rmse(values, truth):
    return np.sqrt(np.mean((values - truth) ** 2, axis=-1))


@pytest.mark.parametrize("times", CLOCKS.values(), ids=CLOCKS)
def test_known_parameters_come_back(times):
    curves, truth = simulate(200, 0, times, low=(0.02, 0.1, 0.005, -4), high=(1, 0.8, 0.2, 19))
    fit = dce.fit_tofts(curves, times, population)
    assert_allclose(fit.ktrans, truth[0], rtol=0.01, atol=1e-4)
    assert_allclose(fit.ve, truth[1], rtol=0.02)
    assert_allclose(fit.vp, truth[2], atol=0.001)
    assert_allclose(fit.delay, truth[3], atol=0.1)
    assert fit.r_squared.min() > 0.9999 and not fit.at_bound.any()


@pytest.mark.parametrize("times", CLOCKS.values(), ids=CLOCKS)
def test_the_forward_model(times):
    for values in ((0.3, 0.4, 0.05, 3.3), (2, 0.15, 0, -4), (0.01, 0.9, 0.3, 18)):
        expected = curve(times, *fine(times, population, 0.01), *values)
        assert_allclose(dce.tofts(times, population, *values), expected, atol=3e-4)


@pytest.mark.parametrize("arrival", [30, 31.5, 33])
def test_an_input_known_only_at_the_frames_serves_delayed_curves(arrival):
    def plasma(times):
        return dce.parker(times, arrival) / 0.58

    curves, truth = simulate(300, 0, plasma=plasma)
    fit = dce.fit_tofts(curves, PAPER_TIMES, plasma(PAPER_TIMES))
    assert np.median(np.abs(fit.ktrans / truth[0] - 1)) < 0.02
    assert rmse(fit.delay, truth[3]) < 0.5


@pytest.mark.parametrize("noise", [0.01, 0.05, 0.2])
def test_it_finds_scipys_minimum(noise):
    curves, _ = simulate(100, noise, seed=1)
    grid = fine(PAPER_TIMES, population, 0.1)
    fit = dce.fit_tofts(curves, PAPER_TIMES, population)
    ours = np.array([curve(PAPER_TIMES, *grid, *row) for row in parameters(fit).T]).T
    theirs = [scipy_fit(values, PAPER_TIMES, *grid) for values in curves.T]
    excess = (((ours - curves) ** 2).sum(axis=0) - [2 * each.cost for each in theirs]) / noise**2
    # In χ², where 1 is a standard error.
    assert np.median(excess) < 0.01 and np.quantile(excess, 0.95) < 0.1 and excess.max() < 2
    apart = np.abs(parameters(fit) - np.array([each.x for each in theirs]).T) / parameters(fit, "_se")
    assert (np.median(apart, axis=1) < 0.05).all()
    assert_allclose(fit.rmse, rmse(ours.T, curves.T), rtol=0.02)
    assert_allclose(fit.r_squared, 1 - rmse(ours.T, curves.T) ** 2 / curves.var(axis=0), atol=0.005)


@pytest.mark.parametrize("model", dce.MODELS)
@pytest.mark.parametrize("fit_delay", [True, False])
def test_standard_errors_match_the_scatter(model, fit_delay):
    truth = (0.25, 0.35, 0.06 * (model == "extended"), 4.0 * fit_delay)
    curves, _ = simulate(1, 0, low=truth, high=truth)
    noisy = curves + np.random.default_rng(2).normal(0, 0.03, (len(curves), 3000))
    fit = dce.fit_tofts(noisy, PAPER_TIMES, population, model=model, fit_delay=fit_delay)
    assert_allclose(np.median(parameters(fit), axis=1), truth, rtol=0.01)
    assert_allclose(np.median(parameters(fit, "_se"), axis=1), parameters(fit).std(axis=1), rtol=0.07)


def test_intervals_cover_the_truth():
    curves, truth = simulate(2000, 0.05)
    fit = dce.fit_tofts(curves, PAPER_TIMES, population)
    covered = (np.abs(parameters(fit) - truth) < 1.96 * parameters(fit, "_se")).mean(axis=1)
    assert_allclose(covered, 0.94, atol=0.035)


def test_fitting_the_delay_removes_the_largest_error():
    curves, truth = simulate(500, 0.05)
    fitted, ignored = (dce.fit_tofts(curves, PAPER_TIMES, population, fit_delay=on) for on in (True, False))
    assert rmse(fitted.ktrans, truth[0]) < 0.04 < 0.06 < rmse(ignored.ktrans, truth[0])


def test_bounds_are_kept_and_flagged():
    grid = fine(PAPER_TIMES, population)
    beyond = [(0.3, 1.6, 0.05, 3), (0.2, 0.3, 0.05, 24), (0, 0, 0.6, 0), (0, 0, 0, 0), (-0.1, -0.3, 0, 0)]
    curves = np.array([curve(PAPER_TIMES, *grid, *values) for values in beyond]).T
    fit = dce.fit_tofts(curves, PAPER_TIMES, population)
    assert fit.at_bound[[0, 1, 3, 4]].all()
    assert (fit.ve[0], fit.delay[1]) == (1, 20)
    assert_allclose((fit.ktrans[2], fit.vp[2], fit.delay[2]), (0, 0.6, 0), atol=0.01)
    assert not parameters(fit)[:3, 3:].any()


def test_pure_noise_stays_in_bounds():
    fit = dce.fit_tofts(np.random.default_rng(0).normal(0, 0.1, (75, 3000)), PAPER_TIMES, population)
    low, high = np.array([[0, 0, 0, -5], [20, 1, 1, 20]])[..., None]
    assert ((parameters(fit) >= low) & (parameters(fit) <= high)).all()
    assert np.median(fit.ktrans) < 0.005 and np.isfinite(parameters(fit, "_se")).all()


def test_a_curve_that_is_not_finite_costs_only_itself():
    curves, _ = simulate(6, 0.05)
    whole = dce.fit_tofts(curves, PAPER_TIMES, population)
    curves[40, 1], curves[0, 2] = np.nan, np.inf
    fit = dce.fit_tofts(curves, PAPER_TIMES, population, mask=np.arange(6) != 3)
    assert np.isnan(parameters(fit)[:, 1:4]).all() and not fit.at_bound[1:4].any()
    assert_array_equal(parameters(fit)[:, [0, 4, 5]], parameters(whole)[:, [0, 4, 5]])


def test_threads_blocks_and_shape_change_nothing(monkeypatch):
    curves, _ = simulate(1500, 0.1)
    whole = dce.fit_tofts(curves, PAPER_TIMES, population, threads=1)
    monkeypatch.setattr(kinetics, "_BLOCK_VOXELS", 331)
    cut = dce.fit_tofts(curves.reshape(75, 30, 50), PAPER_TIMES, population, threads=3)
    alone = dce.fit_tofts(curves[:, 777], PAPER_TIMES, population)
    for name in kinetics.OUTPUTS:
        assert_array_equal(getattr(cut, name).ravel(), getattr(whole, name))
        assert getattr(alone, name) == getattr(whole, name)[777]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"times": PAPER_TIMES / 60}, "minutes"),
        ({"times": PAPER_TIMES / 15}, "minutes"),
        ({"times": PAPER_TIMES * 1000}, "milliseconds"),
        ({"times": PAPER_TIMES * 100}, "milliseconds"),
        ({"times": PAPER_TIMES[::-1]}, "must rise"),
        ({"times": PAPER_TIMES * np.nan}, "finite"),
        ({"concentration": np.ones((4, 75))}, "75 frame times for 4"),
        ({"concentration": np.ones((75, 0))}, "empty"),
        ({"concentration": np.ones(75, complex)}, "real numbers"),
        ({"concentration": np.ones(5), "times": 10 * np.arange(5)}, "6 or more frames"),
        ({"plasma": np.ones(74)}, "74 values for 75"),
        ({"plasma": np.zeros(75)}, "rise above 0"),
        ({"plasma": np.r_[np.nan, np.ones(74)]}, "finite"),
        ({"plasma": lambda times: dce.parker(times, 360)}, "before the last frame"),
        ({"model": "patlak"}, "no model"),
        ({"mask": np.ones(3)}, "shape"),
    ],
)
def test_bad_input(change, message):
    arguments = {"concentration": np.ones((75, 4)), "times": PAPER_TIMES, "plasma": population}
    with pytest.raises(InputError, match=message):
        dce.fit_tofts(**arguments | change)
