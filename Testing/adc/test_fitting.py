import numpy as np
import pytest
from scipy.ndimage import uniform_filter
from support import paper_adc
from support.exams import PAPER_B, disc, noisy_exam

from oncomri import Cancelled, DWISeries, InputError, adc
from oncomri.adc import fitting, noise

THREE_B = [50, 600, 900]


def flat(dwi):
    return dwi.signal.reshape(len(dwi.signal), -1)


def scatter_ratio(fit, where=np.s_[:]):
    return fit.sigma[where].mean() / fit.adc[where].std()


@pytest.mark.parametrize("seed", range(12))
def test_iwls_equals_the_papers_matrix_form_on_random_protocols(seed):
    random = np.random.default_rng(seed)
    distinct = random.choice(np.arange(0, 2001, 50), random.integers(3, 9), replace=False)
    b = random.permutation(np.repeat(distinct, random.integers(1, 5, len(distinct))))
    averages = random.integers(1, 4, len(b)) if seed % 2 else None
    scale = 10.0 ** random.integers(-6, 7)
    truth = random.uniform(0.2e-3, 2e-3, (2, 40, 50))
    dwi = noisy_exam(b, 500 * scale, truth, 2 * scale, seed=seed, averages=averages)
    fit = adc.fit(dwi, "iwls")
    expected, s0, leverage, variance = paper_adc.iwls(flat(dwi), b, 50, averages)
    sigma = np.sqrt(leverage * variance) / paper_adc.c(len(b) - 2)
    np.testing.assert_allclose(fit.adc.ravel(), expected, atol=3e-7)
    np.testing.assert_allclose(fit.s0.ravel(), s0, rtol=1e-3)
    np.testing.assert_allclose(fit.sigma.ravel(), sigma, rtol=2e-3, atol=2e-8)


def test_iwls_converges_in_pure_noise():
    dwi = noisy_exam(s0=0)
    error = np.abs(adc.fit(dwi).adc.ravel() - paper_adc.iwls(flat(dwi), PAPER_B, 100)[0])
    assert np.mean(error < 1e-6) > 0.999


def test_dwls_equals_the_papers_matrix_form():
    dwi = noisy_exam()
    fit = adc.fit(dwi, "dwls")
    expected, sigma = paper_adc.dwls(flat(dwi), PAPER_B)
    np.testing.assert_allclose(fit.adc.ravel(), expected, atol=1e-8)
    np.testing.assert_allclose(fit.sigma.ravel(), sigma / paper_adc.c(25), rtol=1e-3)


def test_dwls_survives_equal_repeats():
    signal = np.repeat(np.array([400, 230, 171], np.int16), 3).reshape(9, 1, 1, 1)
    fit = adc.fit(DWISeries(signal, np.repeat(THREE_B, 3)), "dwls")
    assert fit.adc.item() == pytest.approx(1e-3, rel=0.01)
    assert 0 < fit.sigma.item() < 1e-5


def test_ols_is_the_plain_log_linear_fit_whatever_the_averages():
    dwi = noisy_exam([0, 0, 400, 800], averages=[1, 1, 4, 8])
    slope, intercept = np.polyfit(dwi.bvalues, np.log(flat(dwi).astype(float)), 1)
    fit = adc.fit(dwi, "ols")
    np.testing.assert_allclose(fit.adc.ravel(), -slope, atol=1e-8)
    np.testing.assert_allclose(fit.s0.ravel(), np.exp(intercept), rtol=1e-5)


def test_siwls_is_iwls_with_a_box_filtered_noise_variance():
    dwi = noisy_exam(THREE_B, shape=(2, 60, 60), ijk_to_ras=np.diag([1.68, 3.36, 5, 1]))
    _, _, leverage, variance = (m.reshape(dwi.shape) for m in paper_adc.iwls(flat(dwi), dwi.bvalues, 30))
    box = (1, 10, 20)
    covered = uniform_filter(np.ones(dwi.shape), box, mode="constant")
    smoothed = uniform_filter(variance, box, mode="constant") / covered
    expected = np.sqrt(leverage * smoothed) / paper_adc.c(covered * 200)
    np.testing.assert_allclose(adc.fit(dwi, "siwls").sigma, expected, rtol=2e-3)


@pytest.mark.parametrize("seed", range(20))
def test_box_sum_equals_scipy(seed):
    random = np.random.default_rng(seed)
    values, widths = random.random(random.integers(1, 12, 3)), random.integers(1, 30, 3)
    expected = uniform_filter(values, widths, mode="constant") * widths.prod()
    np.testing.assert_allclose(noise.box_sum(values, widths.tolist()), expected, atol=1e-10)


def test_a_3d_box_pools_across_slices():
    dwi = noisy_exam(THREE_B, shape=(20, 30, 30), ijk_to_ras=np.diag([6, 6, 6, 1]))
    plane, cube = (adc.fit(dwi, "siwls", box_3d=on).sigma for on in (False, True))
    assert cube.std() < 0.6 * plane.std()
    assert cube.mean() == pytest.approx(plane.mean(), rel=0.01)


@pytest.mark.parametrize(
    ("method", "bvalues", "averages"),
    [
        ("iwls", PAPER_B, None),
        ("iwls", THREE_B, None),
        ("siwls", THREE_B, None),
        ("auto", THREE_B, [1, 4, 12]),
        ("ols", PAPER_B, None),
        ("ols", THREE_B, [1, 4, 12]),
        ("auto", [50, 900], None),
        ("auto", [0, 800], [1, 6]),
        ("auto", [0, 800, 800, 800], None),
    ],
)
@pytest.mark.parametrize("true_adc", [0.6e-3, 1.6e-3])
def test_mean_sigma_is_the_true_scatter(method, bvalues, averages, true_adc):
    fit = adc.fit(noisy_exam(bvalues, adc=true_adc, shape=(4, 100, 100), averages=averages), method)
    assert scatter_ratio(fit) == pytest.approx(1, abs=0.015)
    assert fit.adc.mean() == pytest.approx(true_adc, rel=0.01)


def test_the_gain_from_keeping_all_repeats_is_the_papers():
    assert (1 - noise.chi_mean(1) ** 2) / (1 - noise.chi_mean(25) ** 2) == pytest.approx(18.36, abs=0.01)


def test_two_image_noise_ignores_texture_and_edges():
    shape = (4, 100, 100)
    texture = np.random.default_rng(1).uniform(400, 900, shape)
    truth = np.where(disc(shape, 25), 0.7e-3, 1.5e-3)
    fit = adc.fit(noisy_exam([0, 800], texture, truth, shape=shape))
    assert fit.noise == "local variation"
    assert ((fit.adc - truth) / fit.sigma).std() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("bvalues", [THREE_B, [50, 900]])
@pytest.mark.parametrize("air", ["zero", "noise", "filtered"])
def test_air_does_not_pull_the_noise_at_the_bodys_edge_down(bvalues, air):
    shape = (12, 100, 100)
    body = disc(shape, 30)
    signal = noisy_exam(bvalues, 500 * body, shape=shape).signal
    signal[:, ~body] *= {"zero": 0, "noise": 1, "filtered": 0.1}[air]
    fit = adc.fit(DWISeries(signal, bvalues))
    assert scatter_ratio(fit, body & ~disc(shape, 27)) == pytest.approx(1, abs=0.04)


def test_auto_pools_only_where_there_are_few_images():
    assert adc.fit(noisy_exam()).method == "iwls"
    assert adc.fit(noisy_exam(THREE_B)).method == "siwls"


@pytest.mark.parametrize("method", ["iwls", "dwls", "ols"])
@pytest.mark.parametrize(("bad", "dtype"), [(0, np.uint16), (-3, np.int16), (np.nan, None), (np.inf, None)])
def test_an_image_without_a_logarithm_is_left_out_of_its_voxel_only(method, bad, dtype):
    dwi = noisy_exam(dtype=dtype)
    whole = adc.fit(dwi, method)
    without = adc.fit(DWISeries(np.delete(dwi.signal, 20, 0), np.delete(PAPER_B, 20)), method)
    dwi.signal[20, 0] = bad
    fit = adc.fit(dwi, method)
    np.testing.assert_allclose(fit.adc[0], without.adc[0], atol=1e-8)
    np.testing.assert_allclose(fit.sigma[0], without.sigma[0], rtol=1e-3)
    np.testing.assert_array_equal(fit.sigma[1], whole.sigma[1])


def test_the_lowest_b_may_be_the_missing_one():
    b = np.array([0, 500, 1000, 1500.0])
    signal = (1e5 * np.exp(-b * 1e-3) * (b > 0)).reshape(4, 1, 1, 1)
    fit = adc.fit(DWISeries(signal, b), "iwls")
    assert (fit.adc.item(), fit.s0.item()) == pytest.approx((1e-3, 1e5), rel=1e-4)


def test_unfitted_voxels_are_nan_and_counted_by_reason():
    measured, mask = np.ones((2, 2, 40, 50), bool)
    measured[0, 0], mask[0, :3] = False, False
    dwi = noisy_exam(THREE_B, measured=measured)
    dwi.signal[1:, 1, 0, :7] = 0
    dwi.signal[2, 1, 1, :4] = 0
    fit = adc.fit(dwi, "iwls", mask)
    assert list(fit.unfitted.values()) == [50, 100, 7, 4]
    assert np.isnan(fit.adc).sum() == np.isnan(fit.s0).sum() == 157
    assert np.isfinite(adc.fit(dwi, "siwls", mask).sigma[1, 1, :4]).all()


@pytest.mark.parametrize("method", ["iwls", "siwls", "dwls", "ols"])
def test_results_do_not_depend_on_threads_blocks_or_mask(method, monkeypatch):
    dwi = noisy_exam(s0=500 * disc((2, 40, 50), 15), noise=3, dtype=np.int16)
    expected = adc.fit(dwi, method, threads=1)
    monkeypatch.setattr(fitting, "BLOCK_VALUES", 3 * 333)
    for other in (adc.fit(dwi, method, threads=3), adc.fit(dwi, method, np.ones(dwi.shape, bool))):
        for name in ("adc", "sigma", "s0"):
            np.testing.assert_array_equal(getattr(other, name), getattr(expected, name))


@pytest.mark.parametrize("method", ["iwls", "dwls", "ols"])
def test_a_voxel_fitted_alone_gives_the_same_result(method):
    dwi = noisy_exam(np.repeat(np.arange(0, 1000, 100), 9), s0=30, shape=(1, 1, 40))
    whole = adc.fit(dwi, method)
    for index in range(40):
        alone = adc.fit(dwi, method, np.arange(40).reshape(1, 1, 40) == index)
        assert alone.adc[0, 0, index] == whole.adc[0, 0, index]
        assert alone.sigma[0, 0, index] == whole.sigma[0, 0, index]


def test_a_choice_of_bvalues_leaves_out_perfusion():
    b = np.array([0, 200, 500, 800.0])
    signal = (0.8 * np.exp(-b * 1e-3) + 0.2 * (b == 0)).reshape(4, 1, 1, 1)
    fit = adc.fit(DWISeries(signal, b), bvalues=[200, 500, 800])
    assert fit.adc.item() == pytest.approx(1e-3, rel=1e-4)
    assert fit.bvalues == (200, 500, 800)


@pytest.mark.parametrize(
    ("bvalues", "options", "message"),
    [
        ([800, 800, 805], {}, "two distinct b-values"),
        ([0, 0], {}, "two distinct b-values"),
        (THREE_B, {"bvalues": [50]}, "two distinct b-values"),
        (THREE_B, {"bvalues": [50, 700]}, "no image at b = 700"),
        (THREE_B, {"method": "dwls"}, "3 or more images at every"),
        ([0, 800], {"method": "iwls"}, "Use the method 'auto'"),
        (THREE_B, {"method": "best"}, "no ADC method 'best'"),
        (THREE_B, {"mask": np.ones((50, 40, 2))}, "the exam's grid"),
        (THREE_B, {"box_mm": -1}, "0 mm or wider"),
        (THREE_B, {"threads": 0}, "at least 1"),
    ],
)
def test_bad_requests_name_their_cause(bvalues, options, message):
    with pytest.raises(InputError, match=message):
        adc.fit(noisy_exam(bvalues), **options)


def test_progress_rises_to_one_and_can_cancel(monkeypatch):
    monkeypatch.setattr(fitting, "BLOCK_VALUES", 900)
    seen = []
    adc.fit(noisy_exam(THREE_B), progress=seen.append)
    assert seen == sorted(seen) and seen[-1] == 1

    def cancel(_):
        raise Cancelled

    with pytest.raises(Cancelled):
        adc.fit(noisy_exam(), progress=cancel)
