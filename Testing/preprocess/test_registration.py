from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from preprocess.abdomen import Abdomen, dynamic_exam, jitter, scatter, volunteer
from support.shared_data import scanner_case

from oncomri import Cancelled, DWISeries, InputError, phantoms, preprocess, read_dwi

SLAB, SLICE = Abdomen((5, 64, 76)), Abdomen((1, 64, 76))
FEW = (0, 50, 400, 800)


def exam(abdomen, contrast, *settings):
    return abdomen.dce(*settings, frames=7) if contrast == "dce" else abdomen.dwi(*settings, bvalues=FEW)


def images(series):
    vfa = getattr(series, "vfa", None)
    return series.signal if vfa is None else np.concatenate([series.signal, vfa.signal])


@pytest.mark.parametrize("abdomen", [SLAB, SLICE, Abdomen((5, 64, 76), texture=0)])
@pytest.mark.parametrize("contrast", ["dwi", "dce"])
@pytest.mark.parametrize("noise", [0, 5])
def test_contrast_is_not_motion(abdomen, contrast, noise):
    series = exam(abdomen, contrast, noise)
    assert np.array_equal(images(preprocess.register(series, "deformable")), images(series))


@pytest.mark.parametrize(("shape", "noise"), [((6, 160, 160), 2), ((6, 160, 160), 10), ((36, 192, 192), 10)])
def test_a_border_that_fades_is_not_taken_for_the_skin_beside_it(shape, noise):
    dwi = phantoms.breast(shape, noise=noise).dwi
    assert np.array_equal(preprocess.register(dwi, "deformable").signal, dwi.signal)


def test_slow_enhancement_does_not_add_up_to_a_deformation():
    series = phantoms.liver().exam
    series = replace(series, signal=series.signal[:38], times=series.times[:38], vfa=None)
    assert np.array_equal(preprocess.register(series, "deformable").signal, series.signal)


def test_a_motionless_whole_body_stays():
    dwi = phantoms.whole_body((24, 40, 48), repeats=1).dwi
    assert np.array_equal(preprocess.register(dwi, "deformable").signal, dwi.signal)


@pytest.mark.parametrize("abdomen", [SLAB, SLICE])
@pytest.mark.parametrize("contrast", ["dwi", "dce"])
@pytest.mark.parametrize("kind", ["rigid", "deformable"])
def test_most_of_the_error_goes(abdomen, contrast, kind):
    truth, moving = images(exam(abdomen, contrast)), exam(abdomen, contrast, 0.5, kind)
    result = preprocess.register(moving, kind)
    assert type(result) is type(moving)
    before, after = (np.square(images(s) - truth)[:, abdomen.body].mean(axis=1) for s in (moving, result))
    assert after.sum() < 0.3**2 * before.sum()
    assert after[-3:].sum() < 0.4**2 * before[-3:].sum()


@pytest.mark.parametrize("voxels", [1, 4, 8])
def test_the_reference_is_the_lowest_b_wherever_it_is_stored(voxels):
    still = SLICE.dwi(0.5, bvalues=(800, 0, 400))
    signal = still.signal.copy()
    signal[0] = np.roll(signal[0], voxels, axis=-2)
    result = preprocess.register(replace(still, signal=signal), "rigid").signal
    assert np.array_equal(result[1:], signal[1:])
    assert np.median(np.abs(result - still.signal)[0, SLICE.region("cortex")]) < 0.5


def test_a_slow_drift_is_not_followed():
    drift = np.linspace(0, 4, 30, dtype=np.float32)
    signal = np.stack(
        [SLICE.shares(SLICE.points + np.float32([0, 1, 0])[:, None, None, None] * mm) for mm in drift]
    )
    signal = np.einsum("no...,o->n...", signal, np.arange(1, 12) * 20.0)
    result = preprocess.register(DWISeries(signal, np.arange(30) * 5, None, SLICE.ijk_to_ras), "rigid").signal
    assert np.abs(result[-1] - signal[0]).mean() < 0.2 * np.abs(signal[-1] - signal[0]).mean()


@pytest.mark.parametrize("gap", ["edge", "zero", "nan", "unmeasured"])
def test_what_moves_in_from_outside_is_not_a_loss_of_signal(gap):
    truth, moving = SLAB.dwi(bvalues=FEW), SLAB.dwi(0.2, "rigid", bvalues=FEW)
    known = np.zeros(truth.shape, bool)
    known[..., 14:50, 16:60] = True
    if gap == "edge":
        moving = replace(moving, signal=moving.signal[..., 14:50, 16:60])
    else:
        signal = np.where(known, moving.signal, {"zero": 0, "nan": np.nan, "unmeasured": 1e-3}[gap])
        moving = replace(moving, signal=signal, measured=known if gap == "unmeasured" else None)
    result = preprocess.register(moving, "rigid").signal
    if gap != "edge":
        np.testing.assert_array_equal(result[:, ~known], np.float32(moving.signal[:, ~known]))
        result = result[:, known]
    ratio = result.reshape(4, -1) / truth.signal[:, known]
    assert np.percentile(ratio, 1) > 0.7
    assert np.median(np.abs(ratio - 1)) < 0.02


def test_air_set_to_zero_moves_with_the_body():
    truth, moving = SLICE.dwi(bvalues=FEW), SLICE.dwi(0, "rigid", bvalues=FEW)
    moving = replace(moving, signal=np.rint(moving.signal).astype(np.int16))
    before, after = (np.std(s.signal - truth.signal) for s in (moving, preprocess.register(moving, "rigid")))
    assert after < 0.2 * before


@pytest.mark.parametrize("blank", [0, 7, np.nan])
@pytest.mark.parametrize("image", [0, 1])
def test_a_blank_image_stays(blank, image, capfd):
    dwi = SLICE.dwi(1, bvalues=FEW)
    dwi.signal[image] = blank
    np.testing.assert_array_equal(preprocess.register(dwi, "deformable").signal, dwi.signal)
    assert capfd.readouterr() == ("", "")


def test_threads_change_nothing_and_simpleitk_is_left_as_it_was():
    moving = SLAB.dce(2, "deformable", frames=8)
    given, threads = images(moving), sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()
    one, three = (images(preprocess.register(moving, "deformable", threads=n)) for n in (1, 3))
    assert np.array_equal(one, three)
    assert np.array_equal(images(moving), given)
    assert sitk.ProcessObject.GetGlobalDefaultNumberOfThreads() == threads


def test_prepare_runs_both_steps_in_order_with_progress():
    dwi, reports = SLICE.dwi(3, "rigid", bvalues=FEW), []
    assert preprocess.prepare(dwi) is dwi
    result = preprocess.prepare(dwi, denoise=True, motion="rigid", progress=reports.append)
    assert np.array_equal(
        result.signal, preprocess.register(preprocess.denoise(dwi), "rigid", guide=dwi).signal
    )
    assert [note.split()[0] for note in result.source.notes] == ["Denoised", "Rigid"]
    assert np.diff(reports).min() > -1e-9
    assert reports[-1] == pytest.approx(1)


def test_denoising_does_not_make_contrast_pass_for_motion():
    for dwi in (phantoms.breast((6, 96, 96)).dwi, phantoms.pancreas((4, 48, 64), repeats=1).dwi):
        result = preprocess.prepare(dwi, denoise=True, motion="deformable")
        assert np.array_equal(result.signal, preprocess.denoise(dwi).signal)


def test_a_noisy_moving_exam_loses_both_errors():
    result = preprocess.prepare(SLAB.dwi(8, "deformable"), denoise=True, motion="deformable")
    assert np.sqrt(np.mean((result.signal - SLAB.dwi().signal)[:, SLAB.body] ** 2)) < 4


def test_cancels():
    def cancel(done):
        if done > 0.2:
            raise Cancelled

    with pytest.raises(Cancelled):
        preprocess.register(SLICE.dwi(1), "rigid", progress=cancel)


def test_bad_input():
    dwi = SLICE.dwi(bvalues=FEW)
    with pytest.raises(InputError, match="none, rigid, deformable"):
        preprocess.prepare(dwi, motion="affine")
    with pytest.raises(InputError, match="rigid, deformable"):
        preprocess.register(dwi, "none")
    with pytest.raises(InputError, match="same exam"):
        preprocess.register(dwi, "rigid", guide=SLICE.dwi())
    with pytest.raises(InputError, match="too small"):
        preprocess.register(replace(dwi, signal=dwi.signal[..., :4]), "rigid")


def test_real_repeats_agree_better():
    dwi, body, _ = volunteer(1)
    dwi = dwi.select([10, 200])
    assert scatter(preprocess.register(dwi, "deformable"), body) < 0.95 * scatter(dwi, body)


def test_real_vials_that_lose_signal_at_different_rates_stay():
    dwi = read_dwi(scanner_case("siemens_xa30_icewater")[0])
    assert np.array_equal(preprocess.register(dwi, "deformable").signal, np.float32(dwi.signal))


def test_real_curves_are_smoother():
    series, _ = dynamic_exam()
    series = replace(series, signal=series.signal[50:], times=series.times[50:], vfa=None)
    assert jitter(preprocess.register(series, "deformable").signal) < 0.95 * jitter(series.signal)
