"""A breast diffusion exam with a cancer and a benign lesion, and a made-up cohort of lesions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oncomri.phantoms.noise import rician
from oncomri.phantoms.shapes import Canvas
from oncomri.series import DWISeries, Source

# Name: (S0, ADC along R, A and S in 10⁻³ mm²/s), as seen with fat suppression.
TISSUES = {
    "air": (0, 0.0, 0.0, 0.0),
    "fat": (70, 0.5, 0.5, 0.5),
    "muscle": (150, 1.4, 1.4, 1.4),
    "gland": (260, 1.8, 1.9, 1.8),
    "infiltrated": (300, 1.25, 1.35, 1.3),
    "cancer": (800, 1.0, 1.36, 1.2),
    "benign": (720, 1.75, 1.75, 1.75),
}
# Centre (R, A, S) and radii, in mm.
LESIONS = {"Cancer": ((78, 28, 9), (10, 8, 9)), "Benign": ((-88, 12, -12), (8, 9, 8))}
_EXTENT_MM = (340.0, 340.0, 150.0)
_B = 800.0


@dataclass(frozen=True, eq=False)
class BreastPhantom:
    """The exam, a loose ROI on one slice of each lesion, and `labels`, which index TISSUES."""

    dwi: DWISeries
    rois: dict[str, np.ndarray]
    labels: np.ndarray

    def region(self, tissue: str) -> np.ndarray:
        return self.labels == list(TISSUES).index(tissue)


def breast(
    shape: Sequence[int] = (36, 192, 192), seed: int = 0, noise: float = 10.0, lesion_scale: float = 1.0
) -> BreastPhantom:
    """Both breasts, axial, int16, at b = 0 and at 800 s/mm² along R, A and S. `noise` is the Rician σ."""
    canvas = Canvas(shape, _EXTENT_MM)

    def paint(tissue: str, centre: Sequence[float], radii: Any, power: int = 2) -> None:
        canvas.paint(list(TISSUES).index(tissue), centre, radii, power)

    for side in (-1, 1):
        paint("fat", (side * 82, 0, 0), (66, 95, 66))
        paint("gland", (side * 82, 18, 0), (46, 62, 46))
    paint("fat", (0, -95, 0), (165, 62, 150), 6)
    paint("muscle", (0, -100, 0), (150, 50, 150), 6)
    rois, levels = {}, canvas.s.ravel()
    for name, ((r, a, s), unscaled) in LESIONS.items():
        plane, radii = int(np.abs(levels - s).argmin()), np.multiply(unscaled, lesion_scale)
        if name == "Cancer":
            paint("infiltrated", (r, a, levels[plane]), radii + 4)
        paint(name.lower(), (r, a, levels[plane]), radii)
        rois[name] = np.zeros(shape, bool)
        rois[name][plane] = (
            np.hypot((canvas.r - r - 1) / (radii[0] + 3), (canvas.a - a) / (radii[1] + 2.5)) <= 1
        )

    random = np.random.default_rng(seed)
    properties = np.array(list(TISSUES.values()), np.float32).T
    # Tissue varies over about a centimetre, and the coil is more sensitive towards the nipple.
    phases = random.uniform(0, 2 * np.pi, 3)
    waves = [np.sin(axis / 3 + at) for axis, at in zip((canvas.r, canvas.a, canvas.s), phases, strict=True)]
    gain = ((1 + 0.12 * waves[0] * waves[1] * waves[2]) * np.exp(canvas.a / 600)).astype(np.float32)
    signal = np.empty((4, *shape), np.int16)
    for image, decay in zip(signal, (1, *np.exp(-_B / 1000 * properties[1:])), strict=True):
        image[...] = np.rint(rician((properties[0] * decay)[canvas.labels] * gain, noise, random))
    directions = np.vstack([np.zeros(3), np.eye(3)])
    dwi = DWISeries(signal, [0, _B, _B, _B], directions, canvas.ijk_to_ras, source=Source("Breast phantom"))
    return BreastPhantom(dwi, rois, canvas.labels)


def breast_cohort(patients: int = 50, seed: int = 0) -> dict[str, list[Any]]:
    """Random features for a quarter more lesions than patients. They describe no real disease."""
    random = np.random.default_rng(seed)
    subject = np.sort(np.append(np.arange(patients), np.arange(patients // 4) * 4))
    count = len(subject)
    malignant = random.permutation(count) < 0.54 * count
    area = random.lognormal(np.log(115), 0.75, count).clip(14, 700)
    sdac = random.gamma(1.5, np.where(malignant, 0.08, 0.04) * area)
    sdac[random.random(count) < np.where(malignant, 0.1, 0.45)] = 0
    acmb = area * random.normal(np.where(malignant, 0.1, -0.3), 0.38).clip(-1.5, 1.5)
    return {
        "Subject": [f"Synthetic {number + 1:03}" for number in subject],
        "Segment": [f"Lesion {n + 1}" for n in np.arange(count) - np.searchsorted(subject, subject)],
        "Pathology": ["malignant" if cancer else "benign" for cancer in malignant],
        "Type": ["mass" if draw < 0.78 else "non-mass" for draw in random.random(count)],
        "SDAC (mm²)": sdac.round(2).tolist(),
        "ACMB (mm²)": acmb.round(1).tolist(),
        "Mean ADC (mm²/s)": random.normal(np.where(malignant, 1.25e-3, 1.52e-3), 0.28e-3).round(6).tolist(),
        "Area (mm²)": area.round(1).tolist(),
        "Low b (s/mm²)": [0.0] * count,
        "High b (s/mm²)": [_B] * count,
        "Cut (mm²/s)": [1.37e-3] * count,
        "Directions": [3] * count,
    }
