"""niceDWI, cDWI and eDWI from maps laid out so that a slider step does the least work."""

import numpy as np

from oncomri.errors import InputError

IMAGE_KINDS = ("niceDWI", "cDWI", "eDWI")
# Scattering pays where it spares this much: per voxel of the piece, and per run of tissue that it copies.
_SCATTER_COST, _RUN_COST = 0.25, 25


def check_contrast(kind: str, a_c: float, b_c: float) -> None:
    if kind not in IMAGE_KINDS:
        raise InputError(f"There is no image '{kind}'. Choose from {', '.join(IMAGE_KINDS)}.")
    for name, value in (("a_c", a_c), ("b_c", b_c)):
        if not 0 <= value < 1e30:
            raise InputError(f"{name} must be a finite number of s/mm², 0 or more, not {value:g}.")


class Voxels:
    """A flat run of voxels. An infinite ADC or σ makes a voxel 0, so that no mask is needed."""

    def __init__(self, adc: np.ndarray, sigma: np.ndarray, s0: np.ndarray) -> None:
        self.adc, self.s0 = adc, s0
        self.sigma = np.where(np.isnan(sigma), np.inf, sigma) if np.isnan(sigma).any() else sigma

    def values(self, kind: str, a_c: float, b_c: float, out: np.ndarray | None = None) -> np.ndarray:
        # A weight of 0 would turn infinity into NaN; one this small changes nothing else.
        out = np.multiply(self.adc, np.float32(-max(b_c, 1e-12)), out=out)
        if kind == "niceDWI" and a_c > 0:
            out -= self.sigma * np.float32(max(a_c, 1e-12))
        np.exp(out, out=out)
        if kind == "cDWI":
            out *= self.s0
        return out


class Piece:
    """A span of the flattened volume. Where it is mostly air, only its tissue is kept and computed."""

    voxels: Voxels
    scatter_to: np.ndarray | None = None

    def __init__(self, span: slice) -> None:
        self.span = span

    def prepare(self, *volumes: np.ndarray) -> None:
        tissue, adc, sigma, s0 = (volume.reshape(-1)[self.span] for volume in volumes)
        air = tissue.size - np.count_nonzero(tissue)
        runs = np.count_nonzero(tissue[1:] > tissue[:-1])
        if air > _SCATTER_COST * tissue.size + _RUN_COST * runs:
            self.scatter_to = tissue
            self.voxels = Voxels(adc[tissue], sigma[tissue], s0[tissue])
        elif air:
            self.voxels = Voxels(np.where(tissue, adc, np.inf), sigma, np.where(tissue, s0, 0))
        else:
            self.voxels = Voxels(adc, sigma, s0)

    def draw(self, kind: str, a_c: float, b_c: float, volume: np.ndarray) -> None:
        out = volume.reshape(-1)[self.span]
        if self.scatter_to is None:
            self.voxels.values(kind, a_c, b_c, out)
        else:
            out.view(np.uint8).fill(0)
            out[self.scatter_to] = self.voxels.values(kind, a_c, b_c)
