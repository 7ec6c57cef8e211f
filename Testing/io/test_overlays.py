"""Segments and maps from files on other grids."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from support.shared_data import scanner_case

from oncomri import InputError, io, read_dwi

GRID, SHAPE = np.diag([-2.0, -2, 4, 1]), (6, 8, 10)


def block(*box):
    mask = np.zeros(SHAPE, bool)
    mask[box] = True
    return mask


def write_segmentation(path, layers, segments):
    """Cropped by one voxel at the start of each axis, as Slicer crops to what is drawn."""
    voxels = np.stack(layers, axis=-1).astype(np.uint8)[1:, 1:, 1:]
    image = sitk.GetImageFromArray(voxels if len(layers) > 1 else voxels[..., 0], isVector=len(layers) > 1)
    image.SetSpacing((2, 2, 4))
    image.SetOrigin((2, 2, 4))
    for n, segment in enumerate(segments):
        for key, value in ({"ID": f"Segment_{n}"} | segment).items():
            image.SetMetaData(f"Segment{n}_{key}", str(value))
    sitk.WriteImage(image, path, useCompression=True)
    return path


A, B, C = block(*np.s_[1:3, 2:5, 1:4]), block(*np.s_[4:, 1:3, 5:]), block(*np.s_[2:5, 2:4, 3:7])


@pytest.mark.parametrize("name", ["labels.nii.gz", "labels.nrrd"])
@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_a_label_map_on_a_finer_flipped_grid(name, dtype, tmp_path):
    labels = np.kron(A + 70_000 * B, np.ones((2, 2, 2))).astype(dtype)[:, ::-1]
    finer = [[0.5, 0, 0, -0.25], [0, -0.5, 0, 7.25], [0, 0, 0.5, -0.25], [0, 0, 0, 1]]
    io.write_map(tmp_path / name, labels, GRID @ finer)
    np.testing.assert_equal(io.read_segments(tmp_path / name, GRID, SHAPE), {"Label 1": A, "Label 70000": B})


def test_layers_overlaps_names_and_empty_segments(tmp_path):
    segments = [("Läsion: 1", 0, 1), ("node", 0, 2), ("undrawn", 0, 3), ("node", 1, 1)]
    keys = [dict(zip(("Name", "Layer", "LabelValue"), segment, strict=True)) for segment in segments]
    path = write_segmentation(tmp_path / "a.seg.nrrd", [A + 2 * B, C], keys)
    np.testing.assert_equal(io.read_segments(path, GRID, SHAPE), {"Läsion: 1": A, "node": B, "node (2)": C})
    path = write_segmentation(tmp_path / "b.seg.nrrd", [A + 2 * B], keys[:2])
    np.testing.assert_equal(io.read_segments(path, GRID, SHAPE), {"Läsion: 1": A, "node": B})


def test_the_older_form_with_a_layer_for_each_segment(tmp_path):
    path = write_segmentation(tmp_path / "a.seg.nrrd", [A, C], [{"Name": "a"}, {"Name": "c"}])
    np.testing.assert_equal(io.read_segments(path, GRID, SHAPE), {"a": A, "c": C})


@pytest.mark.parametrize(
    ("values", "grid", "message"),
    [
        (A, GRID + 500 * np.eye(4, k=3), "'Label 1' in x.nii lies outside"),
        (A, np.diag([-0.1, -0.1, 0.1, 1]), "too small"),
        (A * 0.37, GRID, "not a label map"),
        (A * 0, GRID, "empty"),
    ],
)
def test_unusable_labels(values, grid, message, tmp_path):
    io.write_map(tmp_path / "x.nii", values, grid)
    with pytest.raises(InputError, match=message):
        io.read_segments(tmp_path / "x.nii", GRID, SHAPE)


@pytest.mark.parametrize("read", [io.read_segments, io.read_map])
def test_unusable_files(read, tmp_path):
    nibabel.save(nibabel.Nifti1Image(np.ones((3, 3, 3, 2), np.uint8), GRID), tmp_path / "4d.nii")
    nibabel.save(nibabel.Nifti1Image(np.ones((3, 3, 3), np.uint8), None), tmp_path / "nowhere.nii")
    for name, message in [("4d.nii", "2 volumes"), ("nowhere.nii", "where it lies"), ("gone.nii", "opened")]:
        with pytest.raises(InputError, match=message):
            read(tmp_path / name, GRID, SHAPE)


def test_a_real_label_from_a_t2_lands_where_its_header_puts_it():
    folder, expected = scanner_case("siemens_vd11_prostate")
    dwi, path = read_dwi(folder), next(folder.parent.rglob("ProstateX-0000_07-07-2011.nii.gz"))
    [mask] = io.read_segments(path, dwi.ijk_to_ras, dwi.shape).values()
    centre = dwi.ijk_to_ras[:3] @ [*np.argwhere(mask).mean(axis=0)[::-1], 1]
    assert not expected["label"]["header_is_right"]
    np.testing.assert_allclose(centre, [-25.9, 0.1, -25.6], atol=1)


def test_a_map_on_the_same_grid_is_unchanged(tmp_path):
    values = np.where(A, np.nan, np.random.default_rng(0).random(SHAPE)).astype(np.float32)
    grid = GRID + 123.456789 * np.eye(4, k=3)
    io.write_map(tmp_path / "t1.nii", values, grid)
    np.testing.assert_array_equal(io.read_map(tmp_path / "t1.nii", grid, SHAPE), values, strict=True)


def test_a_map_on_another_grid_is_interpolated(tmp_path):
    def points(matrix, shape):
        return np.tensordot(matrix[:3], [*np.indices(shape)[::-1], np.ones(shape)], 1)

    turned = np.array([[2.4, -1.8, 0, -15.1], [1.8, 2.4, 0, -16], [0, 0, 5, 1], [0, 0, 0, 1]])
    io.write_map(tmp_path / "b1.nrrd", np.tensordot([1, 2, 3], points(turned, (4, 5, 5)), 1), turned)
    values = io.read_map(tmp_path / "b1.nrrd", GRID, SHAPE)
    index, last = points(np.linalg.solve(turned, GRID), SHAPE), np.reshape([4, 4, 3], (3, 1, 1, 1))
    inner = ((index >= 0) & (index <= last)).all(axis=0)
    assert inner.any() and values.dtype == np.float32
    np.testing.assert_allclose(
        values[inner], np.tensordot([1, 2, 3], points(GRID, SHAPE), 1)[inner], atol=1e-4
    )
    np.testing.assert_array_equal(np.isnan(values), ((index < -0.5) | (index > last + 0.5)).any(axis=0))
    with pytest.raises(InputError, match="no value inside"):
        io.read_map(tmp_path / "b1.nrrd", GRID + 500 * np.eye(4, k=3), SHAPE)


def test_holes_in_a_map_neither_spread_nor_darken_their_neighbours(tmp_path):
    io.write_map(tmp_path / "t1.nii", np.where(A, np.nan, 1400), GRID)
    values = io.read_map(tmp_path / "t1.nii", GRID + 0.6 * np.eye(4, k=3), SHAPE)
    np.testing.assert_allclose(values, np.where(A, np.nan, 1400), rtol=1e-6)


def test_a_segment_cannot_take_the_name_of_a_tables_total(tmp_path):
    path = write_segmentation(tmp_path / "all.seg.nrrd", [A], [{"Name": "All segments"}])
    assert list(io.read_segments(path, GRID, SHAPE)) == ["All segments (2)"]
