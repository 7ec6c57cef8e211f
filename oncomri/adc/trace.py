"""Trace-weighted images, as a scanner would have averaged them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oncomri.blocks import map_voxels
from oncomri.series import DWISeries


def trace_average(dwi: DWISeries, threads: int | None = None) -> DWISeries:
    """One image per b-value: the geometric mean over directions, then the arithmetic mean over repeats.

    Images without a direction are repeats. A signal of 0 or less is left out of its mean.
    """
    bvalues = np.unique(dwi.bvalues)
    averages = np.ones(len(dwi.bvalues)) if dwi.averages is None else dwi.averages
    passes = [_passes(dwi, np.flatnonzero(dwi.bvalues == b)) for b in bvalues]

    def kernel(block: np.ndarray) -> Sequence[np.ndarray]:
        valid = (block > 0) & (block < np.inf)
        logs = np.log(np.where(valid, block, 1), dtype=np.float32)
        traces = []
        for shell in passes:
            total = weight = np.zeros(block.shape[1], np.float32)
            for rows in shell:
                count = valid[rows].sum(axis=0, dtype=np.float32)
                share = (count > 0) * np.float32(averages[rows].sum())
                total = total + share * np.exp(logs[rows].sum(axis=0) / np.maximum(count, 1))
                weight = weight + share
            traces.append(np.fmax(total / weight, 0))
        return [np.array(traces)]

    signal = np.empty((len(bvalues), *dwi.shape), np.float32)
    map_voxels(kernel, dwi.signal, [signal], block_size=16_384, threads=threads)
    totals = np.array([averages[dwi.bvalues == b].sum() for b in bvalues])
    return replace(dwi, signal=signal, bvalues=bvalues, directions=None, averages=totals)


def _passes(dwi: DWISeries, rows: np.ndarray) -> list[np.ndarray]:
    """Split a shell's images into passes through its directions: the first of each, the second of each, …"""
    if dwi.directions is None:
        return list(rows[:, None])
    vectors = dwi.directions[rows]
    undirected = ~vectors.any(axis=1)
    same = (np.abs(vectors @ vectors.T) > 0.999) | np.outer(undirected, undirected)
    repeat = np.tril(same, -1).sum(axis=1)
    return [rows[repeat == number] for number in np.unique(repeat)]
