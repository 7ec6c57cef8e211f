"""Readers for the DCE reference data, and ways to spoil an exam."""

import csv
from dataclasses import replace

import numpy as np
from support.shared_data import shared_data

from oncomri.series import DCESeries, FlipAngleSeries


def osipi(name):
    """The rows of an OSIPI file. A cell of several numbers is an array."""

    def cell(text):
        values = np.array(text.split(), float)
        return values if len(values) > 1 else float(values[0])

    with shared_data("dce", "osipi", name).open(encoding="utf-8-sig") as file:
        return [
            {key.strip(): text if key == "label" else cell(text) for key, text in row.items() if key and text}
            for row in csv.DictReader(file)
        ]


def madym():
    """Madym's abdominal exam, and its tumour."""
    folder = shared_data("dce", "madym_invivo")

    def image(name, dtype="<i2"):
        return np.fromfile(folder / f"{name}.img", dtype).reshape(5, 64, 96)

    def seconds(name):
        clock = float((folder / f"{name}.xtr").read_text().split()[1])
        return clock // 10_000 * 3600 + clock // 100 % 100 * 60 + clock % 100

    frames = [f"dynamic/dyn_{n}" for n in range(1, 76)]
    times = np.array([seconds(name) for name in frames])
    vfa = FlipAngleSeries(np.array([image(f"vfa/FA_{n}") for n in (1, 2, 3)]), np.array([2.0, 10, 20]), 4.0)
    signal = np.array([image(name) for name in frames])
    exam = DCESeries(signal, times - times[0], 20, 4, np.diag([2.93, 2.93, 4, 1]), vfa)
    return exam, image("roi/tumour", "u1") > 0


def frames(exam, kept):
    return replace(exam, signal=exam.signal[kept], times=exam.times[kept])


def moved(exam, frame):
    """With the body two rows further on from this frame."""
    return replace(
        exam, signal=np.concatenate([exam.signal[:frame], np.roll(exam.signal[frame:], 2, axis=2)])
    )
