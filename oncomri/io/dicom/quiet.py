"""Keeps pydicom silent. Inside Slicer, a log line or warning from a worker thread reaches Qt."""

import contextlib
import logging
import threading
import warnings
from collections.abc import Iterator

_lock = threading.Lock()
_users: list[None] = []
_restore = contextlib.ExitStack()


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """The settings are global, so the first thread in changes them and the last one out puts them back."""
    with _lock:
        if not _users:
            logger = logging.getLogger("pydicom")
            _restore.callback(setattr, logger, "propagate", logger.propagate)
            logger.propagate = False
            _restore.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", module=r"pydicom|PIL|oncomri\.io\.dicom")
        _users.append(None)
    try:
        yield
    finally:
        with _lock:
            _users.pop()
            if not _users:
                _restore.close()
