"""NIfTI and NRRD exams, against nibabel and ITK, and the text beside them."""

import gzip
import json

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from support.dicom_writer import geometry, noise

from oncomri import DWISeries, InputError, io, read_dce, read_dwi
from oncomri.errors import MissingValues

SIGNAL, B = noise(3, 2, 4, 5), [0, 500, 1000]
GRID = geometry((-7, 11, 30), (0.8, 0.6, 0, -0.48, 0.64, 0.6))
INVENTED = "TemporalPosition_via_InstanceNumber*RepetitionTime"


def nifti(folder, grid=GRID, **sidecars):
    nibabel.save(nibabel.Nifti1Image(SIGNAL.T, grid), folder / "exam.nii.gz")
    for kind, text in sidecars.items():
        (folder / f"exam.{kind}").write_bytes(text.encode())
    return folder / "exam.nii.gz"


def nrrd(folder, lines, axis=0, encoding="raw"):
    """`axis` is the volume axis's place in the header."""

    def listed(spatial, own):
        return " ".join([*spatial[:axis], own, *spatial[axis:]])

    header = [
        "NRRD0005\ntype: unsigned short\ndimension: 4\nspace: left-posterior-superior\nendian: little",
        "sizes: " + listed(["5", "4", "2"], "3"),
        "space directions: " + listed(["(2,0,0)", "(0,3,0)", "(0,0,5)"], "none"),
        "kinds: " + listed(["domain"] * 3, "list"),
        f"space origin: (1,2,3)\nencoding: {encoding}",
    ]
    data = np.moveaxis(SIGNAL, 0, 3 - axis).tobytes()
    text = "\n".join([*header, *lines, "", ""]).encode()
    (folder / "exam.nrrd").write_bytes(text + (gzip.compress(data) if encoding == "gzip" else data))
    return folder / "exam.nrrd"


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("form", ["plain", "qform only", "big-endian", "scaled"])
def test_nifti_as_nibabel_reads_it(kind, form, tmp_path):
    grid = GRID * [-1, 1, 1, 1]
    header = kind.header_class(endianness=">" if form == "big-endian" else "<")
    image = kind(SIGNAL.T * (0.37 if form == "scaled" else 1), grid, header, dtype=np.int16)
    if form == "qform only":
        image.set_qform(grid, 1)
        image.set_sform(None, 0)
    nibabel.save(image, tmp_path / "a.nii")
    dwi = read_dwi(tmp_path / "a.nii", bvalues=B)
    np.testing.assert_allclose(dwi.signal, nibabel.load(tmp_path / "a.nii").get_fdata().T, atol=1e-3)
    np.testing.assert_allclose(dwi.ijk_to_ras, grid, atol=1e-4)


@pytest.mark.parametrize(
    "text",
    [
        *("0 500 1000", "0\n500\n1000\n", "0\r500\r1000", "0,500,1000\r\n", "0, 500, 1000", "0;500;1000;"),
        *(
            "\ufeff0\t500\t1000\n\n",
            "b-values\n0\n\n500\n1000",
            "0,0 500,0 1000,0",
            "0.0e0 5e2 1.0E+03",
            "[0, 500, 1000]",
        ),
    ],
)
def test_bval_forms(text, tmp_path):
    assert read_dwi(nifti(tmp_path, bval=text)).bvalues.tolist() == B


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 500", "2 b-values"),
        ("0 0.5 1", "ms/µm²"),
        ("0 5e8 1e9", "s/m²"),
        ("0 500 1,000", "decimals or thousands"),
        ("0 500 1.000", "decimals or thousands"),
        ("0,500,1,000", "thousands separator"),
        ("0 1 000", "thousands separator"),
        ("NaN,0,500,1000", "not a number"),
        ("0 -500 1000", "negative"),
        ("0 nan 1000", "not a number"),
        ("0,,500,1000", "empty cell"),
        ("0\t\t500\t1000\t2000", "4 b-values"),
        ("800 800 800", "one distinct"),
        ("", "No numbers"),
    ],
)
def test_bad_bvals_are_named(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_dwi(nifti(tmp_path, bval=text))


@pytest.mark.parametrize("first_axis", [-2, 2])
def test_fsl_vectors_mean_the_same_in_either_handedness(first_axis, tmp_path):
    path = nifti(tmp_path, np.diag([first_axis, 2, 2, 1]), bval="0 500 1000", bvec="0 .6 0\n0 .8 0\n0 0 1")
    np.testing.assert_allclose(read_dwi(path).directions, [[0, 0, 0], [-0.6, 0.8, 0], [0, 0, 1]])


def test_a_written_exam_reads_back(tmp_path):
    dwi = DWISeries(SIGNAL, B, [[0, 0, 0], [0.6, 0.8, 0], [0, 0, 1]], GRID)
    io.write_dwi(tmp_path / "a.nii.gz", dwi)
    for path in (tmp_path, tmp_path / "a.bval"):
        np.testing.assert_array_equal(read_dwi(path).signal, SIGNAL, strict=True)
        np.testing.assert_allclose(read_dwi(path).directions, dwi.directions, atol=1e-6)


@pytest.mark.parametrize("name", ["map.nrrd", "map.nii", "map.nii.gz"])
def test_a_written_map_as_itk_reads_it(name, tmp_path):
    io.write_map(tmp_path / name, SIGNAL[0] / 7, GRID, fields={"unit": "mm2/s\nx"})
    image = sitk.ReadImage(tmp_path / name)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(image), SIGNAL[0] / 7)
    np.testing.assert_allclose(
        image.TransformIndexToPhysicalPoint((4, 3, 1)), GRID[:3] @ [4, 3, 1, 1] * [-1, -1, 1], atol=1e-4
    )


@pytest.mark.parametrize(
    ("content", "times"),
    [
        ({"RepetitionTime": 4.3, "RepetitionTimeExcitation": 0.004}, [0, 4.3, 8.6]),
        ({"RepetitionTime": 0.004, "VolumeTiming": [0, 9, 13]}, [0, 9, 13]),
        ({"RepetitionTime": 0.004}, None),
    ],
)
def test_times_and_tr_from_json(content, times, tmp_path):
    path = nifti(tmp_path, json=json.dumps(content | {"FlipAngle": 12}))
    if times is None:
        with pytest.raises(MissingValues):
            read_dce(path)
    exam = read_dce(path, times=None if times else [0, 5, 10])
    assert (exam.times.tolist(), exam.tr, exam.flip_angle) == (times or [0, 5, 10], 4, 12)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"times": [0, 4000, 8000]}, "milliseconds"),
        ({"times": [0, 0.1, 0.2]}, "minutes"),
        ({"times": [0, 9, 5]}, "must rise"),
        ({"times": [0, 5, 9], "tr": 0.004}, "seconds"),
        ({"times": [0, 5, 9], "flip_angle": 0.2}, "radians"),
    ],
)
def test_implausible_units(given, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_dce(nifti(tmp_path), **given)


@pytest.mark.parametrize("encoding", ["raw", "gzip"])
@pytest.mark.parametrize("axis", range(4))
def test_dwi_nrrd(axis, encoding, tmp_path):
    lines = ["measurement frame: (0,1,0) (-1,0,0) (0,0,1)", "modality:=DWMRI", "DWMRI_b-value:=1000"]
    lines += [f"DWMRI_gradient_000{n}:={g}" for n, g in enumerate(["0 0 0", "0.707107 0 0", "0 0.6 0.8"])]
    dwi = read_dwi(nrrd(tmp_path, lines, axis, encoding))
    assert dwi.bvalues.tolist() == B
    np.testing.assert_array_equal(dwi.signal, SIGNAL)
    np.testing.assert_allclose(dwi.directions, [[0, 0, 0], [0, -1, 0], [0.6, 0, 0.8]])
    np.testing.assert_allclose(dwi.ijk_to_ras, geometry((1, 2, 3)))


def multivolume(tag, unit, labels, strategy=""):
    values = {
        "FrameIdentifyingDICOMTagName": tag,
        "FrameIdentifyingDICOMTagUnits": unit,
        "FrameLabels": labels,
    }
    values |= {"ParseStrategy": strategy, "DICOM.FlipAngle": "12.0", "DICOM.RepetitionTime": "4.0"}
    return {f"MultiVolume.{key}": value for key, value in values.items()}


@pytest.mark.parametrize(
    ("attributes", "times"),
    [
        (multivolume("AcquisitionTime", "ms", "36000000,36009000,36013000"), [0, 9, 13]),
        (multivolume("TriggerTime", "ms", "0,5000,10000"), [0, 5, 10]),
        (multivolume("Time", "ms", "0,5000,10000"), [0, 5, 10]),
        (multivolume("Time", "ms", "0,5000,10000", INVENTED), None),
        (multivolume("Time", "ms", "0,4,8"), None),
        (multivolume("SeriesTime", "ms", "0,5000,10000"), None),
        (multivolume("EchoTime", "ms", "1000,2000,3000"), None),
    ],
)
def test_multivolume_times(attributes, times, tmp_path):
    path = nrrd(tmp_path, [f"{key}:={value}" for key, value in attributes.items()])
    if times is None:
        assert io.multivolume_values(attributes).times is None
        with pytest.raises(MissingValues):
            read_dce(path)
    else:
        exam = read_dce(path)
        assert (exam.times.tolist(), exam.flip_angle, exam.tr) == (times, 12, 4)


@pytest.mark.parametrize(
    ("tag", "labels"), [("Siemens.B-value", "0,500,1000"), ("GE.B-value", "0,1000000500,1000001000")]
)
def test_multivolume_b_values(tag, labels, tmp_path):
    path = nrrd(tmp_path, [f"{key}:={value}" for key, value in multivolume(tag, "sec/mm2", labels).items()])
    assert read_dwi(path).bvalues.tolist() == B


def test_sequence_nrrd(tmp_path):
    def sequence(name, unit, values):
        lines = [f'labels: "" "" "" "{name}"', f'units: "" "" "" "{unit}"', f"axis 3 index values:={values}"]
        return nrrd(tmp_path, lines, axis=3)

    assert read_dce(sequence("time", "s", "10 19 23")).times.tolist() == [0, 9, 13]
    assert read_dwi(sequence("b-value", "s/mm2", "0 500 1000")).bvalues.tolist() == B
    with pytest.raises(MissingValues):
        read_dce(sequence("time", "s", "0 1 2"))


@pytest.mark.parametrize("form", ["nifti", "raw", "gzip"])
def test_a_file_cut_anywhere_is_an_error(form, tmp_path):
    path = nifti(tmp_path) if form == "nifti" else nrrd(tmp_path, [], encoding=form)
    content = path.read_bytes()
    for length in range(0, len(content), 11):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=path.name):
            read_dwi(path, bvalues=B)


def test_rounded_bvalues():
    assert io.rounded_bvalues([0, 1.2513, 999.9996, 1000.2]).tolist() == [0, 1.25, 1000, 1000]


def test_json_numbers_in_quotes_are_read(tmp_path):
    content = {"VolumeTiming": [0, 20, 40], "FlipAngle": "15", "RepetitionTimeExcitation": "0.004"}
    nifti(tmp_path, json=json.dumps(content))
    exam = read_dce(tmp_path / "exam.nii.gz")
    assert (exam.flip_angle, exam.tr) == (15, 4)
