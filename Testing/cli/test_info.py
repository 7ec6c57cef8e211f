from support.command import run
from support.dicom_writer import images, noise, write

SIGNAL = noise(3, 3, 4, 6)


def test_exams_are_numbered_and_the_rest_is_explained(tmp_path):
    write(tmp_path, images(SIGNAL, [50, 400, 800]))
    write(tmp_path, images(SIGNAL, [50, 400, 800], series=2, origin=(0, 0, 15)))
    write(tmp_path, images(SIGNAL[:1], [800], series=3, ImageType=r"DERIVED\PRIMARY\DIFFUSION\ADC"))
    write(tmp_path, images(SIGNAL, [0, 500, 900], series=4, EchoTime=90)[1:])
    write(tmp_path, images(SIGNAL, series=5))
    (tmp_path / "README").write_text("text")
    lines = [line.strip() for line in run("info", tmp_path).splitlines()]
    assert lines[:4] == [
        "Diffusion exams:",
        "1. Series 1, 2 “body”: b = 50, 400, 800; 6 × 4 × 6 voxels",
        "2 stations were joined into one volume.",
        "2. Series 4 “body”: cannot be read",
    ]
    assert "missing image at b = 0" in lines[4]
    assert lines[5:7] == ["Dynamic exams:", "1. Series 5 “body”: 3 frames over 10 s; 6 × 4 × 3 voxels"]
    assert lines[-3:] == ["Left out:", "series 3 (3 images): an ADC map", "1 file: not DICOM"]


def test_nothing_readable_is_a_failure(tmp_path):
    assert "does not exist" in run("info", tmp_path / "gone", status=1)
    assert "no diffusion or dynamic exam" in run("info", tmp_path, status=1)
    write(tmp_path, images(SIGNAL, [0, 1, 2]))
    assert "looks like ms/µm²" in run("info", tmp_path, status=1)
