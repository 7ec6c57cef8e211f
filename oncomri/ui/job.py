"""Runs a task in the background, and shows its progress, a Cancel button and its outcome."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import qt
from slicer.i18n import tr as _

from oncomri.errors import Cancelled, InputError
from oncomri.scene.task import Task
from oncomri.ui import forms

# s. Qt's event loop holds Python's lock while idle, so the main thread waits in Python between events.
_WAIT = 0.025
# s. Quicker jobs, such as those after each stroke, show no bar, which would make the panel jump.
_PATIENCE = 0.25
_ERROR_STYLE = "border-left: 4px solid #d9480f; padding-left: 6px;"


@dataclass
class _Job:
    label: str
    task: Task[Any]
    then: Callable[[Any], object] | None
    on_error: Callable[[InputError], object] | None
    future: "Future[Any]" = field(init=False)
    cancelled: threading.Event = field(default_factory=threading.Event)
    started: float = field(default_factory=time.monotonic)
    done: float = 0.0

    def report(self, done: float) -> None:
        if self.cancelled.is_set():
            raise Cancelled
        self.done = done


class JobBar:
    """One job at a time: a new one cancels the one before. `on_change` is called as a job starts or ends."""

    def __init__(self, container: forms.Widget, on_change: Callable[[], object]) -> None:
        self.ui = forms.load("JobBar.ui", container)
        self._on_change = on_change
        self._job: _Job | None = None
        self._worker = ThreadPoolExecutor(1, "oncomri-job")
        self._timer = qt.QTimer(container)
        self._timer.connect("timeout()", self._poll)
        self.ui.cancelButton.connect("clicked()", self.cancel)
        self.ui.running.hide()
        self.say("")

    @property
    def busy(self) -> bool:
        """Whether work is under way, even if it was cancelled and has yet to notice."""
        return self._job is not None

    @property
    def label(self) -> str:
        """Of the job whose outcome is awaited, if there is one."""
        return self._job.label if self._job and not self._job.cancelled.is_set() else ""

    def start(
        self,
        label: str,
        make_task: Callable[[], Task[Any]],
        then: Callable[[Any], object] | None = None,
        on_error: Callable[[InputError], object] | None = None,
    ) -> None:
        """`then` gets the task's result. `on_error` gets bad input, after its message is shown."""
        self.cancel()
        with self.showing_errors(on_error):
            job = _Job(label, make_task(), then, on_error)
            job.future = self._worker.submit(job.task.work, job.report)
            self._job = job
            self.ui.progressBar.format = f"{label} %p%"
            self.ui.progressBar.value = 0
            self._timer.start(0)
            self._on_change()

    def cancel(self) -> None:
        if self._job and not self._job.cancelled.is_set():
            self._job.cancelled.set()
            self.say(_("Cancelled. The scene is unchanged."))

    def close(self) -> None:
        self.cancel()
        self._timer.stop()
        self._worker.shutdown()
        self._job = None

    def say(self, text: str, error: bool = False) -> None:
        forms.say(self.ui.message, text)
        self.ui.message.styleSheet = _ERROR_STYLE if error else ""

    def wrote(self, path: object) -> None:
        self.say(_("Wrote {path}").format(path=path))

    @contextmanager
    def showing_errors(self, on_error: Callable[[InputError], object] | None = None) -> Iterator[None]:
        """Show bad input as a message. Anything else is a fault, and also goes on to Slicer's log."""
        if self.ui.message.text:
            self.say("")
        try:
            yield
        except InputError as error:
            self.say(str(error), error=True)
            if on_error:
                on_error(error)
        except Exception as error:
            self.say(_("Unexpected error: {error}").format(error=repr(error)), error=True)
            raise

    def _poll(self) -> None:
        job = self._job
        if job is None:
            return
        if not wait([job.future], _WAIT).done:
            self.ui.progressBar.value = round(100 * job.done)
            if time.monotonic() - job.started > _PATIENCE:
                self.ui.running.show()
            return
        self._job = None
        self._timer.stop()
        self.ui.running.hide()
        self._on_change()
        if not job.cancelled.is_set():
            with self.showing_errors(job.on_error):
                result = job.task.finish(job.future.result())
                if job.then:
                    job.then(result)
