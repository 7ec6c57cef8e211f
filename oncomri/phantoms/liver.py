"""A dynamic exam of a liver with metastases, in the protocol of Notley et al."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oncomri import dce
from oncomri.blocks import Progress, for_each
from oncomri.errors import InputError
from oncomri.phantoms.noise import rician
from oncomri.phantoms.shapes import Canvas
from oncomri.series import DCESeries, FlipAngleSeries, Source

TIMES = 4.97 * np.arange(75)
FLIP_ANGLES, TR = (2.0, 10.0, 20.0), 4.0
# Name: (M0, T1 in ms, Ktrans in 1/min, ve, vp, delay in s)
TISSUES = {
    "air": (0, 1000, 0, 0, 0, 0),
    "fat": (9000, 300, 0.015, 0.08, 0.005, 6),
    "muscle": (8000, 1000, 0.06, 0.12, 0.01, 5),
    "spine": (6000, 550, 0.15, 0.15, 0.02, 4),
    "liver": (8500, 590, 0.7, 0.28, 0.04, 12),
    "spleen": (9500, 1060, 1.0, 0.3, 0.15, 3),
    "aorta": (10_000, dce.BLOOD_T1, 0, 0, 1 - dce.DEFAULT_HAEMATOCRIT, 0),
    "core": (10_000, 1400, 0, 0, 0, 0),
}
# Name: centre (R, A, S) and radius in mm, the core's share of it, and the rim's Ktrans, ve, vp and delay.
METASTASES = {
    "Metastasis 1": ((88, 8, 4), 29, 0.6, (0.22, 0.34, 0.03, 4)),
    "Metastasis 2": ((34, 48, -12), 21, 0.45, (0.38, 0.27, 0.06, 2)),
    "Metastasis 3": ((72, -44, -16), 18, 0.55, (0.12, 0.45, 0.02, 6)),
    "Metastasis 4": ((-14, 50, 20), 15, 0.35, (0.3, 0.22, 0.045, 3)),
}
_RIM_M0, _RIM_T1 = 9500, 1050
_ARRIVALS = (31.0, 33.5)
# Between visits: the SD of a tumour's log parameters, and the shift of the body in mm.
_VARIATION, _SHIFT = 0.06, (3.0, -2.0, 2.5)


@dataclass(frozen=True, eq=False)
class LiverPhantom:
    """The exam and its truth, NaN in air. `labels` index TISSUES and then the rims of METASTASES."""

    exam: DCESeries
    ktrans: np.ndarray
    ve: np.ndarray
    vp: np.ndarray
    delay: np.ndarray
    t1: np.ndarray
    arrival: float
    labels: np.ndarray
    tumours: dict[str, np.ndarray]

    def region(self, name: str) -> np.ndarray:
        """A tissue, a whole metastasis, or "rim" for all their rims."""
        if name in self.tumours:
            return self.tumours[name]
        return self.labels >= len(TISSUES) if name == "rim" else self.labels == list(TISSUES).index(name)


def liver(
    shape: Sequence[int] = (25, 128, 128),
    visit: int = 1,
    seed: int = 0,
    noise: float = 8.0,
    progress: Progress | None = None,
) -> LiverPhantom:
    """75 int16 frames with Parker's input and the default constants. `noise` is the Rician σ of a frame.

    `seed` picks the subject. Visit 2 has new noise, a shifted body, a later bolus and varied tumours.
    """
    if visit not in (1, 2):
        raise InputError(f"The phantom has visits 1 and 2, not {visit}.")
    canvas = Canvas(shape, (375.0, 375.0, 100.0))
    subject, day = np.random.default_rng([seed, 0]), np.random.default_rng([seed, visit])
    shift = np.array(_SHIFT) * (visit - 1)
    tumours = _paint_body(canvas, shift, subject)
    rims = np.array([(_RIM_M0, _RIM_T1, *kinetics) for *_, kinetics in METASTASES.values()], float)
    rims[:, 2:5] *= np.exp(
        subject.normal(0, 0.15, (len(rims), 3)) + day.normal(0, _VARIATION, (len(rims), 3))
    )
    tissues = np.concatenate([list(TISSUES.values()), rims])
    arrival = _ARRIVALS[visit - 1]

    def plasma(times: np.ndarray) -> np.ndarray:
        return dce.parker(times, arrival) / (1 - dce.DEFAULT_HAEMATOCRIT)

    curves = np.array([dce.tofts(TIMES, plasma, *tissue[2:]) for tissue in tissues], np.float32).T
    labels = canvas.labels
    m0, t1, ktrans, ve, vp, delay = tissues.astype(np.float32).T[:, labels]
    # Scaling Ktrans, ve and vp together scales the curve, so each voxel needs no convolution of its own.
    r, a, s = canvas.r - shift[0], canvas.a - shift[1], canvas.s - shift[2]
    waves = np.sin(r / 7 + a / 13 + subject.uniform(0, 6)) * np.cos(a / 8 - s / 9)
    texture = (1 + waves * np.where(labels >= len(TISSUES), 0.3, 0.06) * (ve > 0)).astype(np.float32)
    body = np.flatnonzero(labels)
    signal = np.empty((len(FLIP_ANGLES) + len(TIMES), *shape), np.int16)
    kinds, density, rate, scale = (values.take(body) for values in (labels, m0, 1 / t1, texture))

    def acquire(image: int) -> None:
        frame = image - len(FLIP_ANGLES)
        agent = curves[frame].take(kinds) * scale if frame >= 0 else 0
        angle = np.float32(FLIP_ANGLES[min(image, len(FLIP_ANGLES) - 1)])
        clean = np.zeros(shape, np.float32)
        clean.put(
            body, dce.spgr_signal(density, 1 / (rate + agent * dce.DEFAULT_RELAXIVITY / 1000), angle, TR)
        )
        # The flip-angle volumes have four averages.
        sigma = noise if frame >= 0 else noise / 2
        signal[image] = np.rint(rician(clean, sigma, np.random.default_rng([seed, visit, image + 1])))

    for_each(acquire, range(len(signal)), progress=progress)
    vfa = FlipAngleSeries(signal[: len(FLIP_ANGLES)], np.array(FLIP_ANGLES), TR)
    source = Source(f"Liver phantom, visit {visit}")
    exam = DCESeries(
        signal[len(FLIP_ANGLES) :], TIMES, FLIP_ANGLES[-1], TR, canvas.ijk_to_ras, vfa, source=source
    )
    ktrans, ve, vp, delay, t1 = (
        np.where(labels > 0, values, np.nan)
        for values in (ktrans * texture, ve * texture, vp * texture, delay, t1)
    )
    return LiverPhantom(exam, ktrans, ve, vp, delay, t1, arrival, labels, tumours)


def _paint_body(canvas: Canvas, shift: np.ndarray, subject: np.random.Generator) -> dict[str, np.ndarray]:
    """Returns the mask of each metastasis."""

    def paint(tissue: str, centre: Sequence[float], radii: Sequence[float], power: int = 2) -> None:
        canvas.paint(list(TISSUES).index(tissue), list(centre + shift), radii, power)

    paint("fat", (0, 0, 0), (165, 118, 400), 6)
    paint("muscle", (0, 0, 0), (152, 105, 400), 6)
    paint("fat", (0, 6, 0), (140, 88, 400), 6)
    paint("liver", (70, 2, 0), (68, 74, 90))
    paint("liver", (14, 46, 6), (66, 40, 62))
    paint("spleen", (-96, -24, 4), (30, 40, 58))
    paint("spine", (0, -58, 0), (20, 19, 400), 6)
    paint("aorta", (-16, -22, 0), (12, 12, 400), 6)
    tumours = {}
    for label, (name, (centre, radius, core, _)) in enumerate(METASTASES.items(), len(TISSUES)):
        radii = radius * subject.uniform(0.88, 1.12, 3)
        canvas.paint(label, list(centre + shift), list(radii))
        tumours[name] = canvas.labels == label
        paint("core", centre, list(radii * core * subject.uniform(0.85, 1.15)))
    return tumours
