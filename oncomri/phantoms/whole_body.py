"""A whole-body diffusion exam: stations of unequal gain, a coil bias field, and bone lesions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oncomri.blocks import Progress, for_each
from oncomri.phantoms.noise import rician
from oncomri.phantoms.shapes import Canvas
from oncomri.series import DWISeries, Source

# Name: (S0, ADC in mm²/s), as seen with fat suppression.
TISSUES = {
    "air": (0, 0.0),
    "muscle": (170, 1.45e-3),
    "lung": (0, 0.0),
    "brain": (520, 0.85e-3),
    "liver": (210, 1.15e-3),
    "spleen": (480, 0.9e-3),
    "kidney": (560, 1.9e-3),
    "bladder": (1100, 2.9e-3),
    "marrow": (75, 0.55e-3),
    "lesion": (620, 0.75e-3),
}
STATION_GAINS = (1.0, 0.6, 1.35, 0.8)
# Centre (R, A, S) and radius, in mm: spine, ribs, shoulder, pelvis and femur.
LESIONS = (
    ((0, -48, 190), 13),
    ((0, -48, 70), 15),
    ((0, -48, -50), 12),
    ((0, -48, -140), 16),
    ((132, -20, 120), 10),
    ((-120, 35, 60), 9),
    ((-150, -15, 205), 14),
    ((88, -25, -205), 20),
    ((-75, -35, -190), 13),
    ((-82, 0, -345), 14),
)


@dataclass(frozen=True, eq=False)
class WholeBodyPhantom:
    """The exam and its truth. `adc` is NaN in air; `labels` index TISSUES."""

    dwi: DWISeries
    adc: np.ndarray
    s0: np.ndarray
    labels: np.ndarray

    def region(self, tissue: str) -> np.ndarray:
        return self.labels == list(TISSUES).index(tissue)


def whole_body(
    shape: Sequence[int] = (120, 104, 128),
    bvalues: Sequence[float] = (50, 600, 900),
    repeats: int = 3,
    noise: float = 10.0,
    seed: int = 0,
    progress: Progress | None = None,
) -> WholeBodyPhantom:
    """Skull base to mid-thigh, int16, in three directions × `repeats` at each b. `noise` is the Rician σ."""
    canvas = Canvas(shape, (430.0, 349.4, 840.0))
    _paint_body(canvas)
    s0, adc = np.array(list(TISSUES.values()), np.float32).T[:, canvas.labels]
    station = np.arange(shape[0]) * len(STATION_GAINS) // shape[0]
    gain = np.array(STATION_GAINS, np.float32)[station, None, None]
    # Surface coils: brighter at the back, at one side, and in the middle of a station.
    along_station = np.sin(np.pi * (np.arange(shape[0]) + 0.5) * len(STATION_GAINS) / shape[0]) ** 2
    bias = np.exp(-canvas.a / 420 + canvas.r / 900) * (0.85 + 0.15 * along_station[:, None, None])
    s0 = (s0 * gain * bias).astype(np.float32)

    b = np.repeat(np.asarray(bvalues, float), 3 * repeats)
    signal = np.empty((len(b), *shape), np.int16)

    def acquire(image: int) -> None:
        clean = s0 * np.exp(np.float32(-b[image]) * adc)
        signal[image] = np.rint(rician(clean, noise * gain, np.random.default_rng([seed, image])))

    for_each(acquire, range(len(b)), progress=progress)
    directions = np.tile(np.eye(3), (len(b) // 3, 1)) * (b > 0)[:, None]
    dwi = DWISeries(signal, b, directions, canvas.ijk_to_ras, source=Source("Whole-body phantom"))
    return WholeBodyPhantom(dwi, np.where(s0 > 0, adc, np.nan), s0, canvas.labels)


def _paint_body(canvas: Canvas) -> None:
    def paint(tissue: str, centre: Sequence[float], radii: Sequence[float], power: int = 2) -> None:
        canvas.paint(list(TISSUES).index(tissue), centre, radii, power)

    paint("muscle", (0, 0, 110), (160, 105, 140), 6)
    paint("muscle", (0, 0, -60), (145, 100, 160), 6)
    paint("muscle", (0, -5, -205), (165, 105, 95), 4)
    paint("muscle", (0, -15, 280), (52, 55, 80), 6)
    paint("muscle", (0, 0, 385), (75, 92, 85))
    paint("brain", (0, -8, 405), (62, 74, 52))
    for side in (-1, 1):
        paint("muscle", (side * 140, -15, 200), (62, 52, 46))
        paint("muscle", (side * 178, -15, 60), (32, 40, 165), 6)
        paint("muscle", (side * 84, 0, -350), (76, 80, 130), 6)
        paint("lung", (side * 68, 5, 135), (50, 68, 85))
        paint("marrow", (side * 178, -15, 70), (10, 10, 130), 6)
        paint("marrow", (side * 82, -28, -200), (44, 20, 48))
        paint("marrow", (side * 82, 0, -350), (14, 14, 105), 6)
    paint("liver", (55, 12, 5), (78, 72, 55))
    paint("spleen", (-98, -30, 8), (28, 38, 42))
    for side in (-1, 1):
        paint("kidney", (side * 62, -42, -72), (24, 24, 50))
    paint("bladder", (0, 42, -240), (38, 34, 30))
    for level in range(-170, 290, 30):
        paint("marrow", (0, -48, level), (20, 17, 12.5), 6)
    for centre, radius in LESIONS:
        paint("lesion", centre, (radius,) * 3)
