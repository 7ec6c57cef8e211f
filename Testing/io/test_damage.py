"""Incomplete, repeated and oversized input is read rightly or named in an error."""

import contextlib
import copy
import io
import shutil
import struct
import tracemalloc

import nibabel
import numpy as np
import pytest
from pydicom.filebase import DicomBytesIO
from pydicom.filereader import data_element_generator
from pydicom.filewriter import write_dataset
from pydicom.uid import generate_uid
from support.dicom_writer import MAKERS, enhanced, images, noise, write

from oncomri import InputError, read_dce, read_dwi
from oncomri.io import reading
from oncomri.io.dicom.repeats import Repeats

SIGNAL, B = noise(3, 5, 4, 6), [0, 400, 800]


@pytest.mark.parametrize("lost", [0, 4, 7, 14])
@pytest.mark.parametrize("form", ["one series", "series per b", "enhanced", "dynamic"])
def test_a_missing_image_is_named(form, lost, tmp_path):
    datasets = images(SIGNAL, None if form == "dynamic" else B, vendor="standard")
    if form == "series per b":
        datasets = [one for n in range(3) for one in images(SIGNAL[[n]], [B[n]], series=n + 1)]
    del datasets[lost]
    write(tmp_path, enhanced(datasets) if form == "enhanced" else datasets)
    with pytest.raises(InputError, match="missing"):
        (read_dce if form == "dynamic" else read_dwi)(tmp_path)


def test_a_slice_missing_from_every_volume_is_unmeasured(tmp_path):
    write(tmp_path, [one for n, one in enumerate(images(SIGNAL, B)) if n % 5 != 2])
    dwi = read_dwi(tmp_path)
    assert dwi.measured.all(axis=(1, 2)).tolist() == [True, True, False, True, True]
    np.testing.assert_array_equal(dwi.signal, SIGNAL * dwi.measured)
    assert any("No image covers 1 slice" in note for note in dwi.source.notes)


@pytest.mark.parametrize(
    "heights", [(0, 5, 11, 15, 20), (0, 4, 8, 14, 20), (0, 5, 10, 15, 25), (0, 3, 7, 12, 18)]
)
def test_unequal_spacing_is_named(heights, tmp_path):
    for height in heights:
        write(tmp_path, images(SIGNAL[:, :1], B, origin=(0, 0, height)))
    with pytest.raises(InputError, match="unequal slice spacing"):
        read_dwi(tmp_path)


@pytest.mark.parametrize("packing", [list, enhanced])
def test_a_file_cut_anywhere_is_an_error(packing, tmp_path):
    path = write(tmp_path, packing(images(SIGNAL[:, :2], B, vendor="standard")))[-1]
    content = path.read_bytes()
    for length in range(len(content) - 1, 0, -len(content) // 40):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=rf"{path.name}|missing|not DICOM"):
            read_dwi(tmp_path)


@pytest.mark.parametrize("packing", [list, enhanced])
def test_damaged_bytes_raise_nothing_but_input_errors(packing, tmp_path, capfd):
    path = write(tmp_path, packing(images(SIGNAL[:, :2], B, vendor="standard")))[0]
    content, random = np.fromfile(path, np.uint8), np.random.default_rng(0)
    for _ in range(120):
        damaged = content.copy()
        damaged[random.integers(132, len(content), 3)] = random.integers(0, 256, 3)
        damaged.tofile(path)
        with contextlib.suppress(InputError):
            read_dwi(tmp_path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("form", ["folder", "new uid", "cut copy"])
def test_copies_count_once(form, tmp_path):
    datasets = images(SIGNAL, B)
    paths = write(tmp_path / "a", datasets)
    if form == "folder":
        shutil.copytree(tmp_path / "a", tmp_path / "b")
    elif form == "new uid":
        again = copy.deepcopy(datasets[6])
        again.SOPInstanceUID = generate_uid()
        write(tmp_path, [again])
    else:
        (tmp_path / "0").write_bytes(paths[6].read_bytes()[:-10])
    np.testing.assert_array_equal(read_dwi(tmp_path).signal, SIGNAL)


def test_another_image_in_the_same_place_is_named(tmp_path):
    write(tmp_path, [*images(SIGNAL, B), images(SIGNAL + 1, B)[7]])
    with pytest.raises(InputError, match="extra or duplicated image at b = 400"):
        read_dwi(tmp_path)


def test_damage_in_another_series_does_no_harm(tmp_path):
    write(tmp_path, images(SIGNAL, B))
    path = write(tmp_path, images(SIGNAL[:1], series=2, ProtocolName="t1"))[0]
    path.write_bytes(path.read_bytes()[:-70])
    (tmp_path / "notes.txt").write_text("not an image")
    np.testing.assert_array_equal(read_dwi(tmp_path).signal, SIGNAL)


@pytest.mark.parametrize("form", ["side", "frames", "position", "nifti", "nrrd"])
def test_limits_are_refused_before_allocating(form, tmp_path):
    path, datasets = tmp_path, images(SIGNAL, B)
    if form == "nifti":
        header, path = nibabel.Nifti1Header(), tmp_path / "big.nii"
        header.set_data_shape((30_000, 30_000, 30, 3))
        path.write_bytes(header.binaryblock + bytes(100))
    elif form == "nrrd":
        path = tmp_path / "big.nrrd"
        path.write_text("NRRD0004\ntype: short\nsizes: 90000 90000 90 3\nencoding: gzip\n\n")
    elif form == "position":
        write(path, datasets + images(SIGNAL, B, origin=(0, 0, 9e7)))
    else:
        for dataset in datasets:
            dataset.update(
                {"Rows": 60_000, "Columns": 60_000} if form == "side" else {"NumberOfFrames": 10**9}
            )
        write(path, datasets)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="limit"):
            read_dwi(path)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_too_many_files(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_FILES", 10)
    write(tmp_path, images(SIGNAL, B))
    with pytest.raises(InputError, match="over 10 files"):
        read_dwi(tmp_path)


def test_paths_that_hold_nothing(tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path)
    for path, message in [(tmp_path, "no diffusion"), (tmp_path / "gone", "does not exist"), ("", "No file")]:
        with pytest.raises(InputError, match=message):
            read_dwi(path)


def test_repeated_elements_equal_those_that_pydicom_reads_afresh():
    def values(elements):
        return {tag: getattr(e, "length", 0) and (e.length, e.value) for tag, e in elements.items()}

    random, repeats = np.random.default_rng(0), Repeats(False, True)
    datasets = [one for vendor in MAKERS for one in images(SIGNAL, B, vendor=vendor)]
    for n in random.integers(0, len(datasets), 450):
        stream = DicomBytesIO()
        stream.is_implicit_VR, stream.is_little_endian = False, True
        write_dataset(stream, datasets[n])
        content, found = stream.getvalue()[: random.integers(100, 3000)], {}
        try:
            expected = {e.tag: e for e in data_element_generator(io.BytesIO(content), False, True)}
        except struct.error:
            continue
        for elements in repeats.elements(content, io.BytesIO(content)):
            found |= elements
        assert values(found) == values(expected)
