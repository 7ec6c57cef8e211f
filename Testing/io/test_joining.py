"""Which series make one exam, and where stations land."""

import numpy as np
import pytest
from support.dicom_writer import CORONAL, enhanced, geometry, images, mosaics, noise, write

from oncomri import InputError, read_dwi
from oncomri.errors import SeveralExams
from oncomri.io import survey

SIGNAL, B = noise(2, 4, 4, 6), [50, 800]


@pytest.mark.parametrize("vendor", ["siemens", "ge", "philips", "canon"])
@pytest.mark.parametrize("name", ["dwi", "dwi_b{}"])
def test_one_series_for_each_b_is_joined(vendor, name, tmp_path):
    signal = noise(3, 2, 4, 6)
    for n, b in enumerate([800, 0, 400]):
        datasets = images(signal[[n]], [b], vendor=vendor, series=n + 1, ProtocolName=name.format(b))
        write(tmp_path / str(n), datasets)
    dwi = read_dwi(tmp_path)
    assert dwi.bvalues.tolist() == [0, 400, 800]
    np.testing.assert_array_equal(dwi.signal, signal[[1, 2, 0]])


@pytest.mark.parametrize(
    "other",
    [
        {"EchoTime": 85},
        {"RepetitionTime": 4600},
        {"ProtocolName": "zoomed"},
        {"FrameOfReferenceUID": "1.9"},
        {"StudyInstanceUID": "1.9"},
        {"PatientID": "P-2"},
        {"spacing": (2.2, 3, 5)},
        {"origin": (0, 0, 2)},
    ],
)
def test_series_that_differ_are_not_joined(other, tmp_path):
    write(tmp_path, images(SIGNAL, B) + images(SIGNAL[:1], [1400], series=2, **other))
    assert read_dwi(tmp_path).bvalues.tolist() == B
    assert "only one distinct b-value" in str(*survey(tmp_path).left_out)


@pytest.mark.parametrize(
    "other",
    [
        {"series": 2},
        {"series": 2, "origin": (4, 3, 5)},
        {"series": 2, "origin": (0, 0, 20), "EchoTime": 90},
        {"origin": (0, 0, 20), "StudyInstanceUID": "1.9"},
        {"origin": (0, 0, 20), "PatientID": "P-5"},
        {"origin": (0, 0, 20), "PatientName": "Zoe^John"},
    ],
)
def test_several_exams_are_listed_and_never_mixed(other, tmp_path):
    write(tmp_path, images(SIGNAL, B) + images(SIGNAL + 1, B, **other))
    with pytest.raises(SeveralExams) as raised:
        read_dwi(tmp_path)
    assert len(raised.value.choices) == 2
    for n in range(2):
        np.testing.assert_array_equal(read_dwi(tmp_path, exam=n + 1).signal, SIGNAL + n)
    with pytest.raises(InputError, match="no diffusion exam 3"):
        read_dwi(tmp_path, exam=3)


def test_a_test_and_retest_with_one_series_for_each_b(tmp_path):
    signal = noise(4, 2, 4, 6)
    for n in range(4):
        paths = write(tmp_path, images(signal[[n]], [B[n % 2]], series=n + 1))
    np.testing.assert_array_equal(read_dwi(tmp_path, exam=1).signal, signal[:2])
    np.testing.assert_array_equal(read_dwi(paths[0]).signal, signal[2:])


@pytest.mark.parametrize(
    "packing", ["series each", "one series", "series per b", "per b and station", "enhanced", "mosaic"]
)
@pytest.mark.parametrize("seed", range(6))
def test_stations_with_overlaps_gaps_and_shifts(packing, seed, tmp_path):
    random = np.random.default_rng(seed)
    corners = np.column_stack(
        [np.cumsum(random.integers(4, 9, 3)), random.integers(0, 2, (3, 2)) * (seed % 2)]
    )
    corners -= corners.min(axis=0)
    body = noise(2, *corners.max(axis=0) + np.array([6, 4, 6]), seed=seed)
    measured, datasets = np.zeros(body.shape[1:], bool), []
    for number, (k, j, i) in enumerate(random.permutation(corners), 1):
        box = np.s_[..., k : k + 6, j : j + 4, i : i + 6]
        measured[box] = True
        for n, b in enumerate(B):
            series = {"series each": number, "series per b": n + 1, "per b and station": 2 * number + n}
            place = {"origin": (2 * i, 3 * j, 5 * k), "start": 300 * number + n}
            vendor = "standard" if packing == "enhanced" else "siemens"
            datasets += images(body[box][[n]], [b], vendor=vendor, series=series.get(packing, 1), **place)
    write(tmp_path, {"enhanced": enhanced, "mosaic": lambda d: mosaics(d, 6)}.get(packing, list)(datasets))
    dwi = read_dwi(tmp_path)
    np.testing.assert_array_equal(dwi.signal, body * measured)
    np.testing.assert_allclose(dwi.ijk_to_ras, geometry(), atol=1e-4)
    assert dwi.measured is None if measured.all() else (dwi.measured == measured).all()


@pytest.mark.parametrize("one_series", [False, True])
@pytest.mark.parametrize("origin", [(0, 0, 32), (0, 0, 27.5), (0, 0, 43), (0.7, -1.1, 33)])
def test_a_station_off_the_lattice_lands_in_its_place(origin, one_series, tmp_path):
    def ramp(ijk_to_ras, shape):
        return 3000 + np.tensordot(
            [40, 30, 20] @ ijk_to_ras[:3], [*np.indices(shape)[::-1], np.ones(shape)], 1
        )

    for n, place in enumerate([(0, 0, 0), origin]):
        signal = np.stack([ramp(geometry(place), (8, 6, 6)).round().astype(np.uint16)] * 2)
        write(tmp_path, images(signal, B, origin=place, series=1 if one_series else n + 1, start=100 * n))
    dwi = read_dwi(tmp_path)
    right = np.abs(dwi.signal[0] - ramp(dwi.ijk_to_ras, dwi.shape)) <= 1
    # A station's outermost slices hold their value.
    wrong_slices = (~right & (True if dwi.measured is None else dwi.measured))[:, 2:-2, 2:-2].any(axis=(1, 2))
    assert wrong_slices.sum() <= 1 and dwi.shape[0] >= 13


@pytest.mark.parametrize("one_series", [False, True])
def test_an_overlap_is_shared_out_at_its_middle(one_series, tmp_path):
    for n, height in enumerate([30, 0]):
        signal = np.full((2, 8, 4, 6), n + 1, np.uint16)
        write(
            tmp_path,
            images(signal, B, origin=(0, 0, height), series=1 if one_series else n + 1, start=100 * n),
        )
    assert read_dwi(tmp_path).signal[1, :, 0, 0].tolist() == [2] * 7 + [1] * 7


def test_coronal_stations(tmp_path):
    for n in range(2):
        signal = np.full((2, 3, 8, 6), n + 1, np.uint16)
        write(tmp_path, images(signal, B, orientation=CORONAL, origin=(0, 0, -18 * n), series=n + 1))
    dwi = read_dwi(tmp_path)
    assert dwi.signal[0, 1, :, 0].tolist() == [1] * 7 + [2] * 7
    np.testing.assert_allclose(dwi.ijk_to_ras, geometry(orientation=CORONAL))


def test_the_scanners_composed_series_yields_to_its_stations(tmp_path):
    write(tmp_path, images(SIGNAL, B) + images(SIGNAL, B, series=2, origin=(0, 0, 20)))
    write(tmp_path, images(noise(2, 8, 4, 6), B, series=3, ImageType=r"DERIVED\PRIMARY\DIFFUSION\COMPOSED"))
    np.testing.assert_array_equal(read_dwi(tmp_path).signal, np.tile(SIGNAL, (1, 2, 1, 1)))


def test_a_station_that_lacks_a_b_value_is_named(tmp_path):
    write(tmp_path, images(SIGNAL, B) + images(SIGNAL[:1], B[:1], series=2, origin=(0, 0, 20)))
    with pytest.raises(InputError, match="stations of series 1, 2 differ"):
        read_dwi(tmp_path)


def test_notes_hold_no_patient_detail(tmp_path):
    named = {"SeriesDescription": "Roe", "ProtocolName": "Roe"}
    datasets = images(SIGNAL, B, **named) + images(SIGNAL, B, series=2, origin=(0, 1, 42), **named)
    write(tmp_path / "Roe", datasets + images(SIGNAL[:1], series=3, **named))
    write(tmp_path / "Roe 2", images(SIGNAL[:1], PatientID="P-9", series=8, **named))
    (tmp_path / "Roe 2" / "Roe.dcm").touch()
    notes = " ".join(read_dwi(tmp_path).source.notes)
    assert "2 stations" in notes and "series 3" in notes and "damaged" in notes
    assert not any(detail in notes for detail in ("Roe", "Jane", "P-", "2024", "1.2.3"))
