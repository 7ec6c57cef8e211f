"""The least-squares and likelihood fits, against scipy and against plain loops."""

import numpy as np
import pytest
from ivim.reference import B, model, parameters, rician_cost, scipy_fit, scipy_mle, workload
from scipy.optimize import minimize_scalar
from scipy.special import i0e, i1e

from oncomri import DWISeries, ivim
from oncomri.ivim.rician import bessel_ratio

ALL = ("d", "f", "d_star", "s0")
REPEATED = np.repeat([5, 20, 50, 100, 300, 800.0], [4, 1, 2, 1, 3, 5])
CASES = [(B, 20, "pancreas"), (B, 50, "default"), (REPEATED, 10, "default")]


def voxels(dwi):
    return dwi.signal[:, 0, 0].T.astype(float)


def squares(b, y, values):
    return np.sum((model(b, *values) - y) ** 2)


@pytest.mark.parametrize("method", ["free", "fixed"])
@pytest.mark.parametrize(("b", "snr", "preset"), CASES)
def test_least_squares_reaches_scipys_optimum(method, b, snr, preset):
    dwi, _ = workload(200, snr, b)
    fit = ivim.fit(dwi, method, bounds=preset)
    ratios = [
        squares(b, y, ours) / squares(b, y, scipy_fit(b, y, fit.bounds, fit.fixed_d_star))
        for y, ours in zip(voxels(dwi), parameters(fit, ALL).T, strict=True)
    ]
    assert np.mean(np.array(ratios) <= 1 + 1e-4) >= 0.99


@pytest.mark.parametrize(("b", "snr", "preset"), CASES)
def test_mle_reaches_scipys_optimum(b, snr, preset):
    dwi, _ = workload(100, snr, b)
    fit = ivim.fit(dwi, "mle", bounds=preset, noise=1 / snr)
    excess = [
        rician_cost(ours, b, y, 1 / snr) - rician_cost(scipy_mle(b, y, fit.bounds, 1 / snr), b, y, 1 / snr)
        for y, ours in zip(voxels(dwi), parameters(fit, ALL).T, strict=True)
    ]
    assert np.mean(np.array(excess) <= 1e-3) >= 0.99


def test_mle_finds_the_noise_and_removes_the_bias_of_its_floor():
    b = np.repeat([0, 20, 50, 100, 200, 500, 800, 1000.0], 8)
    dwi, truth = workload(1000, 10, b, ((2e-3, 2.5e-3), (0.2, 0.3), (0.03, 0.08)))
    mle, free = ivim.fit(dwi, "mle"), ivim.fit(dwi, "free")
    assert mle.noise == pytest.approx(0.1, rel=0.1)
    assert np.median(free.d / truth[0]) < 0.85
    assert np.median(mle.d / truth[0]) == pytest.approx(1, abs=0.06)
    assert np.median(ivim.fit(dwi, "mle", noise=0.1).d / truth[0]) == pytest.approx(1, abs=0.03)


def test_bessel_ratio():
    z = np.append(0, np.geomspace(1e-4, 1e7, 500)).astype(np.float32)
    assert bessel_ratio(z) == pytest.approx(i1e(z) / i0e(z), abs=1e-6)


def plain_adaptive(y, bounds):
    fits = []
    for cutoff in B[1:-1]:
        above = cutoff <= B
        d = np.clip(-np.polyfit(B[above], np.log(y[above]), 1)[0], *bounds.d)
        f = np.clip(1 - np.exp(np.mean(np.log(y[above]) + d * B[above])) / y[0], *bounds.f)
        grid = np.geomspace(*bounds.d_star, 40)
        near = ((model(B[:, None], d, f, grid, y[0]) - y[:, None]) ** 2).sum(axis=0).argmin()
        best = minimize_scalar(
            lambda d_star, d=d, f=f: squares(B, y, (d, f, d_star, y[0])),
            bounds=grid[[max(near - 1, 0), min(near + 1, 39)]],
            options={"xatol": 1e-7},
        )
        fits.append((best.fun, d, f, best.x))
    return min(fits)


@pytest.mark.parametrize("snr", [20, 100])
def test_adaptive_is_the_best_segmented_fit(snr):
    dwi, _ = workload(100, snr)
    fit = ivim.fit(dwi, "adaptive")
    least, *plain = np.array([plain_adaptive(y, fit.bounds) for y in voxels(dwi)]).T
    ours = [squares(B, y, values) for y, values in zip(voxels(dwi), parameters(fit, ALL).T, strict=True)]
    assert ours == pytest.approx(least, rel=0.005)
    assert np.isclose(parameters(fit), plain, rtol=0.01, atol=1e-6).all(axis=0).mean() >= 0.95


@pytest.mark.parametrize("method", ["free", "fixed", "adaptive"])
def test_averages_weigh_as_repeats_do(method):
    dwi, _ = workload(200, 30, REPEATED)
    b, counts = np.unique(REPEATED, return_counts=True)
    means = np.array([dwi.signal[value == REPEATED].mean(axis=0) for value in b])
    averaged, repeated = ivim.fit(DWISeries(means, b, averages=counts), method), ivim.fit(dwi, method)
    assert np.isclose(averaged.d, repeated.d, atol=2e-6).mean() >= 0.98
    assert np.isclose(averaged.f, repeated.f, atol=2e-3).mean() >= 0.98


@pytest.mark.parametrize("method", ivim.METHODS)
def test_the_residual_is_that_of_the_maps(method):
    dwi, _ = workload(50, 30, REPEATED)
    fit = ivim.fit(dwi, method)
    misfit = ivim.signal(REPEATED, fit.d, fit.f, fit.d_star, fit.s0) - dwi.signal
    assert fit.residual == pytest.approx(np.sqrt(np.mean(misfit**2, axis=0)), rel=1e-3)
