from dataclasses import replace

import numpy as np
import pytest
from preprocess.abdomen import Abdomen, decay_parameters, volunteer
from scipy import stats

from oncomri import Cancelled, DWISeries, InputError, adc, phantoms, preprocess
from oncomri.phantoms.noise import rician
from oncomri.preprocess import denoising

ABDOMEN = Abdomen((3, 80, 96))
TRUTH = ABDOMEN.dwi()


def error(signal, where=ABDOMEN.body):
    return np.sqrt(np.mean((signal - TRUTH.signal)[:, where] ** 2))


@pytest.mark.parametrize("noise", [2, 5, 10])
def test_halves_the_error_and_leaves_d_and_f(noise):
    result = preprocess.denoise(ABDOMEN.dwi(noise))
    assert error(result.signal) < 0.5 * noise
    for organ in ("liver", "muscle", "cortex"):
        (d, f), (true_d, true_f) = (decay_parameters(dwi, ABDOMEN.region(organ)) for dwi in (result, TRUTH))
        assert d == pytest.approx(true_d, rel=0.06)
        assert f == pytest.approx(true_f, abs=0.025)


def test_a_lesion_of_nine_voxels_keeps_most_of_its_contrast():
    b = np.array(TRUTH.bvalues)[:, None, None, None]
    lesion = np.zeros((8, 48, 48), bool)
    lesion[:, 20:23, 30:33] = True
    d, f = np.where(lesion, 0.7e-3, 1.3e-3), np.where(lesion, 0.05, 0.25)
    clean = 100 * (f * np.exp(-b * 0.05) + (1 - f) * np.exp(-b * d))
    result = preprocess.denoise(DWISeries(rician(clean, 5, np.random.default_rng(0)), b))
    found_d, found_f = decay_parameters(result, lesion)
    assert (1.3e-3 - found_d) / 0.6e-3 == pytest.approx(1, abs=0.2)
    assert (0.25 - found_f) / 0.2 == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("images", [1, 2, 3, 12])
def test_removes_the_bias_of_noise_that_varies_in_and_between_slices(images):
    sigma = np.linspace(1, 2.5, 96) * np.array([1, 4])[:, None, None] * np.ones((96, 1))
    clean = np.broadcast_to(2 * sigma, (images, *sigma.shape))
    noisy = rician(clean, sigma, np.random.default_rng(images))
    result = preprocess.denoise(DWISeries(noisy, np.arange(images) * 100)).signal
    assert (noisy / clean).mean() > 1.12
    for part in (np.s_[:, 0, :, :48], np.s_[:, 0, :, 48:], np.s_[:, 1, :, :48], np.s_[:, 1, :, 48:]):
        assert (result / clean)[part].mean() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("stated", [True, False])
def test_images_with_more_averages_are_not_overcorrected(stated):
    averages = np.where(TRUTH.bvalues >= 400, 9, 1)
    noisy = rician(TRUTH.signal, 12 / np.sqrt(averages)[:, None, None, None], np.random.default_rng(0))
    result = preprocess.denoise(replace(TRUTH, signal=noisy, averages=averages if stated else None))
    muscle = ABDOMEN.region("muscle")
    assert result.signal[-1, muscle].mean() == pytest.approx(TRUTH.signal[-1, muscle].mean(), rel=0.04)


@pytest.mark.parametrize("gap", ["zero", "nan", "unmeasured"])
def test_gaps_stay_and_do_not_spread(gap):
    noisy, body = ABDOMEN.dwi(5), ABDOMEN.body
    signal = np.where(body, noisy.signal, {"zero": 0, "nan": np.nan, "unmeasured": 1e6}[gap])
    result = preprocess.denoise(replace(noisy, signal=signal, measured=body if gap == "unmeasured" else None))
    np.testing.assert_array_equal(result.signal[:, ~body], signal[:, ~body])
    assert error(result.signal) < 2


def test_a_slice_that_one_image_lacks_is_denoised_in_the_others():
    noisy = ABDOMEN.dwi(5)
    noisy.signal[3, 1] = np.nan
    result = preprocess.denoise(noisy).signal
    assert np.array_equal(np.isnan(result), np.isnan(noisy.signal))
    assert error(np.where(np.isnan(result), TRUTH.signal, result)) < 2


def test_an_exam_without_noise_stays_as_it_is():
    assert error(preprocess.denoise(TRUTH).signal) < 0.05


def test_integer_stations_give_a_better_adc():
    phantom = phantoms.whole_body((12, 64, 80), repeats=1, noise=20)
    muscle = phantom.region("muscle")
    before, after = (adc.fit(dwi).adc[muscle] for dwi in (phantom.dwi, preprocess.denoise(phantom.dwi)))
    assert np.median(after) == pytest.approx(1.45e-3, rel=0.02)
    assert np.abs(after - 1.45e-3).mean() < 0.4 * np.abs(before - 1.45e-3).mean()


def test_weighted_means_equal_a_plain_loop():
    random = np.random.default_rng(0)
    images = random.normal(size=(2, 13, 14)).astype(np.float32)
    means, _ = denoising._weighted_means(images, images, np.full((13, 14), 0.7), np.ones((13, 14), bool))
    kernel = np.ones((3, 3))
    kernel[1, 1] += 9 * denoising._CENTRE
    total = weights = 0
    for j, i in np.ndindex(13, 14):
        if np.hypot(j - 6, i - 7) <= 4.5:
            squares = (images[:, j - 1 : j + 2, i - 1 : i + 2] - images[:, 5:8, 6:9]) ** 2 / 1.4
            score = (kernel * (squares - 1)).sum() / np.sqrt(4 * (kernel**2).sum())
            weight = np.exp(-max(score, 0) / denoising._SOFTNESS)
            total, weights = total + weight * images[:, j, i], weights + weight
    np.testing.assert_allclose(means[:, 6, 7], total / weights, atol=1e-5)


@pytest.mark.parametrize("seed", range(25))
def test_any_small_exam_is_finite_and_independent_of_threads_and_units(seed):
    random = np.random.default_rng(seed)
    shape = random.choice([1, 2, 3, 5, 11], 4)
    signal = random.integers(0, random.choice([1, 2, 255]), shape).astype(np.uint8)
    dwi = DWISeries(signal, np.arange(shape[0]) * 100)
    result = preprocess.denoise(dwi, threads=1).signal
    assert np.isfinite(result).all()
    assert np.array_equal(result, preprocess.denoise(dwi, threads=3).signal)
    scaled = preprocess.denoise(replace(dwi, signal=signal * 2.0**70)).signal
    np.testing.assert_allclose(scaled / 2.0**70, result, atol=1e-3)


def test_real_repeats_agree_better():
    dwi, _, liver = volunteer(5)
    before, after = (
        exam.signal[dwi.bvalues == 300][:, liver].std(axis=0).mean()
        for exam in (dwi, preprocess.denoise(dwi))
    )
    assert after < 0.7 * before


@pytest.mark.parametrize("number", [2, 5])
def test_a_real_noise_floor_is_removed_as_the_repeats_imply(number):
    dwi, _, liver = volunteer(number)
    before, after = (exam.signal[dwi.bvalues == 500][:, liver] for exam in (dwi, preprocess.denoise(dwi)))
    snr = np.linspace(0.01, 6, 600)
    mean, variance = stats.rice.stats(snr)
    at = np.abs(mean**2 / variance - before.mean() ** 2 / before.var(axis=0, ddof=1).mean()).argmin()
    assert after.mean() == pytest.approx(before.mean() * snr[at] / mean[at], rel=0.06)
    assert after.mean() < 0.92 * before.mean()


def test_leaves_less_error_than_dipy_which_is_told_the_noise():
    nlmeans = pytest.importorskip("dipy.denoise.nlmeans").nlmeans
    noisy = ABDOMEN.dwi(5)
    theirs = np.moveaxis(nlmeans(np.moveaxis(noisy.signal, 0, -1), 5.0, num_threads=1), -1, 0)
    assert error(preprocess.denoise(noisy).signal) < error(theirs)


def test_cancels_and_refuses_a_dynamic_exam():
    def cancel(done):
        raise Cancelled

    with pytest.raises(Cancelled):
        preprocess.denoise(TRUTH, progress=cancel)
    with pytest.raises(InputError, match="Only diffusion"):
        preprocess.prepare(ABDOMEN.dce(frames=3), denoise=True)
