"""Runs work in cache-sized blocks over threads, with progress and cancellation."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from oncomri.errors import InputError

Item = TypeVar("Item")

Progress = Callable[[float], None]
"""Takes the fraction done, on the caller's thread. It cancels the work by raising `Cancelled`."""

Kernel = Callable[[np.ndarray], Sequence[np.ndarray]]
"""Maps the (n, voxels) measurements of a block, which it must not change, to (..., voxels) outputs."""

# Beyond this, threads wait on memory and on Python's lock, and each still costs its block's scratch space.
MAX_DEFAULT_THREADS = 8
# OpenBLAS starts threads of its own for a product of more multiplications than this.
_ONE_THREAD_PRODUCT = 500_000


def thread_count(threads: int | None) -> int:
    if threads is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return min(cores or 1, MAX_DEFAULT_THREADS)
    if threads < 1:
        raise InputError(f"The number of threads must be at least 1, not {threads}.")
    return threads


def stage(progress: Progress | None, start: float, stop: float) -> Progress | None:
    """The progress callback for the part of a job that runs from `start` to `stop`."""
    return progress and (lambda done: progress(start + done * (stop - start)))


def spans(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def slabs(shape: Sequence[int], voxels: int = 65_536) -> list[slice]:
    """Runs of whole slices of a (k, j, i) volume, each of about this many voxels."""
    return spans(shape[0], max(voxels // (shape[1] * shape[2]), 1))


def at_least_two(voxels: np.ndarray) -> np.ndarray:
    """Repeats a lone voxel, whose sums numpy would take in another order and so round differently."""
    return voxels.repeat(2) if len(voxels) == 1 else voxels


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right` on the calling thread. BLAS's threads would fight ours, and stall a busy machine."""
    result = target = np.empty((len(left), right.shape[1]), np.result_type(left, right))
    if len(left) < right.shape[1]:
        left, right, target = right.T, left.T, result.T
    fitting = _ONE_THREAD_PRODUCT // max(right.size, 1)
    rows = fitting // 16 * 16 or fitting or 1
    tiles = len(left) // rows
    whole = tiles * rows
    stacked = (array[:whole].reshape(tiles, rows, array.shape[1]) for array in (left, target))
    np.matmul(next(stacked), right, out=next(stacked))
    np.matmul(left[whole:], right, out=target[whole:])
    return result


def for_each(
    work: Callable[[Item], object],
    items: Sequence[Item],
    threads: int | None = None,
    progress: Progress | None = None,
) -> None:
    """Call `work` on every item. The calling thread takes part, and is the only one that reports progress."""
    queue = enumerate(items)
    lock = threading.Lock()
    failed = threading.Event()

    def drain(report: Progress | None) -> None:
        try:
            while not failed.is_set():
                with lock:
                    taken = next(queue, None)
                if taken is None:
                    return
                if report:
                    report(taken[0] / len(items))
                work(taken[1])
        except BaseException:
            failed.set()
            raise

    # Having freed a block this large, glibc keeps scratch memory instead of faulting it in for each item.
    np.empty(31 << 20, np.uint8)
    helper_count = min(thread_count(threads), len(items)) - 1
    with ThreadPoolExecutor(max(helper_count, 1), "oncomri") as pool:
        helpers = [pool.submit(drain, None) for _ in range(helper_count)]
        drain(progress)
        for helper in helpers:
            helper.result()
    if progress:
        progress(1.0)


def map_voxels(
    kernel: Kernel,
    signal: np.ndarray,
    outputs: Sequence[np.ndarray],
    *,
    block_size: int,
    mask: np.ndarray | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> None:
    """Run `kernel` on the voxels of `signal` (n, ...) inside `mask`, and store its results in `outputs`.

    Outputs are C-contiguous and end in the voxel axes. They are left as they were outside the mask.
    """
    voxel_axes = signal.ndim - 1
    voxels = signal.reshape(len(signal), -1)
    targets = [output.reshape(*output.shape[: output.ndim - voxel_axes], -1) for output in outputs]
    chosen = None if mask is None else np.flatnonzero(mask)

    def run(span: slice) -> None:
        where: slice | np.ndarray = span
        if chosen is not None:
            where = chosen[span]
            if where[-1] - where[0] == len(where) - 1:
                where = slice(where[0], where[-1] + 1)
        if isinstance(where, slice) and span.stop - span.start == 1:
            where = at_least_two(np.array([where.start]))
        block = voxels[:, where] if isinstance(where, slice) else voxels.take(where, axis=1)
        # Kernels mark what they cannot fit with NaN, so those operations are expected.
        with np.errstate(all="ignore"):
            results = kernel(block)
        for target, result in zip(targets, results, strict=True):
            target[..., where] = result

    count = voxels.shape[1] if chosen is None else len(chosen)
    for_each(run, spans(count, block_size), threads, progress)
