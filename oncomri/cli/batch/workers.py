"""Runs calls in other processes, here or on a Dask cluster. A lost worker costs at most its own call."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from typing import Any

from oncomri.errors import InputError

Call = Callable[[], str]
"""Returns why it failed, or ""."""

_LOST = "The process that ran it ended abruptly, each time. Memory may have run out: try fewer --workers."
_ATTEMPTS = 2
# s
_CONNECTION_TIMEOUT = 10


def local(calls: Sequence[Call], workers: int) -> Generator[tuple[int, str], None, None]:
    """The index and the answer of each call, as it ends."""
    # A pool of one for each worker, since a shared pool fails every call when one process dies.
    own, stopping = threading.local(), threading.Event()
    pools = ExitStack()

    def attempt(call: Call) -> str:
        for _ in range(_ATTEMPTS):
            if stopping.is_set():
                break
            if not hasattr(own, "pool"):
                own.pool = pools.enter_context(
                    ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start)
                )
            try:
                return str(own.pool.submit(call).result())
            except BrokenProcessPool:
                del own.pool
        return _LOST

    with pools, ThreadPoolExecutor(workers) as threads:
        try:
            futures = {threads.submit(attempt, call): index for index, call in enumerate(calls)}
            for future in as_completed(futures):
                yield futures[future], future.result()
        finally:
            stopping.set()


def on_cluster(calls: Sequence[Call], address: str) -> Generator[tuple[int, str], None, None]:
    """As `local`. The workers must have this OncoMRI, and see the files under the same paths."""
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask. In the clone, run: pip install '.[cluster]'") from None
    try:
        client = distributed.Client(address, timeout=_CONNECTION_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
    with client:
        futures: dict[Any, int] = {client.submit(call, pure=False): n for n, call in enumerate(calls)}
        for future in distributed.as_completed(list(futures), loop=client.loop):
            try:
                answer = future.result()
            except distributed.KilledWorker:
                answer = _LOST
            except Exception as error:
                answer = f"The cluster could not run it: {error!r}"
            yield futures.pop(future), answer
            future.release()


def _start() -> None:
    """A worker ends at Ctrl+C, and with its parent, so that it cannot write beside the next run."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    parent = multiprocessing.parent_process()

    def end_with_parent() -> None:
        if parent:
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
