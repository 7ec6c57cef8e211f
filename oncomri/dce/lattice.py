"""The model's curves on a fine lattice of delay and ln kep, shared by every voxel of a fit.

At a node the model is ve·(L + step·U) + vp·P. P is the delayed plasma curve and L its leakage. U is the
derivative of L by ln kep, and D that of P by the delay. All four are held in a small orthonormal basis.
"""

import numpy as np

from oncomri.blocks import product
from oncomri.dce.model import LEAD_IN, Leakage, Plasma
from oncomri.errors import InputError

# 1/min
KEP_RANGE = (0.005, 20.0)
# s
DELAY_RANGE = (-5.0, 20.0)
DELAY_STEP = 0.125
KEP_NODES = 121
KEP_STEP = float(np.log(KEP_RANGE[1] / KEP_RANGE[0])) / (KEP_NODES - 1)
# The search starts from the best of every so many nodes.
COARSE_DELAYS, COARSE_KEPS = np.s_[::20], np.s_[12::9]
# Of a curve's length, the most that the basis may miss.
_BASIS_ERROR = 2e-4


class Lattice:
    """`leakage` (nodes, 2, rank) holds L and U, `vascular` (delays, 2, rank) P and D.

    `gram` (nodes, 10) holds their inner products: LL, LU, LP, LD, UU, UP, UD, PP, PD and DD. Node
    m·KEP_NODES + n has `delays[m]` and `kep[n]`, in 1/s.
    """

    def __init__(self, times: np.ndarray, plasma: Plasma, fit_delay: bool) -> None:
        first, last = DELAY_RANGE if fit_delay else (0.0, 0.0)
        self.delays = np.arange(first, last + DELAY_STEP / 2, DELAY_STEP)
        self.kep = KEP_RANGE[0] / 60 * np.exp(KEP_STEP * np.arange(KEP_NODES))
        leakage = Leakage(plasma, self.kep, times[0] - LEAD_IN, times[-1] - first)
        vascular = plasma(times - self.delays[:, None])
        if not np.isfinite(vascular).all() or not vascular.any(axis=1).all():
            raise InputError(
                "The input function must be finite, and rise at least 20 s before the last frame."
            )
        typical = [leakage.at(times - delay)[:, ::8].T for delay in self.delays[::20]]
        basis = _spanning(np.concatenate([vascular[::2], *typical]))
        curves = np.stack([product(basis, leakage.at(times - delay)).T for delay in self.delays])
        vascular = product(vascular, basis.T)
        shift = np.gradient(vascular, DELAY_STEP, axis=0) if fit_delay else np.zeros_like(vascular)
        change = np.gradient(curves, KEP_STEP, axis=1, edge_order=2)

        columns = curves, change, vascular[:, None], shift[:, None]
        gram = np.empty((len(self.delays), KEP_NODES, 10))
        for entry, (m, n) in enumerate(zip(*np.triu_indices(4), strict=True)):
            gram[..., entry] = np.einsum("...r,...r", columns[m], columns[n])
        self.gram = gram.reshape(-1, 10)
        self.basis = basis.astype(np.float32)
        self.leakage = np.stack(columns[:2], axis=2, dtype=np.float32).reshape(-1, 2, len(basis))
        self.vascular = np.stack([vascular, shift], axis=1, dtype=np.float32)

    def products(self, curves: np.ndarray, delay: np.ndarray, kep: np.ndarray) -> tuple[np.ndarray, ...]:
        """The products of `curves` (voxels, rank) with L, U, P and D at their own nodes, and `gram` there."""
        node = delay * KEP_NODES + kep
        dots = np.empty((4, len(curves)), np.float32)
        np.einsum("vcr,vr->vc", self.leakage.take(node, axis=0), curves, out=dots[:2].T)
        np.einsum("vcr,vr->vc", self.vascular.take(delay, axis=0), curves, out=dots[2:].T)
        return dots.astype(float), self.gram.take(node, axis=0).T.copy()


def _spanning(curves: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span `curves`, by Gram-Schmidt on whichever is worst served so far."""
    rest = curves / np.maximum(np.linalg.norm(curves, axis=1, keepdims=True), 1e-300)
    basis: list[np.ndarray] = []
    while True:
        lengths = np.sqrt(np.einsum("ct,ct->c", rest, rest))
        # numpy's dot products are quickest in multiples of 16.
        if lengths.max() < (1e-7 if len(basis) % 16 else _BASIS_ERROR):
            return np.array(basis)
        basis.append(rest[lengths.argmax()] / lengths.max())
        rest -= np.einsum("ct,t->c", rest, basis[-1])[:, None] * basis[-1]
