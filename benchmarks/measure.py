"""Timing, memory and table rows, the same for every benchmark."""

import time
import tracemalloc
from collections.abc import Callable


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The least wall-clock time of several runs: other programs only ever add to it."""
    return _least(work, repeats, time.perf_counter)


def core_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The least CPU time of several runs, with BLAS on one thread. `work` passes `threads=1` itself."""
    # Not at the top: Slicer, where some benchmarks run, lacks it.
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        return _least(work, repeats, time.process_time)


def peak_megabytes(work: Callable[[], object]) -> float:
    """The most that `work` has allocated at once, its result included."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def duration(value: float) -> str:
    return f"{value:.3g} s" if value >= 1 else f"{1000 * value:.3g} ms"


def ratio(value: float) -> str:
    return f"{value:,.0f}×" if value >= 20 else f"{value:.2g}×" if value < 1 else f"{value:.1f}×"


def table(title: str, *headings: str) -> None:
    """Start a Markdown table. The default headings are those of `versus`."""
    headings = headings or ("Task", "OncoMRI", "Beside", "Its time", "Ratio")
    print(f"\n### {title}\n")
    row(*headings)
    print("|---" * len(headings) + "|")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def versus(task: str, ours: float, peer: str, theirs: float) -> None:
    row(task, duration(ours), peer, duration(theirs), ratio(theirs / ours))


def _least(work: Callable[[], object], repeats: int, clock: Callable[[], float]) -> float:
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)
