"""The bolus arrival and the baseline, found from the data."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.dce_data import frames, moved
from support.tofts_oracle import exam, signal_of

from oncomri import InputError, dce

WEAK = {"artery": 0, "low": (0.01, 0.1, 0, 0), "high": (0.04, 0.3, 0.005, 0)}


@pytest.mark.parametrize(("interval", "tolerance"), [(1.5, 0.2), (5, 0.2), (10, 1.5), (18, 18)])
@pytest.mark.parametrize("arrival", [21, 63.7, 122.2])
def test_arrival_from_an_artery(interval, tolerance, arrival):
    series, truth = exam(np.arange(0, 300, interval), arrival, shape=(1, 10, 10))
    fit = dce.fit(series)
    assert abs(fit.found["arrival"] - arrival) < tolerance
    assert np.nanmedian(fit.ktrans / truth[0]) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("noise", [0, 8, 25])
@pytest.mark.parametrize("interval", [1.5, 5])
def test_arrival_from_weak_tissue_alone(noise, interval):
    series, _ = exam(np.arange(0, 360, interval), 63.7, noise, (1, 16, 16), **WEAK)
    assert abs(dce.Fitter(series).arrival - 63.7) < 2


def test_an_uncertain_arrival_is_said_to_be():
    assert "uncertain" in dce.Fitter(exam(noise=25, **WEAK)[0]).notes[0]
    assert not dce.Fitter(exam()[0]).notes


def test_a_small_lesion_in_a_body_that_does_not_enhance():
    series, _ = exam(artery=0, shape=(1, 4, 4), noise=8, low=(0.1, 0.3, 0.02, 0), high=(0.2, 0.4, 0.03, 0))
    signal = np.random.default_rng(0).normal(signal_of(0), 8, (75, 2, 80, 80))
    signal[:, :1, 9:13, 9:13] = series.signal
    assert abs(dce.Fitter(replace(series, signal=signal, vfa=None), t1=1000).arrival - 30) < 2


@pytest.mark.parametrize("frame", [1, 3, 40])
def test_a_movement_is_not_the_bolus(frame):
    series, _ = exam()
    stripes = np.where(np.arange(16) // 2 % 2, 5, 1)[:, None]
    still = replace(series, signal=series.signal * stripes)
    assert dce.Fitter(moved(still, frame)).arrival == pytest.approx(dce.Fitter(still).arrival, abs=1)


@pytest.mark.parametrize("duration", [10, 25])
def test_a_slow_injection_stays_out_of_the_baseline(duration):
    series, _ = exam()
    agent = np.mean([dce.parker(series.times, 30 + lag) for lag in np.linspace(0, duration, 50)], axis=0)
    signal = signal_of(agent[:, None, None, None] * np.linspace(0.05, 1, 16), 1440)
    fit = dce.fit(replace(series, signal=np.random.default_rng(0).normal(signal, 4), vfa=None), t1=1440)
    assert fit.found["baseline_frames"] >= 5 and agent[fit.found["baseline_frames"] - 1] < 0.05 * agent.max()


def test_the_clock_may_start_anywhere():
    series, _ = exam()
    usual, later = dce.fit(series), dce.fit(replace(series, times=series.times + 43_200))
    assert later.found["arrival"] == pytest.approx(usual.found["arrival"] + 43_200, abs=0.02)
    assert_allclose(later.ve[1], usual.ve[1], rtol=0.01)


def test_a_given_arrival_is_used():
    fit = dce.fit(exam()[0], arrival=26)
    assert (fit.chosen["arrival"], fit.found["arrival"], fit.found["baseline_frames"]) == ("given", 26, 6)
    assert np.median(fit.delay - dce.fit(exam()[0], arrival=30).delay) == pytest.approx(4, abs=0.05)


def test_a_first_frame_before_the_steady_state_is_left_out():
    series, truth = exam()
    series.signal[0] *= 1.6
    fit = dce.fit(series)
    assert "steady state" in fit.notes[0]
    assert np.nanmedian(fit.ktrans / truth[0]) == pytest.approx(1, abs=0.01)


def test_one_baseline_frame_is_enough():
    series, truth = exam(arrival=3, noise=1)
    fit = dce.fit(series)
    assert "Only one frame" in fit.notes[0]
    assert np.nanmedian(fit.ktrans / truth[0]) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("interval", [2, 5, 12])
@pytest.mark.parametrize("arrival", [-6, -10, -20, -60])
def test_an_exam_that_starts_after_the_bolus_is_refused(interval, arrival):
    series, _ = exam(np.arange(0, 300, interval), arrival, shape=(1, 12, 12))
    with pytest.raises(InputError, match=r"no baseline|before and after the injection"):
        dce.fit(series)


def test_an_exam_that_ends_at_the_bolus_is_refused():
    with pytest.raises(InputError, match="ends as the bolus arrives"):
        dce.fit(frames(exam()[0], np.s_[:9]))


@pytest.mark.parametrize(("count", "interval"), [(75, 5), (15, 12), (5, 60)])
@pytest.mark.parametrize("noise", [0, 3, 20])
@pytest.mark.parametrize("side", [3, 60])
def test_no_enhancement_is_refused(count, interval, noise, side):
    signal = np.random.default_rng(side).normal(200, noise, (count, 2, side, side))
    series = replace(exam(shape=(1, 1, 1))[0], signal=signal, times=interval * np.arange(count), vfa=None)
    with pytest.raises(InputError, match="No part of the exam enhances"):
        dce.fit(series, t1=1000)
