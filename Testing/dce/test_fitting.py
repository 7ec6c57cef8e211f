"""From an exam to its maps and its table."""

import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.dce_data import frames
from support.tofts_oracle import PAPER_TIMES, exam, signal_of

from oncomri import Cancelled, InputError, dce
from oncomri.dce import fitting

SERIES, TRUTH = exam()
TISSUE = np.isfinite(TRUTH[0])
PARAMETERS = ("ktrans", "ve", "vp", "delay")


def assert_same(first, second):
    assert first.maps().keys() == second.maps().keys()
    for name in (*(quantity.key for quantity in first.maps()), "state", "enhancing", "at_bound"):
        assert_array_equal(getattr(first, name), getattr(second, name), err_msg=name)


def changed(change):
    signal = SERIES.signal.copy()
    change(signal)
    return replace(SERIES, signal=signal)


@pytest.mark.parametrize("t1", [None, 1000, np.where(TISSUE, 1000, 1440)], ids=["angles", "value", "map"])
def test_each_source_of_t1_gives_the_truth(t1):
    times = np.r_[0, 9 + 3.1 * np.arange(40), 140 + 11 * np.arange(25)]
    series, truth = exam(times, 33, noise=0)
    fit = dce.fit(series, t1=t1)
    assert fit.fitted.all() and fit.enhancing.all()
    for name, true, atol in zip(PARAMETERS, truth, (0.004, 0.004, 0.001, 0.15), strict=True):
        assert_allclose(getattr(fit, name)[TISSUE], true[TISSUE], atol=atol, err_msg=name)
    assert_allclose(fit.t1[TISSUE], 1000, rtol=1e-4)
    assert all(values.dtype == np.float32 for values in fit.maps().values())


@pytest.mark.parametrize("scale", [1, 100])
def test_b1_corrects_t1_and_concentration(scale):
    b1 = np.broadcast_to(np.linspace(0.7, 0.9, 16), TISSUE.shape)
    series, truth = exam(b1=b1, noise=0)
    fit = dce.fit(series, b1=b1 * scale)
    assert_allclose(fit.t1[TISSUE], 1000, rtol=1e-3)
    assert_allclose(fit.ve[TISSUE], truth[1, TISSUE], rtol=0.015)
    assert np.nanmedian(dce.fit(series).ve / truth[1]) > 1.4


def test_iauc60_is_the_area_in_the_minute_after_arrival():
    agent = np.maximum(PAPER_TIMES - PAPER_TIMES[6], 0) / 200
    series = replace(SERIES, signal=signal_of(agent).reshape(75, 1, 1, 1), vfa=None)
    assert dce.fit(series, t1=1000, arrival=PAPER_TIMES[6]).iauc60.item() == pytest.approx(9, rel=1e-4)


def test_standard_errors_allow_for_the_baselines_noise():
    values = (0.25, 0.35, 0.06, 4)
    series, _ = exam(noise=8, shape=(1, 40, 40), artery=0, low=values, high=values)
    fit = dce.fit(series, t1=1000, arrival=30)
    for name in PARAMETERS:
        scatter = getattr(fit, name).std()
        assert np.median(getattr(fit, f"{name}_se")) == pytest.approx(scatter, rel=0.15), name


def test_a_model_has_only_its_own_maps():
    series, truth = exam(artery=0, high=(0.6, 0.6, 0, 0), noise=0)
    fit = dce.fit(series, model="plain", fit_delay=False, arrival=30)
    assert fit.vp is fit.vp_se is fit.delay is fit.delay_se is None
    assert_allclose(fit.ktrans, truth[0], rtol=0.005)
    assert "Median vp" not in dce.segment_table(fit, [("All", fit.fitted)])
    assert fit.summary().startswith("Plain Tofts on 75 frames")


def test_what_cannot_be_fitted_is_counted_with_its_reason():
    def spoil(signal):
        signal[20, 1, 0, :3] = 5000
        signal[30, 1, 1, :4] = np.nan, np.inf, 0, -3

    t1 = np.full(TISSUE.shape, 1000.0)
    t1[1, 2, :2] = np.nan, 0
    fit = dce.fit(changed(spoil), t1=t1)
    assert fit.unfitted == {
        "signal with no solution for the concentration": 3,
        "signal missing in a frame": 4,
        "no usable T1 or B1": 2,
    }
    assert json.loads(json.dumps(fit.settings()))["found"]["unfitted"] == fit.unfitted
    for name in (*PARAMETERS, "iauc60", "ktrans_se", "r_squared"):
        assert_array_equal(np.isnan(getattr(fit, name)), ~fit.fitted)
    assert fit.enhancing[1, 0, :3].all()


def test_noise_does_not_count_as_enhancement():
    series, _ = exam(shape=(2, 40, 40), noise=8)
    series.signal[:, 1] = np.random.default_rng(0).normal(signal_of(0), 8, (75, 40, 40))
    strict, paper = (dce.fit(series, enhancing=rule).enhancing for rule in dce.ENHANCING_RULES)
    assert strict[0].all() and 0.01 < strict[1].mean() < 0.04
    assert 0.45 < paper[1].mean() < 0.55


def test_the_table_of_segments():
    def flatten(signal):
        signal[:, 1, :4] = signal_of(0)

    tumour, dead, empty = np.zeros((3, *TISSUE.shape), bool)
    tumour[1], dead[1, :4] = True, True
    fit = dce.fit(changed(flatten))
    table = dce.segment_table(fit, [("Tumour", tumour), ("Dead", dead), ("Empty", empty)])
    assert table["Segment"] == ["Tumour", "Dead", "Empty"] and table["Voxels"] == [256, 64, 0]
    assert_allclose(table["Volume (ml)"], [5.12, 1.28, 0])
    assert_allclose(table["Non-enhancing (%)"], [25, 100, np.nan])
    for heading, true in zip(("Ktrans (1/min)", "ve", "vp"), TRUTH, strict=False):
        assert_allclose(table[f"Median {heading}"], [np.median(true[1, 4:]), np.nan, np.nan], rtol=0.03)
    with pytest.raises(InputError, match="'Tumour' was not fitted"):
        dce.segment_table(fit.within(dead), [("Tumour", tumour)])


def test_threads_blocks_and_masks_change_nothing(monkeypatch):
    whole = dce.fit(SERIES, threads=1)
    monkeypatch.setattr(fitting, "_BLOCK_VOXELS", 73)
    fitter = dce.Fitter(SERIES, threads=3)
    assert_same(fitter.fit(), whole)
    some = np.random.default_rng(0).random(TISSUE.shape) < 0.3
    assert_same(fitter.fit(some), whole.within(some))
    assert_same(fitter.fit(some).updated(fitter.fit(~some)), whole)
    with pytest.raises(InputError, match="same options"):
        whole.updated(dce.fit(SERIES, haematocrit=0.4))


def test_the_signals_type_layout_and_scale_do_not_matter():
    whole = np.rint(SERIES.signal)
    expected = dce.fit(replace(SERIES, signal=whole))
    assert_same(dce.fit(replace(SERIES, signal=np.asfortranarray(whole, np.uint16))), expected)
    for scale in (2.0**-20, 2.0**30):
        assert_same(dce.fit(replace(SERIES, signal=whole * scale)), expected)


def test_the_plot_of_a_voxel_shows_its_fit():
    fitter = dce.Fitter(SERIES)
    plot, fit = fitter.curve_plot((1, 5, 7)), fitter.fit()
    measured, fitted = plot.curves
    assert f"Ktrans {fit.ktrans[1, 5, 7]:.3g} /min" in plot.title
    residual = np.interp(measured.x, fitted.x, fitted.y) - measured.y
    assert np.sqrt(np.mean(residual**2)) == pytest.approx(fit.rmse[1, 5, 7], rel=0.05)
    assert f"mean of {fit.enhancing[TISSUE].sum()} enhancing voxels" in fitter.curve_plot(TISSUE).title
    with pytest.raises(InputError, match="no voxel"):
        fitter.curve_plot((2, 0, 0))


@pytest.mark.parametrize("count", [2, 3, 6])
def test_slow_frames_give_enhancement_maps_and_say_why(count):
    percent = np.array([0, 80, 120, 110, 100, 90])[:count]
    signal = np.random.default_rng(0).normal(200, 0.5, (count, 1, 20, 20))
    signal[:, 0, :5] += 2 * percent[:, None, None]
    fit = dce.fit(replace(SERIES, signal=signal, times=90 * np.arange(count), vfa=None, tr=None))
    assert fit.ktrans is None and "90 s apart" in fit.notes[-1]
    assert_allclose(fit.peak_enhancement[0, :5], percent.max(), atol=3)
    assert_allclose(fit.early_enhancement[0, :5], 80, atol=3)
    assert_allclose(fit.washout[0, :5], percent.max() - percent[-1], atol=3)
    assert (fit.time_to_peak[0, :5] == 90 * percent.argmax()).all()
    assert fit.enhancing[0, :5].all() and fit.enhancing[0, 5:].mean() < 0.06


def test_progress_and_cancel():
    seen = []
    dce.fit(SERIES, progress=seen.append)
    assert seen == sorted(seen) and seen[-1] == 1

    def cancel(_):
        raise Cancelled

    with pytest.raises(Cancelled):
        dce.fit(SERIES, progress=cancel)


@pytest.mark.parametrize(
    ("series", "options", "message"),
    [
        (replace(SERIES, flip_angle=None), {}, "the flip angle"),
        (replace(SERIES, tr=None), {}, "TR"),
        (replace(SERIES, vfa=None), {}, "needs T1"),
        (replace(SERIES, times=PAPER_TIMES / 15), {}, "minutes"),
        (replace(SERIES, times=PAPER_TIMES * 100), {}, "milliseconds"),
        (replace(frames(SERIES, np.s_[::15]), times=np.arange(5)), {}, "minutes"),
        (frames(SERIES, np.s_[:1]), {}, "one frame"),
        (frames(SERIES, np.s_[2:16:3]), {}, "6 or more frames"),
        (changed(lambda signal: signal[40].fill(np.nan)), {}, "every frame"),
        (changed(lambda signal: signal[40].fill(0)), {}, "every frame"),
        (changed(lambda signal: signal.fill(0)), {}, "every frame"),
        (SERIES, {"t1": 1.0}, "not in ms"),
        (SERIES, {"t1": np.full((16, 16, 2), 1000)}, "shape"),
        (SERIES, {"b1": np.ones((16, 16))}, "shape"),
        (SERIES, {"b1": np.full(TISSUE.shape, 20)}, "B1 is about 20"),
        (SERIES, {"mask": np.ones((16, 16))}, "shape"),
        (SERIES, {"haematocrit": 42}, "fraction"),
        (SERIES, {"dose": 15}, "mmol/kg"),
        (SERIES, {"relaxivity": np.nan}, "relaxivity"),
        (SERIES, {"arrival": 900}, "arrival"),
        (SERIES, {"model": "patlak"}, "no model"),
        (SERIES, {"enhancing": "all"}, "no rule"),
    ],
)
def test_bad_input(series, options, message):
    with pytest.raises(InputError, match=message):
        dce.fit(series, **options)
