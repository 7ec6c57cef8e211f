import itertools

import numpy as np
import pytest
from scipy import ndimage
from support.exams import random_grid

from oncomri.grids import bounding_box, coverage, resample_mask


def blob(random, shape):
    return ndimage.gaussian_filter(random.standard_normal(shape), 2) > 0.02


def full_coverage(mask, source, target, shape):
    box, covered = coverage(mask, source, target, shape)
    result = np.zeros(shape)
    result[box] = covered
    return result


def sampled_coverage(mask, source, target, shape, count=11):
    centres = np.indices(shape).reshape(3, -1)[::-1]
    to_source, total = np.linalg.solve(source, target), 0
    for shift in itertools.product((np.arange(count) + 0.5) / count - 0.5, repeat=3):
        points = to_source[:3, :3] @ (centres + np.array(shift)[:, None]) + to_source[:3, 3:]
        total = total + ndimage.map_coordinates(mask * 1.0, points[::-1], order=0, mode="grid-constant")
    return total.reshape(shape) / count**3


def centred(grid, shape, shift=0):
    grid[:3, 3] = shift - grid[:3, :3] @ (np.array(shape[::-1]) - 1) / 2
    return grid


@pytest.mark.parametrize("tilt", [0, 0.6])
@pytest.mark.parametrize("seed", range(5))
def test_coverage_equals_dense_sampling(seed, tilt):
    random, shape = np.random.default_rng(seed), (6, 8, 7)
    mask = blob(random, (12, 9, 14))
    source = centred(random_grid(random, tilt), mask.shape, random.uniform(-5, 5, 3))
    target = centred(random_grid(random, tilt), shape)
    expected = sampled_coverage(mask, source, target, shape)
    found = full_coverage(mask, source, target, shape)
    assert expected.max() > 0.5
    assert np.abs(found - expected).max() < 0.12 and np.abs(found - expected).mean() < 0.015


@pytest.mark.parametrize("seed", range(10))
def test_the_same_voxels_stored_in_another_order_are_kept_exactly(seed):
    random = np.random.default_rng(seed)
    mask, grid = random.random((5, 6, 7)) < 0.3, random_grid(random)
    axes, flipped = random.permutation(3), random.integers(3)
    stored, other = mask.transpose(axes), grid[:, [*(2 - axes[::-1]), 3]]
    stored = np.flip(stored, flipped)
    other[:, 3] += other[:, 2 - flipped] * (stored.shape[flipped] - 1)
    other[:, 2 - flipped] *= -1
    np.testing.assert_array_equal(resample_mask(stored, other.round(4), grid, mask.shape), mask)
    np.testing.assert_array_equal(resample_mask(stored, other, grid, (3, 4, 5)), mask[:3, :4, :5])


def test_half_coverage_is_enough_and_less_is_not():
    fine = np.diag([0.25, 1, 1, 1])
    fine[0, 3] = -0.375
    mask = np.array([[[1, 1, 0, 0, 1, 0, 0, 0, 1, 1, 1, 1]]], bool)
    assert resample_mask(mask, fine, np.eye(4), (1, 1, 3)).ravel().tolist() == [True, False, True]


def test_an_empty_or_distant_mask_covers_nothing():
    distant = np.eye(4)
    distant[:3, 3] = [500, 0, -500]
    for mask, grid in ((np.zeros((2, 2, 2), bool), np.eye(4)), (np.ones((2, 2, 2), bool), distant)):
        assert not resample_mask(mask, grid, np.eye(4), (3, 3, 3)).any()


def test_bounding_box_agrees_with_scipy():
    random = np.random.default_rng(0)
    for _ in range(20):
        mask = random.random((6, 7, 8)) < 0.01
        assert bounding_box(mask) == (ndimage.find_objects(mask * 1) or [np.s_[0:6, 0:7, 0:8]])[0]
