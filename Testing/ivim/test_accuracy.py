"""Known parameters: without noise, on the peers' workload, on other protocols, and in a lesion."""

import numpy as np
import pytest
from ivim.reference import RANGES, B, acquire, coverage, organ_with_lesion, parameters, rmse, workload

from oncomri import DWISeries, ivim, phantoms

PROTOCOLS = {
    "the paper's": B,
    "unequal repeats": np.repeat([0, 10, 25, 50, 100, 200, 500.0], [10, 3, 1, 3, 2, 3, 6]),
    "no b = 0": np.array([5, 10, 20, 30, 50, 75, 150, 250, 600, 700, 800.0]),
    "unsorted": np.array([800, 0, 15, 400, 40, 1000, 90, 200.0]),
    "five": np.array([0, 30, 100, 400, 800.0]),
    "four": np.array([0, 50, 200, 800.0]),
}
TISSUES = {
    "pancreas": RANGES,
    "brain": ((0.5e-3, 1e-3), (0.01, 0.1), (0.006, 0.03)),
    "liver": ((0.8e-3, 1.4e-3), (0.2, 0.45), (0.05, 0.25)),
    "anything": ((0.2e-3, 3.2e-3), (0, 0.7), (0.008, 0.3)),
}


@pytest.mark.parametrize("method", ivim.METHODS)
@pytest.mark.parametrize("protocol", list(PROTOCOLS)[:4])
def test_recovers_curves_without_noise(method, protocol):
    b = PROTOCOLS[protocol]
    _, truth = workload(100, 1, b, ((0.3e-3, 2.5e-3), (0.05, 0.5), (0.03, 0.1)))
    if method == "fixed":
        truth[2] = ivim.DEFAULT_D_STAR
    fit = ivim.fit(DWISeries(ivim.signal(b, *truth, 700)[:, None, None], b), method)
    # Some perfusion is left above every cutoff.
    tolerance = 0.02 if method == "adaptive" else 0.005
    assert parameters(fit) == pytest.approx(truth, rel=tolerance)
    assert fit.s0 == pytest.approx(700, rel=tolerance)


@pytest.mark.parametrize(("snr", "limits"), [(20, (2.6e-4, 0.06, 0.028)), (50, (1.2e-4, 0.029, 0.021))])
def test_auto_on_the_peers_workload(snr, limits):
    dwi, truth = workload(10_000, snr)
    fit = ivim.fit(dwi)
    assert (rmse(fit, truth) <= limits).all()
    assert coverage(fit, truth) == pytest.approx(0.94, abs=0.04)
    assert fit.noise == pytest.approx(1 / snr, rel=0.03)
    low, high = fit.interval("s0")
    assert np.mean((low <= 1) & (high >= 1)) == pytest.approx(0.94, abs=0.04)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    ("tissue", "snr"), [("pancreas", 10), ("brain", 40), ("liver", 25), ("anything", 100)]
)
def test_auto_beats_least_squares_elsewhere(protocol, tissue, snr):
    dwi, truth = workload(1000, snr, PROTOCOLS[protocol], TISSUES[tissue])
    fit = ivim.fit(dwi)
    assert (rmse(fit, truth) < rmse(ivim.fit(dwi, "free"), truth)).all()
    assert coverage(fit, truth).min() > 0.88
    assert fit.noise == pytest.approx(1 / snr, rel=0.3)


@pytest.mark.parametrize("tissue", ["pancreas", "brain"])
def test_without_b_0_auto_invents_no_perfusion_that_is_too_fast_to_see(tissue):
    dwi, truth = workload(3000, 25, PROTOCOLS["no b = 0"], TISSUES[tissue])
    bias = np.mean(parameters(ivim.fit(dwi)) - truth, axis=1)
    assert (np.abs(bias) < (0.3e-4, 0.015, 0.01)).all()


@pytest.mark.parametrize("count", [1, 3, 20])
def test_a_few_voxels_are_not_learnt_by_heart(count):
    exams = [workload(count, 20, seed=seed) for seed in range(max(60 // count, 10))]
    fits = [(ivim.fit(dwi), ivim.fit(dwi, "free"), truth) for dwi, truth in exams]
    auto, free = np.mean([(rmse(a, truth) ** 2, rmse(b, truth) ** 2) for a, b, truth in fits], axis=0)
    assert (auto < 0.8 * free).all()
    assert np.mean([coverage(fit, truth) for fit, _, truth in fits], axis=0).min() > 0.88


def test_no_uncertainty_is_claimed_without_a_residual():
    dwi, truth = workload(1, 1e9, PROTOCOLS["four"])
    for method in ("auto", "free"):
        fit = ivim.fit(dwi, method)
        assert parameters(fit) == pytest.approx(truth, rel=0.05)
        assert np.isnan(fit.interval("f")).all()
        assert ivim.fit(dwi, method, noise=0.01).f_sd > 0.005


@pytest.mark.parametrize("method", ["free", "adaptive", "mle", "bayesian-log", "bayesian-lin"])
def test_intervals_of_the_other_methods(method):
    dwi, truth = workload(2000, 100, ranges=((0.8e-3, 2.5e-3), (0.1, 0.35), (0.015, 0.1)))
    assert coverage(ivim.fit(dwi, method), truth) == pytest.approx(0.94, abs=0.04)


@pytest.mark.parametrize(("snr", "voxels"), [(20, 5000), (20, 200_000), (50, 200_000)])
def test_a_small_lesion_keeps_its_values(snr, voxels):
    dwi, lesion = organ_with_lesion(voxels, snr)
    auto, gaussian = ivim.fit(dwi, mask=lesion), ivim.fit(dwi, "bayesian-log", lesion)
    assert auto.d[lesion].mean() == pytest.approx(0.7e-3, rel=0.07)
    assert auto.f[lesion].mean() == pytest.approx(0.04, abs=0.025)
    assert gaussian.f[lesion].mean() > 0.15


def test_noise_that_varies_across_the_image():
    (quiet, truth), (noisy, _) = workload(2000, 100), workload(2000, 20)
    fit = ivim.fit(DWISeries(np.concatenate([quiet.signal, noisy.signal], axis=3), B))
    errors = np.abs(fit.d.reshape(2, -1) - truth[0])
    assert np.mean(errors < 1.96 * fit.d_sd.reshape(2, -1), axis=1).min() > 0.88
    assert np.sqrt(np.mean(errors[0] ** 2)) < 1.1 * rmse(ivim.fit(quiet), truth)[0]


@pytest.mark.parametrize("repeats", [[30] + 8 * [6], 9 * [3], [4, 1, 1, 2, 2, 1, 3, 3, 3]])
def test_pulsating_blood_does_not_discredit_the_quiet_images(repeats):
    b, random = np.repeat([0, 10, 25, 50, 100, 200, 300, 400, 500.0], repeats), np.random.default_rng(0)
    _, truth = workload(2000, 1, ranges=((0.8e-3, 2.5e-3), (0.02, 0.5), (0.02, 0.2)))
    d, f, d_star = truth
    blood = ivim.signal(b, d, 1, d_star, f) * random.normal(1, 0.6, (len(b), len(d)))
    real, imaginary = random.normal(0, 0.05, (2, *blood.shape))
    dwi = DWISeries(np.hypot(blood + ivim.signal(b, d, 0, d_star, 1 - f) + real, imaginary)[:, None, None], b)
    fit = ivim.fit(dwi)
    assert (rmse(fit, truth) < 0.85 * rmse(ivim.fit(dwi, "free"), truth)).all()
    # f rests on b = 0, the most restless, and three images say little of its scatter.
    assert coverage(fit, truth).min() > 0.85


@pytest.mark.parametrize("magnitude", [True, False])
def test_the_noise_floor_is_removed_only_from_magnitudes(magnitude):
    b = np.repeat([0, 20, 50, 100, 200, 500, 800, 1000.0], 4)
    truth = np.tile([[2.3e-3], [0.2], [0.05]], 2000)
    real = ivim.signal(b, *truth) + np.random.default_rng(0).normal(0, 1 / 12, (len(b), 2000))
    dwi = acquire(truth, 12, b) if magnitude else DWISeries(real[:, None, None], b)
    assert ivim.fit(dwi).d.mean() == pytest.approx(2.3e-3, rel=0.04)


def test_the_pancreas_phantom():
    phantom = phantoms.pancreas((8, 48, 64))
    fit = ivim.fit(phantom.dwi, mask=phantom.labels > 0)
    assert fit.noise == pytest.approx(20, rel=0.03)
    for tissue in ("liver", "spleen", "kidney", "pancreas", "tumour"):
        region = phantom.region(tissue)
        # The prior draws the small pancreas up to 4% towards the large liver.
        assert fit.d[region].mean() == pytest.approx(phantom.d[region].mean(), rel=0.05)
        assert fit.f[region].mean() == pytest.approx(phantom.f[region].mean(), abs=0.02)


def test_the_phantoms_rescans_and_patients():
    first, rescan, other = (
        phantoms.pancreas((2, 24, 32), **options) for options in ({}, {"seed": 1}, {"patient": 1})
    )
    assert np.array_equal(first.f, rescan.f, equal_nan=True)
    assert not np.array_equal(first.dwi.signal, rescan.dwi.signal)
    assert not np.array_equal(first.f, other.f, equal_nan=True)
