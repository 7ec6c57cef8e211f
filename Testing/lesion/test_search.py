import numpy as np
import pytest
from scipy import ndimage
from support.shared_data import scanner_case

import oncomri
from oncomri.lesion import Maps
from oncomri.lesion.search import best_voi


def search(values, plane, roi, spacing=(1, 1, 1)):
    return best_voi(values.astype(np.float32).__getitem__, len(values), plane, roi, np.array(spacing, float))


def best_at(values, plane, roi, threshold):
    labels = ndimage.label(values >= threshold)[0]
    found = (0.0, None)
    for label in dict.fromkeys(labels[plane][roi & (labels[plane] > 0)].tolist()):
        section = labels[plane] == label
        jaccard = (section & roi).sum() / (section | roi).sum()
        if jaccard > found[0]:
            found = jaccard, labels == label
    return found


def brute_force(values, plane, roi):
    best = (0.0, None, None)
    for threshold in np.unique(values[np.isfinite(values)])[::-1]:
        jaccard, mask = best_at(values, plane, roi, threshold)
        if jaccard > best[0]:
            best = jaccard, threshold, mask
    return best


def random_case(seed):
    """Most are larger than the first box. Rounding gives ties, and keeps brute force quick."""
    random = np.random.default_rng(seed)
    shape = tuple(random.integers([1, 3, 3], [16, 34, 34]))
    values = ndimage.gaussian_filter(random.normal(size=shape), random.choice([0, 0, 0.7, 1.5, 3]))
    steps = random.choice([0.5, 2, 12]) if values.size > 500 else 1e4
    values = np.round(values / values.std() * steps).astype(np.float32)
    values[random.random(shape) < random.choice([0, 0, 0.1, 0.6])] = np.nan
    plane, j, i = random.integers(shape)
    roi = np.zeros(shape[1:], bool)
    roi[j : j + random.integers(1, 8), i : i + random.integers(1, 8)] = True
    roi &= random.random(roi.shape) < random.choice([0.6, 1])
    roi[j, i], values[plane, j, i] = True, np.nan_to_num(values[plane, j, i])
    return values, plane, roi


def test_equals_brute_force_on_random_volumes():
    grown = 0
    for seed in range(300):
        values, plane, roi = random_case(seed)
        voi = search(values, plane, roi, (1 + seed % 4, 1, 1))
        jaccard, threshold, mask = brute_force(values, plane, roi)
        assert (voi.jaccard, voi.threshold) == (jaccard, threshold), seed
        assert np.array_equal(voi.on_grid(values.shape), mask), seed
        grown += len(voi._searched) > 1
    assert grown > 100


def test_equals_brute_force_on_real_tissue():
    maps = Maps(oncomri.read_dwi(scanner_case("siemens_vb17_mosaic_no_csa")[0]))
    roi = np.hypot(*np.ogrid[-12:12, -12:12]) < 4
    for direction in range(3):
        values = maps.within(direction, np.s_[8:13, 40:64, 52:76])[1]
        voi = search(values, 2, roi)
        assert (voi.jaccard, voi.threshold) == brute_force(values, 2, roi)[:2]


def test_the_curve_peaks_at_the_optimum_and_is_exact_or_an_upper_limit():
    for seed in range(25):
        values, plane, roi = random_case(seed)
        voi = search(values, plane, roi)
        thresholds, curve, exact = voi.curve()
        assert exact[thresholds == voi.threshold].all()
        assert curve.max() == curve[thresholds == voi.threshold] == voi.jaccard
        truth = np.array([best_at(values, plane, roi, threshold)[0] for threshold in thresholds[::5]])
        assert np.where(exact[::5], curve[::5] == truth, curve[::5] >= truth).all(), seed


def test_the_curve_is_exact_while_nothing_leaves_the_box():
    values, roi = np.random.default_rng(0).normal(size=(3, 8, 8)).astype(np.float32), np.zeros((8, 8), bool)
    roi[2:6, 2:6] = True
    thresholds, curve, exact = search(values, 1, roi).curve()
    assert exact.all()
    assert curve.tolist() == [best_at(values, 1, roi, threshold)[0] for threshold in thresholds]


@pytest.mark.parametrize("detour", [1, 39])
def test_pieces_joined_far_away_at_a_value_not_in_the_roi(detour):
    values, roi = np.zeros((40, 60, 60)), np.zeros((60, 60), bool)
    roi[10:14, 10:17] = True
    values[0, 10:14, 10:13], values[0, 10:14, 14:17] = 9, 8
    values[1 : detour + 1, 10, [10, 16]] = 7
    values[detour, 10, 11:16] = 3.5
    voi = search(values, 0, roi)
    assert (voi.threshold, voi.jaccard) == (3.5, 24 / 28)
    assert np.array_equal(voi.on_grid(values.shape), values > 0)


def test_a_distant_bridge_to_bright_tissue_spoils_a_threshold():
    values, roi = np.zeros((40, 60, 60)), np.zeros((60, 60), bool)
    roi[10:14, 10:14] = True
    values[0, 10:14, 10:14], values[0, 10:12, 10:14], values[0, 40:, 40:] = 5, 9, 9
    values[1:, 13, 13] = values[39, 13:, 13] = values[39, 59, 13:] = values[1:, 59, 59] = 6
    voi = search(values, 0, roi)
    assert (voi.threshold, voi.jaccard) == (9, 0.5)


def test_a_flat_volume_is_one_component():
    roi = np.zeros((90, 90), bool)
    roi[4:7, 4:7] = True
    voi = search(np.full((20, 90, 90), -2.0), 3, roi)
    assert (voi.threshold, voi.jaccard, voi.mask.sum()) == (-2, 9 / 8100, 20 * 8100)
