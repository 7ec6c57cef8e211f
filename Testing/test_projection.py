import numpy as np
import pytest
from support.exams import random_grid

from oncomri.grids import bounding_box
from oncomri.projection import Projection

AXIAL = np.diag([-2.0, -2.0, 5.0, 1.0])


def whole(volume):
    return tuple(slice(0, n) for n in volume.shape)


@pytest.mark.parametrize(("degrees", "axis", "step"), [(0, 1, 1), (90, 2, 1), (180, 1, -1), (-90, 2, -1)])
def test_right_angles_are_plain_maxima_in_radiological_orientation(degrees, axis, step):
    volume = np.random.default_rng(0).random((5, 8, 12), np.float32) + 1
    image = Projection(whole(volume), AXIAL, degrees).project(volume)
    np.testing.assert_array_equal(image[:, image.any(axis=0)], volume.max(axis)[:, ::step])


@pytest.mark.parametrize("seed", range(60))
def test_a_voxel_is_drawn_where_it_lies_and_a_click_finds_it(seed):
    random = np.random.default_rng(seed)
    grid, volume = random_grid(random), np.zeros(random.integers(1, 30, 3), np.float32)
    index = random.integers(0, volume.shape)
    volume[tuple(index)] = 7
    ras = grid[:3] @ [*index[::-1], 1]
    box = tuple(slice(random.integers(0, at + 1), n) for at, n in zip(index, volume.shape, strict=True))
    projection = Projection(box, grid, random.choice([random.uniform(-180, 180), 90, 89.5]))
    (row,), (column,) = np.nonzero(projection.project(volume))
    expected = np.linalg.solve(projection.pixel_to_ras, [*ras, 1])[:2]
    np.testing.assert_allclose([column, row], expected, atol=1.3)
    assert projection.pixel_to_ras[2, 1] > 0
    clicked = projection.pixel_to_ras[:3] @ [column, row, 0, 1]
    np.testing.assert_allclose(projection.hot_spot(volume, clicked), ras)
    assert projection.hot_spot(volume, clicked + 500) is None


@pytest.mark.parametrize("degrees", range(0, 180, 7))
def test_a_solid_has_no_holes_at_any_angle(degrees):
    volume = np.ones((2, 30, 40), np.float32)
    filled = np.flatnonzero(Projection(whole(volume), AXIAL, degrees).project(volume)[0])
    assert len(filled) == np.ptp(filled) + 1


def test_bounding_box():
    mask = np.zeros((4, 5, 6), bool)
    assert bounding_box(mask) == whole(mask)
    mask[1, 2, 3] = mask[2, 4, 0] = True
    assert bounding_box(mask) == np.s_[1:3, 2:5, 0:4]
