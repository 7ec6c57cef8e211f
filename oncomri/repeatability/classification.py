"""The paper's Monte Carlo: how often a tumour lies nearest to the centre of its own class."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oncomri.blocks import Progress, for_each, spans
from oncomri.repeatability.distances import MEASURES, Cohort
from oncomri.repeatability.model import VariableNoise
from oncomri.tables import key

MAX_CLASSES = 30
SNR = {"measured SNR": 1, "doubled SNR": 2}
_BLOCK = 100
# The inverse transform can reach infinity, so simulated values stop this far outside the measured range.
_REACH = 10


@dataclass(frozen=True, eq=False)
class Classification:
    """`accuracy` is the fraction classified correctly, with the axes (measure, SNR, number of classes)."""

    classes: np.ndarray
    accuracy: np.ndarray

    def percentages(self) -> dict[str, np.ndarray]:
        return {
            f"{measure}, {snr}": 100 * self.accuracy[row, column]
            for row, measure in enumerate(MEASURES)
            for column, snr in enumerate(SNR)
        }


def classify(
    cohort: Cohort,
    variables: Sequence[VariableNoise],
    datasets: int,
    seed: int,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Classification:
    """Draw `datasets` sets of 30 centres, with a tumour around each that is measured twice.

    If m of the 29 other centres are nearer to a measurement than its own, it is classified correctly among
    K classes with the chance C(29 − m, K − 1)/C(29, K − 1). So one simulation serves every K.
    """
    values = cohort.transformed.reshape(-1, len(variables))
    mean, spread = values.mean(axis=0), values.std(axis=0, ddof=1)
    noise = np.sqrt(cohort.differences.var(axis=0, ddof=1) / 2)
    biology = _biological_sd(cohort, noise)
    raw_sd, difference_sd = np.sqrt(cohort.raw_variance), np.sqrt(cohort.difference_variance)
    # Random numbers go to the variables by name, so that the order of a table's columns changes nothing.
    ranks = np.argsort(np.argsort([key(variable.name) for variable in variables]))
    blocks = spans(datasets, _BLOCK)
    counts = np.zeros((len(blocks), len(MEASURES), len(SNR), MAX_CLASSES))

    def original(transformed: np.ndarray) -> np.ndarray:
        columns = [_original(variable, transformed[..., index]) for index, variable in enumerate(variables)]
        return np.stack(columns, axis=-1)

    def simulate(block: int) -> None:
        shape = (4, blocks[block].stop - blocks[block].start, MAX_CLASSES, len(variables))
        draws = np.random.default_rng([seed, 2, block]).standard_normal(shape).take(ranks, axis=-1)
        centres = mean + spread * draws[0]
        tumours, errors = centres + biology * draws[1], noise * draws[2:]
        raw_centres = original(centres) / raw_sd
        for column, snr in enumerate(SNR.values()):
            measured = tumours + errors / snr
            counts[block, 0, column] = _nearer_counts(original(measured) / raw_sd, raw_centres)
            counts[block, 1, column] = _nearer_counts(measured / difference_sd, centres / difference_sd)

    for_each(simulate, range(len(blocks)), threads, progress)
    classes, others = np.arange(2, MAX_CLASSES + 1), MAX_CLASSES - 1
    chance = [
        [math.comb(others - m, k - 1) / math.comb(others, k - 1) for k in classes] for m in range(others + 1)
    ]
    return Classification(classes, counts.sum(axis=0) @ np.array(chance) / (2 * datasets * MAX_CLASSES))


def _biological_sd(cohort: Cohort, noise: np.ndarray) -> np.ndarray:
    """The SD among one subject's tumours, less the noise. It is 0 if no subject has two."""
    means = cohort.transformed.mean(axis=0)
    _, starts, sizes = np.unique(cohort.subjects, return_index=True, return_counts=True)
    residuals = means - np.repeat(np.add.reduceat(means, starts) / sizes[:, None], sizes, axis=0)
    variance = (residuals**2).sum(axis=0) / max(len(means) - len(sizes), 1)
    return np.sqrt(np.maximum(variance - noise**2 / 2, 0))


def _original(variable: VariableNoise, transformed: np.ndarray) -> np.ndarray:
    values = variable.restore(transformed)
    return values if variable.signed else values.clip(variable.lowest / _REACH, variable.highest * _REACH)


def _nearer_counts(measured: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """For each m, how many measurements have m other centres nearer than their own. Ties go to the first."""
    # The squared distance, halved, and without the term that is equal for all centres.
    scores = (centres**2).sum(axis=-1)[:, None] / 2 - measured @ centres.transpose(0, 2, 1)
    own = np.diagonal(scores, axis1=-2, axis2=-1)[..., None]
    nearer = (scores < own) | ((scores == own) & np.tri(MAX_CLASSES, k=-1, dtype=bool))
    return np.bincount(nearer.sum(axis=-1).ravel(), minlength=MAX_CLASSES)
