"""The model's curves on a fine lattice of delay and ln kep, shared by every voxel of a fit.

At a node the model is ve·(L + step·U) + vp·P. P is the delayed plasma curve and L its leakage. U is the
derivative of L by ln kep, and D that of P by the delay. All four are held in a small orthonormal basis.
"""

from itertools import combinations_with_replacement

import numpy as np
from numpy.polynomial import chebyshev

from oncomri.blocks import product, spans
from oncomri.dce.model import LEAD_IN, Leakage, Plasma
from oncomri.errors import InputError

# 1/min
KEP_RANGE = (0.005, 20.0)
# s
DELAY_RANGE = (-5.0, 20.0)
DELAY_STEP = 0.125
KEP_NODES = 121
KEP_STEP = float(np.log(KEP_RANGE[1] / KEP_RANGE[0])) / (KEP_NODES - 1)
# The search starts from the best of these nodes. Curves of low kep are much alike, so few of those serve.
COARSE_DELAYS, COARSE_KEPS = np.s_[::20], [21, 42, 53, 61, 68, 75, 82, 90, 99, 109]
# Of a curve's length, the most that the basis may miss.
_BASIS_ERROR = 2e-4
# The leakage is so smooth in ln kep that this many Chebyshev points give it to 2 parts in 100,000.
_EXACT_RATES = 32
_DELAYS_AT_ONCE, _CACHED_VALUES = 8, 40_000


class Lattice:
    """`leakage` (nodes, 2, rank) holds L and U, `vascular` (delays, 2, rank) P and D.

    `gram` (nodes, 10) holds their inner products: LL, LU, LP, LD, UU, UP, UD, PP, PD and DD. Node
    m·KEP_NODES + n has `delays[m]` and `kep[n]`, in 1/s.
    """

    def __init__(self, times: np.ndarray, plasma: Plasma, fit_delay: bool) -> None:
        first, last = DELAY_RANGE if fit_delay else (0.0, 0.0)
        self.delays = np.arange(first, last + DELAY_STEP / 2, DELAY_STEP)
        self.kep = KEP_RANGE[0] / 60 * np.exp(KEP_STEP * np.arange(KEP_NODES))
        exact, weights = _interpolation(self.kep)
        leakage = Leakage(plasma, exact, times[0] - LEAD_IN, times[-1] - first)
        shifted = times - self.delays[:, None]
        vascular = plasma(shifted)
        if not np.isfinite(vascular).all() or not vascular.any(axis=1).all():
            raise InputError(
                "The input function must be finite, and rise at least 20 s before the last frame."
            )
        typical = leakage.at(shifted[::20])[..., ::2].swapaxes(1, 2).reshape(-1, len(times))
        basis = _spanning(np.concatenate([vascular[::2], typical]))
        vascular = product(vascular, basis.T)
        shift = np.gradient(vascular, DELAY_STEP, axis=0) if fit_delay else np.zeros_like(vascular)

        rank, weights = len(basis), weights.reshape(-1, len(exact))
        table = np.empty((len(shifted), KEP_NODES, 2, rank), np.float32)
        gram = np.empty((len(shifted), KEP_NODES, 10))
        for run in spans(len(shifted), _DELAYS_AT_ONCE):
            curves = product(basis, leakage.at(shifted[run].T).reshape(len(times), -1))
            curves = weights @ curves.T.reshape(-1, len(exact), rank)
            table[run] = curves = curves.reshape(-1, KEP_NODES, 2, rank)
            columns = curves[:, :, 0], curves[:, :, 1], vascular[run, None], shift[run, None]
            for entry, pair in enumerate(combinations_with_replacement(columns, 2)):
                gram[run, :, entry] = np.vecdot(*pair)
        self.basis, self.gram = basis, gram.reshape(-1, 10)
        self.leakage = table.reshape(-1, 2, rank)
        self.vascular = np.stack([vascular, shift], axis=1, dtype=np.float32)

    def project(self, block: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The curves (frames, voxels) as (voxels, rank) in the basis, their sums and sums of squares."""
        projected = np.empty((block.shape[1], len(self.basis)), np.float32)
        sums, squares = np.empty((2, len(projected)), np.float32)
        for span in spans(len(projected), max(_CACHED_VALUES // len(block), 2)):
            curves = block[:, span].astype(float)
            projected[span] = rounded_product(curves.T, self.basis.T)
            sums[span], squares[span] = curves.sum(axis=0), np.einsum("tv,tv->v", curves, curves)
        return projected, sums.astype(float), squares.astype(float)

    def products(self, curves: np.ndarray, delay: np.ndarray, kep: np.ndarray) -> tuple[np.ndarray, ...]:
        """The products of `curves` (voxels, rank) with L, U, P and D at their own nodes, and `gram` there."""
        node = delay * KEP_NODES + kep
        dots = np.empty((4, len(curves)), np.float32)
        np.einsum("vcr,vr->vc", self.leakage.take(node, axis=0), curves, out=dots[:2].T)
        np.einsum("vcr,vr->vc", self.vascular.take(delay, axis=0), curves, out=dots[2:].T)
        return dots.astype(float), self.gram.take(node, axis=0).T.copy()


def rounded_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """In float32, from float64: BLAS's last digit depends on where in a block a voxel lies."""
    return product(left, right.astype(float, copy=False)).astype(np.float32)


def _interpolation(kep: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A few rates, and the weights (kep, 2, rates) that make L and U of the leakage at those rates."""
    half = np.log(kep[-1] / kep[0]) / 2
    known, wanted = chebyshev.chebpts1(_EXACT_RATES), np.linspace(-1, 1, len(kep))
    series = np.linalg.inv(chebyshev.chebvander(known, _EXACT_RATES - 1))
    weights = [chebyshev.chebval(wanted, terms).T for terms in (series, chebyshev.chebder(series) / half)]
    return kep[0] * np.exp(half * (known + 1)), np.stack(weights, axis=1)


def _spanning(curves: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span `curves`, by Gram-Schmidt on whichever is worst served so far."""
    rest = curves / np.maximum(np.linalg.norm(curves, axis=1, keepdims=True), 1e-300)
    basis: list[np.ndarray] = []
    while True:
        lengths = np.sqrt(np.einsum("ct,ct->c", rest, rest))
        # numpy's dot products are quickest in multiples of 4.
        if lengths.max() < (1e-7 if len(basis) % 4 else _BASIS_ERROR):
            return np.array(basis)
        basis.append(rest[lengths.argmax()] / lengths.max())
        rest -= np.einsum("ct,t->c", rest, basis[-1])[:, None] * basis[-1]
