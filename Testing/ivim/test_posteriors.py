"""Both Bayesian fits against a plain sampler, in units of the posterior's SD."""

import numpy as np
import pytest
from ivim.reference import B, acquire, parameters, sample_posterior, transformed, workload
from scipy.special import expit

from oncomri import ivim

VOXELS = 20
# From the fits' inner scales, where D and D* are in 10⁻³ mm²/s.
TO_MM2_PER_S = np.log([1e-3, 1, 1e-3])


def draws_for(dwi, truth, bounds, prior=None):
    return sample_posterior(B, dwi.signal[:, 0, 0, :VOXELS].astype(float), bounds, truth[:, :VOXELS], prior)


def assert_agree(means, sds, draws):
    distance = np.abs(means - draws.mean(axis=1)) / draws.std(axis=1)
    assert np.median(distance, axis=1).max() < 0.06
    # A few posteriors have a narrow peak at a low D* beside a plateau.
    assert np.quantile(distance, 0.9) < 0.15
    assert distance.max() < 0.6
    assert np.median(sds / draws.std(axis=1), axis=1) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("snr", "preset"), [(15, "default"), (50, "pancreas"), (1000, "default")])
def test_bayesian_lin(snr, preset):
    dwi, truth = workload(VOXELS, snr)
    fit = ivim.fit(dwi, "bayesian-lin", bounds=preset)
    sds = parameters(fit, ("d_sd", "f_sd", "d_star_sd"))
    assert_agree(parameters(fit), sds, draws_for(dwi, truth, fit.bounds))


@pytest.mark.parametrize("snr", [15, 50, 1000])
def test_bayesian_log(snr):
    dwi, truth = workload(500, snr)
    fitter = ivim.Fitter(dwi, "bayesian-log")
    fit, prior = fitter.fit(), fitter._solver.prior
    d, f, d_star = means = parameters(fit)[:, :VOXELS]
    sds = parameters(fit, ("d_sd", "f_sd", "d_star_sd"))[:, :VOXELS] / [d, f * (1 - f), d_star]
    draws = draws_for(dwi, truth, fit.bounds, (prior.mean + TO_MM2_PER_S, prior.covariance))
    assert_agree(transformed(means), sds, draws)


def test_bayesian_log_learns_the_gaussian_that_made_the_voxels():
    mean, sd = transformed([1.2e-3, 0.2, 0.04]), np.array([0.25, 0.5, 0.4])
    correlation = np.array([[1, 0.5, 0], [0.5, 1, -0.3], [0, -0.3, 1]])
    x = np.random.default_rng(0).multivariate_normal(mean, correlation * np.outer(sd, sd), 2000).T
    prior = ivim.Fitter(acquire((np.exp(x[0]), expit(x[1]), np.exp(x[2])), 50), "bayesian-log")._solver.prior
    learnt_sd = np.sqrt(np.diag(prior.covariance))
    assert prior.mean + TO_MM2_PER_S == pytest.approx(mean, abs=0.06)
    assert learnt_sd == pytest.approx(sd, rel=0.15)
    assert prior.covariance / np.outer(learnt_sd, learnt_sd) == pytest.approx(correlation, abs=0.15)


def test_marginal_modes_lie_where_the_draws_are_densest():
    dwi, truth = workload(VOXELS, 50)
    fit = ivim.fit(dwi, "bayesian-lin", bounds="pancreas", modes=True)
    draws = draws_for(dwi, truth, fit.bounds)[:, ::4]
    width = 0.2 * draws.std(axis=1, keepdims=True)

    def density(at):
        return (np.abs(draws - at[:, None]) < width).mean(axis=1)

    highest = np.max([density(at) for at in np.quantile(draws, np.linspace(0.02, 0.98, 25), axis=1)], axis=0)
    assert np.median(density(parameters(fit)) / highest, axis=1).min() > 0.9
