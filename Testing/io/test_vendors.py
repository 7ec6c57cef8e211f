"""Each vendor's tags and each way of packing images, on exams with known content."""

import numpy as np
import pytest
from pydicom import uid
from support.dicom_writer import (
    MAKERS,
    csa_header,
    enhanced,
    geometry,
    images,
    mosaics,
    noise,
    private,
    write,
)

from oncomri import InputError, read_dwi
from oncomri.errors import MissingValues
from oncomri.io import survey

SIGNAL, B = noise(3, 3, 4, 6), [0, 400, 800]
GRADIENTS = np.array([[0, 0, 0], [0.6, 0.8, 0], [0, -0.6, 0.8]])
OBLIQUE = (0.8, 0.6, 0, -0.48, 0.64, 0.6)


def check(folder, bvalues=B, signal=SIGNAL):
    dwi = read_dwi(folder)
    assert dwi.bvalues.tolist() == bvalues
    np.testing.assert_allclose(dwi.signal, signal, rtol=1e-6)
    return dwi


@pytest.mark.parametrize(
    "syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian]
)
@pytest.mark.parametrize("vendor", MAKERS)
def test_b_values_come_in_rising_order(vendor, syntax, tmp_path):
    place = {"origin": (-7, 11, 30), "orientation": OBLIQUE}
    write(tmp_path, images(SIGNAL[::-1], B[::-1], vendor=vendor, **place), syntax)
    np.testing.assert_allclose(check(tmp_path).ijk_to_ras, geometry(**place), atol=1e-4)


@pytest.mark.parametrize("vendor", ["siemens", "ge", "philips", "uih"])
def test_a_removed_manufacturer(vendor, tmp_path):
    write(tmp_path, images(SIGNAL, B, vendor=vendor, Manufacturer=None))
    check(tmp_path)


@pytest.mark.parametrize("form", ["bytes", "moved block", "csa", "sequence name"])
def test_siemens_b_after_an_archive_or_anonymiser(form, tmp_path):
    datasets = images(SIGNAL, B)
    for dataset in datasets:
        b = int(dataset.pop(0x0019100C).value)
        if form == "bytes":
            dataset.add_new(0x0019100C, "OB", f"{b:<4}".encode())
        elif form == "moved block":
            private(dataset, 0x0019100C, "ANOTHER", "IS", 7)
            private(dataset, 0x0019120C, "SIEMENS MR HEADER", "IS", b)
        elif form == "csa":
            private(dataset, 0x00291010, "SIEMENS CSA HEADER", "OB", csa_header(B_value=[b]))
        else:
            dataset.SequenceName = f"*ep_b{b}t"
    write(tmp_path, datasets)
    check(tmp_path)


def test_ge_offset_and_shortened_gradients(tmp_path):
    write(tmp_path / "offset", images(SIGNAL, [0, 1_000_000_400, 1_000_000_800], vendor="ge"))
    check(tmp_path / "offset")
    gradients = GRADIENTS * [[1], [0.5**0.5], [1]]
    write(tmp_path / "shells", images(SIGNAL, [0, 800, 800], vendor="ge", gradients=gradients))
    check(tmp_path / "shells")


def test_removed_b_values_are_asked_for(tmp_path):
    write(tmp_path, images(SIGNAL, ScanningSequence="EP", RepetitionTime=5000, SeriesDescription="DWI"))
    with pytest.raises(MissingValues) as raised:
        read_dwi(tmp_path)
    assert raised.value.count == 3
    np.testing.assert_array_equal(read_dwi(tmp_path, bvalues=B[::-1]).signal, SIGNAL[::-1])


@pytest.mark.parametrize("vendor", ["siemens", "philips", "standard"])
def test_directions_are_in_ras_and_the_trace_beside_them_is_left_out(vendor, tmp_path):
    signal, gradients = noise(4, 3, 4, 6), [*GRADIENTS, (0, 0, 0)]
    write(
        tmp_path, images(signal, [0, 800, 800, 800], vendor=vendor, gradients=gradients, orientation=OBLIQUE)
    )
    dwi = check(tmp_path, [0, 800, 800], signal[:3])
    np.testing.assert_allclose(dwi.directions, GRADIENTS * [-1, -1, 1], atol=1e-6)


def test_the_philips_trace_is_left_out_where_gradients_were_removed(tmp_path):
    signal = noise(4, 3, 4, 6)
    datasets = images(signal, [0, 800, 800, 800], vendor="philips", gradients=[*GRADIENTS, (0, 0, 0)])
    for dataset in datasets:
        del dataset[0x200510B0:0x200510B3]
    write(tmp_path, datasets)
    check(tmp_path, [0, 800, 800], signal[:3])


def test_each_image_has_its_own_scale(tmp_path):
    slopes = np.arange(1, 10).reshape(3, 3, 1, 1) / 4
    for vendor in ("siemens", "philips"):
        datasets = images(SIGNAL, B, vendor=vendor)
        for dataset, slope in zip(datasets, slopes.flat, strict=True):
            dataset.RescaleSlope, dataset.RescaleIntercept = slope, 0
            if vendor == "philips":
                private(dataset, 0x2005100E, "Philips MR Imaging DD 001", "FL", slope)
        write(tmp_path / vendor, datasets)
        check(tmp_path / vendor, signal=SIGNAL / slopes if vendor == "philips" else SIGNAL * slopes)


def test_signed_pixels_with_spare_bits(tmp_path):
    signed = SIGNAL.astype(np.int16) - 2000
    write(tmp_path, images(signed & 0x0FFF, B, BitsStored=12, HighBit=11))
    check(tmp_path, signal=signed)


@pytest.mark.parametrize("descending", [False, True])
def test_mosaics(descending, tmp_path):
    datasets = images(SIGNAL, B, orientation=OBLIQUE, origin=(5, 6, 7))
    write(tmp_path, mosaics(datasets[::-1] if descending else datasets, 3))
    np.testing.assert_allclose(check(tmp_path).ijk_to_ras, geometry((5, 6, 7), OBLIQUE), atol=1e-4)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_an_enhanced_file_with_shuffled_frames_and_a_map_among_them(syntax, tmp_path):
    datasets = images(SIGNAL, B, vendor="standard", gradients=GRADIENTS, RescaleSlope=2, RescaleIntercept=-1)
    datasets += images(
        SIGNAL[:1], [800], vendor="standard", ImageType=["DERIVED", "PRIMARY", "DIFFUSION", "ADC"]
    )
    write(tmp_path, enhanced([datasets[n] for n in np.random.default_rng(1).permutation(12)]), syntax)
    dwi = check(tmp_path, signal=2.0 * SIGNAL - 1)
    np.testing.assert_allclose(dwi.directions, GRADIENTS * [-1, -1, 1])


@pytest.mark.parametrize(
    ("elements", "why"),
    [
        ({"ImageType": r"DERIVED\PRIMARY\DIFFUSION\TRACEW\ND\ADC"}, "ADC"),
        ({"ImageType": r"ORIGINAL\PRIMARY\ADC_UNSPECIFIED\ADC\UNSPECIFIED"}, "ADC"),
        (
            {"ImageType": r"DERIVED\SECONDARY\PROCESSED", "SeriesDescription": "Apparent Diffusion Coeff"},
            "ADC",
        ),
        ({"ImageType": r"DERIVED\PRIMARY\DIFFUSION\CALC_BVALUE"}, "calculated"),
        ({"ImageType": r"DERIVED\PRIMARY\DIFFUSION\TRACEW", "SequenceName": "*ep_b0_800"}, "calculated"),
        ({"ImageType": r"DERIVED\PRIMARY\DIFFUSION\FA"}, "map"),
        ({"ImageType": r"ORIGINAL\PRIMARY\P\ND"}, "phase"),
        ({"ImageType": r"DERIVED\SECONDARY\OTHER"}, "computed from series 1"),
    ],
)
def test_what_the_scanner_made_is_left_out(elements, why, tmp_path):
    write(tmp_path, images(SIGNAL, B) + images(SIGNAL[:1], [1400], series=2, **elements))
    check(tmp_path)
    [entry] = survey(tmp_path).left_out
    assert entry.what.startswith("series 2") and why in entry.why


def test_repeats_keep_their_order_and_averages_follow_b(tmp_path):
    signal = noise(4, 3, 4, 6)
    datasets = images(signal, [800, 50, 800, 50], vendor="ge")
    for dataset in datasets:
        dataset.NumberOfAverages = 6 if dataset[0x00431039].value[0] == 800 else 2
    write(tmp_path, datasets)
    assert check(tmp_path, [50, 50, 800, 800], signal[[1, 3, 0, 2]]).averages.tolist() == [2, 2, 6, 6]


def test_siemens_trace_averages_come_from_the_protocol(tmp_path):
    datasets = images(SIGNAL, B, ImageType=r"DERIVED\PRIMARY\DIFFUSION\TRACEW", NumberOfAverages=9)
    lines = [f"sDiffusion.alBValue[{n}]\t = \t{B[n]}\n" for n in (1, 2)]
    lines += [f"sDiffusion.alAverages[{n}]\t = \t{count}\n" for n, count in enumerate([1, 4, 9])]
    for dataset in datasets:
        private(dataset, 0x00291020, "SIEMENS CSA HEADER", "OB", "".join(lines).encode().ljust(4000))
    write(tmp_path, datasets)
    assert check(tmp_path).averages.tolist() == [1, 4, 9]


def test_a_compressed_exam_and_a_cut_one(tmp_path):
    datasets = mosaics(images(SIGNAL, B), 3)
    write(tmp_path / "plain", datasets)
    for dataset in datasets:
        dataset.compress(uid.RLELossless, encoding_plugin="pydicom")
    path = write(tmp_path / "rle", datasets, uid.RLELossless)[1]
    check(tmp_path / "rle")
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match=path.name):
        read_dwi(tmp_path / "rle")


@pytest.mark.parametrize("vendor", ["philips", "standard"])
def test_trace_images_at_the_low_b_values_of_ivim_are_left_out_too(vendor, tmp_path):
    signal, gradients = noise(9, 2, 4, 6), [(0, 0, 0), *[*np.eye(3), (0, 0, 0)] * 2]
    write(tmp_path, images(signal, [0] + [10] * 4 + [200] * 4, vendor=vendor, gradients=gradients))
    assert np.array_equal(read_dwi(tmp_path).signal, signal[[0, 1, 2, 3, 5, 6, 7]])
