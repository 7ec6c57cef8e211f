"""Least squares for the Tofts model, for a block of voxels at once.

ve and vp enter linearly and have a closed form. A coarse grid gives each voxel its start. From there it walks
along the delay until the slope of its cost changes sign, with a Gauss-Newton step in ln kep at every node,
and its result is interpolated between the last two nodes.
"""

import numpy as np

from oncomri.blocks import product, spans
from oncomri.dce.lattice import COARSE_DELAYS, COARSE_KEPS, DELAY_STEP, KEP_NODES, KEP_STEP, Lattice

# Voxels are padded to a multiple of this, so that BLAS rounds each the same wherever it lies in a block.
TILE = 512
# In nodes. A step in kep no longer than this is taken on the tangent, with no move to another node.
_SHORT_STEP = 0.75
# The longest step in kep shrinks, so that a voxel of pure noise settles too.
_FIRST_STEP, _SHRINKAGE = 12.0, 0.75
_FIRST_STRIDE = 8


def amplitudes(
    yl: np.ndarray, yp: np.ndarray, ll: np.ndarray, lp: np.ndarray, pp: np.ndarray, most_vp: float
) -> tuple[np.ndarray, np.ndarray]:
    """The exact least-squares ve in [0, 1] and vp in [0, most_vp], from the inner products of y, L and P."""
    share = lp / ll
    vp = (yp - share * yl) / np.maximum(pp - share * lp, 1e-30)
    vp.clip(0, most_vp, out=vp)
    ve = (yl - vp * lp) / ll
    ve.clip(0, 1, out=ve)
    vp = (yp - ve * lp) / pp
    return ve, vp.clip(0, most_vp, out=vp)


def start(lattice: Lattice, curves: np.ndarray, most_vp: float) -> tuple[np.ndarray, np.ndarray]:
    """The best coarse node of each of `curves` (rank, voxels), as indices of delay and kep."""
    nodes = np.arange(len(lattice.gram)).reshape(-1, KEP_NODES)[COARSE_DELAYS, COARSE_KEPS]
    atoms = np.concatenate([lattice.leakage[nodes.ravel(), 0], lattice.vascular[COARSE_DELAYS, 0]])
    ll, lp, pp = (lattice.gram[nodes, entry, None].astype(np.float32) for entry in (0, 2, 7))
    labels = np.arange(nodes.size, dtype=np.int32)[:, None]
    best = np.empty(curves.shape[1], np.int32)
    for span in spans(len(best), TILE):
        dots = product(atoms, curves[:, span])
        yl, yp = dots[: nodes.size].reshape(*nodes.shape, -1), dots[nodes.size :, None]
        ve, vp = amplitudes(yl, yp, ll, lp, pp, most_vp)
        # Half of the explained sum of squares.
        gain = ve * (yl - ve * (ll / 2) - vp * lp) + vp * (yp - vp * (pp / 2))
        # Positive floats sort as integers, so with its node in the low byte, max() does a slow argmax's job.
        bits = gain.reshape(nodes.size, -1).view(np.int32)
        bits &= ~0xFF
        bits |= labels
        best[span] = bits.max(axis=0) & 0xFF
    return np.divmod(nodes.ravel()[best], KEP_NODES)


def refine(
    lattice: Lattice, curves: np.ndarray, delay: np.ndarray, kep: np.ndarray, most_vp: float
) -> tuple[np.ndarray, ...]:
    """ve, vp, the positions of kep and delay in nodes, and the explained sum of squares.

    `curves` is (voxels, rank); `delay` and `kep` are the nodes to start from, and are overwritten.
    """
    count, last = len(curves), len(lattice.delays) - 1
    # The nearest nodes known to lie before and after each voxel's best delay, and what was found there.
    ends = np.empty((6, 2, count))
    ends[:] = np.array([[np.nan] * 2] * 5 + [[-1, last + 1]])[..., None]
    voxels, longest, stride, rounds = np.arange(count), _FIRST_STEP, _FIRST_STRIDE, 0
    while len(voxels):
        found = _at_node(lattice, curves, delay, kep, max(longest, _SHORT_STEP), most_vp)
        position, slope = found[2], found[4]
        settled = np.flatnonzero(~(np.abs(position - kep) > _SHORT_STEP + 1e-9))
        slots = voxels[settled] + count * ~(slope[settled] < 0)
        for store, values in zip(ends.reshape(6, -1), (*found, delay), strict=True):
            store[slots] = values[settled]
        (falling, rising), (before, after) = ends[4:].take(voxels, axis=2)
        # The secant's root, kept off the ends where a curved slope would make it creep.
        margin = 0.1 if rounds < 6 else 0.35
        target = before + (after - before) * np.clip(falling / (falling - rising), margin, 1 - margin)
        target = np.where(np.isnan(target), delay - np.copysign(stride, slope), target)
        delay[settled] = np.rint(target).clip(before + 1, after - 1)[settled]
        going = np.flatnonzero((after - before > 1) & (np.abs(slope) > 0) | _unsettled(settled, len(voxels)))
        kep = np.rint(position[going]).astype(np.intp)
        voxels, delay, curves = voxels[going], delay[going], curves.take(going, axis=0)
        longest, rounds = longest * _SHRINKAGE, rounds + 1
        stride = _FIRST_STRIDE * max(rounds - 1, 1)
    return _between(lattice, ends)


def _unsettled(settled: np.ndarray, count: int) -> np.ndarray:
    flags = np.ones(count, bool)
    flags[settled] = False
    return flags


def _at_node(
    lattice: Lattice, curves: np.ndarray, delay: np.ndarray, kep: np.ndarray, longest: float, most_vp: float
) -> tuple[np.ndarray, ...]:
    """ve, vp, the position of kep, the explained sum of squares, and the cost's slope along the delay."""
    (yl, yu, yp, yd), (ll, lu, lp, ld, uu, up, ud, pp, pd, _) = lattice.products(curves, delay, kep)
    l_on_u, p_on_u = lu / uu, up / uu
    ve, vp = amplitudes(
        yl - l_on_u * yu, yp - p_on_u * yu, ll - l_on_u * lu, lp - l_on_u * up, pp - p_on_u * up, most_vp
    )
    step = (yu / uu - ve * l_on_u - vp * p_on_u) / (KEP_STEP * ve + 1e-30)
    position = (kep + np.fmin(np.fmax(step, -longest), longest)).clip(0, KEP_NODES - 1)
    step = (position - kep) * KEP_STEP
    yl, ll, lp, ld = yl + step * yu, ll + step * (2 * lu + step * uu), lp + step * up, ld + step * ud
    ve, vp = amplitudes(yl, yp, ll, lp, pp, most_vp)
    # The residual's products with L, P and D. The derivative of L by the delay is kep·(L − P).
    rl, rp, rd = yl - ve * ll - vp * lp, yp - ve * lp - vp * pp, yd - ve * ld - vp * pd
    slope = ve * lattice.kep[kep] * (1 + step) * (rp - rl) - vp * rd
    return ve, vp, position, ve * (yl + rl) + vp * (yp + rp), slope


def _between(lattice: Lattice, ends: np.ndarray) -> tuple[np.ndarray, ...]:
    """Interpolate to where the slope is 0. A voxel at the end of the delay's range has one side only."""
    for side in (0, 1):
        lacking = np.flatnonzero(np.isnan(ends[4, side]) | (ends[4, 1] == 0) & (side == 0))
        ends[:, side, lacking] = ends[:, 1 - side, lacking]
    ve, vp, position, _, slope, _ = ends
    weight = np.fmin(np.fmax(slope[0] / (slope[0] - slope[1]), 0), 1)
    # The slope is always 0 where vp leaves 0, and from there vp grows at the rate Ktrans.
    growth = ve[1] * lattice.kep[0] * np.exp(KEP_STEP * position[1]) * DELAY_STEP
    corner = np.flatnonzero((vp[0] == 0) & (vp[1] > 0) & (vp[1] < growth))
    weight[corner] = 1 - vp[1, corner] / growth[corner]
    vp[1, corner] = 0
    ve, vp, position, explained, _, delay = ends[:, 0] + weight * (ends[:, 1] - ends[:, 0])
    return ve, vp, position, delay, explained
