import numpy as np
import pytest
from scipy import optimize

from benchmarks.repeatability import theta_errors
from oncomri import InputError, repeatability
from oncomri.repeatability.power import restore, transform


def pairs(theta, count=102, seed=0):
    random = np.random.default_rng(seed)
    truth = transform(np.exp(random.normal(0, 0.5, count)), theta)
    return restore(truth + random.normal(0, 0.04, (2, count)), theta)


def likelihood(theta, v, r, at_mean=False):
    logs = 2 * np.log((v + r) / 2) if at_mean else np.log(v * r)
    return -len(v) / 2 * np.log(np.mean(((v**theta - r**theta) / theta) ** 2)) + (theta - 1) / 2 * logs.sum()


def optimum(*values, lowest=-5):
    return optimize.minimize_scalar(lambda theta: -likelihood(theta, *values), bounds=(lowest, 5)).x


@pytest.mark.parametrize("theta", [-1, 0, 0.2, 1, 1.5])
def test_theta_and_its_interval_follow_the_likelihood(theta):
    v, r = pairs(theta)
    fit = repeatability.fit_power(v, r)
    assert fit.theta == pytest.approx(optimum(v, r), abs=1e-3)
    assert fit.theta == pytest.approx(theta, abs=0.4)
    assert fit.interval[0] < fit.theta < fit.interval[1]
    for end in fit.interval:
        assert likelihood(fit.theta, v, r) - likelihood(end, v, r) == pytest.approx(1.92, abs=0.01)


@pytest.mark.parametrize("unit", [1e-90, 1e-3, 1e90])
def test_theta_depends_on_neither_unit_nor_order(unit):
    v, r = pairs(0.3)
    expected = repeatability.fit_power(v, r).theta
    assert repeatability.fit_power(unit * r, unit * v).theta == pytest.approx(expected, abs=1e-3)


def test_zeros_and_gaps_are_left_out_and_ties_are_kept():
    v, r = pairs(0.5)
    r[:10] = v[:10]
    fit = repeatability.fit_power([*v, 0, 0, np.nan], [*r, 0, 2, 1])
    assert (fit.zeros, fit.used.sum()) == (2, 102)
    assert fit.theta == pytest.approx(optimum(v, r), abs=1e-3)


def test_a_variable_with_zeros_takes_a_positive_power():
    v, r = pairs(-1)
    assert repeatability.fit_power([*v, 0], [*r, 1]).interval[0] > 0


def test_true_zeros_take_the_jacobian_at_the_mean():
    random = np.random.default_rng(1)
    v, r = np.maximum(random.normal(2, 2, 200) + random.normal(0, 0.6, (2, 200)), 0) ** (1 / 0.6)
    fit, kept = repeatability.fit_power(v, r, keep_zeros=True), v + r > 0
    assert fit.zeros == (~kept).sum() > 10
    assert fit.theta == pytest.approx(optimum(v[kept], r[kept], True, lowest=0.01), abs=1e-3)
    assert fit.theta == pytest.approx(0.6, abs=0.15)


def test_simulated_cohorts_give_back_their_powers():
    bias, sd, covered = theta_errors(60)
    assert (abs(bias) < 0.08).all() and (sd < 0.25).all() and (covered > 0.88).all()


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ([1, 2, 3], [2, 3, 4], "5 or more pairs"),
        ([], [], "5 or more pairs"),
        ([1, 2, 3], [2, 3], "equal length"),
        (["a"], ["b"], "lists of numbers"),
        ([1, 2, 3, 4, 5], [1, -2, 3, 4, 6], "Pair 2 holds -2"),
        ([1, 2, 3, 4, np.inf], [1, 2, 3, 4, 6], "Pair 5 holds inf"),
        ([1, 2, 3, 4, 5], [1, 2, 3, 4, 5], "no noise"),
    ],
)
def test_bad_pairs_are_refused(first, second, message):
    with pytest.raises(InputError, match=message):
        repeatability.fit_power(first, second)
