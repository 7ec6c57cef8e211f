"""Frame times and flip-angle volumes in DICOM."""

import numpy as np
import pytest
from support.dicom_writer import enhanced, images, mosaics, noise, private, write

from oncomri import InputError, read_dce
from oncomri.errors import MissingValues, SeveralExams

SIGNAL, TIMES = noise(6, 2, 4, 6), [0, 8.5, 12.75, 17, 21.25, 60]
STILL = [0] * 6


def check(folder, times=TIMES, signal=SIGNAL):
    exam = read_dce(folder)
    np.testing.assert_allclose(exam.times, times, atol=1e-5)
    np.testing.assert_array_equal(exam.signal, signal)
    assert (exam.flip_angle, exam.tr) == (12, 4)
    return exam


def triggered(datasets, times):
    for n, dataset in enumerate(datasets):
        dataset.TriggerTime = 1000 * times[n // 2]
    return datasets


@pytest.mark.parametrize("start", [36_000, 86_390, 86_400 - 8.5, 0])
@pytest.mark.parametrize("form", ["one series", "series each", "enhanced", "enhanced each", "mosaic"])
def test_acquisition_times_also_past_midnight(form, start, tmp_path):
    volumes = [
        images(SIGNAL[[n]], start=start + time, series=9 - n if form == "series each" else 1)
        for n, time in enumerate(TIMES)
    ]
    datasets = [
        one for volume in volumes for one in (enhanced(volume) if form == "enhanced each" else volume)
    ]
    write(tmp_path, {"enhanced": enhanced, "mosaic": lambda d: mosaics(d, 2)}.get(form, list)(datasets))
    check(tmp_path)


@pytest.mark.parametrize("acquired", [STILL, np.floor(TIMES), None])
def test_trigger_times(acquired, tmp_path):
    clock = {"AcquisitionTime": None} if acquired is None else {"times": acquired}
    datasets = triggered(images(SIGNAL, vendor="ge", **clock), TIMES)
    for dataset in datasets:
        private(dataset, 0x00431039, "GEMS_PARM_01", "IS", [2, 8, 0, 0])
    write(tmp_path, datasets)
    check(tmp_path)


@pytest.mark.parametrize("split", [1, 3])
def test_trigger_times_that_start_anew_in_each_series(split, tmp_path):
    for series, span in enumerate([slice(split), slice(split, None)], 1):
        times = np.array(TIMES[span])
        datasets = images(SIGNAL[span], vendor="ge", series=series, start=500 + times[0], times=STILL)
        write(tmp_path, triggered(datasets, times - times[0]))
    check(tmp_path)


def test_cardiac_trigger_delays_are_not_frame_times(tmp_path):
    write(tmp_path / "gated", triggered(images(SIGNAL, times=TIMES), [0.3, 0.31, 0.32, 0.33, 0.34, 0.35]))
    check(tmp_path / "gated")
    write(tmp_path / "cine", triggered(images(SIGNAL, times=STILL), np.arange(6) / 25))
    with pytest.raises(InputError):
        read_dce(tmp_path / "cine")


def test_philips_dynamic_times(tmp_path):
    datasets = images(SIGNAL, vendor="philips", times=STILL, DiffusionBValue=0.0)
    for n, dataset in enumerate(datasets):
        private(dataset, 0x200510A0, "Philips MR Imaging DD 001", "FL", TIMES[n // 2])
    write(tmp_path, datasets)
    check(tmp_path)


def test_slices_acquired_one_after_another(tmp_path):
    for k in range(2):
        write(tmp_path, images(SIGNAL[:, [k]], times=TIMES, start=100 - 2 * k, origin=(0, 0, 5 * k)))
    check(tmp_path)


def test_removed_times_are_asked_for(tmp_path):
    write(tmp_path, images(SIGNAL, times=STILL))
    with pytest.raises(MissingValues):
        read_dce(tmp_path)
    np.testing.assert_array_equal(read_dce(tmp_path, times=TIMES).signal, SIGNAL)
    with pytest.raises(InputError, match="milliseconds"):
        read_dce(tmp_path, times=1000 * np.array(TIMES))


def test_a_missing_frame_leaves_the_others_their_times(tmp_path):
    datasets = images(SIGNAL, times=TIMES)
    for n, dataset in enumerate(datasets):
        dataset.TemporalPositionIdentifier = n // 2 + 1
    write(tmp_path, datasets[:4] + datasets[6:])
    exam = check(tmp_path, np.delete(TIMES, 2), np.delete(SIGNAL, 2, 0))
    assert any("missing from the files: 1" in note for note in exam.source.notes)


def test_different_images_missing_from_each_slice(tmp_path):
    write(tmp_path, [one for n, one in enumerate(images(SIGNAL, times=TIMES)) if n not in (2, 7)])
    with pytest.raises(InputError, match="missing images"):
        read_dce(tmp_path)


@pytest.mark.parametrize(
    "other", [{"start": 40_000}, {"EchoTime": 3}, {"ImageType": r"DERIVED\PRIMARY\DIXON\FAT"}]
)
def test_two_dynamic_series_stay_apart(other, tmp_path):
    write(tmp_path, images(SIGNAL, times=TIMES) + images(SIGNAL + 1, times=TIMES, series=2, **other))
    with pytest.raises(SeveralExams):
        read_dce(tmp_path)
    np.testing.assert_array_equal(read_dce(tmp_path, exam=2).signal, SIGNAL + 1)


@pytest.mark.parametrize("form", ["series each", "named each", "one series"])
def test_flip_angle_volumes(form, tmp_path):
    before = noise(3, 2, 4, 6, seed=1)
    for n, angle in enumerate([12, 2, 20]):
        name = f"t1 fa{angle}" if form == "named each" else "t1 map"
        own = {
            "series": 1 if form == "one series" else n + 1,
            "ProtocolName": name,
            "SeriesDescription": name,
        }
        write(tmp_path, images(before[[n]], FlipAngle=angle, start=36_000 + 30 * n, **own))
    write(tmp_path, images(SIGNAL, times=TIMES, series=4))
    write(tmp_path, images(before[:1], FlipAngle=30, series=5, ProtocolName="after contrast"))
    write(tmp_path, images(before[:1], FlipAngle=5, series=6, start=35_000, origin=(0, 0, 2)))
    write(tmp_path, images(SIGNAL, times=TIMES, series=7, ImageType=r"DERIVED\PRIMARY\SUB"))
    vfa = check(tmp_path).vfa
    assert (vfa.flip_angles.tolist(), vfa.tr) == ([2, 12, 20], 4)
    np.testing.assert_array_equal(vfa.signal, before[[1, 0, 2]])


def test_the_baseline_joins_its_frames_though_its_protocol_is_named_pre(tmp_path):
    write(tmp_path, images(SIGNAL[:1], series=1, start=500, ProtocolName="t1_vibe_pre"))
    later = np.array(TIMES[1:])
    write(tmp_path, images(SIGNAL[1:], series=2, start=500, times=later, ProtocolName="t1_vibe_POST+C"))
    check(tmp_path)
