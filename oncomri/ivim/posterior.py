"""The posterior by nested quadrature: nodes in D*, for each of them nodes in D, and for each pair nodes in f.

Every set of nodes is centred and scaled for its own voxel, so a sharp posterior is resolved as well as a
broad one. S0 and the noise integrate out, which leaves the likelihood (RSS + extra)^(−power).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oncomri.blocks import spans
from oncomri.ivim.curves import TINY, Curves, Limits, Range, dot
from oncomri.ivim.tangent import Pair

# Nodes of D* × voxels that are worked on at once.
_ROWS = 1024
# As if noise were never below 2e-5 of the signal, which float32 can still resolve.
_LEAST_VARIANCE = 4e-10


class Counts(NamedTuple):
    q: int
    d: int
    f: int


class Likelihood:
    """With `dof` and `noise`, an inverse-gamma prior on the noise's variance; else Jeffreys's prior."""

    def __init__(self, curves: Curves, dof: float = 0.0, noise: float = 0.0) -> None:
        self.power = (curves.images + dof) / 2
        floor = _LEAST_VARIANCE * curves.images * (curves.root**2).mean(axis=0)
        self.extra = curves.scatter + dof * (noise / curves.scale) ** 2 + floor
        self._dof = (2 * self.power - 2).clip(1, np.inf)

    def variance(self, rss: np.ndarray) -> np.ndarray:
        """The noise's variance that a fit with this squared error implies."""
        return (rss + self.extra) / self._dof

    def log(self, rss: np.ndarray) -> np.ndarray:
        return -self.power * np.log(rss + self.extra)


class Cloud(NamedTuple):
    """Weighted nodes of shape (f, d, q, voxels). `x` and `y` are D and f on the prior's own scales.

    `slow` (b, d, q, voxels) and `fast` (b, q, voxels) are their decays.
    """

    weight: np.ndarray
    x: np.ndarray
    y: np.ndarray
    q: np.ndarray
    s0: np.ndarray
    s0_variance: np.ndarray
    slow: np.ndarray
    fast: np.ndarray


class Posterior(ABC):
    """A subclass places the nodes for its kind of prior.

    It sets `q` and `q_width` (nodes, voxels), a `centre` (x, y, s0) near the posterior's, and `peak`, about
    the highest value of the log-likelihood plus the log of what `weigh` multiplies by.
    """

    q: np.ndarray
    q_width: np.ndarray
    centre: tuple[np.ndarray, np.ndarray, np.ndarray]
    peak: np.ndarray

    def __init__(self, curves: Curves, limits: Limits, likelihood: Likelihood, counts: Counts) -> None:
        self.curves, self.limits, self.likelihood, self.counts = curves, limits, likelihood, counts

    @abstractmethod
    def d_nodes(self, q: np.ndarray, fast: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """x, D and the width of each node."""

    @abstractmethod
    def f_nodes(
        self, x: np.ndarray, q: np.ndarray, pair: Pair, variance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """y, f and the width of each node."""

    @abstractmethod
    def weigh(self, log_weight: np.ndarray, x: np.ndarray, y: np.ndarray, q: np.ndarray) -> np.ndarray:
        """exp(log_weight) times the prior's density. It may overwrite `log_weight`."""

    def cloud(self, rows: slice = slice(None)) -> Cloud:
        curves, likelihood, q = self.curves, self.likelihood, self.q[rows]
        fast = curves.decay(np.exp(q))
        x, d, x_width = self.d_nodes(q, fast)
        slow, fast = curves.decay(d), fast[:, None]
        pair = Pair.of(curves, slow, fast)
        least = curves.squares(slow, fast, pair.a_slow, pair.a_fast)
        variance = likelihood.variance(least)
        y, f, y_width = self.f_nodes(x, q, pair, variance)

        # What holding f away from its best value adds to the squared error.
        norm = pair.norm(f)
        rss = f * pair.total
        rss -= pair.a_fast
        rss *= rss
        rss *= pair.det
        rss /= norm
        rss += least + likelihood.extra
        np.log(rss, out=rss)
        rss *= -likelihood.power
        rss -= self.peak
        weight = self.weigh(rss, x, y, q)
        weight *= y_width
        weight *= x_width * self.q_width[rows]
        s0 = pair.overlap(f)
        s0 /= norm
        return Cloud(weight, x, y, q, s0, variance / norm[len(norm) // 2], slow, fast[:, 0])

    def moments(
        self, visit: Callable[[slice, Cloud], None] | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The means and SDs of (x, y, s0), and the probability of each node of q. `visit` sees every node."""
        sums = np.empty((7, *self.q.shape), np.float32)
        for rows in spans(len(self.q), max(_ROWS // len(self.curves), 1)):
            cloud = self.cloud(rows)
            if visit:
                visit(rows, cloud)
            by_x = cloud.weight.sum(axis=0)
            sums[0, rows] = by_x.sum(axis=0)
            flat = (-1, *cloud.q.shape)
            terms = (by_x, cloud.x), (cloud.weight, cloud.y), (cloud.weight, cloud.s0)
            for axis, (weight, values) in enumerate(terms):
                offset = (values - self.centre[axis]).reshape(flat)
                weighted = weight.reshape(flat) * offset
                sums[1 + axis, rows] = weighted.sum(axis=0)
                sums[4 + axis, rows] = dot(weighted, offset)
            sums[6, rows] += dot(by_x, cloud.s0_variance)
        totals = sums.sum(axis=1)
        shift, squares = totals[1:4] / totals[0], totals[4:] / totals[0]
        sd = np.sqrt((squares - shift * shift).clip(0, np.inf))
        return np.array(self.centre) + shift, sd, sums[0] / totals[0]

    def draws(self, count: int) -> np.ndarray:
        """(x, y, q), each (voxels, count), at even steps of probability through the nodes."""
        cloud = self.cloud()
        shape = cloud.weight.shape
        cumulative = np.ascontiguousarray(cloud.weight.T).reshape(shape[-1], -1).cumsum(axis=1, dtype=float)
        voxels = np.flatnonzero((cumulative[:, -1] > 0) & (cumulative[:, -1] < np.inf))[:, None]
        cumulative = cumulative[voxels[:, 0]] / cumulative[voxels, -1] + voxels
        # Each voxel starts at another offset, so that together they reach into the tails.
        steps = (np.arange(count) + ((voxels + 1) * 0.618034) % 1) / count
        node = np.searchsorted(cumulative.ravel(), voxels + steps) % cumulative.shape[1]
        q, d, f = np.unravel_index(node, shape[-2::-1])
        return np.array([cloud.x[d, q, voxels], cloud.y[f, d, q, voxels], cloud.q[q, voxels]])


def spread(
    centre: np.ndarray, sd: np.ndarray, limits: Range, count: int, random: np.random.Generator | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Nodes (count, ...) and their widths, which tile `limits` and are densest within an SD of `centre`.

    They are even steps of u in centre + reach·u / √(1 − u²), which turns a bell into a smooth bump in u.
    With `random`, each set of nodes starts anywhere within its first step, not halfway.
    """
    reach = (sd * min(1.2 + 0.25 * count, 3)).clip(1e-7, 100 * (limits[1] - limits[0]))
    low, high = limits[0] - centre, limits[1] - centre
    square = reach * reach
    low /= np.sqrt(square + low * low)
    step = (high / np.sqrt(square + high * high) - low) / count
    u = np.multiply.outer(np.arange(0.5, count, dtype=np.float32), step)
    u += low if random is None else low + step * (0.98 * (random.random(step.shape, np.float32) - 0.5))
    room = u * u
    np.subtract(1, room, out=room)
    width = np.sqrt(room)
    np.divide(reach, width, out=width)
    u *= width
    u += centre
    width /= room
    width *= step
    return u, width


def truncated(mean: np.ndarray, variance: np.ndarray, limits: Range) -> tuple[np.ndarray, np.ndarray]:
    """Roughly the mean and variance of a Gaussian cut off at `limits`: close enough to place nodes."""
    below, above = mean - limits[0], limits[1] - mean
    softness = 2 * variance + TINY
    from_below, from_above = np.sqrt(below * below + softness), np.sqrt(above * above + softness)
    kept = (0.5 * (below / from_below + above / from_above)).clip(1e-5, 1)
    return (0.5 * (limits[0] + limits[1] + from_below - from_above)).clip(*limits), variance * kept


def mean_and_sd(probability: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = dot(probability, values)
    return mean, np.sqrt(dot(probability, (values - mean) ** 2))
