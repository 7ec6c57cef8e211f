"""Reduces a block of voxels to weighted decay curves, which is all that the fits need.

Inside the fits b is in 1000 s/mm², `d` is D in 10⁻³ mm²/s, `q` is ln D* in that unit, and each voxel's signal
is scaled to a highest value of 1. Voxels lie along the last axis of every array.
"""

import math
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.introspect import opt_func_info

from oncomri.blocks import at_least_two
from oncomri.ivim.model import Bounds

UNIT = 1e-3
TINY = 1e-30
# Where numpy has vector code for exp2 it takes half the time of exp, and elsewhere three times as long.
_EXP2_CODE = opt_func_info("^exp2$", "float32").get("exp2", {}).get("ff", {}).get("current", "baseline")
_POWER, _PER_E = (np.exp, 1.0) if _EXP2_CODE.startswith("baseline") else (np.exp2, math.log2(math.e))
# Squares of smaller exponentials would be subnormal, which is slow.
_LOWEST_POWER = -19.4 * _PER_E

Range = tuple[float, float]


class Limits(NamedTuple):
    d: Range
    f: Range
    q: Range

    @classmethod
    def of(cls, bounds: Bounds, fixed_d_star: float | None = None) -> "Limits":
        slowest, fastest = bounds.d_star if fixed_d_star is None else (fixed_d_star, fixed_d_star)
        # Where the bounds touch, the two compartments would be one.
        top = min(bounds.d[1], slowest - 0.01 * (bounds.d[1] - bounds.d[0]))
        return cls(
            (bounds.d[0] / UNIT, top / UNIT), bounds.f, (math.log(slowest / UNIT), math.log(fastest / UNIT))
        )

    def reached(self, d: np.ndarray, f: np.ndarray, q: np.ndarray, margin: float) -> np.ndarray:
        """How many of a voxel's free parameters lie within this share of their range of a bound."""
        count = np.zeros(d.shape, np.uint8)
        for value, (low, high) in zip((d, f, q), self, strict=True):
            if low < high:
                count += np.abs(value - (low + high) / 2) >= (0.5 - margin) * (high - low)
        return count


class Estimate(NamedTuple):
    """What every method gives. `d_star` is in 10⁻³ mm²/s."""

    d: np.ndarray
    f: np.ndarray
    d_star: np.ndarray
    s0: np.ndarray
    d_sd: np.ndarray
    f_sd: np.ndarray
    d_star_sd: np.ndarray
    s0_sd: np.ndarray


class Repeats(NamedTuple):
    """At each b, the sum of `squares` between its images and its degrees of freedom, shaped like `root`."""

    squares: np.ndarray
    dof: np.ndarray


@dataclass(frozen=True, eq=False)
class Curves:
    """`y` (b, voxels) is the mean signal at each b times `root`, the square root of its acquisitions.

    `root` is (b, 1) unless images are missing. `scatter` is the sum of squares between the repeats at each b,
    `images` their number, and `scale` the signal that became 1.
    """

    b: np.ndarray
    root: np.ndarray
    y: np.ndarray
    scatter: np.ndarray
    images: np.ndarray
    scale: np.ndarray
    repeats: Repeats | None

    def __len__(self) -> int:
        return self.y.shape[1]

    def take(self, voxels: np.ndarray) -> "Curves":
        def part(values: np.ndarray) -> np.ndarray:
            return values if values.shape[1] == 1 else values.take(voxels, axis=1)

        y, scatter, images, scale = (
            values.take(voxels, axis=-1) for values in (self.y, self.scatter, self.images, self.scale)
        )
        repeats = self.repeats and Repeats(self.repeats.squares.take(voxels, axis=1), part(self.repeats.dof))
        return Curves(self.b, part(self.root), y, scatter, images, scale, repeats)

    def decay(self, rate: np.ndarray) -> np.ndarray:
        """root·exp(−b·rate), of shape (b, *rate.shape)."""
        return self.weighted(exponential(self.b, rate))

    def weighted(self, values: np.ndarray) -> np.ndarray:
        """Multiplies `values` (b, ..., voxels) by `root`, in place."""
        if not self._unweighted:
            values *= lifted(self.root, values)
        return values

    @cached_property
    def _unweighted(self) -> bool:
        return self.root.shape[1] == 1 and bool((self.root == 1).all())

    def squares(
        self, slow: np.ndarray, fast: np.ndarray, a_slow: np.ndarray, a_fast: np.ndarray
    ) -> np.ndarray:
        """The squared residuals of a mix of two decays, summed over b."""
        residual = self.residual(slow, fast, a_slow, a_fast)
        return dot(residual, residual)

    def residual(
        self, slow: np.ndarray, fast: np.ndarray, a_slow: np.ndarray, a_fast: np.ndarray
    ) -> np.ndarray:
        residual = slow * a_slow
        residual += fast * a_fast
        return np.subtract(lifted(self.y, residual), residual, out=residual)


class Protocol:
    """The images that a fit uses: `rows` of the exam, by rising b."""

    def __init__(self, bvalues: np.ndarray, averages: np.ndarray | None, used: np.ndarray) -> None:
        self.rows = np.flatnonzero(used)[np.argsort(bvalues[used], kind="stable")]
        self.bvalues, self.shell = np.unique(bvalues[self.rows], return_inverse=True)
        self.b = (self.bvalues * UNIT).astype(np.float32)
        self.averages = np.ones((len(self.rows), 1), np.float32)
        if averages is not None:
            self.averages[:, 0] = averages[self.rows]
        self.repeated = len(self.rows) > len(self.b)
        self._starts = np.searchsorted(self.shell, np.arange(len(self.b) + 1))
        # b-values within 2% of each other are one nominal value.
        nominal = np.cumsum(np.diff(self.bvalues, prepend=-np.inf) > 0.02 * self.bvalues) - 1
        self.distinct = int(nominal[-1]) + 1
        self._nominal = (nominal[self.shell] == np.arange(self.distinct)[:, None]).astype(np.float32)

    def groups(self, block: np.ndarray, needed: int) -> list["Group"]:
        """The voxels of a block (images, voxels) that have signal at `needed` b-values.

        NaN and 0 are missing values. Voxels without any form a group of their own, which is quicker to fit.
        """
        images = block[self.rows].astype(np.float32, order="C", copy=False)
        known = np.isfinite(images) & (images != 0)
        complete = known.all(axis=0)
        if complete.all():
            positive = images.max(axis=0) > 0
            if positive.all():
                return [Group(slice(None), images, self.averages)]
            enough = complete = positive
        else:
            images = np.where(known, images, 0)
            present = per_voxel(self._nominal, known.astype(np.float32)) > 0
            enough = (present.sum(axis=0) >= needed) & (images.max(axis=0) > 0)
        groups = []
        for members, whole in ((enough & complete, True), (enough & ~complete, False)):
            if members.any():
                voxels = at_least_two(np.flatnonzero(members))
                weights = self.averages if whole else self.averages * known.take(voxels, axis=1)
                groups.append(Group(voxels, images.take(voxels, axis=1), weights))
        return groups

    def curves(self, images: np.ndarray, weights: np.ndarray, scale: np.ndarray | None = None) -> Curves:
        scale = images.max(axis=0) if scale is None else scale
        mean = images = images / scale
        scatter = np.zeros_like(scale)
        count = scatter + (weights > 0).sum(axis=0, dtype=np.float32)
        repeats = None
        if self.repeated:
            total = self._sums(weights)
            mean = self._sums(images * weights) / (total + TINY)
            images -= mean[self.shell]
            dof = (self._sums(np.sign(weights)) - 1).clip(0, np.inf)
            repeats = Repeats(self._sums(images * images * weights), dof)
            scatter, weights = repeats.squares.sum(axis=0), total
        root = np.sqrt(weights)
        return Curves(self.b, root, mean * root, scatter, count, scale, repeats)

    def _sums(self, values: np.ndarray) -> np.ndarray:
        """Over the images of each b. A running sum rounds one column as it does many."""
        return np.array([reduce(np.add, values[start:stop]) for start, stop in pairwise(self._starts)])


class Group(NamedTuple):
    """Some `voxels` of a block, their `images` and each image's weight, which is 0 where it is missing."""

    voxels: slice | np.ndarray
    images: np.ndarray
    weights: np.ndarray


def exponential(b: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """exp(−b·rate), of shape (b, *rate.shape). `b` rises."""
    slopes = b * -_PER_E
    power = np.multiply.outer(slopes, rate)
    low = power[np.count_nonzero(slopes * rate.max() >= _LOWEST_POWER) :]
    if len(low):
        low.clip(_LOWEST_POWER, np.inf, out=low)
    return _POWER(power, out=power)


def per_voxel(matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`matrix @ values`. Not by BLAS, whose rounding of a voxel depends on its place in the block."""
    return np.einsum("ij,jv->iv", np.ascontiguousarray(matrix), values)


def dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The sum of products over the first axis."""
    return np.einsum("b...,b...->...", left, right)


def lifted(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    """(first, voxels) or (first,), with new axes in between so that it broadcasts with `like`."""
    return values.reshape(len(values), *(1,) * (like.ndim - 2), -1)


def first_axis_argmax(scores: np.ndarray) -> np.ndarray:
    """For up to 256 rows. numpy's own transposes the array first, and takes ten times as long."""
    index = lifted(np.arange(len(scores), dtype=np.uint8), scores)
    return ((scores == scores.max(axis=0)).view(np.uint8) * index).max(axis=0).astype(np.intp)


def pick(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`values[rows[v], v]` for every position v of the other axes."""
    return values.take(rows * rows.size + np.arange(rows.size).reshape(rows.shape))


def peak_position(scores: np.ndarray) -> np.ndarray:
    """Along the first axis, in rows: the vertex of the parabola through the highest and its neighbours."""
    middle = first_axis_argmax(scores).clip(1, len(scores) - 2)
    # One index serves all three, into the scores from successive rows on.
    index = (middle - 1) * middle.size + np.arange(middle.size).reshape(middle.shape)
    before, at, after = (scores[offset:].take(index) for offset in range(3))
    vertex = (after - before) / (2 * (2 * at - before - after).clip(1e-12, np.inf))
    return middle.astype(np.float32) + vertex.clip(-1, 1)


def nodes(limits: Range, count: int) -> np.ndarray:
    return np.linspace(*limits, count, dtype=np.float32)
