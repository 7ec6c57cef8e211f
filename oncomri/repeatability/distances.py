"""Distances between tumours, within and between subjects: the paper's equations 3 to 5 and its Table 1."""

import math
from dataclasses import dataclass

import numpy as np

from oncomri.blocks import Progress, for_each, product, spans

MEASURES = ("D_stan", "D_tran")
KINDS = ("Same tumour", "Within subject", "Between subjects")
MIN_SUBJECTS = 3
# Past this many tumours per subject, only the whole cohort gets a further row.
_MAX_LIMIT = 20


@dataclass(frozen=True, eq=False)
class Cohort:
    """Complete pairs, sorted by subject. `raw` and `transformed` have the axes (visit, tumour, variable)."""

    subjects: np.ndarray
    raw: np.ndarray
    transformed: np.ndarray

    @property
    def differences(self) -> np.ndarray:
        return self.transformed[0] - self.transformed[1]

    @property
    def raw_variance(self) -> np.ndarray:
        return _variance(self.raw[0])

    @property
    def difference_variance(self) -> np.ndarray:
        return _variance(self.differences)

    def limited(self, limit: int) -> "Cohort":
        """Each subject's first `limit` tumours."""
        kept = np.arange(len(self.subjects)) - np.searchsorted(self.subjects, self.subjects) < limit
        return Cohort(self.subjects[kept], self.raw[:, kept], self.transformed[:, kept])


@dataclass(frozen=True, eq=False)
class Distances:
    """From the first visit of each tumour in `tumours` to the second visit of its partner."""

    tumours: np.ndarray
    partners: np.ndarray
    d_stan: np.ndarray
    chi_squared: np.ndarray
    d_tran: np.ndarray


@dataclass(frozen=True)
class GroupTest:
    """A row of Table 1. Each mean and its standard error is over the bootstraps.

    `p` is the paper's, which is cautious: it treats the two means as independent, and they are not.
    `permutation_p` is exact.
    """

    measure: str
    max_tumours: int
    within_count: int
    between_count: int
    within: float
    within_error: float
    between: float
    between_error: float
    bootstraps: int
    permutation_p: float

    @property
    def z(self) -> float:
        """Positive where tumours differ more between subjects than within them."""
        error = math.hypot(self.within_error, self.between_error)
        return (self.between - self.within) / error if error else math.nan

    @property
    def d_stat(self) -> float:
        return abs(self.z)

    @property
    def d_stat_error(self) -> float:
        """Propagated from the errors that a finite number of bootstraps leaves in the means and SDs."""
        if math.isnan(self.z):
            return math.nan
        share = self.within_error**2 / (self.within_error**2 + self.between_error**2)
        return math.sqrt((1 + self.z**2 * (share**2 + (1 - share) ** 2) / 2) / self.bootstraps)

    @property
    def p(self) -> float:
        return math.erfc(self.z / math.sqrt(2)) / 2


def distances(cohort: Cohort, seed: int) -> dict[str, Distances]:
    """One distance of each kind per tumour, where it has such a partner."""
    subjects = cohort.subjects
    partners = (np.arange(len(subjects)), _ring(subjects), _strangers(subjects, seed))
    found = {}
    for kind, partner in zip(KINDS, partners, strict=True):
        tumours = np.flatnonzero(partner >= 0)
        if len(tumours):
            d_stan = (_squares(cohort.raw, partner) / cohort.raw_variance).sum(axis=1)[tumours]
            chi = (_squares(cohort.transformed, partner) / cohort.difference_variance).sum(axis=1)[tumours]
            found[kind] = Distances(
                tumours, partner[tumours], d_stan, chi, np.sqrt(chi / cohort.raw.shape[2])
            )
    return found


def group_tests(
    cohort: Cohort, bootstraps: int, seed: int, threads: int | None = None, progress: Progress | None = None
) -> list[GroupTest]:
    """Table 1, which is empty unless `MIN_SUBJECTS` subjects have several tumours."""
    sizes = np.bincount(cohort.subjects)
    if (sizes > 1).sum() < MIN_SUBJECTS:
        return []
    most = int(sizes.max())
    limits = [*range(2, min(most, _MAX_LIMIT + 1)), most]
    rows: dict[int, list[GroupTest]] = {}

    def test(limit: int) -> None:
        rows[limit] = _bootstrap(cohort, limit, bootstraps, seed)

    for_each(test, limits, threads, progress)
    return [rows[limit][measure] for measure in range(len(MEASURES)) for limit in limits]


def _bootstrap(whole: Cohort, limit: int, bootstraps: int, seed: int) -> list[GroupTest]:
    """Resample tumours, each with its two distances, and estimate the scaling again from every resample."""
    cohort = whole.limited(limit)
    count, variables = cohort.raw.shape[1:]
    partners = _ring(cohort.subjects), _strangers(cohort.subjects, seed)
    squares = [(_squares(cohort.raw, at).T, _squares(cohort.transformed, at).T) for at in partners]
    fallbacks = whole.raw_variance, whole.difference_variance
    random = np.random.default_rng([seed, 1, limit])
    means = np.empty((len(MEASURES), len(partners), bootstraps))
    for span in spans(bootstraps, max(65_536 // count, 1)):
        size = span.stop - span.start
        drawn = random.integers(count, size=(size, count)) + count * np.arange(size)[:, None]
        weights = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)
        by_spread = 1 / _resampled_variance(weights, cohort.raw[0], fallbacks[0])
        by_noise = 1 / _resampled_variance(weights, cohort.differences, fallbacks[1])
        for group, (raw, transformed) in enumerate(squares):
            held = weights * (partners[group] >= 0)
            both = product(by_spread, raw), np.sqrt(product(by_noise, transformed) / variables)
            with np.errstate(invalid="ignore"):
                means[:, group, span] = [(held * d).sum(axis=1) / held.sum(axis=1) for d in both]
    centres, errors = np.nanmean(means, axis=2).tolist(), np.nanstd(means, axis=2, ddof=1).tolist()
    paired = int((partners[0] >= 0).sum())
    exact = _permutation_p(cohort, partners[0], bootstraps, random)
    return [
        GroupTest(measure, limit, paired, count, centre[0], error[0], centre[1], error[1], bootstraps, p)
        for measure, centre, error, p in zip(MEASURES, centres, errors, exact, strict=True)
    ]


def _permutation_p(
    cohort: Cohort, ring: np.ndarray, shuffles: int, random: np.random.Generator
) -> list[float]:
    """For each measure, how often tumours dealt to subjects at random lie as close together as these do."""
    tumours = np.flatnonzero(ring >= 0)
    raw = cohort.raw / np.sqrt(cohort.raw_variance)
    transformed = cohort.transformed / np.sqrt(cohort.difference_variance)

    def totals(orders: np.ndarray) -> np.ndarray:
        one, other = orders[:, tumours], orders[:, ring[tumours]]
        steps = (values[0].take(one, axis=0) - values[1].take(other, axis=0) for values in (raw, transformed))
        d_stan, chi_squared = (np.einsum("stv,stv->st", step, step) for step in steps)
        return np.array([d_stan.sum(axis=1), np.sqrt(chi_squared).sum(axis=1)])

    order = np.arange(len(ring))
    # A shuffle that only reorders the sum is a tie, however it rounds.
    observed = totals(order[None]) * (1 + 1e-12)
    closer = np.ones(len(MEASURES))
    for span in spans(shuffles, max(65_536 // raw[0].size, 1)):
        orders = random.permuted(np.tile(order, (span.stop - span.start, 1)), axis=1)
        closer += (totals(orders) <= observed).sum(axis=1)
    return (closer / (shuffles + 1)).tolist()


def _resampled_variance(weights: np.ndarray, values: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    count, values = len(values), values - values.mean(axis=0)
    variance = (product(weights, values**2) - product(weights, values) ** 2 / count) / (count - 1)
    # A resample of equal values, such as zeros, gives no scale.
    return np.where(variance > 1e-9 * fallback, variance, fallback)


def _variance(values: np.ndarray) -> np.ndarray:
    """A variable that does not vary here gets no weight."""
    variance = values.var(axis=0, ddof=1)
    return np.where(np.ptp(values, axis=0) > 0, variance, np.inf)


def _squares(values: np.ndarray, partners: np.ndarray) -> np.ndarray:
    return (values[0] - values[1, partners]) ** 2


def _ring(subjects: np.ndarray) -> np.ndarray:
    """The subject's next tumour, and after the last its first. −1 for a subject's only tumour."""
    own = np.arange(len(subjects))
    start, stop = np.searchsorted(subjects, subjects), np.searchsorted(subjects, subjects, "right")
    return np.where(stop - start > 1, np.where(own + 1 < stop, own + 1, start), -1)


def _strangers(subjects: np.ndarray, seed: int) -> np.ndarray:
    """A random tumour of another subject, each serving about once. −1 if there is no other subject."""
    count = len(subjects)
    if subjects[0] == subjects[-1]:
        return np.full(count, -1)
    random = np.random.default_rng([seed, 0, count])
    partners = random.permutation(count)
    start, stop = np.searchsorted(subjects, subjects), np.searchsorted(subjects, subjects, "right")
    others = (stop + random.integers(count - (stop - start))) % count
    return np.where(subjects[partners] == subjects, others, partners)
