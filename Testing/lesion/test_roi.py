import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from oncomri import InputError, lesion

SHAPE, GRID = (10, 40, 40), np.diag([2.0, 2.0, 4.0, 1.0])
CENTRE = np.array([41.3, 38.6, 20.0])


def fine_grid(centre, tilt=(0, 0, 0), spacing=(0.5, 0.5, 1.0)):
    """A grid of 41 × 101 × 101 whose middle voxel is at `centre`, and its voxels' offsets in mm."""
    grid = np.eye(4)
    grid[:3, :3] = Rotation.from_euler("xyz", tilt, degrees=True).as_matrix() * spacing
    grid[:3, 3] = centre - grid[:3, :3] @ [50, 50, 20]
    k, j, i = np.ogrid[-20:21, -50:51, -50:51]
    return grid, (i * spacing[0], j * spacing[1], k * spacing[2])


def disc_shares(radius=10, centre=CENTRE):
    y, x = (np.ogrid[:800, :800][n] * 0.1 - 0.95 for n in (0, 1))
    return (np.hypot(x - centre[0], y - centre[1]) <= radius).reshape(40, 20, 40, 20).mean(axis=(1, 3))


def assert_is_the_disc(roi, planes, slack=0.1):
    assert np.flatnonzero(roi.any(axis=(1, 2))).tolist() == planes
    shares = disc_shares()
    assert roi[planes][:, shares > 0.5 + slack].all() and not roi[planes][:, shares < 0.5 - slack].any()


@pytest.mark.parametrize("rule", lesion.ROI_RULES)
@pytest.mark.parametrize(("height", "plane"), [(20, 5), (21.9, 5), (22, 5), (22.2, 6), (-1.5, 0)])
@pytest.mark.parametrize("tilt", [(0, 0, 0), (0, 0, 30), (12, -8, 20), (180, 0, 90)])
def test_a_drawing_on_one_thin_slice_keeps_its_outline(rule, height, plane, tilt):
    grid, (x, y, z) = fine_grid([*CENTRE[:2], height], tilt)
    roi = lesion.roi_on_grid((np.hypot(x, y) <= 10) & (z == 0), grid, GRID, SHAPE, rule)
    assert_is_the_disc(roi, [plane], 0.2)


def test_thin_drawings_on_several_slices_and_layers():
    grid, (x, y, z) = fine_grid(CENTRE)
    disc = np.hypot(x, y) <= 10
    assert_is_the_disc(lesion.roi_on_grid(disc & np.isin(z, [-4, 0, 4]), grid, GRID, SHAPE), [4, 5, 6])
    assert_is_the_disc(lesion.roi_on_grid(disc & np.isin(z, [0, 1, 2]), grid, GRID, SHAPE), [5])


def test_a_drawing_in_the_exams_plane_stored_on_an_oblique_grid():
    grid, (x, y, z) = fine_grid(CENTRE, (15, 0, 0))
    angle = np.radians(15)
    forward, up = y * np.cos(angle) - z * np.sin(angle), y * np.sin(angle) + z * np.cos(angle)
    mask = (np.hypot(x, forward) <= 10) & (np.abs(up) <= 0.5 * np.cos(angle))
    assert_is_the_disc(lesion.roi_on_grid(mask, grid, GRID, SHAPE), [5], 0.25)


def test_a_source_with_its_axes_in_another_order():
    grid, (x, y, z) = fine_grid(CENTRE)
    mask = ((np.hypot(x, y) <= 10) & (z == 0)).transpose(1, 2, 0)
    assert_is_the_disc(lesion.roi_on_grid(mask, grid[:, [2, 0, 1, 3]], GRID, SHAPE), [5])


@pytest.mark.parametrize("tilt", [(0, 0, 0), (25, 10, 40)])
def test_a_solid_keeps_its_volume(tilt):
    grid, (x, y, z) = fine_grid(CENTRE, tilt)
    ball = x**2 + y**2 + z**2 <= 100
    roi = lesion.roi_on_grid(ball, grid, GRID, SHAPE, "closest-area")
    assert roi.sum() * 16 == pytest.approx(ball.sum() / 4, rel=0.02) and roi.sum(axis=(1, 2)).argmax() == 5


@pytest.mark.parametrize("rule", lesion.ROI_RULES)
def test_the_exams_own_grid_changes_nothing(rule):
    for planes in ([3], [3, 4], [0, 5, 9]):
        mask = np.zeros(SHAPE, bool)
        mask[planes] = np.random.default_rng(0).random((len(planes), 40, 40)) < 0.2
        assert np.array_equal(lesion.roi_on_grid(mask, GRID, GRID, SHAPE, rule), mask)


def test_the_two_rules_differ_as_in_the_paper():
    # Pixels covered by 1, 0.4, 0.3 and 0.2: an area of 1.9.
    mask = np.zeros((1, 10, 40), bool)
    for pixel, lines in enumerate((10, 4, 3, 2)):
        mask[0, :lines, 10 * pixel : 10 * pixel + 10] = True
    grid = np.diag([0.2, 0.2, 1, 1])
    grid[:2, 3] = -0.9
    found = [lesion.roi_on_grid(mask, grid, GRID, SHAPE, rule) for rule in lesion.ROI_RULES]
    assert [np.flatnonzero(roi).tolist() for roi in found] == [[0], [0, 1]]


@pytest.mark.parametrize("turn", [1, -1])
def test_a_closed_curve_on_an_oblique_exam(turn):
    angles = turn * np.linspace(0, 2 * np.pi, 300)
    points = CENTRE + np.column_stack([10 * np.cos(angles), 10 * np.sin(angles), 1.7 + 0 * angles])
    pose = fine_grid([5, -7, 9], (20, 30, 40), (1, 1, 1))[0]
    posed = points @ pose[:3, :3].T + pose[:3, 3]
    assert_is_the_disc(lesion.roi_from_outline(posed, pose @ GRID, SHAPE), [5], 0.02)
    assert lesion.roi_from_outline(posed, pose @ GRID, SHAPE, "closest-area").sum() in (78, 79)


def test_a_concave_curve_that_runs_off_the_image():
    corners = [(-9, -9), (7, -9), (7, 3), (3, 3), (3, 7), (-9, 7)]
    expected = np.zeros(SHAPE, bool)
    expected[2, :2, :4] = expected[2, :4, :2] = True
    assert np.array_equal(lesion.roi_from_outline([(*c, 8) for c in corners], GRID, SHAPE), expected)


def test_bad_rois_are_refused():
    grid, (x, y, z) = fine_grid(CENTRE)
    disc = (np.hypot(x, y) <= 10) & (z == 0)
    for mask, where, rule, message in (
        (disc & False, grid, "half", "empty"),
        (disc, fine_grid([40, 40, 90])[0], "half", "outside"),
        (disc, fine_grid([400, 40, 20])[0], "closest-area", "outside"),
        (x**2 + y**2 + z**2 < 50, fine_grid([400, 40, 20])[0], "half", "outside"),
        (disc, fine_grid(CENTRE, (90, 0, 0))[0], "half", "across"),
        (x**2 + y**2 + z**2 == 0, grid, "half", "too small"),
        (disc, grid, "most", "no ROI rule"),
    ):
        with pytest.raises(InputError, match=message):
            lesion.roi_on_grid(mask, where, GRID, SHAPE, rule)
    for points, message in (
        ([(0, 0, 0), (9, 9, 0)], "three or more"),
        ([(0, 0, 0), (4, 4, 0), (9, 9, 0)], "on a line"),
        ([(0, 0, 99), (9, 0, 99), (9, 9, 99)], "outside"),
        ([(-50, 0, 0), (-40, 0, 0), (-40, 9, 0)], "outside"),
        ([(5, 0, 0), (5, 20, 0), (5, 9, 20)], "across"),
    ):
        with pytest.raises(InputError, match=message):
            lesion.roi_from_outline(points, GRID, SHAPE)
