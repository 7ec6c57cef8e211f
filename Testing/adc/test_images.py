import numpy as np
import pytest
from support.exams import PAPER_B, disc, noisy_exam

from oncomri import DWISeries, InputError, adc, phantoms

SHAPE = (3, 80, 80)


@pytest.mark.parametrize("radius", [8, 44, 100])
@pytest.mark.parametrize(("a_c", "b_c"), [(20_000, 900), (0, 0), (0, 5000), (50_000, 0)])
def test_images_follow_their_equations_in_tissue(radius, a_c, b_c):
    body = disc(SHAPE, radius)
    fit = adc.fit(noisy_exam(s0=500 * body, shape=SHAPE))
    decay = np.exp(-b_c * fit.adc.astype(float)) * body
    out = np.full(SHAPE, np.nan, np.float32)
    assert fit.nice_dwi(a_c, b_c, out=out) is out
    for image, expected in (
        (out, np.exp(-a_c * fit.sigma) * decay),
        (fit.exponential_dwi(b_c), decay),
        (fit.computed_dwi(b_c), fit.s0 * decay),
    ):
        np.testing.assert_allclose(image[body], expected[body], rtol=1e-5)
        assert np.count_nonzero(image[~body]) <= 2


@pytest.mark.parametrize("bvalues", [PAPER_B, [50, 600, 900], [0, 800]])
@pytest.mark.parametrize("noise", [0, 0.7, 10])
def test_background_is_dark(bvalues, noise):
    body = disc(SHAPE, 25)
    fit = adc.fit(noisy_exam(bvalues, 500 * body, noise=noise, shape=SHAPE, dtype=np.int16))
    for image in (fit.nice_dwi(), fit.nice_dwi(0, 0), fit.exponential_dwi()):
        assert image.min() >= 0 and image.max() <= 1
        assert image[body].min() > 0
        assert np.mean(image[~body] > 0) < 0.002


def test_equal_values_are_dark():
    signal = np.broadcast_to(np.arange(1, 16, dtype=np.int16).reshape(1, 1, 3, 5), (27, 1, 3, 5))
    assert not adc.fit(DWISeries(signal, PAPER_B)).nice_dwi().any()


def test_an_image_without_air_loses_nothing_that_decays():
    truth = np.random.default_rng(0).uniform(0.2e-3, 3e-3, SHAPE)
    fit = adc.fit(noisy_exam([50, 600, 900], 80, truth, shape=SHAPE))
    np.testing.assert_array_equal(fit.tissue, fit.adc > 1e-6)


def test_bright_fat_that_hardly_decays_does_not_hide_a_dimmer_lesion():
    body, lesion = disc(SHAPE, 35), disc(SHAPE, 6)
    s0, truth = np.where(lesion, 300, 900 * body), np.where(lesion, 0.8e-3, 0)
    assert adc.fit(noisy_exam([0, 400, 800], s0, truth, shape=SHAPE)).tissue[lesion].all()


def test_nicedwi_evens_out_the_stations_and_shows_the_lesions():
    phantom = phantoms.whole_body((60, 52, 64))
    fit = adc.fit(phantom.dwi)
    lesion = phantom.region("lesion")

    def spread(image):
        return image[lesion].std() / image[lesion].mean()

    assert spread(fit.nice_dwi()) < 0.3 * spread(fit.computed_dwi())
    assert np.median(fit.adc[lesion]) == pytest.approx(0.75e-3, rel=0.01)
    assert fit.tissue[phantom.region("muscle")].mean() > 0.999


def test_white_level_follows_the_image():
    fit = adc.fit(noisy_exam(noise=40))
    for kind in adc.IMAGE_KINDS:
        image = fit.image(kind, 40_000, 2000)
        assert fit.white_level(kind, 40_000, 2000) == pytest.approx(np.percentile(image, 99.8), rel=0.03)


def test_an_exam_without_signal_gives_a_black_image():
    fit = adc.fit(DWISeries(np.zeros((3, 2, 5, 5), np.int16), [0, 400, 800]))
    assert not fit.computed_dwi().any()
    assert fit.white_level("niceDWI", 1, 1) == 1


@pytest.mark.parametrize("options", [{"a_c": -1}, {"b_c": np.nan}, {"out": np.empty((2, 40, 50))}])
def test_bad_arguments_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        adc.fit(noisy_exam()).nice_dwi(**options)
