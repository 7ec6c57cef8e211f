"""The posterior under one Gaussian prior on (ln D, logit f, ln D*), after Orton et al. 2014."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oncomri.ivim import least_squares
from oncomri.ivim.curves import Curves, Estimate, Limits, dot
from oncomri.ivim.posterior import Counts, Likelihood, Posterior, mean_and_sd, spread
from oncomri.ivim.tangent import Pair, Tangent, inverse, tangent_at

COUNTS = Counts(q=8, d=5, f=5)
# 0 and 1 have no logarithm or logit, so D and f stop this share of their range short of them.
_MARGIN = 1e-4
_STEPS = 5
# The prior starts from this many imaginary voxels spread over the bounds, so one real voxel is enough.
_IMAGINARY_VOXELS = 2
_ROUNDS, _ITERATIONS, _DRAWS = 3, 8, 32


@dataclass(frozen=True, eq=False)
class GaussianPrior:
    """Over (ln d, logit f, q), cut off at the bounds."""

    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def learn(cls, samples: list[Curves], limits: Limits) -> "GaussianPrior":
        """The Gaussian that best explains these voxels, by expectation-maximisation."""
        (d_low, d_high), (f_low, f_high), q = limits
        mean = [np.log(d_low + (d_high - d_low) / 3), _logit(f_low + (f_high - f_low) / 6), np.mean(q)]
        prior = start = cls(np.array(mean), np.diag([0.8, 1.5, 1.5]) ** 2)
        for _ in range(_ROUNDS if samples else 0):
            posteriors = (LogPosterior(curves, limits, prior) for curves in samples)
            draws = np.concatenate([posterior.draws(_DRAWS) for posterior in posteriors], axis=1)
            points, drawn_under = draws.reshape(3, -1), prior.log_density(draws)
            for _ in range(_ITERATIONS):
                weight = np.exp((prior.log_density(draws) - drawn_under).clip(-50, 50))
                weight = (weight / weight.sum(axis=1, keepdims=True)).ravel()
                count = draws.shape[1] + _IMAGINARY_VOXELS
                centre = (np.einsum("ip,p->i", points, weight) + _IMAGINARY_VOXELS * start.mean) / count
                offset = points - centre[:, None].astype(np.float32)
                scatter = np.einsum("ip,jp->ij", offset * weight, offset)
                prior = cls(centre, (scatter + _IMAGINARY_VOXELS * start.covariance) / count)
        return prior

    @property
    def precision(self) -> np.ndarray:
        return np.linalg.inv(self.covariance).astype(np.float32)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        offset = (points.T - self.mean.astype(np.float32)).T
        return -0.5 * dot(np.einsum("ij,j...->i...", self.precision, offset), offset)


class _Peak(NamedTuple):
    point: np.ndarray
    height: np.ndarray
    covariance: np.ndarray
    s0: np.ndarray


class LogPosterior(Posterior):
    """x is ln D and y is logit f. Nodes follow the prior too, which may be sharper than the likelihood."""

    def __init__(self, curves: Curves, limits: Limits, prior: GaussianPrior, counts: Counts = COUNTS) -> None:
        super().__init__(curves, limits, Likelihood(curves), counts)
        self.prior, self.mean, self.precision = prior, prior.mean.astype(np.float32), prior.precision
        d = np.clip(limits.d, _MARGIN * limits.d[1], None)
        box = np.array([np.log(d), _logit(np.clip(limits.f, _MARGIN, 1 - _MARGIN)), limits.q])
        self.box = Limits(*map(tuple, box.tolist()))
        self._low, self._high = box.T.astype(np.float32)[..., None]

        # The signal and the prior may each hold a peak of their own.
        best = least_squares.rough(curves, limits)
        own = np.array([np.log(best.d.clip(0.02, np.inf)), _logit(best.f.clip(0.002, 0.998)), best.q])
        one, other = self._climb(own), self._climb(0 * own + self.mean[:, None])
        self.point, self.peak, self.covariance, s0 = (
            np.where(one.height > other.height, *pair) for pair in zip(one, other, strict=True)
        )
        self.centre = self.point[0], self.point[1], s0
        rival = np.exp(-np.abs(one.height - other.height)) * (one.point[2] - other.point[2]) ** 2 / 2
        self.q, self.q_width = spread(
            self.point[2], np.sqrt(self.covariance[2, 2] + rival), limits.q, counts.q
        )

    def _climb(self, point: np.ndarray) -> _Peak:
        """Gauss-Newton steps to the nearest peak."""
        best = point = np.minimum(np.maximum(point, self._low), self._high)
        height = np.full(len(self.curves), -np.inf, np.float32)
        for _ in range(_STEPS):
            d, f = np.exp(point[0]), _logistic(point[1])
            at = tangent_at(self.curves, self.limits, d, point[2], f)
            offset = point - self.mean[:, None]
            pull = np.einsum("ij,jv->iv", self.precision, offset)
            reached = self.likelihood.log(at.rss) - 0.5 * dot(pull, offset)
            chain = np.array([d, f * (1 - f), np.ones_like(d)])
            scaled = chain / self.likelihood.variance(at.rss)
            covariance = inverse(at.normal() * chain * scaled[:, None] + self.precision[..., None])
            step = dot(covariance, at.gradient() * scaled - pull)
            step /= np.abs(step).max(axis=0).clip(1, np.inf)
            # After a step downhill, go back most of the way.
            rose = (reached > height).astype(np.float32)
            best, height = best + rose * (point - best), np.fmax(height, reached)
            point = best + rose * step + 0.3 * (point - best)
            point = np.minimum(np.maximum(point, self._low), self._high)
        return _Peak(best, height, covariance, at.s0)

    def d_nodes(self, q: np.ndarray, fast: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        precision, along = self.precision, (q - self.point[2]) / self.covariance[2, 2]
        x, y = (
            (self.point[axis] + self.covariance[axis, 2] * along).clip(*self.box[axis]) for axis in (0, 1)
        )
        # One Newton step from there is enough to place the nodes.
        d, f = np.exp(x), _logistic(y)
        at = Tangent(self.curves, self.limits, d, fast, f)
        noise, slope = self.likelihood.variance(at.rss), f * (1 - f)
        offsets = [value - mean for value, mean in zip((x, y, q), self.mean, strict=True)]
        pull_x, pull_y = (
            row[0] * offsets[0] + row[1] * offsets[1] + row[2] * offsets[2] for row in precision[:2]
        )
        g_x, g_y = at.g_d * d / noise - pull_x, at.g_f * slope / noise - pull_y
        h_xy = at.h_df * d * slope / noise + precision[0, 1]
        h_yy = at.h_ff * slope * slope / noise + precision[1, 1]
        h_xx = at.h_dd * d * d / noise + precision[0, 0] - h_xy * h_xy / h_yy
        h_xx = h_xx.clip(1 / float(self.prior.covariance[0, 0]), np.inf)
        step = (x + ((g_x - h_xy * g_y / h_yy) / h_xx).clip(-1, 1)).clip(*self.box.d) - x
        x, y = x + step, (y + ((g_y - h_xy * step) / h_yy).clip(-1, 1)).clip(*self.box.f)
        nodes, width = spread(x, 1.1 / np.sqrt(h_xx), self.box.d, self.counts.d)
        self._y_guess = y - (h_xy / h_yy * (nodes - x)).clip(-2, 2)
        return nodes, np.exp(nodes), width

    def f_nodes(
        self, x: np.ndarray, q: np.ndarray, pair: Pair, variance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        y, expected, own = self._y_guess, self._expected_y(x, q), self.precision[1, 1]
        # One Newton step from there is enough to place the nodes.
        f = _logistic(y)
        norm = pair.norm(f)
        off, slope = pair.a_fast - f * pair.total, pair.overlap(f) / norm * f * (1 - f)
        sharpness = pair.det / norm
        sharpness /= variance + sharpness * off * off / (2 * self.likelihood.power)
        curvature = sharpness * slope * slope + own
        step = (sharpness * slope * off - own * (y - expected)) / curvature
        y = (y + step.clip(-1.5, 1.5)).clip(*self.box.f)
        y, width = spread(y, 1 / np.sqrt(curvature), self.box.f, self.counts.f)
        return y, _logistic(y), width

    def _expected_y(self, x: np.ndarray, q: np.ndarray) -> np.ndarray:
        by_x, _, by_q = self.precision[1] / self.precision[1, 1]
        return self.mean[1] - by_q * (q - self.mean[2]) - by_x * (x - self.mean[0])

    def weigh(self, log_weight: np.ndarray, x: np.ndarray, y: np.ndarray, q: np.ndarray) -> np.ndarray:
        (xx, xq), (_, qq) = np.linalg.inv(self.prior.covariance[::2, ::2]).astype(np.float32) / 2
        from_x, from_q, from_y = x - self.mean[0], q - self.mean[2], y - self._expected_y(x, q)
        from_y *= from_y
        from_y *= self.precision[1, 1] / 2
        log_weight -= from_y
        log_weight -= from_x * (xx * from_x + 2 * xq * from_q) + qq * from_q * from_q
        return np.exp(log_weight.clip(-60, 60, out=log_weight), out=log_weight)

    def means(self) -> Estimate:
        """Means on the prior's scales, carried back, and their SDs times the slope of that mapping."""
        (x, y, s0), (x_sd, y_sd, s0_sd), probability = self.moments()
        q, q_sd = mean_and_sd(probability, self.q)
        d, f, d_star = np.exp(x), _logistic(y), np.exp(q)
        return Estimate(d, f, d_star, s0, d * x_sd, f * (1 - f) * y_sd, d_star * q_sd, s0_sd)


def _logit(f: np.ndarray | float) -> np.ndarray:
    return np.log(f / (1 - f))


def _logistic(y: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-y))
