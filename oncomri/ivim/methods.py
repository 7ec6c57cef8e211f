"""The seven methods: what each learns from the exam, and how it fits a group of voxels."""

from dataclasses import dataclass, field, replace

import numpy as np

from oncomri.blocks import spans
from oncomri.ivim import least_squares, repeats, rician, segmented
from oncomri.ivim.curves import Curves, Estimate, Group, Limits, Protocol
from oncomri.ivim.learnt import TablePrior
from oncomri.ivim.linear_posterior import MODE_COUNTS, TABLE_COUNTS, LinearPosterior
from oncomri.ivim.log_posterior import GaussianPrior, LogPosterior
from oncomri.ivim.noise import Noise
from oncomri.ivim.posterior import Likelihood

# A noise level that the user gives counts for this many degrees of freedom.
_GIVEN_NOISE_DOF = 100.0
_LEAST_DOF = 0.9
# Voxels of a sample whose nodes are held at once.
_SAMPLE_BLOCK = 512
# The tolerance and the steps of a fit to a curve that is already near.
_PROJECTION = 1e-3, 6


@dataclass
class Method:
    """Bounded least squares, and the base of the others. `noise` is the SD of one acquisition, if known."""

    protocol: Protocol
    limits: Limits
    noise: float | None

    # b-values × voxels in a block, and the number of voxels that the method learns from.
    block_values = 600_000
    sample_size = 0

    @property
    def parameters(self) -> int:
        return 3 if self.limits.q[0] == self.limits.q[1] else 4

    def learn(self, sample: list[Group]) -> None:
        """Take what is needed from these voxels of the exam."""

    def fit(self, group: Group, curves: Curves) -> Estimate:
        best = self._optimum(group, curves)
        if self.noise is None:
            dof = curves.images - self.parameters
            variance = (best.rss + curves.scatter) / np.where(dof > 0, dof, np.nan)
        else:
            variance = (self.noise / curves.scale) ** 2
        return least_squares.with_uncertainty(curves, self.limits, *best[:4], variance)

    def _optimum(self, group: Group, curves: Curves) -> least_squares.Optimum:
        return least_squares.solve(curves, self.limits)

    def _curves(self, sample: list[Group], size: int = _SAMPLE_BLOCK) -> list[Curves]:
        whole = [self.protocol.curves(group.images, group.weights) for group in sample]
        return [curves.take(np.r_[span]) for curves in whole for span in spans(len(curves), size)]

    def _learnt_noise(self, sample: list[Group]) -> Noise:
        return Noise.learn(self._curves(sample, self.sample_size), self.limits)


class Adaptive(Method):
    block_values = 90_000

    def _optimum(self, group: Group, curves: Curves) -> least_squares.Optimum:
        return segmented.solve(curves, self.limits)


class MaximumLikelihood(Method):
    block_values = 300_000
    sample_size = 4096

    def learn(self, sample: list[Group]) -> None:
        self.noise = self.noise or self._learnt_noise(sample).sd or None

    def _optimum(self, group: Group, curves: Curves) -> least_squares.Optimum:
        if not self.noise:
            return super()._optimum(group, curves)
        return rician.solve(self.protocol, group, curves, self.limits, self.noise)


class BayesianLin(Method):
    block_values = 150_000

    def fit(self, group: Group, curves: Curves) -> Estimate:
        return LinearPosterior(curves, self.limits, Likelihood(curves)).means()


class BayesianLinModes(Method):
    block_values = 1_500

    def fit(self, group: Group, curves: Curves) -> Estimate:
        return LinearPosterior(curves, self.limits, Likelihood(curves), counts=MODE_COUNTS).modes()


@dataclass
class BayesianLog(Method):
    prior: GaussianPrior = field(init=False)

    block_values = 150_000
    sample_size = 1024

    def learn(self, sample: list[Group]) -> None:
        self.prior = GaussianPrior.learn(self._curves(sample, self.sample_size), self.limits)

    def fit(self, group: Group, curves: Curves) -> Estimate:
        return LogPosterior(curves, self.limits, self.prior).means()


class Auto(Method):
    block_values = 150_000
    sample_size = 3072

    def learn(self, sample: list[Group]) -> None:
        self._noise = Noise(self.noise, _GIVEN_NOISE_DOF) if self.noise else self._learnt_noise(sample)
        self.noise = self._noise.sd or None
        # Only magnitudes have a floor, and they are never negative.
        self._floor = self._noise.floor if all(group.images.min() >= 0 for group in sample) else 0.0
        blocks = self._curves(sample)
        self._uneven = repeats.uneven(blocks)
        self.prior = TablePrior(self.limits)
        self.prior.learn([self._problem(curves) for curves in blocks])

    def fit(self, group: Group, curves: Curves) -> Estimate:
        curves, likelihood = self._problem(curves)
        posterior = LinearPosterior(curves, self.limits, likelihood, self.prior, TABLE_COUNTS)
        found = self._nearest_to_signal(posterior) if curves.repeats else posterior.centres()
        # A few voxels of four images say nothing of the noise.
        unknown = curves.images - self.parameters + self._noise.dof < _LEAST_DOF
        return Estimate(*found[:4], *np.where(unknown, np.nan, found[4:]))

    def _nearest_to_signal(self, posterior: LinearPosterior) -> Estimate:
        """The fit to the expected signal: the posterior's mean curve, plus any misfit that repeats prove."""
        found, expected = posterior.centres_and_curve()
        curves, rss, likelihood = posterior.curves, posterior.least_rss, posterior.likelihood
        expected += repeats.misfit_share(curves, rss, self.parameters) * (curves.y - expected)
        best = least_squares.descend(
            replace(curves, y=expected), self.limits, found.d, np.log(found.d_star), *_PROJECTION
        )
        d_star = np.exp(best.q)
        sds = np.array(found._replace(d_star_sd=found.d_star_sd * d_star / found.d_star)[4:])
        if self._uneven:
            restless = (repeats.mean_scatter(curves) - curves.scatter).clip(0, np.inf)
            sds *= np.sqrt(1 + restless / (rss + likelihood.extra))
        return Estimate(best.d, best.f, d_star, best.s0, *sds)

    def _problem(self, curves: Curves) -> tuple[Curves, Likelihood]:
        if self._uneven:
            curves = replace(curves, scatter=repeats.typical_scatter(curves))
        if self._floor:
            floor = curves.root * (self._floor / curves.scale)
            lowered = np.sqrt((curves.y * curves.y - floor * floor).clip(0, np.inf))
            curves = replace(curves, y=np.minimum(lowered, curves.y))
        return curves, Likelihood(curves, self._noise.dof, self._noise.sd)


METHODS: dict[str, type[Method]] = {
    "auto": Auto,
    "free": Method,
    "fixed": Method,
    "adaptive": Adaptive,
    "mle": MaximumLikelihood,
    "bayesian-log": BayesianLog,
    "bayesian-lin": BayesianLin,
}
