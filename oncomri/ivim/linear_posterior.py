"""The posterior under a prior that is broad in D and f: uniform, or a smooth table."""

from collections.abc import Callable

import numpy as np

from oncomri.ivim import least_squares
from oncomri.ivim.curves import Curves, Estimate, Limits, Range, dot, first_axis_argmax, pick
from oncomri.ivim.posterior import Cloud, Counts, Likelihood, Posterior, mean_and_sd, spread, truncated
from oncomri.ivim.tangent import ROUNDING, Pair, Tangent

COUNTS = Counts(q=12, d=5, f=5)
# A learnt prior has thinner tails than the uniform one.
TABLE_COUNTS = Counts(q=10, d=5, f=4)
# A mode needs the shape of a marginal, not only its moments.
MODE_COUNTS = Counts(q=32, d=20, f=16)
_MODE_BINS = 32

Density = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""A prior's density in (d, f, q)."""


class LinearPosterior(Posterior):
    """x is D and y is f. The likelihood alone places the nodes, and `random` shifts them.

    Without `density` the prior is uniform.
    """

    def __init__(
        self,
        curves: Curves,
        limits: Limits,
        likelihood: Likelihood,
        density: Density | None = None,
        counts: Counts = COUNTS,
        random: np.random.Generator | None = None,
    ) -> None:
        super().__init__(curves, limits, likelihood, counts)
        self.density, self._random = density, random
        best = least_squares.rough(curves, limits)
        self.least_rss = best.rss
        self.centre, self.peak = (best.d, best.f, best.s0), likelihood.log(best.rss)

        # The scan finds plateaus and second peaks in D*; the curvature measures a peak too sharp for it.
        variance = likelihood.variance(best.rss)
        local = least_squares.with_uncertainty(curves, limits, *best[:4], variance)
        q, rss = least_squares.scan(curves, limits, best.d)
        q_sd = np.minimum(local.d_star_sd / local.d_star, q[1] - q[0])
        mass = np.exp(likelihood.log(np.maximum(rss, best.rss)) - self.peak)
        mass = np.vstack([mass, q_sd / (q[1] - q[0])])
        q = np.vstack([np.broadcast_to(q, rss.shape), best.q])
        if density is None:
            # Halfway to the prior's own slope serves both the bulk and the peak at a low D*.
            mass *= np.exp(q / 2)
        mean, sd = mean_and_sd(mass / mass.sum(axis=0), q)
        self.q, self.q_width = spread(mean, np.hypot(sd, q_sd), limits.q, counts.q, random)
        if density is None:
            self.q_width *= np.exp(self.q)
        self._start = self._d_given_q(best.d, curves.decay(np.exp(mean)))[0][None]

    def d_nodes(self, q: np.ndarray, fast: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        d, variance = self._d_given_q(self._start, fast)
        d, width = spread(d, np.sqrt(variance), self.limits.d, self.counts.d, self._random)
        return d, d, width

    def _d_given_q(self, d: np.ndarray, fast: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of D, from a Gaussian in (D, f) that is cut off at the bounds."""
        at = Tangent(self.curves, self.limits, d, fast)
        limits, noise = self.limits, self.likelihood.variance(at.rss)
        # A weak pull to where it stands keeps a parameter finite where the signal says nothing of it.
        h_dd = at.h_dd + noise * (2 / (limits.d[1] - limits.d[0]) ** 2)
        follows = at.h_df / h_dd
        h_ff = np.maximum(at.h_ff - follows * at.h_df, ROUNDING * at.h_ff)
        h_ff += noise * (2 / (limits.f[1] - limits.f[0]) ** 2)
        f, f_variance = truncated(at.f + (at.g_f - follows * at.g_d) / h_ff, noise / h_ff, limits.f)
        mean = d + at.g_d / h_dd - follows * (f - at.f)
        return truncated(mean, noise / h_dd + follows * follows * f_variance, limits.d)

    def f_nodes(
        self, x: np.ndarray, q: np.ndarray, pair: Pair, variance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        best = pair.best_f(self.limits.f)
        norm = pair.norm(best)
        s0 = pair.overlap(best) / norm
        off = pair.a_fast - best * pair.total
        # Beyond a bound the posterior falls off exponentially, and its mean lies one scale inside.
        sd = np.sqrt(variance * norm / (pair.det * s0 * s0))
        sd /= np.sqrt(1 + (off / (s0 * sd)) ** 2 * self._edge(pair, off, norm, variance))
        f, width = spread(best, sd, self.limits.f, self.counts.f, self._random)
        return f, f, width

    def _edge(self, pair: Pair, off: np.ndarray, norm: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """A misfit at the bound also raises the noise that the voxel implies, which softens the fall."""
        return 0.5 / (1 + off * off * pair.det / (norm * variance * self.likelihood.power)) ** 2

    def weigh(self, log_weight: np.ndarray, x: np.ndarray, y: np.ndarray, q: np.ndarray) -> np.ndarray:
        weight = np.exp(log_weight.clip(-50, 50, out=log_weight), out=log_weight)
        if self.density:
            weight *= self.density(x, y, q)
        return weight

    def means(self) -> Estimate:
        (d, f, s0), (d_sd, f_sd, s0_sd), probability = self.moments()
        d_star, d_star_sd = mean_and_sd(probability, np.exp(self.q))
        return Estimate(d, f, d_star, s0, d_sd, f_sd, d_star_sd, s0_sd)

    def centres(self, visit: Callable[[slice, Cloud], None] | None = None) -> Estimate:
        """The means of D, f and ln D*, with the S0 that fits those three best."""
        (d, f, _), (d_sd, f_sd, s0_sd), probability = self.moments(visit)
        q, q_sd = mean_and_sd(probability, self.q)
        d_star = np.exp(q)
        return Estimate(d, f, d_star, self._best_s0(d, f, d_star), d_sd, f_sd, d_star * q_sd, s0_sd)

    def centres_and_curve(self) -> tuple[Estimate, np.ndarray]:
        """Also the posterior's mean curve, which is not the curve of the means: the model is not linear."""
        sums = np.empty((len(self.curves.b) + 1, *self.q.shape), np.float32)

        def add(rows: slice, cloud: Cloud) -> None:
            both = cloud.weight * cloud.s0
            a_fast = dot(both, cloud.y)
            sums[:-1, rows] = dot(cloud.slow.swapaxes(0, 1), both.sum(axis=0) - a_fast)
            sums[:-1, rows] += cloud.fast * a_fast.sum(axis=0)
            sums[-1, rows] = cloud.weight.sum(axis=0).sum(axis=0)

        found, totals = self.centres(add), sums.sum(axis=1)
        return found, totals[:-1] / totals[-1]

    def _best_s0(self, d: np.ndarray, f: np.ndarray, d_star: np.ndarray) -> np.ndarray:
        mix = (1 - f) * self.curves.decay(d) + f * self.curves.decay(d_star)
        return dot(mix, self.curves.y) / dot(mix, mix)

    def modes(self) -> Estimate:
        """The peak of each marginal, with the S0 that fits those three best."""
        cloud, limits = self.cloud(), self.limits
        weight = cloud.weight / cloud.weight.sum(axis=(0, 1, 2))
        d = _marginal_mode(weight.sum(axis=0), cloud.x, limits.d)
        f = _marginal_mode(weight, cloud.y, limits.f)
        d_star = np.exp(_peak(self.q, weight.sum(axis=(0, 1)) / self.q_width, limits.q))
        return self.means()._replace(d=d, f=f, d_star=d_star, s0=self._best_s0(d, f, d_star))


def _marginal_mode(weight: np.ndarray, values: np.ndarray, limits: Range) -> np.ndarray:
    """From a lightly smoothed histogram, mirrored at its ends, over three SDs on each side of the mean."""
    voxels = weight.shape[-1]
    weight, values = weight.reshape(-1, voxels), values.reshape(-1, voxels)
    mean, sd = mean_and_sd(weight, values)
    low, high = (mean - 3 * sd).clip(*limits), (mean + 3 * sd).clip(*limits)
    step = (high - low) / (_MODE_BINS - 1) + 1e-9
    position = np.nan_to_num((values - low) / step)
    weight = weight * ((position >= 0) & (position <= _MODE_BINS - 1))
    cell = np.floor(position).clip(0, _MODE_BINS - 2)
    index = (cell.astype(np.intp) * voxels + np.arange(voxels)).ravel()
    upper = weight * (position - cell)
    counts = np.bincount(index, (weight - upper).ravel(), _MODE_BINS * voxels)
    counts += np.bincount(index + voxels, upper.ravel(), _MODE_BINS * voxels)
    density = counts.reshape(_MODE_BINS, voxels)
    density[[0, -1]] *= 2
    for _ in range(3):
        padded = np.pad(density, ((1, 1), (0, 0)), "reflect")
        density = padded[:-2] + 2 * density + padded[2:]
    return _peak(low + step * np.arange(_MODE_BINS, dtype=np.float32)[:, None], density, limits)


def _peak(x: np.ndarray, density: np.ndarray, limits: Range) -> np.ndarray:
    """The vertex of the parabola through the highest value and its neighbours, or the bound at an end."""
    top = first_axis_argmax(density)
    middle = top.clip(1, len(x) - 2)
    (x0, x1, x2), (y0, y1, y2) = (
        [pick(values, middle + step) for step in (-1, 0, 1)] for values in (x, density)
    )
    rise, fall = (y1 - y0) / (x1 - x0), (y1 - y2) / (x2 - x1)
    vertex = (x0 + x1 + (x2 - x0) * np.nan_to_num(rise / (rise + fall)).clip(0, 1)) / 2
    end = np.where(top == 0, 1.5 * x[0] - 0.5 * x[1], 1.5 * x[-1] - 0.5 * x[-2])
    return np.where(top == middle, vertex, end).clip(*limits).astype(np.float32)
