"""What holds for every method: masks, blocks, damaged signal, options and errors."""

import json
from dataclasses import replace

import numpy as np
import pytest
from ivim.reference import B, parameters, workload

from oncomri import Cancelled, DWISeries, InputError, ivim, phantoms
from oncomri.ivim import methods
from oncomri.ivim.result import MAPS

DWI, TRUTH = workload(300, 30)
PHANTOM = phantoms.pancreas((3, 24, 32))
every_method = pytest.mark.parametrize("method", ivim.METHODS)


def assert_same(one, other, where=...):
    for name in (*MAPS, "state"):
        np.testing.assert_array_equal(getattr(one, name)[where], getattr(other, name)[where], name)


@every_method
def test_threads_and_blocks_change_nothing(method, monkeypatch):
    signal = PHANTOM.dwi.signal[:, :1].astype(np.float32)
    signal[np.random.default_rng(0).random(signal.shape) < 0.005] = np.nan
    dwi = replace(PHANTOM.dwi, signal=signal)
    whole = ivim.fit(dwi, method, threads=1)
    monkeypatch.setattr(methods.METHODS[method], "block_values", 59 * 12)
    assert_same(ivim.fit(dwi, method, threads=3), whole)


@every_method
def test_a_voxel_does_not_move_with_the_mask(method):
    fitter, random = ivim.Fitter(PHANTOM.dwi, method), np.random.default_rng(0)
    whole = ivim.fit(PHANTOM.dwi, method)
    for count in (1, 2, 3, 17, 500):
        mask = (random.permutation(whole.d.size) < count).reshape(whole.d.shape)
        part = fitter.fit(mask)
        assert_same(part, whole.within(mask))
        assert part.unfitted["outside the mask"] == mask.size - count


def test_painted_voxels_are_merged():
    fitter, liver, spleen = ivim.Fitter(PHANTOM.dwi), PHANTOM.region("liver"), PHANTOM.region("spleen")
    assert_same(fitter.fit(liver).updated(fitter.fit(spleen)), fitter.fit(liver | spleen))
    with pytest.raises(InputError, match="same method"):
        fitter.fit(liver).updated(ivim.fit(PHANTOM.dwi, "free", spleen))


@pytest.mark.parametrize("method", ["auto", "bayesian-log"])
def test_the_prior_comes_from_its_own_segment(method):
    liver = PHANTOM.region("liver")
    own, foreign = (
        ivim.fit(PHANTOM.dwi, method, liver, prior_mask=PHANTOM.region(name)) for name in ("liver", "muscle")
    )
    assert np.abs(own.f - PHANTOM.f)[liver].mean() < 0.8 * np.abs(foreign.f - PHANTOM.f)[liver].mean()
    assert "prior from a segment" in own.summary()
    with pytest.raises(InputError, match="holds no tissue"):
        ivim.fit(PHANTOM.dwi, method, prior_mask=np.zeros_like(liver))


@every_method
@pytest.mark.parametrize("scale", [2.0**-60, 2.0**14, 2.0**60])
def test_the_scale_of_the_signal_is_only_that_of_s0(method, scale):
    plain, scaled = ivim.fit(DWI, method), ivim.fit(replace(DWI, signal=DWI.signal * scale), method)
    assert np.isclose(parameters(scaled), parameters(plain), rtol=0.01).mean() > 0.99
    assert scaled.s0 / scale == pytest.approx(plain.s0, rel=0.01)


@every_method
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, ">i2", np.float16, np.float64])
def test_any_dtype_and_order_in_memory(method, dtype):
    signal = np.rint(200 * DWI.signal[..., :40]).reshape(-1, 2, 4, 5)
    other = np.asfortranarray(signal.astype(dtype))
    assert_same(
        ivim.fit(DWISeries(other, B.astype(np.uint16)), method), ivim.fit(DWISeries(signal, B), method)
    )
    assert np.array_equal(other, signal)


@every_method
def test_damaged_voxels(method):
    signal = DWI.signal.copy()
    voxels = signal[:, 0, 0]
    voxels[:, :4] = 0, np.nan, -1, np.inf
    voxels[2:, 4] = np.nan
    voxels[[3, 5, 7, 0], [5, 6, 7, 8]] = np.nan, 0, np.inf, np.nan
    voxels[-1, 9] = -0.01
    voxels[:, 10], voxels[:, 11] = 1, np.linspace(0.5, 1, len(B))
    fit, clean = ivim.fit(DWISeries(signal, B), method), ivim.fit(DWI, method)
    assert fit.unfitted == {"signal at too few b-values": 5}
    for values in fit.maps().values():
        assert values.dtype == np.float32
        assert np.isnan(values[..., :5]).all()
        assert np.isfinite(values[..., 5:]).all()
    assert fit.d[0, 0, 5:8] == pytest.approx(clean.d[0, 0, 5:8], abs=3e-4)
    # A Gaussian prior takes a curve that it has never seen for noise.
    assert method == "bayesian-log" or (fit.d[0, 0, 10:12] < 3e-4).all()


@every_method
def test_a_missing_image_is_as_if_never_acquired(method):
    signal = DWI.signal.copy()
    signal[4] = np.nan
    holed, without = ivim.fit(DWISeries(signal, B), method), ivim.fit(DWI, method, bvalues=np.delete(B, 4))
    assert np.isclose(parameters(holed), parameters(without), rtol=0.03).mean() > 0.98


@every_method
def test_unmeasured_voxels_are_neither_fitted_nor_learnt_from(method):
    measured = (np.arange(300) < 200)[None, None]
    fits = [
        ivim.fit(DWISeries(np.where(measured, DWI.signal, filler), B, measured=measured), method)
        for filler in (0, DWI.signal[::-1])
    ]
    assert_same(*fits)
    assert fits[0].unfitted == {"not measured": 100}


@every_method
def test_nothing_to_fit(method):
    assert ivim.fit(DWI, method, np.zeros(DWI.shape)).unfitted == {"outside the mask": 300}
    for value in (0, np.nan, -1):
        fit = ivim.fit(DWISeries(np.full_like(DWI.signal, value), B), method)
        assert fit.unfitted == {"signal at too few b-values": 300}


@every_method
@pytest.mark.parametrize("seed", range(6))
def test_any_protocol_gives_values_within_the_bounds(method, seed):
    random = np.random.default_rng(seed)
    lowest = [0, 0, 0, 10, 50, 70][seed]
    b = np.append([lowest, 700], random.integers(lowest, 1000, random.integers(3, 30)))
    ranges = (0, 5e-3), (0, 1), (0.003, 1)
    dwi, _ = workload(300, [0.5, 10, 1e6][seed % 3], b, ranges, seed)
    fit = ivim.fit(dwi, method, bounds=list(ivim.PRESETS)[seed])
    assert fit.fitted.all()
    assert (fit.d_star > fit.d).all()
    for name in ("d", "f") if method == "fixed" else ("d", "f", "d_star"):
        (low, high), values = getattr(fit.bounds, name), getattr(fit, name).astype(float)
        assert low <= values.min() <= values.max() <= high
        assert fit.at_bound[np.isclose(values, low, atol=0) | np.isclose(values, high, atol=0)].all()
        assert (getattr(fit, f"{name}_sd") >= 0).all()


def test_d_star_stops_where_the_lowest_b_cannot_see_it():
    dwi, _ = workload(5, 50, np.array([100, 200, 400, 600, 800.0]))
    fit = ivim.fit(dwi)
    assert fit.bounds.d_star == (0.005, 0.05)
    assert "D* up to 0.05" in fit.summary()
    with pytest.raises(InputError, match="no signal at the lowest b"):
        ivim.fit(dwi, "fixed")


def test_high_b_values_are_left_out_unless_chosen():
    b = np.append(B, [1010, 2000])
    dwi, _ = workload(20, 50, b)
    fit = ivim.fit(dwi)
    assert fit.left_out == (2000,)
    assert "b = 2000 left out" in fit.summary()
    assert_same(fit, ivim.fit(dwi.select(b[:-1])))
    assert ivim.fit(dwi, bvalues=b).left_out == ()


@pytest.mark.parametrize(
    ("b", "method", "message"),
    [
        ([0, 800], "fixed", "needs 3 distinct"),
        ([0, 0, 50, 50, 800, 800], "auto", "needs 4 distinct.*'fixed'"),
        ([0, 50, 795, 800, 805], "free", "needs 4 distinct"),
        ([0, 50, 1500, 2000], "free", "1500, 2000 is left out"),
        ([1500, 2000], "free", "has none"),
        ([200, 400, 600, 800], "auto", "100 s/mm² or less"),
        ([0, 10, 20, 50, 100], "auto", "200 or more"),
        ([0, 50, 200, 800], "bayesian-lin", "5 or more images"),
        ([0, 50, 200, 800], "mle", "5 or more images"),
    ],
)
def test_too_few_b_values(b, method, message):
    with pytest.raises(InputError, match=message):
        ivim.fit(workload(3, 50, np.array(b, float))[0], method)


def test_fixed_needs_three_b_values_and_has_no_d_star_map():
    b = [0, 50, 800]
    dwi = DWISeries(ivim.signal(b, 1e-3, 0.2, 0.03).reshape(3, 1, 1, 1), b)
    fit = ivim.fit(dwi, "fixed", fixed_d_star=0.03)
    assert parameters(fit)[:, 0] == pytest.approx([1e-3, 0.2, 0.03], rel=1e-3)
    assert "d_star" not in [quantity.key for quantity in fit.maps()]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "bayes"}, "Choose from auto"),
        ({"bounds": "lung"}, "Choose from default"),
        ({"relaxation": "lung"}, "Choose from pancreas"),
        ({"method": "fixed", "fixed_d_star": 70}, "in mm²/s"),
        ({"noise": -1}, "positive"),
        ({"mask": np.ones((2, 2, 2))}, "shape"),
        ({"prior_mask": np.ones((2, 2, 2))}, "prior's mask"),
        ({"bvalues": [0, 333]}, "no image at b = 333"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        ivim.fit(DWI, **options)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ({"d": (0.5, 3)}, "in mm²/s"),
        ({"f": (0, 50)}, "percentage"),
        ({"f": (0.5, 0.1)}, "must rise"),
        ({"d_star": (1e-3, 0.1)}, "could swap"),
        ({"d": 3e-3}, "two numbers"),
    ],
)
def test_bad_bounds(bounds, message):
    with pytest.raises(InputError, match=message):
        ivim.Bounds(**bounds)


def test_lemkes_correction_undoes_relaxation():
    blood = 0.1 * (1 - np.exp(-5000 / 1932)) * np.exp(-45 / 275)
    tissue = 0.9 * (1 - np.exp(-5000 / 725)) * np.exp(-45 / 43)
    dwi = DWISeries((blood * np.exp(-0.05 * B) + tissue * np.exp(-1.4e-3 * B)).reshape(-1, 1, 1, 1), B)
    fit = ivim.fit(dwi, relaxation="pancreas")
    assert fit.f_blood == pytest.approx(0.1, rel=1e-3)
    assert fit.f == pytest.approx(blood / (blood + tissue), rel=1e-3)
    assert json.loads(json.dumps(fit.settings()))["relaxation"]["t2_tissue"] == 43
    assert ivim.fit(dwi).f_blood is None
    with pytest.raises(InputError, match="in ms"):
        ivim.Relaxation(0.045, 5, 0.725, 0.043)


def test_progress_and_cancel():
    seen = []
    ivim.fit(DWI, progress=seen.append)
    assert seen == sorted(seen)
    assert seen[-1] == 1

    def cancel(_done):
        raise Cancelled

    with pytest.raises(Cancelled):
        ivim.fit(DWI, progress=cancel)


def test_segment_table():
    liver = PHANTOM.region("liver")
    fit = ivim.fit(PHANTOM.dwi, "free", liver)
    table = ivim.segment_table(fit, [("Wide", PHANTOM.labels > 0), ("Unfitted", ~liver)])
    assert table["Voxels"] == [liver.sum(), 0]
    assert table["At a bound"] == [fit.at_bound.sum(), 0]
    for heading, value in (("Mean f", np.nanmean(fit.f)), ("Median f", np.nanmedian(fit.f))):
        assert table[heading] == pytest.approx([value, np.nan], nan_ok=True)
    assert table["SD f"][0] == pytest.approx(np.nanstd(fit.f, ddof=1))


@every_method
def test_the_decay_plot_shows_the_maps_curve(method):
    fitter = ivim.Fitter(DWI, method)
    measured, total, slow, fast = fitter.decay_plot((0, 0, 7)).curves
    assert measured.y == pytest.approx(DWI.signal[:, 0, 0, 7])
    assert total.y == pytest.approx(slow.y + fast.y)
    assert total.y == pytest.approx(ivim.signal(total.x, *parameters(fitter.fit(), MAPS[:4])[:, 7]), rel=1e-4)
    mean = fitter.decay_plot(np.ones(DWI.shape, bool))
    assert mean.curves[0].y == pytest.approx(DWI.signal.mean(axis=(1, 2, 3)), rel=1e-5)
    assert fitter.decay_plot(np.zeros(DWI.shape, bool)).title == "No signal to fit"
    with pytest.raises(InputError, match="no voxel"):
        fitter.decay_plot((0, 0, 300))
