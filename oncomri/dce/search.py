"""Least squares for the Tofts model, for a block of voxels at once.

ve and vp enter linearly and have a closed form. A coarse grid gives each voxel its start. From there it walks
along the delay until the slope of its cost changes sign, with a Gauss-Newton step in ln kep at every node,
and its result is interpolated between the last two nodes.
"""

import numpy as np

from oncomri.blocks import spans
from oncomri.dce.lattice import (
    COARSE_DELAYS,
    COARSE_KEPS,
    DELAY_STEP,
    KEP_NODES,
    KEP_STEP,
    Lattice,
    rounded_product,
)

# Voxels on the coarse grid at once, to stay in the cache.
_TILE = 512
# In nodes. A step in kep no longer than this is taken on the tangent, with no move to another node.
_SHORT_STEP = 1.0
# The longest step in kep. It is halved at every turn, so that a voxel of pure noise settles too.
_FIRST_STEP = 24.0
_FIRST_STRIDE = 4
# The widest bracket of delays that a result is interpolated in.
_WIDEST = 4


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
    """The best coarse node of each of `curves` (voxels, rank), as indices of delay and kep.

    This is `amplitudes` without vp's upper bound, on L and P of unit length, which halves its arithmetic.
    """
    nodes = np.arange(len(lattice.gram)).reshape(-1, KEP_NODES)[COARSE_DELAYS, COARSE_KEPS]
    ll, lp, pp = (lattice.gram[nodes, entry, None] for entry in (0, 2, 7))
    leakage = lattice.leakage[nodes, 0] / np.sqrt(ll)
    vascular = lattice.vascular[COARSE_DELAYS, :1] / np.sqrt(pp[:, :1]) * bool(most_vp)
    overlap = lp / np.sqrt(ll * pp) * bool(most_vp)
    atoms = np.concatenate([*leakage, vascular[:, 0]])
    # Whole arrays, since numpy is slower to broadcast.
    cosine, stretch, highest = (
        values.astype(np.float32).repeat(_TILE, axis=2)
        for values in (overlap, 1 / np.maximum(1 - overlap**2, 1e-6), np.sqrt(ll))
    )
    labels = np.arange(nodes.size, dtype=np.int32)[:, None].repeat(_TILE, axis=1)
    zero, ve, vp = np.zeros((3, *cosine.shape), np.float32)
    padded = np.pad(curves, [(0, -len(curves) % _TILE), (0, 0)])
    best = np.empty(len(padded), np.int32)
    for span in spans(len(best), _TILE):
        dots = rounded_product(atoms, padded[span].T)
        gain, yp = dots[: nodes.size].reshape(cosine.shape), dots[nodes.size :, None]
        np.subtract(gain, np.multiply(yp, cosine, out=ve), out=ve)
        ve *= stretch
        # Of the fits with and without P, the one with less ve has a vp of 0 or more.
        np.minimum(ve, gain, out=ve)
        np.minimum(np.maximum(ve, zero, out=ve), highest, out=ve)
        np.subtract(yp, np.multiply(ve, cosine, out=vp), out=vp)
        # The explained sum of squares: ve·(2·yl − ve) + vp².
        gain += gain
        gain -= ve
        gain *= ve
        gain += np.square(np.maximum(vp, zero, out=vp), out=vp)
        # Positive floats sort as integers, so with its node in the low byte, max() does a slow argmax's job.
        bits = gain.reshape(nodes.size, -1).view(np.int32)
        bits &= ~0xFF
        bits |= labels
        best[span] = bits.max(axis=0) & 0xFF
    return np.divmod(nodes.ravel()[best[: len(curves)]], KEP_NODES)


def refine(
    lattice: Lattice,
    curves: np.ndarray,
    delay: np.ndarray,
    kep: np.ndarray,
    noise: np.ndarray,
    most_vp: float,
) -> tuple[np.ndarray, ...]:
    """ve, vp, the positions of kep and delay in nodes, and the explained sum of squares.

    `curves` is (voxels, rank); `delay` and `kep` are the nodes to start from. `noise` is the variance of a
    sample, which says how closely the best delay is worth bracketing.
    """
    count, last = len(curves), len(lattice.delays) - 1
    # The nearest nodes known to lie before and after each voxel's best delay, and what was found there.
    ends = np.empty((6, 2, count))
    ends[:] = np.array([[np.nan] * 2] * 5 + [[-1, last + 1]])[..., None]
    voxels, stride, rounds = np.arange(count), _FIRST_STRIDE, 0
    # The longest step, with the sign of the last one.
    limit = np.full(count, _FIRST_STEP)
    while len(voxels):
        found = _at_node(lattice, curves, delay, kep, np.abs(limit), most_vp)
        position, slope = found[2], found[4]
        step = position - kep
        moving = np.abs(step) > _SHORT_STEP + 1e-9
        limit = np.where(moving, np.where(step * limit < 0, -limit / 2, limit), _FIRST_STEP)
        settled = np.flatnonzero(~moving)
        slots = voxels[settled] + count * ~(slope[settled] < 0)
        for store, values in zip(ends.reshape(6, -1), (*found, delay), strict=True):
            store[slots] = values[settled]
        (falling, rising), (before, after) = ends[4:].take(voxels, axis=2)
        width = after - before
        # The secant's root, kept off the ends where a curved slope would make it creep.
        margin = 0.1 if rounds < 6 else 0.35
        target = before + width * np.clip(falling / (falling - rising), margin, 1 - margin)
        target = np.where(np.isnan(target), delay - np.copysign(stride, slope), target)
        target = np.rint(target).clip(before + 1, after - 1).astype(np.intp)
        # The first step in kep is seldom the last, so the delay does not wait for it.
        delay = np.where(moving, delay, target) if rounds else target
        # The bracket is within the delay's standard error, and vp does not meet its bound inside it.
        held = ends[1].take(voxels, axis=1) == 0
        close = ((rising - falling) * width * DELAY_STEP < noise) & (width <= _WIDEST) & (held[0] == held[1])
        going = np.flatnonzero((width > 1) & ~close & (np.abs(slope) > 0) | moving)
        kep = np.rint(position[going]).astype(np.intp)
        voxels, delay, limit, noise, curves = (
            array.take(going, axis=0) for array in (voxels, delay, limit, noise, curves)
        )
        rounds += 1
        stride = _FIRST_STRIDE * max(rounds - 1, 1)
    return _between(lattice, ends)


def _at_node(
    lattice: Lattice,
    curves: np.ndarray,
    delay: np.ndarray,
    kep: np.ndarray,
    longest: np.ndarray,
    most_vp: float,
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
    ve, vp, position, _, slope, delay = ends
    weight = np.fmin(np.fmax(slope[0] / (slope[0] - slope[1]), 0), 1)
    # The slope is always 0 where vp leaves 0, and from there vp grows at the rate Ktrans.
    growth = ve[1] * lattice.kep[0] * np.exp(KEP_STEP * position[1]) * DELAY_STEP
    corner = np.flatnonzero((vp[0] == 0) & (vp[1] > 0) & (vp[1] < growth))
    weight[corner] = 1 - vp[1, corner] / growth[corner]
    vp[1, corner] = 0
    # The explained sum of squares is a parabola, which rises this far above its chord.
    bulge = weight * (1 - weight) * (slope[1] - slope[0]) * (delay[1] - delay[0]) * DELAY_STEP
    ve, vp, position, explained, _, delay = ends[:, 0] + weight * (ends[:, 1] - ends[:, 0])
    return ve, vp, position, delay, explained + bulge
