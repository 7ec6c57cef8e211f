"""The fitted maps, and the images computed from them."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from oncomri.adc.air import LEAST_ADC, find_air
from oncomri.adc.images import IMAGE_KINDS, Piece, Voxels, check_contrast
from oncomri.blocks import for_each, slabs, spans
from oncomri.errors import InputError
from oncomri.maps import Quantity

DEFAULT_A_C, MAX_A_C = 20_000.0, 50_000.0
DEFAULT_B_C, MAX_B_C = 900.0, 5_000.0

# Small enough to stay in cache between the passes over it, large enough for threads not to queue.
_IMAGE_BLOCK = 262_144
_WINDOW_SAMPLE = 10_000
_WHITE_PERCENTILE = 99.8


@dataclass(frozen=True, eq=False)
class ADCFit:
    """`adc` and `sigma`, its SD, in mm²/s, and `s0`: float32 (k, j, i), NaN where unfitted.

    `unfitted` counts those voxels by reason, and `noise` says where σ came from. The computed images are 0
    in air, where unfitted, and where the signal does not decay. They may be written into `out`.
    """

    adc: np.ndarray = field(repr=False)
    sigma: np.ndarray = field(repr=False)
    s0: np.ndarray = field(repr=False)
    ijk_to_ras: np.ndarray = field(repr=False)
    method: str
    bvalues: tuple[float, ...]
    noise: str
    averages: tuple[float, ...] | None
    trace: bool
    box_mm: float | None
    box_3d: bool
    unfitted: dict[str, int]

    def nice_dwi(
        self,
        a_c: float = DEFAULT_A_C,
        b_c: float = DEFAULT_B_C,
        out: np.ndarray | None = None,
        threads: int | None = None,
    ) -> np.ndarray:
        """S_nc = exp(−a_c·σ_ADC)·exp(−b_c·ADC), in [0, 1]. a_c and b_c are in s/mm²."""
        return self.image("niceDWI", a_c, b_c, out, threads)

    def computed_dwi(
        self, b_c: float = DEFAULT_B_C, out: np.ndarray | None = None, threads: int | None = None
    ) -> np.ndarray:
        """cDWI = S0·exp(−b_c·ADC), in the exam's signal units."""
        return self.image("cDWI", 0, b_c, out, threads)

    def exponential_dwi(
        self, b_c: float = DEFAULT_B_C, out: np.ndarray | None = None, threads: int | None = None
    ) -> np.ndarray:
        """eDWI = exp(−b_c·ADC), in [0, 1]."""
        return self.image("eDWI", 0, b_c, out, threads)

    def image(
        self, kind: str, a_c: float, b_c: float, out: np.ndarray | None = None, threads: int | None = None
    ) -> np.ndarray:
        """The computed image that `kind` names: one of IMAGE_KINDS."""
        check_contrast(kind, a_c, b_c)
        if out is None:
            out = np.empty(self.adc.shape, np.float32)
        elif out.shape != self.adc.shape or out.dtype != np.float32 or not out.flags.c_contiguous:
            raise InputError(f"`out` must be a C-contiguous float32 array of shape {self.adc.shape}.")
        for_each(lambda piece: piece.draw(kind, a_c, b_c, out), self._pieces, threads)
        return out

    def prepare_images(self) -> None:
        """Do now what the first image would otherwise wait for."""
        _ = self._pieces, self._tissue_sample

    def white_level(self, kind: str, a_c: float, b_c: float) -> float:
        """The top of a display window that starts at 0.

        It comes from a fixed sample of tissue, so it is instant and changes smoothly with a_c and b_c.
        """
        check_contrast(kind, a_c, b_c)
        values = self._tissue_sample.values(kind, a_c, b_c)
        rank = int(len(values) * _WHITE_PERCENTILE / 100)
        return (float(np.partition(values, rank)[rank]) if len(values) else 0.0) or 1.0

    @cached_property
    def tissue(self) -> np.ndarray:
        """The voxels that the computed images show."""
        tissue = np.empty(self.adc.shape, bool)
        mean_b = float(np.mean(self.bvalues))

        def find(slab: slice) -> None:
            adc, s0 = self.adc[slab], self.s0[slab]
            with np.errstate(all="ignore"):
                tissue[slab] = (adc > LEAST_ADC) & (s0 < np.inf) & ~find_air(adc, s0, mean_b)

        for_each(find, slabs(self.adc.shape))
        return tissue

    def maps(self) -> dict[Quantity, np.ndarray]:
        return {ADC: self.adc, SIGMA: self.sigma, S0: self.s0}

    def summary(self) -> str:
        """The method in words."""
        box = "" if self.box_mm is None else f" over {self.box_mm:g} mm" + (" in 3D" if self.box_3d else "")
        images = f"{len(self.bvalues)} {'trace ' if self.trace else ''}images"
        return f"{self.method.upper()} on {images}; noise from {self.noise}{box}"

    def settings(self) -> dict[str, Any]:
        """Everything but the maps and their grid, ready for JSON."""
        return {entry.name: getattr(self, entry.name) for entry in fields(self) if entry.repr}

    @cached_property
    def _pieces(self) -> list[Piece]:
        pieces = [Piece(span) for span in spans(self.adc.size, _IMAGE_BLOCK)]
        tissue = self.tissue
        for_each(lambda piece: piece.prepare(tissue, self.adc, self.sigma, self.s0), pieces)
        return pieces

    @cached_property
    def _tissue_sample(self) -> Voxels:
        tissue = np.flatnonzero(self.tissue)
        sample = tissue[:: (len(tissue) // _WINDOW_SAMPLE) | 1]
        return Voxels(self.adc.take(sample), self.sigma.take(sample), self.s0.take(sample))


ADC = Quantity("adc", "ADC", "mm²/s", window=(0.0, 3e-3))
SIGMA = Quantity("sigma_adc", "ADC uncertainty", "mm²/s")
S0 = Quantity("s0", "S0", "")
IMAGES = {kind: Quantity(kind.lower(), kind, "") for kind in IMAGE_KINDS}
DISEASE = Quantity("disease", "niceDWI above the threshold", "")
