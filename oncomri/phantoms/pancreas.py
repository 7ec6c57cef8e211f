"""An IVIM exam of the upper abdomen, with a poorly perfused tumour in the pancreas."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oncomri import ivim
from oncomri.blocks import Progress, for_each
from oncomri.phantoms.noise import rician
from oncomri.phantoms.shapes import Canvas
from oncomri.series import DWISeries, Source

# Name: (S0, D in mm²/s, f, D* in mm²/s), as seen with fat suppression.
TISSUES = {
    "air": (0, 0.0, 0.0, 0.0),
    "muscle": (260, 1.4e-3, 0.07, 0.03),
    "liver": (380, 1.1e-3, 0.28, 0.1),
    "spleen": (820, 0.85e-3, 0.1, 0.06),
    "kidney": (860, 1.9e-3, 0.2, 0.03),
    "marrow": (150, 0.5e-3, 0.09, 0.02),
    "pancreas": (500, 1.45e-3, 0.22, 0.06),
    "tumour": (600, 1.1e-3, 0.05, 0.04),
}
BVALUES = (0, 10, 20, 30, 40, 50, 75, 100, 150, 250, 400, 600)
REPEATS = (4, 2, 2, 2, 2, 2, 1, 3, 1, 1, 2, 4)


@dataclass(frozen=True, eq=False)
class PancreasPhantom:
    """The exam and its truth. `d`, `f` and `d_star` are NaN in air; `labels` index TISSUES."""

    dwi: DWISeries
    d: np.ndarray
    f: np.ndarray
    d_star: np.ndarray
    s0: np.ndarray
    labels: np.ndarray

    def region(self, tissue: str) -> np.ndarray:
        return self.labels == list(TISSUES).index(tissue)


def pancreas(
    shape: Sequence[int] = (18, 96, 128),
    bvalues: Sequence[float] = BVALUES,
    repeats: int | Sequence[int] | None = None,
    noise: float = 20.0,
    seed: int = 0,
    patient: int = 0,
    progress: Progress | None = None,
) -> PancreasPhantom:
    """int16, with `repeats` images at each b: by default 1 to 4. `noise` is the Rician σ.

    Another `seed` is a rescan of the same truth. Another `patient` shifts each tissue's values by about 10%.
    """
    canvas = Canvas(shape, (384.0, 288.0, 84.6))
    _paint_abdomen(canvas)
    tissues = np.array(list(TISSUES.values()))
    if patient:
        tissues *= np.random.default_rng(patient).lognormal(0, 0.1, tissues.shape)
    s0, d, f, d_star = tissues.T[:, canvas.labels]
    # Surface coils in front and behind, and slow changes within each organ.
    s0 *= 0.9 + 0.3 * (canvas.a / 144) ** 2
    d *= 1 + 0.05 * np.sin(canvas.r / 17 + canvas.s / 23) * np.cos(canvas.a / 13)
    f *= 1 + 0.12 * np.cos(canvas.r / 11) * np.sin(canvas.a / 19 + canvas.s / 15)

    if repeats is None:
        repeats = REPEATS if tuple(bvalues) == BVALUES else 2
    b = np.repeat(np.asarray(bvalues, float), repeats)
    signal = np.empty((len(b), *shape), np.int16)

    def acquire(image: int) -> None:
        clean = ivim.signal(b[image], d, f, d_star, s0)
        signal[image] = np.rint(rician(clean, noise, np.random.default_rng([seed, patient, image])))

    for_each(acquire, range(len(b)), progress=progress)
    dwi = DWISeries(signal, b, None, canvas.ijk_to_ras, source=Source("Pancreas phantom"))
    d, f, d_star = (np.where(s0 > 0, values, np.nan).astype(np.float32) for values in (d, f, d_star))
    return PancreasPhantom(dwi, d, f, d_star, s0.astype(np.float32), canvas.labels)


def _paint_abdomen(canvas: Canvas) -> None:
    def paint(tissue: str, centre: Sequence[float], radii: Sequence[float], power: int = 2) -> None:
        canvas.paint(list(TISSUES).index(tissue), centre, radii, power)

    paint("muscle", (0, 0, 0), (165, 115, 200), 6)
    paint("liver", (95, 15, 25), (55, 70, 75))
    paint("liver", (45, 62, 35), (65, 32, 45))
    paint("spleen", (-118, -25, 22), (26, 42, 48))
    for side in (-1, 1):
        paint("kidney", (side * 62, -55, -18), (25, 28, 52))
    paint("marrow", (0, -48, 0), (20, 17, 200), 6)
    paint("pancreas", (16, 12, -8), (21, 20, 26))
    paint("pancreas", (-22, 26, 0), (44, 15, 18))
    paint("pancreas", (-62, 12, 5), (28, 15, 16))
    paint("tumour", (14, 13, -4), (14, 13, 15))
