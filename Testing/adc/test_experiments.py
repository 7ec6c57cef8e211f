import numpy as np
import pytest
from support.exams import disc, noisy_exam

from oncomri import DWISeries, InputError, adc, phantoms

SHAPE = (4, 60, 60)
VIAL = disc(SHAPE, 20)


def scan(seed):
    return adc.fit(
        noisy_exam(s0=np.where(VIAL, 600, 400), adc=np.where(VIAL, 0.8e-3, 1e-3), shape=SHAPE, seed=seed)
    )


def test_trace_is_geometric_over_directions_then_arithmetic_over_repeats():
    directions = [[0, 0, 0]] * 2 + [[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, -1, 0]]
    signal = np.array([100, 120, 4, 16, 9, 25], np.int16).reshape(6, 1, 1, 1)
    trace = adc.trace_average(DWISeries(signal, [0, 0, 800, 800, 800, 800], directions))
    np.testing.assert_allclose(trace.signal.ravel(), [110, (6 + 20) / 2], rtol=1e-6)
    assert (trace.bvalues.tolist(), trace.averages.tolist(), trace.directions) == ([0, 800], [2, 4], None)


def test_trace_leaves_out_images_without_signal():
    signal = np.array([[50, 0], [0, 0], [20, 0], [0, 0], [45, 0]], np.int16).reshape(5, 1, 1, 2)
    trace = adc.trace_average(DWISeries(signal, [0, 0, 800, 800, 800], [[0, 0, 0]] * 2 + np.eye(3).tolist()))
    np.testing.assert_allclose(trace.signal[:, 0, 0], [[50, 0], [30, 0]], rtol=1e-6)


def test_monte_carlo_gives_the_papers_findings():
    result = adc.monte_carlo(snr=[2, 100], adc=[1e-3], samples=40_000)
    np.testing.assert_allclose(result.sigma_ratio[:, 1, 0], [0.93, 1, 1], atol=0.015)
    np.testing.assert_allclose(result.variance_ratio[1:, 1, 0], 1, atol=0.06)
    assert np.abs(result.adc_bias[:, 1]).max() < 5e-6
    assert result.adc_bias[:, 0].max() < -2e-4
    assert result.sigma_variance[2, 1, 0] > 20 * result.sigma_variance[1, 1, 0]


def test_cnr_surfaces_equal_brute_force():
    first, second = scan(1), scan(2)
    one, two = adc.cnr_from_one_scan(first, VIAL, ~VIAL), adc.cnr_from_two_scans(first, second, VIAL, ~VIAL)
    for m, n in [(0, 9), (20, 9), (50, 0), (7, 50)]:
        a, b = (fit.nice_dwi(one.a_c[m], one.b_c[n]).astype(float) for fit in (first, second))
        spatial = np.sqrt((a[VIAL].var(ddof=1) + a[~VIAL].var(ddof=1)) / 2)
        assert one.cnr[m, n] == pytest.approx(abs(a[VIAL].mean() - a[~VIAL].mean()) / spatial, rel=1e-4)
        mean, change = (a + b) / 2, (a - b) / np.sqrt(2)
        noise = np.sqrt((change[VIAL].var(ddof=1) + change[~VIAL].var(ddof=1)) / 2)
        assert two.cnr[m, n] == pytest.approx(abs(mean[VIAL].mean() - mean[~VIAL].mean()) / noise, rel=1e-4)


def test_the_best_contrast_from_one_scan_holds_on_two_others():
    a_c, b_c, cnr = adc.cnr_from_one_scan(scan(0), VIAL, ~VIAL).best
    first, second = scan(1), scan(2)
    reached = adc.cnr_from_two_scans(first, second, VIAL, ~VIAL, [a_c], [b_c]).cnr.item()
    assert reached > 0.99 * adc.cnr_from_two_scans(first, second, VIAL, ~VIAL).best[2]
    assert reached == pytest.approx(cnr, rel=0.03)


def test_cnr_needs_two_different_regions_with_voxels():
    with pytest.raises(InputError, match="covers 0 fitted voxels"):
        adc.cnr_from_one_scan(scan(0), VIAL, np.zeros(SHAPE))
    with pytest.raises(InputError, match="regions are the same"):
        adc.cnr_from_one_scan(scan(0), VIAL, VIAL)


def test_box_sweep_finds_that_smoothing_helps():
    phantom = phantoms.whole_body((24, 52, 64))
    sweep = adc.box_sweep(phantom.dwi, [0, 20, 34, 60], phantom.region("lesion"))
    for region in ("tissue", "disease"):
        rmse = np.median(sweep.rmse[region], axis=1)
        assert rmse[2] < 0.5 * rmse[0]
        assert sweep.best_box_mm(region) > 0
    with pytest.raises(InputError, match="unaveraged"):
        adc.box_sweep(noisy_exam([50, 600, 900]))


def test_thresholding_the_phantom_recovers_its_lesions_volume_and_adc():
    phantom = phantoms.whole_body((60, 52, 64))
    fit, lesion = adc.fit(phantom.dwi), phantom.region("lesion")
    result = adc.burden(fit, lesion)
    assert result.volume_ml == pytest.approx(lesion.sum() * phantom.dwi.spacing.prod() / 1000)
    assert result.median_adc == pytest.approx(0.75e-3, rel=0.01)
    assert (fit.nice_dwi() >= fit.white_level("niceDWI", 20_000, 900) / 2)[lesion].all()
    assert adc.burden(fit, np.zeros_like(lesion)).volume_ml == 0
